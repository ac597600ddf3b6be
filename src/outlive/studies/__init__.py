"""Whole analyses: settings in, findings and a report out."""
