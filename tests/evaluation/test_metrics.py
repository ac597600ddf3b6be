"""The public metrics: their checks, calibration and decision curves."""

import numpy as np
import pandas as pd
import pytest

import outlive as ol
from outlive.evaluation.follow_up import FollowUp
from outlive.evaluation.recalibration import recalibrate

HORIZON = 1.0


def cohort(n, seed=0, competing=False):
    """Simulated times, causes, and each patient's true risk of cause 1 by the horizon."""
    rng = np.random.default_rng(seed)
    own, other = 0.4 * np.exp(0.8 * rng.standard_normal(n)), 0.5 * competing
    end, lost = rng.exponential(1 / (own + other)), rng.uniform(0, 3, n)
    status = np.where(end > lost, 0, np.where(rng.random(n) < own / (own + other), 1, 2))
    return np.minimum(end, lost), status, own / (own + other) * -np.expm1(-(own + other) * HORIZON)


def test_an_unreachable_horizon_leaves_the_others():
    time, event, risk = cohort(200)
    table = ol.auc(time, event, risk, [1e-9, 1, 5])
    assert list(table.columns[:5]) == ["horizon", "estimate", "se", "lower", "upper"]
    assert list(table.estimate.isna()) == [True, False, True]
    assert [text[:9] for text in table.reason] == ["no events", "", "no one is"]
    assert list(ol.brier(time, event, np.c_[risk, risk], [1, 5]).ipa.isna()) == [False, True]


def test_row_order_units_and_monotone_markers_do_not_matter():
    time, event, risk = cohort(300)
    order = np.random.default_rng(1).permutation(300)
    moved = time[order] * 365, event[order] == 1, np.log(risk[order])
    assert ol.concordance(*moved).se == pytest.approx(ol.concordance(time, event, risk).se)
    assert ol.auc(*moved, 365).se[0] == pytest.approx(ol.auc(time, event, risk, 1).se[0])


def test_predictions_are_matched_to_horizons_by_their_times():
    time, event, risk = cohort(100)
    table = pd.DataFrame(np.c_[risk / 2, risk], columns=pd.Index([0.5, 1.0], name="time"))
    assert ol.brier(time, event, table, 1).estimate[0] == ol.brier(time, event, risk, 1).estimate[0]
    with pytest.raises(ol.DataError, match="predicted for the times"):
        ol.brier(time, event, table, [0.4, 0.9])


def test_series_in_another_order_are_refused():
    time, event, risk = map(pd.Series, cohort(50))
    with pytest.raises(ol.DataError, match="another order"):
        ol.concordance(time, event, risk.sort_values())
    later = time[10:], event[10:]
    unlabelled = ol.concordance(*later, risk[10:].reset_index(drop=True))
    assert unlabelled.estimate == ol.concordance(*later, risk[10:]).estimate


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": [1, -2, 3]}, "negative in row 1"),
        ({"time": pd.to_timedelta([1, 2, 3], "D")}, "plain numbers"),
        ({"event": [1, 2, 1]}, "cause="),
        ({"event": ["a", "b", "c"]}, "0 for a censored"),
        ({"event": pd.Series([1, None, 0], dtype="Int64")}, "missing"),
        ({"cause": 3}, "cause is 3"),
        ({"risk": [0.1, np.nan, 0.3]}, "missing or infinite in row 1"),
        ({"risk": [0.1, 0.3]}, "2 rows"),
        ({"risk": [10, 20, 30]}, "percentages"),
        ({"horizons": [1, 2]}, "one column for 2 horizons"),
        ({"level": 95}, "level is 95"),
    ],
)
def test_bad_input_is_named(change, message):
    given = {"time": [1, 2, 3], "event": [1, 1, 0], "risk": [0.3, 0.2, 0.1], "horizons": 2}
    with pytest.raises(ol.DataError, match=message):
        ol.brier(**given | change)


