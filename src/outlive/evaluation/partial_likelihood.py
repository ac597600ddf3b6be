"""Cox's partial likelihood on plain, unchecked arrays."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from outlive.errors import ConvergenceError
from outlive.evaluation.risk_sets import RiskSets
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray
from outlive.numerics.jit import kernel
from outlive.numerics.optimize import Derivatives, maximize

Ties = Literal["efron", "breslow"]

_BLOCK = 2048  # Rows whose products stay in the processor's cache.
_HEADROOM = 300  # The highest log risk, so that one outlier does not push the rest to zero.
_GULF = 60  # So far above the rest in log risk, a row is all that counts in its risk sets.
_ALIASED = 1e-10  # The share of a column's spread below which it adds nothing to earlier ones.


@dataclass(frozen=True)
class CoxEstimate:
    """A maximum of the partial likelihood.

    A column that is `aliased` (constant, or fixed by earlier ones, within every risk set) has a
    coefficient and variance of 0. An `infinite` coefficient is left where the likelihood went
    flat, with a huge variance; the others and `loglik` are at their limits. `lag` says how
    far the last step went beyond the point whose information gave `covariance`.
    """

    coef: FloatArray
    covariance: FloatArray
    loglik: float
    aliased: BoolArray
    infinite: BoolArray
    lag: float = 0.0

    @property
    def se(self) -> FloatArray:
        """Model-based standard errors."""
        return np.sqrt(self.covariance.diagonal())


@kernel
def _tie_sums(share: FloatArray, count: IntArray, out: FloatArray) -> None:
    """With f = k/d and a = 1 - f share, the means over k of log a, f/a and (f/a)^2."""
    for slot in range(len(count)):
        step = 1 / count[slot]
        for j in range(share.shape[1] if count[slot] > 1 else 0):
            logs, first, second, product = 0.0, 0.0, 0.0, 1.0
            for k in range(1, count[slot]):
                left = 1 - k * step * share[slot, j]
                odds = k * step / left
                first, second, product = first + odds, second + odds * odds, product * left
                if product < 1e-200:
                    logs, product = logs + np.log(product), 1.0
            out[0, slot, j] = (logs + np.log(product)) * step
            out[1, slot, j] = first * step
            out[2, slot, j] = second * step


class PartialLikelihood:
    """The rows, sorted and centred once, ready to be fitted with any of the columns.

    `x`, `weights` and `sets` are in the sorted `order`. Weights must be positive. Under Efron's
    rule a whole-number weight is not the same as a repeated row.
    """

    def __init__(
        self,
        x: FloatArray,
        time: FloatArray,
        event: BoolArray,
        *,
        start: FloatArray | None = None,
        strata: IntArray | None = None,
        weights: FloatArray | None = None,
        ties: Ties = "efron",
    ) -> None:
        self.order = order = np.argsort(time)
        self.sets = sets = RiskSets(
            time[order],
            np.asarray(event, dtype=bool)[order],
            None if start is None else start[order],
            None if strata is None else strata[order],
        )
        self.weights = np.ones(len(time)) if weights is None else weights[order].astype(float)
        self.centre = np.asarray(x.mean(axis=0), dtype=float)
        self.x = _sorted_and_centred(x, order, self.centre)
        self.ties = ties
        tied = (sets.count > 1) & (ties == "efron")
        self.tied = slice(None) if tied.mean() > 0.5 else np.flatnonzero(tied)
        self.event_weights = self.weights * sets.event
        self.slot_weights = np.bincount(sets.event_slots, self.weights[sets.event_rows]).astype(
            float
        )
        self._null: tuple[float, FloatArray, FloatArray, FloatArray] | None = None

    def subset(self, columns: IntArray) -> "PartialLikelihood":
        """The same rows with only these columns, at no cost of sorting."""
        other = copy(self)
        other.x, other.centre = self.x.take(columns, axis=1), self.centre[columns]
        loglik, score, information, spread = self._at_zero()
        other._null = loglik, score[columns], information[columns][:, columns], spread[columns]
        return other

    def at(self, coef: FloatArray) -> "CoxState":
        """Everything that follows from these coefficients."""
        return CoxState(self, self.x @ coef)

    @property
    def null(self) -> tuple[float, FloatArray, FloatArray]:
        """The log-likelihood, score and information with every coefficient at zero."""
        return self._at_zero()[:3]

    def aliased(self, columns: IntArray | slice = slice(None)) -> BoolArray:
        """Which of these columns the risk sets cannot tell from a constant and earlier ones."""
        _, _, information, spread = self._at_zero()
        scale = np.sqrt(np.maximum(spread[columns], 1e-300))
        left = information[columns][:, columns] / scale / scale[:, None]
        aliased = np.zeros(len(scale), dtype=bool)
        if len(scale) and np.linalg.eigvalsh(left)[0] <= _ALIASED:
            for j in range(len(scale)):
                aliased[j] = left[j, j] <= _ALIASED
                if not aliased[j]:
                    left -= np.outer(left[j], left[j] / left[j, j])
        return aliased

    def fit(self, start: FloatArray | None = None) -> CoxEstimate:
        """Maximise from `start`, or from zero. Raises `ConvergenceError` on failure."""
        aliased = self.aliased()
        if aliased.all():
            zero = np.zeros(len(aliased))
            return CoxEstimate(zero, np.diag(zero), self.null[0], aliased, ~aliased)
        first = np.zeros(len(aliased)) if start is None else np.where(aliased, 0.0, start)
        # In step with the information, so that an infinite coefficient is recognised before its
        # curvature is lost in rounding.
        tolerance = 1e-10 * float(self.slot_weights.sum())
        visited = []

        def objective(coef: FloatArray) -> Derivatives:
            visited.append(coef)
            return self._derivatives(coef)

        best = maximize(objective, first, fixed=aliased, tolerance=tolerance)
        if best.converged or best.diverging.any():
            step = best.x - visited[-1]
            lag = float(np.sqrt(abs(step @ best.hessian @ step) / self.slot_weights.sum()))
            return CoxEstimate(best.x, best.covariance, best.value, aliased, best.diverging, lag)
        if first.any():
            return self.fit()
        raise ConvergenceError(
            "The Cox model has no maximum: the covariates put the events in perfect order. "
            "Use fewer terms or merge rare levels, and look for extreme values such as 9999."
        )

    def polished(self, estimate: CoxEstimate) -> CoxEstimate:
        """`fit` may leave the information right to only five digits. This makes it seven."""
        if estimate.lag < 1e-7 or estimate.aliased.any() or estimate.infinite.any():
            return estimate
        state = self.at(estimate.coef)
        scale = np.outer(estimate.se, estimate.se)
        covariance = np.linalg.inv(state.information() * scale) * scale
        coef = estimate.coef + covariance @ state.score
        return replace(estimate, coef=coef, covariance=covariance, loglik=state.loglik, lag=0.0)

    def _derivatives(self, coef: FloatArray) -> Derivatives:
        if not coef.any():
            loglik, score, information = self.null
            return loglik, score, -information
        state = self.at(coef)
        return state.loglik, state.score, -state.information()

    def _at_zero(self) -> tuple[float, FloatArray, FloatArray, FloatArray]:
        if self._null is None:
            state = CoxState(self, np.zeros(len(self.x)))
            information = state.information()
            spread = information.diagonal() + self.slot_weights @ state.means**2
            self._null = state.loglik, state.score, information, spread
        return self._null


class Hazards:
    """The baseline hazard and log-likelihood for each column of linear predictors.

    Risks and hazards are those of a row whose linear predictor is `shift`.
    """

    def __init__(self, model: PartialLikelihood, eta: FloatArray) -> None:
        sets, weight = model.sets, model.slot_weights[:, None]
        self.model = model
        self.shift, surplus = np.zeros(eta.shape[1]), None
        if eta.size and max(eta.max(), -eta.min()) > _HEADROOM / 2:
            self.shift, surplus = _narrowed(eta)
            eta = eta - self.shift
        self.risk = np.exp(eta if surplus is None else eta - surplus)
        self.at_risk, self.failing = sets.totals(self.risk, model.weights)
        self.share = self.failing / self.at_risk
        sums = np.zeros((3, *self.share.shape))
        if model.ties == "efron":
            _tie_sums(self.share, sets.count, sums)
        logs, self.odds, self.odds_squared = sums
        self.loglik = model.event_weights @ eta - model.slot_weights @ (np.log(self.at_risk) + logs)
        if surplus is not None:
            taken = sets.at_risk(self.risk * surplus, model.weights) / self.at_risk
            self.loglik -= model.slot_weights @ taken
        self.breslow = weight / self.at_risk
        self.jumps = self.breslow * (1 + self.share * self.odds)

    def expected(self, factor: FloatArray | float = 1.0) -> FloatArray:
        """Each row's cumulative hazard while at risk, with the jumps multiplied by `factor`."""
        sets = self.model.sets
        accrued = sets.accrued(self.jumps * factor)
        if self.model.ties == "efron":
            accrued[sets.event_rows] -= (self.breslow * self.odds * factor)[sets.event_slots]
        accrued *= self.risk
        return accrued


