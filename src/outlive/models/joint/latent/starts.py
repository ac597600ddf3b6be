"""Starting values. Most begin as a rough sorting of the subjects into classes.

Subjects are sorted on how their trajectory and their survival differ from their class's, each in
standard deviations, so that no start depends on a unit.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from outlive.models.joint.latent.climb import Climber, Summit
from outlive.models.joint.latent.model import normalised
from outlive.numerics.arrays import FloatArray


class Start(NamedTuple):
    """Each class's row, and if they are still to be fitted, the subjects' weights by class."""

    rows: FloatArray
    classes: FloatArray | None = None


class Parent:
    """A fit to make starts from."""

    def __init__(self, climber: Climber, summit: Summit) -> None:
        self.model, self.rows, self.visits = summit.model, summit.rows, climber.visits
        self.posterior = posterior = climber.likelihood.posterior(self.model, summit.optimum.x)
        self.weights = posterior.probabilities
        scores = posterior.beta_scores[:, self.model.specific]
        martingales = np.clip(climber.events - posterior.hazards, -3, 1)
        self.traits = [_traits(*parts) for parts in zip(self.weights, scores, martingales)]
        self.n_traits = len(self.traits[0])

    def split(self, which: int, direction: FloatArray, share: float) -> Start:
        """One class more: `share` of a class leaves it, from one end of a `direction` in traits."""
        weights, position = self.weights[which], direction @ self.traits[which]
        cut = np.quantile(position, share, weights=weights, method="inverted_cdf")
        leaving = weights * expit(4 * (cut - position) / np.linalg.norm(direction))
        classes = np.vstack([self.weights, leaving])
        classes[which] -= leaving
        return Start(np.vstack([self.rows, self.rows[which]]), classes)

    def random_split(self, rng: np.random.Generator) -> Start:
        which = int(rng.integers(len(self.rows)))
        share = np.exp(rng.uniform(np.log(0.04), np.log(0.6)))
        return self.split(which, self._direction(rng), share)

    def bands(self, classes: int, direction: FloatArray) -> Start:
        """From one class: equally spaced classes along a direction."""
        position = direction @ self.traits[0]
        centres = np.linspace(np.quantile(position, 0.05), np.quantile(position, 0.95), classes)
        width = max(centres[1] - centres[0], 1e-3)
        return self._around(((position - centres[:, None]) / width * 2.5) ** 2)

    def scatter(self, classes: int, rng: np.random.Generator) -> Start:
        """From one class: classes that gather round subjects who are far apart."""
        traits = np.clip(self.traits[0], -4, 4) * self._direction(rng)[:, None]
        distances = np.empty((classes, traits.shape[1]))
        nearest = np.ones(traits.shape[1])
        for g in range(classes):
            chosen = traits[:, rng.choice(len(nearest), p=nearest / nearest.sum())]
            distances[g] = ((traits - chosen[:, None]) ** 2).sum(axis=0)
            nearest = distances[: g + 1].min(axis=0) + 1e-9
        return self._around(6 * distances / max(traits.var(axis=1).sum(), 1e-9))

    def move(self, rng: np.random.Generator) -> Start:
        """As many classes: one is split, and one of the others shares out its subjects."""
        rows, classes = self.random_split(rng)
        assert classes is not None
        kept = np.arange(len(rows)) != rng.integers(len(self.rows))
        return Start(rows[kept], normalised(np.log(classes[kept] + 1e-300))[0])

    def reshape(self, rng: np.random.Generator) -> Start:
        """The same classes with baselines of other shapes, which have peaks of their own."""
        rows = self.rows.copy()
        for cause, baseline in zip(self.model.causes, self.model.baselines):
            shapes = rows[:, cause.baseline][:, int(baseline.has_multiplier) :]
            shapes[:] = np.median(shapes, axis=0) + rng.normal(size=shapes.shape)
        return Start(rows)

    def _direction(self, rng: np.random.Generator) -> FloatArray:
        """Heavy tails make one trait dominate quite often."""
        return rng.standard_t(2, self.n_traits)

    def _around(self, distances: FloatArray) -> Start:
        return Start(np.repeat(self.rows, len(distances), axis=0), normalised(-distances / 2)[0])


def _traits(weights: FloatArray, scores: FloatArray, martingales: FloatArray) -> FloatArray:
    """How far each subject pulls the class's own coefficients, and its martingale residuals."""
    scores = _standardised(scores, weights)
    information = (scores * weights) @ scores.T / weights.sum()
    pulls = np.linalg.solve(information + 1e-9 * np.eye(len(scores)), scores)
    return _standardised(np.vstack([pulls, martingales]), weights)


def _standardised(values: FloatArray, weights: FloatArray) -> FloatArray:
    size = np.sqrt(np.average(values**2, axis=1, weights=weights))
    return values / np.where(size > 0, size, 1)[:, None]
