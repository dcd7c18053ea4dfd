"""Probes, each of which keeps the result of one check on live objects up to date, for a gate or a set."""
