"""Apply manifests, keep each failure in sight, and wait for what is not there yet."""
