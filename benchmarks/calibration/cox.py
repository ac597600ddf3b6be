"""Do Cox and semiparametric frailty intervals cover, and do their tests hold their size?"""

from functools import partial

import numpy as np
import pandas as pd

import outlive as ol
from benchmarks.calibration.frailty import CLUSTERS, TRUTHS
from outlive.families.registry import get_law
from outlive.numerics.parallel import Failure, attempt, parallel_map
from outlive.results.table import Table

PATIENTS = (213, 2_130)
EFFECT, OTHER_EFFECT, OTHER_RATE, HORIZON = 0.7, -0.3, 0.5, 0.8
PATIENT = pd.DataFrame({"x": [0.5], "noise": 0.0})
RATE = np.exp(0.5 * EFFECT)


def cohort(rng, n, frailty=1.0):
    """A baseline hazard of 1, an effect of x and none of noise."""
    x, noise = rng.normal(size=(2, n))
    time, end = rng.exponential(size=n) / (frailty * np.exp(EFFECT * x)), rng.uniform(0.2, 4, n)
    return pd.DataFrame(
        {"x": x, "noise": noise, "time": np.minimum(time, end), "event": time < end}
    )


def covers(curves, truth):
    return curves.lower.iloc[0, 0] <= truth <= curves.upper.iloc[0, 0]


def effects(fit, suffix=""):
    table = fit.table()
    return {
        "covers effect": table["lower"][f"x{suffix}"]
        <= np.exp(EFFECT)
        <= table["upper"][f"x{suffix}"],
        "rejects null effect": table["p_value"][f"noise{suffix}"] < 0.05,
    }


def single_cause(data, **options):
    fit = ol.cox("Surv(time, event) ~ x + noise", data, **options)
    return effects(fit) | {
        "covers prediction": covers(fit.survival_curves(PATIENT, HORIZON), np.exp(-RATE * HORIZON)),
        "rejects proportionality": fit.ph_test().p_value < 0.05,
        "rejects equal periods": fit.by_period(0.5, "x").change_tests()["p_value"]["x"] < 0.05,
    }


def independent(rng, n):
    return single_cause(cohort(rng, n))


def weighted(rng, n):
    return single_cause(cohort(rng, n), weights=rng.uniform(0.2, 2, n))


def clustered(rng, n):
    """Pairs whose times are dependent, though each follows the model exactly."""
    data = cohort(rng, n).assign(pair=np.arange(n) // 2)
    frailty = rng.gamma(1, size=n)[data["pair"]]
    time = np.log1p(rng.exponential(size=n) / frailty) / np.exp(EFFECT * data["x"])
    end = rng.uniform(0.2, 4, n)
    return single_cause(data.assign(time=np.minimum(time, end), event=time < end), cluster="pair")


def competing(rng, n):
    data = cohort(rng, n)
    other = rng.exponential(size=n) / (OTHER_RATE * np.exp(OTHER_EFFECT * data["x"]))
    cause = np.where(other < data["time"], 2, data["event"])
    data = data.assign(time=np.minimum(other, data["time"]), cause=cause)
    fit = ol.cox("Surv(time, cause) ~ x + noise", data, causes=[1, 2])
    total = RATE + OTHER_RATE * np.exp(0.5 * OTHER_EFFECT)
    truth = RATE / total * -np.expm1(-total * HORIZON)
    predicted = covers(fit.risk_curves(PATIENT, HORIZON, 1), truth)
    return effects(fit, " (cause 1)") | {"covers prediction": predicted}


def semiparametric(name, rng, clusters):
    law, v = get_law(name), TRUTHS[name]
    fit, without = (
        ol.frailty(
            "Surv(time, event) ~ x + noise",
            cohort(rng, 2 * clusters, frailty).assign(id=np.arange(2 * clusters) // 2),
            "id",
            "semiparametric",
            name,
        )
        for frailty in (law.sample(v, clusters, rng).repeat(2), 1.0)
    )
    truth = np.exp(law.marginal(np.array([RATE * HORIZON]), v).value[0])
    lower, upper = fit.frailty_interval()
    return effects(fit) | {
        "covers prediction": covers(fit.survival_curves(PATIENT, HORIZON), truth),
        "covers v": lower <= v <= upper,
        "rejects v = 0": without.frailty_test.p_value < 0.05,
    }


def _once(job, seed):
    trial, size = job
    return trial(np.random.default_rng([size, seed]), size)


def shares(trials, sizes, names, repeats, n_jobs):
    rows = {}
    for label, trial in trials.items():
        for size in sizes:
            found = parallel_map(
                attempt(_once), range(repeats), shared=(trial, size), n_jobs=n_jobs
            )
            fitted = pd.DataFrame([one for one in found if not isinstance(one, Failure)])
            rows[label, size] = {**fitted.mean(), "failed": 1 - len(fitted) / repeats}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(names)


def run(repeats: int | None, n_jobs: int) -> list[Table]:
    repeats = repeats or 1_000
    models = {one.__name__: one for one in (independent, weighted, clustered, competing)}
    laws = {name: partial(semiparametric, name) for name in TRUTHS}
    frames = {
        "Cox regression": shares(models, PATIENTS, ["data", "patients"], repeats, n_jobs),
        "Semiparametric frailty": shares(laws, CLUSTERS, ["law", "clusters"], repeats, n_jobs),
    }
    note = (
        f"{repeats:,} repeats; clusters have 2 rows. The prediction is survival, or cumulative "
        "incidence where causes compete. Each test is run where its null hypothesis is true."
    )
    return [
        Table(frame, title, note, dict.fromkeys(frame, ".1%")) for title, frame in frames.items()
    ]
