"""DIC, WAIC, CPO and PIT, from running sums over the nodes of the integration."""

from typing import NamedTuple

import numpy as np

from outlive.models.bayes.effects import Given
from outlive.models.bayes.posterior import Posterior
from outlive.numerics.arrays import FloatArray


class Pointwise(NamedTuple):
    """A value per row, in the order of the input. Sums over rows give the criteria.

    `cpo_error` is the relative error that the CPO would have if the nodes were random draws.
    """

    mean_loglik: FloatArray
    plug_in_loglik: FloatArray
    log_mean_likelihood: FloatArray
    variance: FloatArray
    log_cpo: FloatArray
    pit: FloatArray
    cpo_error: FloatArray


class RowSums:
    """Weighted sums for each row, so that no array of nodes by rows is ever held."""

    def __init__(self, posterior: Posterior) -> None:
        self.posterior = posterior
        self._event, self._censored = posterior.rows.event * 1.0, ~posterior.rows.event * 1.0
        self.sums = np.zeros((7, len(posterior.rows.event)))
        self.effect = np.zeros(len(posterior.rows.events))
        self.coef = np.zeros(posterior.rows.design.shape[1])
        self.total = self.log_scale = self.squared_weights = 0.0

    def add(self, weights: FloatArray, theta: FloatArray, given: Given) -> None:
        """Nodes with their weights, on any scale that stays the same."""
        scale = theta[:, :1]
        # An event's density of log time is `scale` times that of its residual.
        density = self._event * scale + self._censored
        mean, surprise = given.mean + self._event * np.log(scale), given.surprise / density
        terms = (
            (weights, mean),
            (weights, given.variance + mean**2),
            (weights, given.likelihood * density),
            (weights, surprise),
            (weights, surprise * given.failing),
            (weights**2, surprise**2),
            (weights**2, surprise),
        )
        for total, (share, values) in zip(self.sums, terms):
            total += np.dot(share, values)
        unit = scale[:, 0] if self.posterior.effect.shifts_time else 1.0
        self.effect += (weights / unit) @ given.effect
        self.coef += weights @ (theta / scale)
        self.log_scale += float(weights @ np.log(scale[:, 0]))
        self.total += weights.sum()
        self.squared_weights += float(weights @ weights)

    def pointwise(self) -> Pointwise:
        """The posterior averages."""
        rows, total = self.posterior.rows, self.total
        mean, square, likelihood, surprise, failing = self.sums[:5] / total
        squared, cross = self.sums[5:]
        scatter = squared / surprise**2 - 2 * cross / surprise + self.squared_weights
        columns = (
            mean + rows.log_jacobian,
            self._plug_in() + rows.log_jacobian,
            np.log(np.maximum(likelihood, 1e-300)) + rows.log_jacobian,
            np.maximum(square - mean**2, 0),
            rows.log_jacobian - np.log(surprise),
            np.clip(failing / surprise, 0, 1),
            np.sqrt(np.maximum(scatter, 0)) / total,
        )
        return Pointwise(*map(rows.as_given, columns))

    def _plug_in(self) -> FloatArray:
        """At the posterior means of the coefficients, log sigma, and each effect or log frailty."""
        rows, kind = self.posterior.rows, self.posterior.effect
        log_scale = self.log_scale / self.total
        scale = np.exp(log_scale)
        effect = self.effect / self.total * (scale if kind.shifts_time else 1.0)
        residuals = rows.design @ self.coef / self.total * scale
        return kind.at_effect(rows.event, residuals, effect[rows.cluster]) + rows.event * log_scale
