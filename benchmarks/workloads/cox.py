"""Cox regression, stepwise selection and the semiparametric frailty model."""

import numpy as np

import outlive as ol
from benchmarks.harness import as_csv, beside_peers, command, drawn, growing, growing_uses, plots
from benchmarks.inputs import HORIZONS, classical_data, shared_data

EVERYTHING = "Surv(time, event) ~ ."
FORMULA = "Surv(time, event) ~ x1 + x2 + x3 + x4 + x5"


def clustered(n):
    """Clusters of four with a gamma frailty, two causes, and no tied times."""
    rng, data = np.random.default_rng(n), classical_data(n, 5)
    frailty = rng.gamma(2, 0.5, n // 4).repeat(4)
    time = (data["time"] - rng.random(n)) / frailty
    cause = data["event"] * rng.integers(1, 3, n)
    return data.assign(id=np.arange(n) // 4, time=time, cause=cause, start=time * rng.random(n) / 2)


def semiparametric(formula, data, cluster, law, **options):
    return ol.frailty(formula, data, cluster, "semiparametric", law, **options)


@beside_peers("cox_1k", ratio=1)
def _():
    data = classical_data(1_000, 20)
    return lambda: ol.cox(EVERYTHING, data).se


@beside_peers("cox_1m", ratio=4)
def _():
    data = classical_data(1_000_000, 20)
    return lambda: ol.cox(EVERYTHING, data).se


@beside_peers("stepwise_1024", ratio=50)
def _():
    data = classical_data(1_024, 30)

    def cut(horizon):
        event = data["event"] * (data["time"] <= horizon)
        return data.assign(time=data["time"].clip(upper=horizon), event=event)

    return lambda: [ol.stepwise(EVERYTHING, cut(horizon)) for horizon in HORIZONS]


@beside_peers("cgd_semiparametric_gamma", ratio=5)
def _():
    data, formula = shared_data("cgd"), "Surv(tstart, tstop, status) ~ treat + sex"
    return lambda: semiparametric(formula, data, "id", "gamma", entry="at_risk").se


@beside_peers("rats_semiparametric_positive_stable", ratio=5)
def _():
    data, formula = shared_data("rats"), "Surv(time, status) ~ rx + sex"
    return lambda: semiparametric(formula, data, "litter", "positive_stable").se


for law in ("gamma", "inverse_gaussian", "positive_stable", "lognormal"):

    @growing(f"frailty, semiparametric {law}", usual=1_000)
    def _(n, law=law):
        data = clustered(n)
        return lambda: semiparametric(FORMULA, data, "id", law)


@growing("frailty, semiparametric with intervals", usual=1_000)
def _(n):
    data = clustered(n)
    return lambda: semiparametric(FORMULA, data, "id", "gamma").survival_curves(data, HORIZONS)


@growing("cox", usual=1_000)
def _(n):
    data = clustered(n)
    return lambda: ol.cox(FORMULA, data)


@growing("cox, start-stop with robust predictions", usual=1_000)
def _(n):
    data, formula = clustered(n), FORMULA.replace("(time", "(start, time")
    return lambda: ol.cox(formula, data, cluster="id").survival_curves(data, HORIZONS)


@growing("cox, summary, residuals and test of proportional hazards", usual=1_000)
def _(n):
    data = clustered(n)

    def call():
        fit = ol.cox(FORMULA, data)
        return fit.summary(), fit.residuals("deviance"), fit.ph_test()

    return call


def fitted(n):
    data = clustered(n)
    return ol.cox(FORMULA, data), ol.cox(FORMULA.replace("event", "cause"), data, causes=[1, 2])


ON_A_FIT = {
    "cox by period": lambda fit, _: fit.by_period([365, 730]),
    "plot.incidence": lambda _, by_cause: drawn(ol.plot.incidence(by_cause)),
}
growing_uses(fitted, 1_000, ON_A_FIT | plots("survival", "forest", "cox_residuals", "schoenfeld"))


@growing("cox, competing risks for 100 patients", usual=1_000)
def _(n):
    data, formula = clustered(n), FORMULA.replace("event", "cause")
    return lambda: ol.cox(formula, data, causes=[1, 2]).risk_curves(data[:100], HORIZONS, 1)


@growing("stepwise", usual=1_000)
def _(n):
    data = classical_data(n, 30)
    return lambda: ol.stepwise(EVERYTHING, data)


@growing("outlive cox", usual=1_000)
def _(n):
    return command("cox", as_csv(clustered(n)), FORMULA, "--report", "cox.html")
