"""What follows from the fitted jumps: the baseline, its errors, and each cluster's exposure."""

from dataclasses import dataclass

import numpy as np

from outlive.models.cox.baseline import StepHazard, last_times
from outlive.models.frailty.evidence import ClusterEvidence
from outlive.models.frailty.problem import Problem
from outlive.models.frailty.semiparametric_likelihood import Point
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.numerics.rounding import as_meant
from outlive.savable import savable

_ANCHORS = 128
_AT_ONCE = 16


@savable
class JumpHazard(StepHazard):
    """`gradient` is that of `cumulative` in the coefficients and v, as the jumps follow them."""

    gradient: FloatArray


@dataclass(frozen=True)
class Solution:
    """The maximum, where the log jumps have these `slopes` in the coefficients and v."""

    problem: Problem
    point: Point
    slopes: FloatArray

    def baseline(self) -> JumpHazard:
        """The cumulative hazard at a frailty of 1."""
        rows, data, jumps = self.problem.rows, self.point.data, self.point.jumps
        return JumpHazard(
            time=data.sets.time,
            stratum=data.sets.stratum,
            cumulative=data.sets.running(jumps)[:, 0],
            last_time=last_times(rows.time, rows.strata),
            centre=data.centre,
            shift=0.0,
            gradient=data.sets.running(jumps * self.slopes),
        )

    def evidence(self) -> ClusterEvidence:
        """Its gradient has one row more than usual, for what v changes through the jumps."""
        point, data = self.point, self.point.data
        gradient = point.exposure_change(self.slopes)
        gradient[:, :-1] += point.exposure_gradient
        by_cluster = np.zeros((2 * data.n_clusters, 2 + gradient.shape[1]))
        by_cluster[data.terms] = np.column_stack([data.events, point.exposure, gradient])
        events, exposure, *slopes = by_cluster[: data.n_clusters].T
        return ClusterEvidence(
            labels=self.problem.labels,
            events=events.astype(np.intp),
            exposure=exposure,
            exposure_gradient=np.array(slopes),
        )

    def row_hazards(self) -> tuple[FloatArray, FloatArray]:
        """Each row's cumulative hazard at Z = 1: while at risk, and before a late entry."""
        data, hazard, n = self.point.data, self.point.hazard, len(self.problem.rows.time)
        sign = data.sign[data.owner]
        at_risk = np.maximum(np.bincount(data.row, sign * hazard, n), 0)
        return at_risk, np.bincount(data.row, (sign < 0) * hazard, n).astype(float)

    def step_variance(self) -> FloatArray:
        """Of the cumulative hazard at each step, if the coefficients and v were known.

        Each exact value costs a solve. So the part that the frailty adds, which is a smooth
        multiple of the squared hazard, is interpolated between at most a few hundred of them.
        """
        sets, jumps = self.point.data.sets, self.point.jumps
        cumulative, plain = sets.running(np.hstack([jumps, jumps**2 / sets.count[:, None]])).T
        if self.point.theta[-1] == 0:
            return plain
        steps, opening = np.arange(len(sets)), np.flatnonzero(sets.opens)
        # Closer together towards the end, where few are at risk and the jumps are large.
        spaced = np.linspace(0, len(sets) - 1, _ANCHORS), len(sets) - np.geomspace(1, len(sets), 32)
        anchors = np.unique(np.concatenate([*spaced, opening, opening[1:] - 1]).astype(np.intp))
        exact = self.variance(sets.stratum[anchors], sets.time[anchors], np.ones(len(anchors)))
        added = (exact - plain[anchors]) / cumulative[anchors] ** 2
        return np.maximum(plain + np.interp(steps, anchors, added) * cumulative**2, 0)

    def variance(
        self,
        strata: IntArray,
        times: FloatArray,
        of_baseline: FloatArray,
        of_exposure: tuple[IntArray, FloatArray] | None = None,
    ) -> FloatArray:
        """Through the jumps alone, of multiples of the baseline and of some clusters' exposures."""
        point, data, found = self.point, self.point.data, np.empty(len(times))
        for first in range(0, len(times), _AT_ONCE):
            own = slice(first, first + _AT_ONCE)
            passed = data.sets.stratum[:, None] == strata[own]
            passed &= data.sets.time[:, None] <= as_meant(times[own])
            right = point.jumps * passed * of_baseline[own]
            if of_exposure is not None:
                clusters, factor = of_exposure
                members = data.terms[:, None] == clusters[own]
                right += point.by_jump(members * factor[own])
            found[own] = (right * point.solve(right, 1e-4)[0]).sum(axis=0)
        return found
