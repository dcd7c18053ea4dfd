"""Builds plans: the objects that should exist, in order.

The operator and the commands all start at `builder`.
"""
