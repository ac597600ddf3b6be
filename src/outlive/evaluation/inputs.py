"""The checks on the plain arrays that the metrics take."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.columns import quoted, refuse
from outlive.errors import DataError
from outlive.evaluation.follow_up import FollowUp
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.numerics.rounding import tie_rounded
from outlive.results.curves import check_times

Models = ArrayLike | Mapping[str, ArrayLike]
"""One model's predictions, or several models' by name."""


def by_model(risk: Models) -> dict[str, ArrayLike]:
    """Predictions by name. A table with several columns holds a model in each."""
    if isinstance(risk, Mapping) or (isinstance(risk, pd.DataFrame) and risk.shape[1] > 1):
        if getattr(getattr(risk, "columns", None), "name", None) == "time":
            raise DataError("risk has a column for each of several times: give the horizon's only.")
        if not len(risk):
            raise DataError("risk is empty: give the predictions of at least one model.")
        return {str(name): values for name, values in risk.items()}
    return {"risk": risk}


def check_horizon(value: Any, name: str = "horizon") -> float:
    """One time."""
    times = check_times(value, name)
    if len(times) != 1:
        raise DataError(f"{name} must be one time, not {len(times)}.")
    return float(times[0])


class Inputs:
    """Checked outcomes, and the checks on any predictions for the same patients."""

    def __init__(self, time: ArrayLike, event: ArrayLike, cause: Any = None) -> None:
        self._index: pd.Index | None = None
        self.n = len(self._numbers(time, "time"))
        if not self.n:
            raise DataError("time is empty: there are no patients to judge a model on.")
        times = self._column(time, "time")
        self._refuse(times < 0, "time", "is negative", "Count time from the start of follow-up.")
        self.follow_up = FollowUp(tie_rounded(times), *_causes(self._column(event, "event"), cause))

    def marker(self, values: ArrayLike, name: str = "risk") -> FloatArray:
        """Any finite number for each patient."""
        return self._column(values, name)

    def markers(self, values: ArrayLike, horizons: FloatArray, name: str = "risk") -> FloatArray:
        """A column for each horizon, or one for them all."""
        table = self._table(values, name)
        if isinstance(values, pd.DataFrame) and values.columns.name == "time":
            found = values.columns.get_indexer(horizons) if values.columns.is_unique else None
            if found is not None and (found >= 0).all():
                return table[:, found]
            if list(values.columns) != list(horizons):
                raise DataError(
                    f"{name} was predicted for the times {quoted(values.columns)}, not for "
                    f"{quoted(horizons)}: predict at the horizons that you want to judge."
                )
        if table.shape[1] not in (1, len(horizons)):
            raise DataError(
                f"{name} has {table.shape[1]} columns for {len(horizons)} horizons: give a row "
                "for each patient and a column for each horizon."
            )
        return table

    def risks(self, values: ArrayLike, horizons: FloatArray, name: str = "risk") -> FloatArray:
        """Probabilities, a column for each horizon."""
        table = self.markers(values, horizons, name)
        if table.shape[1] != len(horizons):
            raise DataError(
                f"{name} has one column for {len(horizons)} horizons. The probability of an event "
                "depends on the horizon: give a column for each."
            )
        outside = ((table < -1e-12) | (table > 1 + 1e-12)).any(axis=1)
        remedy = "Give probabilities of the event, not scores or percentages."
        self._refuse(outside, name, "is outside 0 to 1", remedy)
        steps = np.diff(table[:, np.argsort(horizons)], axis=1)
        if (steps <= 0).all() and (steps < 0).any(axis=1).all():
            raise DataError(
                f"{name} falls with time for every patient, as survival does. Give the probability "
                "of the event, a column for each horizon in the same order."
            )
        return table.clip(0, 1)

    def risk(self, values: ArrayLike, horizon: float, name: str = "risk") -> FloatArray:
        """Probabilities at one horizon."""
        return self.risks(values, np.array([horizon]), name)[:, 0]

    def reachable(self, horizon: Any, *, needs_controls: bool = True) -> float:
        """One horizon, with events before it and follow-up that reaches it."""
        checked = check_horizon(horizon)
        state = self.follow_up.at(checked)
        enough = not needs_controls and state.has_cases and self.follow_up.table.reaches(checked)
        if state.obstacle() and not enough:
            raise DataError(f"Choose another horizon: {state.obstacle()}.")
        return checked

    def _column(self, values: ArrayLike, name: str) -> FloatArray:
        table = self._table(values, name)
        if table.shape[1] != 1:
            raise DataError(f"{name} has {table.shape[1]} columns: give one value per patient.")
        return np.ascontiguousarray(table[:, 0])

    def _table(self, values: ArrayLike, name: str) -> FloatArray:
        table = self._numbers(values, name)
        if len(table) != self.n:
            raise DataError(
                f"{name} has {len(table):,} rows and time has {self.n:,}: give the same patients "
                "in the same order. A fit leaves out rows with missing values."
            )
        if isinstance(values, pd.Series | pd.DataFrame):
            self._check_labels(values.index, name)
        unknown = ~np.isfinite(table).all(axis=1)
        self._refuse(unknown, name, "is missing or infinite", "Drop those rows from every input.")
        return table

    @staticmethod
    def _numbers(values: ArrayLike, name: str) -> FloatArray:
        is_pandas = isinstance(values, pd.Series | pd.DataFrame)
        if getattr(getattr(values, "dtype", None), "kind", "") in ("m", "M", "c"):
            raise DataError(f"{name} must be plain numbers: turn dates or durations into days.")
        try:
            if is_pandas:
                array = pd.DataFrame(values, copy=False).astype(float).to_numpy()
            else:
                array = np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
        except (TypeError, ValueError):
            hint = ", with 0 for a censored time" if name == "event" else ""
            raise DataError(f"{name} must be numbers{hint}.") from None
        if array.ndim not in (1, 2):
            raise DataError(f"{name} must hold a value for each patient.")
        return array[:, None] if array.ndim == 1 else array

    def _check_labels(self, index: pd.Index, name: str) -> None:
        """Rows pair by position, so labels that say otherwise are a mistake on one side."""
        known = self._index
        if known is None or index.equals(known):
            self._index = index
            return
        plain = pd.RangeIndex(self.n)
        own = known if index.equals(plain) else index
        # Labels 0, 1, ... say nothing, unless the other side holds the same ones in another order.
        if not (index.equals(plain) or known.equals(plain)) or plain.isin(own).all():
            raise DataError(
                f"The row labels of {name} differ from those of the other inputs, so its patients "
                "may be in another order. Align them with .loc, or pass arrays if they do match."
            )
        self._index = own

    def _refuse(self, bad: Any, name: str, fault: str, remedy: str) -> None:
        index = pd.RangeIndex(self.n) if self._index is None else self._index
        refuse(index, bad, f"{name} {fault}", remedy)


def _causes(event: FloatArray, cause: Any) -> tuple[BoolArray, BoolArray | None]:
    """The rows with the event of interest, and those with another."""
    failed = event != 0
    if cause is None:
        if (event[failed] != 1).any():
            raise DataError(
                f"event holds {quoted(np.unique(event))}, not only 0 (censored) and 1 (event). "
                "Pass a comparison such as status == 2 or, with competing risks, name the event "
                "of interest with cause=."
            )
        return failed, None
    codes = np.unique(event)
    if (codes % 1 != 0).any() or codes[0] < 0:
        raise DataError(f"event holds {quoted(codes)}: code causes 1, 2, ... and censoring 0.")
    if not np.isscalar(cause) or cause not in codes[codes != 0].tolist():
        raise DataError(f"cause is {cause!r}, but event holds {quoted(codes)} (0 is censored).")
    if failed.all():
        warnings.warn(
            "No event is 0, so no one counts as censored: every other code is a competing cause.",
            stacklevel=4,
        )
    return event == cause, failed & (event != cause)
