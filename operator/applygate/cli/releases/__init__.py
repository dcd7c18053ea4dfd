"""`applygate history` and `applygate rollback`: a set's releases, and the way back to one."""
