"""Kaplan-Meier and its kin, and measures of predictive accuracy on plain arrays."""
