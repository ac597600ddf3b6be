"""Frailty laws whose moments are elementary: none, gamma and inverse Gaussian."""

import numpy as np
from scipy.special import expn, gammaln

from outlive.families.law import TINY, FrailtyLaw, Moment, Spread, ragged_softmax, ragged_terms
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.numerics.special import log1p_ratio
from outlive.savable import savable


@savable
class NoFrailty(FrailtyLaw):
    """Z = 1."""

    name = label = "none"
    upper = start = 0.0

    def log_moment(self, d: IntArray, s: FloatArray, v: float) -> Moment:
        zero = np.zeros(len(s))
        return Moment(-s, zero - 1, zero, zero, zero, zero)

    def kendall_tau(self, v: float) -> float:
        return 0.0

    def sample(self, v: float, size: int, rng: np.random.Generator) -> FloatArray:
        return np.ones(size)

    def log_density(self, w: FloatArray, v: float) -> FloatArray:
        return np.where(w == 0, 0.0, -np.inf)

    def spread(self, v: float, depth: float) -> Spread:
        return Spread(0.0, 0.0, 0.0, 0.0)


@savable
class GammaFrailty(FrailtyLaw):
    """Gamma with mean 1 and variance v."""

    name = label = "gamma"

    def log_moment(self, d: IntArray, s: FloatArray, v: float) -> Moment:
        # Sums over j < d of log(1 + jv) and its derivatives; log-gamma ratios cancel for small v.
        j = np.maximum(np.arange(-1.0, d.max()), 0)
        slope = j / (1 + j * v)
        rising = np.cumsum([np.log1p(j * v), slope, -(slope**2)], axis=1)[:, d]
        ratio, first, second = log1p_ratio(v * s)
        shape, shrink = 1 + d * v, 1 / (1 + v * s)
        shrunk = s * shrink
        return Moment(
            rising[0] - shape * s * ratio,
            -shape * shrink,
            shape * v * shrink**2,
            rising[1] - s**2 * first - d * shrunk,
            rising[2] - s**3 * second + d * shrunk**2,
            (s - d) * shrink**2,
        )

    def kendall_tau(self, v: float) -> float:
        return v / (v + 2)

    def sample(self, v: float, size: int, rng: np.random.Generator) -> FloatArray:
        return rng.gamma(1 / v, v, size)

    def log_density(self, w: FloatArray, v: float) -> FloatArray:
        return (w - np.expm1(w)) / v

    def spread(self, v: float, depth: float) -> Spread:
        drop = depth * v
        reach = np.sqrt(2 * drop)
        return Spread(0.0, np.sqrt(v), -drop - reach, np.log1p(drop + reach))


@savable
class InverseGaussianFrailty(FrailtyLaw):
    """Inverse Gaussian with mean 1 and variance v."""

    name, label = "inverse_gaussian", "inverse Gaussian"

    def log_moment(self, d: IntArray, s: FloatArray, v: float) -> Moment:
        # The moment is L(s) r^-d y(v / r), where y is the Bessel polynomial of degree d - 1.
        v = max(v, TINY)
        r = np.sqrt(1 + 2 * v * s)
        r2, r3 = 1 / r**2, 1 / r**3
        log_y, y1, y2 = _log_bessel_polynomial(np.maximum(d - 1, 0), v / r)
        u_s, u_v = -v * v * r3, (1 + v * s) * r3
        laplace_v = 2 * (s / (1 + r)) ** 2 / r
        return Moment(
            -2 * s / (1 + r) - d * np.log(r) + log_y,
            -1 / r - d * v * r2 + y1 * u_s,
            v * r3 + 2 * d * (v * r2) ** 2 + y2 * u_s**2 - 3 * y1 * u_s * v * r2,
            laplace_v - d * s * r2 + y1 * u_v,
            -laplace_v * s / r * (2 / (1 + r) + 1 / r)
            + 2 * d * (s * r2) ** 2
            + y2 * u_v**2
            + y1 * s * (r3 - 3 * u_v * r2),
            s * r3 - d * r2**2 + y2 * u_s * u_v - y1 * (2 * v * r3 + 3 * u_s * s * r2),
        )

    def kendall_tau(self, v: float) -> float:
        if v < 0.003:  # exp(2 / v) would overflow.
            return v / 2 * (1 - 1.5 * v + 3 * v**2 - 7.5 * v**3)
        return float(np.exp(2 / v) * expn(3, 2 / v))

    def sample(self, v: float, size: int, rng: np.random.Generator) -> FloatArray:
        return rng.wald(1, 1 / v, size)

    def log_density(self, w: FloatArray, v: float) -> FloatArray:
        return -w / 2 - 2 * np.sinh(w / 2) ** 2 / v

    def spread(self, v: float, depth: float) -> Spread:
        reach = np.arccosh(1 + (depth + 5) * v)
        return Spread(-np.arcsinh(v / 2), np.sqrt(min(v, 1)), -reach, reach)


def _log_bessel_polynomial(n: IntArray, u: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """log of the sum over k of (n + k)! / ((n - k)! k!) (u / 2)^k, with two derivatives in u."""
    owner, k, starts = ragged_terms(n + 1)
    log_factorial, degree = gammaln(np.arange(1, 2 * n.max() + 2)), n[owner]
    log_terms = log_factorial[degree + k] - log_factorial[degree - k] - log_factorial[k]
    value, share = ragged_softmax(log_terms + k * np.log(u / 2)[owner], owner, starts)
    first = np.add.reduceat(share * k, starts) / u
    return value, first, np.add.reduceat(share * (k * (k - 1)), starts) / u**2 - first**2
