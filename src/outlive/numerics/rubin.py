"""Rubin's rules, on arrays."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc, ndtri, stdtrit

from outlive.numerics.arrays import FloatArray


@dataclass(frozen=True)
class Rubin:
    """`estimates` has a row per imputation; `within` is the mean of their covariances."""

    estimates: FloatArray
    within: FloatArray
    complete_df: float

    @property
    def m(self) -> int:
        """The number of imputations."""
        return len(self.estimates)

    @property
    def mean(self) -> FloatArray:
        """The pooled estimates."""
        return self.estimates.mean(axis=0)

    @property
    def added(self) -> FloatArray:
        """The covariance that the missing values add: (1 + 1/m) times that between imputations."""
        centred = self.estimates - self.mean
        return (1 + 1 / self.m) * centred.T @ centred / (self.m - 1)

    @property
    def total(self) -> FloatArray:
        """The pooled covariance."""
        return self.within + self.added

    @property
    def share(self) -> FloatArray:
        """The part of each variance that the missing values add."""
        total = self.total.diagonal()
        return np.divide(self.added.diagonal(), total, out=np.zeros(len(total)), where=total != 0)

    @property
    def df(self) -> FloatArray:
        """Barnard and Rubin's degrees of freedom, which never exceed those of complete data."""
        return self._small_sample_df(self.share**2 / (self.m - 1), self.share)

    @property
    def missing_information(self) -> FloatArray:
        """The fraction of information about each estimate that is missing."""
        return self.share + (1 - self.share) * 2 / (self.df + 3)

    def joint_test(self, places: list[int]) -> tuple[float, float, float]:
        """Li, Raghunathan and Rubin's test that these are all zero: F, its second df, and p."""
        k, block = len(places), np.ix_(places, places)
        scale = np.sqrt(self.within[block].diagonal())
        within, added = (part[block] / np.outer(scale, scale) for part in (self.within, self.added))
        increase = np.trace(np.linalg.solve(within, added)) / k
        z = self.mean[places] / scale
        statistic = z @ np.linalg.solve(within, z) / (k * (1 + increase))
        share, t = increase / (1 + increase), k * (self.m - 1)
        if k == 1 or t <= 4:
            inverse = 2 * share**2 / (t * (1 + 1 / k))
        else:
            inverse = increase**2 / (4 * increase**2 + (t - 4) * (increase + 1 - 2 / t) ** 2)
        df = float(self._small_sample_df(inverse, share))
        return float(statistic), df, float(fdtrc(k, df, statistic))

    def _small_sample_df(self, inverse_large_sample: FloatArray, share: FloatArray) -> FloatArray:
        complete = self.complete_df
        observed = (complete + 1) / (complete + 3) * complete * (1 - share)
        return observed / (1 + inverse_large_sample * observed)


def pool_limits(
    each: Iterable[FloatArray], level: float, lowest: float = 0, highest: float = np.inf
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Pool quantities between `lowest` and `highest`, each given as (estimate, lower, upper).

    Each side's mean margin stands for a standard error in Rubin's rules. So a lopsided interval
    stays lopsided, and is unchanged if the imputations agree.
    """
    m, first, sums = 0, np.zeros(0), np.zeros(1)
    with np.errstate(invalid="ignore"):
        for m, (estimate, lower, upper) in enumerate(each, 1):
            first = np.where(np.isinf(estimate), 0, estimate) if m == 1 else first
            shift = estimate - first
            sums = sums + np.array([shift, shift**2, lower, upper])
        shift, square, lower, upper = sums / m
        mean = first + shift
        between = np.maximum(square - shift**2, 0) * m / (m - 1)
        added = (1 + 1 / m) * between
        below, above = (_widened(limit - mean, added, m, level) for limit in (lower, upper))
        return mean, np.maximum(mean - below, lowest), np.minimum(mean + above, highest)


def _widened(margin: FloatArray, added: FloatArray, m: int, level: float) -> FloatArray:
    probability = (1 + level) / 2
    total = (margin / ndtri(probability)) ** 2 + added
    # Student's quantile is slow for a million patients, and smooth in the share that is added.
    shares = np.linspace(0, 1, 257)
    quantiles = np.append(ndtri(probability), stdtrit((m - 1) / shares[1:] ** 2, probability))
    return np.interp(added / np.where(total > 0, total, 1), shares, quantiles) * np.sqrt(total)
