"""The ManifestSet controller, which drives the engine from a spec and reports the result as a status."""
