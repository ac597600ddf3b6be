"""What `ol.joint_latent` and `ol.class_table` promise, on simulated cohorts."""

from dataclasses import replace

import pandas as pd
import pytest

import outlive as ol
from benchmarks.latent_cohort import MODEL, TRUTH, latent_cohort
from outlive.models.joint.latent.table import ClassTable


def fit_to(data, **options):
    return ol.joint_latent(data=data, **MODEL | {"classes": 3, "starts": 6} | options)


@pytest.fixture(scope="module")
def data():
    return latent_cohort(300, seed=3)


@pytest.fixture(scope="module")
def fit(data):
    return fit_to(data)


def test_it_finds_the_truth_from_high_risk_to_low(fit, data):
    assert ((fit.coef - pd.Series(TRUTH)) / fit.se).abs().max(skipna=False) < 3.5
    assert (fit.assigned_class == data.groupby("id")["true_class"].first()).mean() > 0.85
    assert fit.class_probabilities.sum(axis=1).to_numpy() == pytest.approx(1)
    assert fit.class_survival().estimate.iloc[:, -1].is_monotonic_increasing
    assert 1 < fit.n_at_best <= fit.n_starts == 6


def test_units_row_order_and_ids_change_nothing(fit, data):
    other = data.assign(t=data["t"] * 365.25, end=data["end"] * 365.25, y=data["y"] * 1000)
    other = other.assign(id="p" + data["id"].astype(str).str.zfill(3)).sample(
        frac=1, random_state=0
    )
    again = fit_to(other)
    assert again.class_probabilities.to_numpy() == pytest.approx(
        fit.class_probabilities.to_numpy(), abs=1e-5
    )
    risk = again.predict_risk(other, 2 * 365.25, 3 * 365.25)
    assert risk.to_numpy() == pytest.approx(fit.predict_risk(data, 2, 3).to_numpy(), abs=1e-6)
    assert again.score_test.statistic == pytest.approx(fit.score_test.statistic, rel=1e-3)


def test_predictions_read_nothing_after_the_landmark(fit, data):
    early = data.query("t <= 2").drop(columns=["end", "dead"])
    pd.testing.assert_series_equal(fit.predict_risk(early, 2, 3), fit.predict_risk(data, 2, 3))
    pd.testing.assert_frame_equal(fit.predict_class(early, 2), fit.predict_class(data, 2))
    curves = fit.risk_curves(early, 2, [1, 3])
    assert ((curves.lower < curves.estimate) & (curves.estimate < curves.upper)).all(axis=None)


def test_a_saved_model_predicts_without_rows(fit, data, tmp_path):
    loaded = ol.load(ol.save(fit, tmp_path / "model.json"))
    pd.testing.assert_series_equal(loaded.predict_risk(data, 2, 3), fit.predict_risk(data, 2, 3))
    assert repr(loaded) == repr(fit)
    pd.testing.assert_frame_equal(loaded.class_trajectories().upper, fit.class_trajectories().upper)
    with pytest.raises(ol.DataError, match="no patient rows"):
        _ = loaded.class_probabilities


def test_holding_a_coefficient_at_zero_is_leaving_it_out(fit, data):
    without = fit_to(data, event="Surv(end, dead) ~ 1").loglik
    assert fit.loglik_without(["event:x"]) == pytest.approx(without, abs=1e-4)
    columns = fit.term_columns()["membership", "x"]
    assert fit.loglik_without(columns) == pytest.approx(
        fit_to(data, membership=None).loglik, abs=1e-4
    )


def test_one_class_is_a_mixed_model_and_a_survival_model(data):
    marker = ol.mixed(MODEL["marker"], data, subject="id", random="~ t")
    event = ol.aft(MODEL["event"], data.drop_duplicates("id"), family="weibull")
    assert fit_to(data, classes=1).loglik == pytest.approx(marker.loglik + event.loglik, abs=1e-5)


@pytest.mark.parametrize("baseline", ["gompertz", "loglogistic", "piecewise", "spline"])
def test_other_baselines_find_the_same_classes(fit, data, baseline):
    other = fit_to(data, baseline=baseline)
    assert (other.assigned_class == fit.assigned_class).mean() > 0.97
    assert other.coef.index.is_unique and "infinity" not in repr(other)


def test_subjects_without_readings_are_classed_by_their_outcome(data):
    unread = fit_to(data.assign(y=data["y"].where(data["id"] >= 20)))
    assert unread.n == 300
    assert (unread.random_effects.loc[:19] == 0).all(axis=None)


