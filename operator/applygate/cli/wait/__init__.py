"""`applygate wait`, which waits until objects meet their checks or can no longer meet them."""
