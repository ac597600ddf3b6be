"""What is known of subjects at some moment, and the record that reads new patients the same way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from outlive.data.columns import FILE_ROW, find_column, quoted, refuse, to_numbers
from outlive.data.design import Covariate, Design
from outlive.data.expression import parse, require_allowed
from outlive.data.read import DataSource, as_frame
from outlive.data.sample import Sample
from outlive.data.subjects import Linked, has_column, refuse_subjects, rows_are_subjects
from outlive.errors import DataError
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray
from outlive.savable import savable

_ROUNDING = 1 + 1e-14
"""A reading at the landmark stays at it when both have been converted to another unit."""


@savable
class VisitLayout:
    """Which columns mean what. It holds no patient.

    `visit_time` is the column on the event's clock, or None if no column is. The marker's `time` is
    `clock[0] + clock[1] * visit_time`, where there is such a line. `varying` lists the marker's
    other covariates that change between visits. `n_skipped` counts visits with no usable reading.
    """

    formula: str
    subject: str
    marker_name: str
    outcome_text: str
    time: str | None
    visit_time: str | None
    clock: tuple[float, float] | None
    time_span: float
    fixed: Design
    random: Design
    event: Design
    membership: Design
    varying: tuple[str, ...]
    n_skipped: int

    @property
    def x_names(self) -> tuple[str, ...]:
        """The marker's fixed effects."""
        return column_names(self.fixed)

    @property
    def z_names(self) -> tuple[str, ...]:
        """The random effects."""
        return column_names(self.random)

    @property
    def w_names(self) -> tuple[str, ...]:
        """The hazard's covariates."""
        return self.event.columns

    @property
    def v_names(self) -> tuple[str, ...]:
        """The covariates of class membership."""
        return self.membership.columns

    @cached_property
    def constant(self) -> list[str]:
        """The marker's covariates that have one value for each subject."""
        names = dict.fromkeys([*self.fixed.variables, *self.random.variables])
        return [name for name in names if name != self.time and name not in self.varying]

    @cached_property
    def baseline_variables(self) -> list[str]:
        """Every covariate that has one value for each subject."""
        names = [*self.constant, *self.event.variables, *self.membership.variables]
        return list(dict.fromkeys(names))

    def describe(self, sample: Sample, n_readings: int) -> str:
        """The counts in a sentence or two."""
        events = f" and {sample.n_events:,} events" if self.outcome_text else ""
        text = f"{sample.n:,} subjects, with {n_readings:,} readings{events}."
        if sample.n_dropped:
            columns = ", ".join(f"{name} in {count:,}" for name, count in sample.missing.items())
            text += f" Subjects dropped for missing values: {sample.n_dropped:,} ({columns})."
        if self.n_skipped:
            text += f" Visits without a complete reading: {self.n_skipped:,}."
        return text

    @property
    def has_trajectory(self) -> bool:
        """Whether the marker's mean is known between visits."""
        try:
            self.require_trajectory("")
        except DataError:
            return False
        return True

    def require_trajectory(self, purpose: str) -> None:
        """Refuse unless the marker's mean is known between visits."""
        if self.varying:
            raise DataError(
                f"{purpose} needs the marker between visits, when {quoted(self.varying)} is not "
                f"known. Write what changes as a function of {self.time}, such as "
                f"I({self.time}**2) or ns({self.time}, 3), or leave it out."
            )
        for one in [*self.fixed.covariates, *self.random.covariates]:
            if one.levels and self.time in parse(one.expression).variables:
                raise DataError(f"{purpose} needs time as a number, but {one.name} is a factor.")
        if self.clock is None:
            raise DataError(
                f"{purpose} needs '{self.time}' on the event's clock: give visit_time=, a column "
                "on that clock which differs from it only in origin and unit."
            )

    def mean(self, new: DataSource, beta: FloatArray) -> pd.Series:
        """The population's mean marker at each row."""
        frame = as_frame(new)
        mean = with_intercept(self.fixed, self.fixed.encode(frame)) @ beta
        return pd.Series(mean, frame.index, name=self.marker_name)

    def history(
        self, data: DataSource, landmark: float | None, subjects: DataSource | None = None
    ) -> "History":
        """New patients' covariates and their readings up to the landmark; none without one.

        Later visits are not read, but for the covariates at a subject's first, if none is earlier.
        """
        frame = as_frame(data, numbered=True)
        if landmark is None and subjects is None and not has_column(frame, self.subject):
            places = np.arange(len(frame))
            linked = Linked(frame, places, _labels(frame.index, places))
        else:
            linked = Linked.of(frame, self.subject, subjects)
        needed = self.baseline_variables
        if landmark is None:  # The marker's own covariates may then not be needed.
            own = {*self.event.variables, *self.membership.variables}
            return self._unread(
                linked, [name for name in needed if name in own or linked.has(name)]
            )
        when = to_numbers(find_column(frame, self.require_clock()))
        unread = self._unread(self.known_at(linked, landmark), needed)
        return self._read(unread, linked.only(when <= landmark * _ROUNDING), when)

    def known_at(self, linked: Linked, landmark: float) -> Linked:
        """The visits whose covariates count at the landmark: those by then, or else the first."""
        when = to_numbers(find_column(linked.frame, self.require_clock()))
        first = np.full(len(linked.ids), np.inf)
        np.fmin.at(first, linked.owner, when)
        return linked.only(~(when > np.maximum(landmark * _ROUNDING, first)[linked.owner]))

    def require_clock(self) -> str:
        """The column of the visits' times on the event's clock."""
        if self.visit_time is None:
            raise DataError(
                f"'{self.time}' is not on the event's clock, so readings cannot be set against a "
                "landmark: fit again with visit_time=, a column that is."
            )
        return self.visit_time

    def _unread(self, linked: Linked, names: list[str]) -> "History":
        table, encoded = linked.by_subject(names), dict[Any, Any]()
        for name, missing in zip(names, table.isna().to_numpy().T):
            refuse_subjects(
                linked.ids, np.flatnonzero(missing), f"'{name}' is missing", "Fill it in."
            )
        w, v = (
            design.matrix([_encode(one, table, encoded) for one in design.covariates], len(table))
            for design in (self.event, self.membership)
        )
        x, z = np.empty((0, len(self.x_names))), np.empty((0, len(self.z_names)))
        none, empty = np.empty(0, np.intp), np.empty(0)
        by_reading = none, empty, empty, x, z, none, linked.frame.index[:0]
        return History(self, linked.ids, table, encoded, w, v, *by_reading)

    def _read(self, unread: "History", linked: Linked, times: FloatArray) -> "History":
        clocks = [name for name in (self.time, self.visit_time) if name]
        rows, y, used = readings(linked, self.marker_name, [*clocks, *self.varying])
        if not len(y):
            return unread
        places = np.flatnonzero(used) if linked.rows is None else linked.rows[used]
        when, owner = times[places], linked.owner[used]
        x, z = unread.designs(owner, rows)
        order = np.lexsort((when, owner))
        parts = zip(_BY_READING, (when, y, x, z, places, rows.index))
        sorted_parts: dict[str, Any] = {name: part[order] for name, part in parts}
        return replace(unread, owner=owner[order], **sorted_parts)


