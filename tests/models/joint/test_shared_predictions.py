"""Dynamic predictions from the shared model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import outlive as ol
from benchmarks.joint_cohort import MODEL, joint_cohort
from outlive.numerics.differences import jacobian
from tests.models.joint.dense_grid import DenseGrid, time_nodes


@pytest.fixture(scope="module")
def data():
    return joint_cohort(400, "value", causes=2)


@pytest.fixture(scope="module", params=["random_effects", "value", "value+slope"])
def fit(request, data):
    return ol.joint_shared(data=data, association=request.param, causes=[1, 2], **MODEL)


@pytest.mark.parametrize("landmark", [0.0, 2.0])
def test_incidence_marker_and_density_match_a_dense_grid(fit, data, landmark):
    new = data[data["time"] > 2].query("id < 8")
    risks = fit.predict_risk(new, landmark, 3, cause=2)
    levels = fit.predict_marker(new, landmark, [4])[4]
    densities = fit.log_predictive(fit.read_visits(data[data["time"] > 2]), landmark)
    for density, (subject, rows) in zip(densities, new.groupby("id")):
        grid, (time, event) = DenseGrid(fit, rows), rows.iloc[0][["time", "event"]]
        mass = grid.prior * grid.readings(rows[rows["t"] <= landmark])
        mass /= mass @ grid.survival(landmark)
        nodes = zip(*time_nodes(landmark, landmark + 3))
        risk = sum(w * mass @ (grid.hazard(2, t) * grid.survival(t)) for t, w in nodes)
        outcome = grid.survival(time) * (grid.hazard(int(event), time) if event else 1)
        assert risks[subject] == pytest.approx(risk, abs=1e-5)
        assert levels[subject] == pytest.approx(
            mass * grid.survival(landmark) @ grid.level(4), 1e-5
        )
        assert density == pytest.approx(np.log(mass @ outcome), abs=1e-4)


def test_causes_and_survival_sum_to_one(fit, data):
    risks = sum(fit.predict_risk(data, 1, 2, cause=cause) for cause in (1, 2))
    np.testing.assert_allclose(risks + fit.predict_survival(data, [3], landmark=1)[3], 1)
    with pytest.raises(ol.DataError, match="give cause="):
        fit.predict_risk(data, 1, 2)


def test_nothing_after_the_landmark_and_no_outcome_matters(fit, data):
    expected = fit.predict_risk(data, 1.5, 2, cause=1)
    garbled = data.astype({"y": object}).assign(time=-1.0, event="?")
    garbled.loc[data["t"] > 1.5, ["y", "arm", "age"]] = ["n/a", 7, np.nan]
    for table in (garbled, data[data["t"] <= 1.5].drop(columns=["time", "event"])):
        pd.testing.assert_series_equal(fit.predict_risk(table, 1.5, 2, cause=1), expected)
    alone = fit.predict_risk(data[data["id"] == 9], 1.5, 2, cause=1)
    assert alone[9] == pytest.approx(expected[9], abs=1e-7)


def test_a_patient_with_no_reading_gets_the_risk_of_their_covariates(fit):
    new = pd.DataFrame(
        {"id": ["a", "b"], "t": [0.0, 1.0], "y": [np.nan, 9.0], "arm": 1, "age": 0.5}
    )
    survival = fit.predict_survival(new[["arm", "age"]], [0, 2])
    np.testing.assert_allclose(survival, fit.predict_survival(new, [0, 2], landmark=0))
    assert survival.iloc[0, 0] == 1 > survival.iloc[0, 1] == survival.iloc[1, 1]
    with pytest.raises(ol.DataError, match="'age' is missing for subjects a and b"):
        fit.predict_risk(new.assign(age=np.nan), 0, 1, cause=1)


def test_intervals_match_draws_of_the_parameters(fit, data):
    history = fit.layout.history(data.query("id < 6"), 1)
    curves = fit.risk_curves(history, 1, [2], cause=1, level=0.8)
    rng = np.random.default_rng(0)
    draws = rng.multivariate_normal(fit.parameters, fit.parameter_covariance, 300)
    risks = [replace(fit, parameters=theta).predict_risk(history, 1, 2, cause=1) for theta in draws]
    widths = np.diff(np.quantile(risks, [0.1, 0.9], axis=0), axis=0)[0]
    np.testing.assert_allclose((curves.upper - curves.lower)[2], widths, rtol=0.2)


def delta_se(fit, predict):
    slopes = jacobian(lambda theta: predict(replace(fit, parameters=theta)), fit.parameters)
    return np.sqrt(np.einsum("i...,ij,j...->...", slopes, fit.parameter_covariance, slopes))


@pytest.mark.parametrize("landmark", [0, 1.5])
def test_intervals_match_finite_differences(fit, data, landmark):
    history, ends = fit.layout.history(data.query("id < 4"), landmark), [2.0, 4.0, 3.0]
    known = replace(fit, parameter_covariance=0 * fit.parameter_covariance)

    def log_hazards(model, limit="estimate"):
        risk = model.risk_curves(history, landmark, ends, cause=2)
        free = model.survival_curves(history, ends, landmark=landmark)
        other = {"upper": "lower"}.get(limit, limit)
        return np.log(-np.log([1 - getattr(risk, limit), getattr(free, other)]))

    widths = (log_hazards(fit, "upper") - log_hazards(fit)) / 1.959964
    np.testing.assert_allclose(widths, delta_se(fit, log_hazards), rtol=1e-4)
    total, own = (each.marker_curves(history, landmark, ends) for each in (fit, known))
    added = ((total.upper - total.estimate) ** 2 - (own.upper - own.estimate) ** 2) / 1.959964**2
    se = delta_se(fit, lambda model: model.predict_marker(history, landmark, ends).to_numpy())
    np.testing.assert_allclose(added, se**2, rtol=1e-4)


def test_a_patient_has_the_same_interval_alone_and_in_any_block(fit, data, monkeypatch):
    monkeypatch.setattr(type(fit), "_BLOCK", 7)
    whole = fit.risk_curves(data.query("id < 20"), 1, [1, 2], cause=1).table()
    alone = fit.risk_curves(data.query("id == 16"), 1, [1, 2], cause=1).table()
    np.testing.assert_allclose(alone, whole.loc[16], rtol=1e-9)


def test_epoce_is_near_that_of_leaving_each_subject_out():
    data = joint_cohort(150, late=True, seed=2)
    model = MODEL | {"event": "Surv(entry, time, event) ~ arm + age", "random": "~ 1"}
    fit = ol.joint_shared(data=data, **model)
    visits, row = fit.visits, fit.epoce(2).iloc[0]
    followed, everyone = np.flatnonzero(visits.at_risk(2)), np.arange(visits.n)
    left_out = [
        fit.refit(visits.take(np.delete(everyone, k))).log_predictive(visits.take(k[None]), 2)
        for k in followed
    ]
    assert row["n_risk"] == len(followed)
    assert row["mpol"] == pytest.approx(-fit.log_predictive(visits.take(followed), 2).mean())
    assert row["cvpol"] - row["mpol"] == pytest.approx(-np.mean(left_out) - row["mpol"], rel=0.25)


def test_marker_intervals_cover_new_readings_once_their_error_is_added(fit):
    new = joint_cohort(1500, "value", causes=2, seed=3)
    later = new[new["t"] == 2].set_index("id")["y"]
    curves = fit.marker_curves(new[new["id"].isin(later.index) & (new["t"] < 2)], 2, [2])
    variance = ((curves.upper - curves.lower)[2] / 3.92) ** 2 + fit.sigma**2
    z = (later - curves.estimate[2]) / np.sqrt(variance)
    assert (z.abs() < 1.96).mean() == pytest.approx(0.95, abs=0.025)


def test_a_reading_at_the_landmark_counts_despite_rounding(fit):
    new = pd.DataFrame({"id": 1, "t": [0, 0.1 * 3], "y": [5.0, 2.0], "arm": 1, "age": 0.5})
    exact = fit.predict_risk(new.round(6), 0.3, 1, cause=1)
    np.testing.assert_allclose(fit.predict_risk(new, 0.3, 1, cause=1), exact)
    with pytest.raises(ol.DataError, match="landmark"):
        fit.predict_risk(new, None, 1, cause=1)


def test_a_covariate_in_the_wrong_unit_is_refused_and_never_gives_nan(fit):
    new = pd.DataFrame({"id": ["a", "b"], "t": 0, "y": 5.0, "arm": 1, "age": [0.5, 20_000]})
    with pytest.raises(ol.DataError, match=r"subject b\. Check the units"):
        fit.predict_risk(new, 1, 1, cause=1)


def test_several_landmarks_give_what_each_does_alone(fit, data):
    table = fit.predict_by_landmark(data[:200], [2, 0.5], 1, cause=2)
    for landmark, risks in table.items():
        np.testing.assert_allclose(risks, fit.predict_risk(data[:200], landmark, 1, cause=2))
