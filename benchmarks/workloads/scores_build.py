"""Building, applying and judging point scores."""

import numpy as np

import outlive as ol
from benchmarks.harness import as_csv, beside_peers, command, growing, growing_uses, plots
from benchmarks.inputs import HORIZONS, classical_data

OUTCOME = "Surv(time, event)"
FORMULA = f"{OUTCOME} ~ ."


def built():
    return ol.build_score(FORMULA, classical_data(1_024, 10), HORIZONS, bootstrap=0)


@beside_peers("score_1024", ratio=0.5)
def _():
    data = classical_data(1_024, 30)
    return lambda: ol.build_score(FORMULA, data, HORIZONS)


@growing("build_score, 10 repeats", usual=1_024)
def _(n):
    data = classical_data(n, 30)
    return lambda: ol.build_score(FORMULA, data, HORIZONS, bootstrap=10)


@growing("build_score stepwise, 1 repeat", usual=1_024)
def _(n):
    data = classical_data(n, 10)
    return lambda: ol.build_score(FORMULA, data, HORIZONS, "stepwise", bootstrap=1)


@growing("build_score imputed twice, 1 repeat", usual=1_024)
def _(n):
    data = classical_data(n, 10)
    gaps = (np.random.default_rng(0).random(data.shape) < 0.1) & data.columns.str.startswith("x")
    data = data.mask(gaps)
    return lambda: ol.build_score(FORMULA, data, HORIZONS, bootstrap=1, impute=2)


def compared(result, data):
    return ol.scores.compare_scores(OUTCOME, data, [result, "x1 + x2 + x3"], HORIZONS)


def with_new_patients(n):
    return built(), classical_data(n, 10)


def built_on(n):
    return [ol.build_score(FORMULA, classical_data(n, 10), HORIZONS, "stepwise", bootstrap=1)]


ON_NEW_PATIENTS = {
    "score predict_risk": lambda result, new: result.score.predict_risk(new),
    "score calibrate": lambda result, new: result.score.calibrate(OUTCOME, new, HORIZONS),
    "validate_score": lambda result, new: ol.scores.validate_score(result.score, new),
    "compare_scores": compared,
    "svm_check": lambda result, new: ol.scores.svm_check(OUTCOME, new, [result], HORIZONS),
}
ON_A_BUILD = {
    "score report": lambda result: ol.report(result, "report.html"),
    "score_card": lambda result: ol.score_card(result, "card.html"),
    **plots("risk_by_points", "selection", "stability"),
    **plots("cutoff_roc", "risk_by_percentile", variable="x1"),
}
growing_uses(with_new_patients, 1_024, ON_NEW_PATIENTS)
growing_uses(built_on, 1_024, ON_A_BUILD)
growing_uses(lambda n: [compared(*with_new_patients(n))], 1_024, plots("by_horizon"))


@growing("outlive score, 10 repeats", usual=1_024)
def _(n):
    model = as_csv(classical_data(n, 10)), FORMULA, "--horizons", *HORIZONS
    return command("score", *model, "--bootstrap", 10, "--report", "report.html")
