"""Timings beside other packages, and simulation checks of the intervals."""
