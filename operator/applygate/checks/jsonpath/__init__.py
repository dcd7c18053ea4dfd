"""Checks written in kubectl's JSONPath dialect."""
