"""`applygate status` and `applygate wait`: where a set or a gate stands."""
