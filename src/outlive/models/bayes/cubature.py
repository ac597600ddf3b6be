"""Numerical integration of the exact posterior, on nodes that the Laplace approximation places.

A fixed low-discrepancy rule integrates the approximation's first two moments exactly. Each node's
weight is then multiplied by the ratio of the exact density to the approximate one, which restores
skewness and heavy tails. Where that ratio varies much, the rule is moved and made finer.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, softmax

from outlive.errors import ConvergenceError
from outlive.models.bayes.criteria import Pointwise, RowSums
from outlive.models.bayes.effects import Given
from outlive.models.bayes.laplace import Laplace, approximate
from outlive.models.bayes.posterior import Points, Posterior
from outlive.numerics.arrays import FloatArray

TARGET_ERROR = 0.012
_FINE_ERROR, _WORST_ERROR = 0.004, 0.12
_MOST_NODES = 2**16
# Rows times nodes in one round: at first, while seeking the fine error, and at most.
_USUAL_WORK, _FINE_WORK, _MOST_WORK = 1.6e6, 3e6, 2e8
_QUADRATURE_COST = 4  # Of a row with a Gaussian effect, against one in closed form.

# Some nodes are spread wider, to reach skewed tails and the posteriors without one row.
_SHARES, _WIDENING = np.array([0.6875, 0.25, 0.0625]), np.array([0, 1.5, 3.5])


class Nodes(NamedTuple):
    """Points with their `scores`, their `weights` under the proposal, and its log density."""

    points: Points
    scores: FloatArray
    weights: FloatArray
    log_density: FloatArray


@dataclass(frozen=True)
class Proposal:
    """The Laplace approximation, with its standard normal scores moved to `shift + root @ z`.

    The shift is linear in the spread: `shifts` holds it at the two spreads in `ends`.
    """

    laplace: Laplace
    ends: FloatArray
    shifts: FloatArray
    root: FloatArray

    @classmethod
    def around(cls, laplace: Laplace) -> "Proposal":
        """The approximation as it is."""
        return cls(
            laplace, np.arange(2.0), np.zeros((2, laplace.dimension)), np.eye(laplace.dimension)
        )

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
        log_spread = nodes.points.log_spread
        ends = np.exp(np.quantile(log_spread, [0.01, 0.99])) + np.array([0, 1e-9])
        basis = _between(ends, log_spread)
        weighted = basis.T * weights
        # The slight ridge keeps both ends together where the weights say nothing of one.
        together = 1e-4 * np.array([[1, -1], [-1, 1]])
        shifts = np.linalg.solve(weighted @ basis + together, weighted @ nodes.scores)
        centred, old = nodes.scores - basis @ shifts, self.root @ self.root.T
        change = (centred.T * weights) @ centred - old
        relative = np.linalg.solve(self.root, np.linalg.solve(self.root, change).T)
        values, vectors = np.linalg.eigh(relative)
        # Directions whose change is no more than a random matrix would show are left alone.
        values = np.where(np.abs(values) > 2 * error * np.sqrt(len(old)), values, 0)
        scaled = self.root @ vectors * np.sqrt(1 + np.clip(values, -0.5, 8))
        laplace = self.laplace.reweighted(log_spread, nodes.weights, weights)
        return Proposal(laplace, ends, shifts, np.linalg.cholesky(scaled @ scaled.T))

    def _widened(
        self, uniform: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        log_spread, log_density, weights = self.laplace.spreads_at(uniform[:, 0])
        size = self.laplace.dimension
        scales = 1 + _WIDENING / np.sqrt(size + 1)
        chosen = np.searchsorted(np.cumsum(_SHARES[:-1]), uniform[:, 1])
        z = ndtri(uniform[:, 2:]) * scales[chosen, None]
        log_ratios = (z**2).sum(axis=1)[:, None] * (1 - scales**-2) / 2 - size * np.log(scales)
        return log_spread, log_density, weights / (np.exp(log_ratios) @ _SHARES), z

    def _nodes(
        self, log_spread: FloatArray, log_density: FloatArray, weights: FloatArray, z: FloatArray
    ) -> Nodes:
        scores = _between(self.ends, log_spread) @ self.shifts + z @ self.root.T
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


def integrate(posterior: Posterior) -> Integral:
    """Refine the rule until its error is small, or until more nodes would cost too much."""
    cost = len(posterior.rows.event) * (_QUADRATURE_COST if posterior.effect.shifts_time else 1)
    laplace = approximate(posterior)
    fewest = _fewest_nodes(laplace)

    def affordable(work: float, most: int = _MOST_NODES) -> int:
        return max(min(_power_of_two(work / cost), most), fewest)

    # Small samples are the least normal, and their nodes are the cheapest.
    usual, fine, most = (
        affordable(_USUAL_WORK, 4096),
        affordable(_FINE_WORK),
        affordable(_MOST_WORK),
    )
    proposal, count, best = Proposal.around(laplace), max(fewest, usual // 8), None
    for attempt in range(10):
        found = weigh(posterior, proposal, proposal.rule(count))
        if count >= usual:
            best = found if best is None or not best.error < found.error else best
            # Where the weights have a heavy tail, the error understates that of the limits.
            heavy = count < 2 * fine and found.error > _FINE_ERROR and pareto_k(found.weights) > 0.3
            enough = _FINE_ERROR if count < fine or heavy else TARGET_ERROR
            if found.error < enough or (count == most and attempt >= 3):
                break
        if not np.isfinite(found.error):
            break
        proposal = proposal.adapted(found.nodes, found.weights, found.error)
        # Go straight past sizes that would be too coarse even if moving halved the variance.
        needed = _power_of_two(count * (found.error / _FINE_ERROR) ** 2 / 2)
        count = min(max(2 * count, usual, min(needed, fine)), most)
    if best is None or not (best.error < _WORST_ERROR and np.isfinite(best.pointwise).all()):
        raise ConvergenceError(
            "The posterior is too far from normal to be integrated: the data say almost nothing "
            "about some parameters. Use fewer terms, merge levels that have no events, or state "
            "narrower priors with ol.Priors(coef_variance=...)."
        )
    return best


def rough_integral(posterior: Posterior) -> Integral:
    """One small rule: enough for the evidence, which converges far sooner than the tails."""
    laplace = approximate(posterior)
    proposal = Proposal.around(laplace)
    return weigh(posterior, proposal, proposal.rule(2 * _fewest_nodes(laplace)))


def weigh(posterior: Posterior, proposal: Proposal, nodes: Nodes) -> Integral:
    """Evaluate the exact posterior at the nodes."""
    sums, weights = RowSums(posterior), np.zeros(len(nodes.weights))
    # Far in the tails a node's terms can overflow; its weight is then nil and it is skipped.
    with np.errstate(all="ignore"):
        log_rest = _log_rest(posterior, proposal, nodes)
        for part, residuals, spread in posterior.blocks(nodes.points):
            given = posterior.effect.given(posterior.rows, residuals, spread)
            weights[part] = _ratio(given.loglik + log_rest[part]) * nodes.weights[part]
            live = weights[part] > 0
            theta, share = nodes.points.theta[part], weights[part]
            if not live.all():
                theta, share, given = theta[live], share[live], Given(*(a[live] for a in given))
            sums.add(share, theta, given)
        pointwise = sums.pointwise()
    total = weights.sum()
    error = float(np.linalg.norm(weights / total - nodes.weights))
    log_evidence = float(proposal.laplace.log_evidence + np.log(total))
    return Integral(posterior, proposal, nodes, weights / total, log_evidence, error, pointwise)


def exact_weights(posterior: Posterior, proposal: Proposal, nodes: Nodes) -> FloatArray:
    """The weights of `weigh`, without the checks of each row."""
    with np.errstate(all="ignore"):
        log_ratio = posterior.loglik(nodes.points) + _log_rest(posterior, proposal, nodes)
        weights = _ratio(log_ratio) * nodes.weights
    return weights / weights.sum()


def _log_rest(posterior: Posterior, proposal: Proposal, nodes: Nodes) -> FloatArray:
    """With the log-likelihood, this makes the log of the exact density over the approximate one."""
    return posterior.log_rest(nodes.points) - nodes.log_density - proposal.laplace.log_evidence


def _ratio(log_ratio: FloatArray) -> FloatArray:
    ratio = np.exp(np.minimum(log_ratio, 100))
    return np.where(ratio > 1e-100, ratio, 0)


def pareto_k(weights: FloatArray) -> float:
    """The shape of a generalised Pareto law for the largest weights, after Zhang and Stephens."""
    size = int(min(len(weights) / 5, 3 * np.sqrt(len(weights))))
    top = np.sort(weights)[-size - 1 :]
    excess = np.maximum(top[1:] - top[0], 1e-12 * top[0])
    places = 30 + int(np.sqrt(size))
    spacing = 1 - np.sqrt(places / (np.arange(places) + 0.5))
    slopes = 1 / excess[-1] + spacing / (3 * excess[int(size / 4 + 0.5) - 1])
    shapes = np.log1p(-slopes[:, None] * excess).mean(axis=1)
    slope = softmax(size * (np.log(-slopes / shapes) - shapes - 1)) @ slopes
    return float((size * np.log1p(-slope * excess).mean() + 5) / (size + 10))


def _between(ends: FloatArray, log_spread: FloatArray) -> FloatArray:
    """The share of each end in a straight line through them."""
    upper = np.interp(np.exp(log_spread), ends, [0, 1])
    return np.column_stack([1 - upper, upper])


def _fewest_nodes(laplace: Laplace) -> int:
    return _power_of_two(max(256, 16 * laplace.dimension))


def _power_of_two(size: float) -> int:
    return 2 ** max(round(float(np.log2(size))), 1)


@lru_cache(maxsize=8)
def _sobol(count: int, dimension: int) -> FloatArray:
    """Always the same points; the first coordinate rises in equal steps."""
    from scipy.stats import qmc

    points = qmc.Sobol(dimension, rng=2024).random(count) + 2.0**-31
    points = points[np.argsort(points[:, 0])]
    points[:, 0] = (np.arange(count) + 0.5) / count
    return points
