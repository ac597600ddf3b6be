"""The observed risk by a horizon, regressed on functions of the predicted risk."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from outlive.errors import ConvergenceError
from outlive.evaluation.estimate import censored_mean
from outlive.evaluation.follow_up import FollowUp
from outlive.evaluation.partial_likelihood import PartialLikelihood
from outlive.numerics.arrays import FloatArray
from outlive.numerics.optimize import Derivatives, maximize


class Recalibration(NamedTuple):
    """log(-log(1 - risk)) = intercept + x coef. `covariance` has the intercept first."""

    intercept: float
    coef: FloatArray
    covariance: FloatArray

    @property
    def se(self) -> float:
        """The standard error of the first coefficient."""
        return float(np.sqrt(self.covariance[1, 1]))

    def risk(self, x: FloatArray) -> FloatArray:
        """The fitted risk of each row."""
        return -np.expm1(-np.exp(np.minimum(self.intercept + x @ self.coef, 50)))


def recalibrate(follow_up: FollowUp, x: FloatArray, horizon: float) -> Recalibration | None:
    """Unchecked; None if the regression has no finite maximum.

    It is a Cox model of follow-up cut at the horizon. That would overstate the risk of one of
    several causes, so those get a binomial regression that is weighted for censoring.
    """
    fit: Callable[[FollowUp, FloatArray, float], Recalibration | None]
    fit = _cox if follow_up.competing is None else _binomial
    try:
        return fit(follow_up, x, horizon)
    except ConvergenceError:
        return None


def _cox(follow_up: FollowUp, x: FloatArray, horizon: float) -> Recalibration | None:
    model = PartialLikelihood(x, np.minimum(follow_up.time, horizon), follow_up.at(horizon).is_case)
    best = model.fit()
    if best.aliased.any() or best.infinite.any():
        return None
    state = model.at(best.coef)
    hazards, total = state.hazards, state.hazards.jumps.sum()
    intercept = np.log(total) - hazards.shift[0] - model.centre @ best.coef
    gradient = np.vstack(
        [-state.mean_jumps().sum(axis=0) / total - model.centre, np.eye(x.shape[1])]
    )
    covariance = gradient @ best.covariance @ gradient.T
    ties = 1 + 2 * hazards.share * hazards.odds + hazards.share**2 * hazards.odds_squared
    covariance[0, 0] += (hazards.breslow / hazards.at_risk * ties).sum() / total**2
    return Recalibration(float(intercept), best.coef, covariance)


def _binomial(follow_up: FollowUp, x: FloatArray, horizon: float) -> Recalibration | None:
    state = follow_up.at(horizon)
    weight, design = state.case + state.control, np.column_stack([np.ones(len(x)), x])

    def by_row(parameters: FloatArray) -> FloatArray:
        hazard = np.exp(design @ parameters)
        risk = -np.expm1(-hazard)
        slope = hazard * np.exp(-hazard) / risk
        return np.where(state.is_case, [np.log(risk), slope, slope * (1 - hazard - slope)], -hazard)

    def derivatives(parameters: FloatArray) -> Derivatives:
        value, first, second = by_row(parameters) * weight
        return value.sum(), first @ design, (design.T * second) @ design

    start = np.append(np.log(-np.log1p(-state.risk)), np.zeros(x.shape[1]))
    best = maximize(derivatives, start)
    if not best.converged:
        return None
    pulls = by_row(best.x)[1] * (best.covariance @ design.T) * state.total
    influence = np.array([censored_mean(follow_up, state, pull).influence for pull in pulls])
    return Recalibration(float(best.x[0]), best.x[1:], influence @ influence.T)
