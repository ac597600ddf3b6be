"""The models. Each takes a formula and data, and returns a frozen result."""
