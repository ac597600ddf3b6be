"""A small cohort with every complication, and errors by differentiating in the case weights."""

import numpy as np
import pandas as pd


def messy(n=60, seed=0):
    rng = np.random.default_rng(seed)
    start = rng.integers(0, 4, n) * (rng.random(n) < 0.5)
    return pd.DataFrame(
        {
            "start": start,
            "time": start + rng.integers(1, 9, n),
            "cause": rng.choice(3, n, p=[0.25, 0.4, 0.35]),
            "x": rng.normal(size=n),
            "arm": rng.choice(["a", "b"], n),
            "site": rng.integers(0, 2, n),
            "w": rng.uniform(0.5, 2, n),
            "id": rng.integers(0, 21, n),
        }
    )


def jackknife_se(estimate, data):
    """The infinitesimal jackknife over `id`, by central differences of `estimate(table)`."""
    slopes = []
    for unit in data["id"].unique():
        step = 1e-4 * (data["id"] == unit)
        up, down = (estimate(data.assign(w=data["w"] * (1 + sign * step))) for sign in (1, -1))
        slopes.append((np.asarray(up) - np.asarray(down)) / 2e-4)
    return np.sqrt(np.square(slopes).sum(axis=0))
