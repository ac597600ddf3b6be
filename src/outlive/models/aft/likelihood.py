"""The likelihood of log T = x b + scale W, for exact, censored and left-truncated times."""

from dataclasses import dataclass

import numpy as np

from outlive.families.log_time import ErrorLaw
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray
from outlive.numerics.optimize import Derivatives
from outlive.numerics.special import Triple


@dataclass(frozen=True)
class LogTimes:
    """What is known of each log time: it is `lower` if `exact`, and otherwise in (lower, upper].

    `entry` is minus infinity for a row that is followed from the start.
    """

    lower: FloatArray
    upper: FloatArray
    exact: BoolArray
    entry: FloatArray

    @property
    def bracketed(self) -> BoolArray:
        """Events known only to lie in an interval."""
        return ~self.exact & np.isfinite(self.upper)

    @property
    def typical(self) -> FloatArray:
        """One log time for each row, to start a search from; not finite if nothing is known."""
        return np.where(
            self.bracketed, np.logaddexp(self.lower, self.upper) - np.log(2), self.lower
        )


class AftLikelihood:
    """Parameters are the coefficients of `x`, then a log scale for each stratum."""

    def __init__(
        self, law: ErrorLaw, times: LogTimes, x: FloatArray, strata: IntArray, weights: FloatArray
    ) -> None:
        self.law, self.times, self.x, self.strata, self.weights = law, times, x, strata, weights
        self.n_strata = int(strata.max()) + 1

    def __call__(self, parameters: FloatArray) -> Derivatives:
        value, by_mean, by_scale, mean_mean, mean_scale, scale_scale = (
            self.by_row(parameters) * self.weights
        )
        x = self.x
        cross = np.array([self._by_stratum(column * mean_scale) for column in x.T])
        hessian = np.block(
            [[(x.T * mean_mean) @ x, cross], [cross.T, np.diag(self._by_stratum(scale_scale))]]
        )
        return float(value.sum()), np.append(by_mean @ x, self._by_stratum(by_scale)), hessian

    def scores(self, parameters: FloatArray) -> FloatArray:
        """Each row's weighted share of the gradient."""
        by_mean, by_scale = self.by_row(parameters)[1:3, :, None] * self.weights[:, None]
        return np.hstack([self.x * by_mean, np.eye(self.n_strata)[self.strata] * by_scale])

    def location_and_log_scale(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Those of each row."""
        coef, log_scale = np.split(parameters, [self.x.shape[1]])
        return self.x @ coef, log_scale[self.strata]

    def by_row(self, parameters: FloatArray) -> FloatArray:
        """Each row's log-likelihood, and its derivatives in location m and log scale s.

        The first axis runs over value, m, s, mm, ms and ss.
        """
        mean, log_scale = self.location_and_log_scale(parameters)
        times, precision = self.times, np.exp(-log_scale)

        def cumulative_hazard(log_time: FloatArray, rows: BoolArray | slice) -> FloatArray:
            z = (log_time[rows] - mean[rows]) * precision[rows]
            started = np.isfinite(log_time[rows])
            z = np.where(started, z, 0.0)
            return _chain(self.law.cumulative_hazard(z), z, precision[rows]) * started

        terms = -cumulative_hazard(times.lower, slice(None))
        if (rows := times.bracketed).any():
            terms[:, rows] += _log_failing(cumulative_hazard(times.upper, rows) + terms[:, rows])
        if (rows := np.isfinite(times.entry)).any():
            terms[:, rows] += cumulative_hazard(times.entry, rows)
        z = np.where(times.exact, (times.lower - mean) * precision, 0.0)
        log_hazard = _chain(self.law.log_hazard(z), z, precision)
        log_hazard[0] -= log_scale + np.where(times.exact, times.lower, 0.0)
        log_hazard[2] -= 1
        return terms + log_hazard * times.exact

    def _by_stratum(self, values: FloatArray) -> FloatArray:
        return np.bincount(self.strata, values, self.n_strata).astype(float, copy=False)


def _chain(function: Triple, z: FloatArray, precision: FloatArray) -> FloatArray:
    """From derivatives in z = (log t - m) / exp(s) to those in m and s."""
    value, first, second = function
    mixed = first + z * second
    return np.array(
        [value, -first * precision, -z * first, second * precision**2, mixed * precision, z * mixed]
    )


def _log_failing(accrued: FloatArray) -> FloatArray:
    """log(1 - exp(-D)) for the hazard D accrued in an interval: no two survivals are subtracted."""
    value, by_mean, by_scale = accrued[:3]
    terms = accrued / np.expm1(value)
    terms[0] = np.log(-np.expm1(-value))
    terms[3] -= terms[1] * (by_mean + terms[1])
    terms[4] -= terms[1] * (by_scale + terms[2])
    terms[5] -= terms[2] * (by_scale + terms[2])
    return terms
