"""Do parametric frailty intervals cover, and does the test of no frailty hold its size?"""

from functools import partial

import pandas as pd

import outlive as ol
from outlive.results.table import Table

CLUSTERS = (38, 380)
TRUTHS = {"gamma": 0.5, "inverse_gaussian": 0.7, "positive_stable": 0.2, "lognormal": 0.6}


def refit(law, data):
    return ol.frailty("Surv(time, event) ~ sex + age", data, "cluster", frailty=law)


def study(law, v, repeats, n_jobs):
    model = ol.StatedModel(
        parameters={"lambda": 0.01, "rho": 1.2},
        frailty=law,
        frailty_parameter=v,
        coef={"sex": -1.5, "age": 0.0},
        binary=("sex",),
        cluster_size=2,
    )
    options = {"n": CLUSTERS, "repeats": repeats, "censoring": 0.25, "n_jobs": n_jobs}
    return ol.simulation_study(model, partial(refit, law), **options).table().unstack("term")


def run(repeats: int | None, n_jobs: int) -> list[Table]:
    repeats, rows = repeats or 1_000, {}
    for law, v in TRUTHS.items():
        with_frailty, without = (study(law, truth, repeats, n_jobs) for truth in (v, 0.0))
        columns = {
            "covers effect": with_frailty["coverage", "sex"],
            "covers v": with_frailty["coverage", "frailty_parameter"],
            "rejects null effect": with_frailty["rejection", "age"],
            "rejects v = 0": without["rejection", "frailty_parameter"],
            "failed": (with_frailty["failure", "sex"] + without["failure", "sex"]) / 2,
        }
        rows[law] = pd.DataFrame(columns)
    frame = pd.concat(rows, names=["law", "clusters"])
    note = (
        f"{repeats:,} repeats; a Weibull baseline, clusters of 2, and 25% censored. "
        "Each test is run where its null hypothesis is true."
    )
    return [Table(frame, "Parametric frailty", note, dict.fromkeys(frame.columns, ".1%"))]
