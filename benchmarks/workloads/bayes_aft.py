"""Bayesian AFT fits beside R-INLA, and their growth to 100,000 rows."""

from functools import partial

import outlive as ol
from benchmarks.harness import as_csv, beside_peers, command, drawn, growing, growing_uses, plots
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


def fitted(frailty, n):
    return [fitting(frailty, n)()]


def with_new_patients(n):
    return *fitted("gaussian", 1_000), cohort(n)


GAUSSIAN = {"bayes frailty_table": lambda fit: fit.mixed_with([]).frailty_table()}
GAMMA = {
    "bayes draws": lambda fit: fit.draws(100),
    "bayes report": lambda fit: ol.report(fit, "report.html"),
    "bayes save and load": lambda fit: ol.load(ol.save(fit, "model.json")),
    "plot.lpml": lambda fit: drawn(ol.plot.lpml(ol.compare([fit]))),
}
PREDICTIONS = {
    "bayes predict_survival": lambda fit, new: fit.predict_survival(new, TIMES),
    "bayes survival_curves": lambda fit, new: fit.survival_curves(new, TIMES),
    "bayes predict_median": lambda fit, new: fit.predict_median(new),
}
growing_uses(partial(fitted, "gaussian"), 1_000, GAUSSIAN)
growing_uses(
    partial(fitted, "gamma"), 1_000, GAMMA | plots("cpo", "pit", "posterior", "prior_posterior")
)
growing_uses(with_new_patients, 1_000, PREDICTIONS)


@growing("outlive bayes, one model", usual=500)
def _(n):
    model = FORMULA, "--cluster", "cluster", "--family", "lognormal", "--frailty", "gamma"
    return command("bayes", as_csv(cohort(n)), *model, "--report", "bayes.html")
