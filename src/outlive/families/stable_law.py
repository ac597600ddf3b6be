"""The positive stable frailty, the one law that keeps hazards proportional in the population."""

import numpy as np
from scipy.special import gammaln, logsumexp

from outlive.families.law import TINY, FrailtyLaw, Moment, Spread, ragged_softmax, ragged_terms
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.numerics.roots import bisect
from outlive.savable import savable


@savable
class PositiveStableFrailty(FrailtyLaw):
    """E[exp(-sZ)] = exp(-s^(1 - v)). Z has no mean, and v is Kendall's tau."""

    name, label = "positive_stable", "positive stable"
    parameter = "1 - index"
    upper = 0.99
    start = 0.15
    has_mean = False

    def log_moment(self, d: IntArray, s: FloatArray, v: float) -> Moment:
        """A cluster with s = 0 has no data, and gets zeros in place of its infinite slopes."""
        # The moment is exp(-s^a) s^-d times the sum over k of C[d, k] (a s^a)^k, with a = 1 - v.
        v = max(v, TINY)
        a, empty = 1 - v, (s == 0) & (d == 0)
        s = np.where(empty, 1.0, s)
        log_s = np.log(s)
        power = np.exp(a * log_s)
        owner, k, starts = ragged_terms(np.maximum(d, 1))
        k = k + (d > 0)[owner]
        log_c, c_v, c_vv = _coefficients(d, v, owner, k)
        log_sum, share = ragged_softmax(log_c + k * (np.log(a) + a * log_s)[owner], owner, starts)
        pull = -k * (1 / a + log_s)[owner]
        gap = k - d[owner]  # Measured from d, which is where k piles up as v goes to 0.
        terms = [gap, gap**2, c_v + pull, c_vv + pull * (2 * c_v + pull), gap * (c_v + pull)]
        gap_1, gap_2, term_v, term_vv, gap_v = np.add.reduceat(share * terms, starts, axis=1)
        log_slope = a * (gap_1 - power) - v * d
        moment = [
            log_sum - power - d * log_s,
            log_slope / s,
            (a * a * (gap_2 - gap_1**2 - power) - log_slope) / s / s,
            power * log_s + term_v,
            term_vv - term_v**2 - (gap_1 + d) / a**2 - power * log_s**2,
            (power * (1 + a * log_s) - gap_1 - d + a * (gap_v - gap_1 * term_v)) / s,
        ]
        return Moment(*np.where(empty, 0.0, moment))

    def kendall_tau(self, v: float) -> float:
        return v

    def sample(self, v: float, size: int, rng: np.random.Generator) -> FloatArray:
        # Kanter's representation: log Z = (zolotarev(U) - log E) v / (1 - v).
        y = _zolotarev(rng.uniform(0, np.pi, size), v) - np.log(rng.exponential(size=size))
        return np.exp(np.minimum(y * v / (1 - v), 700))

    def log_density(self, w: FloatArray, v: float) -> FloatArray:
        far = (1 - v) * w > 0.3
        log_density = np.empty(len(w))
        log_density[far] = _log_density_by_series(w[far], v)
        log_density[~far] = _log_density_by_angle(w[~far], v)
        return log_density

    def spread(self, v: float, depth: float) -> Spread:
        scale, floor = v / (1 - v), _zolotarev_floor(v)
        lower = scale * (floor - np.log(depth + 5))
        return Spread(scale * floor, scale / 2.5, lower, min(depth / (1 - v), 600))


def _coefficients(d: IntArray, v: float, owner: IntArray, k: IntArray) -> FloatArray:
    """log C[d, k], and its two derivatives in v divided by it, for each term."""
    if not d.any():
        return np.zeros((3, len(k)))
    from outlive.families.stable_coefficients import tabulate

    wanted = np.bincount(d) > 0
    lengths = np.arange(1, len(wanted) + 1) * wanted
    offsets = np.cumsum(lengths) - lengths
    return tabulate(wanted, offsets, v)[:, offsets[d][owner] + k]


def _log_density_by_series(w: FloatArray, v: float) -> FloatArray:
    """Pollard's series in Z^-a, which converges quickly in the right tail."""
    a, k = 1 - v, np.arange(1, 131)
    terms = np.exp(gammaln(a * k + 1) - gammaln(k + 1)) * np.sin(np.pi * v * k) / np.pi
    return np.log(np.polynomial.polynomial.polyval(np.exp(-a * w), terms)) - a * w


def _log_density_by_angle(w: FloatArray, v: float) -> FloatArray:
    """Kanter's Gumbel density averaged over the angle U, by the trapezoid rule.

    With zolotarev(U) = floor + tau tanh(tau) the integrand is even and analytic in tau, and keeps
    its width however small v is.
    """
    a, floor, step = 1 - v, _zolotarev_floor(v), 0.1
    y = (w * a / v - floor)[:, None]
    nodes, where = np.unique(np.maximum((y - 42) // step, 0) + np.arange(480), return_inverse=True)
    tau = (nodes + 0.5) * step
    bent = np.tanh(tau)
    u = bisect(lambda u: _zolotarev(u, v), floor + tau * bent, 0.0, np.pi)
    slope = a * a * np.sin(v * u) / (v * np.sin(a * u) * np.sin(u))
    slope += v / np.tan(v * u) - (1 + a) / np.tan(u)
    log_weight = np.log((bent + tau * (1 - bent**2)) / slope * step / np.pi * a / v)
    x = (tau * bent)[where] - y
    return logsumexp(x - np.exp(np.minimum(x, 300)) + log_weight[where], axis=1)


def _zolotarev(u: FloatArray, v: float) -> FloatArray:
    """The log of Zolotarev's function, which rises from its floor at 0 to infinity at pi."""
    excess = -2 * np.sin(v * u / 2) ** 2 - np.sin(v * u) / np.tan(u)
    return (1 - v) / v * np.log1p(excess) + np.log(np.sin(v * u) / np.sin(u))


def _zolotarev_floor(v: float) -> float:
    return (1 - v) * np.log1p(-v) / v + np.log(v)
