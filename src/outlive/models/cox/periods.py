"""Hazard ratios by period of follow-up, for effects that are not constant."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.cohort import Outcome
from outlive.data.design import Design
from outlive.data.formula import MOST_COLUMNS
from outlive.data.read import DataSource, as_frame
from outlive.errors import DataError
from outlive.models.cox.baseline import CoxBaseline, by_stratum, robust_cross
from outlive.models.cox.partial import (
    PartialFit,
    fitted_fields,
    known_terms,
    refit_without,
    require_estimable,
)
from outlive.models.cox.result import CoxFit
from outlive.models.cox.rows import CoxRows, SortedRows
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.numerics.inference import chi2_p_value, delta_se, wald_statistic
from outlive.numerics.rounding import as_meant
from outlive.results.curves import Curves, by_time, check_times, survival_limits
from outlive.results.fit import from_rows
from outlive.results.table import Block, Table
from outlive.savable import row_level, savable

MOST_PERIODS = 20
_ALWAYS = -1
_CELLS = 10_000  # Predictions at a time; each carries a gradient.


@savable
class PeriodCoxFit(PartialFit):
    """A Cox model whose effects change at `cuts`. A period includes the time at which it ends.

    Each coefficient is that of the design's column `source` in its `period`, or in all if -1.
    With robust errors, `cut_covariance` is that of the running baseline with its value at each cut.
    """

    cuts: FloatArray
    source: IntArray
    period: IntArray
    events: IntArray
    centre: FloatArray
    baseline: CoxBaseline
    cut_covariance: FloatArray | None
    rows: CoxRows | None = row_level()

    @property
    def title(self) -> str:
        return "Cox model by period" + (f" for cause {self.cause}" if self.cause else "")

    @property
    def periods(self) -> list[str]:
        """The periods in words."""
        return _labels(self.cuts)

    def effect_parts(self) -> dict[str, tuple[Design, list[str]]]:
        """For each period, the entries of `coef` that go with the design's columns."""
        return {
            label: (self.design, list(self.coef.index[np.isin(self.period, [_ALWAYS, period])]))
            for period, label in enumerate(self.periods)
        }

    def change_tests(self) -> pd.DataFrame:
        """For each term that may change, Wald's test that its effect is the same throughout."""
        later, tests = np.flatnonzero(self.period > 0), {}
        origin = pd.Index(self.design.columns)[self.source]
        for term, columns in self.design.terms.items():
            own = later[origin[later].isin(columns)]
            if len(own):
                identity = np.eye(len(self.coef))
                steps = identity[own] - identity[own - 1]
                spread = steps @ self.covariance.to_numpy() @ steps.T
                statistic = np.nan
                if not self.coef.index[origin.isin(columns)].isin(self.infinite).any():
                    statistic = wald_statistic(steps @ self.coef.to_numpy(), spread)
                tests[term] = statistic, len(own), chi2_p_value(statistic, len(own))
        index = pd.Index(list(tests), name="term")
        return pd.DataFrame(list(tests.values()), index, ["statistic", "df", "p_value"])

    def loglik_without(self, columns: Sequence[str]) -> float:
        rows = from_rows(self.rows, "a likelihood-ratio test")
        return refit_without(rows, self.coef.index, columns)

    def predict_survival(self, new: DataSource, times: ArrayLike) -> pd.DataFrame:
        """The chance of no event: a row per patient and a column per time."""
        frame, at = as_frame(new), check_times(times)
        return by_time(np.exp(-self._predict(frame, at, False)[0]), frame.index, at, "Survival")

    def survival_curves(self, new: DataSource, times: ArrayLike, *, level: float = 0.95) -> Curves:
        """`predict_survival` with intervals, symmetric on the log-log scale."""
        frame, at = as_frame(new), check_times(times)
        limits = survival_limits(*self._predict(frame, at, True), level)
        return Curves.from_arrays(limits, frame.index, at, "Survival", level)

    def _predict(
        self, frame: pd.DataFrame, times: FloatArray, errors: bool
    ) -> tuple[FloatArray, FloatArray]:
        """The cumulative hazard and its standard error, by patient and time."""
        self.require_single_cause()
        x, baseline = self.design.encode(frame) - self.centre, self.baseline
        found, se = np.full((2, len(x), len(times)), np.nan)
        ends = np.minimum.outer(np.append(self.cuts, np.inf), times)
        for stratum, members in by_stratum(self.design.strata_codes(frame)):
            hazard = self._within(baseline.cumulative, stratum, ends)
            gradient = self._within(baseline.gradient, stratum, ends)
            cross = None if baseline.cross is None else self._within(baseline.cross, stratum, ends)
            between = self._between_periods(stratum, ends)
            for rows in np.array_split(members, len(members) * len(times) // _CELLS + 1):
                own = [
                    _spread(x[rows], np.array([p]), self.source, self.period)
                    for p in range(len(ends))
                ]
                risks = np.array([baseline.risk(one, self.coef.to_numpy()) for one in own])
                found[rows] = sum(map(np.outer, risks, hazard))
                if errors:
                    on_coef = np.einsum("pn,pt,pnk->knt", risks, hazard, own - baseline.centre)
                    on_coef -= np.einsum("pn,ptk->knt", risks, gradient)
                    variance = delta_se(on_coef, self.covariance.to_numpy()) ** 2
                    variance += np.einsum("pn,pqt,qn->nt", risks, between, risks)
                    if cross is not None:
                        variance += 2 * np.einsum("pn,ptk,knt->nt", risks, cross, on_coef)
                    se[rows] = np.sqrt(np.maximum(variance, 0))
        return found, se

    def _within(self, running: FloatArray, stratum: int, ends: FloatArray) -> FloatArray:
        """What a running total gains in each period, which stops at its row of `ends`."""
        totals = [self.baseline.read(running, stratum, end) for end in ends]
        return np.diff(totals, axis=0, prepend=0)

    def _between_periods(self, stratum: int, ends: FloatArray) -> FloatArray:
        """The covariance of two periods' baseline hazards, by both periods and by time."""
        read, size = self.baseline.read, len(ends)
        totals = np.empty((size, *ends.shape))
        for early, late in zip(*np.triu_indices(size)):
            value = read(self.baseline.variance, stratum, ends[early])
            if self.cut_covariance is not None and early < late:
                across = read(self.cut_covariance[:, early], stratum, ends[late])
                value = np.where(ends[early] < ends[late], across, value)
            totals[early, late] = totals[late, early] = value
        return np.diff(np.diff(totals, axis=0, prepend=0), axis=1, prepend=0)

    def headline(self) -> dict[str, Any]:
        return super().headline() | {"cuts": self.cuts}

    def summary(self) -> list[Block]:
        counts = "; ".join(f"{name}: {n:,}" for name, n in zip(self.periods, self.events))
        note = (
            f"Events by period, {counts}. A later ratio compares only those still at risk then. "
            f"{self.errors_note()}"
        )
        tag = f", cause {self.cause}" if self.cause else ""
        title = f"Tests of a change between periods{tag}"
        return [
            *self.opening(),
            self.coefficient_table(f"Hazard ratios by period{tag}", note.strip()),
            Table(self.change_tests(), title, "Wald tests.", headings={"statistic": "χ²"}),
            self.describe_likelihood(),
        ]


def fit_by_period(fit: CoxFit, cuts: ArrayLike, terms: Sequence[str] | None) -> PeriodCoxFit:
    """Split each row at the cuts, and give `terms` a column in each period."""
    data, design = from_rows(fit.rows, "hazard ratios by period").data, fit.design
    edges = np.unique(as_meant(check_times(cuts, "cuts")))
    labels = _labels(edges)
    chosen = design.terms if terms is None else known_terms(design, terms)
    varying = {column for term in chosen for column in design.terms[term]}
    if not varying:
        raise DataError("There is no term whose hazard ratio could change.")
    layout = [
        (k, period)
        for k, column in enumerate(design.columns)
        for period in (range(len(labels)) if column in varying else [_ALWAYS])
    ]
    if len(labels) > MOST_PERIODS or len(layout) > MOST_COLUMNS:
        raise DataError(
            f"The limits are {MOST_PERIODS} periods and {MOST_COLUMNS:,} coefficients: give fewer "
            "cuts or terms."
        )
    outcome = data.outcome
    events = np.bincount(np.searchsorted(edges, outcome.time[outcome.event]), minlength=len(labels))
    if not events.all():
        raise DataError(
            f"There are no events in the period '{labels[events.argmin()]}': drop a cut."
        )
    source, period = np.array(layout).T
    names = [design.columns[k] + ("" if p == _ALWAYS else f" ({labels[p]})") for k, p in layout]
    rows = CoxRows.fit(_split(data, edges, source, period))
    require_estimable(rows.estimate, names, allow_infinite=True)
    return PeriodCoxFit(
        **fitted_fields(rows, names, fit.cluster),
        formula=fit.formula,
        sample=fit.sample,
        design=design,
        likelihood=fit.likelihood,
        cuts=edges,
        source=source,
        period=period,
        events=events,
        cause=fit.cause,
        centre=data.model.centre,
        baseline=CoxBaseline.of(rows),
        cut_covariance=_cut_covariance(rows, edges),
        rows=rows,
    )


def _cut_covariance(rows: CoxRows, cuts: FloatArray) -> FloatArray | None:
    data = rows.data
    if data.units is None:
        return None
    influence = rows.influence((data.model.sets.time[:, None] <= cuts).astype(float))
    shifts = pd.DataFrame(influence).groupby([data.units, data.strata]).transform("sum")
    return robust_cross(rows, shifts.to_numpy())


def _labels(cuts: FloatArray) -> list[str]:
    between = [f"{start:.10g} to {end:.10g}" for start, end in pairwise(cuts)]
    return [f"up to {cuts[0]:.10g}", *between, f"after {cuts[-1]:.10g}"]


def _spread(x: FloatArray, during: IntArray, source: IntArray, period: IntArray) -> FloatArray:
    """Covariates in the columns of the period that each row lies in."""
    return x[:, source] * ((period == _ALWAYS) | (period == during[:, None]))


def _split(data: SortedRows, cuts: FloatArray, source: IntArray, period: IntArray) -> SortedRows:
    outcome, model = data.outcome, data.model
    entry = np.full(len(outcome.time), -1.0) if outcome.start is None else outcome.start
    starts, ends = np.append(-1.0, cuts), np.append(cuts, np.inf)
    row, during = np.nonzero((entry[:, None] < ends) & (outcome.time[:, None] > starts))
    pieces = Outcome(
        "counting",
        np.minimum(outcome.time[row], ends[during]),
        outcome.event[row] & (outcome.time[row] <= ends[during]),
        np.maximum(entry[row], starts[during]),
    )
    x = _spread(model.x[row], during, source, period)
    units = None if data.units is None else data.units[row]
    index = pd.RangeIndex(len(row))
    return SortedRows.sort(
        x, pieces, data.strata[row], model.weights[row], units, index, model.ties
    )
