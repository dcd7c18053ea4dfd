"""Operations on one object. Nothing here keeps state between calls.

`decide` chooses an action, and `consult` reads from the cluster what the choice depends on. Then `apply` and
`prune` carry the action out, or `preview` does so with dry runs.
"""
