"""The cohort that a score is built on: its candidate variables, complete or imputed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from outlive.data.columns import (
    MOST_LEVELS,
    find_column,
    holds_numbers,
    quoted,
    to_levels,
    to_numbers,
)
from outlive.data.expression import as_name
from outlive.data.formula import right_side, split
from outlive.data.functions import FACTOR_FUNCTIONS
from outlive.data.outcome import LeftSide
from outlive.errors import DataError
from outlive.models.imputation import Imputer
from outlive.numerics.arrays import IntArray
from outlive.scores.item import SEX_NAMES, YES_NO, Variable, level_name
from outlive.scores.outcomes import Causes, Outcomes
from outlive.scores.reading import check_values
from outlive.scores.search.problem import Patients

MOST_CANDIDATES = 300

# Imputing takes most of a bootstrap repeat's time, and only the mean over repeats is used.
_QUICK_CYCLES = 5
# Functions that only change the shape of a variable's effect, which the cut-offs find anyway.
_SHAPES = ("log", "log1p", "log2", "log10", "sqrt", "scale", "center", "poly", "bs", "ns", "cr")


def candidate_columns(formula: str, frame: pd.DataFrame) -> dict[str, bool]:
    """The columns on the right of a formula, and whether it calls each a factor."""
    left, right = split(formula)
    taken = {find_column(frame, name).name for name in LeftSide.parse(left).variables}
    side = right_side(right, [str(name) for name in frame.columns if name not in taken])
    if side.strata or any(len(term) > 1 for term in side.terms):
        raise DataError("A score adds up single variables: take strata() and interactions out.")
    columns: dict[str, bool] = {}
    for (piece,) in side.terms:
        expression = piece.expression
        function = expression.function
        bare = expression.variables == [piece.name]
        if len(expression.variables) != 1 or not (bare or function in FACTOR_FUNCTIONS + _SHAPES):
            raise DataError(
                f"A score's items are on recorded values, and '{piece.name}' is not one. Add it to "
                "the table as a column, or fix a variable's cut-off with cutoffs=."
            )
        name = find_column(frame, expression.variables[0]).name
        if name in taken:
            raise DataError(f"'{name}' is part of the outcome, so it cannot be a candidate.")
        columns[str(name)] = columns.get(str(name), False) or function in FACTOR_FUNCTIONS
    if not 0 < len(columns) <= MOST_CANDIDATES:
        raise DataError(f"List from 1 to {MOST_CANDIDATES} candidate variables after the ~.")
    return columns


def read_candidate(column: pd.Series, as_factor: bool, unit: str | None) -> Variable:
    """A column as a measurement, a yes/no variable or a category."""
    name = str(column.name)
    if not (as_factor or name.casefold() in SEX_NAMES) and holds_numbers(column):
        variable = Variable(name, to_numbers(column))
        check_values(variable, column, unit)
        yes_no = np.isin(variable.values[~np.isnan(variable.values)], (0, 1)).all()
        return replace(variable, levels=YES_NO) if yes_no else variable
    groups = to_levels(column)
    if groups.size > MOST_LEVELS:
        raise DataError(
            f"'{name}' has {groups.size:,} levels, and the limit for a category is {MOST_LEVELS}. "
            "If it is an id, take it out of the candidates."
        )
    levels = tuple(dict.fromkeys(map(level_name, groups.labels)))
    places = [levels.index(level_name(label)) for label in groups.labels]
    return Variable(name, np.array([*places, np.nan])[groups.codes], levels)


@dataclass(frozen=True)
class Derivation:
    """The patients as recorded and, if values are missing, the means to fill them in."""

    recorded: Patients
    imputer: Imputer | None = None
    imputations: int = 1

    @classmethod
    def read(
        cls,
        frame: pd.DataFrame,
        outcomes: Outcomes,
        columns: Mapping[str, bool],
        sex: str | None,
        units: Mapping[str, str],
    ) -> "Derivation":
        """From the rows that have an outcome."""
        frame = frame.iloc[outcomes.rows]
        candidates = {
            name: read_candidate(find_column(frame, name), as_factor, units.get(name))
            for name, as_factor in columns.items()
        }
        sexes = None if sex is None else read_candidate(find_column(frame, sex), True, None)
        if sexes is not None and len(sexes.levels or ()) != 2:
            raise DataError(f"'{sex}' must hold two sexes, not {quoted(sexes.levels or ())}.")
        return cls(Patients(candidates, outcomes.follow_up, sexes))

    def imputing(
        self, frame: pd.DataFrame, outcomes: Outcomes, causes: Causes, m: int
    ) -> "Derivation":
        """The same patients with `m` imputations, if anything is missing."""
        variables = self._variables()
        if not any(np.isnan(one.values).any() for one in variables):
            return self
        terms = {
            one.name: f"C({as_name(one.name)})" if one.levels else as_name(one.name)
            for one in variables
        }
        formula = f"{outcomes.text} ~ {' + '.join(terms.values())}"
        imputer = Imputer.learn(formula, frame.iloc[outcomes.rows], causes=causes)
        return replace(self, imputer=imputer, imputations=m)

    def complete(
        self,
        rows: IntArray,
        rng: np.random.Generator,
        copies: int | None = None,
        *,
        quick: bool = False,
    ) -> Patients:
        """These rows, imputed from each other alone. `quick` copies come from one short chain."""
        copies = copies or self.imputations
        patients = self.recorded.take(np.tile(rows, copies), copies)
        if self.imputer is None:
            return patients
        if quick:
            donors = self.imputer.successive(rng, rows, _QUICK_CYCLES, copies)
        else:
            donors = [self.imputer.donors(rng, rows) for _ in range(copies)]

        def filled(one: Variable) -> Variable:
            source = np.concatenate([draw.get(one.name, rows) for draw in donors])
            recorded = float(np.mean(~np.isnan(one.values[rows])))
            return replace(one, values=one.values[source], recorded=recorded)

        candidates = {name: filled(one) for name, one in self.recorded.candidates.items()}
        sex = self.recorded.sex and filled(self.recorded.sex)
        return replace(patients, candidates=candidates, sex=sex)

    def _variables(self) -> Sequence[Variable]:
        sex = self.recorded.sex
        return [*self.recorded.candidates.values(), *([] if sex is None else [sex])]
