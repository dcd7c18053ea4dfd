"""All that touches kopf, or works round it. tests/cluster/test_kopf.py checks what this assumes."""
