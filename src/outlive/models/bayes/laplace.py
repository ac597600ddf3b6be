"""The nested Laplace approximation: a Gaussian in theta at each value of the frailty's spread.

The whole range of the spread is scanned, because its posterior can have two modes.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import softmax

from outlive.errors import ConvergenceError
from outlive.models.bayes.posterior import Points, Posterior
from outlive.models.bayes.rows import Rows
from outlive.numerics.arrays import FloatArray
from outlive.numerics.optimize import maximize

_STEP = 0.7
_DEPTH = 13.0  # How far the log density falls before the rest is left out.
_HOPELESS = 40.0  # After a fall this deep, no second mode is looked for.
_SURE_RANGE = (np.log(0.02), np.log(12.0))  # Below it the data cannot tell a spread from none.
_LIMITS = (np.log(1e-9), np.log(400.0))
_CELLS, _BINS = 1024, 8
_TEMPER = 0.6  # Flattens the density of nodes over the spread, so that its tails get their share.


class Slice(NamedTuple):
    """The Gaussian at one log spread. The first row of `root` is for log theta[0]."""

    log_spread: float
    log_mass: float
    mode: FloatArray
    root: FloatArray


@dataclass(frozen=True)
class Laplace:
    """Slices in order of spread, and the approximate mass of each cell between `edges`."""

    slices: list[Slice]
    fixed_scale: bool
    edges: FloatArray
    mass: FloatArray
    log_evidence: float

    @property
    def dimension(self) -> int:
        """The free entries of theta."""
        return len(self.slices[0].mode) - self.fixed_scale

    def gaussian(self, rows: Rows) -> tuple[FloatArray, FloatArray]:
        """The mean and sd of each raw coefficient, with every slice taken as Gaussian in them."""
        grid, log_mass = np.array([one[:2] for one in self.slices]).T
        weights = softmax(log_mass + np.log(np.gradient(grid))) if len(grid) > 1 else np.ones(1)
        means, variances = rows.raw_coefficients(np.array([one.mode for one in self.slices])), []
        for one in self.slices:
            slopes = np.column_stack([-one.mode[1:], np.eye(len(one.mode) - 1)]) / one.mode[0]
            root = rows.to_raw @ slopes[:, int(self.fixed_scale) :] @ one.root
            variances.append((root**2).sum(axis=1))
        mean = weights @ means
        return mean, np.sqrt(weights @ (variances + (means - mean) ** 2))

    def spreads_at(self, uniform: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Log spreads, the log of the approximate density there, and weights that restore it."""
        if len(self.slices) == 1:
            return np.zeros(len(uniform)), np.zeros(len(uniform)), np.ones(len(uniform))
        share = self.mass**_TEMPER / (self.mass**_TEMPER).sum()
        log_spread = np.interp(uniform, np.append(0, np.cumsum(share)), self.edges)
        cell = np.searchsorted(self.edges[1:-1], log_spread)
        return log_spread, np.log(self.mass / np.diff(self.edges))[cell], (self.mass / share)[cell]

    def reweighted(
        self, log_spread: FloatArray, before: FloatArray, after: FloatArray
    ) -> "Laplace":
        """With its mass moved as the weights of nodes, in order of spread, have moved."""
        if len(self.slices) == 1:
            return self
        at, old, new = np.reshape([log_spread, before, after], (3, _BINS, -1)).mean(axis=2)
        middles = (self.edges[1:] + self.edges[:-1]) / 2
        mass = self.mass * np.exp(np.interp(middles, at, np.log(np.clip(new / old, 0.3, 3))))
        return replace(self, mass=mass / mass.sum())

    def place(self, log_spread: FloatArray, scores: FloatArray) -> tuple[Points, FloatArray]:
        """The points with these standard normal scores, and the log Jacobian of that map."""
        grid, fixed = np.array([one.log_spread for one in self.slices]), int(self.fixed_scale)
        position = np.interp(log_spread, grid, np.arange(len(grid)))
        shares = np.maximum(1 - np.abs(position - np.arange(len(grid))[:, None]), 0)
        step = np.zeros_like(scores)
        for share, one in zip(shares, self.slices):
            near = np.flatnonzero(share)
            step[near] += share[near, None] * (scores[near] @ one.root.T)
        lead = shares.T @ np.array([one.root[:, 0] for one in self.slices])
        diagonal = shares.T @ np.array([one.root.diagonal() for one in self.slices])
        modes = np.array([one.mode for one in self.slices])
        modes[:, 0] = np.log(modes[:, 0])
        theta = _spline(grid, modes, log_spread)
        theta[:, fixed:] += step
        if not fixed:
            # The other entries follow theta[0] itself, not its log: the residuals are linear in it.
            theta[:, 1:] += lead[:, 1:] / lead[:, :1] * (np.expm1(step[:, :1]) - step[:, :1])
        theta[:, 0] = np.exp(theta[:, 0])
        return Points(theta, log_spread), np.log(diagonal).sum(axis=1)


