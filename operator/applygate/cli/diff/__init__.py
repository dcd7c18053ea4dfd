"""`applygate diff`: what the operator would do with a file."""
