"""A saved model and a file of new patients become a file of predictions."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from outlive import scores
from outlive.data.atomic import atomic_path
from outlive.data.columns import find_column, listed
from outlive.errors import DataError
from outlive.reporting.export import write_tables
from outlive.results.table import Table
from outlive.workflow.prediction import MISSING_COLUMN, Request, prediction_table
from outlive.workflow.storage import load

SUFFIXES = (".csv", ".xlsx", ".json")
_ROWS_ON_A_TERMINAL = 200
_ROWS_AT_ONCE = 50_000


def open_model(path: Path) -> Any:
    """The model in a file, or the published score of that name."""
    name = str(path).upper().replace("-", "_")
    if not path.exists() and name.isupper() and name in dir(scores):
        return getattr(scores, name)
    return load(path)


def predictions(
    model: Any, new: pd.DataFrame, request: Request, keep: list[str], whole: pd.Index | None = None
) -> Table:
    """A row per patient, led by the `keep` columns of `new` or else by the patient's number.

    If `new` is only part of a file, `whole` is that file's index, in which patients are numbered.
    """
    kept = [find_column(new, name) for name in dict.fromkeys(keep)]
    frame = prediction_table(model, new, request)
    label, subject = frame.attrs["label"], frame.index.name
    if request.landmark is None:
        first = [column.reset_index(drop=True) for column in kept]
        places = np.arange(len(new)) if whole is None else whole.get_indexer(new.index)
        first = first or [pd.Series(places + 1, name="row")]
    elif {column.name for column in kept} - {subject}:
        raise DataError(f"A joint model gives a row for each '{subject}': leave out --keep.")
    else:
        first = [pd.Series(frame.index)]
    if clash := [column.name for column in first if column.name in frame]:
        raise DataError(f"The predictions have a column '{clash[0]}' of their own: rename yours.")
    limits = any(name.endswith("_lower") for name in frame.columns)
    note = f"{label}." + (f" {request.level * 100:g}% intervals." if limits else "")
    note = " ".join([note, *_empty_cells(frame)])
    rows = new.index if whole is None else whole
    if not kept and request.landmark is None and rows[-1] - rows[0] >= len(rows):
        note += " Empty rows of the file are left out, and not counted: match patients by --keep."
    formats = {name: ".3f" for name, column in frame.items() if column.dtype.kind == "f"}
    joined = pd.concat([*first, frame.reset_index(drop=True)], axis=1)
    return Table(joined, model.title, note, formats | {str(one.name): ".12g" for one in first})


def _empty_cells(frame: pd.DataFrame) -> Iterator[str]:
    """A sentence for each reason that a prediction is empty."""
    lacking = frame.get(MISSING_COLUMN, pd.Series(index=frame.index, dtype=object))
    if count := lacking.count():
        names = lacking.value_counts().index.str.split(", ").to_series().explode().unique()
        yield (
            f"No prediction for {count:,} of {len(frame):,} patients, for lack of "
            f"{listed(names, 12)}: see the column '{MISSING_COLUMN}'."
        )
    estimates = frame.filter(regex=f"^(?!{MISSING_COLUMN}$|.*_(lower|upper)$)")
    if count := estimates.isna().any(axis=1).sum() - count:
        yield (
            f"For {count:,} of {len(frame):,} patients a prediction is empty, as too few like "
            "them were followed that long."
        )


def write_predictions(table: Table, path: Path) -> Path:
    """As CSV, Excel or JSON, by the end of the name."""
    if path.suffix.lower() != ".json":
        return write_tables([table], path)
    with atomic_path(path) as draft, draft.open("w", encoding="utf-8") as file:
        write_json(table, file)
    return path


def suits_a_terminal(table: Table) -> bool:
    """Whether someone will read the output. A pipe, or many patients, get CSV."""
    return sys.stdout.isatty() and len(table.frame) <= _ROWS_ON_A_TERMINAL


def write_json(table: Table, file: TextIO) -> None:
    """An object with `model`, `note` and a list of `predictions`, written a part at a time."""
    head = json.dumps({"model": table.title, "note": table.note})
    file.write(f'{head[:-1]}, "predictions": [')
    for start in range(0, len(table.frame), _ROWS_AT_ONCE):
        rows = table.frame.iloc[start : start + _ROWS_AT_ONCE]
        records = rows.to_json(orient="records", double_precision=15, date_format="iso")
        file.write("," * bool(start) + records[1:-1])
    file.write("]}\n")
