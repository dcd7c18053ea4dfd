"""All code that uses kopf or works around it. tests/cluster/test_kopf.py checks the
assumptions about kopf.
"""
