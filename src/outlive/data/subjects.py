"""Match a table of visits to its subjects, and find the one value that each has of a column."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from outlive.data.columns import as_label, find_column, listed, refuse, to_groups
from outlive.data.read import DataSource, as_frame
from outlive.errors import DataError
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class Linked:
    """Visits, and the `owner` of each among `ids`. `table`, if any, has a row for each of `ids`.

    The visits are the `rows` of `frame`, or else all of it.
    """

    frame: pd.DataFrame
    owner: IntArray
    ids: pd.Index
    table: pd.DataFrame | None = None
    rows: IntArray | None = None

    @classmethod
    def of(cls, data: DataSource, subject: str, subjects: DataSource | None = None) -> "Linked":
        """Subjects come in the order of their ids, whatever the order of the rows."""
        frame = as_frame(data, numbered=True)
        owner, ids = _identify(frame, subject)
        if subjects is None:
            if not len(frame):
                raise DataError("The table of visits has no rows.")
            return cls(frame, owner, ids)
        table = as_frame(subjects, numbered=True)
        codes, everyone = _identify(table, subject)
        problem = "The table of subjects has more than one row"
        refuse_subjects(everyone, codes[np.bincount(codes)[codes] > 1], problem, "Keep one each.")
        places = everyone.get_indexer(ids)
        if (places < 0).any():  # One file may hold as text the ids that the other holds as numbers.
            by_label = {as_label(one): place for place, one in enumerate(everyone)}
            places = np.array([by_label.get(as_label(one), -1) for one in ids], dtype=np.intp)
        problem = "There are visits, but no row in the table of subjects,"
        refuse_subjects(ids, np.flatnonzero(places < 0), problem, "Add those rows.")
        if not len(table):
            raise DataError("The table of subjects has no rows.")
        return cls(frame, places[owner], everyone, table.iloc[np.argsort(codes)].set_axis(everyone))

    @property
    def attrs(self) -> dict[Any, Any]:
        """The tables' `attrs`, in which `ol.impute` keeps the knots that its tables share."""
        return {**self.frame.attrs, **({} if self.table is None else self.table.attrs)}

    def only(self, rows: BoolArray) -> "Linked":
        """The same subjects, with some of their visits."""
        kept = np.flatnonzero(rows) if self.rows is None else self.rows[rows]
        return self if rows.all() else replace(self, owner=self.owner[rows], rows=kept)

    def complete(self, names: Sequence[str]) -> tuple["Linked", pd.DataFrame]:
        """The subjects who have a value of each of these columns, and those values."""
        values = self.by_subject(list(dict.fromkeys(names)))
        kept = values.notna().all(axis=1).to_numpy()
        if not kept.any():
            raise DataError(f"No subject has a value of each of {listed(values.columns, 12)}.")
        assert self.rows is None
        rows, table = kept[self.owner], None if self.table is None else self.table[kept]
        owner = (kept.cumsum() - 1)[self.owner[rows]]
        return Linked(self.frame[rows], owner, self.ids[kept], table), values[kept]

    def has(self, name: str) -> bool:
        """Whether either table has this column."""
        return has_column(self.frame, name) or self._in_table(name)

    def changes(self, name: str) -> bool:
        """Whether some subject has two values of a column of the visits."""
        return not self._in_table(name) and len(self._collapse(name)[1]) > 0

    def by_subject(self, names: Sequence[str]) -> pd.DataFrame:
        """A row per subject. A value need be on only one of a subject's visits."""
        return pd.DataFrame({name: self._values(name) for name in names}, self.ids, copy=False)

    def by_visit(self, names: Sequence[str], constant: pd.DataFrame | None = None) -> pd.DataFrame:
        """A row per visit: these columns of the visits, and those of a `by_subject` table."""
        repeated = () if constant is None else constant.items()
        columns = {name: column.array.take(self.owner) for name, column in repeated}
        columns |= {name: self._column(name) for name in dict.fromkeys(names)}
        index = self.frame.index if self.rows is None else self.frame.index[self.rows]
        return pd.DataFrame(columns, index, copy=False)

    def _column(self, name: str) -> Any:
        cells = _cells(find_column(self.frame, name))
        return cells if self.rows is None else cells.take(self.rows)

    def _in_table(self, name: str) -> bool:
        return self.table is not None and has_column(self.table, name)

    def _values(self, name: str) -> Any:
        if self.table is None or not self._in_table(name):
            values, changing = self._collapse(name)
            remedy = "The outcome and baseline covariates must have one value for each subject."
            refuse_subjects(self.ids, changing, f"'{name}' changes between visits", remedy)
            return values
        values = _cells(find_column(self.table, name))
        if has_column(self.frame, name):
            both = pd.concat([pd.Series(self._column(name)), pd.Series(values.take(self.owner))])
            here, there = _comparable(_cells(both)).reshape(2, -1)
            problem = f"'{name}' differs between the visits and the table of subjects"
            remedy = "Correct it, or rename one of the two columns."
            refuse_subjects(self.ids, self.owner[_differ(here, there)], problem, remedy)
        return values

    def _collapse(self, name: str) -> tuple[Any, IntArray]:
        """One of each subject's values, and the owners of the visits that have another."""
        cells = self._column(name)
        numbers = _comparable(cells)
        known = np.flatnonzero(~np.isnan(numbers))
        chosen = np.full(len(self.ids), -1)
        chosen[self.owner[known]] = known
        changing = _differ(numbers, numbers[chosen[self.owner]])
        values = pd.api.extensions.take(cells, chosen, allow_fill=True)
        return values, self.owner[changing]


def has_column(frame: pd.DataFrame, name: str) -> bool:
    """Whether `find_column` would find it."""
    try:
        find_column(frame, name)
    except DataError:
        return name in frame.columns
    return True


def refuse_subjects(ids: pd.Index, at_fault: IntArray, problem: str, remedy: str) -> None:
    """Raise if there is any position in `at_fault`, naming the subjects."""
    if len(at_fault):
        places = np.unique(at_fault)
        names = listed(map(as_label, ids[places[:6]]), total=len(places))
        raise DataError(f"{problem} for subject{'s' if len(places) > 1 else ''} {names}. {remedy}")


@contextmanager
def rows_are_subjects() -> Iterator[None]:
    """For checks of a table indexed by id, whose messages would call the ids rows."""
    try:
        yield
    except DataError as error:
        raise DataError(re.sub(r"( in | \(|those )row(s?)\b", r"\1subject\2", str(error))) from None


def _identify(frame: pd.DataFrame, subject: str) -> tuple[IntArray, pd.Index]:
    groups = to_groups(find_column(frame, subject))
    refuse(frame.index, groups.codes < 0, f"'{subject}' is missing", "Every row needs an id.")
    return groups.codes, groups.labels


def _cells(column: pd.Series) -> Any:
    """A column without its index, which is much quicker to work on."""
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _comparable(cells: Any) -> FloatArray:
    """Numbers as they are and anything else as a code; NaN where missing."""
    if cells.dtype.kind in "fiub":
        plain = isinstance(cells, np.ndarray)
        return cells.astype(float) if plain else cells.to_numpy(float, na_value=np.nan)
    codes = pd.factorize(cells)[0]
    return np.where(codes < 0, np.nan, codes)


def _differ(one: FloatArray, other: FloatArray) -> BoolArray:
    """Where both are known and they differ by more than rounding."""
    with np.errstate(invalid="ignore"):
        return np.abs(one - other) > 1e-12 * np.minimum(np.abs(one), np.abs(other))
