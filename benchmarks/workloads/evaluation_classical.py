"""Curves, metrics, accelerated failure time models, tests and contrasts."""

import numpy as np

import outlive as ol
from benchmarks.harness import as_csv, beside_peers, command, drawn, growing, growing_uses, plots
from benchmarks.inputs import HORIZONS, classical_data

OUTCOME = "Surv(time, event)"
BY_GROUP = f"{OUTCOME} ~ I(x1 > 0)"


def marked(n):
    data = classical_data(n, 0)
    return data.time, data.event, data.marker


def predicted(n, horizon=730):
    time, event, marker = marked(n)
    return time, event, -np.expm1(-horizon / 1800 * np.exp(marker / 2)), horizon


def register_peer(name, ratio, n, metric, *horizons):
    @beside_peers(name, ratio=ratio)
    def _():
        columns = marked(n)
        return lambda: getattr(ol, metric)(*columns, *horizons)


def register_metric(name):
    @growing(name, usual=10_000)
    def _(n):
        given = predicted(n)
        return lambda: str(getattr(ol, name)(*given))


def register_formula(name, formula, **options):
    @growing(name, usual=10_000)
    def _(n):
        data = classical_data(n, 5)
        data["status"] = data.event * np.where(data.x2 > 0, 2, 1)
        return lambda: str(getattr(ol, name)(formula, data, **options))


def aft_fit(n):
    data = classical_data(n, 5)
    return ol.aft(f"{OUTCOME} ~ ns(x1, df=3) + x2 + x3", data, "weibull"), data


register_peer("concordance_1m", 3, 1_000_000, "concordance")
register_peer("auc_100k", 20, 100_000, "auc", HORIZONS)
register_peer("auc_2k", 1, 2_000, "auc", HORIZONS)

for metric in ("auc", "brier", "roc", "calibration", "decision_curve"):
    register_metric(metric)

register_formula("kaplan_meier", BY_GROUP)
register_formula("nelson_aalen", BY_GROUP)
register_formula("aalen_johansen", "Surv(time, status) ~ I(x1 > 0)", causes=[1, 2])
register_formula("logrank", f"{BY_GROUP} + strata(x2 > 0)")
register_formula("describe", f"{OUTCOME} ~ .", tests=True)
register_formula("aft", f"{OUTCOME} ~ x1 + x2 + x3 + x4 + x5")

ON_A_FIT = {
    "aft predictions": lambda fit, data: fit.survival_curves(data, HORIZONS),
    "aft residuals": lambda fit, data: fit.residuals("deviance"),
    "aft report": lambda fit, data: ol.report(fit, "aft.html"),
    "anova": lambda fit, data: ol.anova(fit),
    "contrast": lambda fit, data: ol.contrast(fit, data, {"x1": 0}),
    "plot.contrast": lambda fit, data: drawn(
        ol.plot.contrast(ol.contrast(fit, {"x1": np.linspace(-2, 2)}, {"x1": 0}))
    ),
}
growing_uses(aft_fit, 1_000, ON_A_FIT | plots("aft_residuals"))

for metric in ("roc", "calibration", "decision_curve"):
    growing_uses(lambda n, name=metric: [getattr(ol, name)(*predicted(n))], 1_000, plots(metric))
growing_uses(
    lambda n: [ol.kaplan_meier(BY_GROUP, classical_data(n, 5))], 1_000, plots("kaplan_meier")
)


@growing("concordance", usual=10_000)
def _(n):
    given = marked(n)
    return lambda: ol.concordance(*given)


@growing("concordance, Uno's, paired", usual=10_000)
def _(n):
    time, event, marker = marked(n)
    return lambda: ol.concordance(time, event, marker, method="uno", against=marker.round())


@growing("outlive km", usual=1_000)
def _(n):
    data = as_csv(classical_data(n, 5))
    return command("km", data, BY_GROUP, "--describe", "x2 + x3", "--report", "km.html")
