"""What a formula needs from a table, and where that is missing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from outlive.data.columns import find_column, is_plain
from outlive.data.formula import RightSide, right_side, split
from outlive.data.outcome import LeftSide, Outcome
from outlive.numerics.arrays import BoolArray

_CELLS_A_FETCH = 10_000
"""pandas takes about as long to fetch one column as to copy this many cells."""


@dataclass(frozen=True)
class Needs:
    """A formula's two sides, with the outcome of every row, complete or not."""

    frame: pd.DataFrame
    left: LeftSide
    right: RightSide
    outcome: Outcome
    outcome_missing: dict[str, BoolArray]

    @classmethod
    def of(
        cls, formula: str, frame: pd.DataFrame, named: Sequence[str], causes: Sequence[Any] | None
    ) -> "Needs":
        """A dot in the formula stands for the columns that are neither outcome nor `named`."""
        left_text, right_text = split(formula)
        left = LeftSide.parse(left_text)
        labels = frame.columns.tolist()
        taken = {
            n if n in labels else find_column(frame, n).name for n in (*left.variables, *named)
        }
        right = right_side(right_text, [str(name) for name in labels if name not in taken])
        return cls(frame, left, right, *left.read(frame, causes))

    @cached_property
    def columns(self) -> dict[str, Any]:
        """Each covariate, as an array if it is plainly numeric. pandas is slow to fetch one."""
        frame, wanted = self.frame, self.right.variables
        whole = {}
        if frame.size < _CELLS_A_FETCH * len(wanted) and all(map(is_plain, set(frame.dtypes))):
            arrays = dict(zip(frame.columns.tolist(), frame.to_numpy(dtype=float).T))
            whole = arrays if len(arrays) == frame.shape[1] else {}
        found = {
            name: whole[name] if name in whole else find_column(frame, name) for name in wanted
        }
        return {name: np.asarray(c) if is_plain(c.dtype) else c for name, c in found.items()}

    def missing(self, others: Sequence[str] = ()) -> dict[str, BoolArray]:
        """Where each part of the outcome, each covariate and each of `others` is missing."""
        missing = dict(self.outcome_missing)
        columns = self.columns | {name: find_column(self.frame, name) for name in others}
        for name, column in columns.items():
            plain = isinstance(column, np.ndarray)
            missing.setdefault(name, np.isnan(column) if plain else np.asarray(column.array.isna()))
        return missing


def count_missing(missing: dict[str, BoolArray]) -> dict[str, int]:
    """The incomplete columns, worst first."""
    counts = {name: int(rows.sum()) for name, rows in missing.items() if rows.any()}
    return dict(sorted(counts.items(), key=lambda item: -item[1]))
