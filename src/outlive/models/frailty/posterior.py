"""A cluster's frailty given its data, on a grid of log Z that serves every law."""

from functools import cached_property

import numpy as np
from scipy.special import logsumexp, ndtri

from outlive.families.law import FrailtyLaw
from outlive.numerics.arrays import FloatArray, IntArray

_DEPTH = 60.0
_GROWTH = 0.07  # From one step of the grid to the next, away from the prior's peak.


class FrailtyGrid:
    """Nodes of the trapezoid rule, close enough for the prior and for the sharpest likelihood."""

    def __init__(self, law: FrailtyLaw, v: float, most_events: int, fineness: int = 1) -> None:
        self.law, self.v = law, v
        if v == 0:
            self.w = self._log_step = np.zeros(1)
            return
        centre, width, lower, upper = law.spread(v, _DEPTH)
        widest = 1 / np.sqrt(1 / 0.25**2 + (most_events + 1) / 0.6**2)
        stretch, length = min(width / 2 / widest, 1.0), widest / _GROWTH

        def position(w: float) -> float:
            reach = abs(w - centre) / length
            return np.copysign(
                np.arcsinh(np.sinh(min(reach, 30)) / stretch) + max(reach - 30, 0), w - centre
            )

        tau = np.arange(position(lower), position(upper), _GROWTH / fineness)
        # w = length asinh(stretch sinh(tau)), which is a straight line once |tau| is large.
        near = np.clip(tau, -60, 60)
        bent = stretch * np.sinh(near)
        self.w = centre + length * (np.arcsinh(bent) + tau - near)
        self._log_step = np.log(np.cosh(near) / np.hypot(1, bent))

    @cached_property
    def log_prior(self) -> FloatArray:
        """The log of each node's prior mass."""
        return self._log_prior(self.v) if self.v else np.zeros(1)

    @cached_property
    def prior_slopes(self) -> FloatArray:
        """The first and second derivatives of `log_prior` in v, by five-point differences."""
        if self.v == 0:
            return np.zeros((2, 1))
        step = 3e-3 * min(self.v, (self.law.upper * 1.01 - self.v) / 2)
        around = [self._log_prior(self.v + k * step) - self.log_prior for k in (-2, -1, 1, 2)]
        stencil = np.array([[1, -8, 8, -1], [-1 / step, 16 / step, 16 / step, -1 / step]])
        return stencil @ around / (12 * step)

    def _log_prior(self, v: float) -> FloatArray:
        log_mass = self.law.log_density(self.w, v) + self._log_step
        return log_mass - logsumexp(log_mass)


class Posterior:
    """Some clusters on the nodes that matter to them.

    The likelihood of a cluster is Z^d exp(-sZ), times 1 - exp(-Z width) for each event that is
    known only to lie in an interval. `owner` gives each width's cluster, in order. Every factor is
    positive, so nothing cancels however large the cluster.
    """

    def __init__(
        self, grid: FrailtyGrid, d: IntArray, s: FloatArray, widths: FloatArray, owner: IntArray
    ) -> None:
        self.grid, self.d, self.s, self.widths, self.owner = grid, d, s, widths, owner
        stride = 4
        coarse = self._log_joint(slice(None, None, stride))
        kept = np.flatnonzero(~(coarse < coarse.max(axis=1, keepdims=True) - 40).all(axis=0))
        self.nodes = slice(max(kept[0] - 1, 0) * stride, (kept[-1] + 1) * stride + 1)
        log_joint = self._log_joint(self.nodes)
        self.w = grid.w[self.nodes]
        self.z = np.exp(np.minimum(self.w, 200))
        self.log_total = logsumexp(log_joint, axis=1)
        self.mass = np.exp(log_joint - self.log_total[:, None])

    @cached_property
    def width_slopes(self) -> FloatArray:
        """The derivative of each interval's log probability in its width, at each node."""
        return self.z / np.expm1(np.minimum(np.outer(self.widths, self.z), 700))

    def scores(self, s_gradient: FloatArray, width_gradient: FloatArray) -> FloatArray:
        """The gradient of the log joint density by parameter (v last), cluster and node."""
        scores = np.empty((len(s_gradient) + 1, *self.mass.shape))
        for score, of_s, of_width in zip(scores, s_gradient, width_gradient):
            score[:] = self._by_cluster(self.width_slopes * of_width[:, None])
            score -= np.outer(of_s, self.z)
        scores[-1] = self.grid.prior_slopes[0, self.nodes]
        return scores

    def quantiles(self, probabilities: FloatArray) -> FloatArray:
        """Of Z, a row per cluster. The grid must be fine: partial sums converge slowly."""
        padded = np.pad(self.mass, ((0, 0), (1, 1)))
        below = self.mass.cumsum(axis=1) - self.mass / 2 - (padded[:, 2:] - padded[:, :-2]) / 24
        scores = ndtri(np.clip(below, 1e-12, 1 - 1e-12))
        return np.exp([np.interp(ndtri(probabilities), row, self.w) for row in scores])

    def _log_joint(self, nodes: slice) -> FloatArray:
        w = self.grid.w[nodes]
        z = np.exp(np.minimum(w, 200))
        inside = np.log(np.maximum(-np.expm1(-np.outer(self.widths, z)), 1e-300))
        total = self.grid.log_prior[nodes] + np.outer(self.d, w) - np.outer(self.s, z)
        return total + self._by_cluster(inside)

    def _by_cluster(self, rows: FloatArray) -> FloatArray:
        total = np.zeros((len(self.s), rows.shape[1]))
        clusters, starts = np.unique(self.owner, return_index=True)
        total[clusters] = np.add.reduceat(rows, starts, axis=0)
        return total
