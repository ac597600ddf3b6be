"""Accelerated failure time models against R, finite differences and simulation."""

import re

import numpy as np
import pandas as pd
import pytest

import outlive as ol
from outlive.numerics.differences import jacobian
from tests.classical import assert_matches, case_data, of_kind

FAMILIES = ["exponential", "weibull", "lognormal", "loglogistic"]
FORMULA = "Surv(time, status == 2) ~ age + sex"
NEW = pd.DataFrame({"age": [60], "sex": [2]})


@pytest.fixture(scope="module")
def lung():
    return ol.datasets.load("lung")


@pytest.mark.parametrize("case", of_kind("aft"))
def test_reference(case):
    formula = re.sub(r"Surv(.*), type = .interval2.", r"Interval\1", case["formula"])
    fit = ol.aft(formula, case_data(case), family=case["distribution"])
    new, names = pd.DataFrame(case["newdata"]), {"Intercept": "(Intercept)"}
    got = {
        "coef": fit.coef.rename(names),
        "se": fit.se.rename(names),
        "predicted_median": fit.predict_median(new).estimate,
        "predicted_survival": fit.predict_survival(new, case["times"]),
    }
    got |= {name: getattr(fit, name) for name in case["expect"].keys() - got.keys()}
    assert_matches(got, case["expect"], case["tolerance"])


def test_strata_weights_and_clusters_match_r(lung):
    # survreg(... + strata(sex), weights = w, cluster = g, dist = "loglogistic")
    data = lung.assign(w=1 + lung.age % 3 / 2, g=lung.age // 3)
    fit = ol.aft(f"{FORMULA} + strata(sex)", data, "loglogistic", weights="w", cluster="g")
    assert list(fit.coef) == pytest.approx([5.7031543448568, -0.0095473231602, 0.4319172444264])
    assert list(fit.scale) == pytest.approx([0.59321488481, 0.54105097114])
    # From repeated rows: with weights, the robust errors of survival 3.5-3 depend on their unit.
    errors = [0.4445425439395, 0.0071222064685, 0.0842167031388, 0.1219209165262, 0.2238315907053]
    assert [*fit.se, *fit.log_scale_se] == pytest.approx(errors, rel=1e-5)
    assert (fit.loglik_null, fit.loglik) == pytest.approx((-1780.8223463, -1771.5899039))


def test_intervals_of_predictions(lung):
    fit = ol.aft(FORMULA, lung, "weibull")
    # predict(fit, new, type = "uquantile", p = 0.25, se.fit = TRUE)
    times = fit.predict_quantile(NEW, 0.25).iloc[0]
    expected = 5.3641302367 + 1.959963985 * 0.11454990662 * np.array([0, -1, 1])
    np.testing.assert_allclose(np.log(times), expected, rtol=1e-6)
    curves = fit.survival_curves(NEW, [0, times.estimate])
    assert list(curves.estimate.iloc[0]) == pytest.approx([1, 0.75])
    spread = np.log(np.log(curves.lower.iloc[0, 1]) / np.log(0.75))
    assert spread == pytest.approx(1.959963985 * 0.11454990662 / fit.scale, rel=1e-5)


def test_weibull_is_the_proportional_hazards_model(lung):
    fit = ol.aft(FORMULA, lung, "weibull")
    other = ol.frailty(FORMULA, lung, baseline="weibull", frailty="none")
    np.testing.assert_allclose(fit.hazard_ratios(), other.table(), rtol=1e-4)
    ours, theirs = (model.hazard_curves(NEW, [30, 400]).table() for model in (fit, other))
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)
    assert ol.compare([fit, other]).delta_aic.abs().max() < 1e-6
    assert "time ratio" in str(fit)


