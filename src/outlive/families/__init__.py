"""Baseline hazards and frailty laws, each declared once."""
