"""Find the table among the rows of a sheet or text file: below titles, above notes and totals."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray, IntArray

HEAD_ROWS = 200
"""The column names are looked for in this many rows."""

_VALUE = re.compile(r"[-+]?[.,]?\d[\d.,/: ]*([eE][-+]?\d+)?|\d{4}-\d\d?-\d\d?.*")

Row = Sequence[Any]


@dataclass(frozen=True)
class Cells:
    """A table before its columns have types. `rows` are the row numbers that a user sees.

    Cells that the file itself stores as numbers are in `numbers`, by column, and not in `text`.
    """

    names: list[str]
    text: list[pa.Array]
    rows: IntArray
    delimiter: str | None = None
    numbers: dict[int, FloatArray] = field(default_factory=dict)


def filled(row: Row) -> list[Any]:
    """The cells that hold something."""
    return [cell for cell in row if not isinstance(cell, str) or cell.strip()]


def is_value(cell: Any) -> bool:
    """Whether a cell is a number or a date, which a column's name rarely is."""
    if isinstance(cell, str):
        return bool(_VALUE.fullmatch(cell.strip()))
    return isinstance(cell, int | float | date)


def find_header(head: Sequence[Row]) -> int:
    """Which row holds the column names: the fullest one above the first full row of values."""
    rows = {place: cells for place, row in enumerate(head) if (cells := filled(row))}
    if not rows:
        raise DataError("it is empty.")
    usual = statistics.median_high(map(len, rows.values()))
    values = {place: sum(map(is_value, cells)) for place, cells in rows.items()}
    first = next((k for k, cells in rows.items() if values[k] and len(cells) >= usual), len(head))
    # A row of group names repeats itself, so count the distinct cells.
    widths = {k: len(set(cells)) for k, cells in rows.items() if k < first and not values[k]}
    widths = widths or {k: len(set(cells)) for k, cells in rows.items() if k < first}
    widest = max(widths.values(), default=0)
    if first in rows and 2 * widest <= len(rows[first]) and not 0 < widest == usual - 1:
        if 2 * values[first] < len(rows[first]) or _values_follow(rows, values, first):
            return first
        raise DataError(
            f"it has no column names: row {first + 1} already holds values. Add a row of names "
            "above it."
        )
    tied = [place for place, width in widths.items() if width == widest]
    after_gap = [place for place in tied if place - 1 not in rows and first in rows]
    return (after_gap or tied[:1])[-1]


def _values_follow(rows: dict[int, list[Any]], values: dict[int, int], first: int) -> bool:
    """Whether a row with years or visit numbers for names still has fewer values than the rest."""
    later = [values[place] for place in rows if place > first]
    return bool(later) and values[first] < min(later)


def without_notes(body: list[Row], width: int) -> list[Row]:
    """The rows above any closing notes, such as "(76 rows affected)"."""
    end = len(body)
    while end and _is_note(filled(body[end - 1]), width):
        end -= 1
    return body[:end]


def _is_note(cells: list[Any], width: int) -> bool:
    if len(cells) != 1 or width < 3:
        return not cells
    return isinstance(cells[0], str) and bool(re.search(r"[^\W\d] \w|^\W+$", cells[0].strip()))


def row_numbers(header: int, count: int) -> IntArray:
    """The rows below the header, counted from 1 as a spreadsheet counts them."""
    return np.arange(header + 2, header + 2 + count)
