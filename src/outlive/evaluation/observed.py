"""Observed risks with limits that stay between 0 and 1."""

import numpy as np

from outlive.evaluation.estimate import observed_risk
from outlive.evaluation.follow_up import FollowUp
from outlive.numerics.arrays import FloatArray
from outlive.results.curves import survival_limits


def risk_with_limits(
    follow_up: FollowUp, horizon: float, level: float = 0.95
) -> tuple[float, float, float]:
    """The observed risk by a horizon and its limits, unchecked; NaN past the end of follow-up.

    Where none or all had the event the standard error is zero, and the limit is the binomial one.
    """
    if not len(follow_up.time):
        return np.nan, np.nan, np.nan
    risk = observed_risk(follow_up, horizon)
    known = (follow_up.time >= horizon) | follow_up.failed
    bound = ((1 - level) / 2) ** (1 / max(float(follow_up.weights @ known), 1))
    if risk.value == 0:
        return 0.0, 0.0, 1 - bound
    if risk.value > 1 - 1e-12:
        return 1.0, bound, 1.0
    lower, upper = risk_limits(np.array([risk.value]), np.array([risk.se]), level)
    return risk.value, float(lower[0]), float(upper[0])


def risk_limits(risk: FloatArray, se: FloatArray, level: float) -> tuple[FloatArray, FloatArray]:
    """Limits symmetric in log(-log(1 - risk)); undefined once the risk reaches one."""
    free = np.where(risk < 1 - 1e-12, 1 - risk, np.nan)
    _, lower, upper = survival_limits(-np.log(free), se / free, level)
    return 1 - upper, 1 - lower
