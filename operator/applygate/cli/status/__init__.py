"""`applygate status`: where a set or a gate stands."""
