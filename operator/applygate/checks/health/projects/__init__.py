"""The table of known kinds, with a module for each area. Each is written from the projects' own APIs."""
