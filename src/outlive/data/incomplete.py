"""A table with missing covariates, checked and encoded for imputation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from outlive.data.columns import MOST_LEVELS, find_column, holds_numbers, to_levels, to_numbers
from outlive.data.design import SHARED_STATE, Covariate, learn_covariate, ranges_of
from outlive.data.formula import RightSide
from outlive.data.missing import Needs
from outlive.data.outcome import Outcome
from outlive.errors import DataError
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray

_FEWEST_DONORS = 3


@dataclass(frozen=True)
class Variable:
    """A column as standardised predictors, of which the first `width` say what its value is.

    `forms` has a row for each predictor. Its columns are the table's rows, and then the mean.
    An auxiliary variable is not `imputed`. One that is `by_group` has a single value in each group.
    """

    name: str
    recorded: BoolArray
    forms: FloatArray
    width: int
    imputed: bool
    interacts: bool
    by_group: bool

    def target(self, rows: IntArray) -> FloatArray:
        """What is predicted, to find donors by."""
        return self.forms[: self.width].take(rows, axis=1)

    def predictors(self, rows: IntArray, outcome: FloatArray) -> FloatArray:
        """What it predicts others with. Rows 1 and 2 of `outcome` are the flag and the hazard."""
        values = self.forms.take(rows, axis=1)
        # An interaction makes its partner's link with the outcome depend on this variable.
        return np.vstack([values * one for one in outcome[:3]]) if self.interacts else values

    def require_donors(self, count: int) -> None:
        """Refuse to impute from next to nothing."""
        if count < _FEWEST_DONORS:
            raise DataError(
                f"'{self.name}' is recorded for {count} with a known outcome, too few to impute "
                "from: take it out of the formula."
            )


def incomplete_table(
    formula: str,
    frame: pd.DataFrame,
    causes: Sequence[Any] | None,
    group: str | None,
    auxiliary: Sequence[str],
    exclude: Sequence[str],
) -> tuple[pd.DataFrame, tuple[Variable, ...], Outcome, BoolArray, IntArray | None]:
    """The table, its variables, the outcome and where that is known, and each row's group."""
    needs = Needs.of(formula, frame, [*filter(None, [group]), *auxiliary, *exclude], causes)
    has_outcome = ~np.logical_or.reduce(list(needs.outcome_missing.values()))
    if not needs.outcome.event[has_outcome].any():
        raise DataError(f"There are no events in {needs.left.text}: check how events are coded.")

    def actual(names: Sequence[str]) -> list[str]:
        return [str(find_column(frame, name).name) for name in names]

    right, groups = needs.right, None if group is None else _group_codes(find_column(frame, group))
    fixed = actual([*needs.left.variables, *filter(None, [group])])
    covariates = actual(right.variables)
    learned = _learn_pieces(right, frame)
    products = [term for term in right.terms if len(term) > 1]
    partners = actual(
        [v for term in products for piece in term for v in piece.expression.variables]
    )
    stratifiers = actual([v for one in right.strata for v in one.variables])
    variables = []
    for name in dict.fromkeys([*covariates, *actual(auxiliary)]):
        column, imputed = frame[name], name in covariates and name not in fixed
        recorded = column.notna().to_numpy()
        if not recorded.any():
            raise DataError(f"'{name}' is missing in every row, so it cannot be imputed or used.")
        own = [(one, values) for read, one, values in learned if actual(read) == [name]]
        blocks = _encode(column[recorded], own, name in stratifiers)
        if not blocks and imputed and not recorded.all():
            raise DataError(
                f"'{name}' has more than {MOST_LEVELS} levels, too many to impute. Fill it in, "
                "or drop the rows that lack it."
            )
        if blocks:
            values = _standardised(np.hstack(blocks))
            forms = np.zeros((values.shape[1], len(frame) + 1))
            forms[:, np.flatnonzero(recorded)] = values.T
            by_group = groups is not None and _constant_within(groups[recorded], values)
            width = blocks[0].shape[1]
            variables.append(
                Variable(name, recorded, forms, width, imputed, name in partners, by_group)
            )
    table = frame.copy(deep=False)
    # Every completed table must give a spline the same knots, or the fits cannot be pooled.
    shared = {
        one.expression: {"state": one.state, "ranges": ranges_of(frame, read)}
        for read, one, _ in learned
        if one.state
    }
    table.attrs = {**frame.attrs, SHARED_STATE: shared} if shared else frame.attrs
    return table, tuple(variables), needs.outcome, has_outcome, groups


def _learn_pieces(right: RightSide, frame: pd.DataFrame) -> list[tuple[list[str], Covariate, Any]]:
    """Each piece of the formula, learned from the rows that have the columns that it reads."""
    learned = []
    for name, expression in {p.name: p.expression for term in right.terms for p in term}.items():
        read = expression.variables
        rows = pd.DataFrame({v: find_column(frame, v) for v in read}).dropna()
        if len(rows):
            learned.append((read, *learn_covariate(name, expression, rows)))
    return learned


def _encode(
    column: pd.Series, pieces: list[tuple[Covariate, Any]], stratifies: bool
) -> list[FloatArray]:
    """A column's value, then any other form that the formula gives it; nothing for an id."""
    forms = [
        _indicators(values) if one.levels else values.reshape(len(values), -1)
        for one, values in pieces
        if len(one.levels or ()) <= MOST_LEVELS
    ]
    distinct = column.nunique()
    declared = any(len(one.levels or ()) == distinct for one, _ in pieces)
    if declared or (stratifies and not forms) or not holds_numbers(column):
        return [_indicators(to_levels(column).codes)] if distinct <= MOST_LEVELS else []
    # A one-to-one transform, such as a logarithm, is the scale on which the user expects a line.
    if forms and forms[0].shape[1] == 1 and len(pd.unique(forms[0][:, 0])) == distinct:
        return forms
    if column.dtype.kind in "mM":
        column = (column - column.min()) / pd.Timedelta(days=1)
    value = to_numbers(column)
    if np.isinf(value).any():
        raise DataError(f"'{column.name}' has infinite values: correct or empty those cells.")
    return [value[:, None], *forms]


def _indicators(codes: IntArray) -> FloatArray:
    """A column for each level, or one for two levels, so that no level is a special case."""
    count = codes.max() + 1
    return np.eye(count)[codes][:, int(count == 2) :]


def _standardised(x: FloatArray) -> FloatArray:
    spread = x.std(axis=0)
    return (x - x.mean(axis=0)) / np.where(spread > 0, spread, 1)


def _group_codes(column: pd.Series) -> IntArray:
    """A row without a group is a group by itself."""
    codes = pd.factorize(column)[0]
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def _constant_within(groups: IntArray, values: FloatArray) -> bool:
    example = np.zeros(groups.max() + 1, dtype=np.intp)
    example[groups] = np.arange(len(groups))
    return bool((values == values[example[groups]]).all())
