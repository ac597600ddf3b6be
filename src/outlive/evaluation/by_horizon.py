"""The table that AUC and Brier share: a row for each horizon."""

from collections.abc import Callable
from typing import Any

import numpy as np

from outlive.evaluation.estimate import Estimate
from outlive.evaluation.follow_up import FollowUp


def horizon_row(
    measure: Callable[[FollowUp, Any, float], Estimate],
    follow_up: FollowUp,
    horizon: float,
    risk: Any,
    against: Any,
    level: float,
) -> dict[str, Any]:
    """A measure with its interval, any paired difference, the counts, and why it is empty."""
    state = follow_up.at(horizon)
    estimate = measure(follow_up, risk, horizon)
    row: dict[str, Any] = {"horizon": horizon} | estimate.row(level)
    if against is not None:
        row |= estimate.contrasted(measure(follow_up, against, horizon), level)
    return row | {
        "cases": np.count_nonzero(state.is_case),
        "controls": np.count_nonzero(state.is_control),
        "reason": state.obstacle() if np.isnan(estimate.value) else "",
    }
