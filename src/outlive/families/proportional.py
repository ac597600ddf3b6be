"""The chain rule, written once: a baseline's curves by stratum, with covariates, and by cluster."""

from collections.abc import Callable

import numpy as np

from outlive.families.baseline import Curve, Jet
from outlive.numerics.arrays import FloatArray, IntArray


def stratified(
    curve_of: Callable[[IntArray | slice], Curve], strata: IntArray, n_strata: int
) -> Curve:
    """A curve with its own parameters in each stratum; `curve_of(rows)` gives it on those rows."""
    if n_strata == 1:
        return curve_of(slice(None))
    members = {level: np.flatnonzero(strata == level) for level in np.unique(strata)}
    curves = {level: curve_of(rows) for level, rows in members.items()}

    def curve(working: FloatArray) -> Jet:
        size = len(working) // n_strata
        value, gradient = np.empty(len(strata)), np.zeros((len(working), len(strata)))
        parts = []
        for level, rows in members.items():
            own = slice(level * size, (level + 1) * size)
            value[rows], gradient[own, rows], bend = curves[level](working[own])
            parts.append((own, rows, bend))

        def curvature(w: FloatArray) -> FloatArray:
            total = np.zeros((len(working), len(working)))
            for own, rows, bend in parts:
                total[own, own] = bend(w[rows])
            return total

        return Jet(value, gradient, curvature)

    return curve


def proportional(baseline: Curve, x: FloatArray) -> Curve:
    """`baseline` times exp(coef x), with the coefficients first. `x` has a row per covariate."""
    p = len(x)

    def curve(parameters: FloatArray) -> Jet:
        risk, jet = np.exp(parameters[:p] @ x), baseline(parameters[p:])
        value = jet.value * risk
        gradient = np.empty((len(parameters), len(risk)))
        np.multiply(x, value, out=gradient[:p])
        np.multiply(jet.gradient, risk, out=gradient[p:])

        def curvature(w: FloatArray) -> FloatArray:
            total = np.empty((len(parameters), len(parameters)))
            total[:p] = (x * w) @ gradient.T
            total[p:, :p] = total[:p, p:].T
            total[p:, p:] = jet.curvature(w * risk)
            return total

        return Jet(value, gradient, curvature)

    return curve


def summed(rows: Curve, sizes: IntArray) -> Curve:
    """The sums of `rows` over consecutive runs of these sizes, none of them zero."""
    if (sizes == 1).all():
        return rows
    starts = np.cumsum(sizes) - sizes

    def curve(parameters: FloatArray) -> Jet:
        value, gradient, curvature = rows(parameters)
        return Jet(
            np.add.reduceat(value, starts),
            np.add.reduceat(gradient, starts, axis=1),
            lambda w: curvature(np.repeat(w, sizes)),
        )

    return curve
