"""The posterior predictive law of a new patient's time, in a new cluster."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import ndtr

from outlive.families.closed_laws import GammaFrailty
from outlive.families.log_time import AFT_FAMILIES, ErrorLaw
from outlive.models.bayes.cubature import Integral
from outlive.models.bayes.draws import resample
from outlive.models.bayes.marginal import SCORES, at_probabilities, smoothed
from outlive.numerics.arrays import FloatArray, IntArray, distinct_rows, row_dot, row_slices
from outlive.savable import savable

_CELLS = 30_000  # Patients times nodes held at once: what fits in a core's cache.
_RESIDUALS = np.linspace(-25, 15, 1601)  # Over the sd that the effect gives them.
_LOG_HAZARDS = np.log([1e-300, 1e3])


@savable
class Predictive:
    """Equally weighted parameter values with the posterior's mean and covariance.

    `nodes` has the columns of `Posterior.natural`.
    """

    family: str
    frailty: str
    nodes: FloatArray

    @classmethod
    def of(cls, family: str, frailty: str, integral: Integral) -> Self:
        """Thin an integral's nodes."""
        values, weights = integral.posterior.natural(integral.nodes.points), integral.weights
        nodes = values[resample(weights, max(512, 8 * values.shape[1]))]
        free = values.shape[1] - 1 - (integral.posterior.sigma_prior is None)
        exact, thinned = values[weights > 0, :free], nodes[:, :free] - nodes[:, :free].mean(axis=0)
        wanted = np.linalg.cholesky(
            np.atleast_2d(np.cov(exact.T, aweights=weights[weights > 0], ddof=0))
        )
        found = np.linalg.cholesky(thinned.T @ thinned / len(nodes))
        nodes[:, :free] = weights[weights > 0] @ exact + thinned @ np.linalg.solve(
            found.T, wanted.T
        )
        return cls(family=family, frailty=frailty, nodes=nodes)

    def mixed_with(self, others: Sequence[Self]) -> Self:
        """The mixture with equal weights."""
        return replace(self, nodes=np.vstack([one.nodes for one in (self, *others)]))

    def survival(
        self, x: FloatArray, times: FloatArray, probabilities: FloatArray | None = None
    ) -> FloatArray:
        """The posterior mean by patient and time, and then the quantiles asked for."""
        weights = None if probabilities is None else self._quantile_weights(1 - probabilities)
        layers = 1 if weights is None else 1 + len(weights)

        def predict(location: FloatArray) -> FloatArray:
            found = np.ones((layers, len(location), len(times)))
            for k in np.flatnonzero(times):
                log_hazard, hazard = self._cumulative_hazard(np.log(times[k]) - location)
                found[0, :, k] = np.exp(-hazard).mean(axis=1)
                if weights is not None:
                    limits = _quantiles(np.clip(log_hazard, *_LOG_HAZARDS), weights)
                    found[1:, :, k] = np.exp(-np.exp(limits))
            return found

        return self._by_patient(predict, x)

    def median(self, x: FloatArray, probabilities: FloatArray) -> FloatArray:
        """Posterior quantiles of each patient's median time: a row for each probability."""
        offset = np.exp(self.nodes[:, -2]) * self._median_residual()
        weights = self._quantile_weights(probabilities)
        with np.errstate(over="ignore"):
            return np.exp(self._by_patient(lambda at: _quantiles(at + offset, weights), x))

    def draw_times(self, x: FloatArray, clusters: IntArray, rng: np.random.Generator) -> FloatArray:
        """One cohort's times: a value of the parameters, then a frailty for each cluster."""
        *coef, log_sigma, log_sd = self.nodes[rng.integers(len(self.nodes))]
        hazard, size = rng.exponential(size=len(x)), clusters.max(initial=0) + 1
        location = coef[0] + row_dot(x, np.array(coef[1:]))
        with np.errstate(divide="ignore", over="ignore"):
            if self.frailty == "gamma":
                hazard /= GammaFrailty().sample(np.exp(2 * log_sd), size, rng)[clusters]
            elif self.frailty == "gaussian":
                location += rng.normal(0, np.exp(log_sd), size)[clusters]
            return np.exp(location + np.exp(log_sigma) * self._law.quantile(hazard))

    @property
    def _law(self) -> ErrorLaw:
        return AFT_FAMILIES[self.family]

    @cached_property
    def _spread(self) -> FloatArray:
        return np.exp(self.nodes[:, -1] - (self.frailty == "gaussian") * self.nodes[:, -2])

    def _by_patient(self, predict: Callable[[FloatArray], FloatArray], x: FloatArray) -> FloatArray:
        """`predict` takes mean log times by patient and node, and has patients in its second axis.

        Like patients are predicted once. Without BLAS, no patient's digits depend on the others.
        """
        distinct, kind = distinct_rows(np.column_stack([np.ones(len(x)), x]))
        coef = self.nodes[:, :-2].T.copy()
        blocks = row_slices(max(len(distinct), 1), max(_CELLS // len(self.nodes), 1))
        parts = [predict(np.einsum("ij,jk->ik", distinct[rows], coef)) for rows in blocks]
        return np.concatenate(parts, axis=1)[:, kind]

    def _cumulative_hazard(self, gap: FloatArray) -> tuple[FloatArray, FloatArray]:
        """log H and H, of survival averaged over the frailty. `gap` is log time less its mean."""
        sigma = np.exp(self.nodes[:, -2])
        if self.frailty == "gaussian":
            table, step = self._averaged_log_hazard, _RESIDUALS[1] - _RESIDUALS[0]
            place = gap * (1 / (sigma * np.hypot(1, self._spread) * step)) - _RESIDUALS[0] / step
            left = np.floor(np.clip(place, 0, len(_RESIDUALS) - 2))
            flat = (left + np.arange(len(table)) * len(_RESIDUALS)).astype(np.intp)
            low, high = table.take(flat), table.ravel()[1:].take(flat)
            log_hazard = np.minimum(low + (place - left) * (high - low), 300)
            return log_hazard, np.exp(log_hazard)
        hazard = self._law.cumulative(np.minimum(gap / sigma, 300))
        if self.frailty == "gamma":
            hazard = np.log1p(self._spread**2 * hazard) / self._spread**2
        return np.log(hazard + 1e-300), hazard

    @cached_property
    def _averaged_log_hazard(self) -> FloatArray:
        """The log cumulative hazard at `_RESIDUALS`, a row per node, interpolated in the spread."""
        positions = np.arcsinh(self._spread)
        grid = np.linspace(0, positions.max(), 6 + int(5 * positions.max()))
        coarse = _RESIDUALS[::5]
        rows = np.array([_average_over_effect(self._law, coarse, sd) for sd in np.sinh(grid)])
        rows = make_interp_spline(coarse, rows, axis=1)(_RESIDUALS)
        return np.maximum.accumulate(make_interp_spline(grid, rows)(positions), axis=1)

    def _median_residual(self) -> FloatArray:
        if self.frailty == "gaussian":
            table = self._averaged_log_hazard
            scaled = [np.interp(np.log(np.log(2)), row, _RESIDUALS) for row in table]
            return np.hypot(1, self._spread) * scaled
        variance = self._spread**2 if self.frailty == "gamma" else np.full(len(self.nodes), 1e-30)
        return self._law.quantile(np.expm1(np.minimum(variance * np.log(2), 300)) / variance)

    def _quantile_weights(self, probabilities: FloatArray) -> FloatArray:
        """With equal weights, each smoothed quantile is a fixed sum of the sorted values."""
        size = len(self.nodes)
        place = np.clip(ndtr(SCORES) * size - 0.5, 0, size - 1)
        to_raw = np.maximum(1 - np.abs(place - np.arange(size)[:, None]), 0)
        return at_probabilities(smoothed(to_raw), probabilities).T.copy()


def _quantiles(values: FloatArray, weights: FloatArray) -> FloatArray:
    """A column for each row of `values`."""
    # Single precision sorts four times as fast, and is good to a ten-millionth of the spread.
    ordered = np.sort((values - values[:, :1]).astype(np.float32), axis=1).astype(float)
    limits = np.clip(np.einsum("qk,ik->qi", weights, ordered), ordered[:, 0], ordered[:, -1])
    return values[:, 0] + limits


def _average_over_effect(law: ErrorLaw, scaled: FloatArray, spread: float) -> FloatArray:
    z = np.arange(-8.5, 8.5, 0.6 / max(spread, 1))
    weights = np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum()
    w = scaled[:, None] * np.hypot(1, spread) - spread * z
    hazard = law.cumulative(np.minimum(w, 300))
    failed, least = -np.expm1(-hazard) @ weights, hazard.min(axis=1)
    far = least - np.log(np.exp(least[:, None] - hazard) @ weights)
    return np.log(
        np.maximum(np.where(failed < 0.5, -np.log1p(-np.minimum(failed, 0.5)), far), 1e-300)
    )
