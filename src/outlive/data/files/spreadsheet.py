"""Excel and OpenDocument workbooks."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from outlive.data.columns import as_label, match_label, quoted
from outlive.data.files.layout import (
    HEAD_ROWS,
    Cells,
    Row,
    filled,
    find_header,
    is_value,
    row_numbers,
    without_notes,
)
from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray


def read_spreadsheet(path: Path, sheet: str | None) -> Cells:
    """The cells of the named sheet, or of the first visible one that holds a table."""
    try:
        with path.open("rb") as file:
            rows = _sheet_rows(
                CalamineWorkbook.from_filelike(file), sheet, path.suffix.casefold() != ".ods"
            )
    except CalamineError as error:
        raise DataError(
            f"it is damaged or has a password ({error}). Open it and save it again."
        ) from None
    header = find_header(rows[:HEAD_ROWS])
    body = without_notes(rows[header + 1 :], len(filled(rows[header])))
    columns = [_split(column[1:]) for column in zip(rows[header], *body)]
    return Cells(
        names=[as_label(name) for name in rows[header]],
        text=[text for text, _ in columns],
        rows=row_numbers(header, len(body)),
        numbers={k: numbers for k, (_, numbers) in enumerate(columns) if numbers is not None},
    )


def _sheet_rows(book: Any, sheet: str | None, knows_merges: bool) -> list[Row]:
    def rows_of(name: str) -> list[Row]:
        found = book.get_sheet_by_name(name, load_merged_cells=knows_merges)
        rows = found.to_python(skip_empty_area=False)
        # A value merged down a column, such as a patient's id, belongs to each of those rows.
        for (top, left), (bottom, right) in found.merged_cell_ranges if knows_merges else ():
            if left == right and top < len(rows) and left < len(rows[top]):
                for row in rows[top + 1 : bottom + 1]:
                    row[left] = rows[top][left]
        return rows

    if sheet is not None:
        place = match_label(str(sheet), book.sheet_names)
        if place < 0:
            raise DataError(f"it has no sheet '{sheet}', only {quoted(book.sheet_names, 20)}.")
        return rows_of(book.sheet_names[place])
    fallback: list[Row] = []
    for about in book.sheets_metadata:
        if about.visible == SheetVisibleEnum.Visible:
            rows = rows_of(about.name)
            if _holds_table(rows[:HEAD_ROWS]):
                return rows
            fallback = max(fallback, rows, key=lambda found: sum(map(len, found)))
    return fallback


def _holds_table(head: list[Row]) -> bool:
    """Whether a sheet has several named columns, one of them mostly values, unlike notes."""
    try:
        header = find_header(head)
    except DataError:
        return False
    columns = map(filled, zip(*head[header + 1 :]))
    of_values = any(2 * sum(map(is_value, column)) > max(len(column), 2) for column in columns)
    return of_values and len(filled(head[header])) > 1


def _split(cells: Sequence[Any]) -> tuple[pa.Array, FloatArray | None]:
    """A column's text, and the cells that are stored as numbers, if it has any."""
    kinds = set(map(type, cells))
    if kinds <= {float, int}:
        return pa.nulls(len(cells), pa.string()), np.array(cells, dtype=float)
    if timedelta in kinds:  # A duration is stored in days.
        cells = [c / timedelta(days=1) if isinstance(c, timedelta) else c for c in cells]
    stored = [type(cell) in (float, int) for cell in cells]
    text = pa.array([None if n else str(cell) for cell, n in zip(cells, stored)], pa.string())
    if not any(stored):
        return text, None
    return text, np.array([cell if n else np.nan for cell, n in zip(cells, stored)], dtype=float)
