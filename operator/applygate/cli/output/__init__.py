"""Shows the state of sets and gates: as a `report`, a `page` with a `table`, or live `progress`."""
