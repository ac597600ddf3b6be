"""The latent class likelihood, with its exact gradient and Hessian.

A subject's likelihood is a ratio of two sums over classes: of the chance of all that was seen, and
of the chance of being there at entry. Both leave out the multinomial's denominator, which cancels.
Arrays run over classes, then places in a class's row, then subjects.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from outlive.data.visits import Visits
from outlive.families.baseline import Curve, Jet
from outlive.models.joint.latent.model import LatentModel, centred_rows, normalised
from outlive.models.joint.marker import CrossProducts, MarkerDensity
from outlive.models.joint.mixed import products_of
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.numerics.optimize import Derivatives

_BLOCK = 4096  # Subjects at a time, so that the work stays in the processor's cache.
_LARGEST_HAZARD = 1e100  # A class with more is impossible for the subject, and must not overflow.


class Terms(NamedTuple):
    """Each class's log weight for each subject, and its derivatives in the start of the row.

    `score()` gives the first derivatives, and `curvature(weights)` each class's second ones,
    summed over subjects.
    """

    value: FloatArray
    score: Callable[[], FloatArray]
    curvature: Callable[[FloatArray], FloatArray]


class Posterior(NamedTuple):
    """What is known of each subject, who is the last axis, given all of their data."""

    probabilities: FloatArray
    random_effects: FloatArray
    """By class, effect and subject."""
    beta_scores: FloatArray
    """The marker's score, by class, coefficient and subject."""
    hazards: FloatArray
    """The cumulative hazard from entry, by class, cause and subject."""


class _Clock(NamedTuple):
    """One cause's baseline at the subjects' times, and at the events of that cause."""

    cumulative: Curve
    events: IntArray
    log_hazard: Curve | None


class _Block:
    """Some of the subjects, with all that does not depend on the parameters."""

    def __init__(
        self, model: LatentModel, visits: Visits, products: CrossProducts, subjects: IntArray
    ) -> None:
        outcome = visits.outcome
        self.products = products.take(subjects)
        self.v = centred_rows(visits.v[subjects], model.membership_centre)
        self.w = centred_rows(visits.w[subjects], model.covariate_centre)
        time, self.exit, self.entry = outcome.time[subjects], [], []
        for baseline, happened in zip(model.baselines, visits.events[subjects].T):
            events = np.flatnonzero(happened)
            at_events = baseline.log_hazard(time[events]) if len(events) else None
            self.exit.append(_Clock(baseline.cumulative_hazard(time), events, at_events))
            if outcome.start is not None and outcome.start.any():
                at_entry = baseline.cumulative_hazard(outcome.start[subjects])
                self.entry.append(_Clock(at_entry, events[:0], None))

    def seen(self, model: LatentModel, rows: FloatArray) -> Terms:
        """Membership, the outcome and the readings."""
        value, of_survival, partial = self._survival(model, rows, self.exit, model.width)
        density, beta, variance = self.density(model, rows), model.beta, model.variance

        def score() -> FloatArray:
            whole = of_survival()
            whole[:, beta], whole[:, variance] = density.beta_score, density.variance_score
            return whole

        def curvature(weights: FloatArray) -> FloatArray:
            total, marker = partial(weights), density.hessian(weights)
            total[:, beta, beta], total[:, beta, variance] = marker.beta, marker.cross
            total[:, variance, beta] = marker.cross.mT
            total[0, variance, variance] = marker.variance  # Common, so any class can carry it.
            return total

        return Terms(value + density.log_density, score, curvature)

    def entered(self, model: LatentModel, rows: FloatArray) -> Terms:
        """Membership, and survival to entry."""
        width = model.beta.start if self.entry else model.membership.stop
        return self._survival(model, rows, self.entry, width)

    def density(self, model: LatentModel, rows: FloatArray) -> MarkerDensity:
        return MarkerDensity(self.products, rows[:, model.beta], rows[0, model.variance])

    def posterior(self, model: LatentModel, rows: FloatArray) -> Posterior:
        density = self.density(model, rows)
        late = self._survival(model, rows, self.exit, model.beta.start)
        probabilities = normalised(late.value + density.log_density)[0]
        shifts = [cause.shift for cause in model.causes]
        hazards = -late.score()[:, shifts]  # The score of a log hazard ratio is events less hazard.
        for cause, clock in enumerate(self.exit):
            hazards[:, cause, clock.events] += 1
        if self.entry:
            hazards += self.entered(model, rows).score()[:, shifts]
        return Posterior(probabilities, density.random_effects, density.beta_score, hazards)

    def _survival(
        self, model: LatentModel, rows: FloatArray, clocks: list[_Clock], width: int
    ) -> Terms:
        value = rows[:, model.membership] @ self.v
        parts = []
        for cause, clock in zip(model.causes, clocks):
            linear, working = rows[:, cause.linear] @ self.w, rows[:, cause.baseline]
            terms = self._cause(clock, linear, working[:1] if model.proportional else working)
            value += terms.value
            parts.append((cause.whole, terms))

        def score() -> FloatArray:
            total = np.empty((model.classes, width, self.v.shape[1]))
            total[:, model.membership] = self.v
            for whole, terms in parts:
                total[:, whole] = terms.score()
            return total

        def curvature(weights: FloatArray) -> FloatArray:
            total = np.zeros((model.classes, width, width))
            for whole, terms in parts:
                total[:, whole, whole] = terms.curvature(weights)
            return total

        return Terms(value, score, curvature)

    def _cause(self, clock: _Clock, linear: FloatArray, working: FloatArray) -> Terms:
        """d log h - H for one cause. `working` has a row for each class, or one for all."""
        w, events, r = self.w, clock.events, len(self.w)
        risk, cumulative = np.exp(linear), _stacked(clock.cumulative, working)
        hazard = np.minimum(risk * cumulative.value, _LARGEST_HAZARD)
        slopes = np.concatenate([hazard[:, None] * w, risk[:, None] * cumulative.gradient], axis=1)
        value = -hazard
        at_events = _stacked(clock.log_hazard, working) if clock.log_hazard else None
        if at_events:
            value[:, events] += linear[:, events] + at_events.value

        def score() -> FloatArray:
            total = -slopes
            if at_events:
                total[:, :r, events] += w[:, events]
                total[:, r:, events] += at_events.gradient
            return total

        def curvature(weights: FloatArray) -> FloatArray:
            total = np.empty((len(risk), slopes.shape[1], slopes.shape[1]))
            total[:, :r] = -(weights[:, None] * w) @ slopes.mT
            total[:, r:, :r] = total[:, :r, r:].mT
            total[:, r:, r:] = -cumulative.curvature(weights * risk)
            if at_events:
                total[:, r:, r:] += at_events.curvature(weights[:, events])
            return total

        return Terms(value, score, curvature)


