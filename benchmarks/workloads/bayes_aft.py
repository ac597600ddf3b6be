"""Bayesian AFT fits beside R-INLA, and their growth to 100,000 rows."""

from functools import partial

import outlive as ol
from benchmarks.harness import as_csv, beside_peers, command, growing
from benchmarks.inputs import shared_data

PEER_PRIORS = ol.Priors(coef_variance=1000, frailty=ol.GammaPrior(1, 0.001))
HEART_FAILURE = (
    "Surv(months, death) ~ age_group + history + ckd + hypertension + etiology + smoking + stage"
    " + diabetes + anemia"
)
PEER_MODELS = {
    "kidney": ("Surv(time, status) ~ age + sex", "id"),
    "hf_synthetic": (HEART_FAILURE, "residence"),
    "asthma": ("Surv(gap, Status) ~ Drug", "Patid"),
    "culling": ("Surv(Time, Status) ~ Timeassess + LogSCC", "Herd"),
}
FORMULA = "Surv(time, event) ~ treated + x1 + x2"
TIMES = [90, 365, 730]


def peer_fit(name, family):
    """Every fit computes DIC, WAIC and CPO."""
    data, (formula, cluster) = shared_data(name), PEER_MODELS[name]
    if name == "asthma":
        data = data.assign(gap=data["End"] - data["Begin"]).query("gap > 0")
    if name == "culling":
        data = data.query("Time > 0")
    return partial(ol.bayes_aft, formula, data, family, cluster, "gaussian", PEER_PRIORS)


for name in PEER_MODELS:
    for family in ("lognormal", "weibull"):
        beside_peers(f"{name}_{family}_gaussian", ratio=3)(partial(peer_fit, name, family))


def cohort(n, cluster_size=5):
    truth = ol.StatedModel(
        baseline="lognormal",
        parameters={"mu": 6.0, "sigma": 0.8},
        frailty="lognormal",
        frailty_parameter=0.2,
        coef={"treated": 0.4, "x1": -0.3, "x2": 0.1},
        binary=("treated",),
        acts_on="time",
        cluster_size=cluster_size,
    )
    return ol.simulate(truth, n=n // cluster_size, censoring=0.3)


def fitting(frailty, n, cluster_size=5):
    return partial(ol.bayes_aft, FORMULA, cohort(n, cluster_size), "lognormal", "cluster", frailty)


for frailty in ("none", "gamma", "gaussian"):
    growing(f"bayes_aft, {frailty}", usual=1_000)(partial(fitting, frailty))


@growing("bayes_aft, gaussian, 10 clusters", usual=1_000)
def _(n):
    return fitting("gaussian", n, n // 10)


@growing("bayes frailty_table", usual=1_000)
def _(n):
    fit = fitting("gaussian", n)()
    return lambda: fit.mixed_with([]).frailty_table()  # A fresh copy has nothing cached.


@growing("bayes draws", usual=1_000)
def _(n):
    return partial(fitting("gamma", n)().draws, 100)


for method in ("predict_survival", "survival_curves"):

    @growing(f"bayes {method}", usual=1_000)
    def _(n, method=method):
        return partial(getattr(fitting("gaussian", 1_000)(), method), cohort(n), TIMES)


@growing("bayes predict_median", usual=1_000)
def _(n):
    return partial(fitting("gaussian", 1_000)().predict_median, cohort(n))


@growing("bayes report", usual=1_000)
def _(n):
    return partial(ol.report, fitting("gamma", n)(), "report.html")


@growing("outlive bayes", usual=500, scales=(1, 10))
def _(n):
    return command(
        "bayes", as_csv(cohort(n)), FORMULA, "--cluster", "cluster", "--report", "r.html"
    )
