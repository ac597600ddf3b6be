"""Cumulative incidence from cause-specific Cox models, by the product limit, with its errors."""

from collections.abc import Sequence

import numpy as np

from outlive.models.cox.result import CoxFit
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.numerics.jit import kernel
from outlive.results.fit import from_rows


@kernel
def _product_limit(risks: FloatArray, jumps: FloatArray, ends: IntArray, out: FloatArray) -> None:
    """Each row's chance of each cause, and then of none, after `ends` steps, which ascend."""
    causes = risks.shape[1]
    state = np.empty(causes + 1)
    for row in range(len(risks)):
        state[:] = 0.0
        alive, step = 1.0, 0
        for place in range(len(ends)):
            while step < ends[place] and alive > 1e-200:
                total = 0.0
                for cause in range(causes):
                    total += risks[row, cause] * jumps[step, cause]
                # A step cannot take more than all who are left.
                taken = alive / total if total > 1 else alive
                for cause in range(causes):
                    state[cause] += taken * risks[row, cause] * jumps[step, cause]
                alive *= max(1 - total, 0.0)
                step += 1
            state[causes] = alive
            for cause in range(causes + 1):
                out[row, place, cause] = min(state[cause], 1.0)


class Incidence:
    """The causes' hazards in one stratum, on the event times of them all, to be read at `times`."""

    def __init__(self, fits: Sequence[CoxFit], stratum: int, times: FloatArray) -> None:
        self.fits = fits
        self.steps = [fit.baseline.steps(stratum) for fit in fits]
        own_times = [fit.baseline.time[own] for fit, own in zip(fits, self.steps)]
        grid = np.unique(np.concatenate(own_times))
        self.places = [np.searchsorted(grid, time) for time in own_times]
        self.jumps = np.zeros((len(grid), len(fits)))
        for k, fit in enumerate(fits):
            self.jumps[self.places[k], k] = self._jumps(fit.baseline.cumulative, k)
        self.ends = np.searchsorted(grid, times, side="right")
        self.unknown = times > fits[0].baseline.last_time[stratum]

    def states(self, x: FloatArray) -> FloatArray:
        """By row, time and state: the causes, and last the chance of no event."""
        risks, same = np.unique(self._risks(x), axis=0, return_inverse=True)
        ends, place = np.unique(self.ends, return_inverse=True)
        found = self._after(risks, ends)[same.ravel()][:, place]
        found[:, self.unknown] = np.nan
        return found

    def errors(self, x: FloatArray, state: int) -> FloatArray:
        """Standard errors of one state's probability, by row and time."""
        found = np.array(
            [self._variance(row, risks, state) for row, risks in zip(x, self._risks(x))]
        )
        return np.where(self.unknown, np.nan, np.sqrt(np.maximum(found, 0)))

    def _jumps(self, running: FloatArray, cause: int) -> FloatArray:
        return np.diff(running[self.steps[cause]], axis=0, prepend=0)

    def _risks(self, x: FloatArray) -> FloatArray:
        return np.column_stack([fit.baseline.risk(x, fit.coef.to_numpy()) for fit in self.fits])

    def _after(self, risks: FloatArray, ends: IntArray) -> FloatArray:
        out = np.empty((len(risks), len(ends), len(self.fits) + 1))
        _product_limit(np.ascontiguousarray(risks), self.jumps, ends, out)
        return out

    def _variance(self, x: FloatArray, risks: FloatArray, state: int) -> FloatArray:
        """By the delta method through every jump and coefficient."""
        count = len(self.jumps)
        path = self._after(risks[None], np.arange(count + 1))[0]
        total = self.jumps @ risks
        # Those whom a step takes are lost to what would have followed it.
        later = np.tile(path[self.ends, state], (count, 1))
        if state < len(self.fits):
            later -= path[1:, state, None]
        lost = later / np.where(total < 1, 1 - total, np.inf)[:, None]
        variance, influence = np.zeros(len(self.ends)), np.zeros(1)
        for k, (fit, places) in enumerate(zip(self.fits, self.places)):
            gained = np.where(total < 1, k == state, 0.0)
            if state < len(self.fits):
                share = risks[state] * self.jumps[:, state] / np.maximum(total, 1)
                gained += np.where(total < 1, 0, ((k == state) - share) / np.maximum(total, 1))
            slope = (gained * path[:-1, -1])[places, None] - lost[places]
            slope *= risks[k] * (places[:, None] < self.ends)
            baseline = fit.baseline
            moved = np.outer(x - baseline.centre, self.jumps[places, k])
            on_coef = (moved - self._jumps(baseline.gradient, k).T) @ slope
            if fit.robust:
                on_jumps = np.zeros((len(baseline.time), len(self.ends)))
                on_jumps[self.steps[k]] = slope
                rows = from_rows(fit.rows, "robust intervals for competing risks")
                influence = influence + rows.influence(on_jumps, on_coef)
            else:
                variance += self._jumps(baseline.variance, k) @ slope**2
                variance += (fit.covariance.to_numpy() @ on_coef * on_coef).sum(axis=0)
        return np.square(influence).sum(axis=0) if self.fits[0].robust else variance
