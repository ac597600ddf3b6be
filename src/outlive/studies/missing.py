"""What every study does about missing values: count them, show them, and impute if asked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from outlive.data.columns import find_column, listed, quoted
from outlive.data.missing import Needs, count_missing
from outlive.errors import DataError
from outlive.numerics.arrays import BoolArray
from outlive.numerics.parallel import parallel_map
from outlive.results.fit import Fit
from outlive.results.table import Block, Caution, Table
from outlive.workflow.impute import impute as impute_tables
from outlive.workflow.pool import combined

MOST_DROPPED = 0.2
"""A study stops if it would lose a larger share of its rows, unless told what to do."""
FEWEST_EVENTS_PER_PARAMETER = 10
_PATTERNS_SHOWN = 8

F = TypeVar("F", bound=Fit)


@dataclass(frozen=True)
class MissingValues:
    """A study's table, and where it is incomplete.

    `where` marks the missing cells of each column, by row or, if the rows are visits, by subject;
    `unit` says which. `imputable` names the columns that imputation fills in.
    """

    frame: pd.DataFrame
    where: dict[str, BoolArray]
    imputable: frozenset[str]
    events: BoolArray
    unit: str
    m: int | None
    n_jobs: int
    make_tables: Callable[[], list[pd.DataFrame]]

    @property
    def imputed(self) -> bool:
        """Whether imputation was asked for, and has something to fill in."""
        return self.m is not None and any(self.where[name].any() for name in self.imputable)

    @cached_property
    def frames(self) -> list[pd.DataFrame]:
        """The completed tables, or just the study's own."""
        return self.make_tables() if self.imputed else [self.frame]

    @property
    def dropped(self) -> BoolArray:
        """What the analysis loses."""
        return np.logical_or.reduce(list(self._unfilled().values()))

    def fits(self, fit_to: Callable[[pd.DataFrame], F]) -> list[F]:
        """The fit to each of `frames`."""
        if not self.imputed:
            return [fit_to(self.frame)]
        label = "Fitting each imputed table"
        return parallel_map(_apply, self.frames, shared=fit_to, n_jobs=self.n_jobs, label=label)

    def fit(self, fit_to: Callable[[pd.DataFrame], F]) -> Any:
        """The fit to the study's table, or the pooled fits to the completed ones."""
        return combined(self.fits(fit_to))

    def blocks(self, n_params: int | None = None) -> list[Block]:
        """For a report's data section: what was done, the pattern, and events per parameter."""
        counts = count_missing(self.where)
        blocks: list[Block] = [self._what_was_done()]
        if self.dropped.mean() > MOST_DROPPED:
            text = (
                f"{self.dropped.mean():.0%} of the {self.unit} were left out. If they differ from "
                "the rest, the estimates are biased."
            )
            blocks.append(Caution(text=text))
        if counts:
            blocks.append(self._by_column(counts))
        if len(counts) > 1:
            blocks.append(self._patterns(list(counts)))
        return [*blocks, *(self._events_per_parameter(n_params) if n_params else [])]

    def methods(self) -> str:
        """A sentence for the methods paragraph; empty if nothing is missing."""
        return self._what_was_done() if count_missing(self.where) else ""

    def require_few_dropped(self, can_impute: bool) -> None:
        """Stop, and name the columns responsible."""
        dropped = self.dropped
        if dropped.mean() <= MOST_DROPPED:
            return
        counts = count_missing(self._unfilled())
        columns = listed((f"{name} in {count:,}" for name, count in counts.items()), 8)
        remedy = "Outcomes and ids are never imputed: fill those cells in,"
        if self.imputable & counts.keys():
            remedy = "Give --impute 20 to impute them, leave" if can_impute else "Leave"
            remedy += " out those columns,"
        raise DataError(
            f"{dropped.sum():,} of {len(dropped):,} {self.unit} ({dropped.mean():.0%}) would be "
            f"dropped for missing values: {columns}. {remedy} or give --complete-cases to go on "
            "with the rest."
        )

    def _unfilled(self) -> dict[str, BoolArray]:
        filled = self.imputable if self.imputed else ()
        return {name: rows for name, rows in self.where.items() if name not in filled}

    def _what_was_done(self) -> str:
        total, dropped = len(self.dropped), int(self.dropped.sum())
        left_out = f"{dropped:,} of {total:,} {self.unit} were left out for missing values."
        if not self.imputed:
            return left_out if dropped else "No value that the analysis needs is missing."
        filled = np.logical_or.reduce([self.where[name] for name in self.imputable]) & ~self.dropped
        return (
            f"Missing covariates in {filled.sum():,} of {total:,} {self.unit} were imputed "
            f"{self.m} times by chained equations with predictive mean matching, with the event "
            "flag and the Nelson-Aalen cumulative hazard among the predictors. This assumes that "
            f"they are missing at random. Outcomes were not imputed."
        ) + (f" {left_out}" if dropped else "")

    def _by_column(self, counts: dict[str, int]) -> Table:
        missing = pd.Series(counts).rename_axis("column")
        frame = pd.DataFrame({"missing": missing, "share": missing / len(self.dropped)})
        note = f"Out of {len(self.dropped):,} {self.unit}."
        return Table(frame, "Missing values", note, {"share": ".1%"})

    def _patterns(self, names: list[str]) -> Table:
        marks = np.column_stack([self.where[name] for name in names])
        packed = np.packbits(marks, axis=1)
        keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()
        _, example, counts = np.unique(keys, return_index=True, return_counts=True)
        shown = np.argsort(-counts, kind="stable")[:_PATTERNS_SHOWN]
        labels = [", ".join(np.array(names)[marks[row]]) or "nothing" for row in example[shown]]
        sizes = counts[shown].tolist()
        if len(counts) > len(shown):
            labels.append(f"{len(counts) - len(shown):,} other patterns")
            sizes.append(len(marks) - sum(sizes))
        frame = pd.DataFrame({"missing": labels, self.unit: sizes})
        frame["share"] = frame[self.unit] / len(marks)
        return Table(frame, "Patterns of missing values", "Commonest first.", {"share": ".1%"})

    def _events_per_parameter(self, n_params: int) -> list[Block]:
        events = int(self.events[~self.dropped].sum())
        text = (
            f"There are {events:,} events for {n_params:,} parameter{'s' * (n_params > 1)}: "
            f"{events / n_params:.1f} events per parameter."
        )
        if events >= FEWEST_EVENTS_PER_PARAMETER * n_params:
            return [text]
        risk = f"With fewer than {FEWEST_EVENTS_PER_PARAMETER}, effects tend to be overstated."
        return [Caution(text=f"{text} {risk}")]


