"""`applygate apply` and `delete`, which run the engine once from the command line with the
user's own rights.
"""
