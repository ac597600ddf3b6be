"""Predictions over time, with their intervals."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray
from outlive.numerics.inference import normal_quantile
from outlive.results.result import Result
from outlive.results.table import Block, Table


@dataclass(frozen=True, eq=False, repr=False)
class Curves(Result):
    """Three tables with a row per patient and a column per time. `label` says what they hold."""

    estimate: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame
    label: str
    level: float = 0.95

    @classmethod
    def from_arrays(
        cls,
        values: tuple[FloatArray, FloatArray, FloatArray],
        index: pd.Index,
        times: FloatArray,
        label: str,
        level: float,
    ) -> "Curves":
        """From the estimate and its lower and upper limits."""
        estimate, lower, upper = (by_time(value, index, times, label) for value in values)
        return cls(estimate, lower, upper, label, level)

    @property
    def title(self) -> str:
        return self.label

    def table(self) -> pd.DataFrame:
        """A row per patient and time, with columns estimate, lower and upper."""
        index = pd.MultiIndex.from_product(
            [self.estimate.index.to_flat_index(), self.estimate.columns],
            names=[self.estimate.index.name or "row", "time"],
        )
        parts = {"estimate": self.estimate, "lower": self.lower, "upper": self.upper}
        return pd.DataFrame({name: part.to_numpy().ravel() for name, part in parts.items()}, index)

    def summary(self) -> list[Block]:
        note = f"{self.level * 100:g}% intervals."
        return [Table(self.table(), "Predictions", note, {"time": "g"})]


def by_time(values: FloatArray, index: pd.Index, times: FloatArray, label: str) -> pd.DataFrame:
    """A row per patient and a column per time; `attrs["label"]` says what it holds."""
    frame = pd.DataFrame(values, index, pd.Index(times, name="time"))
    frame.attrs["label"] = label
    return frame


def check_times(times: ArrayLike, name: str = "times") -> FloatArray:
    """One time or several, as an array."""
    try:
        values = np.atleast_1d(np.asarray(times, dtype=float))
    except (TypeError, ValueError):
        raise DataError(f"{name} must be numbers, such as [365, 730].") from None
    if values.ndim > 1 or not len(values) or not (np.isfinite(values) & (values >= 0)).all():
        raise DataError(f"{name} must be one or more finite numbers, none negative: got {values}.")
    return values


def log_limits(
    estimate: FloatArray, se: FloatArray, level: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """A positive estimate and its limits, symmetric on the log scale."""
    spread = np.divide(se, estimate, out=np.zeros_like(se), where=estimate > 0)
    factor = np.exp(np.minimum(normal_quantile(level) * spread, 300))
    return estimate, estimate / factor, estimate * factor


def survival_limits(
    cumulative_hazard: FloatArray, se: FloatArray, level: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Survival and its limits, symmetric on the log-log scale, from -log S and its error."""
    estimate, lower, upper = log_limits(cumulative_hazard, se, level)
    return np.exp(-estimate), np.exp(-upper), np.exp(-lower)
