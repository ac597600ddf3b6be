"""Chained equations with predictive mean matching.

Each missing value is copied from a donor: a patient whose value was recorded, and whose predicted
value is close. So values stay plausible and factors keep their levels. The donors are resampled
before each regression, which carries the uncertainty of its coefficients into the imputations.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from outlive.data.incomplete import Variable, incomplete_table
from outlive.data.outcome import Outcome
from outlive.evaluation.risk_table import risk_table
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray

CYCLES = 10
_NEAREST = 5
_MATCHED_DIMENSIONS = 4
_RIDGE = 0.1
"""Keeps a regression defined where predictors are collinear; they are standardised."""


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

    def complete(self, rng: np.random.Generator, rows: IntArray | None = None) -> pd.DataFrame:
        """The table, or just these rows of it, with the formula's covariates filled in."""
        return self.filled(self.donors(rng, rows), rows)

    def filled(self, donors: dict[str, IntArray], rows: IntArray | None = None) -> pd.DataFrame:
        """The table that these `donors` make."""
        table = self.frame.copy() if rows is None else self.frame.take(rows)
        for name, positions in donors.items():
            table[name] = self.frame[name].array.take(positions)
        return table

    def donors(
        self, rng: np.random.Generator, rows: IntArray | None = None, cycles: int = CYCLES
    ) -> dict[str, IntArray]:
        """For each incomplete covariate, the row of the whole table that gives each row its value.

        With `rows`, nothing is learned from any other row.
        """
        rows = np.arange(len(self.frame)) if rows is None else np.asarray(rows)
        groups = None if self.groups is None else pd.factorize(self.groups[rows])[0]
        known = self.has_outcome[rows]
        outcome = _outcome_predictors(self.outcome.take(rows), known, groups)
        chain = _Chain(self.variables, rows, outcome, known, groups, rng)
        for _ in range(cycles if len(chain.links) > 1 else 1):
            for link in chain.links:
                chain.redraw(link)
        return {
            variable.name: chain.sources[k]
            for k, variable in enumerate(self.variables)
            if variable.imputed and not variable.recorded.all()
        }


@dataclass(frozen=True)
class _Link:
    """One incomplete variable. Its units are rows, or groups if each group has a single value."""

    place: int
    source: IntArray  # by unit: a row of the whole table that has its value, or -1
    pool: IntArray
    needy: IntArray
    others: IntArray
    by_group: bool


