"""The likelihood of log T = x b + scale W, for exact, censored and left-truncated times."""

from dataclasses import dataclass

import numpy as np

from outlive.families.log_time import ErrorLaw
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray, row_slices
from outlive.numerics.optimize import Derivatives
from outlive.numerics.special import Triple

_ROWS_AT_ONCE = 8_192


@dataclass(frozen=True)
class LogTimes:
    """What is known of each log time: it is `lower` if `exact`, and otherwise in (lower, upper].

    `entry` is minus infinity for a row that is followed from the start.
    """

    lower: FloatArray
    upper: FloatArray
    exact: BoolArray
    entry: FloatArray

    def take(self, rows: slice) -> "LogTimes":
        """Some rows, without a copy."""
        return LogTimes(self.lower[rows], self.upper[rows], self.exact[rows], self.entry[rows])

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
        p, size = self.x.shape[1], len(parameters)
        total, gradient, hessian = 0.0, np.zeros(size), np.zeros((size, size))
        for rows in row_slices(len(self.x), _ROWS_AT_ONCE):
            value, by_mean, by_scale, mean_mean, mean_scale, scale_scale = self._by_row(
                parameters, rows
            )
            x, in_stratum = self.x[rows], self._in_stratum(rows)
            total += value.sum()
            gradient += np.append(by_mean @ x, by_scale @ in_stratum)
            hessian[:p, :p] += (x.T * mean_mean) @ x
            hessian[:p, p:] += (x.T * mean_scale) @ in_stratum
            hessian[p:, p:] += np.diag(scale_scale @ in_stratum)
        hessian[p:, :p] = hessian[:p, p:].T
        return float(total), gradient, hessian

    def scores(self, parameters: FloatArray) -> FloatArray:
        """Each row's weighted share of the gradient."""
        scores = np.empty((len(self.x), len(parameters)))
        for rows in row_slices(len(self.x), _ROWS_AT_ONCE):
            by_mean, by_scale = self._by_row(parameters, rows)[1:3, :, None]
            scores[rows] = np.hstack([self.x[rows] * by_mean, self._in_stratum(rows) * by_scale])
        return scores

    def location_and_log_scale(
        self, parameters: FloatArray, rows: slice = slice(None)
    ) -> tuple[FloatArray, FloatArray]:
        """Those of each row."""
        p = self.x.shape[1]
        return self.x[rows] @ parameters[:p], parameters[p:][self.strata[rows]]

    def _by_row(self, parameters: FloatArray, rows: slice) -> FloatArray:
        """Each row's weighted log-likelihood, and its derivatives in location m and log scale s.

        The first axis runs over value, m, s, mm, ms and ss.
        """
        mean, log_scale = self.location_and_log_scale(parameters, rows)
        times, precision = self.times.take(rows), np.exp(-log_scale)

        def cumulative_hazard(log_time: FloatArray, some: BoolArray | slice) -> FloatArray:
            z = (log_time[some] - mean[some]) * precision[some]
            started = np.isfinite(log_time[some])
            z = np.where(started, z, 0.0)
            return _chain(self.law.cumulative_hazard(z), z, precision[some]) * started

        terms = -cumulative_hazard(times.lower, slice(None))
        if (some := times.bracketed).any():
            terms[:, some] += _log_failing(cumulative_hazard(times.upper, some) + terms[:, some])
        if (some := np.isfinite(times.entry)).any():
            terms[:, some] += cumulative_hazard(times.entry, some)
        events = np.flatnonzero(times.exact)
        z = (times.lower[events] - mean[events]) * precision[events]
        log_hazard = _chain(self.law.log_hazard(z), z, precision[events])
        log_hazard[0] -= log_scale[events] + times.lower[events]
        log_hazard[2] -= 1
        for term, added in zip(terms, log_hazard):
            term[events] += added
        terms *= self.weights[rows]
        return terms

    def _in_stratum(self, rows: slice) -> FloatArray:
        return (self.strata[rows, None] == np.arange(self.n_strata)).astype(float)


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
