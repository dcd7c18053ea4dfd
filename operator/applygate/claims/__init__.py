"""Tells which set holds an object and which sets want the object, from the sets' inventories."""
