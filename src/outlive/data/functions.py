"""Everything that a formula may call. Nothing outside these tables can run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from outlive.data.bases import State, b_spline, natural_spline, polynomial
from outlive.data.columns import Groups, as_label, match_label, quoted, to_groups
from outlive.data.dates import DAYS_IN, elapsed
from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray


def _learned(statistic: Callable[[FloatArray], Any]) -> Callable[[State, FloatArray], float]:
    """A summary of the fitted rows, which new patients must not change."""

    def value(state: State, x: FloatArray) -> float:
        if not state:
            state["value"] = float(statistic(x))
        return state["value"]

    return value


def _scale(state: State, x: FloatArray) -> FloatArray:
    if not state:
        state.update(mean=float(x.mean()), sd=float(x.std(ddof=1)))
    return (x - state["mean"]) / state["sd"]


def _where(condition: FloatArray, yes: FloatArray, no: FloatArray) -> FloatArray:
    return np.where(np.isnan(condition), np.nan, np.where(condition != 0, yes, no))


def _factor(
    column: pd.Series, ref: Any = None, levels: Sequence[Any] | None = None
) -> "FactorWithOrder":
    return FactorWithOrder(to_groups(column), ref, levels)


def _treatment(base: Any = None, reference: Any = None) -> Any:
    return base if reference is None else reference


class FactorWithOrder:
    """A column declared to be a factor, with the order of levels that the formula asks for."""

    def __init__(self, groups: Groups, reference: Any, levels: Sequence[Any] | None) -> None:
        self.groups, self._reference, self._levels = groups, reference, levels

    def ordered(self) -> Groups:
        """The groups with the reference level first."""
        names = self.groups.names()
        order = list(range(len(names)))
        if self._levels is not None:
            asked = [match_label(as_label(level), names) for level in self._levels]
            order = [position for position in dict.fromkeys(asked) if position >= 0]
            if left_out := [name for k, name in enumerate(names) if k not in order]:
                raise DataError(f"levels= leaves out {quoted(left_out)}")
        if self._reference is not None:
            first = match_label(as_label(self._reference), names)
            if first < 0:
                raise DataError(f"no level is '{self._reference}'; there are {quoted(names, 12)}")
            order.sort(key=lambda position: position != first)
        codes = np.append(np.argsort(order), -1)[self.groups.codes]
        return replace(self.groups, codes=codes, labels=self.groups.labels[order])


_mean = _learned(np.mean)

ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "log": lambda x: np.log(x),
    "log2": lambda x: np.log2(x),
    "log10": lambda x: np.log10(x),
    "log1p": lambda x: np.log1p(x),
    "exp": lambda x: np.exp(x),
    "sqrt": lambda x: np.sqrt(x),
    "abs": lambda x: np.abs(x),
    "floor": lambda x: np.floor(x),
    "ceil": lambda x: np.ceil(x),
    "round": lambda x, digits=0: np.round(x, int(digits)),
    "clip": lambda x, lower, upper: np.clip(x, lower, upper),
    **dict.fromkeys(["minimum", "pmin"], lambda a, b: np.minimum(a, b)),
    **dict.fromkeys(["maximum", "pmax"], lambda a, b: np.maximum(a, b)),
    **dict.fromkeys(["where", "ifelse"], _where),
    **dict.fromkeys(["Treatment", "contr.treatment"], _treatment),
    "c": lambda *values: list(values),
}
"""Wrapped, so that NumPy's `out` argument cannot write over the user's column."""

WITH_STATE: dict[str, Callable[..., Any]] = {
    "mean": _mean,
    "median": _learned(np.median),
    "sd": _learned(lambda x: np.std(x, ddof=1)),
    "std": _learned(np.std),
    "min": _learned(np.min),
    "max": _learned(np.max),
    "center": lambda state, x: x - _mean(state, x),
    "scale": _scale,
    "poly": polynomial,
    "bs": b_spline,
    "ns": natural_spline,
    "cr": natural_spline,
}
"""These take numbers too, after a dictionary in which they keep what they learn."""

ON_COLUMNS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["C", "factor", "as.factor", "relevel"], _factor),
    **{unit: partial(elapsed, unit) for unit in DAYS_IN},
}
"""These take columns as they stand in the table."""

ALLOWED = ("I", *ON_NUMBERS, *WITH_STATE, *ON_COLUMNS)
