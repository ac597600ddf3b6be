"""Upper bounds on the likelihood of every model that is one term away from a fitted one.

A step that changes the linear predictors over a range r scales the information by at least
exp(-r), since it scales no share of a risk set by less. So after one Newton step towards each
neighbour, what is left to gain is bounded by the gradient there and the information here.
"""

import numpy as np

from outlive.evaluation.partial_likelihood import CoxEstimate, Hazards, PartialLikelihood
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray, row_slices

_SLACK = 1e-5
_BLOCK = 2048  # Rows whose products stay in the processor's cache.


def bound_neighbours(
    model: PartialLikelihood, columns: IntArray, estimate: CoxEstimate, moves: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """The bound and a column of starting values for each column of `moves`.

    A column of `moves` marks the model's columns that enter, or that leave `columns`.
    """
    size, count = moves.shape
    coef, inside, infinite = np.zeros(size), np.zeros(size, bool), np.zeros(size, bool)
    coef[columns], inside[columns], infinite[columns] = estimate.coef, True, estimate.infinite
    # Coefficients on their way to infinity step back, or they would run further at every move.
    retreat = np.where(infinite, 0.8, 1.0)[:, None]
    plain = np.repeat(coef[:, None] * retreat, count, axis=1)
    if estimate.aliased.any():
        return np.full(count, np.inf), plain
    with np.errstate(all="ignore"):
        ceilings, starts = _Quadratic(model, coef, inside, moves).bound(bool(infinite.any()))
    ceilings[~np.isfinite(ceilings) | (infinite @ moves)] = np.inf
    # Leaving a term out never raises the likelihood.
    leaving = inside @ moves
    ceilings[leaving] = np.minimum(ceilings[leaving], estimate.loglik)
    usable = np.isfinite(starts).all(axis=0) & ~(infinite @ moves)
    return ceilings + _SLACK, np.where(usable, starts * retreat, plain)


class _Quadratic:
    """The information at a fit, split into the fitted columns and a whitened block for each move.

    For a column outside the fit, its `axes` column changes that coefficient and lets the fitted
    ones adjust. For one inside, it is the direction in which to bring that coefficient to zero.
    """

    def __init__(
        self, model: PartialLikelihood, coef: FloatArray, inside: BoolArray, moves: BoolArray
    ) -> None:
        self.model, self.coef, self.moves = model, coef, moves.astype(float)
        self.sign = np.where(inside @ moves, -1.0, 1.0)
        self.state = state = model.at(coef)
        information = state.information()
        self.root = np.zeros((len(coef), inside.sum()))
        self.root[inside] = _inverse_root(
            information[inside][:, inside], np.ones(2 * [inside.sum()])
        )
        covariance = self.root @ self.root.T
        axes = np.where(inside, covariance, np.eye(len(coef)) - covariance @ information)
        whitener = _inverse_root(axes.T @ information @ axes, self.moves @ self.moves.T)
        self.axes = axes @ whitener
        self.push = np.where(inside, -coef, state.score @ axes) @ whitener

    def bound(self, separated: bool) -> tuple[FloatArray, FloatArray]:
        model, x = self.model, self.model.x
        steps = self.axes @ (self.push[:, None] * self.moves)
        logliks, gradients = _after_steps(model, steps + self.coef[:, None])
        fitted, moved = self.root.T @ gradients, (self.axes.T @ gradients) * self.moves
        decrement = np.abs((fitted**2).sum(axis=0) + self.sign * (moved**2).sum(axis=0))
        if separated:
            # Rows with no risk left cannot matter: without them the likelihood is higher.
            alive = model.sets.event | (self.state.expected > 1e-7)
            x = x[alive] - x[alive].mean(axis=0)
        spread, leverage = self._extremes(x, steps)
        kept = np.exp(-spread)
        # Along any line, the likelihood rises by at most `gain`, provided that `reach` is below 1.
        reach = np.maximum(2 * np.sqrt(decrement * leverage) / kept, 1e-4)
        gain = decrement / kept * (reach + (1 - reach) * np.log1p(-reach)) / reach**2
        second = self.root @ fitted + self.sign * (self.axes @ moved)
        starts = self.coef[:, None] + steps + np.where(decrement < 1, second, 0)
        return logliks + gain, np.where(logliks > -np.inf, starts, np.nan)

    def _extremes(self, x: FloatArray, steps: FloatArray) -> tuple[FloatArray, FloatArray]:
        """For each move, the range of its step over the rows, and the most leverage of any row."""
        found = []
        for rows in row_slices(len(x), _BLOCK):
            # With a row for each direction, the extremes are taken along contiguous memory.
            block = x[rows].T
            moved, along = steps.T @ block, self.axes.T @ block
            fitted = np.square(self.root.T @ block).sum(axis=0).max()
            found.append((moved.max(axis=1), -moved.min(axis=1), fitted, (along**2).max(axis=1)))
        high, low, fitted, outer = (np.max(part, axis=0) for part in zip(*found))
        return high + low, fitted + (self.sign > 0) * (outer @ self.moves)


def _after_steps(model: PartialLikelihood, coefs: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The log-likelihood and its gradient at each column of `coefs`."""
    hazards = Hazards(model, model.x @ coefs)
    expected = hazards.expected()
    expected *= model.weights[:, None]
    return hazards.loglik, (model.event_weights @ model.x)[:, None] - model.x.T @ expected


def _inverse_root(matrix: FloatArray, blocks: FloatArray) -> FloatArray:
    """W with W'MW = 1, where M is `matrix` within `blocks`. Nothing finite if M is singular."""
    scale = np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
    scaled = matrix * blocks / scale / scale[:, None]
    np.fill_diagonal(scaled, 1 + 1e-13)
    try:
        return np.linalg.inv(np.linalg.cholesky(scaled)).T / scale[:, None]
    except np.linalg.LinAlgError:
        return np.full_like(matrix, np.nan)
