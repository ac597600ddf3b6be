"""The Brier score, weighted for censoring."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.evaluation.by_horizon import horizon_row
from outlive.evaluation.estimate import Estimate, censored_mean
from outlive.evaluation.follow_up import FollowUp
from outlive.evaluation.inputs import Inputs
from outlive.numerics.arrays import FloatArray
from outlive.results.curves import check_times


def brier(
    time: ArrayLike,
    event: ArrayLike,
    risk: ArrayLike,
    horizons: ArrayLike,
    *,
    cause: Any = None,
    against: ArrayLike | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """The mean squared error of predicted risks. Lower is better.

    Args:
        time: Follow-up times.
        event: 1 for an event and 0 for a censored time, or the code of each cause.
        risk: Probabilities of the event (not of survival), a column for each horizon.
        horizons: One time or several.
        cause: With competing risks, the code of the event whose cumulative incidence `risk` is.
        against: Another model's risks for the same patients, for a paired comparison.
        level: The coverage of the intervals.

    Returns:
        The columns of `auc`, with `null` (the score of giving everyone the observed risk) and
        `ipa` (the index of prediction accuracy, 1 - estimate / null).
    """
    inputs, times = Inputs(time, event, cause), check_times(horizons, "horizons")
    follow_up = inputs.follow_up
    others = [None] * len(times) if against is None else inputs.risks(against, times, "against").T
    table = pd.DataFrame(
        horizon_row(brier_estimate, follow_up, horizon, own, other, level)
        for horizon, own, other in zip(times, inputs.risks(risk, times).T, others)
    )
    observed = pd.Series([follow_up.at(at).risk for at in times])
    null = (observed * (1 - observed)).where(table["estimate"].notna())
    table.insert(5, "null", null)
    table.insert(6, "ipa", 1 - table["estimate"] / null.where(null > 0))
    return table


def brier_value(follow_up: FollowUp, risk: FloatArray | float, horizon: float) -> float:
    """The Brier score alone, unchecked; NaN past the end of follow-up."""
    state = follow_up.at(horizon)
    if state.obstacle(needs_cases=False):
        return np.nan
    return float((state.case + state.control) @ (state.is_case - risk) ** 2 / state.total)


def brier_estimate(follow_up: FollowUp, risk: FloatArray, horizon: float) -> Estimate:
    """The Brier score with its influence function, unchecked. The risks count as fixed."""
    state = follow_up.at(horizon)
    if state.obstacle(needs_cases=False):
        return Estimate.undefined(len(risk))
    return censored_mean(follow_up, state, (state.is_case - risk) ** 2)
