"""Does imputation remove the bias of complete cases, and do its intervals cover?

Patients are simulated from a Weibull model with two correlated covariates. One of them, `x`, is
missing for 40% of patients: for most of those who die early, and for few of the rest.
"""

import numpy as np
import pandas as pd

import outlive as ol
from outlive.numerics.parallel import parallel_map
from outlive.results.table import Table

SIZES = (500, 5_000)
IMPUTATIONS = 20
FORMULA = "Surv(time, event) ~ x + z"
TRUTH = {
    "normal": {"x": 0.7, "z": 0.5},
    "skewed": {"x": 0.5, "z": 0.5},
    "binary": {"x": 1.0, "z": 0.5},
    "factor": {"x[T.b]": 1.0, "x[T.c]": -0.7, "z": 0.5},
}


def cohort(n, seed, kind):
    rng = np.random.default_rng([seed, n])
    z = rng.standard_normal(n)
    latent = 0.5 * z + np.sqrt(0.75) * rng.standard_normal(n)
    if kind == "factor":
        level = np.digitize(latent, [-0.43, 0.43])
        x, effect = np.array(["a", "b", "c"])[level], np.array([0, 1.0, -0.7])[level]
    else:
        x = {"normal": latent, "skewed": np.exp(0.6 * latent), "binary": 1.0 * (latent > 0)}[kind]
        effect = TRUTH[kind]["x"] * (x - x.mean())
    end = (rng.exponential(size=n) / np.exp(effect + 0.5 * z)) ** (1 / 1.3)
    lost = np.minimum(rng.uniform(0, 4, n), 2.5)
    data = pd.DataFrame({"time": np.minimum(end, lost), "event": end <= lost, "x": x, "z": z})
    early = data.event & (data.time <= data.time[data.event].quantile(0.4 / data.event.mean()))
    data["x"] = data.x.mask(rng.random(n) < np.where(early, 0.775, 0.15))
    return data


def repeat(setting, seed):
    """The estimates and limits of complete cases, and of the pooled fits."""
    n, kind, m = setting
    data = cohort(n, seed, kind)
    pooled = ol.pool([ol.cox(FORMULA, table) for table in ol.impute(FORMULA, data, m, seed)])
    fits = {"complete cases": ol.cox(FORMULA, data), "imputed": pooled}
    return pd.concat({name: fit.estimates() for name, fit in fits.items()}, names=["method"])


def study(n, kind, repeats, m=IMPUTATIONS, n_jobs=1):
    """Relative bias and coverage, by method and term."""
    done = pd.concat(parallel_map(repeat, range(repeats), shared=(n, kind, m), n_jobs=n_jobs))
    truth = done.index.get_level_values("term").map(TRUTH[kind]).to_numpy()
    covered = (done.lower <= truth) & (truth <= done.upper)
    each = pd.DataFrame({"bias": done.estimate / truth - 1, "coverage": covered})
    return each.groupby(["term", "method"]).mean()


def run(repeats: int | None, n_jobs: int) -> list[Table]:
    repeats = repeats or 1_000
    note = (
        f"{repeats:,} repeats of {IMPUTATIONS} imputations; Monte Carlo error of the coverage "
        f"{np.sqrt(0.05 * 0.95 / repeats):.1%}."
    )
    return [
        Table(
            pd.concat(
                {kind: study(n, kind, repeats, n_jobs=n_jobs) for kind in TRUTH}, names=["x"]
            ),
            f"Bias and coverage with 40% of x missing, {n:,} patients",
            note,
            {"bias": "+.1%", "coverage": ".1%"},
        )
        for n in SIZES
    ]
