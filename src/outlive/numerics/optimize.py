"""The one optimiser: Newton's method with Marquardt damping and box bounds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dsyevd

from outlive.numerics.arrays import BoolArray, FloatArray

Derivatives = tuple[float, FloatArray, FloatArray]
Objective = Callable[[FloatArray], Derivatives]
"""Gives the value, gradient and Hessian. Anything not finite marks a point to step back from."""

_SINGULAR = 1e-13  # The least eigenvalue of the scaled information that still identifies a model.
_STALLED = 1e-6  # With no step left that helps, this much promised gain is rounding error.
_MAX_REJECTIONS = 16


@dataclass(frozen=True)
class Optimum:
    """Where a search ended.

    `covariance` is the inverse information of the free parameters, with zeros for those that are
    fixed or `at_bound`. `diverging` marks parameters on their way to infinity. Unless `converged`,
    only `x` and `value` mean anything.
    """

    x: FloatArray
    value: float
    converged: bool
    at_bound: BoolArray
    diverging: BoolArray
    covariance: FloatArray
    hessian: FloatArray
    iterations: int


class _Point(NamedTuple):
    x: FloatArray
    value: float
    gradient: FloatArray
    hessian: FloatArray

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.value + self.gradient.sum() + self.hessian.sum()))


class _Curvature:
    """The information in the free parameters, scaled to a unit diagonal so that units drop out."""

    def __init__(self, hessian: FloatArray, free: BoolArray) -> None:
        information = -hessian if free.all() else -hessian[free][:, free]
        scale = np.sqrt(np.abs(information.diagonal()))
        scale[scale < 1e-150] = 1.0
        # NumPy's wrapper takes longer than LAPACK does on these small matrices.
        self.values, vectors, _ = dsyevd(information / scale / scale[:, None], lower=1)
        self.directions = np.zeros((len(free), len(scale)))
        self.directions[free] = vectors / scale[:, None]
        self.free = free
        self.least = float(self.values[0]) if len(scale) else 1.0

    def step(self, gradient: FloatArray, damping: float) -> FloatArray:
        sizes = np.maximum(np.abs(self.values), _SINGULAR)
        slope = gradient @ self.directions
        if self.least < -1e-8 and slope @ (slope / sizes) < _STALLED:
            slope[0] = np.copysign(np.sqrt(sizes[0]), slope[0])  # Roll off a saddle.
        return self.directions @ (slope / (sizes + damping))

    def inverse(self) -> FloatArray:
        return (self.directions / np.maximum(self.values, _SINGULAR)) @ self.directions.T


class _Search:
    def __init__(self, objective: Objective, lower: FloatArray, upper: FloatArray) -> None:
        self.objective, self.lower, self.upper = objective, lower, upper
        self.damping = 0.0
        self.last_step_damped = False

    def evaluate(self, x: FloatArray) -> _Point:
        return _Point(x, *self.objective(x))

    def held(self, point: _Point) -> BoolArray:
        """Parameters that the gradient presses against a bound."""
        return np.where(point.gradient > 0, point.x >= self.upper, point.x <= self.lower)

    def propose(self, point: _Point, curvature: _Curvature) -> FloatArray:
        """A damped step; parameters that meet a bound stop there and the rest allow for that."""
        x, gradient = point.x, point.gradient
        while True:
            target = x + curvature.step(gradient, self.damping)
            inside = np.minimum(np.maximum(target, self.lower), self.upper)
            blocked = (inside != target) & curvature.free
            if not blocked.any():
                return inside
            x = np.where(blocked, inside, x)
            gradient = point.gradient + point.hessian @ (x - point.x)
            curvature = _Curvature(point.hessian, curvature.free & ~blocked)

    def advance(self, point: _Point, curvature: _Curvature) -> _Point | None:
        """The next point that is no worse, or None if no amount of damping finds one."""
        noise = 1e-13 * (1 + abs(point.value))
        softest = max(float(np.abs(curvature.values).min(initial=1.0)), 1e-8)
        for rejections in range(_MAX_REJECTIONS):
            trial = self.evaluate(self.propose(point, curvature))
            step = trial.x - point.x
            promised = float(step @ (point.gradient + point.hessian @ step / 2))
            gain = trial.value - point.value
            if trial.finite and gain >= 1e-3 * max(promised, 0) - noise and step.any():
                self.last_step_damped = self.damping > 0
                if gain >= 0.5 * promised - noise:
                    self.damping = self.damping / 8 if self.damping > softest / 2 else 0.0
                return trial
            self.damping = max(self.damping * 2 ** (rejections + 1), softest)
        return None


def maximize(
    objective: Objective,
    start: FloatArray,
    *,
    lower: FloatArray | None = None,
    upper: FloatArray | None = None,
    fixed: BoolArray | None = None,
    max_iterations: int = 200,
    tolerance: float = 1e-10,
) -> Optimum:
    """Climb from `start` until g'H⁻¹g is below `tolerance` and the information is positive.

    It never raises for a failed search: callers must look at `converged`.
    """
    size = len(start)
    lower = np.full(size, -np.inf) if lower is None else lower
    upper = np.full(size, np.inf) if upper is None else upper
    fixed = np.zeros(size, dtype=bool) if fixed is None else fixed
    with np.errstate(all="ignore"):
        search = _Search(objective, lower, upper)
        point = search.evaluate(np.where(fixed, start, np.clip(start, lower, upper)))
        return _climb(search, point, fixed, max_iterations, tolerance)


def _climb(
    search: _Search, point: _Point, fixed: BoolArray, max_iterations: int, tolerance: float
) -> Optimum:
    none = np.zeros(len(fixed), dtype=bool)
    covariance = np.zeros_like(point.hessian)
    if not point.finite:
        return Optimum(point.x, -np.inf, False, none, none, covariance, point.hessian, 0)
    flat_steps = iteration = 0
    while True:
        held = search.held(point) & ~fixed
        curvature = _Curvature(point.hessian, ~held & ~fixed)
        previous, covariance = covariance, curvature.inverse()
        newton = covariance @ point.gradient
        decrement = float(newton @ point.gradient) if curvature.least > _SINGULAR else np.inf
        # Near a true maximum the variances settle. On the way to infinity the gain dies out just
        # the same, but they keep growing.
        growing = covariance.diagonal() > 1.5 * previous.diagonal()
        flat_steps = flat_steps + 1 if decrement < tolerance else 0
        # A damped step is too short to show that growth, so a full one is tried first.
        untried = search.last_step_damped and flat_steps == 1
        converged = decrement < tolerance and not growing.any() and not untried
        if converged or flat_steps > 2 or iteration == max_iterations:
            break
        if flat_steps:
            search.damping = 0.0
        following = search.advance(point, curvature)
        if following is None:
            converged = decrement < _STALLED and not (flat_steps > 1 and growing.any())
            break
        point, iteration = following, iteration + 1
    x = np.clip(point.x + newton, search.lower, search.upper) if converged else point.x
    diverging = none if converged or not flat_steps else growing
    x = np.where(fixed, point.x, x)
    return Optimum(
        x, float(point.value), converged, held, diverging, covariance, point.hessian, iteration
    )
