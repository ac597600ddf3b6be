"""The score test of proportional hazards: does each effect drift with a function of time?"""

from typing import Any

import numpy as np
import pandas as pd

from outlive.data.design import Design
from outlive.errors import DataError
from outlive.evaluation.risk_table import risk_table
from outlive.models.cox.rows import CoxRows, SortedRows
from outlive.numerics.arrays import FloatArray
from outlive.numerics.inference import chi2_p_value, wald_statistic
from outlive.results.result import Result
from outlive.results.table import Block, Table
from outlive.savable import savable

TRANSFORMS = {
    "km": "the Kaplan-Meier scale of time",
    "rank": "the rank of time",
    "identity": "time",
    "log": "the logarithm of time",
}
GLOBAL = "GLOBAL"


@savable
class ProportionalityTest(Result):
    """A test for each term, and one called GLOBAL for all of them together."""

    transform: str
    robust: bool
    tests: pd.DataFrame

    @property
    def title(self) -> str:
        return "Test of proportional hazards"

    @property
    def p_value(self) -> float:
        """Of the global test."""
        return float(self.tests["p_value"].iloc[-1])

    def table(self) -> pd.DataFrame:
        """Columns statistic, df and p_value. A test that the events cannot support is empty."""
        return self.tests.copy()

    def headline(self) -> dict[str, Any]:
        return {"transform": self.transform, "p_value": self.p_value}

    def summary(self) -> list[Block]:
        note = (
            f"{'Robust score' if self.robust else 'Score'} test for an effect that changes with "
            f"{TRANSFORMS[self.transform]}. A small p is evidence against a constant hazard ratio."
        )
        return [Table(self.tests, "Proportional hazards", note, headings={"statistic": "χ²"})]


def time_scale(data: SortedRows, transform: str, times: FloatArray) -> FloatArray:
    """The function of time that effects are tested against."""
    outcome = data.outcome
    if transform == "km":
        table = risk_table(outcome.time, outcome.event, outcome.start)
        return 1 - table.at(table.survival(), times, 1.0, left=True)
    if transform == "rank":
        earlier = np.searchsorted(outcome.time, times)
        return (earlier + np.searchsorted(outcome.time, times, side="right") + 1) / 2
    if transform == "log" and not times.all():
        raise DataError("An event at time 0 has no logarithm: use transform='km'.")
    return np.log(times) if transform == "log" else times


def proportionality_test(rows: CoxRows, design: Design, transform: str) -> ProportionalityTest:
    """The exact score test for adding x g(t), with the sandwich variance if the fit has one."""
    if not design.columns:
        raise DataError("The model has no covariates, so it has no hazard ratio to test.")
    model, state = rows.data.model, rows.state
    g = time_scale(rows.data, transform, model.sets.time)
    g = g - np.average(g, weights=model.slot_weights) if np.ptp(g) else 0 * g
    events, slots = model.sets.event_rows, model.sets.event_slots
    score = (g[slots] * model.weights[events]) @ state.schoenfeld()
    cross, whole = state.information(g), state.information(g**2)
    if rows.data.units is None:
        variance = whole - cross @ rows.estimate.covariance @ cross
    else:
        shares = state.score_residuals(g) * model.weights[:, None] - rows.dfbeta @ cross
        shares = rows.data.by_unit(shares)
        variance = shares.T @ shares
        whole = variance
    place = {column: k for k, column in enumerate(design.columns)}
    tests = []
    for columns in [*design.terms.values(), design.columns]:
        own = [place[name] for name in columns if not rows.estimate.infinite[place[name]]]
        block, scale = variance[np.ix_(own, own)], np.sqrt(np.abs(whole.diagonal()[own]))
        testable = (
            own and scale.all() and np.linalg.eigvalsh(block / np.outer(scale, scale))[0] > 1e-9
        )
        statistic = wald_statistic(score[own], block) if testable else np.nan
        tests.append((statistic, len(own), chi2_p_value(statistic, len(own))))
    names = pd.Index([*design.terms, GLOBAL], name="term")
    table = pd.DataFrame(tests, names, ["statistic", "df", "p_value"])
    return ProportionalityTest(transform=transform, robust=rows.data.units is not None, tests=table)
