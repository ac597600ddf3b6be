"""Chained equations for survival data, on scikit-learn's `IterativeImputer`.

The library runs the chain, with `Matcher` as its estimator. A cell of the table that it completes
holds not a value but the row that the value is read from, so a factor or a spline stays one column.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from outlive.data.incomplete import Variable, incomplete_table
from outlive.data.outcome import Outcome
from outlive.evaluation.risk_table import risk_table
from outlive.models.matching import UNDRAWN, Matcher, group_means
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray

CYCLES = 10

Donors = dict[str, IntArray]
"""For each incomplete covariate, the row of the whole table that gives each row its value."""


@dataclass(frozen=True)
class Imputer:
    """A table checked and encoded once, to be completed many times or inside resamples."""

    frame: pd.DataFrame
    variables: tuple[Variable, ...]
    outcome: Outcome
    has_outcome: BoolArray
    groups: IntArray | None

    @classmethod
    def learn(
        cls,
        formula: str,
        frame: pd.DataFrame,
        *,
        causes: Sequence[Any] | None = None,
        group: str | None = None,
        auxiliary: Sequence[str] = (),
        exclude: Sequence[str] = (),
    ) -> Self:
        """See `ol.impute`. `exclude` names the columns that a dot in the formula leaves out."""
        return cls(*incomplete_table(formula, frame, causes, group, auxiliary, exclude))

    def filled(self, donors: Donors) -> pd.DataFrame:
        """The table that these `donors` make."""
        table = self.frame.copy()
        for name, positions in donors.items():
            table[name] = self.frame[name].array.take(positions)
        return table

    def donors(
        self, rng: np.random.Generator, rows: IntArray | None = None, cycles: int = CYCLES
    ) -> Donors:
        """One imputation of the table, or of `rows` with nothing learned from any other row."""
        return self.successive(rng, rows, cycles, 1)[0]

    def successive(
        self, rng: np.random.Generator, rows: IntArray | None, cycles: int, count: int
    ) -> list[Donors]:
        """`count` imputations from one chain: after `cycles` cycles, and after each further one.

        They cost little more than one, but are correlated, so Rubin's rules do not hold for them.
        """
        rows = np.arange(len(self.frame)) if rows is None else np.asarray(rows)
        groups = None if self.groups is None else pd.factorize(self.groups[rows])[0]
        known = self.has_outcome[rows]
        outcome = _outcome_predictors(self.outcome.take(rows), known, groups)
        sources = {one.name: _sources(one, rows, known, groups) for one in self.variables}
        gapped = [one for one in self.variables if np.isnan(sources[one.name]).any()]
        fixed = [
            one.predictors(sources[one.name].astype(np.intp), outcome)
            for one in self.variables
            if not np.isnan(sources[one.name]).any()
        ]
        matcher = Matcher(gapped, np.vstack([outcome, *fixed]), known, groups, rng, count)
        if gapped:
            # A lone variable depends on no earlier draw.
            _run_chain(matcher, sources, count - 1 + (cycles if len(gapped) > 1 else 1))
        names = [one.name for one in self.variables if one.imputed and not one.recorded.all()]
        return [
            {name: matcher.filled(name, sources[name], k) for name in names} for k in range(count)
        ]


def _run_chain(matcher: Matcher, sources: Mapping[str, FloatArray], cycles: int) -> None:
    from sklearn import config_context
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    chain = IterativeImputer(
        matcher,
        max_iter=cycles,
        tol=0,
        initial_strategy="constant",
        fill_value=UNDRAWN,
        skip_complete=True,
        random_state=0,
    )
    with warnings.catch_warnings(), config_context(transform_output="default"):
        # Draws are not meant to settle on one value, as the library's predictions are.
        warnings.simplefilter("ignore", ConvergenceWarning)
        chain.fit(matcher.table(sources))


def _sources(
    variable: Variable, rows: IntArray, has_outcome: BoolArray, groups: IntArray | None
) -> FloatArray:
    """For each of `rows`, a row that has its value: itself, one of its group, or NaN."""
    recorded = variable.recorded[rows]
    if recorded.all():
        return rows.astype(float)
    units = groups if variable.by_group and groups is not None else np.arange(len(rows))
    source = np.full(units.max() + 1, np.nan)
    source[units[recorded]] = rows[recorded]
    variable.require_donors(int((np.bincount(units, has_outcome)[~np.isnan(source)] > 0).sum()))
    return source[units]


def _outcome_predictors(outcome: Outcome, known: BoolArray, groups: IntArray | None) -> FloatArray:
    """In rows: a constant, the event flag and the Nelson-Aalen hazard, then each cause's.

    The hazard's logarithm is there too, as a strong covariate is far from linear in the hazard.
    """
    seen = outcome.take(known)
    time = seen.time
    if seen.upper is not None:
        time = np.where(seen.event, (time + seen.upper) / 2, time)
    flags = [seen.event, *(np.asarray(seen.cause == k) for k in range(1, len(seen.causes)))]
    columns = []
    for flag in flags:
        table = risk_table(time, flag, seen.start)
        curve = table.cumulative_hazard()
        hazard = curve[table.exit_index]
        logarithm = np.log(hazard + 0.05 * hazard.mean() + 1e-12)
        columns += [flag, hazard, logarithm, flag * logarithm]
        if seen.start is not None:
            columns.append(table.at(curve, seen.start, 0.0))
    values = np.column_stack(columns)
    spread = values.std(axis=0)
    x = np.zeros((len(known), len(columns)))
    x[known] = (values - values.mean(axis=0)) / np.where(spread > 1e-9, spread, np.inf)
    of_group = [] if groups is None else [group_means(x.T[:2], groups)[:, groups]]
    return np.vstack([np.ones(len(x)), x.T, *of_group])
