"""Outcomes sorted once and weighted for censoring, ready to judge any number of predictions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from outlive.evaluation.risk_table import RiskTable, distinct_values, ratio, tabulate, tail_sums
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray
from outlive.numerics.rounding import as_meant


@dataclass(frozen=True)
class Ranks:
    """A marker as whole numbers from 0 to below `size`, equal where the marker is equal."""

    codes: IntArray
    size: int


def rank(risk: FloatArray | IntArray | Ranks) -> Ranks:
    """Rank a marker. Whole-number points in a short range need no sort."""
    if isinstance(risk, Ranks):
        return risk
    if risk.dtype.kind == "i":
        lowest, highest = int(risk.min()), int(risk.max())
        if highest - lowest <= len(risk):
            return Ranks(risk.astype(np.intp) - lowest, highest - lowest + 1)
    distinct, codes = distinct_values(risk)
    return Ranks(codes, len(distinct))


class FollowUp:
    """Right-censored outcomes, unchecked.

    `event` marks the cause of interest and `competing` any other. `weights` are case weights:
    with the counts of a bootstrap sample, every estimate is that of the resampled rows.
    """

    def __init__(
        self,
        time: FloatArray,
        event: BoolArray,
        competing: BoolArray | None = None,
        weights: FloatArray | None = None,
    ) -> None:
        self.time = time
        self.event = event
        self.competing = competing if competing is not None and competing.any() else None
        self.weights = np.ones(len(time)) if weights is None else np.asarray(weights, dtype=float)
        self.failed = event if self.competing is None else event | self.competing
        self._horizons: dict[float, Horizon] = {}

    def reweighted(self, weights: FloatArray) -> "FollowUp":
        """The same outcomes under other case weights, without sorting them again."""
        other = FollowUp(self.time, self.event, self.competing, weights)
        other.order, other.positions = self.order, self.positions
        return other

    @cached_property
    def order(self) -> IntArray:
        """The rows by time; at a tied time, events of interest come first."""
        distinct, position = self.positions
        key = 2 * position + ~self.event
        if len(distinct) < 2**15:  # NumPy sorts short integers by radix, in linear time.
            return np.argsort(key.astype(np.uint16), kind="stable")
        return np.argsort(key)

    @cached_property
    def positions(self) -> tuple[FloatArray, IntArray]:
        """The distinct times, and each row's position among them."""
        return distinct_values(self.time)

    @cached_property
    def table(self) -> RiskTable:
        """Counts in which a failure from any cause is an event."""
        return tabulate(*self.positions, self.failed, weights=self.weights)

    @cached_property
    def inverse_censoring(self) -> FloatArray:
        """1 / G just before each distinct time, and lastly after them all; 0 where G is 0."""
        uncensored = np.concatenate(([1.0], self.table.censoring_survival()))
        return ratio(np.ones(len(uncensored)), uncensored)

    def subset(self, rows: BoolArray | IntArray) -> "FollowUp":
        """The outcomes of some rows, with a censoring curve of their own."""
        competing = None if self.competing is None else self.competing[rows]
        return FollowUp(self.time[rows], self.event[rows], competing, self.weights[rows])

    def at(self, horizon: float) -> "Horizon":
        """Each row's state at a horizon."""
        if horizon not in self._horizons:
            self._horizons[horizon] = Horizon(self, horizon)
        return self._horizons[horizon]

    def through_censoring(self, position: IntArray, sensitivity: FloatArray) -> FloatArray:
        """The derivative of a statistic in each case weight that acts through the censoring curve.

        `sensitivity[i]` is the statistic's derivative in log `inverse_censoring[position[i]]`.
        """
        table = self.table
        by_position = np.bincount(position, sensitivity, len(table.time) + 1)
        loading = tail_sums(by_position.astype(float, copy=False))[1:]
        remaining = np.append(table.at_risk[1:], 0.0)
        leaving = ratio(loading, remaining + table.censored)
        staying = np.concatenate(([0.0], np.cumsum(ratio(leaving * table.censored, remaining))))
        return np.column_stack([-staying[:-1], leaving - staying[:-1]]).ravel()[self._slots]

    @cached_property
    def _slots(self) -> IntArray:
        """Twice each row's position among the times, and one more if it was censored."""
        slots = 2 * self.positions[1]
        slots += ~self.failed
        return slots


class Horizon:
    """Cases (the event by the horizon) and controls (still free of it), weighted for censoring.

    A row with a competing event by the horizon is a control. One censored by then has no weight.
    """

    def __init__(self, follow_up: FollowUp, horizon: float) -> None:
        distinct, exit_index = follow_up.positions
        passed = int(np.searchsorted(distinct, as_meant(horizon), side="right"))
        survivor = exit_index >= passed
        self.time = horizon
        self.is_case = follow_up.event & ~survivor
        self.is_control = (survivor | follow_up.failed) & ~self.is_case
        self.position = np.minimum(exit_index, passed)
        self.inverse_censoring = follow_up.inverse_censoring[self.position]
        self.inverse_censoring *= self.is_case | self.is_control
        self.control = follow_up.weights * self.inverse_censoring
        self.case = self.control * self.is_case
        self.control -= self.case
        self.total = float(follow_up.weights.sum())
        self.followed = bool(follow_up.table.at_risk[passed:].any())
        self.has_cases = bool(self.case.any())
        self.last_time = float(distinct[-1])

    @property
    def risk(self) -> float:
        """The observed risk: one minus Kaplan-Meier, or the Aalen-Johansen incidence."""
        return float(self.case.sum() / self.total)

    def obstacle(self, *, needs_cases: bool = True) -> str:
        """Why nothing can be estimated at this horizon; empty if something can."""
        if not self.followed:
            return f"no one is followed beyond {self.time:g}: follow-up ends at {self.last_time:g}"
        if needs_cases and not self.has_cases:
            return f"no events by {self.time:g}"
        return ""