@pytest.mark.parametrize("competing", [False, True])
def test_calibration_finds_the_truth_and_a_distortion(competing):
    time, event, risk = cohort(100_000, competing=competing)
    true = ol.calibration(time, event, risk, HORIZON, cause=1)
    assert (true.slope, true.observed_over_expected) == pytest.approx((1, 1), abs=0.025)
    np.testing.assert_allclose(true.groups.observed, true.groups.predicted, atol=0.035)
    np.testing.assert_allclose(true.curve.observed, true.curve.predicted, atol=0.03)
    extreme = ol.calibration(time, event, -np.expm1(-(np.log1p(-risk) ** 2)), HORIZON, cause=1)
    assert extreme.slope == pytest.approx(true.slope / 2, abs=0.02)
    assert extreme.measures.estimate["ici"] > 0.05 > 0.015 > true.measures.estimate["ici"]


def test_calibration_of_awkward_predictions():
    time, event, risk = cohort(400)
    alike = ol.calibration(time, event, np.full(400, 0.3), HORIZON)
    assert np.isnan(alike.slope) and len(alike.groups) == 1
    assert "not of survival" in str(ol.calibration(time, event, 1 - risk, HORIZON))
    assert "exactly 0 or 1" in str(
        ol.calibration(time, event, risk.round(1) - 0.1 * (risk > 0.05), HORIZON)
    )
    with pytest.raises(ol.DataError, match="follow-up ends"):
        ol.calibration(time, event, risk, 5)


@pytest.mark.parametrize("competing", [False, True])
def test_net_benefit_is_the_expected_one(competing):
    time, event, risk = cohort(40_000, competing=competing)
    cuts = np.array([0.1, 0.3, 0.5])
    found = ol.decision_curve(time, event, {"true": risk}, HORIZON, thresholds=cuts, cause=1)
    gain = risk[:, None] - (1 - risk[:, None]) * cuts / (1 - cuts)
    np.testing.assert_allclose(found.net_benefit["true"], gain.clip(0).mean(0), atol=0.008)
    np.testing.assert_allclose(found.net_benefit["treat all"], gain.mean(0), atol=0.015)


def test_roc_curves_enclose_their_areas():
    time, event, risk = cohort(300, competing=True)
    result = ol.roc(time, event, {"a": risk, "b": risk.round(1)}, HORIZON, cause=1)
    for model, area in result.auc.estimate.items():
        curve = result.curves.loc[model]
        assert np.trapezoid(curve.sensitivity, curve.specificity) == pytest.approx(area)


def test_recalibrated_risk_has_the_error_of_a_cox_prediction():
    time, event, risk = cohort(300)
    time = np.ceil(time * 8) / 8
    line = recalibrate(FollowUp(time, event == 1), risk[:, None], HORIZON)
    cut = pd.DataFrame({"t": time.clip(0, 1), "e": event * (time <= 1), "x": risk})
    curves = ol.cox("Surv(t, e) ~ x", cut).survival_curves(pd.DataFrame({"x": [0.5]}), HORIZON)
    estimate, lower = curves.estimate.iloc[0, 0], curves.lower.iloc[0, 0]
    assert line.risk(np.array([[0.5]]))[0] == pytest.approx(1 - estimate)
    se = np.sqrt([1, 0.5] @ line.covariance @ [1, 0.5])
    assert estimate * np.exp(1.959964 * se * np.log(estimate)) == pytest.approx(lower)


def test_survival_is_not_taken_for_risk():
    kidney = ol.datasets.load("kidney")
    survival = ol.aft("Surv(time, status) ~ sex", kidney).predict_survival(kidney, [100, 30])
    with pytest.raises(ol.DataError, match="falls with time"):
        ol.brier(kidney["time"], kidney["status"], survival, [100, 30])
    assert (ol.brier(kidney["time"], kidney["status"], 1 - survival, [100, 30])["ipa"] > 0).all()
