"""A file, or a table already in memory, becomes a DataFrame."""

import csv
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from outlive.data.atomic import protect
from outlive.data.columns import FILE_ROW, as_label
from outlive.data.dates import check_order, with_dates
from outlive.errors import DataError

DataSource: TypeAlias = pd.DataFrame | str | os.PathLike[str]

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_FROM_R = (".rds", ".rda", ".rdata")


def read(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    na: Sequence[str | float] | str | float = (),
) -> pd.DataFrame:
    """Read a table from a CSV, TSV, Excel, OpenDocument, Parquet, SPSS, Stata or SAS file.

    The encoding, separator and decimal mark are worked out. Titles, empty rows and padding are
    left out, ids keep their leading zeros, and value labels become levels. The options are for a
    file that can be read in two ways.

    Args:
        path: The file.
        sheet: A workbook's sheet; by default the first that holds a table.
        encoding: Such as "cp1250".
        decimal: The decimal mark, "." or ",".
        dates: "day-first" or "month-first", for dates such as 01/02/2024.
        na: Further values that mean "missing", such as [-99, "unknown"].
    """
    frame = read_numbered(path, sheet=sheet, encoding=encoding, decimal=decimal, dates=dates, na=na)
    frame.index = pd.RangeIndex(len(frame))
    return frame


def read_numbered(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    na: Sequence[str | float] | str | float | None = (),
) -> pd.DataFrame:
    """`read`, indexed by the row numbers that a user sees in the file, for errors to name."""
    from outlive.data.files.typed import codes_in

    check_order(dates)
    if decimal not in (None, ".", ","):
        raise DataError(f"decimal is {decimal!r}: choose '.' or ','.")
    listed = [na] if isinstance(na, str | int | float) else na or ()
    missing = [as_label(value).strip() for value in listed]
    try:
        frame = _table(Path(path).expanduser(), sheet, encoding, decimal, missing)
        if not len(frame):
            raise DataError("it has no rows below its column names.")
        frame.index.name = FILE_ROW
        if codes := codes_in(missing):
            for place, (_, column) in enumerate(frame.items()):
                if column.dtype.kind in "iuf":
                    frame.isetitem(place, column.mask(column.isin(codes)))
        return with_dates(frame, dates)
    except FileNotFoundError:
        raise DataError(f"There is no file at '{path}'.") from None
    except (OSError, csv.Error, DataError) as error:
        reason = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise DataError(f"Cannot read '{path}': {reason}.") from None


def as_frame(data: DataSource, *, numbered: bool = False) -> pd.DataFrame:
    """The table itself, or the one in the file, which is indexed as `read_numbered` if asked."""
    source: Any = data
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, str | os.PathLike):
        return read_numbered(source) if numbered else read(source)
    raise DataError(f"The data must be a DataFrame or a file's path, not {type(data).__name__}.")


def _table(
    path: Path, sheet: str | None, encoding: str | None, decimal: str | None, na: list[str]
) -> pd.DataFrame:
    from outlive.data.files import tidy, typed

    with path.open("rb") as file:
        start, suffix = file.read(4), path.suffix.casefold()
    protect(path)
    if not start:
        raise DataError("it is empty.")
    if suffix in (*_FROM_R, ".zip"):
        raise DataError(f"{suffix} files are not read. Save the table as CSV or Parquet.")
    if start in _WORKBOOK_STARTS:
        from outlive.data.files.spreadsheet import read_spreadsheet

        return tidy.typed_table(read_spreadsheet(path, sheet), decimal, na)
    if sheet is not None:
        raise DataError(f"it is not a workbook, so it has no sheet '{sheet}'.")
    if suffix in typed.STATISTICAL_READERS:
        frame = typed.read_statistical(path, encoding, na)
    elif suffix in (".parquet", ".pq"):
        frame = typed.read_parquet(path, na)
    else:
        from outlive.data.files.delimited import read_delimited

        return tidy.typed_table(read_delimited(path, encoding), decimal, na)
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    return frame
