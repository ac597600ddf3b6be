"""The log-normal frailty, by quadrature that adapts to each cluster."""

import numpy as np
from scipy.special import wrightomega

from outlive.families.law import TINY, FrailtyLaw, Moment, Spread
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.savable import savable

_DEPTH = 34.0  # The integrand is followed until it has fallen by a factor of exp(34).
_BLOCK = 512  # Clusters at a time, so that their nodes stay in the processor's cache.


@savable
class LogNormalFrailty(FrailtyLaw):
    """log Z is normal with mean 0 and variance v, so Z has median 1."""

    name, label = "lognormal", "log-normal"
    parameter = "variance of log frailty"

    def log_moment(self, d: IntArray, s: FloatArray, v: float | FloatArray) -> Moment:
        """Here `v` may also differ between clusters."""
        variance = np.broadcast_to(np.maximum(v, TINY), s.shape)
        with np.errstate(divide="ignore"):
            mode = variance * d - wrightomega(np.log(variance * s) + variance * d)
        blocks = [slice(start, start + _BLOCK) for start in range(0, len(s), _BLOCK)]
        return Moment(*np.hstack([_integrate(d[b], s[b], variance[b], mode[b]) for b in blocks]))

    def kendall_tau(self, v: float) -> float:
        step = 0.2 / max(1, np.sqrt(v))
        z = np.arange(step, 9, step)
        weight = 2 * step * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        return float(weight @ np.tanh(z * np.sqrt(v / 2)) ** 2)

    def sample(self, v: float, size: int, rng: np.random.Generator) -> FloatArray:
        return rng.lognormal(0, np.sqrt(v), size)

    def log_density(self, w: FloatArray, v: float) -> FloatArray:
        return -(w**2) / (2 * v)

    def spread(self, v: float, depth: float) -> Spread:
        reach = np.sqrt(2 * depth * v)
        return Spread(0.0, np.sqrt(v), -reach, reach + v)


def _integrate(d: IntArray, s: FloatArray, v: FloatArray, mode: FloatArray) -> FloatArray:
    """The rows of a `Moment`, by the trapezoid rule around the mode of log Z.

    Gauss-Hermite converges slowly here, because exp(-s e^w) falls off a cliff on the right.
    """
    peak = np.exp(mode)
    pressure = s * peak
    left, right = _reach(pressure, v, -1.0), _reach(pressure, v, 1.0)
    needed = (right - left) * np.sqrt((1 / v + pressure) / 0.7**2 + 1 / 0.3**2)
    count = int(np.nan_to_num(needed, nan=2, posinf=2).max().clip(2, 4000)) + 2
    step = (right - left) / (count - 1)
    x = left + step * np.arange(count)[:, None]
    grown = np.expm1(x)
    u = pressure * grown
    mass = np.exp(pressure * x - u - x * x / (2 * v))
    total = mass.sum(axis=0)

    def mean(values: FloatArray) -> FloatArray:
        return np.einsum("ij,ij->j", mass, values) / total

    # A normal density obeys the heat equation, which turns derivatives in v into derivatives of
    # z^d exp(-sz) in log z. Unlike the score, those stay finite as v goes to 0.
    u += pressure
    residual = d - u
    second = residual * residual - u
    fourth = second * (second - 4 * u) - u * (2 * u + 4 * residual + 1)
    shift = mean(grown)
    centred = grown - shift
    dv = mean(second) / 2
    return np.array(
        [
            d * mode - pressure - mode**2 / (2 * v) + np.log(total * step / np.sqrt(2 * np.pi * v)),
            -peak * (1 + shift),
            peak**2 * mean(centred * centred),
            dv,
            mean(fourth) / 4 - dv**2,
            -peak * mean((1 + grown) * (2 * residual + 1) + centred * second) / 2,
        ]
    )


def _reach(pressure: FloatArray, v: FloatArray, side: float) -> FloatArray:
    """How far from the mode the integrand matters; Newton's method comes in from outside."""
    x = side * np.sqrt(2 * _DEPTH * v)
    if side > 0:
        # The mean and variance of Z reach further right than its mass does.
        limit = _DEPTH / np.maximum(pressure, 1e-300)
        return np.minimum(x + 2 * v, np.log1p(1.3 * limit + np.sqrt(2.6 * limit)))
    for _ in range(3):
        grown = np.expm1(x)
        x = x - (x * x / (2 * v) + pressure * (grown - x) - _DEPTH) / (x / v + pressure * grown)
    return x