def approximate(posterior: Posterior) -> Laplace:
    """Scan the spread, and add slices wherever its density bends too fast to interpolate."""
    fixed_scale = posterior.sigma_prior is None
    if not posterior.has_frailty:
        only = _slice(posterior, 0.0, _start(posterior))
        return Laplace([only], fixed_scale, np.zeros(2), np.ones(1), only.log_mass)
    slices = _refine(posterior, _scan(posterior))
    grid, log_mass = np.array([one[:2] for one in slices]).T
    edges = np.interp(np.linspace(0, len(grid) - 1, _CELLS + 1), np.arange(len(grid)), grid)
    log_density = _spline(grid, log_mass, (edges[1:] + edges[:-1]) / 2) - log_mass.max()
    mass = np.exp(np.clip(log_density, -3 * _DEPTH, 2)) * np.diff(edges)
    log_evidence = float(log_mass.max() + np.log(mass.sum()))
    return Laplace(slices, fixed_scale, edges, mass / mass.sum(), log_evidence)


def _spline(grid: FloatArray, values: FloatArray, at: FloatArray) -> FloatArray:
    if len(grid) == 1:
        return np.repeat(values, len(at), axis=0)
    return make_interp_spline(grid, values, k=min(3, len(grid) - 1))(at)


def _start(posterior: Posterior) -> FloatArray:
    rows = posterior.rows
    log_time = rows.design[rows.design[:, 0] > -1e3, 0]
    theta = np.zeros(rows.design.shape[1])
    theta[0] = 1.0 if posterior.sigma_prior is None else 1 / max(log_time.std(), 0.01)
    theta[1] = np.logaddexp.reduce(theta[0] * log_time) - np.log(rows.events.sum())
    return theta


def _slice(posterior: Posterior, log_spread: float, start: FloatArray) -> Slice:
    fixed = np.arange(len(start)) < (posterior.sigma_prior is None)
    found = maximize(
        lambda theta: posterior.derivatives(theta, log_spread), start, fixed=fixed, tolerance=1e-3
    )
    if not found.converged:
        raise ConvergenceError(
            "The posterior has no mode that could be found. There may be too few events for this "
            "many coefficients: use fewer terms, or state narrower priors."
        )
    to_log = np.append(1 / found.x[0], np.ones(len(start) - 1))
    root = np.linalg.cholesky((found.covariance * to_log * to_log[:, None])[~fixed][:, ~fixed])
    log_volume = np.log(root.diagonal() * np.sqrt(2 * np.pi)).sum()
    return Slice(log_spread, found.value + log_volume, found.x, root.astype(float))


def _scan(posterior: Posterior) -> list[Slice]:
    """Up through the range where a mode may hide, then on until the density has died both ways."""
    slices = [_slice(posterior, _SURE_RANGE[0], _start(posterior))]

    def fall(one: Slice) -> float:
        return max(other.log_mass for other in slices) - one.log_mass

    while fall(top := slices[-1]) < (_HOPELESS if top.log_spread < _SURE_RANGE[1] else _DEPTH):
        if top.log_spread > _LIMITS[1]:
            if fall(top) > _DEPTH / 2:
                break
            raise ConvergenceError(
                "The posterior of the frailty's spread does not die away: these data cannot bound "
                "it under this prior. Use an ol.PCPrior for the frailty, or fit without one."
            )
        slices.append(_slice(posterior, top.log_spread + _STEP, _onward(slices)))
    while fall(bottom := slices[0]) < _DEPTH and bottom.log_spread > _LIMITS[0]:
        step = _STEP * (1 + max(_SURE_RANGE[0] - bottom.log_spread - _STEP, 0) / 2)
        slices.insert(0, _slice(posterior, bottom.log_spread - step, bottom.mode))
    return slices


def _onward(slices: list[Slice]) -> FloatArray:
    """A start for the next slice: the last mode, rescaled as it was from the one before."""
    last = slices[-1].mode
    return last * (last[0] / slices[max(len(slices) - 2, 0)].mode[0])


def _refine(posterior: Posterior, slices: list[Slice]) -> list[Slice]:
    """Halve steps until each is under two local sds, and drop the slices that hold no mass."""
    for _ in range(20):
        grid, log_mass = np.array([one[:2] for one in slices]).T
        fall, widths = log_mass.max() - log_mass, np.diff(grid)
        bend = np.abs(np.diff(np.diff(log_mass) / widths)) / (widths[1:] + widths[:-1]) * 2
        bend = np.maximum(np.append(bend, 0), np.append(0, bend))
        nearest = np.minimum(fall[1:], fall[:-1])
        coarse = (nearest < _DEPTH) & (bend * widths**2 > 4 + 2 * nearest)
        if not coarse.any():
            break
        for k in np.flatnonzero(coarse)[::-1]:
            start = (slices[k].mode + slices[k + 1].mode) / 2
            slices.insert(k + 1, _slice(posterior, (grid[k] + grid[k + 1]) / 2, start))
    top = max(one.log_mass for one in slices)
    held = np.flatnonzero([top - one.log_mass < _DEPTH for one in slices])
    return slices[max(held[0] - 1, 0) : held[-1] + 2]
