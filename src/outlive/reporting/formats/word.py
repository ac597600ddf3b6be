"""Word tables with a journal's three rules."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import docx
import numpy as np
from docx.enum.section import WD_ORIENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Cm, Emu, Pt

from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray
from outlive.reporting.formats.cells import printable
from outlive.results.table import Table

MOST_ROWS, MOST_COLUMNS = 5000, 63
_UPRIGHT_DIGITS = 96
"""How many digits of 9-point Arial fit between the margins of an upright page."""
_PADDING, _LONGEST_LINE, _BOLD = 2.5, 45, 1.1
_IN_BRACKETS = re.compile(r"\((?:n = [\d,]+|[-+\d.,]+ to [-+\d.,]+)\)")
_BREAK = re.compile(r"[ \n]|(?<=[a-z]-)(?=[a-z])")


def write(tables: Sequence[Table], path: Path) -> None:
    """Numbered tables with their notes, on pages turned sideways if one is wide."""
    for table in tables:
        if len(table.frame) > MOST_ROWS or len(table.numeric()) > MOST_COLUMNS:
            raise DataError(
                f"'{table.title}' is too large for Word, which takes {MOST_ROWS:,} rows and "
                f"{MOST_COLUMNS} columns: export it to Excel or CSV."
            )
    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    normal: Any = document.styles["Normal"]
    normal.font.name, normal.font.size = "Arial", Pt(9)
    normal.paragraph_format.space_before = normal.paragraph_format.space_after = Pt(2)
    page, short, long = document.sections[0], Cm(21), Cm(29.7)
    page.page_width, page.page_height = short, long
    page.left_margin = page.right_margin = Cm(2)
    if any(_widths(table)[0].sum() > _UPRIGHT_DIGITS for table in tables):
        page.orientation, page.page_width, page.page_height = WD_ORIENT.LANDSCAPE, long, short
    for number, table in enumerate(tables, 1):
        caption = document.add_paragraph()
        caption.add_run(f"Table {number}. ").bold = True
        caption.add_run(printable(table.title))
        caption.paragraph_format.keep_with_next = True
        caption.paragraph_format.space_before, caption.paragraph_format.space_after = Pt(14), Pt(5)
        _add_table(document, table, page.page_width - Cm(4))
        document.add_paragraph().add_run(printable(table.note)).font.size = Pt(8)
    document.save(str(path))


def _widths(table: Table) -> FloatArray:
    """In digits: what each column needs for its longest word, and wants for its longest line."""
    widths = []
    for name, column in table.formatted().items():
        title, cells = _tied(name), list(map(_tied, column))
        heading = [_BOLD * _length(word) for word in _BREAK.split(title)]
        words = [_length(word) for cell in cells for word in _BREAK.split(cell)]
        wanted = max([_BOLD * _length(title), *map(_length, cells)])
        widths.append([max([0, *heading, *words]), wanted])
    return _PADDING + np.minimum(np.reshape(widths, (-1, 2)).T, _LONGEST_LINE)


def _tied(text: object) -> str:
    """With spaces that do not break inside an interval."""
    return _IN_BRACKETS.sub(lambda found: found[0].replace(" ", "\xa0"), printable(text))


def _length(text: str) -> float:
    return len(text) + 0.35 * sum(letter.isupper() or letter in "mw%" for letter in text)


def _shares(table: Table, room: float) -> FloatArray:
    """Text that can wrap gives way first, so that no number or heading breaks inside a word."""
    needed, wanted = _widths(table)
    widths = needed + (wanted - needed) * np.clip(
        (room - needed.sum()) / max((wanted - needed).sum(), 1), 0, 1
    )
    return widths / widths.sum()


def _add_table(document: Any, table: Table, width: int) -> None:
    cells, numeric = table.grouped(), table.numeric()
    shares = _shares(table, _UPRIGHT_DIGITS * width / Cm(17))
    grid = document.add_table(0, len(shares))
    grid.autofit = False
    for column, share in zip(grid.columns, shares):
        column.width = Emu(int(width * share))
    for place, values in enumerate([cells.columns, *cells.to_numpy()]):
        row, last = grid.add_row(), place == len(cells)
        if place == 0:
            row._tr.get_or_add_trPr().append(_element("tblHeader"))
        sides = ["top", "bottom"] if place == 0 else ["bottom"] if last else []
        rules = "".join(f'<w:{side} w:val="single" w:sz="8" w:color="000000"/>' for side in sides)
        for cell, value, right in zip(row.cells, values, numeric):
            paragraph = cell.paragraphs[0]
            run = paragraph.add_run(_tied(value))
            if place == 0:
                run.bold = True
            if right:
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
            if len(cells) < 25:
                paragraph.paragraph_format.keep_with_next = True
            if rules:
                cell._tc.get_or_add_tcPr().append(_element("tcBorders", rules))


def _element(name: str, content: str = "") -> Any:
    """python-docx has no call for borders or for a heading row."""
    return parse_xml(f"<w:{name} {nsdecls('w')}>{content}</w:{name}>")
