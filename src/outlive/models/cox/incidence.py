"""Cumulative incidence from cause-specific Cox models, by the product limit, with its errors."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from outlive.models.cox.result import CoxFit
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.numerics.jit import kernel
from outlive.numerics.rounding import as_meant
from outlive.results.fit import from_rows

_CELLS = 100_000  # Patients times steps at a time.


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
        self.fits, times = fits, as_meant(times)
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
        size = max(_CELLS // (len(self.jumps) + len(self.ends)), 1)
        blocks = [self._variance(x[row : row + size], state) for row in range(0, len(x), size)]
        return np.where(self.unknown, np.nan, np.sqrt(np.maximum(np.vstack(blocks), 0)))

    def _jumps(self, running: FloatArray, cause: int) -> FloatArray:
        return np.diff(running[self.steps[cause]], axis=0, prepend=0)

    def _risks(self, x: FloatArray) -> FloatArray:
        return np.column_stack([fit.baseline.risk(x, fit.coef.to_numpy()) for fit in self.fits])

    def _after(self, risks: FloatArray, ends: IntArray) -> FloatArray:
        out = np.empty((len(risks), len(ends), len(self.fits) + 1))
        _product_limit(np.ascontiguousarray(risks), self.jumps, ends, out)
        return out

    @cached_property
    def _increments(self) -> list[FloatArray]:
        """For each cause, a row per step: its jump's variance, the jump, and minus its gradient."""
        baselines = [fit.baseline for fit in self.fits]
        running = [np.column_stack([b.variance, b.cumulative, b.gradient]) for b in baselines]
        return [self._jumps(values, cause) for cause, values in enumerate(running)]

    def _slopes(
        self, x: FloatArray, state: int
    ) -> tuple[FloatArray, list[tuple[FloatArray, FloatArray]]]:
        """The state's chance P by row and time, and for each cause two arrays by row and step.

        Once a step has passed, the derivative of P in its jump is the first less P x the second.
        """
        risks = self._risks(x)
        path = self._after(risks, np.arange(len(self.jumps) + 1))
        total = risks @ self.jumps.T
        # Those whom a step takes are lost to what would have followed it.
        lost = 1 / np.where(total < 1, 1 - total, np.inf)
        slopes = []
        for cause, own in enumerate(self.places):
            direct = np.zeros((len(x), len(own)))
            if state < len(self.fits):
                # A step that takes everyone can only change how they are shared among the causes.
                scale = np.maximum(total[:, own], 1)
                share = np.outer(risks[:, state], self.jumps[own, state]) / scale
                gained = ((cause == state) - share * (total[:, own] >= 1)) / scale
                direct = gained * path[:, own, -1] + path[:, own + 1, state] * lost[:, own]
            slopes.append((risks[:, cause, None] * direct, risks[:, cause, None] * lost[:, own]))
        return path[:, self.ends, state], slopes

    def _variance(self, x: FloatArray, state: int) -> FloatArray:
        """By the delta method through every jump and coefficient."""
        chance, slopes = self._slopes(x, state)
        variance, on_coef = np.zeros_like(chance), []
        for fit, own, (direct, lost), steps in zip(
            self.fits, self.places, slopes, self._increments
        ):
            passed = np.searchsorted(own, self.ends)
            moved = _sums(direct, steps[:, 1:], passed)
            moved -= chance[:, :, None] * _sums(lost, steps[:, 1:], passed)
            slope = moved[:, :, :1] * (x - fit.baseline.centre)[:, None] - moved[:, :, 1:]
            on_coef.append(slope)
            variance += (slope @ fit.covariance.to_numpy() * slope).sum(axis=2)
            for power, product in enumerate([direct**2, -2 * direct * lost, lost**2]):
                variance += chance**power * _sums(product, steps[:, :1], passed)[:, :, 0]
        if self.fits[0].robust:
            for row in range(len(x)):
                influence = sum(
                    self._influence(
                        k, direct[row, :, None] - np.outer(lost[row], chance[row]), on_coef[k][row]
                    )
                    for k, (direct, lost) in enumerate(slopes)
                )
                variance[row] = np.square(influence).sum(axis=0)
        return variance

    def _influence(self, cause: int, slope: FloatArray, on_coef: FloatArray) -> FloatArray:
        fit = self.fits[cause]
        on_jumps = np.zeros((len(fit.baseline.time), len(self.ends)))
        on_jumps[self.steps[cause]] = slope * (self.places[cause][:, None] < self.ends)
        rows = from_rows(fit.rows, "robust errors of risks")
        return rows.data.by_unit(rows.influence(on_jumps) + rows.dfbeta @ on_coef.T)


def _sums(left: FloatArray, right: FloatArray, counts: IntArray) -> FloatArray:
    """`left @ right` over only the first `counts` terms: by row, count and column."""
    ends, place = np.unique(counts, return_inverse=True)
    parts = [left[:, start:end] @ right[start:end] for start, end in pairwise([0, *ends])]
    return np.cumsum(np.stack(parts, axis=1), axis=1)[:, place]
