"""A cohort split by the values on the right of a formula, for curves and their tests."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from outlive.data.cohort import prepare
from outlive.data.formula import right_side, split
from outlive.data.read import DataSource
from outlive.errors import DataError
from outlive.evaluation.risk_table import RiskTable, risk_table
from outlive.evaluation.step_curves import StepCurve, round_times
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.results.curves import check_times
from outlive.results.table import Caution

MOST_GROUPS = 100
EVERYONE = "all"
_FEW_AT_RISK = 10


class Grouped:
    """Each combination of the formula's values is a group; `codes` index `labels`.

    What `strata()` lists also splits the groups, unless `stratified` keeps it apart in `strata`.
    `pooled_formula` gives the same groups without those strata.
    """

    def __init__(
        self,
        formula: str,
        data: DataSource,
        causes: Sequence[Any] | None = None,
        *,
        stratified: bool = False,
    ) -> None:
        left, text = split(formula)
        right = right_side(text)
        own = [piece.expression.text for term in right.terms for piece in term]
        names = list(dict.fromkeys(own + [one.text for one in right.strata]))
        width = len(set(own)) if stratified else len(names)
        apart = [names.index(one.text) for one in right.strata] if stratified else []
        self.pooled_formula = _by_cells(left, names[:width])
        cohort = prepare(_by_cells(left, names), data, causes=causes, estimate=False)
        if cohort.outcome.kind == "interval":
            raise DataError(
                "These curves and tests need exact or right-censored times. Fit interval-censored "
                "times with ol.aft or ol.frailty."
            )
        self.formula, self.outcome, self.sample = formula, cohort.outcome, cohort.sample
        self.rows, design = cohort.rows, cohort.design
        by_cell = np.array(design.strata or [()], dtype=np.intp)
        groups, group_of = np.unique(by_cell[:, :width], axis=0, return_inverse=True)
        if len(groups) > MOST_GROUPS:
            raise DataError(
                f"'{text}' makes {len(groups):,} groups, and the limit is {MOST_GROUPS}. Cut a "
                "measurement into groups, such as I(age > 65), or model it with ol.cox."
            )
        stratum_of = np.unique(by_cell[:, apart], axis=0, return_inverse=True)[1]
        self.codes: IntArray = group_of.ravel()[cohort.strata_codes]
        self.strata: IntArray = stratum_of.ravel()[cohort.strata_codes]
        self.labels = [
            ", ".join(
                f"{one.name}={(one.levels or ())[k]}" for one, k in zip(design.stratifiers, g)
            )
            or EVERYONE
            for g in groups
        ]

    def tables(self) -> Iterator[tuple[str, RiskTable, FloatArray | None, IntArray]]:
        """Each group's label, counts, times of entry and rows."""
        order = np.argsort(self.codes, kind="stable")
        for label, rows in zip(self.labels, np.split(order, np.cumsum(np.bincount(self.codes)))):
            own = self.outcome.take(rows)
            yield label, risk_table(own.time, own.event, own.start), own.start, rows

    def fields(
        self, curves: Mapping[str, StepCurve], times: ArrayLike | None, level: float
    ) -> dict[str, Any]:
        """What every `StepCurves` is made of."""
        start = self.outcome.start
        first = 0.0 if start is None else float(start.min())
        shown = round_times(self.outcome.time.max(), first) if times is None else check_times(times)
        thin = (_thin_start(label, curve) for label, curve in curves.items())
        return {
            "formula": self.formula,
            "curves": curves,
            "sample": self.sample,
            "level": level,
            "times": shown,
            "cautions": tuple(filter(None, thin)),
        }


def _by_cells(left: str, names: list[str]) -> str:
    """As strata, numbers and text alike become levels, and a single level is allowed."""
    return f"{left} ~ strata({', '.join(names)})" if names else f"{left} ~ 1"


def _thin_start(label: str, curve: StepCurve) -> Caution | None:
    """With delayed entry, an event among the first few to enter moves the whole curve after it."""
    most_later = np.maximum.accumulate(curve.at_risk[::-1])[::-1]
    thin = (curve.at_risk < _FEW_AT_RISK) & (most_later >= 2 * curve.at_risk)
    unseen = np.flatnonzero(curve.n_risk(curve.entry_time[1:]) == 0)
    whose = "the curve" if label == EVERYONE else f"the curve for {label}"
    if len(early := np.flatnonzero(thin & (curve.events > 0))):
        at = early[0]
        problem = f"Only {curve.at_risk[at]:.0f} at risk for the event at {curve.time[at]:g}"
    elif len(unseen):
        problem = f"No one is at risk just before {curve.entry_time[1 + unseen[0]]:g}"
    else:
        return None
    return Caution(
        text=f"{problem}, so {whose} is unreliable from there on. Start the time scale later, "
        "when more have entered."
    )
