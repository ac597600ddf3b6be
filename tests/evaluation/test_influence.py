"""The unchecked estimators against brute force, and their influence against finite differences."""

import numpy as np
import pytest

from outlive.evaluation.auc import auc_estimate, auc_value, roc_points
from outlive.evaluation.brier import brier_estimate, brier_value
from outlive.evaluation.estimate import observed_risk
from outlive.evaluation.follow_up import FollowUp, rank
from outlive.evaluation.pairs import Pairs
from outlive.evaluation.risk_table import distinct_values

N, HORIZON = 60, 6.0


def tied_cohort(seed, causes):
    rng = np.random.default_rng(seed)
    time = rng.integers(1, 12, N).astype(float)
    status = rng.integers(0, causes + 1, N)
    return FollowUp(time, status == 1, status == 2), rng.integers(1, 9, N) / 10


def uncensored(rows, time, strictly):
    value = 1.0
    for u in np.unique(rows.time[rows.time < time if strictly else rows.time <= time]):
        censored = ((rows.time == u) & ~rows.failed).sum()
        value *= 1 - censored / max((rows.time > u).sum() + censored, 1)
    return value


def wins(risk):
    return (risk[:, None] > risk) + (risk[:, None] == risk) / 2


ESTIMATORS = {
    "auc": lambda rows, risk: auc_estimate(rows, risk, HORIZON),
    "brier": lambda rows, risk: brier_estimate(rows, risk, HORIZON),
    "risk": lambda rows, risk: observed_risk(rows, HORIZON),
    "harrell": lambda rows, risk: Pairs(rows).concordance(risk)[0],
    "uno": lambda rows, risk: Pairs(rows, 8, uno=True).concordance(risk)[0],
}


@pytest.mark.parametrize("causes", [1, 2])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_influence_is_the_derivative_in_each_case_weight(name, causes):
    rows, risk = tied_cohort(1, causes)
    estimate = ESTIMATORS[name]
    derivative = [
        estimate(rows.reweighted(1 + step), risk).value
        - estimate(rows.reweighted(1 - step), risk).value
        for step in 1e-5 * np.eye(N)
    ]
    factor = 1 if name in ("harrell", "uno") else np.sqrt(N / (N - 1))
    expected = factor * np.array(derivative) / 2e-5
    np.testing.assert_allclose(estimate(rows, risk).influence, expected, atol=1e-9)


@pytest.mark.parametrize("causes", [1, 2])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_counts_as_weights_equal_resampled_rows(name, causes):
    rows, risk = tied_cohort(2, causes)
    drawn = np.random.default_rng(0).integers(0, N, N)
    weighted = ESTIMATORS[name](rows.reweighted(np.bincount(drawn, minlength=N)), risk)
    assert weighted.value == pytest.approx(ESTIMATORS[name](rows.subset(drawn), risk[drawn]).value)


@pytest.mark.parametrize("causes", [1, 2])
def test_auc_and_brier_against_brute_force(causes):
    rows, risk = tied_cohort(3, causes)
    early = rows.time <= HORIZON
    weight = np.array(
        [1 / uncensored(rows, min(time, HORIZON), time <= HORIZON) for time in rows.time]
    ) * (rows.failed | ~early)
    case = rows.event & early
    pairs = np.outer(weight * case, weight * ~case)
    area = (pairs * wins(risk)).sum() / pairs.sum()
    assert auc_value(rows, risk, HORIZON) == pytest.approx(area)
    assert brier_value(rows, risk, HORIZON) == pytest.approx(np.mean(weight * (case - risk) ** 2))
    sensitivity, specificity = roc_points(rows, rank(risk), HORIZON)
    assert np.trapezoid(sensitivity, specificity) == pytest.approx(area)


@pytest.mark.parametrize("causes", [1, 2])
@pytest.mark.parametrize("stratified", [False, True])
@pytest.mark.parametrize("delayed", [False, True])
def test_concordance_against_brute_force(causes, stratified, delayed):
    rows, risk = tied_cohort(4, causes)
    rng = np.random.default_rng(5)
    strata = rng.integers(0, 3, N) * stratified
    entry = np.floor(rows.time * rng.random(N)) * delayed
    own, other = rows.time[:, None], rows.time
    at_risk = (entry < own) & ((other > own) | ((other == own) & ~rows.event))
    failed_otherwise = rows.failed & ~rows.event & (other < own)
    comparable = (at_risk | failed_otherwise) & rows.event[:, None] & (strata[:, None] == strata)
    pairs = Pairs(rows, entry=entry if delayed else None, strata=strata if stratified else None)
    value = wins(risk)[comparable].mean()
    share = comparable * (wins(risk) - value) / comparable.sum()
    estimate, _ = pairs.concordance(risk)
    assert estimate.value == pytest.approx(value)
    np.testing.assert_allclose(estimate.influence, share.sum(0) + share.sum(1), atol=1e-12)
    cut = wins(risk)[comparable & (own <= HORIZON)].mean()
    assert pairs.estimates(risk, np.array([HORIZON, np.inf])) == pytest.approx([cut, value])


def test_nothing_is_estimated_past_follow_up():
    rows = FollowUp(np.array([1.0, 2, 3]), np.array([True, True, False]))
    risk = np.array([0.3, 0.2, 0.1])
    assert np.isnan([auc_value(rows, risk, 3), brier_value(rows, risk, 3)]).all()
    assert observed_risk(rows, 3).value == pytest.approx(2 / 3)
    assert np.isnan(observed_risk(rows, 4).value)
    assert observed_risk(rows.subset(rows.event), 4).value == 1


@pytest.mark.parametrize("digits", [1, 12])
def test_hashing_ranks_as_sorting_does(digits):
    values = np.random.default_rng(0).standard_normal(20_000).round(digits)  # Holds 0.0 and -0.0.
    for found, expected in zip(distinct_values(values), np.unique(values, return_inverse=True)):
        np.testing.assert_array_equal(found, expected)
