"""Dates as people write them, and the time between two of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from outlive.data.columns import as_label, name_rows, quoted
from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray

ORDERS = ("day-first", "month-first")
DAYS_IN = {"days": 1.0, "months": 365.25 / 12, "years": 365.25}

_CLOCK = r"((?:[ T:]+\d\d?:\d\d.*)?)"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_YEAR_FIRST = rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?{_CLOCK}|(?:19|20)\d{{6}}"
_YEAR_LAST = rf"^(\d\d?)[-/.](\d\d?)[-/.](\d{{4}}|\d\d){_CLOCK}$"
_DAY_MONTH_NAME = rf"^(\d\d?)[-/. ]*({_MONTH})[-/, ]*(\d{{4}}|\d\d){_CLOCK}$"
_MONTH_NAME_DAY = rf"^({_MONTH})[-/ ]*(\d\d?)[-/, ]+(\d{{4}}|\d\d){_CLOCK}$"
_OPTION = (
    "dates='day-first' or dates='month-first', in ol.read() or days() (--dates on the command line)"
)


def elapsed(unit: str, start: Any, end: Any = None, dates: str | None = None) -> FloatArray:
    """The `days`, `months` or `years` from one date to another, or in a column of durations."""
    check_order(dates)
    if end is None and getattr(start, "dtype", np.dtype(object)).kind == "m":
        return start.to_numpy() / np.timedelta64(1, "D") / DAYS_IN[unit]
    columns = [side for side in (start, end) if isinstance(side, pd.Series)]
    if not columns or not all(isinstance(side, pd.Series | str) for side in (start, end)):
        raise DataError(f"write {unit}(start, end), with columns of dates or a date in quotes")
    sides = [
        pd.Series(side, columns[0].index, name=side) if isinstance(side, str) else side
        for side in (start, end)
    ]
    written = [Written.of(side) for side in sides]
    first, last = (one.dates(dates, proven_order(written)) for one in written)
    return (last - first) / np.timedelta64(1, "D") / DAYS_IN[unit]


def with_dates(frame: pd.DataFrame, dates: str | None) -> pd.DataFrame:
    """The table with its text dates parsed. An unclear column stays text until it is used."""
    written = {
        place: Written.of(column)
        for place, (_, column) in enumerate(frame.items())
        if _starts_with_a_date(column)
    }
    order = proven_order(list(written.values()))
    for place, one in written.items():
        try:
            frame.isetitem(place, one.dates(dates, order))
        except DataError:
            if dates is not None and one.order not in (None, dates):
                raise
    return frame


def check_order(dates: str | None) -> None:
    """Refuse a misspelt option."""
    if dates not in (None, *ORDERS):
        raise DataError(f"dates is {dates!r}: choose 'day-first' or 'month-first'.")


def proven_order(columns: Sequence["Written"]) -> str | None:
    """The order that some columns prove, if no other column contradicts it."""
    orders = {column.order for column in columns} - {None}
    return orders.pop() if len(orders) == 1 else None


@dataclass(frozen=True)
class Written:
    """A column of dates, by its distinct values. `parts` splits those such as 01/02/2024."""

    column: pd.Series
    codes: Any
    text: pd.Series
    parts: pd.DataFrame

    @classmethod
    def of(cls, column: pd.Series) -> "Written":
        """Take a column apart, unless it holds real dates already."""
        codes, values = pd.factorize(column[:0] if column.dtype.kind == "M" else column)
        text = pd.Series([as_label(value).strip() for value in values], dtype=object)
        return cls(column, codes, text, text.str.extract(_YEAR_LAST).dropna())

    @property
    def order(self) -> str | None:
        """The order that most of its days above 12 show."""
        day_first, month_first = ((self.parts[k].astype(int) > 12).sum() for k in (0, 1))
        return None if not day_first + month_first else ORDERS[int(month_first > day_first)]

    def dates(self, stated: str | None, elsewhere: str | None) -> Any:
        """The dates, given the order that the user `stated` or that other columns show."""
        if self.column.dtype.kind == "M":
            return _without_zone(self.column)
        order = stated or self.order or elsewhere
        if order is None:
            differ = self.parts[0].astype(int) != self.parts[1].astype(int)
            self._refuse(
                self.parts.index[differ],
                "could be day-first or month-first",
                f"Say which with {_OPTION}.",
            )
        self._refuse_half_converted()
        named = pd.concat(
            [
                self.text.str.extract(_DAY_MONTH_NAME),
                self.text.str.extract(_MONTH_NAME_DAY).rename(columns={0: 1, 1: 0}),
            ]
        ).dropna()
        named[1] = named[1].map(_month_number)
        swapped = {0: 1, 1: 0} if order == "month-first" else {}
        parts = pd.concat([self.parts.rename(columns=swapped), named]).astype(object)
        if stated is None:
            self._refuse(
                parts.index[parts[2].map(len) == 2],
                "has a two-digit year",
                f"Write four digits. If every date is from the last 100 years, give {_OPTION}.",
            )
        standard = self.text.where(self.text.str.fullmatch(_YEAR_FIRST).astype(bool))
        standard[parts.index] = [_iso(*row) for row in parts[[0, 1, 2, 3]].to_numpy()]
        parsed = _parse(standard)
        remedy = "Correct or empty those cells."
        if self.column.dtype.kind in "iuf":
            remedy = "If these numbers count days, as a spreadsheet's do, write end - start."
        kind = f"{order} date" if len(self.parts) and order else "date"
        self._refuse(self.text.index[np.isnat(parsed)], f"is not a {kind}", remedy)
        return np.append(parsed, np.datetime64("NaT"))[self.codes]

    def _refuse_half_converted(self) -> None:
        """A spreadsheet set to the other order swaps the dates it can, and leaves the rest text."""
        converted = self.text.str.extract(r"^\d{4}-\d\d-(\d\d)")[0].dropna().astype(int)
        impossible = self.parts[[0, 1]].astype(int).max(axis=1) > 12
        if len(converted) > 4 and (converted <= 12).all() and impossible.all():
            self._refuse(
                self.parts.index,
                "is text among dates whose days are all 12 or less",
                "A spreadsheet has probably swapped their days and months: export them again.",
            )

    def _refuse(self, values: pd.Index, problem: str, remedy: str) -> None:
        if len(values):
            rows = name_rows(self.column.index, np.isin(self.codes, values))
            raise DataError(
                f"{quoted([self.text[values[0]]])} in column '{self.column.name}' {problem} "
                f"({rows}). {remedy}"
            )


def _starts_with_a_date(column: pd.Series) -> bool:
    first = column.notna().to_numpy().argmax() if column.dtype.kind == "O" and len(column) else None
    if first is None or not isinstance(value := column.iloc[first], str) or value.isdigit():
        return False
    shapes = (_YEAR_FIRST, _YEAR_LAST, _DAY_MONTH_NAME, _MONTH_NAME_DAY)
    return any(re.fullmatch(shape, value) for shape in shapes)


def _month_number(name: str) -> str:
    return str("janfebmaraprmayjunjulaugsepoctnovdec".index(name[:3].casefold()) // 3 + 1)


def _iso(day: str, month: str, year: str, clock: str) -> str:
    this_year = pd.Timestamp.now().year
    full_year = int(year) if len(year) == 4 else this_year - (this_year - int(year)) % 100
    return f"{full_year:04}-{int(month):02}-{int(day):02} {clock.lstrip(' T:')}".strip()


def _parse(standard: pd.Series) -> Any:
    """Year-first text as dates, with or without a time of day; NaT where it is not a date."""
    twelve_hour = standard.astype(str).str.contains("[AaPp][Mm]$", na=False).astype(bool)
    parsed = pd.to_datetime(standard.mask(twelve_hour), format="ISO8601", errors="coerce", utc=True)
    dates = _without_zone(parsed)
    for clock in ("%I:%M %p", "%I:%M:%S %p") if twelve_hour.any() else ():
        timed = pd.to_datetime(standard, format=f"%Y-%m-%d {clock}", errors="coerce")
        dates = np.where(np.isnat(dates), _without_zone(timed), dates)
    return dates


def _without_zone(column: pd.Series) -> Any:
    """Instants in UTC, so that the hour lost to daylight saving is not counted."""
    if getattr(column.dtype, "tz", None) is not None:
        column = column.dt.tz_convert(None)
    return column.astype("datetime64[us]").to_numpy()
