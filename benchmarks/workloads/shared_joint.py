"""The mixed model and the shared random effect joint model."""

from functools import partial

import outlive as ol
from benchmarks.harness import beside_peers, growing, growing_uses, plots
from benchmarks.inputs import shared_data
from benchmarks.joint_cohort import MODEL, joint_cohort

USUAL = 1_400


def aids_fit(association):
    formulas = "CD4 ~ obstime + drug", "Surv(Time, death) ~ drug"
    settings = {"subject": "patient", "time": "obstime", "association": association}
    return partial(ol.joint_shared, *formulas, shared_data("aids"), **settings)


def fitted(n, association="value"):
    """A model fitted at the usual size, and `n` new subjects."""
    fit = ol.joint_shared(data=joint_cohort(USUAL, association), association=association, **MODEL)
    return fit, joint_cohort(n, association, readings=3, seed=1)


def large_fit(n):
    return [ol.joint_shared(data=joint_cohort(n, readings=3), **MODEL)]


@beside_peers("srem_random_effects", ratio=200)
def _():
    return aids_fit("random_effects")


@beside_peers("srem_value", ratio=10)
def _():
    return aids_fit("value")


@beside_peers("predict_srem", ratio=100)
def _():
    fit, data = aids_fit("value")(), shared_data("aids")
    return lambda: [fit.predict_risk(data[data["Time"] > s], s, 3) for s in range(1, 16)]


@growing("mixed", usual=USUAL)
def _(n):
    return partial(
        ol.mixed, MODEL["marker"], joint_cohort(n, readings=3), subject="id", random="~t"
    )


def fitting(association, causes, n):
    data = joint_cohort(n, association, causes=causes, readings=3)
    codes = [1, 2] if causes > 1 else None
    return partial(ol.joint_shared, data=data, association=association, causes=codes, **MODEL)


for name, usual in {"random_effects": USUAL, "value": USUAL, "value+slope": 467}.items():
    growing(f"joint_shared {name}", usual)(partial(fitting, name, 1))
growing("joint_shared two causes", usual=467)(partial(fitting, "random_effects", 2))


PREDICTIONS = {
    "joint_shared predict_risk": lambda fit, new: fit.predict_risk(new, 2, 2),
    "joint_shared predict_marker": lambda fit, new: fit.predict_marker(new, 2, [3, 4]),
    "joint_shared risk_curves": lambda fit, new: fit.risk_curves(new, 2, [1, 2]),
    "joint_shared marker_curves": lambda fit, new: fit.marker_curves(new, 2, [3, 4]),
}
ON_A_FIT = {
    "joint_shared residuals": lambda fit: [fit.residuals(k) for k in ("martingale", "conditional")],
    "joint_shared epoce": lambda fit: fit.epoce([1, 2]),
    "joint_shared report": lambda fit: ol.report(fit, "report.html"),
    "joint_shared save and load": lambda fit: ol.load(ol.save(fit, "shared.json")),
}
growing_uses(fitted, USUAL, PREDICTIONS)
growing_uses(fitted, 213, {"joint_shared simulate": lambda fit, new: ol.simulate(fit, new)})
growing_uses(large_fit, USUAL, ON_A_FIT | plots("marker_qq", "marker_residuals", "martingale"))
