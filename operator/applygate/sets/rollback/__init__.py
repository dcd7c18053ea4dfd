"""Stores successful releases, and runs a stored release in place of the spec during a rollback."""
