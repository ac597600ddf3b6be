"""What a formula needs from a table, and where that is missing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from outlive.data.columns import find_column
from outlive.data.formula import RightSide, right_side, split
from outlive.data.outcome import LeftSide, Outcome
from outlive.numerics.arrays import BoolArray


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
        taken = {find_column(frame, name).name for name in [*left.variables, *named]}
        right = right_side(right_text, [str(name) for name in frame.columns if name not in taken])
        return cls(frame, left, right, *left.read(frame, causes))

    def missing(self, others: Sequence[str] = ()) -> dict[str, BoolArray]:
        """Where each part of the outcome, each covariate and each of `others` is missing."""
        missing = dict(self.outcome_missing)
        for name in [*self.right.variables, *others]:
            missing.setdefault(name, np.asarray(pd.isna(find_column(self.frame, name).array)))
        return missing


def count_missing(missing: dict[str, BoolArray]) -> dict[str, int]:
    """The incomplete columns, worst first."""
    counts = {name: int(rows.sum()) for name, rows in missing.items() if rows.any()}
    return dict(sorted(counts.items(), key=lambda item: -item[1]))
