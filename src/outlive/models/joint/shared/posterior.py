"""Integrals over a subject's random effects, by Gauss-Hermite rules that adapt to the subject.

Given the readings, u is normal, and the event tilts it only along the directions in which the log
hazard changes. The rule is turned to those directions, and each gets as many nodes as the spread of
the log hazard along it needs. Any other direction stays normal, so three nodes are exact for the
likelihood and both its derivatives: through the random effects, the integral has one real
dimension for each cause.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from outlive.models.joint.marker import MarkerDensity, invert
from outlive.numerics.arrays import FloatArray, IntArray

_COUNTS = np.array([3, 4, 5, 7, 9, 12, 16, 21, 28, 37, 49, 65, 87, 115, 151])
_MOST_NODES = 15_000  # For one subject, at a fineness of 1.
_NEGLIGIBLE = 1e-30  # A node's weight; a tail can be far heavier than the mode's normal law.
_STEPS = 200  # Towards the mode; each lowers a large log hazard by about 1.
_BATCH = 200_000  # Numbers in the largest working array, so that it stays in the cache.


class NoChanceError(FloatingPointError):
    """Some `subjects` have a cumulative hazard too large to compute with."""

    def __init__(self, subjects: IntArray) -> None:
        self.subjects = subjects


class Nodes(NamedTuple):
    """The rule for some `subjects`. The last axis runs over nodes.

    `points` holds 1 and then u, `terms` the terms of the cumulative hazard, and `weights` sum to 1.
    `log_integral` is the log of the event's mean likelihood, given the readings.
    """

    subjects: IntArray
    points: FloatArray
    terms: FloatArray
    weights: FloatArray
    log_integral: FloatArray


class Posterior:
    """The law of u given the readings, times exp(`event` - the sum of exp(`exposure`)).

    `exposure` holds lines by subject, cause and time, and `event` one line for each subject. The
    rule also resolves the hazards in `ahead`, which are laid out like `exposure`.
    """

    def __init__(
        self,
        density: MarkerDensity,
        exposure: FloatArray,
        event: FloatArray,
        ahead: FloatArray | None = None,
    ) -> None:
        n, width = event.shape
        mean, covariance = density.spherical()
        # From here on, lines are in v: u, standardised given the readings.
        self._to_u = np.zeros((n, width, width))
        self._to_u[:, 0, 0], self._to_u[:, 1:, 0] = 1, mean[0].T
        self._to_u[:, 1:, 1:] = np.linalg.cholesky(covariance.T)
        self._exposure = exposure.reshape(n, -1, width) @ self._to_u
        if len(beyond := np.flatnonzero(~(self._exposure[..., 0].max(axis=1) < _STEPS - 20))):
            raise NoChanceError(beyond)
        self._event = event[:, None] @ self._to_u
        self._mode, covariance = _find_mode(self._exposure, self._event[:, 0, 1:])
        spread = self._spread(exposure) + (0 if ahead is None else self._spread(ahead))
        variances, axes = (part[..., ::-1] for part in np.linalg.eigh(spread))
        self.spread: FloatArray = np.sqrt(np.maximum(variances, 0))
        """The standard deviation of the log hazard along each axis, the largest first."""
        root = np.linalg.cholesky(axes.mT @ covariance @ axes)
        self._log_volume = np.log(root.diagonal(axis1=1, axis2=2)).sum(axis=1)
        self._to_v = np.zeros_like(self._to_u)
        self._to_v[:, :, 0], self._to_v[:, 1:, 1:] = self._mode, axes @ root

    def rules(self, fineness: float, per_node: int) -> Iterator[Nodes]:
        """Rules for batches of subjects, for a caller that needs `per_node` numbers at a node.

        A subject's rule depends on that subject alone.
        """
        wanted = 2.9 + fineness * self.spread * (7 + 4 * self.spread)
        levels = np.searchsorted(_COUNTS[:-1], wanted)
        while (crowded := _COUNTS[levels].prod(axis=1) > _MOST_NODES * fineness).any():
            levels[crowded] = np.maximum(levels[crowded] - 1, 0)
        keys = levels @ len(_COUNTS) ** np.arange(levels.shape[1])
        for key in np.unique(keys):
            alike = np.flatnonzero(keys == key)
            grid, log_weights = _grid(tuple(_COUNTS[levels[alike[0]]]))
            size = max(_BATCH // (per_node * len(log_weights)), 1)
            for start in range(0, len(alike), size):
                yield self._nodes(alike[start : start + size], grid, log_weights)

    def _nodes(self, subjects: IntArray, grid: FloatArray, log_weights: FloatArray) -> Nodes:
        v = self._to_v[subjects] @ grid
        terms = capped_exp(self._exposure[subjects] @ v)
        log_mass = (self._event[subjects] @ v)[:, 0] - terms.sum(axis=1) + log_weights
        log_mass -= np.einsum("nqj,nqj->nj", v[:, 1:], v[:, 1:]) / 2
        peak = log_mass.max(axis=1)
        mass = np.exp(np.maximum(log_mass - peak[:, None], -500))
        total = mass.sum(axis=1)
        log_integral = peak + np.log(total) + self._log_volume[subjects]
        return Nodes(subjects, self._to_u[subjects] @ v, terms, mass / total[:, None], log_integral)

    def _spread(self, lines: FloatArray) -> FloatArray:
        """Outer products of the slopes: averaged by hazard over time, and summed over causes."""
        n, causes, times, width = lines.shape
        lines = lines.reshape(n, -1, width) @ self._to_u
        level = (lines @ self._mode[..., None]).reshape(n, causes, times)
        share = np.exp(level - level.max(axis=2, keepdims=True))
        share /= share.sum(axis=2, keepdims=True)
        return (lines[..., 1:] * share.reshape(n, -1, 1)).mT @ lines[..., 1:]


def capped_exp(log_terms: FloatArray) -> FloatArray:
    """exp, in place, held where it is already certain death so that products stay finite."""
    return np.exp(np.minimum(log_terms, 100, out=log_terms), out=log_terms)


def _find_mode(exposure: FloatArray, pull: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The mode of a log-concave density in v, after a leading 1, and the inverse curvature."""
    slopes = np.ascontiguousarray(exposure[..., 1:])
    level, mode = exposure[..., :1].copy(), np.zeros((*pull.shape, 1))
    for _ in range(_STEPS):
        weighted = (slopes * np.exp(level)).mT
        covariance = invert((weighted @ slopes + np.eye(pull.shape[1])).T)[0].T.copy()
        step = covariance @ (pull[..., None] - mode - weighted.sum(axis=2, keepdims=True))
        change = slopes @ step
        # Newton's method overshoots only where the hazard rises.
        cut = 1.5 / np.maximum(change.max(axis=1, keepdims=True), 1.5)
        mode += cut * step
        level += cut * change
        if not np.abs(change).max() > 1e-5:
            break
    return np.column_stack([np.ones(len(mode)), mode[..., 0]]), covariance


