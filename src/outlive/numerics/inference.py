"""Normal and chi-square arithmetic for intervals and tests."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, ndtr, ndtri

from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray


def check_share(value: float, name: str, example: float = 0.5) -> float:
    """One number strictly between 0 and 1."""
    if not isinstance(value, float | np.floating) or not 0 < value < 1:
        raise DataError(f"{name} is {value}: give a number between 0 and 1, such as {example}.")
    return float(value)


def check_count(value: Any, name: str, least: int, most: int | None = None) -> int:
    """One whole number from `least` to `most`."""
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if whole and least <= int(value) <= (np.inf if most is None else most):
        return int(value)
    reach = f"of at least {least}" if most is None else f"from {least} to {most:,}"
    raise DataError(f"{name} is {value!r}: give a whole number {reach}.")


def normal_quantile(level: float) -> float:
    """The half-width, in standard errors, of a two-sided interval."""
    return float(ndtri((1 + check_share(level, "level", 0.95)) / 2))


def normal_p_value(z: ArrayLike) -> FloatArray:
    """The two-sided tail of the standard normal."""
    return 2 * ndtr(-np.abs(z))


def chi2_p_value(statistic: float, df: float) -> float:
    """The upper tail of the chi-square."""
    return float(chdtrc(df, max(statistic, 0.0)))


def wald_statistic(estimate: FloatArray, covariance: FloatArray) -> float:
    """b'V⁻¹b, solved on the correlation scale so that units cannot spoil it."""
    se = np.sqrt(covariance.diagonal())
    z = estimate / se
    return float(z @ np.linalg.solve(covariance / se / se[:, None], z))


def score_statistic(score: FloatArray, variance: FloatArray, least: float) -> tuple[float, int]:
    """u'V⁻u and its degrees of freedom, over the directions whose variance is above `least`."""
    sizes, directions = np.linalg.eigh(variance)
    kept = sizes > least
    return float(((score @ directions)[kept] ** 2 / sizes[kept]).sum()), int(kept.sum())


def delta_se(gradient: FloatArray, covariance: FloatArray) -> FloatArray:
    """Standard errors by the delta method. The first axis of `gradient` runs over parameters."""
    variance = (np.tensordot(covariance, gradient, 1) * gradient).sum(axis=0)
    return np.sqrt(np.maximum(variance, 0))
