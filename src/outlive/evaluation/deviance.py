"""Deviance residuals, for any model that gives each row an expected number of events."""

import numpy as np
from scipy.special import xlogy

from outlive.numerics.arrays import BoolArray, FloatArray


def deviance_residuals(event: BoolArray, expected: FloatArray) -> FloatArray:
    """Martingale residuals, event - expected, made more symmetric."""
    martingale = event - expected
    return np.sign(martingale) * np.sqrt(np.maximum(-2 * (martingale + xlogy(event, expected)), 0))
