"""`applygate apply` and `delete`: the engine, run once from the command line with the caller's own rights."""
