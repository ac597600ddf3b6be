"""The shared model's log-likelihood, with its gradient and Hessian.

With u known, a subject's score is linear in a few features of u. The gradient is its posterior
mean, and the Hessian is the mean Hessian plus the score's posterior variance (Louis's identity).
"""

from typing import NamedTuple

import numpy as np

from outlive.data.visits import History, Visits
from outlive.models.joint.marker import (
    CrossProducts,
    MarkerDensity,
    relative_factor,
    sandwich,
    times_matrix,
    triangle,
)
from outlive.models.joint.mixed import products_of
from outlive.models.joint.shared.hazard import Hazards, Lines, SharedModel
from outlive.models.joint.shared.posterior import Posterior
from outlive.numerics.arrays import FloatArray
from outlive.numerics.optimize import Derivatives

CHUNK = 2048
"""Subjects at a time, which bounds the memory."""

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

    def posterior(self, parameters: FloatArray) -> tuple[MarkerDensity, Lines, Lines, Posterior]:
        """The readings' density, the exposure's and the event's lines, and the law of u."""
        model = self.model
        beta, variance = parameters[None, model.beta], parameters[model.variance]
        density = MarkerDensity(self.products, beta, variance)
        exposure, event = Lines(self.exposure, parameters), Lines(self.event, parameters)
        line = (event.value * self.events).sum(axis=(1, 2))
        return density, exposure, event, Posterior(density, exposure.value, line)

    def derivatives(self, parameters: FloatArray) -> Derivatives:
        """The log-likelihood, its gradient and its Hessian."""
        density, exposure, event, posterior = self.posterior(parameters)
        if not posterior.spread.max() < _WIDEST:
            raise FloatingPointError
        n, width, size = len(self.events), 1 + self.model.n_random, len(parameters)
        marker = _marker_scores(self.model, self.products, parameters)
        quadratic = marker.copy()
        quadratic[:, 0] += (event.slopes() * self.events[..., None]).sum(axis=(1, 2))
        slopes = exposure.slopes().reshape(n, -1, width, size)
        loadings = np.concatenate([quadratic, -slopes], axis=1).reshape(n, -1, size)
        value, moments, squares = _integrate(posterior, loadings, self.fineness)
        scores = (moments[..., 0].reshape(n, 1, -1) @ loadings)[:, 0]
        of_u, of_terms = moments[:, :width, :, 0], moments[:, width:]
        hessian = (
            squares
            - scores.T @ scores
            + _marker_hessian(self.model, self.products, parameters, marker, of_u)
            + event.curvature(self.events * of_u[:, None, None, 0])
            - exposure.curvature(of_terms[..., 0].reshape(exposure.value.shape))
            - slopes.reshape(-1, size).T @ (of_terms @ slopes).reshape(-1, size)
        )
        return value + density.log_density.sum(), scores.sum(axis=0), hessian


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
                    parts = chunk.derivatives(parameters)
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
        entry, events = part.outcome.start, part.events
        chunks = [(1, Chunk(model, part, origin, part.outcome.time, events, rule, entry))]
        if entry is not None and entry.any():
            chunks.append((-1, Chunk(model, part.until(-np.inf), origin, entry, 0 * events, rule)))
        self._room -= sum(chunk.exposure.shape[1] for _, chunk in chunks) * part.n * model.size
        if self._room > 0:
            self._kept[number] = chunks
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
    xr, zr, rr = (part[:, 0] for part in products.residuals(parameters[None, model.beta]))
    rows, columns = triangle(q)
    entries = np.arange(model.factor.start, model.factor.stop)
    forms = np.zeros((len(rr), 1 + q, 1 + q, model.size))
    forms[:, 0, 0, model.beta] = xr
    forms[:, 0, 1:, model.beta] = -times_matrix(products.zx.mT, factor).mT
    forms[:, 0, 1 + columns, entries] = zr[:, rows]
    forms[:, 1:, 1 + columns, entries] = -times_matrix(products.zz, factor)[:, rows].mT
    by_sigma = forms[..., model.factor.stop]
    by_sigma[:, 0, 0] = rr - sigma2 * (products.count + q)
    by_sigma[:, 0, 1:] = -2 * zr @ factor
    by_sigma[:, 1:, 1:] = sandwich(factor.T, products.zz) + np.eye(q)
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
    hessian[beta, beta] = products.xx.sum(axis=0)
    hessian[factor, beta] = np.tensordot(moments[:, 0, 1:], products.zx, (0, 0))[columns, rows]
    hessian[beta, factor] = hessian[factor, beta].T
    pairs = np.tensordot(products.zz, moments[:, 1:, 1:], (0, 0))
    hessian[factor, factor] = pairs[rows[:, None], rows, columns[:, None], columns]
    hessian *= -np.exp(-2 * parameters[sigma])
    hessian[sigma] = hessian[:, sigma] = -2 * np.tensordot(moments, scores, 3)
    hessian[sigma, sigma] -= 2 * (products.count + model.n_random).sum()
    return hessian
