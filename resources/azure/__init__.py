"""Azure's credentials, endpoints, settings and replies as plain data."""
