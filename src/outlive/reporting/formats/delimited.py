"""CSV, with unrounded numbers."""

import codecs
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv

from outlive.results.table import Table

_FORMULA = r"^([=@\t\r]|[+-].)"
_NUMBER = r"^[+-][0-9.]+([eE][+-]?[0-9]+)?%?$"


def write(tables: Sequence[Table], path: Path) -> None:
    """A CSV file holds one table."""
    (table,) = tables
    with path.open("wb") as file:
        write_csv(table.flat(), file, mark_encoding=True)


def write_csv(frame: pd.DataFrame, file: BinaryIO, mark_encoding: bool = False) -> None:
    """Excel reads UTF-8 only after a byte-order mark, so text beyond ASCII can be given one."""
    names = _inert(pd.Series([str(name) for name in frame.columns]))
    columns = [
        pa.array(column, from_pandas=True) if column.dtype.kind in "biuf" else _inert(column)
        for _, column in frame.items()
    ]
    texts = [one for one in (names, *columns) if one.type == pa.large_string()]
    if mark_encoding and not all(compute.string_is_ascii(t).false_count == 0 for t in texts):
        file.write(codecs.BOM_UTF8)
    csv.write_csv(pa.table(columns, names.to_pylist()), file)


def _inert(column: pd.Series) -> pa.Array:
    """Text, with an apostrophe before what a spreadsheet would run as a formula."""
    text = pa.array(column.astype("string"), pa.large_string())
    if isinstance(text, pa.ChunkedArray):
        text = text.combine_chunks()
    runs = compute.and_not(*(compute.match_substring_regex(text, p) for p in (_FORMULA, _NUMBER)))
    return compute.if_else(runs, compute.utf8_replace_slice(text, 0, 0, "'"), text)
