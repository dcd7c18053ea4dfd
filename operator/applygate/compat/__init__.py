"""Keeps the Python names of earlier releases working. Nothing else in applygate uses this package.

`table` lists what has moved or been renamed, `hook` acts on that table at import time, and the adapters
stand in for what has changed its shape.
"""
