"""Everything that a formula may call. Nothing outside these tables can run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from outlive.data.bases import State, b_spline, natural_spline, polynomial
from outlive.data.columns import (
    Groups,
    as_label,
    match_label,
    quoted,
    refuse,
    to_levels,
    to_numbers,
)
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


def _where(condition: Any, yes: Any, no: Any) -> Any:
    """Numbers, or a factor if a choice is text."""
    truth = to_numbers(_column(condition))
    if any(isinstance(choice, str) for choice in (yes, no)):
        choices = [np.asarray(choice, dtype=object) for choice in (yes, no)]
        words = pd.Series(np.where(truth != 0, *choices), condition.index)
        return words.mask(np.isnan(truth))
    choices = [to_numbers(c) if isinstance(c, pd.Series) else c for c in (yes, no)]
    return np.where(np.isnan(truth), np.nan, np.where(truth != 0, *choices))


def _as_is(x: Any) -> Any:
    return x


def _column(value: Any) -> pd.Series:
    if not isinstance(value, pd.Series):
        raise DataError("its first argument must be a column")
    return value


def _factor(
    x: Any,
    ref: Any = None,
    levels: Sequence[Any] | None = None,
    labels: Sequence[Any] | None = None,
) -> "FactorWithOrder":
    if isinstance(ref, list):  # As in R's factor(x, levels, labels).
        ref, levels, labels = None, ref, labels or levels
    if isinstance(x, FactorWithOrder):
        groups, levels = x.groups, levels or x.levels
    else:
        groups = to_levels(_column(x))
    if labels is not None:
        groups, levels = _relabelled(groups, levels, labels), labels
    return FactorWithOrder(groups, ref, levels)


def _relabelled(groups: Groups, levels: Sequence[Any] | None, labels: Sequence[Any]) -> Groups:
    if not (isinstance(levels, list) and isinstance(labels, list) and len(levels) == len(labels)):
        raise DataError("labels= needs levels=, with a label for each level")
    known, names = [as_label(level) for level in levels], groups.names()
    places = [match_label(name, known) for name in names]
    if left_out := [name for name, place in zip(names, places) if place < 0]:
        raise DataError(f"levels= leaves out {quoted(left_out)}")
    codes, words = pd.factorize(pd.Index([as_label(labels[place]) for place in places]))
    return replace(groups, codes=np.append(codes, -1)[groups.codes], labels=words)


def _cut(
    x: Any, breaks: Sequence[float], labels: Sequence[str] | None = None, right: bool = True
) -> pd.Series:
    """R's `cut`, at stated breaks."""
    if np.ndim(breaks) != 1 or len(breaks) < 3 or not (np.diff(breaks) > 0).all():
        raise DataError("give three or more rising breaks, such as [0, 60, 70, Inf]")
    ends = [f"{end:g}".replace("inf", "Inf") for end in breaks]
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
    values = to_numbers(_column(x))
    bands = pd.cut(values, breaks, right=right, labels=list(map(as_label, labels or names)))
    outside = bands.isna() & ~np.isnan(values)
    refuse(x.index, outside, "a value lies outside the breaks", "Widen them")
    return pd.Series(bands, x.index)


def _treatment(base: Any = None, reference: Any = None) -> Any:
    return base if reference is None else reference


class FactorWithOrder:
    """A column declared to be a factor, with the order of levels that the formula asks for."""

    def __init__(self, groups: Groups, reference: Any, levels: Sequence[Any] | None) -> None:
        self.groups, self._reference, self.levels = groups, reference, levels

    def ordered(self) -> Groups:
        """The groups with the reference level first."""
        names = self.groups.names()
        order = list(range(len(names)))
        if self.levels is not None:
            asked = [match_label(as_label(level), names) for level in self.levels]
            order = [position for position in dict.fromkeys(asked) if position >= 0]
            if left_out := [name for k, name in enumerate(names) if k not in order]:
                raise DataError(f"levels= leaves out {quoted(left_out)}")
        if self._reference is not None:
            first = match_label(as_label(self._reference), names)
            if first < 0:
                raise DataError(
                    f"no level is {quoted([self._reference])} among {quoted(names, 12)}"
                )
            order.sort(key=lambda position: position != first)
        codes = np.append(np.argsort(order), -1)[self.groups.codes]
        return replace(self.groups, codes=codes, labels=self.groups.labels[order])


_mean = _learned(np.mean)

FACTOR_FUNCTIONS = ("C", "factor", "as.factor", "relevel")

ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "log": lambda x, base=np.e: np.log(x) / np.log(base),
    "log2": lambda x: np.log2(x),
    "log10": lambda x: np.log10(x),
    "log1p": lambda x: np.log1p(x),
    "exp": lambda x: np.exp(x),
    "sqrt": lambda x: np.sqrt(x),
    "abs": lambda x: np.abs(x),
    "floor": lambda x: np.floor(x),
    **dict.fromkeys(["ceil", "ceiling"], lambda x: np.ceil(x)),
    "as.numeric": lambda x: x + 0.0,
    "round": lambda x, digits=0: np.round(x, int(digits)),
    "clip": lambda x, lower, upper: np.clip(x, lower, upper),
    **dict.fromkeys(["minimum", "pmin"], lambda a, b: np.minimum(a, b)),
    **dict.fromkeys(["maximum", "pmax"], lambda a, b: np.maximum(a, b)),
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
    "I": _as_is,
    "cut": _cut,
    **dict.fromkeys(["where", "ifelse"], _where),
    **dict.fromkeys(FACTOR_FUNCTIONS, _factor),
    **{unit: partial(elapsed, unit) for unit in DAYS_IN},
}
"""These take columns as they stand in the table."""

ALLOWED = (*ON_NUMBERS, *WITH_STATE, *ON_COLUMNS)
