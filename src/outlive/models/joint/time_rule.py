"""Gauss-Legendre rules for integrals of a hazard over time."""

from functools import cache

import numpy as np
from numpy.polynomial import legendre

from outlive.numerics.arrays import FloatArray


def time_rule(edges: FloatArray, nodes: int, power: float = 4.0) -> tuple[FloatArray, FloatArray]:
    """Times and weights between neighbouring `edges`, in a new last axis.

    The rule is even in t^(1 / power), which tames a hazard like t^(rho - 1) at zero. Put an edge
    at each of the baseline's knots. A panel of no width has weights of 0.
    """
    points, weights = _gauss_legendre(nodes)
    roots = edges[..., None] ** (1 / power)
    half = np.diff(roots, axis=-2) / 2
    root = roots[..., :-1, :] + half * (1 + points)
    slope = root ** (power - 1)
    return root * slope, power * slope * half * weights


@cache
def running_sums(nodes: int) -> FloatArray:
    """Takes a panel's weighted values, in a last axis, to the integral up to each of its nodes."""
    points, weights = _gauss_legendre(nodes)
    antiderivatives = legendre.legval(points, legendre.legint(np.eye(nodes), lbnd=-1))
    return (
        np.linalg.solve(legendre.legvander(points, nodes - 1).T, antiderivatives) / weights[:, None]
    )


@cache
def _gauss_legendre(nodes: int) -> tuple[FloatArray, FloatArray]:
    return legendre.leggauss(nodes)