def test_a_class_of_one_outlier_never_wins(data):
    outlier = data.assign(y=data["y"] + 4.5 * (data["id"] == data["id"].value_counts().idxmax()))
    table = ol.class_table(data=outlier, classes=4, starts=12, **MODEL)
    assert table.table()["loglik"].is_monotonic_increasing
    assert all(each.class_probabilities.sum().min() >= 4.5 for each in table.fits.values())


def test_the_class_table_chooses_the_true_number(data, fit):
    table = ol.class_table(data=data, classes=4, starts=6, **MODEL)
    assert (table.by_bic, table.by_test) == (3, 3)
    assert table.best.loglik == fit.loglik
    assert "rejects every fit" in repr(ClassTable.of([table.fits[1]]))
    assert "do not hold 2 classes" in repr(ClassTable.of([table.fits[1], None, table.fits[3]]))


def test_the_score_test_sees_a_link_within_classes():
    assert fit_to(latent_cohort(800, link=2.0)).score_test.p_value < 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": 11}, "from 1 to 10"),
        ({"classes": 2.5}, "whole number"),
        ({"starts": 0}, "starts is 0"),
        ({"class_specific": "~ end"}, "terms of the marker's formula"),
        ({"class_hazards": "own"}, "proportional, specific"),
    ],
)
def test_bad_options(data, options, message):
    with pytest.raises(ol.DataError, match=message):
        fit_to(data, **options)


@pytest.mark.slow
def test_workers_change_nothing(fit, data):
    assert fit_to(data, n_jobs=2).coef.equals(fit.coef)


@pytest.mark.slow
def test_a_large_cohort_is_searched_on_a_sample():
    large = fit_to(latent_cohort(20_000, visits=3), starts=None)
    assert ((large.coef - pd.Series(TRUTH)) / large.se).abs().max() < 4


def test_a_class_with_no_events_is_kept_with_a_caution(data):
    cured = fit_to(data.assign(dead=data["dead"] * (data["true_class"] < 3)))
    assert "event:Intercept@class3 cannot be told from infinity" in repr(cured)
    assert cured.infinite == ("event:Intercept@class3",)
    assert "3 classes the maximum lies on the boundary" in repr(ClassTable.of([None, None, cured]))


def test_a_handful_of_outliers_without_events_is_not_a_class(data):
    few = data["id"].isin(data.query("dead == 0")["id"].unique()[:7])
    outliers = data.assign(y=data["y"] + 8 * few)
    for each in ol.class_table(data=outliers, classes=3, starts=6, **MODEL).fits.values():
        assert not each.infinite


def test_a_refit_for_pooling_keeps_the_numbers_of_the_classes(fit):
    rows = fit.model.rows(fit.parameters)[[1, 0, 2]]
    swapped = replace(fit, parameters=fit.model.parameters(rows))
    again = swapped.refit_imputed(fit.visits)
    assert again.loglik == pytest.approx(fit.loglik)
    assert again.class_probabilities[2].to_numpy() == pytest.approx(
        fit.class_probabilities[1].to_numpy(), abs=1e-4
    )


def test_a_landmark_in_another_unit_is_refused(fit, data):
    with pytest.raises(ol.DataError, match="unit of the event's time"):
        fit.predict_risk(data, 730, 365)


def test_too_many_classes_are_refused(data):
    with pytest.raises(ol.ConvergenceError, match="do not hold 3 classes"):
        fit_to(data[data["id"] < 15], membership=None)


def test_class_trajectories_are_at_the_mean_of_everyone_when_arms_alternate():
    data = latent_cohort(1200, visits=3).assign(x=lambda rows: rows["id"] % 2)
    fit = fit_to(data, classes=1)
    expected = fit.coef["marker:Intercept"] + fit.coef["marker:x"] / 2
    assert fit.class_trajectories().estimate.iloc[0, 0] == pytest.approx(expected)


def test_blocks_change_no_prediction(fit, data, monkeypatch):
    def predictions():
        curves = fit.risk_curves(data, 2, [1, 2]), fit.marker_curves(data, 2, [3])
        return [*(one.table() for one in curves), fit.predict_class(data, 2), fit.epoce([1, 8])]

    whole = predictions()
    monkeypatch.setattr(type(fit), "_BLOCK", 100)
    monkeypatch.setattr("outlive.models.joint.epoce._BLOCK", 100)
    for found, expected in zip(predictions(), whole):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-9)
