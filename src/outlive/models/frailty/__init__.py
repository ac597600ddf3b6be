"""Shared frailty models on the hazard scale."""
