"""The marginal log-likelihood of a parametric frailty model, with exact derivatives.

The parameters are the coefficients, each stratum's working baseline parameters, and lastly v.
"""

import numpy as np
import pandas as pd

from outlive.families.baseline import Baseline, Curve, Jet
from outlive.families.law import FrailtyLaw
from outlive.families.proportional import proportional, stratified, summed
from outlive.models.frailty.evidence import ClusterEvidence
from outlive.models.frailty.posterior import FrailtyGrid, Posterior
from outlive.models.frailty.rows import Rows
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray
from outlive.numerics.optimize import Derivatives

# Rows at a time: few enough that a block's arrays stay in the processor's cache.
_BLOCK_ROWS = 12_000
_INTERVAL_BLOCK_ROWS = 400


class Likelihood:
    """Set up once for a baseline, and evaluated under any frailty law."""

    def __init__(self, rows: Rows, baseline: Baseline, n_strata: int, center: FloatArray) -> None:
        self.rows, self.baseline, self.n_strata = rows, baseline, n_strata
        self.has_intervals = bool(rows.in_interval.any())
        self.n_coef = rows.x.shape[1]
        self.size = self.n_coef + n_strata * baseline.size + 1
        self._positions = rows.blocks(_INTERVAL_BLOCK_ROWS if self.has_intervals else _BLOCK_ROWS)
        self._blocks = [_Block(rows.take(at), baseline, n_strata, center) for at in self._positions]
        self._most_events = int(np.bincount(rows.cluster, rows.event).max())

    @property
    def least_frailty(self) -> float:
        """Below this, the derivatives in v cannot be trusted, and v is taken for 0."""
        return 1e-4 if self.has_intervals else 0.0

    def __call__(self, law: FrailtyLaw, parameters: FloatArray) -> Derivatives:
        """The value, gradient and Hessian."""
        total = _Total(self.size)
        others, v = parameters[:-1], float(parameters[-1])
        grid = FrailtyGrid(law, v, self._most_events) if self.has_intervals else None
        for block in self._blocks:
            block.add_events(total, others)
            exposure = block.exposure(others)
            if grid is not None:
                total.add_intervals(grid, block, exposure, block.widths(others))
            else:
                total.add_moments(law, v, block.events, exposure, 1.0)
            if block.before_entry is not None:
                entry = block.before_entry(others)
                total.add_moments(law, v, np.zeros(len(entry.value), np.intp), entry, -1.0)
        return total.value, total.gradient, total.hessian

    def observed_and_expected(self, parameters: FloatArray) -> tuple[IntArray, FloatArray]:
        """Each cluster's exactly timed events, and its cumulative hazard at Z = 1."""
        expected = [block.exposure(parameters[:-1]).value for block in self._blocks]
        return np.concatenate([block.events for block in self._blocks]), np.concatenate(expected)

    def evidence(self, parameters: FloatArray, labels: pd.Index) -> ClusterEvidence:
        """What the data say about each cluster."""
        exposure, gradient = _joined([block.exposure for block in self._blocks], parameters)
        widths = width_gradient = owner = None
        if self.has_intervals:
            widths, width_gradient = _joined([block.widths for block in self._blocks], parameters)
            owner = np.sort(self.rows.cluster[self.rows.in_interval])
        return ClusterEvidence(
            labels=labels,
            events=np.concatenate([block.events for block in self._blocks]),
            exposure=exposure,
            exposure_gradient=gradient,
            widths=widths,
            width_gradient=width_gradient,
            width_owner=owner,
        )

    def row_hazards(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each row's cumulative hazard at Z = 1: while at risk, and before a truncated entry."""
        hazards = np.empty((2, len(self.rows.time)))
        for at, block in zip(self._positions, self._blocks):
            rows = block.rows
            spans = [(rows.start, rows.time), (0 * rows.start, rows.start * rows.truncated)]
            hazards[:, at] = [block.between(*span)(parameters[:-1]).value for span in spans]
        return hazards[0], hazards[1]


def _joined(curves: list[Curve], parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
    values, gradients = zip(*(curve(parameters[:-1])[:2] for curve in curves))
    return np.concatenate(values), np.hstack(gradients)


class _Block:
    """Whole clusters, in order, with the curves that their likelihood needs."""

    def __init__(self, rows: Rows, baseline: Baseline, n_strata: int, center: FloatArray) -> None:
        self.rows, self.baseline, self.n_strata = rows, baseline, n_strata
        self.x = np.subtract(rows.x.T, center[:, None], order="C")
        sizes = np.bincount(rows.cluster)
        exact = rows.event & ~rows.in_interval
        self.events = np.bincount(rows.cluster[exact], minlength=len(sizes))
        self._event_x, event_time = self.x @ exact, rows.time[exact]
        self._log_hazard = stratified(
            lambda at: baseline.log_hazard(event_time[at]), rows.strata[exact], n_strata
        )
        self.exposure = summed(self.between(rows.start * ~rows.truncated, rows.time), sizes)
        self.before_entry = None
        if rows.truncated.any():
            late = np.unique(rows.cluster[rows.truncated], return_counts=True)[1]
            self.before_entry = summed(
                self.between(0 * rows.start, rows.start, rows.truncated), late
            )
        self.width_owner: IntArray = rows.cluster[rows.in_interval]
        self.widths = self.between(rows.time, rows.upper, rows.in_interval)

    def between(
        self, start: FloatArray, stop: FloatArray, chosen: BoolArray | slice = slice(None)
    ) -> Curve:
        """The chosen rows' cumulative hazards over a span of time."""
        start, stop = start[chosen], stop[chosen]
        baseline = stratified(
            lambda at: self.baseline.accumulated(start[at], stop[at]),
            self.rows.strata[chosen],
            self.n_strata,
        )
        return proportional(baseline, self.x[:, chosen])

    def add_events(self, total: "_Total", others: FloatArray) -> None:
        p = len(self.x)
        jet = self._log_hazard(others[p:])
        total.value += self._event_x @ others[:p] + jet.value.sum()
        total.gradient[:p] += self._event_x
        total.gradient[p:-1] += jet.gradient.sum(axis=1)
        total.hessian[p:-1, p:-1] += jet.curvature(np.ones(len(jet.value)))


class _Total:
    """A running sum of terms of the log-likelihood."""

    def __init__(self, size: int) -> None:
        self.value, self.gradient, self.hessian = 0.0, np.zeros(size), np.zeros((size, size))

    def add_moments(self, law: FrailtyLaw, v: float, d: IntArray, s: Jet, sign: float) -> None:
        moment = law.log_moment(d, s.value, v)
        self.value += sign * moment.value.sum()
        self.gradient[:-1] += sign * (s.gradient @ moment.ds)
        self.gradient[-1] += sign * moment.dv.sum()
        bend = (s.gradient * moment.dss) @ s.gradient.T + s.curvature(moment.ds)
        self.hessian[:-1, :-1] += sign * bend
        self.hessian[-1, :-1] += sign * (s.gradient @ moment.dsv)
        self.hessian[:-1, -1] = self.hessian[-1, :-1]
        self.hessian[-1, -1] += sign * moment.dvv.sum()

    def add_intervals(self, grid: FrailtyGrid, block: _Block, s: Jet, widths: Jet) -> None:
        """Louis's identity: the posterior mean of the Hessian, plus the variance of the score."""
        if not np.isfinite(s.value.sum() + widths.value.sum()):
            self.value = -np.inf
            return
        posterior = Posterior(grid, block.events, s.value, widths.value, block.width_owner)
        mass, slopes = posterior.mass, posterior.width_slopes
        scores = posterior.scores(s.gradient, widths.gradient)
        mean_scores = np.einsum("pcm,cm->pc", scores, mass)
        spread = ((scores - mean_scores[..., None]) * np.sqrt(mass)).reshape(len(scores), -1)
        weighted = mass[block.width_owner] * slopes
        bend = -(weighted * (slopes + posterior.z)).sum(axis=1)
        self.value += posterior.log_total.sum()
        self.gradient += mean_scores.sum(axis=1)
        self.hessian += spread @ spread.T
        self.hessian[:-1, :-1] += (
            (widths.gradient * bend) @ widths.gradient.T
            + widths.curvature(weighted.sum(axis=1))
            - s.curvature(mass @ posterior.z)
        )
        self.hessian[-1, -1] += mass.sum(axis=0) @ grid.prior_slopes[1, posterior.nodes]
