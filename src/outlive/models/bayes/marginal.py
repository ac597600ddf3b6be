"""Posterior marginals, held as quantiles at fixed normal scores: a straight line if Gaussian."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray
from outlive.numerics.inference import normal_quantile
from outlive.savable import savable

SCORES = np.linspace(-4.5, 4.5, 181)
STIFF, SMOOTH, DETAILED = 1e7, 1e5, 30.0
"""Penalties on the quantile curve's third differences. A frailty's sd can have two modes."""

_MIDDLE = len(SCORES) // 2
_NORMAL_DENSITY = np.exp(-(SCORES**2) / 2) / np.sqrt(2 * np.pi)


@savable
class Marginal:
    """One parameter's posterior. If it is `positive`, `curve` holds the quantiles of its log."""

    mean: float
    sd: float
    skewness: float
    curve: FloatArray
    positive: bool = False

    @classmethod
    def mixture(cls, parts: list["Marginal"]) -> "Marginal":
        """The mixture with equal weights."""
        means, sds, skews = np.array([(one.mean, one.sd, one.skewness) for one in parts]).T
        offsets = means - means.mean()
        sd = np.sqrt(np.mean(sds**2 + offsets**2))
        third = np.mean(skews * sds**3 + 3 * offsets * sds**2 + offsets**3)
        grid = np.unique([one.curve for one in parts])
        below = np.mean([ndtr(np.interp(grid, one.curve, SCORES)) for one in parts], axis=0)
        return cls(
            mean=float(means.mean()),
            sd=float(sd),
            skewness=float(third / sd**3),
            curve=np.interp(SCORES, ndtri(below), grid),
            positive=parts[0].positive,
        )

    def quantile(self, probability: ArrayLike) -> FloatArray:
        """The values that the parameter is below with these probabilities."""
        values = at_probabilities(self.curve, probability)
        return np.exp(values) if self.positive else values

    def probability_below(self, value: float) -> float:
        """The distribution function. It stops a few millionths short of 0 and 1."""
        if self.positive and value <= 0:
            return 0.0
        return float(ndtr(np.interp(np.log(value) if self.positive else value, self.curve, SCORES)))

    def density(self, log: bool = False) -> tuple[FloatArray, FloatArray]:
        """Values and the density at them; that of the log of a positive parameter, if asked."""
        values = np.exp(self.curve) if self.positive else self.curve
        density = _NORMAL_DENSITY / np.gradient(self.curve, SCORES)
        return values, density / values if self.positive and not log else density

    def divergence_from_normal(self, mean: float, sd: float) -> float:
        """The symmetric Kullback-Leibler divergence: the average of its two directions."""
        values, density = self.density()
        normal = np.exp(-(((values - mean) / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi))
        gap = (density - normal) * np.log(density / np.maximum(normal, 1e-300))
        inner = np.abs(SCORES) <= 3.5
        return float(np.trapezoid(gap[inner], values[inner]) / 2)


def moments(values: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The mean, sd and skewness along the last axis."""
    mean = values @ weights
    centred = values - mean[..., None]
    squared = centred**2
    variance = squared @ weights
    return mean, np.sqrt(variance), (squared * centred) @ weights / variance**1.5


def raw_quantiles(values: FloatArray, weights: FloatArray) -> FloatArray:
    """The quantiles at `SCORES` of each row of weighted nodes."""
    values, weights = np.ascontiguousarray(values[:, weights > 0]), weights[weights > 0]
    order = np.argsort(values, axis=1)
    ranked = weights[order]
    below = np.cumsum(ranked, axis=1) - ranked / 2
    levels, ordered = ndtr(SCORES), np.take_along_axis(values, order, axis=1)
    return np.array([np.interp(levels, at, row) for at, row in zip(below, ordered)])


def smoothed(raw: FloatArray, penalty: float = SMOOTH) -> FloatArray:
    """Curves through raw quantiles at `SCORES`, along the last axis."""
    centre = raw[..., _MIDDLE, None]
    return centre + (raw - centre) @ _smoother(penalty).T


def rising(curves: FloatArray) -> FloatArray:
    """The same curves, but never flat or falling, as one may be where a tail is continued."""
    typical = np.abs(curves[..., _MIDDLE + 20, None] - curves[..., _MIDDLE - 20, None]) / 40
    climb = np.cumsum(np.maximum(np.diff(curves, prepend=curves[..., :1]), typical / 20), axis=-1)
    return curves[..., _MIDDLE, None] + climb - climb[..., _MIDDLE, None]


def at_probabilities(curves: FloatArray, probabilities: ArrayLike) -> FloatArray:
    """Quantiles from curves along the last axis."""
    place = np.interp(ndtri(np.asarray(probabilities, dtype=float)), SCORES, np.arange(len(SCORES)))
    left = np.minimum(place.astype(np.intp), len(SCORES) - 2)
    return curves[..., left] + (place - left) * (curves[..., left + 1] - curves[..., left])


def tails(level: float) -> FloatArray:
    """The probabilities of an interval's lower limit, the median and its upper limit."""
    if normal_quantile(level) > 3.3:
        raise DataError(f"level is {level}: credible intervals are resolved up to 0.999.")
    return np.array([1 - level, 1, 1 + level]) / 2


@cache
def _smoother(penalty: float) -> FloatArray:
    """Whittaker's smoother. The far tails, where nodes are few, are continued and not fitted."""
    trust = np.diag(np.where(np.abs(SCORES) <= 3, np.exp(-(SCORES**2) / 2), 0))
    third = np.diff(np.eye(len(SCORES)), 3, axis=0)
    second = np.diff(np.eye(len(SCORES)), 2, axis=0)[np.abs(SCORES[1:-1]) > 3.5]
    return np.linalg.solve(trust + penalty * (third.T @ third + second.T @ second), trust)
