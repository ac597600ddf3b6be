"""Curves, tests and metrics against R's values."""

import numpy as np
import pytest

import outlive as ol
from outlive.data.cohort import prepare
from tests.classical import assert_matches, case_data, of_kind


def check(got, case):
    assert_matches(got, case["expect"], case["tolerance"])


def markers(case):
    cohort = prepare(case["formula"], case_data(case))
    return cohort.outcome.time, cohort.outcome.event, dict(zip(cohort.design.columns, cohort.x.T))


@pytest.mark.parametrize("case", of_kind("kaplan_meier"))
def test_kaplan_meier(case):
    result = ol.kaplan_meier(case["formula"], case_data(case), conf_type=case["conf_type"])
    groups = {}
    for label, row in result.medians.iterrows():
        at = result.at(case["times"]).loc[label].rename(columns={"estimate": "survival"})
        medians = {"median": row["median"], "median_lower": row.lower, "median_upper": row.upper}
        groups[label.split("=")[-1]] = {"n": row.n, "events": row.n_events, **at, **medians}
    check(groups.get("all", {"groups": groups}), case)


@pytest.mark.parametrize("case", of_kind("nelson_aalen"))
def test_nelson_aalen(case):
    at = ol.nelson_aalen(case["formula"], case_data(case)).at(case["times"])
    check({"cumhaz": at.estimate, "se": at.se}, case)


@pytest.mark.parametrize("case", of_kind("logrank"))
def test_logrank(case):
    test = ol.logrank(case["formula"], case_data(case), rho=case["rho"])
    groups = [label.split("=")[1] for label in test.groups.index]
    figures = {"n": test.n, "chisq": test.statistic, "df": test.df, "p": test.p_value}
    check({**test.groups, "groups": groups} | figures, case)


@pytest.mark.parametrize("case", of_kind("aalen_johansen"))
def test_aalen_johansen(case):
    result = ol.aalen_johansen(case["formula"], case_data(case), causes=[1, 2])
    at = result.at(case["times"]).loc["all"]
    free = result.event_free(case["times"])
    check({"n": result.n, "event_free": free, "incidence": at.estimate, "se": at.se}, case)


@pytest.mark.parametrize("case", of_kind("harrell_c"))
def test_harrell(case):
    time, event, risks = markers(case)
    each = {name: vars(ol.concordance(time, event, risk)) for name, risk in risks.items()}
    first, second = risks.values()
    paired = ol.concordance(time, event, second, against=first)
    got = {
        "n": paired.n,
        "markers": {k: c | {"c": c["estimate"], "tied_marker": c["tied"]} for k, c in each.items()},
        "difference": {
            "estimate": paired.difference,
            "se": paired.difference_se,
            "p": paired.p_value,
        },
    }
    check(got, case)


@pytest.mark.parametrize("case", of_kind("uno_c"))
def test_uno(case):
    time, event, risks = markers(case)
    result = ol.concordance(time, event, *risks.values(), method="uno", tau=case["tau"])
    check({"n": result.n, "c": result.estimate}, case)


@pytest.mark.parametrize("case", of_kind("auc"))
def test_auc(case):
    time, event, risks = markers(case)
    each = {name: ol.auc(time, event, risk, case["times"]) for name, risk in risks.items()}
    first, second = risks.values()
    paired = ol.auc(time, event, second, case["times"], against=first)
    got = {
        "n": len(time),
        "markers": {name: {"auc": table.estimate, "se": table.se} for name, table in each.items()},
        "difference": {
            "estimate": paired.difference,
            "se": paired.difference_se,
            "p": paired.p_value,
        },
    }
    check({**paired} | got, case)


@pytest.mark.parametrize("case", of_kind("brier"))
def test_brier(case):
    scored = case_data(case.get("validation", case))
    risk = 1 - ol.cox(case["formula"], case_data(case)).predict_survival(scored, case["times"])
    outcome = prepare(case["formula"], scored).outcome
    table = ol.brier(outcome.time, outcome.event, risk, case["times"])
    check({**table, "n": len(scored), "brier": table.estimate, "brier_null": table.null}, case)


# riskRegression 2022.11.28: Score(list(risk), Hist(futime, status) ~ 1, times = HORIZONS, cause =)
HORIZONS = np.array([1095, 1825, 3000])
COMPETING = {
    1: {
        "auc": [0.77960526316, 0.76295836218, 0.75217853513],
        "null": [0.024983563445, 0.045924549567, 0.088441837215],
        "brier": [0.026242681885, 0.048912150278, 0.086845995101],
    },
    2: {
        "auc": [0.87974810746, 0.89547232433, 0.82192369452],
        "null": [0.15334278435, 0.20281273802, 0.23856423838],
        "brier": [0.10609372681, 0.12478348288, 0.16194751167],
    },
}


def first_visits(cause):
    pbc = ol.datasets.load("pbcseq").query("day == 0")
    by_age = np.exp(0.03 * (pbc.age - 50)) if cause == 2 else np.exp(-0.05 * (pbc.age - 50)) / 5
    risk = 1 - np.exp(-np.outer(0.15 * pbc.bili**0.8 * by_age, HORIZONS / 1825))
    return pbc.futime.to_numpy(), pbc.status.to_numpy(), risk


@pytest.mark.parametrize("cause", COMPETING)
def test_competing_risks_match_risk_regression(cause):
    area = ol.auc(*first_visits(cause), HORIZONS, cause=cause)
    score = ol.brier(*first_visits(cause), HORIZONS, cause=cause)
    got = {"auc": area.estimate, "brier": score.estimate, "null": score.null}
    assert_matches(got, COMPETING[cause], {"rel": 0, "abs": 1e-9})


@pytest.mark.parametrize("metric", [ol.auc, ol.brier])
def test_competing_risks_errors_match_a_bootstrap(metric):
    columns, rng = first_visits(2), np.random.default_rng(0)
    repeats = [
        metric(*(column[rows] for column in columns), HORIZONS, cause=2).estimate
        for rows in rng.integers(312, size=(500, 312))
    ]
    se = metric(*columns, HORIZONS, cause=2).se
    np.testing.assert_allclose(se, np.std(repeats, axis=0), rtol=0.1)  # Three Monte Carlo errors.
