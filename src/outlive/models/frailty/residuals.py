"""Residuals of a frailty model, from each row's fitted cumulative hazard."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import xlogy

from outlive.errors import DataError
from outlive.families.law import FrailtyLaw
from outlive.families.registry import choose
from outlive.models.frailty.rows import Rows
from outlive.numerics.arrays import FloatArray


@dataclass(frozen=True)
class FittedRows:
    """Each row's cumulative hazard at Z = 1: while `at_risk`, and `before_entry` if truncated."""

    rows: Rows
    index: pd.Index
    at_risk: FloatArray
    before_entry: FloatArray

    def residuals(self, kind: str, law: FrailtyLaw, v: float, frailties: FloatArray) -> pd.Series:
        """Martingale, deviance or Cox-Snell residuals."""
        kind = choose("kind", kind, ["martingale", "deviance", "cox_snell"])
        if self.rows.in_interval.any():
            raise DataError("Residuals need exact event times, and these lie in intervals.")
        if kind == "cox_snell":
            return pd.Series(self._cox_snell(law, v), self.index, name=kind)
        event = self.rows.event
        expected = np.where(self.at_risk > 0, frailties[self.rows.cluster], 0) * self.at_risk
        values = event - expected
        if kind == "deviance":
            values = np.sign(values) * np.sqrt(
                np.maximum(-2 * (values + xlogy(event, expected)), 0)
            )
        return pd.Series(values, self.index, name=kind)

    def _cox_snell(self, law: FrailtyLaw, v: float) -> FloatArray:
        """Minus the log chance of lasting so long, given the cluster's past when the row began.

        Putting in the predicted frailty instead would use the row to explain itself.
        """
        rows = self.rows
        ends = rows.cluster + 1j * rows.time  # Complex numbers sort by cluster, then by time.
        order = np.argsort(ends)
        first = np.searchsorted(ends[order], rows.cluster + 0j)
        last = np.searchsorted(ends[order], rows.cluster + 1j * rows.start, side="right")
        last = np.where(rows.truncated, first, last)

        def past(values: FloatArray) -> FloatArray:
            running = np.append(0, np.cumsum(values[order]))
            return running[last] - running[first]

        d = past(rows.event).astype(np.intp)
        s = past(self.at_risk) + np.bincount(rows.cluster, self.before_entry)[rows.cluster]
        return law.log_moment(d, s, v).value - law.log_moment(d, s + self.at_risk, v).value
