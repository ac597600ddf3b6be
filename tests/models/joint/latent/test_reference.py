"""Every latent class case of the reference, with default settings."""

import re
from functools import cache

import numpy as np
import pytest

import outlive as ol
from tests.reference import cases, reference, shared_csv

QUICK = ("g1", "aids_proportional_g2", "aids_proportional_g3", "entry_g2", "competing_g2")


def cohort(name):
    data = shared_csv(name)
    if name == "paquid":
        kept = data.dropna(subset="IST").query("age <= agedem and age_init < agedem")
        return kept.eval("age65 = (age - 65) / 10")
    if name == "pbcseq":
        years = data.eval("year = day / 365.25").eval("years = futime / 365.25")
        return years.eval("logbili = log(bili)").eval("age10 = (age - 50) / 10")
    return data


def find(name):
    return next(case for case in reference("joint")["cases"] if case["id"] == name)


def arguments(case):
    same = "marker event subject time random classes class_specific membership"
    return {key: case[key] for key in same.split()} | {
        "data": cohort(case["data"]),
        "class_hazards": "specific" if "specific" in case["baseline"] else "proportional",
        "causes": [1, 2] if "causes" in case else None,
        "visit_time": "age" if case["data"] == "paquid" else None,
    }


@cache
def fitted(name):
    return ol.joint_latent(**arguments(find(name)))


def relabelled(fit, case):
    """Estimates and errors under the reference's names, and its order of our classes."""
    intercepts = fit.coef.filter(like="marker:Intercept")
    order = np.argsort(intercepts.to_numpy())
    rows = {}
    for name in case["expect"]["coef"]:
        stem, _, number = name.partition("@class")
        stem = re.sub(r"^(event|shape)(\d)", r"\1[\2]", re.sub(r"\[(?=\D)", "[T.", stem))
        stem = stem.replace("slope", case["time"])
        ours = f"{stem}@class{order[int(number) - 1] + 1}" if number else stem
        rows[name] = (fit.coef.index == ours).astype(float)
        if stem.startswith("membership"):
            rows[name] -= fit.coef.index == f"{stem}@class{order[-1] + 1}"
    matrix = np.array(list(rows.values()))
    return (
        matrix @ fit.coef,
        np.sqrt((matrix @ fit.covariance.to_numpy() @ matrix.T).diagonal()),
        order,
    )


def check(case):
    fit, expect, within = fitted(case["id"]), case["expect"], case["tolerance"]
    assert fit.loglik == pytest.approx(expect["loglik"], abs=within["loglik_abs"])
    assert fit.bic == pytest.approx(expect["bic"], abs=2 * within["loglik_abs"])
    assert (fit.n_params, fit.n) == (expect["n_params"], expect["n_subjects"])
    assert fit.n_readings == expect["n_measurements"]
    coef, se, order = relabelled(fit, case)
    true_coef, true_se = (
        np.array([expect[key][name] for name in expect["coef"]]) for key in ("coef", "se")
    )
    assert np.abs((coef - true_coef) / true_se).max() < within["coef_in_se"]
    assert se == pytest.approx(true_se, rel=within["se_rel"])
    counts = fit.classification.counts.to_numpy()[order]
    assert counts == pytest.approx(expect["class_counts"], abs=within["class_count_abs"])
    table = fit.classification.mean_posterior.to_numpy()[np.ix_(order, order)]
    assert table == pytest.approx(np.array(expect["posterior_table"]), abs=within["posterior_abs"])
    test, wanted = fit.score_test_lcmm, expect["score_test"]
    assert test.df == wanted["df"]
    if case["data"] != "paquid":  # There lcmm counts hazard from time zero, and we from entry.
        assert test.statistic == pytest.approx(
            wanted["statistic"], abs=within["score_statistic_abs"]
        )
    if "by_cause" in wanted:
        by_cause = list(test.by_cause["statistic"])
        assert by_cause == pytest.approx(wanted["by_cause"], abs=within["score_statistic_abs"])


@pytest.mark.parametrize(
    "case", cases("joint", lambda c: c["kind"] == "jlcm" and c["id"].endswith(QUICK))
)
def test_fit(case):
    check(case)


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", cases("joint", lambda c: c["kind"] == "jlcm" and not c["id"].endswith(QUICK))
)
def test_harder_fit(case):
    check(case)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_every_seed_reaches_the_proportional_maxima(seed):
    wanted = [find(f"jlcm_aids_proportional_g{classes}") for classes in (2, 3, 4)]
    table = ol.class_table(**arguments(wanted[-1]), seed=seed)
    for case in wanted:
        loglik, within = case["expect"]["loglik"], case["tolerance"]["loglik_abs"]
        assert table.fits[case["classes"]].loglik == pytest.approx(loglik, abs=within)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_small_class_of_early_deaths_is_found(seed):
    """Splits and random starts mostly end 23 lower."""
    model = "log(ast) ~ year + age", "Surv(years, status == 2) ~ age", cohort("pbcseq")
    fit = ol.joint_latent(*model, subject="id", time="year", membership="age", classes=3, seed=seed)
    assert fit.loglik > -1161.47


@pytest.mark.parametrize(
    "case", cases("joint", lambda c: c["kind"] == "jlcm" and "predictions" in c["expect"])
)
def test_predictions(case):
    fit, data = fitted(case["id"]), cohort(case["data"])
    for row in case["expect"]["predictions"]:
        patient = data[data[case["subject"]] == row["subject"]]
        risk = fit.predict_risk(patient, row["landmark"], row["horizon"], cause=row.get("cause"))
        assert risk[row["subject"]] == pytest.approx(row["risk"], abs=case["tolerance"]["risk_abs"])


@pytest.mark.parametrize(
    "case", cases("joint", lambda c: c["kind"] == "jlcm" and "accuracy" in c["expect"])
)
def test_accuracy_and_epoce(case):
    fit, expect, within = fitted(case["id"]), case["expect"], case["tolerance"]
    landmarks = [row["landmark"] for row in expect["accuracy"]]
    accuracy = ol.landmark_accuracy(fit, landmarks, expect["accuracy"][0]["horizon"], folds=0)
    epoce = fit.epoce(landmarks).set_index("landmark")
    for row, cross in zip(expect["accuracy"], expect["epoce"]):
        ours, counts = accuracy.table().loc[row["landmark"], "latent class"], accuracy.counts
        assert list(counts.loc[row["landmark"]]) == [
            row["n_at_risk"],
            row["n_cases"],
            row["n_controls"],
        ]
        assert ours["auc"] == pytest.approx(row["auc"], abs=within["auc_abs"])
        assert ours["brier"] == pytest.approx(row["brier"], abs=within["brier_abs"])
        assert ours["epoce"] == pytest.approx(cross["mpol"], abs=within["epoce_abs"])
        wanted = [cross[key] for key in ("n_at_risk", "n_events", "mpol", "cvpol")]
        assert list(epoce.loc[row["landmark"]]) == pytest.approx(wanted, abs=within["epoce_abs"])
