"""The xgamma laws as distributions of a survival time."""

from collections.abc import Callable
from dataclasses import dataclass
from math import factorial

import numpy as np
from numpy.typing import ArrayLike

from outlive.errors import DataError
from outlive.families.baseline import Curve
from outlive.families.xgamma import TwoParameterXGamma
from outlive.numerics.arrays import FloatArray

_FAMILY = TwoParameterXGamma()


@dataclass(frozen=True)
class XGammaDistribution:
    """Exponential(theta) or, with probability alpha / (alpha + theta), Gamma(3, theta).

    `alpha=1` is the one-parameter xgamma; any other value, 0 and infinity included, is `tpxg`.
    """

    theta: float
    alpha: float = 1.0

    def __post_init__(self) -> None:
        if not (0 < self.theta < np.inf and self.alpha >= 0):
            raise DataError("theta must be positive and finite, and alpha 0 or more.")

    def hazard(self, time: ArrayLike) -> FloatArray:
        """The density over the survival function."""
        return np.exp(self._at(_FAMILY.log_hazard, time)) * np.greater_equal(time, 0)

    def sf(self, time: ArrayLike) -> FloatArray:
        """The survival function."""
        return np.exp(-self._at(_FAMILY.cumulative_hazard, time))

    def pdf(self, time: ArrayLike) -> FloatArray:
        """The density."""
        return self.hazard(time) * self.sf(time)

    def cdf(self, time: ArrayLike) -> FloatArray:
        """The distribution function."""
        return -np.expm1(-self._at(_FAMILY.cumulative_hazard, time))

    def quantile(self, probability: ArrayLike) -> FloatArray:
        """The inverse of `cdf`."""
        p = np.asarray(probability, dtype=float)
        if not ((p >= 0) & (p <= 1)).all():
            raise DataError("A probability must be from 0 to 1.")
        with np.errstate(divide="ignore"):
            return _FAMILY.time_at(-np.log1p(-p.ravel()), self._working).reshape(p.shape)[()]

    def moment(self, order: int) -> float:
        """E[T^order]."""
        w = self._working[0]
        return float((1 - w) * factorial(order) + w * factorial(order + 2) / 2) / self.theta**order

    @property
    def mean(self) -> float:
        """The first moment."""
        return self.moment(1)

    @property
    def variance(self) -> float:
        """The second central moment."""
        return self.moment(2) - self.mean**2

    def sample(self, size: int, seed: int | np.random.Generator = 0) -> FloatArray:
        """Random survival times."""
        rng = np.random.default_rng(seed)
        return rng.gamma(np.where(rng.random(size) < self._working[0], 3, 1), 1 / self.theta)

    @property
    def _working(self) -> FloatArray:
        return _FAMILY.from_natural(np.array([self.alpha, self.theta]))

    def _at(self, function: Callable[[FloatArray], Curve], time: ArrayLike) -> FloatArray:
        times = np.clip(np.asarray(time, dtype=float), 0, 1e100 / self.theta)
        with np.errstate(divide="ignore", invalid="ignore"):
            values = function(times.ravel())(self._working).value.reshape(times.shape)
        return np.where(np.isnan(times), np.nan, values)[()]
