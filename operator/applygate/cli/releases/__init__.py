"""`applygate history` and `applygate rollback`."""
