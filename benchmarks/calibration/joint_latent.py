"""The latent class model's intervals, and the size of its test of conditional independence."""

from dataclasses import replace

import pandas as pd

import outlive as ol
from benchmarks.latent_cohort import MODEL, TRUTH, latent_cohort
from outlive.results.table import Table

SIZES = [213, 2130]
STARTS = 10


def _fit(data):
    fit = ol.joint_latent(data=data, classes=3, starts=STARTS, **MODEL)
    tests = {"score test": fit.score_test, "score test, lcmm's variance": fit.score_test_lcmm}
    p_values = pd.Series({name: test.p_value for name, test in tests.items()}, name="p_value")
    return pd.concat([fit.estimates().drop(columns="p_value"), p_values.to_frame()])


def run(repeats: int | None, n_jobs: int) -> list[Table]:
    study = ol.simulation_study(
        latent_cohort, _fit, n=SIZES, truth=TRUTH, repeats=repeats or 300, n_jobs=n_jobs
    )
    title = f"Joint latent class model: three classes, {STARTS} starts"
    return [replace(study.summary()[0], title=title)]
