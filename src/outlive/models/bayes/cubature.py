"""Numerical integration of the exact posterior, on nodes that the Laplace approximation places.

A fixed low-discrepancy rule integrates the approximation's first two moments exactly. Each node's
weight is then multiplied by the ratio of the exact density to the approximate one, which restores
skewness and heavy tails. Where that ratio varies much, the rule is moved and made finer.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from outlive.errors import ConvergenceError
from outlive.models.bayes.criteria import Pointwise, RowSums
from outlive.models.bayes.laplace import Laplace
from outlive.models.bayes.posterior import Points, Posterior
from outlive.numerics.arrays import FloatArray

TARGET_ERROR = 0.015
_WORST_ERROR = 0.12
_WIDE_SHARE = 0.25  # Of the nodes: these reach the tails, and the posteriors without one row.
_MOST_NODES = 2**16
_MOST_WORK = 1e8  # Nodes times rows, in one round.


class Nodes(NamedTuple):
    """Points with their `scores`, their `weights` under the proposal, and its log density."""

    points: Points
    scores: FloatArray
    weights: FloatArray
    log_density: FloatArray


@dataclass(frozen=True)
class Proposal:
    """The Laplace approximation, with its standard normal scores moved to `shift + root @ z`."""

    laplace: Laplace
    shift: FloatArray
    root: FloatArray

    @classmethod
    def around(cls, laplace: Laplace) -> "Proposal":
        """The approximation as it is."""
        return cls(laplace, np.zeros(laplace.dimension), np.eye(laplace.dimension))

    def rule(self, count: int) -> Nodes:
        """Nodes in mirrored pairs, scaled so that their covariance is exact."""
        uniform = _sobol(count // 2, self.laplace.dimension + 2)
        log_spread, log_density, weights, z = self._widened(uniform)
        weights = weights / weights.sum()
        values, vectors = np.linalg.eigh((z.T * weights) @ z)
        z = z @ (vectors / np.sqrt(values)) @ vectors.T
        log_spread, log_density, weights = np.repeat([log_spread, log_density, weights], 2, axis=1)
        z = np.stack([z, -z], axis=1).reshape(count, -1)
        return self._nodes(log_spread, log_density, weights, z)

    def sample(self, count: int, rng: np.random.Generator) -> Nodes:
        """Independent random nodes."""
        return self._nodes(*self._widened(rng.random((count, self.laplace.dimension + 2))))

    def adapted(self, nodes: Nodes, weights: FloatArray, error: float) -> "Proposal":
        """Moved to the mean and covariance that the exact weights show, as far as noise allows."""
        shift = weights @ nodes.scores
        centred, old = nodes.scores - shift, self.root @ self.root.T
        change = (centred.T * weights) @ centred - old
        relative = np.linalg.solve(self.root, np.linalg.solve(self.root, change).T)
        values, vectors = np.linalg.eigh(relative)
        # Directions whose change is no more than a random matrix would show are left alone.
        values = np.where(np.abs(values) > 2 * error * np.sqrt(len(shift)), values, 0)
        scaled = self.root @ vectors * np.sqrt(1 + np.clip(values, -0.5, 8))
        return Proposal(self.laplace, shift, np.linalg.cholesky(scaled @ scaled.T))

    def _widened(
        self, uniform: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        log_spread, log_density, weights = self.laplace.spreads_at(uniform[:, 0])
        size = self.laplace.dimension
        wide = 1 + 1.8 / np.sqrt(size + 1)
        z = ndtri(uniform[:, 2:]) * np.where(uniform[:, 1:2] < _WIDE_SHARE, wide, 1.0)
        log_wide_ratio = (z**2).sum(axis=1) * (1 - wide**-2) / 2 - size * np.log(wide)
        weights = weights / (1 - _WIDE_SHARE + _WIDE_SHARE * np.exp(log_wide_ratio))
        return log_spread, log_density, weights, z

    def _nodes(
        self, log_spread: FloatArray, log_density: FloatArray, weights: FloatArray, z: FloatArray
    ) -> Nodes:
        scores = self.shift + z @ self.root.T
        points, log_jacobian = self.laplace.place(log_spread, scores)
        log_normal = -((z**2).sum(axis=1) + z.shape[1] * np.log(2 * np.pi)) / 2
        log_density = log_density + log_normal - log_jacobian - np.log(self.root.diagonal()).sum()
        return Nodes(points, scores, weights / weights.sum(), log_density)


@dataclass(frozen=True)
class Integral:
    """The posterior as weighted points.

    `error` is what a posterior mean's error would be, in posterior sds, if the nodes were random.
    """

    posterior: Posterior
    proposal: Proposal
    nodes: Nodes
    weights: FloatArray
    log_evidence: float
    error: float
    pointwise: Pointwise


def integrate(posterior: Posterior, laplace: Laplace) -> Integral:
    """Refine the rule until its error is small, or until more nodes would cost too much."""
    n, proposal = len(posterior.rows.event), Proposal.around(laplace)
    # Small samples are the least normal, and their nodes are the cheapest.
    count = _power_of_two(max(np.clip(3e5 / n, 256, 4096), 32 * laplace.dimension))
    most = max(min(_MOST_NODES, _power_of_two(_MOST_WORK / n)), count)
    best = None
    for attempt in range(8):
        found = weigh(posterior, proposal, proposal.rule(count))
        best = found if best is None or found.error < best.error or count == most else best
        if found.error < TARGET_ERROR or (count == most and attempt >= 3):
            break
        proposal = proposal.adapted(found.nodes, found.weights, found.error)
        count = min(count * (2 if attempt or found.error < 2 * TARGET_ERROR else 1), most)
    if best is None or not best.error < _WORST_ERROR:
        raise ConvergenceError(
            "The posterior is too far from normal to be integrated: the data say almost nothing "
            "about some parameters. Use fewer terms, merge levels that have no events, or state "
            "narrower priors with ol.Priors(coef_variance=...)."
        )
    return best


def weigh(posterior: Posterior, proposal: Proposal, nodes: Nodes) -> Integral:
    """Evaluate the exact posterior at the nodes."""
    sums, weights = RowSums(posterior), np.zeros(len(nodes.weights))
    rough_evidence = proposal.laplace.log_evidence
    # Far in the tails a node's terms can overflow; its weight is then nil and it is skipped.
    with np.errstate(all="ignore"):
        log_rest = posterior.log_rest(nodes.points) - nodes.log_density - rough_evidence
        for part, residuals, spread in posterior.blocks(nodes.points):
            given = posterior.effect.given(posterior.rows, residuals, spread)
            ratio = np.exp(np.minimum(given.loglik + log_rest[part], 100))
            live = ratio > 1e-100
            weights[part] = np.where(live, ratio * nodes.weights[part], 0)
            theta, share = nodes.points.theta[part], weights[part]
            if not live.all():
                theta, share, given = theta[live], share[live], given._make(a[live] for a in given)
            sums.add(share, theta, given)
        pointwise = sums.pointwise()
    total = weights.sum()
    error = float(np.linalg.norm(weights / total - nodes.weights))
    log_evidence = float(rough_evidence + np.log(total))
    return Integral(posterior, proposal, nodes, weights / total, log_evidence, error, pointwise)


def _power_of_two(size: float) -> int:
    return 2 ** max(round(float(np.log2(size))), 1)


@lru_cache(maxsize=8)
def _sobol(count: int, dimension: int) -> FloatArray:
    """Always the same points; the first coordinate is at the middles of equal steps."""
    from scipy.stats import qmc

    points = qmc.Sobol(dimension, rng=2024).random(count) + 2.0**-31
    points[:, 0] = (np.floor(points[:, 0] * count) + 0.5) / count
    return points
