"""A formula and a table become checked arrays. Models take it from here and check no more."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.columns import (
    Groups,
    find_column,
    listed,
    refuse,
    require_names,
    to_groups,
    to_numbers,
)
from outlive.data.design import Design, learn
from outlive.data.formula import split
from outlive.data.identifiable import require_full_rank
from outlive.data.missing import Needs, count_missing
from outlive.data.outcome import LeftSide, Outcome
from outlive.data.read import DataSource, as_frame
from outlive.data.sample import Sample, fingerprint
from outlive.data.separation import require_no_separation
from outlive.errors import DataError
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray

__all__ = ["Cohort", "Groups", "Outcome", "Sample", "prepare"]


@dataclass(frozen=True)
class Cohort:
    """The complete rows of a table. `frame` holds their columns, and `rows` their positions."""

    formula: str
    outcome: Outcome
    x: FloatArray
    design: Design
    strata: Groups | None
    cluster: Groups | None
    subject: Groups | None
    weights: FloatArray | None
    rows: IntArray
    frame: pd.DataFrame
    sample: Sample
    row_names: pd.Index
    """What errors call the rows: their labels, or their numbers in a file."""

    @property
    def index(self) -> pd.Index:
        """The labels of the rows used."""
        return self.frame.index

    @property
    def strata_codes(self) -> IntArray:
        """Each row's stratum; all 0 without strata."""
        return np.zeros(len(self.x), dtype=np.intp) if self.strata is None else self.strata.codes

    def require_events_after_zero(self) -> None:
        """A parametric model gives an event at time 0 no chance."""
        outcome = self.outcome
        ends = outcome.time if outcome.upper is None else outcome.upper
        refuse(
            self.row_names,
            outcome.event & (ends == 0),
            f"'{LeftSide.parse(split(self.formula)[0]).times[-1].text}' has an event at time 0",
            "A parametric model cannot use those: record a short time, such as half a day.",
        )

    def require_events_in_levels(self, event: BoolArray | None = None) -> None:
        """A level without events has an infinite coefficient, which is no estimate."""
        event = self.outcome.event if event is None else event
        empty = list(self._eventless(event))
        if empty:
            raise DataError(
                f"There are no events where {listed(empty)}, so the coefficient is infinite. "
                "Merge that level with another, or leave out its rows or the term."
            )
        require_no_separation(self.x, self.design.columns, event)

    def _eventless(self, event: BoolArray) -> Iterator[str]:
        design, at_events = self.design, self.x[event]
        main = [(k, pairs[0]) for k, pairs in enumerate(design.products) if len(pairs) == 1]
        lowest, highest = at_events.min(axis=0), at_events.max(axis=0)
        for place, covariate in enumerate(design.covariates):
            own = [(k, part) for k, (which, part) in main if which == place]
            if own and covariate.levels:
                empty = [part for k, part in own if highest[k] == 0]
                if at_events[:, [k for k, _ in own]].any(axis=1).all():
                    empty.insert(0, 0)
                yield from (f"{covariate.name} is '{covariate.levels[part]}'" for part in empty)
            elif len(own) == 1 and lowest[k := own[0][0]] == highest[k]:
                others = np.unique(self.x[self.x[:, k] != lowest[k], k])
                if len(others) == 1:
                    yield f"{covariate.name} is {others[0]:g}"


def prepare(
    formula: str,
    data: DataSource,
    *,
    cluster: str | None = None,
    subject: str | None = None,
    weights: str | ArrayLike | None = None,
    causes: Sequence[Any] | None = None,
    keep: Sequence[str] = (),
    estimate: bool = True,
) -> Cohort:
    """Check a formula against a table, and drop the rows that miss something that it needs.

    Args:
        formula: An outcome and covariates.
        data: A table or the path of one.
        cluster: A column whose rows are dependent.
        subject: A column whose rows belong to one patient.
        weights: A column of case weights, or the weights. Rows of weight 0 are refused.
        causes: The values of the event column that are competing causes.
        keep: Other columns that must be complete.
        estimate: Whether effects will be estimated, which needs events and full rank.
    """
    require_names(cluster=cluster, subject=subject)
    frame = as_frame(data, numbered=True)
    named = [n for n in (cluster, subject, weights if isinstance(weights, str) else None) if n]
    needs = Needs.of(formula, frame, named, causes)
    left, right, outcome = needs.left, needs.right, needs.outcome
    if not right.intercept:
        raise DataError(
            "Take the '- 1' or '+ 0' out of the formula: the baseline is its intercept."
        )
    missing = needs.missing([*named, *keep])
    case_weights = _weights(frame, weights)
    dropped = np.logical_or.reduce(list(missing.values()))
    counts = count_missing(missing)
    rows = np.flatnonzero(~dropped)
    if not len(rows):
        why = f": values are missing in {listed(counts)}" if counts else ""
        raise DataError(f"The table has no complete row{why}.")
    whole = frame
    if counts:
        frame, outcome = frame.iloc[rows], outcome.take(rows)
        case_weights = None if case_weights is None else case_weights[rows]
    design, x, strata = learn(right, frame, None if counts else needs.columns, whole)
    if estimate:
        if not outcome.event.any():
            raise DataError(f"There are no events in {left.text}: check how events are coded.")
        require_full_rank(x, design.columns, strata)
    ended = outcome.event if outcome.cause is None else outcome.cause
    sample = Sample(
        n=len(rows),
        n_events=int(outcome.event.sum()),
        n_dropped=int(dropped.sum()),
        missing=counts,
        fingerprint=fingerprint([outcome.time, ended, outcome.start, outcome.upper, case_weights]),
        dropped_fingerprint=fingerprint([np.flatnonzero(dropped)]),
    )
    groups = _clusters(frame, cluster), to_groups(find_column(frame, subject)) if subject else None
    row_names = frame.index
    if not isinstance(data, pd.DataFrame):  # Results line up with `ol.read`'s rows.
        frame.index = pd.Index(rows)
    return Cohort(
        formula, outcome, x, design, strata, *groups, case_weights, rows, frame, sample, row_names
    )


def _clusters(frame: pd.DataFrame, name: str | None) -> Groups | None:
    groups = to_groups(find_column(frame, name)) if name else None
    if groups is not None and groups.size < 2:
        raise DataError(
            f"The cluster column '{name}' has a single value in the rows used: it takes several "
            "clusters to see how they differ."
        )
    return groups


def _weights(frame: pd.DataFrame, weights: str | ArrayLike | None) -> FloatArray | None:
    if weights is None:
        return None
    if isinstance(weights, str):
        name, values = f"The weight '{weights}'", to_numbers(find_column(frame, weights))
        unusable = (values <= 0) | np.isinf(values)
    else:
        if np.shape(weights) != (len(frame),):
            raise DataError(f"weights must be a column's name or {len(frame):,} numbers.")
        if isinstance(weights, pd.Series) and not weights.index.equals(frame.index):
            raise DataError("weights must have the same index as the table, in the same order.")
        name, values = "The weight", to_numbers(pd.Series(weights, frame.index, name="weights"))
        unusable = ~(np.isfinite(values) & (values > 0))
    refuse(frame.index, unusable, f"{name} is not a positive number", "Correct or drop those rows.")
    return values
