"""Who is at risk and who fails at each distinct time, and the curves that follow from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from outlive.numerics.arrays import BoolArray, FloatArray, IntArray
from outlive.numerics.rounding import as_meant

_SAMPLE = 4096


@dataclass(frozen=True)
class RiskTable:
    """Weighted counts at each distinct exit time. A row is at risk at u if entry < u <= exit.

    Every curve is right-continuous and has one value for each of `time`; `at` reads it elsewhere.
    """

    time: FloatArray
    at_risk: FloatArray
    events: FloatArray
    censored: FloatArray
    exit_index: IntArray  # for each row, its position in `time`
    entry_index: IntArray | None  # for each row, the first position at which it is at risk

    @property
    def hazard(self) -> FloatArray:
        """The share of those at risk who fail at each time."""
        # Sums of fractional weights differ by rounding, even when everyone at risk fails.
        hazard = ratio(self.events, self.at_risk)
        return np.where(hazard > 1 - 1e-12, 1.0, hazard)

    def survival(self) -> FloatArray:
        """Kaplan-Meier estimate."""
        return np.cumprod(1.0 - self.hazard, dtype=float)

    def greenwood(self) -> FloatArray:
        """Variance of the logarithm of the Kaplan-Meier estimate, while that is above zero."""
        hazard = self.hazard
        return np.cumsum(ratio(hazard, self.at_risk * (1 - hazard)))

    def cumulative_hazard(self) -> FloatArray:
        """Nelson-Aalen estimate."""
        return np.cumsum(self.hazard)

    def cumulative_hazard_variance(self) -> FloatArray:
        """Aalen's variance of the Nelson-Aalen estimate."""
        return np.cumsum(ratio(self.hazard, self.at_risk))

    def censoring_survival(self) -> FloatArray:
        """Probability of remaining uncensored. At a tied time, events leave before censorings."""
        return np.cumprod(
            (1.0 - ratio(self.censored, self.at_risk - self.events)).clip(0), dtype=float
        )

    def cause_hazard(self, of_cause: FloatArray | BoolArray) -> FloatArray:
        """The hazard of one cause; `of_cause` is each row's weight if it failed from it, else 0."""
        return ratio(self.total(of_cause), self.at_risk)

    def incidence(self, of_cause: FloatArray | BoolArray) -> FloatArray:
        """Aalen-Johansen cumulative incidence of one of the causes that make up `events`."""
        return np.cumsum(lagged(self.survival(), 1.0) * self.cause_hazard(of_cause))

    def reaches(self, horizon: float) -> bool:
        """Whether the curves are known at a time: someone is followed so far, or all failed."""
        last = np.flatnonzero(self.events + self.censored)[-1:]
        return bool(((self.time[last] >= as_meant(horizon)) | (self.censored[last] == 0)).any())

    def total(self, values: FloatArray | BoolArray) -> FloatArray:
        """Sum a value of each row over the rows that exit at each time."""
        return np.bincount(self.exit_index, values, len(self.time)).astype(float, copy=False)

    def total_at_risk(self, values: FloatArray | BoolArray) -> FloatArray:
        """Sum a value of each row over the rows at risk at each time."""
        return _at_risk(self.total(values), self.entry_index, values)

    def at(
        self, curve: FloatArray, times: ArrayLike, start: float, *, left: bool = False
    ) -> FloatArray:
        """Read a curve that begins at `start` at any times, or just before them if `left`."""
        return step_at(self.time, curve, times, start, left=left)


def risk_table(
    time: FloatArray,
    event: BoolArray,
    entry: FloatArray | None = None,
    weights: FloatArray | None = None,
) -> RiskTable:
    """Count rows that have already been checked."""
    distinct, exit_index = distinct_values(time)
    entry_index = None if entry is None else np.searchsorted(distinct, entry, side="right")
    return tabulate(distinct, exit_index, event, entry_index, weights)


def tabulate(
    distinct: FloatArray,
    exit_index: IntArray,
    event: BoolArray,
    entry_index: IntArray | None = None,
    weights: FloatArray | None = None,
) -> RiskTable:
    """Count rows whose positions among the distinct times are known, with no sort."""
    weights = np.ones(len(event)) if weights is None else weights
    events = np.bincount(exit_index, weights * event, len(distinct)).astype(float, copy=False)
    censored = np.bincount(exit_index, weights * ~event, len(distinct)).astype(float, copy=False)
    at_risk = _at_risk(events + censored, entry_index, weights)
    return RiskTable(distinct, at_risk, events, censored, exit_index, entry_index)


def _at_risk(
    exits: FloatArray, entry_index: IntArray | None, values: FloatArray | BoolArray
) -> FloatArray:
    if entry_index is not None:
        exits = exits - np.bincount(entry_index, values, len(exits) + 1)[1:]
    return tail_sums(exits)


def distinct_values(values: NDArray[Any]) -> tuple[NDArray[Any], IntArray]:
    """The distinct values, ascending, and each value's position among them.

    Where many are tied, as days and points are, hashing is several times as fast as sorting.
    """
    if len(values) > 2 * _SAMPLE:
        sample = values[:: len(values) // _SAMPLE]
        if len(np.unique(sample)) < 0.99 * len(sample):
            # Without a hint the table is sized for every row, and falls out of the cache.
            codes, distinct = pd.factorize(
                values, sort=True, use_na_sentinel=False, size_hint=_SAMPLE
            )
            return distinct, codes
    return np.unique(values, return_inverse=True)


def step_at(
    time: FloatArray, curve: FloatArray, times: ArrayLike, start: float, *, left: bool = False
) -> FloatArray:
    """Read a right-continuous step function that is `start` before its first time."""
    position = np.searchsorted(time, np.asarray(times), side="left" if left else "right")
    return np.concatenate(([start], curve))[position]


def lagged(curve: FloatArray, start: float) -> FloatArray:
    """A step function's values just before each of its times."""
    return np.concatenate(([start], curve[:-1]))


def tail_sums(values: FloatArray) -> FloatArray:
    """The sum from each position to the end."""
    return np.cumsum(values[::-1])[::-1]


def ratio(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    """A quotient that is 0 where the denominator is not positive, as in an empty risk set."""
    return np.divide(numerator, denominator, out=np.zeros(len(denominator)), where=denominator > 0)