def check_missing(
    formula: str,
    frame: pd.DataFrame,
    *,
    impute: int | None = None,
    complete_cases: bool = False,
    seed: int = 0,
    n_jobs: int = 1,
    cluster: str | None = None,
    subject: str | None = None,
    causes: Sequence[Any] | None = None,
    keep: Sequence[str] = (),
    auxiliary: Sequence[str] = (),
    visits: bool | None = None,
    can_impute: bool = True,
) -> MissingValues:
    """Find what a study's table lacks, and stop if that would cost over a fifth of it.

    Args:
        formula: The outcome and every covariate that the study uses.
        frame: The study's table.
        impute: How many imputations to make, if any.
        complete_cases: Go on with the complete rows, however few.
        seed: As in `ol.impute`, and so are `n_jobs`, `cluster`, `subject`, `causes`, `auxiliary`.
        keep: Other columns that must be complete, such as weights.
        visits: Whether the rows are a `subject`'s visits, so that subjects are counted and a value
            on any visit serves for all. By default they are if there is a marker in `auxiliary`.
        can_impute: Whether the study has --impute to offer.
    """
    named = [*filter(None, [cluster, subject]), *keep]
    needs = Needs.of(formula, frame, [*named, *auxiliary], causes)
    where, events, unit = needs.missing(named), needs.outcome.event, "rows"
    if subject and (bool(auxiliary) if visits is None else visits):
        codes = pd.factorize(find_column(frame, subject), use_na_sentinel=False)[0]
        where = {name: np.bincount(codes, ~rows) == 0 for name, rows in where.items()}
        events, unit = np.bincount(codes, events) > 0, "subjects"
    if empty := [name for name, rows in where.items() if rows.all()]:
        raise DataError(f"No row has a value for {quoted(empty)}: fill it in, or leave it out.")
    fixed = {*needs.left.variables, *filter(None, [cluster, subject])}
    options: dict[str, Any] = {"causes": causes, "cluster": cluster, "subject": subject}
    options |= {"auxiliary": [*auxiliary, *keep], "n_jobs": n_jobs}
    make_tables = partial(impute_tables, formula, frame, impute or 1, seed, **options)
    imputable = frozenset(needs.right.variables) - fixed
    missing = MissingValues(frame, where, imputable, events, unit, impute, n_jobs, make_tables)
    # Either option is an answer: what imputation cannot fill is dropped, with a caution.
    if not complete_cases and impute is None:
        missing.require_few_dropped(can_impute)
    return missing


def _apply(fit_to: Callable[[pd.DataFrame], F], table: pd.DataFrame) -> F:
    return fit_to(table)