class _Chain:
    """The predictors as they stand, with each missing value at its latest draw."""

    def __init__(
        self,
        variables: Sequence[Variable],
        rows: IntArray,
        outcome: FloatArray,
        has_outcome: BoolArray,
        groups: IntArray | None,
        rng: np.random.Generator,
    ) -> None:
        self.variables, self.groups, self.rng = variables, groups, rng
        self.outcome = outcome
        widths = [v.columns.shape[1] * (3 if v.interacts else 1) for v in variables]
        self.ends = np.cumsum([outcome.shape[1], *widths])
        self.x = np.zeros((len(rows), self.ends[-1]))
        self.x[:, : self.ends[0]] = outcome
        self.sources = [rows.copy() for _ in variables]
        self.links: list[_Link] = []
        for place, variable in enumerate(variables):
            if not variable.recorded[rows].all():
                self._add_link(place, rows, has_outcome)
            self._write(place, slice(None))

    def redraw(self, link: _Link) -> None:
        """Regress one variable on the rest, and match a donor to each unit that lacks it."""
        x = self.x
        if link.by_group and self.groups is not None:
            x = _group_means(x, self.groups)
        pool = link.pool[self.rng.integers(len(link.pool), size=len(link.pool))]
        target = self.variables[link.place].target[link.source[pool]]
        of_pool = x.take(pool, axis=0)
        coef = np.zeros((x.shape[1], target.shape[1]))
        gram = (of_pool.T @ of_pool)[np.ix_(link.others, link.others)]
        gram.flat[:: len(gram) + 1] += _RIDGE
        coef[link.others] = np.linalg.solve(gram, (of_pool.T @ target)[link.others])
        matched = _match(of_pool @ coef, x.take(link.needy, axis=0) @ coef, self.rng)
        self._give(link, pool[matched])
        self._write(link.place, slice(None) if link.by_group else link.needy)

    def _add_link(self, place: int, rows: IntArray, has_outcome: BoolArray) -> None:
        variable = self.variables[place]
        recorded = variable.recorded[rows]
        units = self.groups if variable.by_group and self.groups is not None else None
        source, informative = np.where(recorded, rows, -1), has_outcome
        if units is not None:
            source = np.full(units.max() + 1, -1)
            source[units[recorded]] = rows[recorded]
            informative = np.bincount(units, has_outcome) > 0
        pool = np.flatnonzero((source >= 0) & informative)
        variable.require_donors(len(pool))
        others = np.r_[: self.ends[place], self.ends[place + 1] : self.ends[-1]]
        link = _Link(place, source, pool, np.flatnonzero(source < 0), others, units is not None)
        self._give(link, self.rng.choice(pool, len(link.needy)))
        if len(link.needy):
            self.links.append(link)

    def _give(self, link: _Link, donors: IntArray) -> None:
        source = link.source.copy()
        source[link.needy] = source[donors]
        self.sources[link.place] = source[self.groups] if link.by_group else source

    def _write(self, place: int, rows: IntArray | slice) -> None:
        variable = self.variables[place]
        values = variable.columns[self.sources[place][rows]]
        if variable.interacts:
            # An interaction makes its partner's link with the outcome depend on this variable.
            values = np.hstack([values, *(values * self.outcome[rows, k, None] for k in (1, 2))])
        self.x[rows, self.ends[place] : self.ends[place + 1]] = values


def _outcome_predictors(outcome: Outcome, known: BoolArray, groups: IntArray | None) -> FloatArray:
    """A constant, the event flag and the Nelson-Aalen hazard, then the same for each cause.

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
    of_group = [] if groups is None else [_group_means(x[:, :2], groups)[groups]]
    return np.column_stack([np.ones(len(x)), x, *of_group])


def _group_means(x: FloatArray, groups: IntArray) -> FloatArray:
    from scipy.sparse import csr_array

    shares = 1 / np.bincount(groups)[groups]
    return csr_array((shares, (groups, np.arange(len(x))))) @ x


def _match(pool: FloatArray, needy: FloatArray, rng: np.random.Generator) -> IntArray:
    """For each of `needy`, one of the nearest in `pool`, at random."""
    if pool.shape[1] > _MATCHED_DIMENSIONS:
        axes = np.linalg.eigh(np.cov(pool.T))[1][:, -_MATCHED_DIMENSIONS:]
        pool, needy = pool @ axes, needy @ axes
    # Equal predictions would otherwise all draw on the same few donors.
    pool, needy = (values + 1e-9 * rng.random(values.shape) for values in (pool, needy))
    count = min(_NEAREST, len(pool))
    choice = rng.integers(count, size=len(needy))
    # Searching in order keeps each search in the cache lines that the last one fetched.
    turn, found = np.argsort(needy[:, 0]), np.empty(len(needy), dtype=np.intp)
    if pool.shape[1] > 1:
        from scipy.spatial import KDTree

        tree = KDTree(pool, balanced_tree=False, compact_nodes=False)
        nearest = tree.query(needy[turn], list(range(1, count + 1)))[1]
        found[turn] = nearest[np.arange(len(needy)), choice[turn]]
        return found
    # On a line the nearest are a run, which moves up one as a value passes each midpoint.
    order = np.argsort(pool[:, 0])
    ranked = pool[order, 0]
    found[turn] = np.searchsorted((ranked[:-count] + ranked[count:]) / 2, needy[turn, 0])
    return order[found + choice]
