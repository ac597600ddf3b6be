"""How do built scores fare on patients they have not seen, and is their correction honest?"""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd

import outlive as ol
from benchmarks.inputs import HORIZONS, SHARED, classical_data, shared_data
from outlive.evaluation.follow_up import FollowUp
from outlive.evaluation.pairs import Pairs
from outlive.numerics.parallel import parallel_map
from outlive.results.table import Table

BREAST = "age + meno + size20 + size50 + grade3 + log(nodes) + log1p(pgr) + log1p(er) + hormon"
SUPPORT = (
    "Surv(d.time, death) ~ age + sex + num.co + diabetes + dementia + scoma + meanbp + hrt + resp"
    " + temp + crea + sod + adlsc"
)
TRAINING_SHARE = 0.7
BOOTSTRAP = 20
# The share of patients whose outcomes are shuffled among them.
SHUFFLED = {"pure noise": 1.0, "6 of 30 matter a little": 0.5, "6 of 30 matter": 0.0}


def breast_cancer():
    rotterdam = ol.datasets.load("rotterdam").query("nodes > 0")
    rotterdam = rotterdam.assign(
        rfstime=rotterdam.rtime.where(rotterdam.recur == 1, rotterdam.dtime),
        status=np.maximum(rotterdam.recur, rotterdam.death),
        size=rotterdam["size"].map({"<=20": 20, "20-50": 50, ">50": 51}),
    )
    return [
        one.assign(size20=one["size"] > 20, size50=one["size"] > 50, grade3=one.grade == 3)
        for one in (rotterdam, ol.datasets.load("gbsg"))
    ]


def cohorts():
    """Those that are split: the formula, the table and the horizons."""
    if not SHARED.is_dir():
        return {}
    support = shared_data("support2").dropna(subset=["crea", "meanbp", "scoma"])
    group = dict(list(support.groupby("dzgroup")))
    return {
        "SUPPORT, heart failure": (SUPPORT, group["CHF"], HORIZONS),
        "UCI heart failure": (
            "Surv(time, DEATH_EVENT) ~ .",
            shared_data("heart_failure_uci"),
            [30, 90, 180],
        ),
        "SUPPORT, cirrhosis": (SUPPORT, group["Cirrhosis"], HORIZONS[:3]),
        "SUPPORT, coma": (SUPPORT, group["Coma"], [7, 30, 90]),
        "SUPPORT, lung cancer": (SUPPORT, group["Lung Cancer"], [30, 90, 365]),
        "SUPPORT, sepsis": (SUPPORT, group["ARF/MOSF w/Sepsis"], [30, *HORIZONS[:3]]),
    }


def held_out(formula, training, test, horizons):
    """Each model's C on `test`, averaged over the horizons."""
    outcome, candidates = formula.split("~")
    models = {
        method: ol.build_score(formula, training, horizons, method, bootstrap=0)
        for method in ("joint", "stepwise")
    }
    models["Cox"] = candidates
    found = ol.scores.compare_scores(outcome, training, models, horizons, validation=test)
    return found.table()["c"].groupby("model", sort=False).mean()


def one_split(cohort, seed):
    formula, data, horizons = cohort
    training = data.sample(frac=TRAINING_SHARE, random_state=seed)
    return held_out(formula, training, data.drop(training.index), horizons)


@cache
def population(shuffled):
    data = classical_data(200_000, 30)
    rng, outcome = np.random.default_rng(0), ["time", "event"]
    rows = rng.permutation(len(data))[: int(shuffled * len(data))]
    data.loc[rows, outcome] = rng.permutation(data.loc[rows, outcome].to_numpy())
    return data, FollowUp(data.time.to_numpy(float), data.event.to_numpy(bool))


def one_simulation(design, seed):
    """The apparent and corrected C, and the true one in the population."""
    n, shuffled = design
    everyone, follow_up = population(shuffled)
    data = everyone.sample(n, random_state=seed)
    built = ol.build_score("Surv(time, event) ~ .", data, HORIZONS, bootstrap=BOOTSTRAP, seed=seed)
    points, table = built.score.points(everyone).to_numpy(int), built.performance
    true = Pairs(follow_up).estimates(points, np.array(HORIZONS, float))
    covers = ((table.c_lower <= true) & (true <= table.c_upper)).mean()
    return pd.Series(
        [table.c_apparent.mean(), table.c.mean(), true.mean(), covers],
        ["apparent", "corrected", "true", "covers"],
    )


def run(repeats: int | None, n_jobs: int) -> list[Table]:
    seeds = range(repeats or 20)
    unseen = {
        "rotterdam to gbsg": held_out(
            f"Surv(rfstime, status) ~ {BREAST}", *breast_cancer(), [365, 730, 1095, 1460, 1825]
        )
    }
    for name, cohort in cohorts().items():
        unseen[name] = pd.DataFrame(
            parallel_map(one_split, seeds, shared=cohort, n_jobs=n_jobs)
        ).mean()
    frame = pd.DataFrame(unseen).T.rename_axis("cohort").rename_axis(columns=None)
    frame["kept"] = (frame["joint"] - 0.5) / (frame["Cox"] - 0.5)
    simulated = {}
    cohorts_drawn = range(repeats or 200)
    for (name, shuffled), n in product(SHUFFLED.items(), (300, 1_024)):
        found = parallel_map(one_simulation, cohorts_drawn, shared=(n, shuffled), n_jobs=n_jobs)
        simulated[name, n] = pd.DataFrame(found).mean()
    honesty = pd.DataFrame(simulated).T.rename_axis(["candidates", "patients"])
    return [
        Table(
            frame,
            "Point scores on unseen patients",
            f"C averaged over horizons and {len(seeds)} splits, 70% to 30%. 'kept' is the joint "
            "score's share of the full Cox model's C above 0.5.",
            dict.fromkeys(frame.columns, ".3f") | {"kept": ".0%"},
        ),
        Table(
            honesty,
            "Correction for optimism",
            f"C averaged over horizons and {len(cohorts_drawn)} simulated cohorts, each with "
            f"{BOOTSTRAP} bootstrap repeats. 'covers' is how often the corrected interval holds "
            "the true C.",
            dict.fromkeys(honesty.columns, ".3f") | {"covers": ".0%"},
        ),
    ]