class CoxState:
    """The likelihood and its derivatives at one linear predictor, for rows in sorted order.

    Among d tied events, the k-th sees the covariate mean `means + (t_k - mean t) * tilt`, where
    t_k = share f_k / (1 - f_k share) and f_k is k/d under Efron's rule and 0 under Breslow's.
    So `tilt` is kept only for the model's `tied` slots, which are all if most are.
    """

    def __init__(self, model: PartialLikelihood, eta: FloatArray) -> None:
        self.model = model
        self.hazards = hazards = Hazards(model, eta[:, None])
        self.loglik = float(hazards.loglik[0])
        self.expected = hazards.expected()[:, 0]
        tied, risk = model.tied, model.weights * hazards.risk[:, 0]
        share, odds = hazards.share[tied], hazards.odds[tied]
        if len(share):
            self.means, failing = model.sets.totals(model.x, risk)
        else:
            self.means, failing = model.sets.at_risk(model.x, risk), model.x[:0]
        self.means /= hazards.at_risk
        self.tilt = self.means[tied] - failing[tied] / np.maximum(hazards.failing[tied], 1e-300)
        self.means[tied] += share * odds * self.tilt
        self._spread = share * (hazards.odds_squared[tied] - odds**2)
        self.tilt_variance = (share * self._spread)[:, 0]

    @cached_property
    def score(self) -> FloatArray:
        """The gradient of the log-likelihood."""
        return (self.model.event_weights - self.model.weights * self.expected) @ self.model.x

    def information(self, factor: FloatArray | None = None) -> FloatArray:
        """The risk sets' covariances of x summed over events, times `factor` for each slot."""
        model, expected, weight = self.model, self.expected, self.model.slot_weights
        if factor is not None:
            expected, weight = self.hazards.expected(factor[:, None])[:, 0], weight * factor
        return (
            weighted_gram(model.x, model.weights * expected)
            - weighted_gram(self.means, weight)
            - weighted_gram(self.tilt, weight[model.tied] * self.tilt_variance)
        )

    def mean_jumps(self) -> FloatArray:
        """For each slot, minus the derivative of the baseline hazard's jump."""
        jumps, tied = self.hazards.jumps * self.means, self.model.tied
        jumps[tied] += self.hazards.breslow[tied] * self.tilt_variance[:, None] * self.tilt
        return jumps

    def schoenfeld(self) -> FloatArray:
        """For each of `sets.event_rows`, its covariates less their mean in the risk set."""
        sets = self.model.sets
        return self.model.x[sets.event_rows] - self.means[sets.event_slots]

    def score_residuals(self, factor: FloatArray | None = None) -> FloatArray:
        """Each row's share of the score before its case weight, times `factor` for each slot."""
        model, hazards, sets = self.model, self.hazards, self.model.sets
        by_slot = np.ones((len(sets), 1)) if factor is None else factor[:, None]
        residuals = sets.accrued(self.mean_jumps() * by_slot)
        spared = hazards.odds * self.means
        spared[model.tied] += self._spread * self.tilt
        spared *= by_slot * hazards.breslow
        residuals[sets.event_rows] -= spared[sets.event_slots]
        residuals *= hazards.risk
        residuals -= hazards.expected(by_slot) * model.x
        residuals[sets.event_rows] += self.schoenfeld() * by_slot[sets.event_slots]
        return residuals


