"""`applygate render`: the objects that a set would apply."""
