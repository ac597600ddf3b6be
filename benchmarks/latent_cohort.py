"""Simulated cohorts with three latent classes, drawn without outlive's own code."""

import numpy as np
import pandas as pd

MODEL = {
    "marker": "y ~ t + x",
    "event": "Surv(end, dead) ~ x",
    "subject": "id",
    "time": "t",
    "membership": "~ x",
}

_LOG_ODDS, _ON_ODDS = np.array([-0.7, -0.2, 0.0]), np.array([0.6, 0.3, 0.0])
_INTERCEPTS, _SLOPES = np.array([3.4, 5.3, 5.8]), np.array([-0.4, -0.25, 0.0])
_LOG_HAZARDS, _SHAPE = np.array([-2.4, -3.6, -4.8]), 1.4
_COVARIANCE, _SIGMA = np.array([[0.25, -0.01], [-0.01, 0.005]]), 0.35
_ON_MARKER, _ON_HAZARD = 0.2, -0.5

TRUTH = {
    f"{name}@class{g}": value
    for name, values in {
        "membership:Intercept": _LOG_ODDS[:2],
        "membership:x": _ON_ODDS[:2],
        "event:Intercept": _LOG_HAZARDS,
        "marker:Intercept": _INTERCEPTS,
        "marker:t": _SLOPES,
    }.items()
    for g, value in enumerate(values, 1)
} | {
    "event:x": _ON_HAZARD,
    "shape": _SHAPE,
    "marker:x": _ON_MARKER,
    "var:Intercept": _COVARIANCE[0, 0],
    "cov:Intercept,t": _COVARIANCE[0, 1],
    "var:t": _COVARIANCE[1, 1],
    "sigma": _SIGMA,
}


def latent_cohort(n, seed=0, *, visits=9, link=0.0):
    """Yearly readings until death or censoring. `link` adds that much of the random intercept to
    the log hazard, which breaks conditional independence.
    """
    rng = np.random.default_rng(seed)
    x = rng.integers(2, size=n)
    classes = (_LOG_ODDS + np.outer(x, _ON_ODDS) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    b = rng.multivariate_normal([0, 0], _COVARIANCE, n)
    rate = np.exp(_LOG_HAZARDS[classes] + _ON_HAZARD * x + link * b[:, 0])
    death, lost = (rng.exponential(size=n) / rate) ** (1 / _SHAPE), rng.uniform(3, 12, n)
    end, who = np.minimum(death, lost), np.repeat(np.arange(n), visits)
    t = np.tile(np.arange(float(visits)), n)
    level = (_INTERCEPTS[classes] + b[:, 0] + _ON_MARKER * x)[who]
    y = level + (_SLOPES[classes] + b[:, 1])[who] * t + rng.normal(0, _SIGMA, len(t))
    by_subject = {"x": x, "end": end, "dead": (death < lost).astype(int), "true_class": classes + 1}
    columns = {"id": who, "t": t, "y": y} | {name: v[who] for name, v in by_subject.items()}
    return pd.DataFrame(columns).query("t <= end").reset_index(drop=True)
