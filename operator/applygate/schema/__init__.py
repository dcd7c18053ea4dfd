"""Read OpenAPI schemas: how lists merge, and which paths and values can exist."""
