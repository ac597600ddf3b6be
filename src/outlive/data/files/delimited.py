"""CSV, TSV and their kin, in any encoding and dialect."""

import csv
import io
import re
from collections import Counter
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from outlive.data.columns import listed
from outlive.data.files.layout import (
    HEAD_ROWS,
    Cells,
    Row,
    filled,
    find_header,
    row_numbers,
    without_notes,
)
from outlive.errors import DataError

_DELIMITERS = "\t;|,"
"""The comma is last: where it ties with another, it is a decimal mark."""
_SNIFFED_CHARACTERS, _SNIFFED_LINES = 20_000, 50
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp932", "cp949"),
    *(f"cp{page}" for page in range(1250, 1257)),
)
"""Not Chinese: among thousands of digits, a Western file's few accents pass for it."""


def read_delimited(path: Path, encoding: str | None) -> Cells:
    """The cells of a text file, which may be compressed with gzip or bzip2."""
    with pa.input_stream(str(path)) as stream:
        raw = _as_utf8(stream.read(), encoding)
    delimiter = _delimiter(raw)
    head = _records(raw, delimiter, HEAD_ROWS)
    header = find_header(head)
    names = list(head[header])
    text = _regular_columns(raw, delimiter, head[: header + 1])
    if text is None:
        text = _ragged_columns(_records(raw, delimiter), header)
    rows = row_numbers(header, len(text[0]))
    if b'"' in raw:
        _refuse_swallowed_rows(text, header, delimiter)
    return Cells(names, text, rows, delimiter)


def _as_utf8(raw: bytes, encoding: str | None) -> bytes:
    if encoding is None:
        import chardet

        found = chardet.detect(raw, max_bytes=len(raw) or 1, include_encodings=_ENCODINGS)
        if (encoding := found["encoding"]) is None:
            raise DataError("it is not a text file. Save the table as CSV or Excel.")
    try:
        # Fixed-width exports pad their cells with NULs.
        return raw.decode(encoding).removeprefix("\ufeff").replace("\0", "").encode()
    except LookupError:
        raise DataError(f"there is no encoding called '{encoding}'.") from None
    except UnicodeError:
        raise DataError(
            f"it is not text in the {encoding} encoding. Name its encoding with encoding= "
            "(--encoding on the command line), or save it as CSV in UTF-8."
        ) from None


def _delimiter(raw: bytes) -> str:
    lines = raw[:_SNIFFED_CHARACTERS].decode(errors="ignore").splitlines()
    start = "\n".join(lines[:_SNIFFED_LINES])
    marks = [mark for mark in _DELIMITERS if mark in start] or [","]
    if len(marks) == 1:
        return marks[0]
    import clevercsv

    dialect = clevercsv.Sniffer().sniff(start, delimiters=marks)
    return (dialect and dialect.delimiter) or marks[0]


def _records(raw: bytes, delimiter: str, most: int | None = None) -> list[Row]:
    lines = io.TextIOWrapper(io.BytesIO(raw), "utf-8", newline="")
    return list(islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), most))


def _regular_columns(raw: bytes, delimiter: str, above: list[Row]) -> list[pa.Array] | None:
    """The columns, at Arrow's speed, if every row has as many cells as the header."""
    if any(
        f'{delimiter}{padding}"'.encode() in raw[:_SNIFFED_CHARACTERS] for padding in (" ", "  ")
    ):
        return None
    names = [str(place) for place in range(len(above[-1]))]
    lines_above = len(above) + sum(len(re.findall("\r\n?|\n", "".join(row))) for row in above)
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(raw),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=lines_above),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=b'"' in raw, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    last = [list(row.values()) for row in table.slice(max(len(table) - 50, 0)).to_pylist()]
    notes = len(last) - len(without_notes(list(last), len(names)))
    return [column.combine_chunks() for column in table.slice(0, len(table) - notes).columns]


def _ragged_columns(records: list[Row], header: int) -> list[pa.Array]:
    """The columns, if the rows that differ in length differ only by empty cells."""
    width = len(records[header])
    named = max(place for place, name in enumerate(records[header], 1) if name.strip())
    body = without_notes(records[header + 1 :], width)
    uneven = {
        number: len(row)
        for number, row in enumerate(body, header + 2)
        if len(row) != width and filled(row[width:] if len(row) >= named else row)
    }
    if uneven:
        count = Counter(uneven.values()).most_common(1)[0][0]
        rows = [number for number, length in uneven.items() if length == count]
        raise DataError(
            f"the header (row {header + 1}) has {width} cells, but there are {count} in "
            f"row{'s' * (len(rows) > 1)} {listed(rows)}. Give every row one cell for each column, "
            "and put a value that holds the separator in quotes."
        )
    columns = islice(zip_longest(records[header], *body, fillvalue=""), width)
    return [pa.array(column[1:], pa.string()) for column in columns]


def _refuse_swallowed_rows(text: list[pa.Array], header: int, delimiter: str) -> None:
    """A quote that is never closed turns the rows after it into one cell, without any error."""
    whole_row = rf"[\r\n]([^\r\n{delimiter}]*[{delimiter}]){{{min(len(text) - 1, 100)}}}"
    swallowed = pc.match_substring_regex(text[-1], whole_row).to_numpy(zero_copy_only=False)
    if len(text) > 2 and swallowed.any():
        raise DataError(
            f'a quote (") in row {header + 2 + np.argmax(swallowed)} is not closed, so the rows '
            "after it would be lost. Close it or remove it."
        )
