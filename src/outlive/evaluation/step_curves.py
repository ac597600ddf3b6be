"""Curves estimated without a model, one for each group."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.cohort import Sample
from outlive.evaluation.risk_table import RiskTable, step_at
from outlive.numerics.arrays import FloatArray
from outlive.numerics.rounding import as_meant
from outlive.results.curves import check_times
from outlive.results.result import Result
from outlive.results.table import Caution, Table
from outlive.savable import savable


@savable
class StepCurve:
    """A right-continuous curve, with one value of each array for each distinct exit time.

    `entered` counts the rows that join the risk set at each of `entry_time`.
    """

    time: FloatArray
    estimate: FloatArray
    se: FloatArray
    lower: FloatArray
    upper: FloatArray
    at_risk: FloatArray
    events: FloatArray
    censored: FloatArray
    entry_time: FloatArray
    entered: FloatArray

    @classmethod
    def of(cls, table: RiskTable, entry: FloatArray | None, **values: FloatArray) -> "StepCurve":
        """From the counts, with `estimate`, `se`, `lower` and `upper`."""
        entry_time, entered = np.zeros(1), np.array([len(table.exit_index)])
        if entry is not None:
            entry_time, entered = np.unique(entry, return_counts=True)
        counts = {"at_risk": table.at_risk, "events": table.events, "censored": table.censored}
        return cls(
            time=table.time, entry_time=entry_time, entered=entered.astype(float), **counts | values
        )

    @property
    def n(self) -> int:
        """The rows behind the curve."""
        return int(self.entered.sum())

    @property
    def known_until(self) -> float:
        """The last time followed; infinity if no one was left to follow."""
        return float(self.time[-1]) if self.censored[-1] else np.inf

    def n_risk(self, times: ArrayLike) -> FloatArray:
        """The number at risk at any times. The first to enter count from their time of entry."""
        times = as_meant(times)
        joined = step_at(self.entry_time, np.cumsum(self.entered), times, 0.0, left=True)
        joined = np.where(times == self.entry_time[0], self.entered[0], joined)
        return joined - step_at(
            self.time, np.cumsum(self.events + self.censored), times, 0.0, left=True
        )

    def at(self, times: FloatArray, start: float) -> pd.DataFrame:
        """The curve at any times; empty past the end of follow-up."""
        columns, meant = {"n_risk": self.n_risk(times).astype(int)}, as_meant(times)
        for name in ("estimate", "se", "lower", "upper"):
            values = step_at(self.time, getattr(self, name), meant, 0.0 if name == "se" else start)
            columns[name] = np.where(meant <= self.known_until, values, np.nan)
        return pd.DataFrame(columns, pd.Index(times, name="time"))

    def steps(self) -> pd.DataFrame:
        """A row for each distinct time."""
        counts = {"n_risk": self.at_risk, "n_events": self.events, "n_censored": self.censored}
        values = {name: getattr(self, name) for name in ("estimate", "se", "lower", "upper")}
        columns = {name: count.astype(int) for name, count in counts.items()} | values
        return pd.DataFrame(columns, pd.Index(self.time, name="time"))


@savable
class StepCurves(Result):
    """Curves by group. `label` says what they hold, and `start` is their value at time zero."""

    label: ClassVar[str]
    start: ClassVar[float]
    ceiling: ClassVar[float] = 1.0

    formula: str
    curves: dict[str, StepCurve]
    sample: Sample
    level: float
    times: FloatArray
    cautions: tuple[Caution, ...] = ()

    @property
    def n(self) -> int:
        """The rows used."""
        return self.sample.n

    @property
    def groups(self) -> dict[str, StepCurve]:
        """One curve of each group, for its counts."""
        return self.curves

    def at(self, times: ArrayLike) -> pd.DataFrame:
        """A row per group and time: n_risk, estimate, se, lower, upper. Empty past follow-up."""
        checked = check_times(times)
        return self._stack([curve.at(checked, self.start) for curve in self.curves.values()])

    def table(self) -> pd.DataFrame:
        """The whole life table: a row per group and distinct time."""
        return self._stack([curve.steps() for curve in self.curves.values()])

    def headline(self) -> dict[str, Any]:
        return {"formula": self.formula} | self.sample.counts()

    def times_table(self, intervals: str) -> Table:
        """`at(times)` as a block of the summary."""
        frame = self.at(self.times)
        note = f"{self.level * 100:g}% {intervals}."
        if frame["estimate"].isna().any():
            note += " A row is empty where follow-up ended before its time."
        formats = {"time": "g"} | dict.fromkeys(["estimate", "se", "lower", "upper"], ".3f")
        return Table(frame, self.label, note, formats, {"n_risk": "at risk"})

    def _stack(self, frames: list[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(frames, keys=list(self.curves), names=["group"])


def round_times(last: float, first: float = 0.0) -> FloatArray:
    """Up to seven round times, evenly spaced, that come after `first` and end by `last`."""
    if last <= first:
        return np.array([last])
    steps = 10.0 ** np.floor(np.log10((last - first) / 6)) * np.array([1, 2, 5, 10])
    step = steps[np.argmax((last - first) / steps < 7)]
    return (step * np.arange(np.floor(first / step) + 1, np.floor(last / step) + 1)).round(12)
