"""Health of custom resources: a table of rules for known projects, and general rules for all others."""
