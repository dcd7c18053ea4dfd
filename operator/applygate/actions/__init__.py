"""What is done to one object. Nothing here remembers anything from one call to the next.

`decide` chooses, `consult` gathers what it needs to know, and then `apply` and `prune` act, or `preview`
makes dry runs in their place.
"""
