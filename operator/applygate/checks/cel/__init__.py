"""Checks written in the Common Expression Language (CEL)."""
