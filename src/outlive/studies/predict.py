"""A saved model and a file of new patients become a file of predictions."""

import json
import sys
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from outlive import scores
from outlive.data.atomic import atomic_path
from outlive.data.columns import find_column
from outlive.errors import DataError
from outlive.reporting.export import write_tables
from outlive.reporting.formats.delimited import write_csv
from outlive.results.table import Table
from outlive.workflow.prediction import Request, prediction_table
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


def predictions(model: Any, new: pd.DataFrame, request: Request, keep: list[str]) -> Table:
    """A row per patient, led by the `keep` columns of `new` or else by the patient's number."""
    kept = [find_column(new, name) for name in dict.fromkeys(keep)]
    frame = prediction_table(model, new, request)
    label, subject = frame.attrs["label"], frame.index.name
    if request.landmark is None:
        first = [column.reset_index(drop=True) for column in kept]
        first = first or [pd.Series(np.arange(1, len(frame) + 1), name="row")]
    elif {column.name for column in kept} - {subject}:
        raise DataError(f"A joint model gives a row for each '{subject}': leave out --keep.")
    else:
        first = [pd.Series(frame.index)]
    if clash := [column.name for column in first if column.name in frame]:
        raise DataError(f"The predictions have a column '{clash[0]}' of their own: rename yours.")
    limits = any(name.endswith("_lower") for name in frame.columns)
    note = f"{label}." + (f" {request.level * 100:g}% intervals." if limits else "")
    formats = {name: ".3f" for name, column in frame.items() if column.dtype.kind == "f"}
    whole = pd.concat([*first, frame.reset_index(drop=True)], axis=1)
    return Table(whole, model.title, note, formats | {str(one.name): ".12g" for one in first})


def write_predictions(table: Table, path: Path) -> Path:
    """As CSV, Excel or JSON, by the end of the name."""
    if path.suffix.lower() != ".json":
        return write_tables([table], path)
    with atomic_path(path) as draft, draft.open("w", encoding="utf-8") as file:
        write_json(table, file)
    return path


def show_predictions(table: Table) -> None:
    """A table for a reader at a terminal, and CSV for a pipe or for many patients."""
    if sys.stdout.isatty() and len(table.frame) <= _ROWS_ON_A_TERMINAL:
        print(table)
    else:
        sys.stdout.flush()
        write_csv(table.frame, sys.stdout.buffer)
        sys.stdout.flush()
        print(f"{table.title}. {table.note}", file=sys.stderr)


def write_json(table: Table, file: TextIO) -> None:
    """An object with `model`, `note` and a list of `predictions`, written a part at a time."""
    head = json.dumps({"model": table.title, "note": table.note})
    file.write(f'{head[:-1]}, "predictions": [')
    for start in range(0, len(table.frame), _ROWS_AT_ONCE):
        rows = table.frame.iloc[start : start + _ROWS_AT_ONCE]
        records = rows.to_json(orient="records", double_precision=15, date_format="iso")
        file.write("," * bool(start) + records[1:-1])
    file.write("]}\n")
