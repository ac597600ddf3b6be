"""Repeated readings of a marker, with or without an event, become checked arrays."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from outlive.data.cohort import Cohort, prepare
from outlive.data.columns import find_column, listed, refuse, to_numbers
from outlive.data.design import Design, learn
from outlive.data.expression import as_name, parse, require_allowed
from outlive.data.formula import RightSide, right_side, split
from outlive.data.history import History, VisitLayout, readings, with_intercept
from outlive.data.identifiable import require_full_rank
from outlive.data.outcome import LeftSide, Outcome
from outlive.data.read import DataSource
from outlive.data.sample import Sample, fingerprint
from outlive.data.subjects import Linked, refuse_subjects, rows_are_subjects
from outlive.errors import DataError
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray

__all__ = ["History", "VisitLayout", "Visits", "prepare_visits", "read_visits"]

MOST_RANDOM_EFFECTS = 10
MOST_CROSS_PRODUCTS = 200_000_000
"""Subjects times the square of the marker's number of effects; each takes 8 bytes."""


@dataclass(frozen=True, eq=False)
class Visits(History):
    """Histories with their outcomes. Without an event, everyone is censored at time 0."""

    outcome: Outcome
    sample: Sample

    @cached_property
    def events(self) -> FloatArray:
        """1 where a subject (a row) had the event of a cause (a column), and otherwise 0."""
        return _events(self.outcome)

    def at_risk(self, landmark: float, *, inclusive: bool = False) -> BoolArray:
        """Who has entered by the landmark and is followed beyond it (or to it, if `inclusive`)."""
        time, start = self.outcome.time, self.outcome.start
        followed = time >= landmark if inclusive else time > landmark
        return followed if start is None else followed & (start <= landmark)

    def _parts(self, subjects: IntArray, rows: IntArray) -> dict[str, Any]:
        outcome = self.outcome.take(subjects)
        counts = _counts(outcome, self.y[rows])
        own = {"outcome": outcome, "sample": replace(self.sample, **counts)}
        return super()._parts(subjects, rows) | own