@lru_cache(256)
def _grid(counts: tuple[int, ...]) -> tuple[FloatArray, FloatArray]:
    """A product rule: points after a leading 1, and log weights against no weight function.

    The counts descend. Where the last three or more are the least, one smaller rule serves them.
    """
    flat = counts.count(_COUNTS[0])
    flat *= flat >= 3
    factors = [_gauss_hermite(count) for count in counts[: len(counts) - flat]]
    points, weights = np.empty((0, 1)), np.ones(1)
    for more, by in [*factors, *([_fifth_degree(flat)] if flat else [])]:
        points = np.vstack([points.repeat(len(by), axis=1), np.tile(more, len(weights))])
        weights = np.outer(weights, by).ravel()
    log_weights = np.log(np.maximum(weights, 1e-300)) + (points**2).sum(axis=0) / 2
    kept = weights > _NEGLIGIBLE
    return np.vstack([np.ones(len(weights)), points])[:, kept], log_weights[kept]


@cache
def _gauss_hermite(count: int) -> tuple[FloatArray, FloatArray]:
    points, weights = np.polynomial.hermite_e.hermegauss(count)
    return points[None], weights / weights.sum()


def _fifth_degree(size: int) -> tuple[FloatArray, FloatArray]:
    """Stroud's rule for a standard normal: points on the axes and at the corners of a cube."""
    on_axes = np.sqrt(size / 2 + 1) * np.hstack([np.eye(size), -np.eye(size)])
    corners = np.sqrt((size + 2) / (size - 2)) * np.array(list(product((-1, 1), repeat=size))).T
    weights = np.repeat([4, (size - 2) ** 2 / 2**size], [2 * size, 2**size]) / (size + 2) ** 2
    return np.hstack([on_axes, corners]), weights
