"""The time-dependent ROC curve and the area under it, weighted for censoring."""

import numpy as np

from outlive.evaluation.estimate import Estimate
from outlive.evaluation.follow_up import FollowUp, Horizon, Ranks, rank
from outlive.evaluation.risk_table import tail_sums
from outlive.numerics.arrays import FloatArray, IntArray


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
    derivative = as_case[ranks.codes] * state.is_case + as_control[ranks.codes] * state.is_control
    derivative *= state.inverse_censoring
    derivative += follow_up.through_censoring(state.position, derivative * follow_up.weights)
    return Estimate.from_derivative(value, derivative, follow_up)


def roc_points(
    follow_up: FollowUp, risk: FloatArray, horizon: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Thresholds, ascending to infinity, with the sensitivity and specificity of risk >= each."""
    thresholds, codes = np.unique(risk, return_inverse=True)
    cases, controls = _shares_by_rank(follow_up.at(horizon), Ranks(codes, len(thresholds)))
    sensitivity = np.append(tail_sums(cases), 0.0)
    specificity = np.append(0.0, np.cumsum(controls))
    return np.append(thresholds, np.inf), sensitivity.clip(0, 1), specificity.clip(0, 1)


def _shares_by_rank(state: Horizon, ranks: Ranks) -> tuple[FloatArray, FloatArray]:
    cases, controls = (np.bincount(ranks.codes, w, ranks.size) for w in (state.case, state.control))
    return cases / cases.sum(), controls / controls.sum()


def _below(shares: FloatArray) -> FloatArray:
    """The share at lower ranks, with ties counted half."""
    return np.cumsum(shares) - shares / 2
