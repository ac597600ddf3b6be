"""The Brier score, weighted for censoring."""

import numpy as np

from outlive.evaluation.estimate import Estimate, censored_mean
from outlive.evaluation.follow_up import FollowUp
from outlive.numerics.arrays import FloatArray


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
