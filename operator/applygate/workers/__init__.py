"""Runs pure functions in worker processes, which have limits on time and memory and can be killed."""
