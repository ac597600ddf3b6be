"""The shared model's log-likelihood, with its gradient and Hessian.

With u known, a subject's score is linear in a few features of u. The gradient is its posterior
mean, and the Hessian is the mean Hessian plus the score's posterior variance (Louis's identity).
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from outlive.data.visits import History, Visits
from outlive.models.joint.marker import (
    CrossProducts,
    MarkerDensity,
    relative_factor,
    sandwich,
    triangle,
)
from outlive.models.joint.mixed import products_of
from outlive.models.joint.shared.hazard import Hazards, Lines, SharedModel
from outlive.models.joint.shared.posterior import Nodes, Posterior
from outlive.numerics.arrays import FloatArray
from outlive.numerics.optimize import Derivatives

CHUNK = 1024
"""Subjects at a time. Arrays for more are handed back to the system between uses, which is slow."""

_KEPT_TERMS = 60_000_000  # Set-up kept between steps, in subjects times nodes times parameters.
_WIDEST = 25.0  # No rule resolves a log hazard with a larger standard deviation.


class Rule(NamedTuple):
    """How finely to integrate: over the random effects, and in nodes over time."""

    fineness: float
    time_nodes: int


class Chunk:
    """Some subjects' likelihood of their readings, and of surviving to `end` or having an event."""

    def __init__(
        self,
        model: SharedModel,
        history: History,
        origin: FloatArray,
        end: FloatArray,
        events: FloatArray,
        rule: Rule,
        entry: FloatArray | None = None,
    ) -> None:
        self.model, self.events, self.fineness = model, events[:, :, None, None], rule.fineness
        self.products = products_of(history, origin)
        # Splitting at entry makes the rule's error before it cancel in the likelihood.
        self.exposure = Hazards.between(model, history, 0 * end, end, rule.time_nodes, entry)
        self.event = Hazards.at(model, history, end[:, None], events.sum(axis=1, keepdims=True))


class Evaluation:
    """A `Chunk` at given parameters: its lines, and the `posterior` law of u.

    That law's rule also resolves the hazards in `ahead`.
    """

    def __init__(
        self, chunk: Chunk, parameters: FloatArray, ahead: FloatArray | None = None
    ) -> None:
        self._chunk, self._model, self._parameters = chunk, chunk.model, parameters
        beta, variance = parameters[None, chunk.model.beta], parameters[chunk.model.variance]
        self._density = MarkerDensity(chunk.products, beta, variance)
        self.exposure, self._event = (
            Lines(chunk.exposure, parameters),
            Lines(chunk.event, parameters),
        )
        line = (self._event.value * chunk.events).sum(axis=(1, 2))
        self.posterior = Posterior(self._density, self.exposure.value, line, ahead)

    def rules(self, per_node: int = 0) -> Iterator[Nodes]:
        """The posterior's, for a caller that needs `per_node` numbers of its own at a node."""
        return self.posterior.rules(
            self._chunk.fineness, per_node + self.exposure.value[0, ..., 0].size
        )

    def weighted_score(self, rule: Nodes, weights: FloatArray) -> FloatArray:
        """Sums of the score over a rule's nodes, for each subject and row of their `weights`."""
        n, rows, nodes = weights.shape
        by_point = (weights[:, :, None] * rule.points[:, None]).reshape(n, -1, nodes)
        moments = by_point @ np.concatenate([rule.points, rule.terms], axis=1).mT
        moments = moments.reshape(n, rows, rule.points.shape[1], -1).mT
        return moments.reshape(n, rows, -1) @ self._loadings[rule.subjects]

    def contributions(self, with_scores: bool) -> FloatArray:
        """A column for each subject: their log-likelihood and then, if asked, its gradient."""
        columns = np.empty((1 + with_scores * self._model.size, len(self.exposure.value)))
        for rule in self.rules():
            columns[0, rule.subjects] = rule.log_integral
            if with_scores:
                columns[1:, rule.subjects] = self.weighted_score(rule, rule.weights[:, None])[
                    :, 0
                ].T
        columns[0] += self._density.log_density[0]
        return columns

    def derivatives(self) -> Derivatives:
        """The log-likelihood, its gradient and its Hessian."""
        if not self.posterior.spread.max() < _WIDEST:
            raise FloatingPointError
        chunk, loadings, slopes = self._chunk, self._loadings, self._slopes
        n, _, width, size = slopes.shape
        value, moments, squares = _integrate(self.posterior, loadings, chunk.fineness)
        scores = (moments[..., 0].reshape(n, 1, -1) @ loadings)[:, 0]
        of_u, of_terms = moments[:, :width, :, 0], moments[:, width:]
        hessian = (
            squares
            - scores.T @ scores
            + _marker_hessian(self._model, chunk.products, self._parameters, self._marker, of_u)
            + self._event.curvature(chunk.events * of_u[:, None, None, 0])
            - self.exposure.curvature(of_terms[..., 0].reshape(self.exposure.value.shape))
            - slopes.reshape(-1, size).T @ (of_terms @ slopes).reshape(-1, size)
        )
        return value + self._density.log_density.sum(), scores.sum(axis=0), hessian

    @cached_property
    def _marker(self) -> FloatArray:
        return _marker_scores(self._model, self._chunk.products, self._parameters)

    @cached_property
    def _slopes(self) -> FloatArray:
        slopes = self.exposure.slopes()
        return slopes.reshape(len(slopes), -1, *slopes.shape[-2:])

    @cached_property
    def _loadings(self) -> FloatArray:
        """The score's coefficients on the features that `_integrate` describes."""
        n, terms, width, size = self._slopes.shape
        loadings = np.empty((n, width + terms, width, size))
        loadings[:, :width] = self._marker
        loadings[:, 0] += (self._event.slopes() * self._chunk.events[..., None]).sum(axis=(1, 2))
        np.negative(self._slopes, out=loadings[:, width:])
        return loadings.reshape(n, -1, size)


