"""The shared model's likelihood and fits, against brute force, differences and known truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import outlive as ol
from benchmarks.joint_cohort import MODEL, joint_cohort, truth
from outlive.models.joint.shared.likelihood import Likelihood
from outlive.models.joint.shared.posterior import _grid
from outlive.models.joint.shared.search import RULES
from tests.models.joint.dense_grid import DenseGrid

ASSOCIATIONS = ["random_effects", "value", "value+slope"]
LATE = {"event": "Surv(entry, time, event) ~ arm + age"}


def fitted(data, association="random_effects", **changes):
    return ol.joint_shared(data=data, association=association, **MODEL | changes)


@pytest.fixture(scope="module")
def data():
    return joint_cohort(200, "value")


@pytest.mark.parametrize("association", ASSOCIATIONS)
def test_likelihood_and_residuals_with_two_causes_and_delayed_entry(association):
    data = joint_cohort(150, association, causes=2, late=True)
    fit = fitted(data, association, causes=[1, 2], **LATE)
    loglik, martingale, effects = 0.0, [], []
    for _, rows in data.groupby("id"):
        grid, (entry, time, event) = DenseGrid(fit, rows), rows.iloc[0][["entry", "time", "event"]]
        mass = grid.prior * grid.readings(rows) * grid.survival(time)
        mass = mass * grid.hazard(int(event), time) if event else mass
        loglik += np.log(mass.sum() / (grid.prior @ grid.survival(entry)))
        expected = mass @ (grid.cumulative(2, time) - grid.cumulative(2, entry)) / mass.sum()
        martingale.append((event == 2) - expected)
        effects.append(mass @ grid.b / mass.sum())
    assert fit.loglik == pytest.approx(loglik, abs=2e-3)
    np.testing.assert_allclose(fit.residuals(cause=2), martingale, atol=1e-4)
    np.testing.assert_allclose(fit.random_effects, effects, atol=1e-4)


@pytest.mark.parametrize(
    ("association", "baseline"),
    [("random_effects", "weibull"), ("value", "piecewise"), ("value+slope", "loglogistic")],
)
def test_derivatives_match_differences(association, baseline):
    data = joint_cohort(250, association, causes=2, late=True)
    fit = fitted(data, association, causes=[1, 2], baseline=baseline, **LATE)
    objective = Likelihood(fit.model, fit.visits, fit.parameters[fit.model.beta], RULES[2])
    rng, root = np.random.default_rng(0), np.linalg.cholesky(fit.parameter_covariance)
    point = fit.parameters + root @ rng.normal(size=fit.n_params) / 3
    _, gradient, hessian = objective(point)
    for step in 1e-3 * rng.normal(size=(3, fit.n_params)) @ root.T:
        up, down = objective(point + step), objective(point - step)
        assert (up[0] - down[0]) / 2 == pytest.approx(gradient @ step, abs=1e-6)
        np.testing.assert_allclose((up[1] - down[1]) @ root / 2, hessian @ step @ root, atol=1e-6)


@pytest.mark.parametrize("association", ASSOCIATIONS)
def test_competing_causes_recover_the_simulated_parameters(association):
    fit = fitted(joint_cohort(2000, association, causes=2), association, causes=[1, 2])
    gap = (fit.coef - truth(association, 2))[fit.coef.index].to_numpy()
    assert np.abs(gap / fit.se).max() < 3.5
    assert stats.chi2.sf(gap @ np.linalg.solve(fit.covariance, gap), len(gap)) > 0.001


@pytest.mark.parametrize("association", ASSOCIATIONS)
def test_units_row_order_and_ids_change_nothing(data, association):
    other = data.sample(frac=1, random_state=1)
    other = other.assign(
        t=other["t"] * 365.25, time=other["time"] * 365.25, y=other["y"] * 1e3 + 1e5
    )
    other = other.assign(id=other["id"].map("p{:03}".format), age=other["age"] * 10 + 1950)
    years, days = fitted(data, association), fitted(other, association)
    change = data.groupby("id")["event"].first().sum() * np.log(365.25) + len(data) * np.log(1e3)
    assert days.loglik + change == pytest.approx(years.loglik, abs=1e-4)
    one, two = years.risk_curves(data, 2, [1]), days.risk_curves(other, 730.5, [365.25])
    np.testing.assert_allclose(one.table(), two.table(), atol=2e-5)


@pytest.mark.parametrize("baseline", ["exponential", "gompertz", "piecewise", "spline", "tpxg"])
def test_without_association_it_is_two_separate_models(data, baseline):
    fit = fitted(data, "value", baseline=baseline)
    marker = ol.mixed(MODEL["marker"], data, subject="id", random="~ t")
    subjects = data.drop_duplicates("id")
    event = ol.frailty(
        MODEL["event"], subjects, cluster="id", baseline=baseline, frailty="none", center=False
    )
    separate = marker.loglik + event.loglik
    assert fit.loglik_without(["association:value"]) == pytest.approx(separate, abs=1e-3)


def test_anova_agrees_with_refitting(data):
    fit = fitted(data)
    ratios = ol.anova(fit).table()["likelihood_ratio"]
    for part, smaller in (("marker", "y ~ t"), ("event", "Surv(time, event) ~ age")):
        drop = fit.loglik - fitted(data, **{part: smaller}).loglik
        assert ratios[part, "arm"] == pytest.approx(2 * drop, abs=1e-3)
    assert ratios["event", "association"] > 20


def test_baseline_covariates_can_be_imputed_and_pooled(data):
    gaps = data.assign(age=data["age"].mask(data["id"] % 4 == 0))
    tables = ol.impute(MODEL["event"], gaps, m=3, subject="id", auxiliary=["y"])
    pooled, whole = ol.pool([fitted(table) for table in tables]), fitted(data)
    assert pooled.n == 200
    assert ((pooled.coef - whole.coef).abs() < 1.5 * pooled.se).all()
    risks = [fit.predict_risk(data, 1, 2) for fit in pooled.fits]
    np.testing.assert_allclose(pooled.predict_risk(data, 1, 2), np.mean(risks, axis=0))


@pytest.mark.parametrize("association", ["random_effects", "value"])
def test_simulated_cohorts_give_the_parameters_back(association):
    data = joint_cohort(500, association, causes=2, late=True)
    data = data.assign(y=np.exp(data["y"]), event=data["event"].map({0: "alive", 1: "a", 2: "b"}))
    settings = {"marker": "log(y) ~ t + arm", "causes": ["a", "b"], **LATE}
    fit = fitted(data, association, **settings)
    drawn = ol.simulate(fit, data, n=1500, seed=1)
    again = fitted(drawn, association, **settings)
    assert ((again.coef - fit.coef).abs() < 3.5 * again.se).all()
    assert again.n_readings / again.n == pytest.approx(fit.n_readings / fit.n, rel=0.1)
    assert again.sample.n_events / again.n == pytest.approx(fit.sample.n_events / fit.n, abs=0.05)
    pd.testing.assert_frame_equal(ol.simulate(fit, data), ol.simulate(fit, data))


def test_a_plan_with_no_events_can_be_simulated(data):
    plan = data.assign(event=0, time=5.0).drop(columns="y").query("t < 5")
    drawn = ol.simulate(fitted(data), plan)
    assert set(drawn["event"]) == {0, 1}
    assert (drawn["t"] <= drawn["time"]).all()


def test_a_saved_model_predicts_the_same_and_holds_no_patient(data, tmp_path):
    data = data.assign(id=data["id"].map("patient-{}".format))
    fit = fitted(data, "value", marker="y ~ ns(t, 2) + arm", baseline="spline")
    ol.save(fit, tmp_path / "model.json")
    loaded = ol.load(tmp_path / "model.json")
    assert "patient-" not in (tmp_path / "model.json").read_text()
    assert repr(loaded) == repr(fit)
    pd.testing.assert_series_equal(loaded.predict_risk(data, 1, 2), fit.predict_risk(data, 1, 2))
    with pytest.raises(ol.DataError, match="no patient rows"):
        loaded.residuals()


def test_readings_in_another_unit_than_the_event_draw_a_caution(data):
    assert "one unit" in fitted(data.assign(time=data["time"] * 365.25)).cautions[0].text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"association": "area"}, "choose from"),
        ({"random": "~ poly(I(t + age), 6)"}, "at most 6"),
        ({"association": "value+slope", "random": "~ 1"}, "same for everyone"),
        ({"association": "value", "marker": "y ~ t + t2"}, "'t2' is not known"),
        ({"association": "value", "marker": "y ~ C(t)"}, "is a factor"),
    ],
)
def test_models_that_cannot_be_fitted_are_refused(data, changes, message):
    with pytest.raises(ol.DataError, match=message):
        fitted(data.assign(t2=data["t"] ** 2), **changes)


def test_an_infinite_association_is_no_fit(data):
    noise = np.random.default_rng(0).normal(0, 1e-3, len(data))
    separated = data.assign(y=data["event"] + noise).query("id < 40")
    with pytest.raises(ol.ConvergenceError):
        fitted(separated, marker="y ~ 1", random="~ 1")


def test_a_scale_too_small_for_a_float_is_still_reported(data):
    calendar = data.assign(entry=2000.0, t=data["t"] + 2000, time=data["time"] + 2000)
    fit = fitted(calendar, random="~ 1", **LATE)
    assert fit.coef["event:Intercept"] < -750
    assert np.isfinite(fit.se).all()


@pytest.mark.parametrize("counts", [(3, 3, 3), (7, 3, 3, 3, 3), (5, 4, 3)])
def test_every_grid_has_the_normal_moments_that_the_hessian_needs(counts):
    points, log_weights = _grid(counts)
    v, eye = points[1:], np.eye(len(counts))
    weights = np.exp(log_weights - (v**2).sum(axis=0) / 2)
    pairs = np.einsum("ab,cd->abcd", eye, eye)
    expected = pairs + pairs.transpose(0, 2, 1, 3) + pairs.transpose(0, 3, 2, 1)
    np.testing.assert_allclose(
        np.einsum("aj,bj,cj,dj,j", v, v, v, v, weights), expected, atol=1e-12
    )
    np.testing.assert_allclose(points * weights @ points.T, np.eye(len(points)), atol=1e-12)


@pytest.mark.parametrize(("seed", "held"), [(0, True), (1, False)])
def test_slopes_that_do_not_vary_still_give_a_maximum(seed, held):
    rng = np.random.default_rng(0)
    for place in range(seed + 1):
        data = joint_cohort(150, "none", seed=place)
        data["y"] = rng.normal(size=150)[data["id"]] + rng.normal(size=len(data))
    fit = fitted(data)
    assert fit.loglik >= fitted(data, random="~ 1").loglik
    assert np.isnan(fit.se["association:t"]) == held
    assert any("held at 0" in caution.text for caution in fit.cautions) == held
    assert np.isfinite(fit.risk_curves(data[:20], 1, [2]).table()).all(axis=None)
    assert "association:t" in repr(fit)


def test_chunks_that_are_made_anew_give_the_same_fit(data, monkeypatch):
    whole = fitted(data, "value")
    monkeypatch.setattr("outlive.models.joint.shared.likelihood.CHUNK", 64)
    monkeypatch.setattr("outlive.models.joint.shared.likelihood._KEPT_TERMS", 20_000)
    np.testing.assert_allclose(fitted(data, "value").coef, whole.coef, atol=1e-6)
