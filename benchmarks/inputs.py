"""Inputs that several workloads share."""

from pathlib import Path

import numpy as np
import pandas as pd

SHARED = Path(__file__).resolve().parents[2] / "shared"
HORIZONS = [90, 365, 730, 1095, 1825]


def shared_data(name):
    """A public cohort from the folder beside the repository."""
    return pd.read_csv(SHARED / "data" / f"{name}.csv")


def classical_data(n, p):
    """The peers' simulated cohort: time, event and x1 to xp, or one column `marker` if p is 0."""
    rng = np.random.default_rng([2024, n, p])
    x = rng.standard_normal((n, max(p, 1))).round(4)
    effects = np.pad([0.5, -0.4, 0.3, -0.25, 0.2, 0.15], (0, p))[: x.shape[1]]
    death = np.ceil(1800 * rng.exponential(size=n) / np.exp(x @ effects))
    censoring = np.ceil(rng.uniform(0, 3650, n))
    outcome = {"time": np.minimum(death, censoring), "event": death <= censoring}
    covariates = pd.DataFrame(x, columns=[f"x{j + 1}" for j in range(p)] or ["marker"])
    return pd.DataFrame(outcome).astype(int).join(covariates)
