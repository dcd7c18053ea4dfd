"""Brings many objects in line with a plan, over time. It knows no custom resource: start at `engine`."""
