"""The posterior predictive law of a new patient's time, in a new cluster."""

from collections.abc import Sequence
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
from outlive.numerics.arrays import FloatArray, IntArray, row_dot
from outlive.savable import savable

_CELLS = 200_000  # Patients times nodes held at once.
_RESIDUALS = np.linspace(-25, 15, 1601)  # Over the sd that the effect gives them.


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
        sigma, asked = np.exp(self.nodes[:, -2]), 0 if probabilities is None else len(probabilities)
        found = np.ones((1 + asked, len(x), len(times)))
        for rows in self._blocks(len(x)):
            location = self._location(x[rows])
            for k in np.flatnonzero(times):
                hazard = self._cumulative_hazard((np.log(times[k]) - location) / sigma)
                found[0, rows, k] = np.exp(-hazard).mean(axis=1)
                if probabilities is not None:
                    log_hazard = np.log(np.clip(hazard, 1e-300, 1e3))
                    found[1:, rows, k] = np.exp(
                        -np.exp(self._quantiles(log_hazard, 1 - probabilities))
                    )
        return found

    def median(self, x: FloatArray, probabilities: FloatArray) -> FloatArray:
        """Posterior quantiles of each patient's median time: a row for each probability."""
        offset = np.exp(self.nodes[:, -2]) * self._median_residual()
        found = np.empty((len(probabilities), len(x)))
        for rows in self._blocks(len(x)):
            found[:, rows] = self._quantiles(self._location(x[rows]) + offset, probabilities)
        with np.errstate(over="ignore"):
            return np.exp(found)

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

    def _blocks(self, n: int) -> list[slice]:
        size = max(_CELLS // len(self.nodes), 1)
        return [slice(first, first + size) for first in range(0, n, size)]

    def _location(self, x: FloatArray) -> FloatArray:
        # Not BLAS, so that equal patients get exactly equal predictions.
        return self.nodes[:, 0] + np.einsum(
            "ij,kj->ik", np.ascontiguousarray(x), self.nodes[:, 1:-2]
        )

    def _cumulative_hazard(self, w: FloatArray) -> FloatArray:
        """Minus log survival averaged over the frailty, for a column of residuals per node."""
        if self.frailty == "gaussian":
            table, step = self._averaged_log_hazard, _RESIDUALS[1] - _RESIDUALS[0]
            place = (w / np.hypot(1, self._spread) - _RESIDUALS[0]) / step
            left = np.clip(place, 0, len(_RESIDUALS) - 2).astype(np.intp)
            flat = left + np.arange(len(table)) * len(_RESIDUALS)
            low, high = table.take(flat), table.take(flat + 1)
            return np.exp(np.minimum(low + (place - left) * (high - low), 300))
        hazard = self._law.cumulative_hazard(np.minimum(w, 300))[0]
        if self.frailty == "gamma":
            return np.log1p(self._spread**2 * hazard) / self._spread**2
        return hazard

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

    def _quantiles(self, values: FloatArray, probabilities: FloatArray) -> FloatArray:
        """Smoothed quantiles of each row: with equal weights, a linear map of its sorted values."""
        place = np.clip(ndtr(SCORES) * len(self.nodes) - 0.5, 0, len(self.nodes) - 1.000001)
        left, ordered = place.astype(np.intp), np.sort(values, axis=1)
        raw = ordered[:, left] + (place - left) * (ordered[:, left + 1] - ordered[:, left])
        limits = at_probabilities(smoothed(raw), probabilities)
        return np.clip(limits, ordered[:, :1], ordered[:, -1:]).T


def _average_over_effect(law: ErrorLaw, scaled: FloatArray, spread: float) -> FloatArray:
    z = np.arange(-8.5, 8.5, 0.6 / max(spread, 1))
    weights = np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum()
    w = scaled[:, None] * np.hypot(1, spread) - spread * z
    hazard = law.cumulative_hazard(np.minimum(w, 300))[0]
    failed, least = -np.expm1(-hazard) @ weights, hazard.min(axis=1)
    far = least - np.log(np.exp(least[:, None] - hazard) @ weights)
    return np.log(
        np.maximum(np.where(failed < 0.5, -np.log1p(-np.minimum(failed, 0.5)), far), 1e-300)
    )
