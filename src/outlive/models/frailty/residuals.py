"""Residuals of a frailty model, from each row's fitted cumulative hazard."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from outlive.errors import DataError
from outlive.evaluation.deviance import deviance_residuals
from outlive.families.law import FrailtyLaw
from outlive.families.registry import choose
from outlive.models.frailty.rows import Rows
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class FittedRows:
    """`hazards()` gives each row's cumulative hazard at Z = 1: at risk, and before a late entry."""

    rows: Rows
    index: pd.Index
    hazards: Callable[[], tuple[FloatArray, FloatArray]]

    @cached_property
    def _hazards(self) -> tuple[FloatArray, FloatArray]:
        return self.hazards()

    def residuals(self, kind: str, law: FrailtyLaw, v: float, frailties: FloatArray) -> pd.Series:
        """Martingale, deviance or Cox-Snell residuals."""
        kind = choose("kind", kind, ["martingale", "deviance", "cox_snell"])
        if self.rows.in_interval.any():
            raise DataError("Residuals need exact event times, and these lie in intervals.")
        if kind == "cox_snell":
            return pd.Series(self._cox_snell(law, v), self.index, name=kind)
        event, (at_risk, _) = self.rows.event, self._hazards
        expected = np.where(at_risk > 0, frailties[self.rows.cluster], 0) * at_risk
        values = deviance_residuals(event, expected) if kind == "deviance" else event - expected
        return pd.Series(values, self.index, name=kind)

    def _cox_snell(self, law: FrailtyLaw, v: float) -> FloatArray:
        """Minus the log chance of lasting so long, given the cluster's past when the row began.

        Putting in the predicted frailty instead would use the row to explain itself.
        """
        (d, s), (at_risk, _) = self.past(), self._hazards
        return law.log_moment(d, s, v).value - law.log_moment(d, s + at_risk, v).value

    def past(self) -> tuple[IntArray, FloatArray]:
        """The events and the cumulative hazard that each row's cluster had when the row began."""
        rows, (at_risk, before_entry) = self.rows, self._hazards
        entered = np.bincount(rows.cluster, before_entry).astype(float, copy=False)[rows.cluster]
        recurring = ~rows.truncated & (rows.start > 0)
        if not recurring.any():
            return np.zeros(len(entered), dtype=np.intp), entered
        ends = rows.cluster + 1j * rows.time  # Complex numbers sort by cluster, then by time.
        order = np.argsort(ends)
        first = np.searchsorted(ends[order], rows.cluster + 0j)
        last = np.searchsorted(ends[order], rows.cluster + 1j * rows.start, side="right")
        last = np.where(recurring, last, first)

        def before(values: FloatArray | BoolArray) -> FloatArray:
            running = np.append(0, np.cumsum(values[order]))
            return running[last] - running[first]

        return before(rows.event).astype(np.intp), before(at_risk) + entered
