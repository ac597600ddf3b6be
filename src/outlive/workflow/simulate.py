"""Simulated cohorts from a fitted or a stated model."""

from contextlib import suppress

import numpy as np
import pandas as pd

from outlive.data.columns import find_column, quoted
from outlive.data.formula import split
from outlive.data.outcome import LeftSide
from outlive.data.read import DataSource, as_frame
from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.numerics.inference import check_count
from outlive.numerics.roots import invert_positive
from outlive.results.fit import Fit
from outlive.workflow.stated import StatedModel


def simulate(
    model: Fit | StatedModel,
    data: DataSource | None = None,
    *,
    n: int | None = None,
    censoring: float = 0.0,
    follow_up: float | None = None,
    seed: int | np.random.SeedSequence = 0,
) -> pd.DataFrame:
    """Draw new outcomes, in the columns `time` and `event`, for the covariates in `data`.

    A fit's own outcome columns are filled too if its formula names two, as `Surv(days, died)`
    does. Otherwise they are removed, so that no refit can take the real outcome for a drawn one.

    Args:
        model: A fit or an `ol.StatedModel`. Every cluster gets a new frailty. A joint model also
            draws the marker, and keeps the columns and the follow-up of `data`.
        data: The covariates and clusters. A stated model can make its own.
        n: The number of clusters (or patients, without clusters), drawn from `data` with
            replacement.
        censoring: The share of patients lost before their event, at exponential times.
        follow_up: When follow-up ends for everyone.
        seed: The same seed gives the same cohort.
    """
    if not isinstance(model, Fit | StatedModel):
        raise DataError(f"Give a fitted model or an ol.StatedModel, not {type(model).__name__}.")
    if not isinstance(seed, np.random.SeedSequence):
        check_count(seed, "seed", 0)
    rng = np.random.default_rng(seed)
    frame = _covariates(model, data, n, rng)
    if hasattr(model, "simulate"):
        if censoring or follow_up is not None:
            raise DataError("A joint model takes its follow-up from the data: give no other.")
        return model.simulate(frame, rng)
    if not 0 <= censoring < 1 or (follow_up is not None and not follow_up > 0):
        raise DataError(
            "censoring must be a share from 0 to below 1, and follow_up a time above 0."
        )
    event_time = model.draw_times(frame, rng)
    end = min(model.last_time, np.inf if follow_up is None else follow_up)
    time = np.minimum(event_time, np.minimum(_losses(event_time, end, censoring, rng), end))
    if np.isinf(time).any():
        raise DataError("Under this model some patients never have the event: give follow_up=.")
    return _with_outcome(model, frame, time, (event_time <= time).astype(int))


def _with_outcome(
    model: Fit | StatedModel, frame: pd.DataFrame, time: FloatArray, event: IntArray
) -> pd.DataFrame:
    drawn = {"time": time, "event": event}
    needed = {model.grouping, *(model.design.variables if isinstance(model, Fit) else model.coef)}
    if taken := [name for name in drawn if name in needed]:
        raise DataError(f"The drawn outcome takes the name {quoted(taken)}: rename that column.")
    if isinstance(model, Fit):
        left = LeftSide.parse(split(model.formula)[0])
        parts = [*left.times, *([left.event] if left.event else [])]
        plain = [part.text.strip("`") for part in parts] == left.variables and len(parts) == 2
        for name in set(left.variables) - needed:
            with suppress(DataError):  # New patients have no outcome.
                frame = frame.drop(columns=find_column(frame, name).name)
        if plain and not left.is_interval and not needed & set(left.variables):
            drawn = dict(zip(left.variables, drawn.values())) | drawn
    return frame.assign(**drawn)


def _covariates(
    model: Fit | StatedModel, data: DataSource | None, n: int | None, rng: np.random.Generator
) -> pd.DataFrame:
    if n is not None:
        if not (n >= 1 and n % 1 == 0):
            raise DataError(f"n is {n}: give a whole number of clusters or patients, 1 or more.")
        n = int(n)
    if data is None:
        if n is None or not isinstance(model, StatedModel):
            raise DataError("Give data with the covariates or, for a stated model, n.")
        return model.draw_covariates(n, rng)
    frame, grouping = as_frame(data), model.grouping
    if not len(frame):
        raise DataError("The data have no rows to draw outcomes for.")
    if grouping is not None and (grouping not in frame or frame[grouping].isna().any()):
        raise DataError(f"The data need a complete column '{grouping}' that groups their rows.")
    if n is None:
        return frame
    if grouping is None:
        return frame.iloc[rng.integers(len(frame), size=n)].reset_index(drop=True)
    members = list(frame.groupby(grouping, observed=True).indices.values())
    drawn = [members[group] for group in rng.integers(len(members), size=n)]
    labels = np.repeat(np.arange(1, n + 1), [len(rows) for rows in drawn])
    return frame.iloc[np.concatenate(drawn)].reset_index(drop=True).assign(**{grouping: labels})


def _losses(
    event_time: FloatArray, end: float, share: float, rng: np.random.Generator
) -> FloatArray:
    """Exponential times, at the rate that loses this share of patients on average."""
    exposed = np.quantile(np.minimum(event_time, end), np.arange(0.001, 1, 0.002), method="nearest")
    if share <= np.isinf(exposed).mean():  # Any rate loses all who never have the event.
        return np.full(len(event_time), np.inf)
    rate = invert_positive(lambda rate: -np.expm1(-rate * exposed).mean(), np.array([share]))[0]
    return rng.exponential(1 / rate, len(event_time))
