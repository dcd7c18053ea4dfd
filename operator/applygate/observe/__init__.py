"""Watches a set's live objects and their health.

This package cannot import the engine's ledger, so nothing that is observed here can clear an apply error.
"""
