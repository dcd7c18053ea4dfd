"""All that touches kopf, or works round it. tests/unit/runtime/test_kopf.py checks what this assumes."""
