"""Residuals of an AFT model."""

import numpy as np

from outlive.errors import DataError
from outlive.evaluation.deviance import deviance_residuals
from outlive.families.registry import choose
from outlive.models.aft.likelihood import AftLikelihood
from outlive.numerics.arrays import FloatArray

KINDS = ["martingale", "deviance", "cox_snell", "standardized"]


def residuals(likelihood: AftLikelihood, parameters: FloatArray, kind: str) -> FloatArray:
    """One of `KINDS`, by row."""
    kind, times = choose("kind", kind, KINDS), likelihood.times
    if kind != "martingale" and times.bracketed.any():
        raise DataError("With interval-censored times, only martingale residuals are defined.")
    mean, log_scale = likelihood.location_and_log_scale(parameters)

    def standardized(log_time: FloatArray) -> FloatArray:
        return (log_time - mean) * np.exp(-log_scale)

    def hazard(log_time: FloatArray) -> FloatArray:
        known = np.isfinite(log_time)
        z = np.where(known, standardized(log_time), 0.0)
        return np.where(known, likelihood.law.cumulative_hazard(z)[0], 0.0)

    if kind == "standardized":
        return standardized(times.lower)
    expected = hazard(times.lower) - hazard(times.entry)
    if kind == "cox_snell":
        return expected
    if kind == "deviance":
        return deviance_residuals(times.exact, expected)
    martingale = times.exact - expected
    # Farrington's: the mean of the usual residual over the interval in which the event fell.
    accrued = (hazard(times.upper) - expected)[times.bracketed]
    martingale[times.bracketed] += accrued * np.exp(-accrued) / -np.expm1(-accrued)
    return martingale