class Likelihood:
    """The likelihood of these subjects, for any number of classes in a model of this form."""

    def __init__(
        self, model: LatentModel, visits: Visits, origin: FloatArray | None = None
    ) -> None:
        products = products_of(visits, origin)
        self._subjects = np.array_split(np.arange(visits.n), -(-visits.n // _BLOCK))
        self._blocks = [_Block(model, visits, products, part) for part in self._subjects]

    def derivatives(
        self,
        model: LatentModel,
        parameters: FloatArray,
        classes: FloatArray | None = None,
        floor: float = -np.inf,
    ) -> Derivatives:
        """The log-likelihood, or its expectation if each subject's `classes` had these weights.

        A value below `floor` may come without derivatives. A third of a search's steps are such.
        """
        rows, size = model.rows(parameters), len(parameters)
        value, gradient, hessian = 0.0, np.zeros(size), np.zeros((size, size))
        for block, subjects in zip(self._blocks, self._subjects):
            known = None if classes is None else classes[:, subjects]
            seen, entered = _Sum(block.seen(model, rows), known), _Sum(block.entered(model, rows))
            value += seen.value - entered.value
            if block is self._blocks[-1] and not value >= floor:
                return value, gradient + np.nan, hessian
            for sign, part in ((1, seen), (-1, entered)):
                slope, bend = part.derivatives(model.spread)
                gradient += sign * slope
                hessian += sign * bend
        return value, gradient, hessian

    def contributions(
        self, model: LatentModel, parameters: FloatArray, with_scores: bool = True
    ) -> FloatArray:
        """A column for each subject: their log-likelihood and then, if asked, its gradient."""
        rows = model.rows(parameters)

        def mixed(terms: Terms) -> FloatArray:
            weights, total = normalised(terms.value)
            if not with_scores:
                return total[None]
            return np.vstack([total, _free(weights[:, None] * terms.score(), model.spread)])

        return np.hstack(
            [mixed(one.seen(model, rows)) - mixed(one.entered(model, rows)) for one in self._blocks]
        )

    def posterior(self, model: LatentModel, parameters: FloatArray) -> Posterior:
        rows = model.rows(parameters)
        parts = zip(*(block.posterior(model, rows) for block in self._blocks))
        return Posterior(*(np.concatenate(part, axis=-1) for part in parts))


def _stacked(curve: Curve, working: FloatArray) -> Jet:
    """A curve under each row of `working`. Its curvature takes and gives a row for each class."""
    jets = [curve(row) for row in working]

    def curvature(weights: FloatArray) -> FloatArray:
        if len(jets) > 1:
            return np.array([jet.curvature(row) for jet, row in zip(jets, weights)])
        return jets[0].curvature(weights.sum(axis=0))[None] / len(weights)

    return Jet(
        np.array([jet.value for jet in jets]), np.array([jet.gradient for jet in jets]), curvature
    )


def _free(by_class: FloatArray, spread: FloatArray) -> FloatArray:
    """Derivatives in the classes' rows, as derivatives in the free parameters."""
    classes, width = by_class.shape[:2]
    return spread[:, :width].reshape(classes * width, -1).T @ by_class.reshape(classes * width, -1)


class _Sum:
    """The sum over subjects of log(sum of exp(terms)), or else of the terms weighted by `known`."""

    def __init__(self, terms: Terms, known: FloatArray | None = None) -> None:
        self._terms, self._known = terms, known is not None
        self._weights, parts = (
            normalised(terms.value) if known is None else (known, known * terms.value)
        )
        self.value = float(parts.sum())

    def derivatives(self, spread: FloatArray) -> tuple[FloatArray, FloatArray]:
        score, bend = self._terms.score(), self._terms.curvature(self._weights)
        spread = spread[:, : score.shape[1]]
        if self._known:
            return _free(score @ self._weights[..., None], spread)[:, 0], _free(
                bend @ spread, spread
            )
        weighted = self._weights[:, None] * score
        means = _free(weighted, spread)
        bend += weighted @ score.mT
        return means.sum(axis=1), _free(bend @ spread, spread) - means @ means.T
