"""The joint latent class model, accuracy by landmark and the joint study."""

from functools import partial

import outlive as ol
from benchmarks.harness import as_csv, beside_peers, command, drawn, growing, growing_uses, plots
from benchmarks.inputs import shared_data
from benchmarks.latent_cohort import MODEL, latent_cohort

USUAL = 1_400


def aids_fit():
    covariates = "drug + gender + prevOI"
    formulas = f"CD4 ~ obstime + {covariates}", f"Surv(Time, death) ~ {covariates}"
    settings = {"subject": "patient", "time": "obstime", "membership": covariates, "classes": 3}
    return partial(ol.joint_latent, *formulas, shared_data("aids"), **settings)


def fitting(function, n):
    return partial(function, data=latent_cohort(n, visits=3), classes=3, **MODEL)


def fitted(n):
    """A fit and its data."""
    data = latent_cohort(n, visits=3)
    return ol.joint_latent(data=data, classes=3, starts=6, **MODEL), data


@beside_peers("jlcm_g3_grid10", ratio=20)
def _():
    return aids_fit()


@beside_peers("predict_jlcm", ratio=20)
def _():
    fit, data = aids_fit()(), shared_data("aids")
    return lambda: fit.predict_by_landmark(data, range(1, 16), 3)  # One call, as the peer makes.


growing("joint_latent", usual=USUAL)(partial(fitting, ol.joint_latent))
growing("class_table", usual=213)(partial(fitting, ol.class_table))

ON_A_FIT = {
    "predict_risk": lambda fit, data: fit.predict_risk(data, 2, 2),
    "risk_curves": lambda fit, data: fit.risk_curves(data, 2, [1, 2]),
    "marker_curves": lambda fit, data: fit.marker_curves(data, 2, [3, 4]),
    "predict_class": lambda fit, data: fit.predict_class(data, 2),
    "residuals": lambda fit, data: (fit.residuals(), fit.residuals("conditional")),
    "epoce": lambda fit, data: fit.epoce([1, 2]),
    "loglik_without": lambda fit, data: fit.loglik_without(["event:x"]),
    "simulate": lambda fit, data: ol.simulate(fit, data),
    "report": lambda fit, data: ol.report(fit, "latent.html"),
    "save and load": lambda fit, data: ol.load(ol.save(fit, "latent.json")),
}
USES = {f"joint_latent {name}": use for name, use in ON_A_FIT.items()} | {
    "landmark_accuracy in-sample": lambda fit, _: ol.landmark_accuracy(fit, [1, 2, 3], 2, folds=0),
    "plot.patient": lambda fit, data: drawn(ol.plot.patient(fit, data, landmark=0.5, subject=0)),
}
growing_uses(fitted, USUAL, USES | plots("class_survival", "class_trajectories"))


def judged(n):
    fit, _ = fitted(n)
    return ol.landmark_accuracy(fit, [1, 2, 3], 2, folds=0), fit


FOLDS = {"landmark_accuracy, 2 folds": lambda _, fit: ol.landmark_accuracy(fit, [1, 2], 2, folds=2)}
growing_uses(judged, 300, FOLDS | plots("landmark_auc"))


@growing("outlive joint, 2 classes, in-sample", usual=213)
def _(n):
    model = MODEL["marker"], MODEL["event"], "--subject", "id", "--time", "t", "--classes", 2
    data = as_csv(latent_cohort(n, visits=3))
    return command("joint", data, *model, "--folds", 0, "--report", "joint.html")
