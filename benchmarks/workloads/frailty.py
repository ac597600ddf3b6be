"""Parametric frailty models, and what spans models: comparing and simulating."""

import outlive as ol
from benchmarks.harness import as_csv, beside_peers, command, growing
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


@growing("frailty, intervals", 400, scales=(1, 10))
def _(rows):
    data = clustered(rows).eval("lower = time // 90 * 90")
    formula = "Interval(lower, lower + 90, event) ~ x0 + x1"
    return lambda: ol.frailty(formula, data, "cluster")


def growing_use(name, use):
    @growing(f"frailty: {name}", 1_000)
    def _(rows):
        fit, data = fitted(rows)
        return lambda: use(fit, data)


growing_use("profile interval", lambda fit, _: fit.frailty_interval(0.9))
growing_use("frailties", lambda fit, _: fit.frailty_table())
growing_use("residuals", lambda fit, _: fit.residuals("cox_snell"))
growing_use("survival", lambda fit, data: fit.survival_curves(data, GRID))
growing_use("hazard", lambda fit, data: fit.hazard_curves(data, GRID, conditional=True))
growing_use("median", lambda fit, data: fit.predict_median(data))
growing_use("simulate", lambda fit, data: ol.simulate(fit, data, censoring=0.3))


@growing("rank_frailty", 200)
def _(rows):
    data = clustered(rows)
    return lambda: ol.rank_frailty("Surv(time, event) ~ x0 + x1", data, "cluster").table()


@growing("simulation_study", 10, scales=(1, 10))
def _(repeats):
    def fit(data):
        return ol.frailty(FORMULA, data, "cluster")

    return lambda: ol.simulation_study(TRUTH, fit, n=20, repeats=repeats)


@growing("outlive frailty", 200)
def _(rows):
    arguments = as_csv(clustered(rows)), "Surv(time, event) ~ x0 + x1", "--cluster", "cluster"
    return command("frailty", *arguments, "--report", "report.html")
