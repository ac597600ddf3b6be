"""Parametric frailty models, and what spans models: comparing and simulating."""

import outlive as ol
from benchmarks.harness import as_csv, beside_peers, command, drawn, growing, growing_uses, plots
from benchmarks.inputs import shared_data

COVARIATES = {f"x{j}": 0.3 * (-0.7) ** j for j in range(10)}
FORMULA = "Surv(time, event) ~ " + " + ".join(COVARIATES)
TRUTH = ol.StatedModel(
    parameters={"lambda": 0.001, "rho": 1.2},
    frailty="gamma",
    frailty_parameter=0.5,
    coef=COVARIATES,
    cluster_size=20,
)
GRID = [90, 365, 730]


def clustered(rows):
    return ol.simulate(TRUTH, n=rows // 20, censoring=0.3, seed=rows)


def fitted(rows):
    data = clustered(rows)
    return ol.frailty(FORMULA, data, "cluster"), data


def against_surpyval(name, table, formula, cluster, law):
    @beside_peers(name, ratio=5)
    def _():
        data = shared_data(table)
        if table == "asthma":
            data["gap"] = data["End"] - data["Begin"]
        return lambda: ol.frailty(formula, data, cluster, frailty=law)


against_surpyval("kidney_weibull_gamma", "kidney", "Surv(time, status) ~ sex + age", "id", "gamma")
against_surpyval("insem_weibull_gamma", "insem", "Surv(Time, Status) ~ Heifer", "Herd", "gamma")
for law in ["gamma", "positive_stable"]:
    name = f"asthma_gap_weibull_{law}"
    against_surpyval(name, "asthma", "Surv(gap, Status) ~ Drug", "Patid", law)


def growing_fit(name, usual, **options):
    @growing(name, usual)
    def _(rows):
        data = clustered(rows)
        return lambda: ol.frailty(FORMULA, data, "cluster", **options)


growing_fit("frailty", 10_000)
for law in ["inverse_gaussian", "positive_stable", "lognormal"]:
    growing_fit(f"frailty, {law} law", 1_000, frailty=law)
for baseline in ["lognormal", "tpxg", "spline"]:
    growing_fit(f"frailty, {baseline} baseline", 1_000, baseline=baseline)


@growing("frailty, intervals", 400)
def _(rows):
    data = clustered(rows).eval("lower = time // 90 * 90")
    formula = "Interval(lower, lower + 90, event) ~ x0 + x1"
    return lambda: ol.frailty(formula, data, "cluster")


ON_A_FIT = {
    "frailty: profile interval": lambda fit, _: fit.frailty_interval(0.9),
    "frailty: frailties": lambda fit, _: fit.frailty_table(),
    "frailty: residuals": lambda fit, _: fit.residuals("cox_snell"),
    "frailty: survival": lambda fit, data: fit.survival_curves(data, GRID),
    "frailty: hazard": lambda fit, data: fit.hazard_curves(data, GRID, conditional=True),
    "frailty: median": lambda fit, data: fit.predict_median(data),
    "frailty: simulate": lambda fit, data: ol.simulate(fit, data, censoring=0.3),
    "frailty: report": lambda fit, _: ol.report(fit, "frailty.html"),
    "compare": lambda fit, _: ol.compare({"one": fit, "other": fit}),
    "plot.ranking": lambda fit, _: drawn(ol.plot.ranking(ol.compare([fit]))),
}
growing_uses(fitted, 1_000, ON_A_FIT | plots("fitted_survival", "frailties", "cox_snell"))


@growing("rank_frailty", 200)
def _(rows):
    data = clustered(rows)
    return lambda: ol.rank_frailty("Surv(time, event) ~ x0 + x1", data, "cluster").table()


@growing("simulate a stated model", 1_000)
def _(rows):
    return lambda: clustered(rows)


@growing("simulated_heart_failure", 497)
def _(rows):
    return lambda: ol.simulated_heart_failure(rows)


@growing("simulation_study, 10 repeats", 400)
def _(rows):
    def fit(data):
        return ol.frailty(FORMULA, data, "cluster")

    return lambda: ol.simulation_study(TRUTH, fit, n=rows // 20, repeats=10)


@growing("outlive frailty", 200)
def _(rows):
    arguments = as_csv(clustered(rows)), "Surv(time, event) ~ x0 + x1", "--cluster", "cluster"
    return command("frailty", *arguments, "--report", "report.html")