def _narrowed(eta: FloatArray) -> tuple[FloatArray, FloatArray]:
    """A shift for each column, and a surplus for each row, whose removal keeps exp(eta) in range.

    The surplus narrows the gaps that outliers leave, which changes no row's share of a risk set.
    It is zero around the median, so the hazards remain those of ordinary rows.
    """
    order = np.argsort(eta, axis=0)
    ranked, middle = np.take_along_axis(eta, order, axis=0), len(eta) // 2
    excess = np.maximum(np.diff(ranked, axis=0, prepend=ranked[:1]) - _GULF, 0).cumsum(axis=0)
    surplus = np.empty_like(eta)
    np.put_along_axis(surplus, order, excess - excess[middle], axis=0)
    return np.maximum(ranked[middle], (eta - surplus).max(axis=0) - _HEADROOM), surplus


def weighted_gram(x: FloatArray, weights: FloatArray) -> FloatArray:
    """x' diag(weights) x, without a copy of x."""
    total = np.zeros((x.shape[1], x.shape[1]))
    for first in range(0, len(x), _BLOCK):
        block = x[first : first + _BLOCK]
        total += (block.T * weights[first : first + _BLOCK]) @ block
    return total


def _sorted_and_centred(x: FloatArray, order: IntArray, centre: FloatArray) -> FloatArray:
    """Reads x in its own order, which is several times as fast when it is stored by columns."""
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    out = np.empty(x.shape)
    for first in range(0, len(x), _BLOCK):
        rows = slice(first, first + _BLOCK)
        out[place[rows]] = np.subtract(x[rows], centre, order="C")
    return out
