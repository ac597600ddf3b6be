"""A user's own baseline, from two plain functions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, Self

import numpy as np

from outlive.errors import DataError
from outlive.families.baseline import Baseline, Curve, Jet
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.numerics.differences import jacobian

TimeFunction = Callable[..., FloatArray]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CustomBaseline(Baseline):
    """A baseline hazard of your own. Its derivatives are found by finite differences.

    `log_h` and `H` are called as `f(time, **parameters)` with an array of positive times, and give
    the log hazard and the cumulative hazard. `kinds` names each parameter and says how it goes with
    the unit of time: "rate" (positive, per time), "scale" (a positive time), "positive" or "real".
    A fit with such a baseline cannot be saved, since a model file holds no code.
    """

    name = label = "custom"

    log_h: TimeFunction
    H: TimeFunction
    kinds: Mapping[str, Literal["rate", "scale", "positive", "real"]]

    def __post_init__(self) -> None:
        if not self.kinds or set(self.kinds.values()) - {"rate", "scale", "positive", "real"}:
            raise DataError(
                'kinds must map each parameter to "rate", "scale", "positive" or "real".'
            )

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.kinds)

    def adapt(self, time: FloatArray, event: BoolArray) -> Self:
        adapted = replace(self, unit=super().adapt(time, event).unit)
        adapted._check_agreement(adapted.starts(time, event)[0])
        return adapted

    def log_hazard(self, time: FloatArray) -> Curve:
        return self._differenced(self.log_h, time)

    def positive_cumulative_hazard(self, time: FloatArray) -> Curve:
        return self._differenced(self.H, time)

    def natural(self, working: FloatArray) -> FloatArray:
        return np.where(self._real(), working, np.exp(working) * self._units())

    def from_natural(self, natural: FloatArray) -> FloatArray:
        return np.log(natural / self._units(), out=natural.copy(), where=~self._real())

    def starts(
        self, time: FloatArray, event: BoolArray, entry: FloatArray | None = None
    ) -> list[FloatArray]:
        """The best three points of a coarse grid."""
        steps = (-2.0, -0.5, 0.1, 1.0) if self.size <= 4 else (-0.5, 0.5)
        grid = np.array(list(product(steps, repeat=self.size)))
        entries = np.empty(0) if entry is None else entry[entry > 0]
        with np.errstate(all="ignore"):
            loglik = [
                self._call(self.log_h, time[event & (time > 0)], point).sum()
                - self._call(self.H, time[time > 0], point).sum()
                + self._call(self.H, entries, point).sum()
                for point in grid
            ]
        return list(grid[np.argsort(np.negative(loglik))[:3]])

    def _check_agreement(self, working: FloatArray) -> None:
        time = self.unit * np.array([0.6, 1.1, 1.7])
        slope = jacobian(lambda x: self._call(self.H, time * np.exp(x), working), np.zeros(1))[0]
        if not np.allclose(slope / time, np.exp(self._call(self.log_h, time, working)), 1e-4, 0):
            raise DataError("In the custom baseline, exp(log_h) is not the derivative of H.")

    def _real(self) -> BoolArray:
        return np.array([kind == "real" for kind in self.kinds.values()])

    def _units(self) -> FloatArray:
        return self.unit ** np.array(
            [{"rate": -1, "scale": 1}.get(k, 0) for k in self.kinds.values()]
        )

    def _call(self, function: TimeFunction, time: FloatArray, working: FloatArray) -> FloatArray:
        return function(time, **dict(zip(self.kinds, self.natural(working)))) + np.zeros(len(time))

    def _differenced(self, function: TimeFunction, time: FloatArray) -> Curve:
        def value(working: FloatArray) -> FloatArray:
            return self._call(function, time, working)

        def curve(working: FloatArray) -> Jet:
            def curvature(w: FloatArray) -> FloatArray:
                return jacobian(lambda x: jacobian(value, x) @ w, working)

            return Jet(value(working), jacobian(value, working), curvature)

        return curve
