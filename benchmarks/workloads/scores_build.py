"""Building, applying and judging point scores."""

import numpy as np

import outlive as ol
from benchmarks.harness import as_csv, beside_peers, command, growing
from benchmarks.inputs import HORIZONS, classical_data

OUTCOME = "Surv(time, event)"
FORMULA = f"{OUTCOME} ~ ."


def built():
    return ol.build_score(FORMULA, classical_data(1_024, 10), HORIZONS, bootstrap=0)


@beside_peers("score_1024", ratio=0.5)
def _():
    data = classical_data(1_024, 30)
    return lambda: ol.build_score(FORMULA, data, HORIZONS)


@growing("build_score, 20 repeats", usual=1_024)
def _(n):
    data = classical_data(n, 30)
    return lambda: ol.build_score(FORMULA, data, HORIZONS, bootstrap=20)


@growing("build_score stepwise, 2 repeats", usual=1_024)
def _(n):
    data = classical_data(n, 30)
    return lambda: ol.build_score(FORMULA, data, HORIZONS, "stepwise", bootstrap=2)


@growing("build_score imputed, 2 repeats", usual=1_024)
def _(n):
    data = classical_data(n, 10)
    gaps = (np.random.default_rng(0).random(data.shape) < 0.1) & data.columns.str.startswith("x")
    data = data.mask(gaps)
    return lambda: ol.build_score(FORMULA, data, HORIZONS, bootstrap=2, impute=5)


@growing("score predict_risk", usual=1_024)
def _(n):
    score, data = built().score, classical_data(n, 10)
    return lambda: score.predict_risk(data)


@growing("score calibrate", usual=1_024)
def _(n):
    score, data = built().score, classical_data(n, 10)
    return lambda: score.calibrate(OUTCOME, data, HORIZONS)


@growing("validate_score", usual=1_024)
def _(n):
    score, data = built().score, classical_data(n, 10)
    return lambda: ol.scores.validate_score(score, data)


@growing("compare_scores", usual=1_024)
def _(n):
    models, data = [built(), "x1 + x2 + x3"], classical_data(n, 10)
    return lambda: ol.scores.compare_scores(OUTCOME, data, models, HORIZONS)


@growing("svm_check", usual=1_024)
def _(n):
    models, data = [built()], classical_data(n, 10)
    return lambda: ol.scores.svm_check(OUTCOME, data, models, HORIZONS)


@growing("score report and card", usual=1_024)
def _(n):
    result = ol.build_score(FORMULA, classical_data(n, 10), HORIZONS, bootstrap=2)
    return lambda: (ol.report(result, "report.html"), ol.score_card(result, "card.html"))


@growing("outlive score", usual=1_024, scales=(1, 10))
def _(n):
    cohort = as_csv(classical_data(n, 30))
    return command("score", cohort, FORMULA, "--horizons", *HORIZONS, "--report", "report.html")
