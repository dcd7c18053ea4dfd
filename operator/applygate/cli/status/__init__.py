"""`applygate status`, which shows the state of sets and gates."""
