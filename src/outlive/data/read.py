"""A file, or a table already in memory, becomes a DataFrame."""

import os
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from outlive.errors import DataError

DataSource: TypeAlias = pd.DataFrame | str | os.PathLike[str]


def read(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a cohort file."""
    if not Path(path).is_file():
        raise DataError(f"There is no file at '{path}'.")
    return pd.read_csv(path, keep_default_na=False, na_values=["", "NA"])


def as_frame(data: DataSource) -> pd.DataFrame:
    """The table itself, or the one in the file."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, str | os.PathLike):
        return read(data)
    raise DataError(f"The data must be a DataFrame or a file's path, not {type(data).__name__}.")