def prepare_visits(
    marker: str,
    data: DataSource,
    *,
    subject: str,
    random: str | None = None,
    time: str | None = None,
    event: str | None = None,
    membership: str | None = None,
    subjects: DataSource | None = None,
    visit_time: str | None = None,
    causes: Sequence[Any] | None = None,
    like: VisitLayout | None = None,
) -> Visits:
    """Check the formulas of a mixed or a joint model against the visits.

    A visit that misses part of its reading is skipped. With an `event`, a subject who misses the
    outcome or a baseline covariate is dropped, and one with no reading stays. `random` is by
    default an intercept and a slope in `time`. `ol.joint_shared` describes the other arguments.
    `like` is another imputed table's layout, whose knots and centres this one is to share.
    """
    if event is not None and not isinstance(time, str):
        raise DataError("Give time=, the column that says when each reading was taken.")
    linked = Linked.of(data, subject, subjects)
    marker_name, fixed_text = split(marker)
    if re.match(r"\s*Surv\(", marker_name):
        raise DataError("The marker's formula comes first, and the event's, with Surv(), second.")
    if not marker_name or not require_allowed(parse(marker_name)).variables:
        raise DataError(f"Put the marker on the left of its formula, such as 'CD4 ~ {fixed_text}'.")
    fixed_side = _side(fixed_text, "marker")
    if time is not None and time not in fixed_side.variables:  # It may be there in another case.
        time = next((v for v in fixed_side.variables if v.casefold() == time.casefold()), time)
    random_text = _right(random or (as_name(time) if time else "1"), "random", subject)
    sides = fixed_side, _side(random_text, "random")
    member = _side(_right(membership or "1", "membership"), "membership")
    names = dict.fromkeys([*sides[0].variables, *sides[1].variables])
    others = [name for name in names if name != time]
    alone = event is None and subjects is None
    varying = [name for name in others if alone or linked.changes(name)]
    constant = [name for name in others if name not in varying]

    cohort = None if event is None else _cohort(linked, event, causes, constant, member)
    clocks = [name for name in (time, visit_time) if name]
    all_constant = linked.by_subject(constant)
    rows, y, used = readings(linked, marker_name, [*clocks, *varying], all_constant)
    kept = np.flatnonzero(np.bincount(linked.owner[used])) if cohort is None else cohort.rows
    place = np.full(len(linked.ids), -1)
    place[kept] = np.arange(len(kept))
    owner, positions = place[linked.owner[used]], np.flatnonzero(used)
    when = _times(rows, clocks[-1]) if clocks else np.zeros(len(y))
    order = np.lexsort((y, when, owner))[(owner < 0).sum() :]
    rows, y, owner, when = rows.iloc[order], y[order], owner[order], when[order]
    _require_repeats(marker_name, y, owner)
    rows.attrs = linked.attrs
    (fixed, x), (effects, z) = _learn(sides[0], rows, "marker"), _learn(sides[1], rows, "random")
    _require_within_limits(len(kept), x.shape[1], z.shape[1])

    ids, table = linked.ids[kept], all_constant.iloc[kept]
    by_subject = table if cohort is None else cohort.frame
    with rows_are_subjects():
        classes, v, _ = learn(member, by_subject)
        require_full_rank(v, classes.columns)
    on_clock, clock = None, None
    if cohort is None:
        outcome = Outcome("right", np.zeros(len(kept)), np.zeros(len(kept), dtype=bool))
        lost = len(linked.ids) - len(kept)
        sample = Sample(
            **_counts(outcome, y), n_dropped=lost, missing={"readings": lost} if lost else {}
        )
    else:
        outcome = cohort.outcome
        sample = replace(cohort.sample, **_counts(outcome, y))
        _require_in_follow_up(ids, owner, when, outcome, clocks[-1])
        if visit_time or outcome.start is None or when.max() >= outcome.start.min():
            on_clock, clock = clocks[-1], _line(when, _times(rows, clocks[0]))
    layout = VisitLayout(
        formula="; ".join(filter(None, [marker.strip(), f"random ~ {random_text}", event])),
        subject=subject,
        marker_name=marker_name,
        outcome_text=split(event)[0] if event else "",
        time=time,
        visit_time=on_clock,
        clock=clock,
        time_span=float(outcome.time.max() - (0 if outcome.start is None else outcome.start.min())),
        fixed=fixed,
        random=effects,
        event=classes if cohort is None else cohort.design,
        membership=classes,
        varying=tuple(varying),
        n_skipped=int((~used & (place[linked.owner] >= 0)).sum()),
    )
    w = v if cohort is None else cohort.x
    if like is not None:
        layout = like
        x, z = (with_intercept(each, each.encode(rows)) for each in (like.fixed, like.random))
        w, v = (each.encode(by_subject) for each in (like.event, like.membership))
    by_reading = owner, when, y, x, z, positions[order], rows.index
    return Visits(layout, ids, table, {}, w, v, *by_reading, outcome, sample)


def read_visits(
    layout: VisitLayout, causes: Sequence[str], data: DataSource, subjects: DataSource | None = None
) -> Visits:
    """Other subjects, encoded as a joint model's own were. Those that a fit would drop are too."""
    left = LeftSide.parse(layout.outcome_text)
    everyone = Linked.of(data, layout.subject, subjects)
    linked, table = everyone.complete([*left.variables, *layout.baseline_variables])
    history = layout.history(linked.frame, np.inf, linked.table)
    with rows_are_subjects():
        outcome, _ = left.read(table, causes or None)
    _require_in_follow_up(history.ids, history.owner, history.when, outcome, layout.require_clock())
    lost = len(everyone.ids) - history.n
    missing = {"the outcome or a covariate": lost} if lost else {}
    sample = Sample(**_counts(outcome, history.y), n_dropped=lost, missing=missing)
    parts = {field.name: getattr(history, field.name) for field in fields(History)}
    return Visits(**parts, outcome=outcome, sample=sample)


def _right(formula: str, name: str, subject: str | None = None) -> str:
    """What follows the tilde of a one-sided formula, without nlme's "| subject"."""
    left, right = split(
        formula if not isinstance(formula, str) or "~" in formula else f"~{formula}"
    )
    if left:
        raise DataError(f"{name} has nothing before its tilde: write '~ {right}'.")
    return re.sub(rf"\s*\|\s*{re.escape(as_name(subject))}$", "", right) if subject else right


def _side(text: str, name: str) -> RightSide:
    side = right_side(text, ["any column"])
    if "any column" in side.variables:
        raise DataError(
            f"A dot cannot stand for the other columns in the {name} formula: list them."
        )
    if side.strata:
        raise DataError(f"The {name} formula cannot have strata(): use it as a covariate.")
    if not side.terms and not side.intercept:
        raise DataError(f"The {name} formula is empty: write '~ 1' for an intercept alone.")
    return side


