"""`applygate wait`: waits until objects are as asked, or cannot be."""
