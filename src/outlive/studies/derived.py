"""Rows and columns that a study picks or computes before its analysis."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from outlive.data.expression import parse, require_allowed
from outlive.errors import DataError


def derived(frame: pd.DataFrame, columns: Mapping[str, str], where: str | None) -> pd.DataFrame:
    """The rows that meet `where`, with `columns` computed in order as a formula's pieces are."""
    if where is not None:
        met = require_allowed(parse(where)).evaluate(frame, {}, numbers=True)
        if not np.isin(np.nan_to_num(met), (0, 1)).all() or not (met == 1).any():
            raise DataError(f"where is '{where}': give a condition that some rows meet.")
        frame = frame[met == 1]
    for name, text in columns.items():
        values = require_allowed(parse(text)).evaluate(frame, {})
        if np.ndim(values) != 1:
            raise DataError(f"'{name} = {text}' must give one number or label for each row.")
        frame = frame.assign(**{name: values})
    return frame
