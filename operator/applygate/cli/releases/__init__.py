"""The commands for a set whose release has gone wrong."""
