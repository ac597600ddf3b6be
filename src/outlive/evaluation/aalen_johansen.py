"""Cumulative incidence under competing risks."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.read import DataSource
from outlive.evaluation.grouped import Grouped
from outlive.evaluation.observed import risk_limits
from outlive.evaluation.risk_table import RiskTable, lagged, ratio
from outlive.evaluation.step_curves import StepCurve, StepCurves
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.results.table import Block, Table
from outlive.savable import savable


@savable
class AalenJohansen(StepCurves):
    """A curve for each group and cause. `keys` gives the group and cause of each of `curves`.

    A curve's `events` are those of every cause; `counts` tells them apart.
    """

    label: ClassVar[str] = "Cumulative incidence"
    start: ClassVar[float] = 0.0

    keys: tuple[tuple[str, str], ...]
    counts: pd.DataFrame

    @property
    def title(self) -> str:
        return f"Aalen-Johansen estimate: {self.formula}"

    @property
    def groups(self) -> dict[str, StepCurve]:
        return {group: curve for (group, _), curve in zip(self.keys, self.curves.values())}

    def event_free(self, times: ArrayLike) -> pd.Series:
        """By group and time, the probability of having had no event of any cause."""
        incidence = self.at(times)["estimate"].groupby(["group", "cause", "time"], sort=False)
        total = incidence.first().groupby(["group", "time"], sort=False).sum(min_count=1)
        return (1 - total).clip(lower=0).rename("event_free")

    def summary(self) -> list[Block]:
        return [
            self.sample.describe(),
            *self.cautions,
            Table(self.counts, "Events by cause"),
            self.times_table("intervals on the log-log scale"),
        ]

    def _stack(self, frames: list[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(frames, keys=list(self.keys), names=["group", "cause"])


def aalen_johansen(
    formula: str,
    data: DataSource,
    *,
    causes: Sequence[Any],
    times: ArrayLike | None = None,
    level: float = 0.95,
) -> AalenJohansen:
    """Estimate the absolute risk of each of several competing causes, for each group.

    Args:
        formula: "Surv(time, status) ~ 1" or "~ arm"; `Surv(entry, exit, status)` for delayed entry.
        data: A DataFrame or a path.
        causes: The codes of the causes, such as [1, 2].
        times: The times that the summary shows; `.at(times)` gives any others.
        level: The coverage of the intervals.
    """
    grouped = Grouped(formula, data, causes)
    outcome = grouped.outcome
    curves, keys, counts = {}, [], {}
    for group, table, entry, rows in grouped.tables():
        counts[group] = {"n": len(rows)}
        for code, cause in enumerate(outcome.causes, start=1):
            of_cause = np.asarray(outcome.cause)[rows] == code
            risk, se = table.incidence(of_cause), np.sqrt(_variance(table, of_cause))
            lower, upper = risk_limits(risk, se, level)
            name = f"cause {cause}" if cause.isdigit() else cause
            curves[name if len(grouped.labels) == 1 else f"{group}: {name}"] = StepCurve.of(
                table, entry, estimate=risk, se=se, lower=lower, upper=upper
            )
            keys.append((group, cause))
            counts[group][name] = int(of_cause.sum())
    return AalenJohansen(
        **grouped.fields(curves, times, level),
        keys=tuple(keys),
        counts=pd.DataFrame(counts).T.rename_axis("group"),
    )


def _variance(table: RiskTable, of_cause: BoolArray) -> FloatArray:
    """The delta method, which without delayed entry equals the infinitesimal jackknife.

    A time u adds a quadratic in F(t) - F(u) to the variance at t: expanding it gives running sums.
    """
    risk, hazard = table.incidence(of_cause), table.cause_hazard(of_cause)
    before = lagged(table.survival(), 1.0)
    linear = ratio(before * hazard, table.at_risk)
    constant = linear * before * (1 - hazard)
    square = np.diff(table.greenwood(), prepend=0.0)
    variance = (
        np.cumsum(constant + risk * (2 * linear + risk * square))
        - 2 * risk * np.cumsum(linear + risk * square)
        + risk**2 * table.greenwood()
    )
    return np.maximum(variance, 0)
