"""Cumulative incidence from cause-specific Cox models, by the product limit, with its errors."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from outlive.models.cox.product_limit import chances, sensitivities
from outlive.models.cox.result import CoxFit
from outlive.numerics.arrays import FloatArray, row_slices
from outlive.numerics.rounding import as_meant
from outlive.results.fit import from_rows

_CELLS = 5_000  # Predictions at a time; each carries a gradient.


class Incidence:
    """The causes' hazards in one stratum, on the event times of them all, to be read at `times`."""

    def __init__(self, fits: Sequence[CoxFit], stratum: int, times: FloatArray) -> None:
        self.fits, times = fits, as_meant(times)
        self.steps = [fit.baseline.steps(stratum) for fit in fits]
        own_times = [fit.baseline.time[own] for fit, own in zip(fits, self.steps)]
        self.grid = np.unique(np.concatenate(own_times))
        self.places = [np.searchsorted(self.grid, time) for time in own_times]
        self.jumps = self._on_grid([fit.baseline.cumulative for fit in fits])
        passed = np.searchsorted(self.grid, times, side="right")
        self.ends, self.end_of_time = np.unique(passed, return_inverse=True)
        self.unknown = times > fits[0].baseline.last_time[stratum]

    def states(self, x: FloatArray) -> FloatArray:
        """By row, time and state: the causes, and last the chance of no event."""
        found = chances(self._risks(x), self.jumps, self.ends)[:, self.end_of_time]
        found[:, self.unknown] = np.nan
        return found

    def errors(self, x: FloatArray, state: int) -> FloatArray:
        """Standard errors of one state's probability, by row and time."""
        size = 1 if self.fits[0].robust else max(_CELLS // len(self.ends), 1)
        blocks = [self._variance(x[rows], state) for rows in row_slices(len(x), size)]
        variance = np.vstack(blocks)[:, self.end_of_time]
        return np.where(self.unknown, np.nan, np.sqrt(np.maximum(variance, 0)))

    def _on_grid(self, running: list[FloatArray]) -> FloatArray:
        """The jumps of each cause's running totals, by step and cause."""
        found = np.zeros((len(self.grid), len(running), *running[0].shape[1:]))
        for cause, (values, own) in enumerate(zip(running, self.steps)):
            found[self.places[cause], cause] = np.diff(values[own], axis=0, prepend=0)
        return found

    def _risks(self, x: FloatArray) -> FloatArray:
        return np.column_stack([fit.baseline.risk(x, fit.coef.to_numpy()) for fit in self.fits])

    @cached_property
    def _increments(self) -> FloatArray:
        """By step and cause: the jump's variance, the jump, and minus its gradient."""
        parts = [fit.baseline for fit in self.fits]
        return self._on_grid(
            [np.column_stack([b.variance, b.cumulative, b.gradient]) for b in parts]
        )

    def _variance(self, x: FloatArray, state: int) -> FloatArray:
        """By the delta method through every jump and coefficient; a row at a time if robust."""
        risks, slopes = self._risks(x), np.zeros((*self.jumps.shape, 2))
        variance, moved = sensitivities(
            risks, self.jumps, self.ends, state, self._increments, slopes
        )
        on_coef = [
            moved[:, :, cause, :1] * (x - fit.baseline.centre)[:, None] - moved[:, :, cause, 1:]
            for cause, fit in enumerate(self.fits)
        ]
        if self.fits[0].robust:
            chance = chances(risks, self.jumps, self.ends)[0, :, state]
            on_jumps = slopes[..., :1] - slopes[..., 1:] * chance
            influence = sum(
                self._influence(k, on_jumps[:, k], one[0]) for k, one in enumerate(on_coef)
            )
            return np.square(influence).sum(axis=0, keepdims=True)
        for fit, slope in zip(self.fits, on_coef):
            variance += np.einsum(
                "ntk,ntk->nt", np.tensordot(slope, fit.covariance.to_numpy(), 1), slope
            )
        return variance

    def _influence(self, cause: int, slope: FloatArray, on_coef: FloatArray) -> FloatArray:
        fit, own = self.fits[cause], self.places[cause]
        on_jumps = np.zeros((len(fit.baseline.time), len(self.ends)))
        on_jumps[self.steps[cause]] = slope[own] * (own[:, None] < self.ends)
        rows = from_rows(fit.rows, "robust errors of risks")
        return rows.data.by_unit(rows.influence(on_jumps) + rows.dfbeta @ on_coef.T)
