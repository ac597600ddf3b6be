"""What a baseline hazard must give, so that it works in every model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.numerics.roots import invert_positive
from outlive.savable import savable


class Jet(NamedTuple):
    """A function of k parameters at n times: `value` is (n,) and `gradient` (k, n).

    `curvature(w)` is the (k, k) sum of the n Hessians with weights w, which is all that a
    likelihood needs of them.
    """

    value: FloatArray
    gradient: FloatArray
    curvature: Callable[[FloatArray], FloatArray]


Curve = Callable[[FloatArray], Jet]
"""From the working parameters to a `Jet`. What depends on the times alone is computed once."""


@savable
class Baseline(ABC):
    """A family of hazards in working parameters, of order 1 whatever the unit of time.

    `adapt` fixes what comes from the data: `unit`, a typical time, and any knots. If
    `has_multiplier`, the first working parameter adds to the log hazard, like an intercept.
    """

    name: ClassVar[str]
    label: ClassVar[str]
    has_multiplier: ClassVar[bool] = False

    unit: float = 1.0

    @property
    @abstractmethod
    def parameters(self) -> tuple[str, ...]:
        """The names of the natural parameters, as many as there are working ones."""

    @abstractmethod
    def log_hazard(self, time: FloatArray) -> Curve:
        """log h at a flat array of positive times."""

    @abstractmethod
    def positive_cumulative_hazard(self, time: FloatArray) -> Curve:
        """H at a flat array of positive times."""

    @abstractmethod
    def natural(self, working: FloatArray) -> FloatArray:
        """The parameters that users see, on the data's own scale of time."""

    @abstractmethod
    def starts(
        self, time: FloatArray, event: BoolArray, entry: FloatArray | None = None
    ) -> list[FloatArray]:
        """Working parameters to search from: several, if the likelihood can have several peaks."""

    @property
    def size(self) -> int:
        """The number of parameters."""
        return len(self.parameters)

    def bounds(self) -> tuple[FloatArray, FloatArray]:
        """The lower and upper limits of the working parameters."""
        return np.full(self.size, -np.inf), np.full(self.size, np.inf)

    def adapt(self, time: FloatArray, event: BoolArray) -> Self:
        """This family, set to these data."""
        return replace(self, unit=float(np.exp(np.log(time[event & (time > 0)]).mean())))

    def cumulative_hazard(self, time: FloatArray) -> Curve:
        """H at a flat array of times, which may include 0."""
        positive = time > 0
        if positive.all():
            return self.positive_cumulative_hazard(time)
        curve = self.positive_cumulative_hazard(np.where(positive, time, self.unit))

        def masked(working: FloatArray) -> Jet:
            value, gradient, curvature = curve(working)
            return Jet(value * positive, gradient * positive, lambda w: curvature(w * positive))

        return masked

    def accumulated(self, start: FloatArray | None, stop: FloatArray) -> Curve:
        """H(stop) - H(start)."""
        to_stop = self.cumulative_hazard(stop)
        if start is None or not start.any():
            return to_stop
        to_start = self.cumulative_hazard(start)

        def between(working: FloatArray) -> Jet:
            late, early = to_stop(working), to_start(working)
            return Jet(
                late.value - early.value,
                late.gradient - early.gradient,
                lambda w: late.curvature(w) - early.curvature(w),
            )

        return between

    def time_at(self, cumulative_hazard: FloatArray, working: FloatArray) -> FloatArray:
        """When H reaches these values; infinite if it never does."""
        return invert_positive(
            lambda time: self.positive_cumulative_hazard(time)(working).value,
            cumulative_hazard,
            self.unit,
        )

    def from_natural(self, natural: FloatArray) -> FloatArray:
        """The inverse of `natural`, for simulating from stated parameters."""
        raise NotImplementedError

    def matched(
        self, working: FloatArray, time: FloatArray, event: BoolArray, entry: FloatArray | None
    ) -> FloatArray:
        """`working`, its multiplier set so that as many events are expected as were seen."""
        shift = np.zeros(self.size)
        shift[0] = np.log(event.sum() / self.accumulated(entry, time)(working).value.sum())
        return working + shift