@dataclass(frozen=True, eq=False)
class History:
    """Subjects' covariates and readings, without their outcomes.

    By subject: `ids`, `table` (baseline covariates; `encoded` keeps those already looked up), and
    the matrices of the hazard (`w`) and of class membership (`v`), which have no intercept. By
    reading, in order of `owner` and then of `when` on the event's clock: `y`, its fixed (`x`) and
    random (`z`) effects, and its place (`rows`) and label (`index`) in the user's table.
    """

    layout: VisitLayout
    ids: pd.Index
    table: pd.DataFrame
    encoded: dict[Any, Any]
    w: FloatArray
    v: FloatArray
    owner: IntArray
    when: FloatArray
    y: FloatArray
    x: FloatArray
    z: FloatArray
    rows: IntArray
    index: pd.Index

    @property
    def n(self) -> int:
        """The number of subjects."""
        return len(self.ids)

    def until(self, landmark: float) -> "History":
        """The same subjects, with the readings taken at or before the landmark."""
        if np.isfinite(landmark):
            self.layout.require_clock()
        parts = {field.name: getattr(self, field.name) for field in fields(History)}
        kept = self.when <= landmark * _ROUNDING
        return History(**parts | {name: parts[name][kept] for name in ("owner", *_BY_READING)})

    def take(self, subjects: IntArray) -> Self:
        """Some subjects, by position. One that is given twice becomes two."""
        counts = self._first[subjects + 1] - self._first[subjects]
        owner = np.repeat(np.arange(len(subjects)), counts)
        rows = np.arange(len(owner)) + (self._first[subjects] - counts.cumsum() + counts)[owner]
        return replace(self, owner=owner, **self._parts(subjects, rows))

    def chunks(self, size: int) -> Iterator[Self]:
        """The subjects in order, `size` at a time."""
        for first in range(0, self.n, size):
            last = min(first + size, self.n)
            yield self if size >= self.n else self.take(np.arange(first, last))

    def by_row(self, values: FloatArray) -> pd.Series:
        """A value for each reading, in the order of the user's table and under its labels."""
        order = np.argsort(self.rows)
        return pd.Series(values[order], _labels(self.index, self.rows)[order])

    def levels(self, beta: FloatArray, effects: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each reading's mean, without and with its subject's random effects."""
        marginal = self.x @ beta
        return marginal, marginal + np.einsum("jq,jq->j", self.z, effects[self.owner])

    def designs(self, owner: IntArray, visits: pd.DataFrame) -> tuple[FloatArray, FloatArray]:
        """x and z at some visits, from the owner of each and a table of what changes."""
        layout = self.layout
        return self._design(layout.fixed, owner, visits), self._design(layout.random, owner, visits)

    def designs_at(self, times: FloatArray) -> tuple[FloatArray, FloatArray]:
        """x and z by subject and time. `times`, on the event's clock, may have a row each."""
        layout = self.layout
        layout.require_trajectory("Predicting the marker")
        origin, rate = layout.clock or (0.0, 1.0)
        own = np.broadcast_to(origin + rate * times, (self.n, times.shape[-1]))
        visits = pd.DataFrame({layout.time: own.ravel()}, copy=False)
        try:
            x, z = self.designs(np.arange(self.n).repeat(own.shape[1]), visits)
        except DataError:
            self.designs(
                np.empty(0, np.intp), visits[:0]
            )  # A fault of a subject's is named as such.
            raise DataError(
                f"The marker's formulas must be defined at every {layout.time} from "
                f"{own.min():.3g} to {own.max():.3g}, and they are not."
            ) from None
        return x.reshape(*own.shape, -1), z.reshape(*own.shape, -1)

    def slopes_at(self, times: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The derivatives of `designs_at` on the event's clock."""
        step = 1e-5 * self.layout.time_span
        early, late = np.maximum(times - step, times / 2), times + step
        (x0, z0), (x1, z1) = self.designs_at(early), self.designs_at(late)
        gap = (late - early)[..., None]
        return (x1 - x0) / gap, (z1 - z0) / gap

    def _design(self, design: Design, owner: IntArray, visits: pd.DataFrame) -> FloatArray:
        values = []
        for one in design.covariates:
            names = parse(one.expression).variables
            constant = [name for name in names if name in self.layout.constant]
            if constant != names:
                columns = {
                    name: find_column(self.table, name).array.take(owner) for name in constant
                }
                values.append(one.values(visits.assign(**columns) if columns else visits))
                continue
            values.append(_encode(one, self.table, self.encoded)[owner])
        return with_intercept(design, design.matrix(values, len(owner)))

    def _parts(self, subjects: IntArray, rows: IntArray) -> dict[str, Any]:
        parts = {name: getattr(self, name)[subjects] for name in ("ids", "w", "v")}
        parts |= {name: getattr(self, name)[rows] for name in _BY_READING}
        encoded = {key: values[subjects] for key, values in self.encoded.items()}
        return parts | {"encoded": encoded, "table": self.table.iloc[subjects]}

    @cached_property
    def _first(self) -> IntArray:
        """Where each subject's readings start."""
        return np.searchsorted(self.owner, np.arange(self.n + 1))


_BY_READING = ("when", "y", "x", "z", "rows", "index")


def readings(
    linked: Linked, marker: str, names: Sequence[str], constant: pd.DataFrame | None = None
) -> tuple[pd.DataFrame, FloatArray, BoolArray]:
    """The visits with a complete reading: their columns, the marker, and which they are."""
    expression = require_allowed(parse(marker))
    rows = linked.by_visit([*names, *expression.variables], constant)
    used = ~rows.isna().to_numpy().any(axis=1)
    rows = rows if used.all() else rows[used]
    y = expression.evaluate(rows, {}, numbers=True) if len(rows) else np.empty(0)
    if np.shape(y) != (len(rows),):
        raise DataError(f"The marker, '{marker}', must be one number for each visit.")
    remedy = "Correct those readings, or empty the cells to leave them out."
    refuse(rows.index, ~np.isfinite(y), f"'{marker}' is infinite or undefined", remedy)
    return rows, y, used


def _encode(covariate: Covariate, table: pd.DataFrame, encoded: dict[Any, Any]) -> Any:
    """A baseline covariate by subject, looked up once however many formulas have it."""
    key = covariate.expression, covariate.levels, repr(covariate.state)
    if key not in encoded:
        with rows_are_subjects():
            encoded[key] = covariate.values(table)
    return encoded[key]


def _labels(index: pd.Index, places: IntArray) -> pd.Index:
    """Errors count a file's rows as an editor does, but results count them as `ol.read` does."""
    return pd.Index(places) if index.name == FILE_ROW else index


def column_names(design: Design) -> tuple[str, ...]:
    """The names for `with_intercept`."""
    return ("Intercept",) * design.intercept + design.columns


def with_intercept(design: Design, matrix: FloatArray) -> FloatArray:
    """A design's matrix, after a column of ones if it has an intercept."""
    return np.column_stack([np.ones(len(matrix)), matrix]) if design.intercept else matrix
