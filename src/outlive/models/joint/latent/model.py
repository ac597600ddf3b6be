"""The latent class model's structure: which parameters a class has, and which it shares.

Every class has a row of the same form: membership coefficients; for each cause a log hazard ratio,
the covariates' coefficients and the baseline's parameters; the marker's coefficients; and its
variance parameters. The rows are a linear function of the free parameters.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from outlive.families.baseline import Baseline
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray
from outlive.savable import savable


class CauseColumns(NamedTuple):
    """Where one cause's parameters lie in a class's row."""

    shift: int
    covariates: slice
    baseline: slice

    @property
    def linear(self) -> slice:
        """The log hazard ratio and the covariates' coefficients."""
        return slice(self.shift, self.covariates.stop)

    @property
    def whole(self) -> slice:
        return slice(self.shift, self.baseline.stop)


@savable
class LatentModel:
    """`specific` marks the marker's coefficients that differ by class.

    The covariates of membership and of the hazard enter less their centres.
    """

    classes: int
    proportional: bool
    baselines: tuple[Baseline, ...]
    specific: BoolArray
    n_random: int
    membership_centre: FloatArray
    covariate_centre: FloatArray

    def with_classes(self, classes: int) -> Self:
        return replace(self, classes=classes)

    @property
    def membership(self) -> slice:
        return slice(0, 1 + len(self.membership_centre))

    @cached_property
    def causes(self) -> tuple[CauseColumns, ...]:
        columns, start = [], self.membership.stop
        for baseline in self.baselines:
            middle = start + 1 + len(self.covariate_centre)
            stop = middle + baseline.size
            columns.append(CauseColumns(start, slice(start + 1, middle), slice(middle, stop)))
            start = stop
        return tuple(columns)

    @cached_property
    def beta(self) -> slice:
        start = self.causes[-1].baseline.stop
        return slice(start, start + len(self.specific))

    @cached_property
    def variance(self) -> slice:
        return slice(self.beta.stop, self.beta.stop + self.n_random * (self.n_random + 1) // 2 + 1)

    @property
    def width(self) -> int:
        """The length of a class's row."""
        return self.variance.stop

    @cached_property
    def spread(self) -> FloatArray:
        """The rows' derivatives, by class, place in the row and free parameter."""
        patterns = self._patterns()
        spread = np.zeros((self.classes, self.width, sum(p.shape[1] for p in patterns)))
        start = 0
        for place, pattern in enumerate(patterns):
            spread[:, place, start : start + pattern.shape[1]] = pattern
            start += pattern.shape[1]
        return spread

    @cached_property
    def places(self) -> IntArray:
        """The place in a row that each free parameter fills."""
        return np.abs(self.spread).sum(axis=0).argmax(axis=0)

    @cached_property
    def owners(self) -> IntArray:
        """The class that each free parameter belongs to; the last, if it is common to all."""
        return self.classes - 1 - self.spread.sum(axis=1)[::-1].argmax(axis=0)

    @cached_property
    def by_class(self) -> BoolArray:
        """The places in a row whose value differs by class."""
        return self.spread.min(axis=0).max(axis=1) == 0

    def rows(self, parameters: FloatArray) -> FloatArray:
        """Each class's row."""
        return self.spread @ parameters

    def parameters(self, rows: FloatArray) -> FloatArray:
        """The free parameters that come closest to these rows, with the last as the reference."""
        rows = rows.copy()
        rows[:, self.membership] -= rows[-1, self.membership]
        flat = self.spread.reshape(rows.size, -1)
        return np.linalg.solve(flat.T @ flat, rows.ravel() @ flat).astype(float)

    def bounds(self) -> tuple[FloatArray, FloatArray]:
        lower, upper = np.full(self.width, -np.inf), np.full(self.width, np.inf)
        for baseline, cause in zip(self.baselines, self.causes):
            lower[cause.baseline], upper[cause.baseline] = baseline.bounds()
        return lower[self.places], upper[self.places]

    def _patterns(self) -> list[FloatArray]:
        """For each place in a row, its value in each class as a function of its own parameters."""
        own, common = np.eye(self.classes), np.ones((self.classes, 1))
        contrasts, absent = own[:, :-1], own[:, :0]
        patterns = [contrasts] * self.membership.stop
        for baseline in self.baselines:
            shape = [common if self.proportional else own] * baseline.size
            if baseline.has_multiplier:
                shift, shape[0] = own, absent
            else:  # Ratios that sum to zero make the model the same however classes are numbered.
                shift = contrasts - own[:, -1:] if self.proportional else absent
            patterns += [shift, *[common] * len(self.covariate_centre), *shape]
        patterns += [own if differs else common for differs in self.specific]
        return patterns + [common] * (self.variance.stop - self.variance.start)


def centred_rows(covariates: FloatArray, centre: FloatArray) -> FloatArray:
    """A row of ones, and a row for each covariate less its centre."""
    design = np.ones((1 + len(centre), len(covariates)))
    np.subtract(covariates.T, centre[:, None], out=design[1:])
    return design


def normalised(log_weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Probabilities over the classes, which are the first axis, and the log of their total."""
    top = log_weights.max(axis=0)
    weights = np.exp(log_weights - top)
    total = weights.sum(axis=0)
    return weights / total, top + np.log(total)
