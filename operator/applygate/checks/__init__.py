"""Evaluate checks, which are the `for` and `failWhen` expressions of gates and sets, and built-in health.

Nothing here talks to a cluster.
"""


class InvalidCheck(ValueError):
    """A check that no object can meet as it is written. The message names the cause and the fix."""
