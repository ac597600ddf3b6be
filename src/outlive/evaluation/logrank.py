"""The log-rank test and its weighted kin."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from outlive.data.columns import as_label, match_label
from outlive.data.read import DataSource
from outlive.data.sample import Sample
from outlive.errors import DataError
from outlive.evaluation.grouped import Grouped
from outlive.evaluation.risk_table import RiskTable, distinct_values, ratio, tabulate
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.numerics.inference import chi2_p_value, score_statistic
from outlive.results.result import Result
from outlive.results.table import Block, Table
from outlive.savable import savable


@savable
class LogRank(Result):
    """A test that groups share one hazard. `groups` holds n, observed and expected events."""

    formula: str
    sample: Sample
    rho: float
    cause: str | None
    n_strata: int
    statistic: float
    df: int
    groups: pd.DataFrame

    @property
    def n(self) -> int:
        """The rows used."""
        return self.sample.n

    @property
    def p_value(self) -> float:
        """From the chi-square with `df` degrees of freedom."""
        return chi2_p_value(self.statistic, self.df)

    @property
    def name(self) -> str:
        """Which test this is."""
        names = {0.0: "Log-rank test", 1.0: "Peto's test"}
        name = names.get(self.rho, f"Fleming-Harrington test with rho = {self.rho:g}")
        name += "" if self.cause is None else f" for the hazard of cause {self.cause}"
        return name + (f" within {self.n_strata:,} strata" if self.n_strata > 1 else "")

    @property
    def title(self) -> str:
        return f"{self.name}: {self.formula}"

    def table(self) -> pd.DataFrame:
        """One row: statistic, df and p_value."""
        return pd.DataFrame([{"statistic": self.statistic, "df": self.df, "p_value": self.p_value}])

    def headline(self) -> dict[str, Any]:
        figures = {"statistic": self.statistic, "df": self.df, "p_value": self.p_value}
        return {"formula": self.formula} | self.sample.counts() | figures

    def summary(self) -> list[Block]:
        note = "Events are weighted by survival, so early ones count more." if self.rho else ""
        tag = "" if self.cause is None else f" of cause {self.cause}"
        formats = {"observed": ".1f" if self.rho else ".0f", "expected": ".1f"}
        return [
            self.sample.describe(),
            Table(self.groups, f"Observed and expected events{tag}", note, formats),
            Table(self.table(), self.name, headings={"statistic": "chi-square"}),
        ]


def logrank(
    formula: str,
    data: DataSource,
    *,
    rho: float = 0.0,
    causes: Sequence[Any] | None = None,
    cause: Any = None,
) -> LogRank:
    """Test whether groups differ in survival.

    Args:
        formula: "Surv(time, event) ~ arm", with "+ strata(site)" to compare within sites.
            `Surv(entry, exit, event)` allows for delayed entry.
        data: A DataFrame or a path.
        rho: Each time is weighted by the pooled survival just before it, to this power:
            0 is the log-rank test and 1 is Peto's.
        causes: With competing risks, the codes of all the causes.
        cause: The one of `causes` whose hazard is compared. This is no test of its cumulative
            incidence, which depends on the other causes too.
    """
    if not 0 <= rho < np.inf:
        raise DataError(f"rho is {rho}: give 0 for the log-rank test, or 1 for Peto's.")
    grouped = Grouped(formula, data, causes, stratified=True)
    outcome = grouped.outcome
    if causes is not None or cause is not None:
        place = match_label(as_label(cause), outcome.causes)
        if place < 0:
            raise DataError("List the causes and name the one to test: causes=[1, 2], cause=2.")
        cause = outcome.causes[place]
        grouped.outcome = replace(outcome, event=np.asarray(outcome.cause == place + 1))
    if len(grouped.labels) < 2:
        raise DataError(
            f"'{formula}' gives one group only. Put a column with several values on the right."
        )
    observed, expected, variance = _score(grouped, rho)
    # Groups that are never at risk together leave the variance with a lower rank.
    spread = np.sqrt(np.maximum(expected, 1e-300))
    statistic, df = score_statistic(
        (observed - expected) / spread, variance / spread / spread[:, None], 1e-10
    )
    if not df:
        raise DataError("The groups cannot be compared: no event has two of them at risk.")
    columns = {"n": np.bincount(grouped.codes), "observed": observed, "expected": expected}
    return LogRank(
        formula=formula,
        sample=grouped.sample,
        rho=float(rho),
        cause=cause,
        n_strata=int(grouped.strata.max()) + 1,
        statistic=statistic,
        df=df,
        groups=pd.DataFrame(columns, pd.Index(grouped.labels, name="group")),
    )


def _score(grouped: Grouped, rho: float) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Weighted observed and expected events by group, and the variance of their difference."""
    table, stratum = _end_to_end(grouped)
    survival = pd.Series(1 - table.hazard).groupby(stratum).cumprod()
    weight = survival.groupby(stratum).shift(fill_value=1.0).to_numpy() ** rho
    tie_factor = ratio(table.at_risk - table.events, table.at_risk - 1)
    size, failing = len(grouped.labels), table.events > 0
    shares = np.array([table.total_at_risk(grouped.codes == k)[failing] for k in range(size)])
    shares /= table.at_risk[failing]
    scale = (weight**2 * table.events * tie_factor)[failing]
    observed = np.bincount(grouped.codes, weight[table.exit_index] * grouped.outcome.event)
    variance = np.diag(shares @ scale) - (shares * scale) @ shares.T
    return observed.astype(float), shares @ (weight * table.events)[failing], variance


def _end_to_end(grouped: Grouped) -> tuple[RiskTable, IntArray]:
    """One table with the strata laid after each other on the time axis, and each slot's stratum."""
    outcome = grouped.outcome
    distinct, position = distinct_values(outcome.time)
    floor = grouped.strata * len(distinct)
    slots, exit_index = distinct_values(floor + position)
    entered = 0 if outcome.start is None else np.searchsorted(distinct, outcome.start, "right")
    entry_index = np.searchsorted(slots, floor + entered)
    stratum, place = np.divmod(slots, len(distinct))
    return tabulate(distinct[place], exit_index, outcome.event, entry_index), stratum
