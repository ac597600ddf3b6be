"""Excel sheets whose numbers are unrounded, and shown as the report shows them."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Alignment, Border, Font, Side
from openpyxl.utils import get_column_letter

from outlive.errors import DataError
from outlive.reporting.formats.cells import one_line, printable
from outlive.results.table import Table, format_value

_NOTES = ["sheet", "title", "note"]
MOST_ROWS = 1_048_575
_STYLED_ROWS = 2000  # A longer table is data, not a page: it gets no format for each cell.


def write(tables: Sequence[Table], path: Path) -> None:
    """A sheet for each table, headed by its first row, and a last one of titles and notes."""
    if (n := max(len(table.frame) for table in tables)) > MOST_ROWS:
        raise DataError(f"An Excel sheet holds {MOST_ROWS:,} rows, not {n:,}: write CSV instead.")
    book = Workbook(write_only=True)
    book.properties.creator = None
    for number, table in enumerate(tables, 1):
        name = one_line(re.sub(r"[\\/*?:\[\]']", " ", table.title)) or "Table"
        _fill(book.create_sheet((f"{number} {name}" if len(tables) > 1 else name)[:31]), table)
    if len(tables) > 1 or any(table.note for table in tables):
        notes = [(sheet.title, one.title, one.note) for sheet, one in zip(book.worksheets, tables)]
        _fill(book.create_sheet("Notes"), Table(pd.DataFrame(notes, None, _NOTES), "Notes"))
    book.save(path)


def _fill(sheet: Any, table: Table) -> None:
    shown, numeric = (
        replace(table, frame=table.frame.iloc[:_STYLED_ROWS]).formatted(),
        table.numeric(),
    )
    # Without an indent, 22 beside "3%" would read as 223%.
    alignments = [
        Alignment("right" if right else "left", indent=int(before > right))
        for before, right in pairwise([False, *numeric])
    ]
    heading = [_text(sheet, name) for name in shown.columns]
    for place, (cell, (name, column)) in enumerate(zip(heading, shown.items())):
        width = 4 + min(60, max(map(len, [str(name), *column])))
        sheet.column_dimensions[get_column_letter(place + 1)].width = max(width, 11)
        cell.font, cell.border = Font("Calibri", 11, bold=True), Border(bottom=Side("thin"))
        cell.alignment = alignments[place]
    sheet.sheet_properties.pageSetUpPr.fitToPage, sheet.page_setup.fitToHeight = True, 0
    sheet.freeze_panes = "A2"
    sheet.append(heading)
    rows = table.flat().itertuples(index=False, name=None)
    if len(table.frame) > _STYLED_ROWS:
        for row in rows:
            sheet.append([_value(sheet, value) for value in row])
    else:
        for row, texts in zip(rows, shown.to_numpy()):
            sheet.append([_styled(sheet, *parts) for parts in zip(row, texts, alignments)])


def _text(sheet: Any, text: object) -> Any:
    cell = WriteOnlyCell(sheet, printable(text))
    if cell.data_type != "s":  # openpyxl takes "=1+1" for a formula, and "#N/A" for an error.
        cell.data_type, cell.quotePrefix = "s", True
    return cell


def _value(sheet: Any, value: Any) -> Any:
    if pd.api.types.is_integer(value) and abs(value) >= 10**15:
        return _text(sheet, value)  # Excel would round a long id.
    if pd.api.types.is_integer(value) or (pd.api.types.is_float(value) and math.isfinite(value)):
        return value
    return _text(sheet, text) if (text := format_value(value)) else None


def _styled(sheet: Any, value: Any, text: str, alignment: Alignment) -> Any:
    content = _value(sheet, value)
    if content is None:
        return None
    cell = WriteOnlyCell(sheet, value) if content is value else content
    cell.alignment = alignment
    if cell is content:
        return cell
    decimals = re.search(r"\.\d+", text)
    digits = ("#,##0" if "," in text else "0") + re.sub(r"\d", "0", decimals[0] if decimals else "")
    ending = "%" if text.endswith("%") else "E+00" if "e" in text else ""
    cell.number_format = "0.0E+00" if text.startswith("<") else digits + ending
    return cell
