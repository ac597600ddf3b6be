"""The time-dependent ROC curve and the area under it, weighted for censoring."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.evaluation.by_horizon import horizon_row
from outlive.evaluation.estimate import Estimate
from outlive.evaluation.follow_up import FollowUp, Horizon, Ranks, rank
from outlive.evaluation.inputs import Inputs
from outlive.evaluation.risk_table import tail_sums
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.results.curves import check_times


def auc(
    time: ArrayLike,
    event: ArrayLike,
    risk: ArrayLike,
    horizons: ArrayLike,
    *,
    cause: Any = None,
    against: ArrayLike | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """How often a patient with the event by a horizon has a higher risk than one without it.

    Args:
        time: Follow-up times.
        event: 1 for an event and 0 for a censored time, or the code of each cause.
        risk: Any marker, higher for an earlier event: one column, or one for each horizon.
        horizons: One time or several.
        cause: With competing risks, the code of the event of interest. Patients who had
            another cause by the horizon are controls.
        against: Another model's marker for the same patients, for a paired comparison.
        level: The coverage of the intervals.

    Returns:
        A row per horizon: horizon, estimate, se, lower, upper, cases, controls, and the reason
        if it is empty. `against` adds that model's AUC, this one's difference from it and p_value.
    """
    inputs, times = Inputs(time, event, cause), check_times(horizons, "horizons")

    def ranked(values: ArrayLike, name: str) -> list[Ranks]:
        columns = [rank(column) for column in inputs.markers(values, times, name).T]
        return columns * (len(times) // len(columns))

    others = [None] * len(times) if against is None else ranked(against, "against")
    return pd.DataFrame(
        horizon_row(auc_estimate, inputs.follow_up, horizon, own, other, level)
        for horizon, own, other in zip(times, ranked(risk, "risk"), others)
    )


def auc_value(follow_up: FollowUp, risk: FloatArray | IntArray | Ranks, horizon: float) -> float:
    """The AUC alone, unchecked; NaN without cases or controls."""
    state = follow_up.at(horizon)
    if state.obstacle():
        return np.nan
    cases, controls = _shares_by_rank(state, rank(risk))
    return float(cases @ _below(controls))


def auc_estimate(
    follow_up: FollowUp, risk: FloatArray | IntArray | Ranks, horizon: float
) -> Estimate:
    """The AUC with its influence function, unchecked."""
    state, ranks = follow_up.at(horizon), rank(risk)
    if state.obstacle():
        return Estimate.undefined(len(ranks.codes))
    cases, controls = _shares_by_rank(state, ranks)
    controls_below = _below(controls)
    value = float(cases @ controls_below)
    as_case = (controls_below - value) / state.case.sum()
    as_control = (1 - _below(cases) - value) / state.control.sum()
    derivative = np.column_stack([as_control, as_case])[ranks.codes, state.is_case.view(np.uint8)]
    derivative *= state.inverse_censoring
    derivative += follow_up.through_censoring(state.position, derivative * follow_up.weights)
    return Estimate.from_derivative(value, derivative, follow_up)


def roc_points(follow_up: FollowUp, ranks: Ranks, horizon: float) -> tuple[FloatArray, FloatArray]:
    """The sensitivity and specificity of being at or above each rank, and lastly above them all."""
    cases, controls = _shares_by_rank(follow_up.at(horizon), ranks)
    sensitivity = np.append(tail_sums(cases), 0.0)
    specificity = np.append(0.0, np.cumsum(controls))
    return sensitivity.clip(0, 1), specificity.clip(0, 1)


def _shares_by_rank(state: Horizon, ranks: Ranks) -> tuple[FloatArray, FloatArray]:
    cases, controls = (np.bincount(ranks.codes, w, ranks.size) for w in (state.case, state.control))
    return cases / cases.sum(), controls / controls.sum()


def _below(shares: FloatArray) -> FloatArray:
    """The share at lower ranks, with ties counted half."""
    return np.cumsum(shares) - shares / 2
