"""Cohorts from a shared random effect model with known parameters, drawn without its code."""

import numpy as np
import pandas as pd
from scipy.special import hyp1f1

from outlive.numerics.roots import bisect

MODEL = {"marker": "y ~ t + arm", "event": "Surv(time, event) ~ arm + age"}
MODEL |= {"subject": "id", "time": "t"}
MARKER = {"marker:Intercept": 5.0, "marker:t": -0.3, "marker:arm": 0.5, "sigma": 0.5}
MARKER |= {"var:Intercept": 1.0, "cov:Intercept,t": 0.05, "var:t": 0.09}
# For each cause.
_HAZARDS = [
    {"event:arm": -0.4, "event:age": 0.3, "shape": 1.3},
    {"event:arm": 0.3, "event:age": -0.2, "shape": 0.9},
]
_LINKS = {
    "none": [{"event:Intercept": -2.4}],
    "random_effects": [
        {"event:Intercept": -2.6, "association:Intercept": -0.6, "association:t": -1.5},
        {"event:Intercept": -2.8, "association:Intercept": 0.4, "association:t": 0.0},
    ],
    "value": [
        {"event:Intercept": 0.0, "association:value": -0.6},
        {"event:Intercept": -4.3, "association:value": 0.3},
    ],
    "value+slope": [
        {"event:Intercept": -0.7, "association:value": -0.5, "association:slope": -1.0},
        {"event:Intercept": -4.3, "association:value": 0.3, "association:slope": 0.0},
    ],
}


def truth(association, causes=1):
    """The parameters under the names that a fit gives them."""
    values = dict(MARKER)
    for cause in range(causes):
        for name, value in (_HAZARDS[cause] | _LINKS[association][cause]).items():
            part, colon, rest = name.partition(":")
            values[f"{part}[{cause + 1}]{colon}{rest}" if causes > 1 else name] = value
    return pd.Series(values)


def joint_cohort(n, association="random_effects", *, causes=1, late=False, readings=None, seed=0):
    """Yearly visits for up to six years, or a fixed number of `readings` each.

    If `late`, subjects enter at up to three years, and only those alive by then are seen.
    """
    rng = np.random.default_rng(seed)
    arm, age = rng.integers(2, size=n), rng.normal(size=n)
    covariance = MARKER["cov:Intercept,t"]
    spread = [[MARKER["var:Intercept"], covariance], [covariance, MARKER["var:t"]]]
    b = rng.multivariate_normal([0, 0], spread, n)
    level = MARKER["marker:Intercept"] + MARKER["marker:arm"] * arm + b[:, 0]
    slope = MARKER["marker:t"] + b[:, 1]
    times = [rng.uniform(3, 6, n)]
    for own, link in zip(_HAZARDS[:causes], _LINKS[association]):
        start = link["event:Intercept"] + own["event:arm"] * arm + own["event:age"] * age
        start += b @ [link.get("association:Intercept", 0), link.get("association:t", 0)]
        start += link.get("association:value", 0) * level + link.get("association:slope", 0) * slope
        growth = link.get("association:value", 0) * slope
        times.append(_event_times(own["shape"], start, growth, rng))
    time, event = np.min(times, axis=0), np.argmin(times, axis=0)
    entry = rng.uniform(0, 3, n) * late
    steps = np.arange(readings or 6)
    t = entry[:, None] + steps * ((time - entry)[:, None] / readings if readings else 1.0)
    y = level[:, None] + slope[:, None] * t + rng.normal(0, MARKER["sigma"], t.shape)
    who, visit = np.nonzero((t < time[:, None]) & (entry < time)[:, None])
    by_subject = {"arm": arm, "age": age, "entry": entry, "time": time, "event": event}
    by_visit = {"id": who, "t": t[who, visit], "y": y[who, visit]}
    return pd.DataFrame(by_visit | {name: values[who] for name, values in by_subject.items()})


def _event_times(shape, start, growth, rng):
    """For the hazard shape t^(shape - 1) exp(start + growth t), up to time 7."""
    target = rng.exponential(size=len(start)) / np.exp(start)
    if not growth.any():
        return target ** (1 / shape)
    return bisect(lambda t: t**shape * hyp1f1(shape, shape + 1, growth * t), target, 0.0, 7.0)
