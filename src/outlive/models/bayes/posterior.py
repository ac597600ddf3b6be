"""The exact posterior density of the parameters, with every frailty integrated out.

The parameters are theta = (1, standardised coefficients) / sigma and the frailty's log spread.
Densities are with respect to log theta[0], the rest of theta, and the log spread.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from outlive.models.bayes.effects import Effect, NoEffect
from outlive.models.bayes.margins import beyond_margins
from outlive.models.bayes.priors import VAGUE_VARIANCE, SpreadPrior
from outlive.models.bayes.rows import Rows
from outlive.numerics.arrays import FloatArray, IntArray, row_slices
from outlive.numerics.optimize import Derivatives
from outlive.numerics.special import Triple

_BLOCK = 30_000  # Residuals handled at once: what fits in a core's cache.
_PIECE = 2_000  # Rows, where clusters can be taken apart from each other.


class Points(NamedTuple):
    """Values of the parameters, one to a row."""

    theta: FloatArray
    log_spread: FloatArray

    def take(self, which: IntArray) -> "Points":
        """Some of the points."""
        return Points(self.theta[which], self.log_spread[which])


class NormalPrior(NamedTuple):
    """The prior of standardised coefficients b: `matrix @ b - centre` is standard normal."""

    matrix: FloatArray
    centre: FloatArray

    @classmethod
    def on(
        cls, rows: Rows, mean: FloatArray, variance: FloatArray, margins: Mapping[int, list[int]]
    ) -> "NormalPrior":
        """From raw means and variances; where a variance is NaN, vague and free of units."""
        vague = np.eye(len(mean))
        vague[1:, 1:] = beyond_margins(rows.design[:, 2:], margins)
        stated = ~np.isnan(variance)
        sd = np.sqrt(np.where(stated, variance, VAGUE_VARIANCE))
        matrix = np.where(stated[:, None], rows.to_raw, vague)
        centre = mean.copy()
        centre[0] -= rows.time_centre * stated[0]
        return cls(matrix / sd[:, None], centre / sd)

    @property
    def log_constant(self) -> float:
        """The matrix is triangular, once simpler columns come first."""
        return float(np.log(self.matrix.diagonal() / np.sqrt(2 * np.pi)).sum())


@dataclass(frozen=True)
class Posterior:
    """`sigma_prior` is None where sigma is fixed at 1."""

    rows: Rows
    effect: Effect
    coef_prior: NormalPrior
    sigma_prior: SpreadPrior | None
    frailty_prior: SpreadPrior

    @property
    def has_frailty(self) -> bool:
        """Whether there is a spread to integrate over."""
        return not isinstance(self.effect, NoEffect)

    def derivatives(self, theta: FloatArray, log_spread: float) -> Derivatives:
        """The log density, with its gradient and Hessian in theta."""
        scale, (matrix, centre) = theta[0], self.coef_prior
        if not scale > 0:
            return -np.inf, np.zeros(len(theta)), np.zeros((len(theta), len(theta)))
        value, gradient, hessian = self.effect.derivatives(
            self.rows, self.rows.design @ theta, float(np.exp(log_spread))
        )
        image = matrix @ theta[1:] / scale
        misfit, slopes = image - centre, np.column_stack([-image, matrix]) / scale
        pull = misfit @ slopes
        hessian = hessian - slopes.T @ slopes
        hessian[0] += pull / scale
        hessian[:, 0] += pull / scale
        gradient = gradient - pull
        rest, first, second = self._scale_terms(-np.log(theta[:1]), np.array([log_spread]))
        gradient[0] -= first[0] / scale
        hessian[0, 0] += (first[0] + second[0]) / scale**2
        return float(value + rest[0] - misfit @ misfit / 2), gradient, hessian

    def log_rest(self, points: Points) -> FloatArray:
        """The log density at each point, less the log-likelihood of its residuals."""
        theta, (matrix, centre) = points.theta, self.coef_prior
        misfit = (theta[:, 1:] / theta[:, :1]) @ matrix.T - centre
        rest = self._scale_terms(-np.log(theta[:, 0]), points.log_spread)[0]
        return rest - (misfit**2).sum(axis=1) / 2

    def blocks(self, points: Points) -> Iterator[tuple[slice, FloatArray, FloatArray]]:
        """Residuals and spreads, a few points at a time to keep memory linear."""
        size, spread = max(_BLOCK // len(self.rows.event), 1), np.exp(points.log_spread)
        for part in row_slices(len(spread), size):
            yield part, points.theta[part] @ self.rows.design.T, spread[part]

    def loglik(self, points: Points) -> FloatArray:
        """The log-likelihood of the residuals at each point."""
        total = np.zeros(len(points.theta))
        for piece in self._pieces():
            for part, w, spread in piece.blocks(points):
                total[part] += self.effect.loglik(piece.rows, w, spread)
        return total

    def effects_at(self, points: Points, scores: FloatArray) -> FloatArray:
        """Each cluster's effect on log time, or log frailty, at each point and its score."""
        blocks = self.blocks(points)
        effects = [self.effect.effects_at(self.rows, w, sd, scores[part]) for part, w, sd in blocks]
        return np.vstack(effects) / self._effect_unit(points)

    def draw_effects(self, points: Points, rng: np.random.Generator) -> FloatArray:
        """The same as `effects_at`, but at random."""
        effects = [
            np.vstack(
                [self.effect.draw(piece.rows, w, sd, rng) for _, w, sd in piece.blocks(points)]
            )
            for piece in self._pieces()
        ]
        return np.hstack(effects) / self._effect_unit(points)

    def natural(self, points: Points) -> FloatArray:
        """A row per point: the intercept and coefficients, log sigma, and log of the frailty sd."""
        log_sigma = -np.log(points.theta[:, 0])
        log_sd = points.log_spread + self.effect.shifts_time * log_sigma
        return np.column_stack([self.rows.raw_coefficients(points.theta), log_sigma, log_sd])

    def _effect_unit(self, points: Points) -> FloatArray | float:
        return points.theta[:, :1] if self.effect.shifts_time else 1.0

    def _pieces(self) -> Iterator["Posterior"]:
        """Runs of whole clusters."""
        firsts = np.unique(self.rows.cluster[::_PIECE])
        for first, last in pairwise([*firsts, len(self.rows.events)]):
            yield replace(self, rows=self.rows.clusters(first, last))

    def _scale_terms(self, log_sigma: FloatArray, log_spread: FloatArray) -> Triple:
        """Jacobians, constants and the priors of both spreads, with derivatives in log sigma."""
        power = len(self.coef_prior.centre) - self.rows.events.sum()
        constant = self.coef_prior.log_constant + self.rows.log_jacobian.sum()
        zero = np.zeros_like(log_sigma)
        terms = np.array([constant + power * log_sigma, zero + power, zero])
        if self.sigma_prior is not None:
            terms += self.sigma_prior.log_density(log_sigma)
        if self.effect.shifts_time:
            terms += self.frailty_prior.log_density(log_spread + log_sigma)
        elif self.has_frailty:
            terms[0] += self.frailty_prior.log_density(log_spread)[0]
        return terms[0], terms[1], terms[2]
