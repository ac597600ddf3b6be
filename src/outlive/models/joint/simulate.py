"""New readings and outcomes from a joint model, laid out like the user's own table."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from outlive.data.columns import find_column, to_numbers
from outlive.data.expression import Expression, parse
from outlive.data.history import History, VisitLayout
from outlive.data.outcome import LeftSide, Outcome
from outlive.data.subjects import Linked, has_column, rows_are_subjects
from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.numerics.roots import bisect

Drawn = tuple[FloatArray, FloatArray, FloatArray, IntArray]
"""By subject: β, b, the event time, and its cause counted from 0."""


def simulate_cohort(
    layout: VisitLayout,
    causes: tuple[str, ...],
    sigma: float,
    last_time: float,
    draw: Callable[[History, FloatArray | None, np.random.Generator], Drawn],
    data: pd.DataFrame,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """`data` with new readings and outcomes, without the subjects whom a fit would drop."""
    left = LeftSide.parse(layout.outcome_text)
    everyone = Linked.of(data, layout.subject)
    linked, table = everyone.complete([*left.variables, *layout.baseline_variables])
    with rows_are_subjects():
        outcome, _ = left.read(table, causes or None)
    history = layout.history(linked.frame, None)
    beta, effects, event_time, cause = draw(history, outcome.start, rng)
    frame, owner, when, end = _schedule(layout, linked, outcome, rng)
    end = np.minimum(
        end, last_time if outcome.start is None else np.maximum(last_time, outcome.start)
    )
    end, code = np.minimum(end, event_time), np.where(event_time <= end, cause + 1, 0)

    # A subject whose event comes before the first visit keeps that row, without a reading.
    kept = ~(when > end[owner]) | (np.diff(owner, prepend=-1) > 0)
    frame, owner, when = frame[kept].reset_index(drop=True), owner[kept], when[kept]
    marker = parse(layout.marker_name)
    needed = [layout.time or "", *layout.varying]
    needed += [name for name in marker.variables if has_column(frame, name)]
    rows = Linked(frame, owner, linked.ids).by_visit(needed)
    read = (when <= end[owner]) & rows.notna().all(axis=1).to_numpy()
    y = np.full(len(frame), np.nan)
    y[read] = rng.normal(0, sigma, read.sum())
    for matrix, coefficients in zip(history.designs(owner[read], rows[read]), (beta, effects)):
        y[read] += np.einsum("jp,jp->j", matrix, coefficients[owner[read]])

    columns = _solved(marker, y) | _solved(left.times[-1], end[owner])
    columns |= _flags(left, table, outcome, code[owner])
    for name, values in columns.items():
        frame[find_column(frame, name).name if has_column(frame, name) else name] = values
    return frame


def _schedule(
    layout: VisitLayout, linked: Linked, outcome: Outcome, rng: np.random.Generator
) -> tuple[pd.DataFrame, IntArray, FloatArray, FloatArray]:
    """The visits, their owners and times, and the end of follow-up, had nobody had the event.

    After an event, a subject takes over the visits of someone who was followed for longer, until
    that is someone censored. This draws from the Kaplan-Meier estimate of censoring.
    """
    frame = linked.frame
    when = to_numbers(find_column(frame, layout.require_clock()))
    visits = pd.DataFrame({"donor": linked.owner, "row": np.arange(len(frame)), "when": when})
    parts = [visits.assign(owner=linked.owner)]
    order, end = np.argsort(outcome.time, kind="stable"), outcome.time.copy()
    cut_short = np.flatnonzero(outcome.event)
    while len(cut_short := cut_short[end[cut_short] < outcome.time.max()]):
        later = np.searchsorted(outcome.time[order], end[cut_short], side="right")
        donors = order[rng.integers(later, len(order))]
        taken = pd.DataFrame({"owner": cut_short, "donor": donors}).merge(visits)
        parts.append(taken[taken["when"].to_numpy() > end[taken["owner"].to_numpy()]])
        end[cut_short] = outcome.time[donors]
        cut_short = cut_short[outcome.event[donors]]
    plan = pd.concat(parts).sort_values(["owner", "when"], kind="stable")
    owner, source = plan["owner"].to_numpy(), plan["row"].to_numpy()
    own = plan["row"].where(plan["donor"] == plan["owner"])
    template = own.fillna(own.groupby(owner).transform("last")).to_numpy(np.intp)
    extended = frame.iloc[template].reset_index(drop=True)
    by_visit = [layout.time, layout.visit_time, *layout.varying]
    for name in [*by_visit, *parse(layout.marker_name).variables]:
        if name and has_column(frame, name):
            column = find_column(frame, name)
            extended[column.name] = column.array.take(source)
    return extended, owner, when[source], end


def _solved(expression: Expression, values: FloatArray) -> dict[str, Any]:
    """The column that makes an expression, such as log(bili), take these values."""
    name, *others = expression.variables

    def rising(stretched: FloatArray) -> FloatArray:
        frame = pd.DataFrame({name: np.sinh(stretched)})
        return np.nan_to_num(expression.evaluate(frame, {}, numbers=True), nan=-np.inf)

    if _is_column(expression):
        return {name: values}
    known = ~np.isnan(values)
    if not others and not _learns(expression, name):
        root = bisect(rising, values[known], -60.0, 60.0)
        if np.allclose(rising(root), values[known], rtol=1e-7, atol=1e-7 * values[known].std()):
            column = values.copy()
            column[known] = np.sinh(root)
            return {name: column}
    raise DataError(
        f"Simulated values of {expression.text} cannot be written back to '{name}': put that "
        "expression in a column of its own, and fit the model to the column."
    )


def _learns(expression: Expression, name: str) -> bool:
    """Whether its value in one row depends on the others, as that of scale() does."""
    state: dict[str, Any] = {}
    expression.evaluate(pd.DataFrame({name: [1.0, 2.0]}), state, numbers=True)
    return bool(state)


def _flags(left: LeftSide, table: pd.DataFrame, outcome: Outcome, code: IntArray) -> dict[str, Any]:
    """The event's columns, coded as they are for subjects in the data who ended the same way."""
    assert left.event is not None
    example = np.full(max(len(outcome.causes), 1) + 1, -1)
    example[outcome.event.astype(int) if outcome.cause is None else outcome.cause] = np.arange(
        len(table)
    )
    if (example[code] >= 0).all():
        return {name: table[name].array.take(example[code]) for name in left.event.variables}
    if not _is_column(left.event):
        raise DataError(
            f"To show how {left.event.text} is coded, the data need a subject with the event and "
            "one without."
        )
    labels = np.array(["0", *outcome.causes]) if outcome.causes else np.arange(2)
    return {left.event.variables[0]: labels[code]}


def _is_column(expression: Expression) -> bool:
    return isinstance(expression.tree, ast.Name)