class Likelihood:
    """An objective for `maximize`. Delayed entry divides by the chance of surviving to entry."""

    def __init__(self, model: SharedModel, visits: Visits, origin: FloatArray, rule: Rule) -> None:
        self._settings, self._parts = (model, origin, rule), list(visits.chunks(CHUNK))
        self._kept: dict[int, list[tuple[int, Chunk]]] = {}
        self._room = _KEPT_TERMS

    def __call__(self, parameters: FloatArray) -> Derivatives:
        size = len(parameters)
        value, gradient, hessian = 0.0, np.zeros(size), np.zeros((size, size))
        try:
            for number in range(len(self._parts)):
                for sign, chunk in self._chunks(number):
                    parts = Evaluation(chunk, parameters).derivatives()
                    value += sign * parts[0]
                    gradient += sign * parts[1]
                    hessian += sign * parts[2]
        except (np.linalg.LinAlgError, FloatingPointError):  # A trial step went far too far.
            value = -np.inf
        return value, gradient, hessian

    def _chunks(self, number: int) -> list[tuple[int, Chunk]]:
        """One part's terms with their signs: kept while there is room, and otherwise made anew."""
        if number in self._kept:
            return self._kept[number]
        (model, origin, rule), part = self._settings, self._parts[number]
        chunks = signed_chunks(model, part, origin, rule)
        self._room -= sum(chunk.exposure.shape[1] for _, chunk in chunks) * part.n * model.size
        if self._room > 0:
            self._kept[number] = chunks
        return chunks


def signed_chunks(
    model: SharedModel, visits: Visits, origin: FloatArray, rule: Rule
) -> list[tuple[int, Chunk]]:
    """What the log-likelihood adds, and with delayed entry what it subtracts."""
    entry, events = visits.outcome.start, visits.events
    chunks = [(1, Chunk(model, visits, origin, visits.outcome.time, events, rule, entry))]
    if entry is not None and entry.any():
        chunks.append((-1, Chunk(model, visits.until(-np.inf), origin, entry, 0 * events, rule)))
    return chunks


def _integrate(
    posterior: Posterior, loadings: FloatArray, fineness: float
) -> tuple[float, FloatArray, FloatArray]:
    """The summed log integrals, the means of features times (1, u), and the summed squared scores.

    The features are the products of (1, u) with itself and with each term of the cumulative hazard.
    """
    n, features, size = loadings.shape
    width = 1 + posterior.spread.shape[1]
    value, moments, squares = 0.0, np.empty((n, features, width)), np.zeros((size, size))
    for subjects, points, terms, weights, log_integral in posterior.rules(fineness, features):
        rooted = points * np.sqrt(weights)[:, None]
        products = np.concatenate([points, terms], axis=1)[:, :, None] * rooted[:, None]
        products = products.reshape(len(subjects), features, -1)
        moments[subjects] = products @ rooted.mT
        scores = (products.mT @ loadings[subjects]).reshape(-1, size)
        squares += scores.T @ scores
        value += log_integral.sum()
    return value, moments.reshape(n, -1, width, width), squares


def _marker_scores(
    model: SharedModel, products: CrossProducts, parameters: FloatArray
) -> FloatArray:
    """The scores of the readings and of u ~ N(0, σ²I), as quadratic forms in (1, u)."""
    variance, q = parameters[model.variance], model.n_random
    factor, sigma2 = relative_factor(variance), np.exp(2 * variance[-1])
    xr, zr, rr = (part[0].T for part in products.residuals(parameters[None, model.beta]))
    rows, columns = triangle(q)
    entries = np.arange(model.factor.start, model.factor.stop)
    forms = np.zeros((len(rr), 1 + q, 1 + q, model.size))
    forms[:, 0, 0, model.beta] = xr
    forms[:, 0, 1:, model.beta] = -(factor.T @ products.xz).T
    forms[:, 0, 1 + columns, entries] = zr[:, rows]
    forms[:, 1:, 1 + columns, entries] = -(factor.T @ products.zz)[rows].T
    by_sigma = forms[..., model.factor.stop]
    by_sigma[:, 0, 0] = rr - sigma2 * (products.count + q)
    by_sigma[:, 0, 1:] = -2 * zr @ factor
    by_sigma[:, 1:, 1:] = sandwich(factor.T, products.zz).T + np.eye(q)
    return forms / sigma2


def _marker_hessian(
    model: SharedModel,
    products: CrossProducts,
    parameters: FloatArray,
    scores: FloatArray,
    moments: FloatArray,
) -> FloatArray:
    """The mean derivative of `_marker_scores`, given the means of (1, u)(1, u)'."""
    beta, factor, sigma = model.beta, model.factor, model.factor.stop
    rows, columns = triangle(model.n_random)
    hessian = np.zeros((model.size, model.size))
    hessian[beta, beta] = products.xx.sum(axis=2)
    hessian[factor, beta] = (products.xz @ moments[:, 0, 1:])[:, rows, columns].T
    hessian[beta, factor] = hessian[factor, beta].T
    pairs = np.tensordot(products.zz, moments[:, 1:, 1:], 1)
    hessian[factor, factor] = pairs[rows[:, None], rows, columns[:, None], columns]
    hessian *= -np.exp(-2 * parameters[sigma])
    hessian[sigma] = hessian[:, sigma] = -2 * np.tensordot(moments, scores, 3)
    hessian[sigma, sigma] -= 2 * (products.count + model.n_random).sum()
    return hessian