def _cohort(
    linked: Linked, event: str, causes: Sequence[Any] | None, constant: list[str], member: RightSide
) -> Cohort:
    """The outcome and baseline covariates of the subjects who have them all."""
    left_text, right_text = split(event)
    left, keep = LeftSide.parse(left_text), [*constant, *member.variables]
    if left.is_interval:
        raise DataError("A joint model takes Surv(time, event) or Surv(entry, exit, event).")
    if not member.intercept:
        raise DataError("Take the '- 1' or '+ 0' out of membership: it always has an intercept.")
    names = [*left.variables, *_side(right_text, "event").variables, *keep]
    table = linked.by_subject(list(dict.fromkeys(names)))
    table.attrs = linked.attrs
    with rows_are_subjects():
        cohort = prepare(event, table, causes=causes, keep=keep)
        cohort.require_events_after_zero()
    labels = cohort.outcome.causes or ("",)
    for label, happened in zip(labels, _events(cohort.outcome).T > 0):
        if not happened.any():
            raise DataError(f"No subject with complete data has cause {label}: leave it out.")
        try:
            cohort.require_events_in_levels(happened)
        except DataError as error:
            raise DataError(f"Cause {label}: {error}" if label else str(error)) from None
    return cohort


def _events(outcome: Outcome) -> FloatArray:
    cause = outcome.event if outcome.cause is None else outcome.cause
    return (cause[:, None] == np.arange(1, max(len(outcome.causes), 1) + 1)).astype(float)


def _counts(outcome: Outcome, y: FloatArray) -> dict[str, Any]:
    ended = outcome.event if outcome.cause is None else outcome.cause
    checksum = fingerprint([outcome.time, ended, outcome.start]) + fingerprint([y])
    return {"n": len(ended), "n_events": int(outcome.event.sum()), "fingerprint": checksum}


def _times(rows: pd.DataFrame, name: str) -> FloatArray:
    times = to_numbers(find_column(rows, name))
    refuse(rows.index, np.isinf(times), f"'{name}' is infinite", "Correct those times.")
    return times


def _learn(side: RightSide, rows: pd.DataFrame, name: str) -> tuple[Design, FloatArray]:
    design, matrix, _ = learn(side, rows)
    if design.intercept:
        require_full_rank(matrix, design.columns)
    else:
        norms = np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
        if np.linalg.matrix_rank(matrix / norms, tol=1e-6) < len(norms):
            raise DataError(
                f"In the {name} formula, {listed(design.columns, 12)} are collinear: take one out."
            )
    return design, with_intercept(design, matrix)


def _require_repeats(marker: str, y: FloatArray, owner: IntArray) -> None:
    if not len(y):
        raise DataError(f"No visit has a reading of '{marker}' with all of its covariates.")
    if y.min() == y.max():
        raise DataError(f"'{marker}' is constant ({y[0]:g}), so there is nothing to model.")
    if owner[0] == owner[-1] or np.diff(owner).all():
        raise DataError(
            f"It takes several subjects, some with more than one reading of '{marker}', to tell "
            "their differences from a reading's error. Check subject=, and give a row per visit."
        )


def _require_within_limits(n: int, fixed: int, random: int) -> None:
    if random > MOST_RANDOM_EFFECTS:
        raise DataError(
            f"random gives {random} effects, and the limit is {MOST_RANDOM_EFFECTS}: use fewer."
        )
    most = int(np.sqrt(MOST_CROSS_PRODUCTS / n))
    if fixed + random > most:
        raise DataError(
            f"The marker has {fixed + random} fixed and random effects, and the limit for {n:,} "
            f"subjects is {most}: use fewer terms, or merge levels."
        )


def _require_in_follow_up(
    ids: pd.Index, owner: IntArray, when: FloatArray, outcome: Outcome, name: str
) -> None:
    refuse_subjects(
        ids,
        owner[when > outcome.time[owner] * (1 + 1e-9)],
        f"There is a reading after the event or the end of follow-up, by '{name}',",
        "Correct the times or leave those readings out. If that column is not on the event's "
        "clock, give visit_time=, a column that is.",
    )


def _line(when: FloatArray, time: FloatArray) -> tuple[float, float] | None:
    """The origin and rate that take the event's clock to the marker's, but for rounding."""
    if np.array_equal(when, time):
        return 0.0, 1.0
    if not np.ptp(when):
        return None
    centred = when - when.mean()
    rate = float(centred @ time / (centred @ centred))
    origin = float(time.mean() - rate * when.mean())
    return (
        (origin, rate) if np.abs(origin + rate * when - time).max() <= 2e-3 * np.ptp(time) else None
    )
