"""The way back: stored releases, and running one of them in place of the spec."""
