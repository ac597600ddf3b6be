"""A Weibull shared model of `joint_cohort`, worked from its coefficients on a plain grid."""

import numpy as np
from scipy import stats

_AXIS = np.linspace(-6, 6, 55)
_STANDARD = np.reshape(np.meshgrid(_AXIS, _AXIS), (2, -1)).T
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)


def time_nodes(lower, upper):
    """Times and weights, even in the fourth root of time."""
    first, last = lower**0.25, upper**0.25
    root = first + (last - first) * (1 + _NODES) / 2
    return root**4, 2 * (last - first) * root**3 * _WEIGHTS


class DenseGrid:
    """One subject. Every array has a last axis over the values `b` of the random effects."""

    def __init__(self, fit, rows):
        coef, self.subject = fit.coef, rows.iloc[0]
        self.coef, self.causes = coef, range(1, max(len(fit.causes), 1) + 1)
        between = coef["cov:Intercept,t"]
        root = np.linalg.cholesky([[coef["var:Intercept"], between], [between, coef["var:t"]]])
        self.b = _STANDARD @ root.T
        self.prior = stats.norm.pdf(_STANDARD).prod(axis=1) * (_AXIS[1] - _AXIS[0]) ** 2
        self.start = coef["marker:Intercept"] + coef["marker:arm"] * self.subject["arm"]
        self.start, self.slope = self.start + self.b[:, 0], coef["marker:t"] + self.b[:, 1]

    def level(self, t):
        return self.start + np.multiply.outer(t, self.slope)

    def readings(self, rows):
        gaps = (rows["y"].to_numpy()[:, None] - self.level(rows["t"].to_numpy())) / self.coef[
            "sigma"
        ]
        return (np.exp(-(gaps**2) / 2) / np.sqrt(2 * np.pi) / self.coef["sigma"]).prod(axis=0)

    def hazard(self, cause, t):
        tag = f"[{cause}]" if len(self.causes) > 1 else ""
        event = [self.coef[f"event{tag}:{name}"] for name in ("Intercept", "arm", "age")]
        names = ("Intercept", "t", "value", "slope")
        link = [self.coef.get(f"association{tag}:{name}", 0.0) for name in names]
        log = np.dot(event, [1, self.subject["arm"], self.subject["age"]]) + self.b @ link[:2]
        log = log + link[2] * self.level(t) + link[3] * self.slope
        shape = self.coef[f"shape{tag}"]
        return shape * np.asarray(t)[..., None] ** (shape - 1) * np.exp(log)

    def cumulative(self, cause, t):
        times, weights = time_nodes(0, t)
        return weights @ self.hazard(cause, times) if t else 0 * self.prior

    def survival(self, t):
        return np.exp(-sum(self.cumulative(cause, t) for cause in self.causes))
