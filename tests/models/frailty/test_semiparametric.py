"""The semiparametric baseline, against the reference and against a dense likelihood."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import outlive as ol
from tests.reference import cases, shared_csv

LAWS = ["gamma", "inverse_gaussian", "positive_stable", "lognormal"]


def fit_of(formula, data, frailty="gamma", **options):
    options = {"cluster": "id"} | options
    return ol.frailty(formula, data, baseline="semiparametric", frailty=frailty, **options)


@pytest.mark.parametrize("case", cases("frailty", lambda c: c["baseline"] == "semiparametric"))
def test_reference(case):
    data, want, within = (
        shared_csv(case["data"], case["prepare"]),
        case["expect"],
        case["tolerance"],
    )
    options = {"cluster": case["cluster"], "entry": case.get("entry")}
    fit = fit_of(case["formula"], data, case["frailty"], **options)
    assert (fit.n, fit.n_params) == (case["n_rows"], want["n_params"])
    for name in ("loglik", "frailty_parameter", "kendall_tau"):
        assert getattr(fit, name) == pytest.approx(want[name], abs=within[name])
    for term, value in want["coef"].items():
        assert fit.coef[term] == pytest.approx(value, abs=within["coef"][term])
    assert fit.se.to_dict() == pytest.approx(want["se"], rel=1e-3)
    assert fit.frailty_at_boundary == ("frailty_at_boundary" in case["flags"])
    if not fit.frailty_at_boundary:
        assert fit.frailty_parameter_se == pytest.approx(want["frailty_parameter_se"], rel=1e-3)
        assert fit.se_fixed_frailty.to_dict() == pytest.approx(want["se_fixed_frailty"], rel=1e-3)
        assert_allclose(fit.frailties.iloc[:10], list(want["frailties"].values()), 1e-3)


def simulated(clusters, size=3, seed=1, late=False):
    """Gamma frailty of variance 1. With `late`, clusters are seen only if all lived to enter."""
    rng, n = np.random.default_rng(seed), clusters * size
    x, z = rng.normal(size=n), rng.gamma(1, size=clusters).repeat(size)
    death = rng.exponential(size=n) / (z * np.exp(0.7 * x))
    start = rng.uniform(0, 0.4, n) * (rng.random(n) < 0.7) * late
    end = start + rng.uniform(0.5, 3, n)
    data = pd.DataFrame(
        {"id": np.arange(n) // size, "x": x, "start": start, "site": np.arange(n) % 2}
    )
    data = data.assign(time=np.minimum(death, end), event=death < end)
    return data[(data["time"] > data["start"]).groupby(data["id"]).transform("all")]


class Dense:
    """The likelihood as it is defined, in (coefficient, v, log jumps), with strata by site."""

    def __init__(self, fit, data):
        self.fit, self.data, self.id = fit, data, pd.factorize(data["id"], sort=True)[0]
        steps = fit.baseline
        self.time, self.site = steps.time, steps.stratum
        jumps = pd.Series(steps.cumulative).groupby(steps.stratum).diff()
        jumps = jumps.fillna(pd.Series(steps.cumulative)) * np.exp(-steps.centre @ fit.coef)
        self.peak = np.concatenate([fit.coef, [fit.frailty_parameter], np.log(jumps)])
        own = data["site"].to_numpy()[:, None] == self.site
        self.until = own & (data["time"].to_numpy()[:, None] >= self.time)
        self.before = own & (data["start"].to_numpy()[:, None] >= self.time)
        self.x, self.event = data["x"].to_numpy(), data["event"].to_numpy(float)
        self.count = self.event @ (own & (data["time"].to_numpy()[:, None] == self.time))
        self.d = np.bincount(self.id, self.event).astype(int)

    def exposure(self, theta, seen):
        return np.bincount(self.id, np.exp(self.x * theta[0]) * (seen @ np.exp(theta[2:])))

    def moment(self, d, s, theta):
        return np.where(s > 0, self.fit.law.log_moment(d, s + (s == 0), theta[1]).value, 0)

    def loglik(self, theta):
        total = self.count @ (theta[2:] + 1 - np.log(self.count)) + self.event @ self.x * theta[0]
        total += self.moment(self.d, self.exposure(theta, self.until), theta).sum()
        return total - self.moment(0 * self.d, self.exposure(theta, self.before), theta).sum()

    def hazard(self, theta, x, time, cluster=None):
        passed = (self.site == 1) & (self.time <= time)
        extra = np.exp(x * theta[0]) * (passed @ np.exp(theta[2:]))
        d, s = np.zeros(1, int), np.zeros(1)
        if cluster is not None:
            d, s = self.d[[cluster]], self.exposure(theta, self.until)[[cluster]]
        return (self.moment(d, s, theta) - self.moment(d, s + extra, theta))[0]

    def slope(self, function, at):
        steps = 1e-4 * np.eye(len(at))
        return np.array([function(at + step) - function(at - step) for step in steps]) / 2e-4


@pytest.mark.parametrize(
    ("law", "late"), [("gamma", False), ("gamma", True), ("inverse_gaussian", True)]
)
def test_maximum_errors_and_intervals_match_the_dense_likelihood(law, late):
    data = simulated(26 if late else 14, 4, late=late)
    data = data.assign(time=np.ceil(data["time"] * 12) / 12)
    fit = fit_of("Surv(start, time, event) ~ x + strata(site)", data, law, entry="conditional")
    dense = Dense(fit, data)
    assert fit.frailty_parameter > 0
    assert fit.loglik == pytest.approx(dense.loglik(dense.peak), abs=1e-8)
    assert_allclose(dense.slope(dense.loglik, dense.peak), 0, atol=1e-5)
    covariance = np.linalg.inv(-dense.slope(lambda at: dense.slope(dense.loglik, at), dense.peak))
    assert_allclose(fit.parameter_covariance, covariance[:2, :2], rtol=2e-3, atol=1e-5)
    new = pd.DataFrame({"x": [0.8], "site": 1, "id": fit.frailties.index[2]})
    for cluster in (None, 2):
        curves = fit.survival_curves(new, [0.7], conditional=cluster is not None)
        hazard = dense.hazard(dense.peak, 0.8, 0.7, cluster)
        slope = dense.slope(lambda at, c=cluster: dense.hazard(at, 0.8, 0.7, c), dense.peak)
        factor = np.exp(1.959964 * np.sqrt(slope @ covariance @ slope) / hazard)
        assert curves.estimate.iloc[0, 0] == pytest.approx(np.exp(-hazard), rel=1e-7)
        assert curves.upper.iloc[0, 0] == pytest.approx(np.exp(-hazard / factor), rel=1e-3)


def test_truncated_clusters_give_back_the_truth():
    data = simulated(4000, late=True)
    fit = fit_of("Surv(start, time, event) ~ x", data, entry="conditional")
    assert abs(fit.coef["x"] - 0.7) < 3 * fit.se["x"]
    assert abs(fit.frailty_parameter - 1) < 3 * fit.frailty_parameter_se < 0.3
    assert fit.baseline_hazard([1.0]).iloc[0, 0] == pytest.approx(np.exp(0.7 * fit.center[0]), 0.15)
    assert not fit.cautions
    shifted = data.assign(start=data["start"] + 5, time=data["time"] + 5)
    fit = fit_of("Surv(start, time, event) ~ x", shifted.iloc[:600], entry="conditional")
    assert "No one is followed before time 5" in fit.cautions[0].text


def test_interpolated_variance_of_the_baseline_is_close_to_exact():
    fit = fit_of("Surv(time, event) ~ x + strata(site)", simulated(400))
    steps = fit.baseline
    exact = fit.solution.variance(steps.stratum, steps.time, np.ones(len(steps.time)))
    assert len(exact) > 500
    assert_allclose(np.sqrt(fit.solution.step_variance()), np.sqrt(exact), rtol=0.01)


def test_no_frailty_is_cox_with_breslow_ties(kidney):
    formula = "Surv(time, status) ~ age + sex + strata(disease)"
    fit, cox = fit_of(formula, kidney, "none"), ol.cox(formula, kidney, ties="breslow")
    assert (fit.loglik, fit.bic) == pytest.approx((cox.loglik, cox.bic))
    assert_allclose(fit.table(), cox.table(), rtol=1e-4)
    times = [0, 30, 150, 5000]
    theirs = cox.survival_curves(kidney, times, conf_type="log-log").table()
    assert_allclose(fit.survival_curves(kidney, times).table(), theirs, atol=1e-5)
    assert_allclose(fit.residuals(), cox.residuals(), atol=1e-6)


@pytest.mark.parametrize("law", LAWS)
def test_row_order_units_and_labels_do_not_matter(law):
    data = simulated(40)
    other = data.sample(frac=1, random_state=0).eval("x = 1e4 * x + 3e5\ntime = time**3\nid = -id")
    one, two = (fit_of("Surv(time, event) ~ x", table, law) for table in (data, other))
    assert one.loglik == pytest.approx(two.loglik, abs=1e-7)
    assert one.se["x"] == pytest.approx(1e4 * two.se["x"], rel=1e-4)
    assert one.frailty_interval() == pytest.approx(two.frailty_interval(), rel=1e-3)
    assert one.frailty_interval()[0] < one.frailty_parameter < one.frailty_interval()[1]


@pytest.mark.parametrize("law", LAWS)
def test_a_few_large_clusters(law):
    fit = fit_of("Surv(time, event) ~ x", simulated(6, 300), law)
    assert abs(fit.coef["x"] - 0.7) < 3 * fit.se["x"]
    assert fit.frailty_test.p_value < 1e-6


def test_likelihood_ratio_and_the_empty_model(kidney):
    fit = fit_of("Surv(time, status) ~ age + sex", kidney)
    for kept, dropped in [("sex", ["age"]), ("1", ["age", "sex"])]:
        smaller = fit_of(f"Surv(time, status) ~ {kept}", kidney)
        assert fit.loglik_without(dropped) == pytest.approx(smaller.loglik, abs=1e-6)


def test_partial_likelihood_is_never_ranked_with_a_full_one(kidney):
    formula = "Surv(time, status) ~ age + sex"
    fits = [fit_of(formula, kidney), ol.cox(formula, kidney, ties="breslow")]
    assert len(ol.compare(fits)) == 2
    for other in (
        ol.frailty(formula, kidney, "id"),
        fit_of(f"{formula} + strata(disease)", kidney),
    ):
        with pytest.raises(ol.DataError, match="partial"):
            ol.compare([fits[0], other])


def test_saved_model_predicts_the_same(kidney, tmp_path):
    fit = fit_of("Surv(time, status) ~ age + sex", kidney, "inverse_gaussian")
    ol.save(fit, tmp_path / "model.json")
    loaded = ol.load(tmp_path / "model.json")
    assert repr(loaded) == repr(fit)
    curves = [model.survival_curves(kidney, [0, 40, 200]).table() for model in (fit, loaded)]
    pd.testing.assert_frame_equal(*curves)
    with_ids = ol.load(ol.save(fit, tmp_path / "model.json", include_ids=True))
    known = with_ids.survival_curves(kidney, [40], conditional=True)
    assert_allclose(known.estimate, fit.predict_survival(kidney, [40], conditional=True))
    assert known.lower.isna().all().all()
    assert "no intervals" in known.label


def test_simulated_times_follow_the_marginal_survival(kidney):
    fit = fit_of("Surv(time, status) ~ age + sex", kidney)
    drawn = ol.simulate(fit, kidney, n=4000)
    expected = fit.predict_survival(drawn, [100]).mean().iloc[0]
    assert (drawn["time"] > 100).mean() == pytest.approx(expected, abs=0.02)


def test_intervals_are_refused(kidney):
    with pytest.raises(ol.DataError, match="exact event times"):
        fit_of("Interval(time, time + 5, status) ~ sex", kidney)