@pytest.mark.parametrize("family", FAMILIES[1:])
@pytest.mark.parametrize(
    "left", ["Interval(lower, upper, status == 2)", "Surv(lower, time, status == 2)"]
)
def test_derivatives(lung, family, left):
    data = lung.assign(lower=(lung.time - 1) // 90 * 90, upper=lung.time)
    data.loc[::7, "upper"] = data.lower.clip(lower=1)
    likelihood = ol.aft(f"{left} ~ sex + strata(sex)", data, family).search.likelihood
    at = np.array([5.5, 0.2, -0.1, 0.1])
    _, gradient, hessian = likelihood(at)
    both = jacobian(lambda x: np.append(*likelihood(x)[:2]), at, np.full(4, 1e-5))
    np.testing.assert_allclose(np.column_stack([gradient, hessian]), both, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_units_and_split_rows_change_nothing(lung, family):
    fit = ol.aft(FORMULA, lung, family)
    moved = ol.aft(FORMULA, lung.assign(time=lung.time * 86400, age=lung.age * 1e6 + 1e10), family)
    np.testing.assert_allclose(moved.table().p_value[1:], fit.table().p_value[1:], rtol=1e-4)
    early = lung.assign(start=0, time=lung.time / 3, status=1)
    split = pd.concat([early, lung.assign(start=lung.time / 3)])
    again = ol.aft("Surv(start, time, status == 2) ~ age + sex", split, family)
    assert again.loglik == pytest.approx(fit.loglik, abs=1e-7)
    np.testing.assert_allclose(again.residuals().groupby(level=0).sum(), fit.residuals(), atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_simulated_visits_give_the_model_back(lung, family):
    fit = ol.aft(FORMULA, lung, family)
    drawn = ol.simulate(fit, lung, n=5000, follow_up=900)
    visit = np.where(drawn.event, drawn.time // 100 * 100, drawn.time)
    again = ol.aft("Interval(a, a + 100, event) ~ age + sex", drawn.assign(a=visit), family)
    assert ((again.coef - fit.coef).abs() < 3.5 * again.se).all()
    assert again.scale == pytest.approx(fit.scale, rel=0.05)
    assert abs(again.residuals().mean()) < (1e-6 if family in FAMILIES[:2] else 0.03)


def test_what_has_no_estimate_is_refused(lung):
    with pytest.raises(ol.DataError, match="no events where"):
        ol.aft("Surv(time, status == 2) ~ alive", lung.assign(alive=lung.status == 1))
    with pytest.raises(ol.DataError, match="event at time 0"):
        ol.aft(FORMULA, lung.assign(time=lung.time - 5))
    with pytest.raises(ol.ConvergenceError):
        ol.aft("Surv(t, e) ~ 1", pd.DataFrame({"t": [3.0] * 5, "e": 1}))
    with pytest.raises(ol.DataError, match="time ratios only"):
        ol.aft(FORMULA, lung).hazard_ratios()
    early = pd.DataFrame(
        {"a": [0, 0, 1, 2, 3, 1], "b": [1, 2, 2, 3, 5, 4], "x": [1, 1, 0, 0, 0, 0]}
    )
    for family in FAMILIES:
        with pytest.raises((ol.DataError, ol.ConvergenceError)):
            ol.aft("Interval(a, b) ~ x", early, family)


def entering_late(seed):
    """Simulated, with entries so late that they say little of the typical time."""
    rng = np.random.default_rng(seed)
    n = int(rng.choice([20, 40, 100]))
    x, z, scale = rng.normal(size=n), rng.integers(2, size=n), rng.choice([0.3, 1, 2])
    death, loss = np.exp(1 + 0.5 * x + scale * rng.logistic(size=n)), np.exp(rng.normal(2, 1, n))
    time = np.minimum(death, loss)
    entry = time * rng.uniform(0, 0.95, n)
    data = pd.DataFrame({"x": x, "z": z, "entry": entry, "time": time, "event": death <= loss})
    return "Surv(entry, time, event) ~ x + z", data


def test_a_peak_beside_the_plateau_of_delayed_entry_is_found():
    # The plateau is at -31.2; this is the best of many random starts.
    assert ol.aft(*entering_late(484), "loglogistic").loglik == pytest.approx(-29.403, abs=1e-3)


def test_the_plateau_is_not_blamed_on_a_covariate():
    with pytest.raises(ol.ConvergenceError, match="before patients' entry"):
        ol.aft(*entering_late(122), "loglogistic")


def test_few_clusters_bring_a_caution():
    kidney, formula = ol.datasets.load("kidney"), "Surv(time, status) ~ age"
    assert "only 4 clusters" in str(ol.aft(formula, kidney, cluster="disease"))
    assert not ol.aft(formula, kidney, cluster="id").cautions


def test_rows_in_many_runs_fit_and_predict_as_weighted_rows_in_one():
    kidney, formula = ol.datasets.load("kidney"), "Surv(time, status) ~ age + strata(sex)"
    copies = pd.concat([kidney] * 150, ignore_index=True)
    many, few = ol.aft(formula, copies), ol.aft(formula, kidney, weights=np.full(76, 150))
    np.testing.assert_allclose(many.parameter_covariance, few.parameter_covariance, rtol=1e-6)
    found = many.survival_curves(copies, [30, 90, 200]).lower[-76:]
    np.testing.assert_allclose(found, few.survival_curves(kidney, [30, 90, 200]).lower, rtol=1e-7)
