"""The shared random effect model."""
