"""Optimiser, quadrature and parallel map: nothing here knows of survival."""
