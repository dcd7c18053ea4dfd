"""The ManifestSet: a thin adapter that feeds the engine from a spec, and turns its facts into a status."""
