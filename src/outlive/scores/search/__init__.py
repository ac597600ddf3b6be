"""The searches that turn candidate variables into items, on plain arrays."""
