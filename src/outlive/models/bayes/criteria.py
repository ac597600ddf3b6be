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
        self.sums = np.zeros((7, len(posterior.rows.event)))
        self.effect = np.zeros(len(posterior.rows.events))
        self.coef = np.zeros(posterior.rows.design.shape[1])
        self.total = self.log_scale = self.squared_weights = 0.0

    def add(self, weights: FloatArray, theta: FloatArray, given: Given) -> None:
        """Nodes with their weights, on any scale that stays the same."""
        event, scale = self.posterior.rows.event, theta[:, :1]

        def summed(values: FloatArray, weights: FloatArray, power: int) -> FloatArray:
            """An event's density of log time is `scale` times that of its residual."""
            if_event, otherwise = np.array([weights * scale[:, 0] ** power, weights]) @ values
            return np.where(event, if_event, otherwise)

        mean = given.mean + event * np.log(scale)
        self.sums[0] += weights @ mean
        self.sums[1] += weights @ (given.variance + mean**2)
        self.sums[2] += summed(given.likelihood, weights, 1)
        self.sums[3] += summed(given.surprise, weights, -1)
        self.sums[4] += summed(given.surprise * given.failing, weights, -1)
        self.sums[5] += summed(given.surprise**2, weights**2, -2)
        self.sums[6] += summed(given.surprise, weights**2, -1)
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
