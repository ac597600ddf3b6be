"""Cumulative incidence under competing risks."""

from collections.abc import Callable, Sequence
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
            risk = table.incidence(of_cause)
            se = np.sqrt(_variance(table, of_cause, outcome.event[rows]))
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


def _variance(table: RiskTable, of_cause: BoolArray, failed: BoolArray) -> FloatArray:
    """The infinitesimal jackknife: the sum of the rows' squared influences on the incidence F.

    A row's influence at t is a - F(t) b. The pair (a, b) follows a path that all rows share while
    it is at risk, jumps at its event and then stays, so the squares come from running sums.
    """
    risk, exits = table.incidence(of_cause), table.exit_index
    direct = ratio(lagged(table.survival(), 1.0), table.at_risk)
    through_survival = ratio(np.ones(len(risk)), table.at_risk * (1 - table.hazard))
    jump = np.array([risk * through_survival, through_survival])
    drift = jump * table.hazard
    drift[0] += direct * table.cause_hazard(of_cause)
    path = np.pad(-drift.cumsum(axis=1), ((0, 0), (1, 0)))
    entry = path[:, 0 * exits if table.entry_index is None else table.entry_index]
    final = path[:, exits + 1] - entry + jump[:, exits] * failed
    final[0] += direct[exits] * of_cause

    def gone(values: FloatArray) -> FloatArray:
        return np.cumsum(table.total(values))

    def staying(values: FloatArray) -> FloatArray:
        return np.append(table.total_at_risk(values)[1:], 0.0)

    def squares(total: Callable[[FloatArray], FloatArray], pairs: FloatArray) -> FloatArray:
        a, b = pairs
        return total(a * a) - 2 * risk * total(a * b) + risk**2 * total(b * b)

    shared = path[0, 1:] - risk * path[1, 1:]
    entered = staying(entry[0]) - risk * staying(entry[1])
    ongoing = shared * (shared * staying(np.ones(len(exits))) - 2 * entered)
    return np.maximum(squares(gone, final) + ongoing + squares(staying, entry), 0)
