"""Do the shared model's intervals cover, and do its tests of association hold their size?

Cohorts come from `benchmarks.joint_cohort`, which does not use the model's code. The risk is that
of one patient with fixed readings, and its true value comes from plain Monte Carlo.
"""

from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

import numpy as np
import pandas as pd

import outlive as ol
from benchmarks.joint_cohort import MODEL, joint_cohort, truth
from outlive.results.table import Table

SIZES = (213, 2_130)
SCENARIOS = [("random_effects", 1), ("value", 1), ("value+slope", 1), ("random_effects", 2)]
PATIENT = pd.DataFrame({"id": 0, "t": [0, 1, 2], "y": [5.2, 4.6, 4.1], "arm": 1, "age": 0.5})
LANDMARK, WINDOW = 2, 2


def draw(association, causes, n, seed):
    return joint_cohort(n, association, causes=causes, seed=seed)


def estimates(association, causes, data):
    codes = [1, 2] if causes > 1 else None
    fit = ol.joint_shared(data=data, association=association, causes=codes, **MODEL)
    table = fit.table().rename(columns={"coef": "estimate"})
    risk = fit.risk_curves(PATIENT, LANDMARK, [WINDOW], cause=codes and 1).table()
    return pd.concat([table, risk.set_axis(["risk"])])


@cache
def true_risk(association, causes):
    """Random effects drawn from their population, weighted by the patient's readings."""
    true, rng = truth(association, causes), np.random.default_rng(0)
    between = true["cov:Intercept,t"]
    spread = [[true["var:Intercept"], between], [between, true["var:t"]]]
    b = rng.multivariate_normal([0, 0], spread, 2_000_000)
    start, slope = (
        true["marker:Intercept"] + true["marker:arm"] + b[:, 0],
        true["marker:t"] + b[:, 1],
    )
    gaps = PATIENT["y"].to_numpy() - start[:, None] - np.outer(slope, PATIENT["t"])
    seen = rng.exponential(size=len(b)) > (gaps**2).sum(axis=1) / 2 / true["sigma"] ** 2
    b, start, slope = b[seen], start[seen], slope[seen]
    edges = np.linspace(0, LANDMARK + WINDOW, 401)
    alive, at_landmark, events = np.ones(len(b)), None, 0.0
    for lower, upper in pairwise(edges):
        hazards = []
        for tag in ["[1]", "[2]"] if causes > 1 else [""]:
            names = ("Intercept", "t", "value", "slope")
            link = [true.get(f"association{tag}:{name}", 0.0) for name in names]
            log = true[[f"event{tag}:{name}" for name in ("Intercept", "arm", "age")]] @ [1, 1, 0.5]
            log += b @ link[:2] + link[2] * (start + slope * (lower + upper) / 2) + link[3] * slope
            hazards.append(
                np.exp(log) * (upper ** true[f"shape{tag}"] - lower ** true[f"shape{tag}"])
            )
        ended = alive * -np.expm1(-sum(hazards))
        if upper > LANDMARK:
            at_landmark = at_landmark or alive.sum()
            events += ended @ (hazards[0] / sum(hazards))
        alive -= ended
    return events / at_landmark


def unlinked(n, seed):
    return joint_cohort(n, "none", seed=seed)


def association_tests(data):
    row = ol.anova(ol.joint_shared(data=data, **MODEL), "association").table().iloc[0]
    p_values = [row["wald_p_value"], row["p_value"]]
    return pd.DataFrame({"p_value": p_values, "truth": 0.0}, ["Wald", "likelihood ratio"])


def run(repeats: int | None, n_jobs: int) -> list[Table]:
    study = partial(ol.simulation_study, n=SIZES, repeats=repeats or 300, n_jobs=n_jobs)
    studies = {}
    for scenario in SCENARIOS:
        known = {**truth(*scenario), "risk": true_risk(*scenario)}
        title = f"Shared model, {scenario[0]}" + ", two causes" * (scenario[1] > 1)
        studies[title] = study(partial(draw, *scenario), partial(estimates, *scenario), truth=known)
    studies["Shared model, tests of no association"] = study(unlinked, association_tests)
    return [replace(one.summary()[0], title=title) for title, one in studies.items()]
