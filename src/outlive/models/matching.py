"""Predictive mean matching, as an estimator for scikit-learn's `IterativeImputer`.

Each missing value is copied from a donor: a patient whose value was recorded, and whose predicted
value is close. So values stay plausible and factors keep their levels. The donors are resampled
before each regression, which carries the uncertainty of its coefficients into the imputations.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from outlive.data.incomplete import Variable
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray

UNDRAWN = -1
"""The source of a value that has had no draw yet: it reads as the variable's mean."""

_NEAREST = 5
_MATCHED_DIMENSIONS = 4
_RIDGE = 0.1
"""Keeps a regression defined where predictors are collinear; they are standardised."""


class Matcher:
    """Draws any one of the incomplete `variables`, given the others and the `fixed` predictors.

    `fixed` has a row for each predictor, the outcome's first, and a column for each patient.
    Each variable's last `kept` draws are kept.
    """

    def __init__(
        self,
        variables: Sequence[Variable],
        fixed: FloatArray,
        has_outcome: BoolArray,
        groups: IntArray | None,
        rng: np.random.Generator,
        kept: int,
    ) -> None:
        self.variables, self.fixed, self.has_outcome = variables, fixed, has_outcome
        self.groups, self.rng = groups, rng
        self._draws = {one.name: deque[IntArray](maxlen=kept) for one in variables}

    def table(self, sources: Mapping[str, FloatArray]) -> FloatArray:
        """The table to complete: a column for each variable, after one that numbers the patients.

        The library does not tell an estimator which columns it is given, so a first row does.
        """
        columns = [np.arange(len(self.has_outcome)), *(sources[one.name] for one in self.variables)]
        return np.column_stack([np.arange(-1, len(self.variables)), np.array(columns)]).T

    def filled(self, name: str, source: FloatArray, draw: int) -> IntArray:
        """A variable's `source` with one of the kept draws in its gaps."""
        source = source.copy()
        if name in self._draws:
            source[np.isnan(source)] = self._draws[name][draw]
        return source.astype(np.intp)

    def fit(self, others: FloatArray, own: FloatArray) -> Self:
        """Regress a variable on the rest, in a resample of those who have it."""
        self._variable = self.variables[int(own[0])]
        self._others = [self.variables[int(place)] for place in others[0, 1:]]
        x, units, has_outcome = self._predictors(others[1:])
        sources = np.empty(x.shape[1], dtype=np.intp)
        sources[units] = own[1:]
        pool = np.flatnonzero(has_outcome)
        # Sorted, so that a large table is read from end to end.
        pool = pool[np.sort(self.rng.integers(len(pool), size=len(pool), dtype=np.int32))]
        self._donors, x = sources[pool], x.take(pool, axis=1)
        gram = x @ x.T + _RIDGE * np.eye(len(x))
        self._coef = np.linalg.solve(gram, x @ self._variable.target(self._donors).T)
        self._means = x.T @ self._coef
        return self

    def predict(self, others: FloatArray) -> IntArray:
        """A donor for each of those who lack it."""
        x, units, _ = self._predictors(others)
        donors = self._donors[_match(self._means, x.T @ self._coef, self.rng)][units]
        self._draws[self._variable.name].append(donors)
        return donors

    def __sklearn_clone__(self) -> Self:
        """Every step draws on one stream, which a copy would repeat."""
        return self

    def _predictors(self, others: FloatArray) -> tuple[FloatArray, IntArray, BoolArray]:
        """Predictors by unit, each row's unit, and which units have an outcome.

        Units are rows, or groups if each group has a single value of the variable being drawn.
        """
        patients, *sources = others.T.astype(np.intp, order="C")
        fixed, has_outcome = self.fixed.take(patients, axis=1), self.has_outcome[patients]
        drawn = (one.predictors(rows, fixed) for one, rows in zip(self._others, sources))
        x = np.concatenate([fixed, *drawn])
        if self.groups is None or not self._variable.by_group:
            return x, np.arange(len(patients)), has_outcome
        units = np.unique(self.groups[patients], return_inverse=True)[1]
        return group_means(x, units), units, np.bincount(units, has_outcome) > 0


def group_means(x: FloatArray, groups: IntArray) -> FloatArray:
    """The mean of each row of `x` in each group."""
    return np.array([np.bincount(groups, row) for row in x]) / np.bincount(groups)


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
