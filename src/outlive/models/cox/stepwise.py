"""Stepwise selection of a Cox model's terms, from a formula."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.cohort import prepare
from outlive.data.columns import quoted
from outlive.data.design import Design
from outlive.data.formula import split
from outlive.data.read import DataSource
from outlive.errors import DataError
from outlive.families.registry import choose
from outlive.models.cox.fit import cox_fields, tie_rule
from outlive.models.cox.partial import known_terms, require_estimable
from outlive.models.cox.result import CoxFit
from outlive.models.cox.rows import CoxRows, SortedRows
from outlive.models.cox.search import Criterion, Direction, Selection, select
from outlive.numerics.arrays import BoolArray, IntArray
from outlive.numerics.inference import chi2_p_value
from outlive.results.table import Block, Caution, Table
from outlive.savable import savable

_SELECTED = (
    "The terms were chosen on these same rows, so the hazard ratios are too far from 1 and the "
    "intervals and p-values too small."
)


@savable
class StepwiseFit(CoxFit):
    """The Cox model that a stepwise search ends at. `steps` holds the way there."""

    candidates: tuple[str, ...]
    direction: str
    criterion: str
    steps: pd.DataFrame

    @property
    def title(self) -> str:
        return "Cox model by stepwise selection"

    @property
    def selected(self) -> list[str]:
        """The terms kept, in the order of the candidates."""
        return list(self.design.terms)

    def headline(self) -> dict[str, Any]:
        return super().headline() | {"selected": self.selected}

    def summary(self) -> list[Block]:
        note = (
            f"{len(self.selected)} of {len(self.candidates)} terms kept, by "
            f"{'AIC' if self.criterion == 'aic' else 'p-value'}; direction: {self.direction}. "
            "Each p is of the likelihood-ratio test for that step."
        )
        return [*super().summary(), Table(self.steps, "Steps", note)]


def stepwise(
    formula: str,
    data: DataSource,
    *,
    direction: Direction = "both",
    criterion: Criterion = "aic",
    start: str | None = None,
    include: Sequence[str] = (),
    p_enter: float = 0.05,
    p_remove: float = 0.10,
    ties: str = "efron",
    weights: str | ArrayLike | None = None,
) -> StepwiseFit:
    """Choose among a formula's terms, one move at a time, on the rows that have them all.

    A factor or spline moves as one term, and an interaction needs its parts.

    Args:
        formula: The outcome and every candidate. Strata always stay.
        data: A table or the path of one.
        direction: "forward", "backward" or "both".
        criterion: "aic", or "p" for likelihood-ratio tests.
        start: "empty" or "full". The default is full only going backward.
        include: Terms that are always in the model.
        p_enter: By p-value, a term enters below this.
        p_remove: By p-value, a term leaves above this.
        ties: "efron" or "breslow".
        weights: How many patients each row stands for.
    """
    direction = cast(Direction, choose("direction", direction, ["forward", "backward", "both"]))
    criterion = cast(Criterion, choose("criterion", criterion, ["aic", "p"]))
    usual = "full" if direction == "backward" else "empty"
    start = choose("start", start or usual, ["empty", "full"])
    if direction != "both" and start != usual:
        raise DataError(f"A {direction} search cannot move from the {start} model.")
    if not 0 < p_enter <= p_remove < 1:
        raise DataError("p_enter and p_remove must lie between 0 and 1, with p_enter no larger.")
    cohort = prepare(formula, data, weights=weights)
    design, rows = cohort.design, SortedRows.of(cohort, tie_rule(ties))
    if rows.units is not None:
        raise DataError("Selection compares likelihoods, so weights must be whole numbers.")
    names, place = list(design.terms), {column: k for k, column in enumerate(design.columns)}
    terms = [[place[column] for column in own] for own in design.terms.values()]
    found = select(
        rows.model,
        terms,
        direction=direction,
        criterion=criterion,
        forced=[names.index(term) for term in known_terms(design, include)],
        full=start == "full",
        contains=_contains(design, terms),
        p_enter=p_enter,
        p_remove=p_remove,
    )
    kept = _restricted(design, [names[term] for term in found.terms], found.columns)
    require_estimable(found.estimate, kept.columns, allow_infinite=True)
    cohort = replace(cohort, design=kept, formula=_formula(formula, design, found, terms))
    fields = cox_fields(cohort, CoxRows.fit(rows.subset(found.columns), found.estimate))
    fields["cautions"] += (Caution(text=_SELECTED),)
    if found.unfitted:
        passed = quoted(names[term] for term in found.unfitted)
        fields["cautions"] += (Caution(text=f"A step for {passed} was skipped: it had no fit."),)
    steps = _steps(found, names)
    return StepwiseFit(
        **fields, candidates=tuple(names), direction=direction, criterion=criterion, steps=steps
    )


def _members(design: Design, columns: Sequence[int]) -> list[int]:
    return list(dict.fromkeys(k for column in columns for k, _ in design.products[column]))


def _contains(design: Design, terms: list[list[int]]) -> BoolArray:
    uses = np.zeros((len(terms), len(design.covariates)), dtype=bool)
    for term, columns in enumerate(terms):
        uses[term, _members(design, columns)] = True
    return ~(~uses @ uses.T)


def _restricted(design: Design, terms: list[str], columns: IntArray) -> Design:
    """A design that asks new patients only for what was selected."""
    used = _members(design, columns.tolist())
    return replace(
        design,
        columns=tuple(design.columns[k] for k in columns),
        terms={term: design.terms[term] for term in terms},
        covariates=tuple(design.covariates[k] for k in used),
        products=tuple(
            tuple((used.index(k), part) for k, part in design.products[column])
            for column in columns
        ),
    )


def _formula(formula: str, design: Design, found: Selection, terms: list[list[int]]) -> str:
    parts = [
        ":".join(design.covariates[k].expression for k in _members(design, terms[term][-1:]))
        for term in found.terms
    ]
    parts += [f"strata({one.expression})" for one in design.stratifiers]
    return f"{split(formula)[0]} ~ {' + '.join(parts) or 1}"


def _steps(found: Selection, names: list[str]) -> pd.DataFrame:
    first = found.steps[0]
    rows = [("start", first.n_params, first.loglik, first.aic, np.nan)]
    for before, step in zip(found.steps, found.steps[1:]):
        change = 2 * abs(step.loglik - before.loglik), abs(step.n_params - before.n_params)
        move = f"{'+' if step.added else '-'} {names[step.term or 0]}"
        rows.append((move, step.n_params, step.loglik, step.aic, chi2_p_value(*change)))
    return pd.DataFrame(rows, columns=["step", "n_params", "loglik", "aic", "p_value"])
