import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import outlive as ol
from outlive.families.registry import BASELINES, LAWS

FORMULA = "Surv(time, status) ~ sex + age"
FRAILTIES = [name for name in LAWS if name != "none"]


@pytest.fixture(scope="module")
def kidney():
    return ol.datasets.load("kidney")


def assert_same_fit(one, other, scale=1.0, shift=0.0):
    assert other.loglik + shift == pytest.approx(one.loglik, abs=1e-6)
    np.testing.assert_allclose(other.coef * scale, one.coef, rtol=1e-4)
    np.testing.assert_allclose(other.se * np.abs(scale), one.se, rtol=1e-4)
    assert other.frailty_parameter == pytest.approx(one.frailty_parameter, abs=1e-4)


@pytest.mark.parametrize("baseline", BASELINES)
@pytest.mark.parametrize("law", LAWS)
def test_order_units_and_coding_change_nothing(kidney, baseline, law):
    per_day = 1 if baseline == "xgamma" else 86_400
    changed = kidney.sample(frac=1, random_state=1).assign(
        time=lambda d: d.time * per_day,
        age=lambda d: d.age * 1e6,
        sex=lambda d: 2 - d.sex,
        id=lambda d: "p" + d.id.astype(str),
    )
    one, other = (ol.frailty(FORMULA, data, "id", baseline, law) for data in (kidney, changed))
    assert_same_fit(one, other, np.array([-1, 1e6]), 58 * np.log(per_day))


@pytest.mark.parametrize("baseline", ["weibull", "lognormal"])
@pytest.mark.parametrize("entry", ["conditional", "at_risk"])
def test_splitting_a_row_changes_nothing(kidney, baseline, entry):
    whole = kidney.assign(start=kidney.time // 5, row=range(76))
    chosen = whole.index % 3 == 0
    cut = (whole.start + whole.time)[chosen] / 2
    parts = [
        whole[~chosen],
        whole[chosen].assign(time=cut, status=0),
        whole[chosen].assign(start=cut),
    ]
    formula = "Surv(start, time, status) ~ sex + age"
    one = ol.frailty(formula, whole, "id", baseline, entry=entry, subject="row")
    other = ol.frailty(formula, pd.concat(parts), "id", baseline, entry=entry, subject="row")
    assert_same_fit(one, other)
    if entry == "conditional":
        with pytest.raises(ol.DataError, match="subject="):
            ol.frailty(formula, pd.concat(parts), "id", baseline, entry=entry)


def test_the_log_normal_law_is_the_integral_itself(kidney):
    fit = ol.frailty(FORMULA, kidney, "id", frailty="lognormal", center=False)
    scale, shape = fit.baseline_parameters
    risk = scale * np.exp(kidney[["sex", "age"]] @ fit.coef)
    total = np.log(risk * shape * kidney.time ** (shape - 1)) @ kidney.status
    for _, rows in kidney.assign(s=risk * kidney.time**shape).groupby("id"):
        d, s, sd = rows.status.sum(), rows.s.sum(), np.sqrt(fit.frailty_parameter)

        def joint(w, d=d, s=s, sd=sd):
            return np.exp(d * w - s * np.exp(w) - w**2 / sd**2 / 2) / (sd * np.sqrt(2 * np.pi))

        total += np.log(integrate.quad(joint, -10, 10, epsabs=1e-13)[0])
    assert fit.loglik == pytest.approx(total, abs=1e-7)


@pytest.mark.parametrize("law", FRAILTIES)
def test_clusters_of_2000_events(law):
    truth = ol.StatedModel(
        parameters={"lambda": 0.1, "rho": 1.3},
        frailty=law,
        frailty_parameter=0.4,
        coef={"x": 0.5},
        cluster_size=2000,
    )
    data = ol.simulate(truth, n=6, seed=1)
    fit = ol.frailty("Surv(time, event) ~ x", data, "cluster", frailty=law)
    fixed = ol.frailty("Surv(time, event) ~ x + C(cluster)", data, frailty="none")
    assert fit.coef["x"] == pytest.approx(fixed.coef["x"], abs=1e-3)
    ratios = np.log(fit.frailties.to_numpy()[1:] / fit.frailties.iloc[0])
    np.testing.assert_allclose(ratios, fixed.coef.iloc[1:], atol=0.02)


def test_a_boundary_is_reported_and_coefficients_keep_their_errors(kidney):
    fit, plain = (
        ol.frailty(FORMULA, kidney, "id", "loglogistic", law) for law in ("positive_stable", "none")
    )
    assert fit.frailty_at_boundary and "boundary" in str(fit)
    assert fit.frailty_test.p_value == 1 and fit.frailty_interval()[0] == 0
    np.testing.assert_allclose(fit.se, plain.se)
    tpxg = ol.frailty(FORMULA, kidney, "id", "tpxg", center=False)
    assert tpxg.baseline_parameters["alpha"] == np.inf and "alpha is at the boundary" in str(tpxg)
    assert np.isfinite(tpxg.se).all()


def test_the_profile_interval_is_where_the_likelihood_has_dropped(kidney):
    from scipy.optimize import minimize
    from scipy.special import gammaln

    fit = ol.frailty("Surv(time, status) ~ sex", kidney, "id", "exponential")
    d = kidney.groupby("id").status.sum().to_numpy()

    def deviance(b, v):
        rate = np.exp(b[0] + b[1] * kidney.sex)
        s = (rate * kidney.time).groupby(kidney.id).sum().to_numpy()
        moment = gammaln(1 / v + d) - gammaln(1 / v) + d * np.log(v) - (1 / v + d) * np.log1p(v * s)
        return 2 * (fit.loglik - np.log(rate) @ kidney.status - moment.sum())

    for limit in fit.frailty_interval():
        drop = minimize(deviance, [-3, -1], args=(limit,)).fun
        assert drop == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


def test_a_custom_baseline_agrees_with_the_built_in_one(kidney):
    weibull = ol.CustomBaseline(
        log_h=lambda t, scale, shape: np.log(shape / scale) + (shape - 1) * np.log(t / scale),
        H=lambda t, scale, shape: (t / scale) ** shape,
        kinds={"scale": "scale", "shape": "positive"},
    )
    assert_same_fit(ol.frailty(FORMULA, kidney, "id"), ol.frailty(FORMULA, kidney, "id", weibull))


def test_leaving_a_term_out_is_the_smaller_model(kidney):
    fit = ol.frailty(FORMULA, kidney, "id", "loglogistic")
    smaller = ol.frailty("Surv(time, status) ~ age", kidney, "id", "loglogistic")
    assert fit.loglik_without(["sex"]) == pytest.approx(smaller.loglik, abs=1e-7)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (FORMULA, {}, "cluster="),
        (FORMULA, {"cluster": "one"}, "single value"),
        (FORMULA, {"cluster": "id", "baseline": "weibul"}, "choose from"),
        ("Surv(0 * time, time, status) ~ sex", {"cluster": "id"}, "entry='conditional'"),
        ("Surv(time - 2, status) ~ sex", {"cluster": "id"}, "event at time 0"),
        ("Surv(time, status) ~ quiet", {"cluster": "id"}, "no events where quiet is 'yes'"),
        ("Surv(time, status) ~ strata(quiet)", {"cluster": "id"}, "no events in the stratum"),
        ("Surv(time, status) ~ I(age * (1 - status))", {"cluster": "id"}, "is infinite"),
        ("Surv(0 * time, time, status) ~ 1", {"subject": "id", "entry": "at_risk"}, "overlaps"),
    ],
)
def test_refusals(kidney, formula, options, message):
    quiet = np.where((kidney.status == 0) & (kidney.id < 15), "yes", "no")
    with pytest.raises(ol.DataError, match=message):
        ol.frailty(formula, kidney.assign(one=1, quiet=quiet), **options)


def test_a_likelihood_without_a_maximum_is_no_fit():
    data = pd.DataFrame({"time": 5.0, "event": 1, "id": [1, 1, 2, 2]})
    with pytest.raises(ol.ConvergenceError):
        ol.frailty("Surv(time, event) ~ 1", data, "id")


def test_clusters_of_one_row_are_flagged_and_refused_where_unidentified():
    data = ol.datasets.load("kidney").assign(row=range(76))
    formula = "Surv(time, status) ~ sex + age"
    assert "no frailty is shared" in str(ol.frailty(formula, data, "row"))
    for baseline in ("weibull", "semiparametric"):
        with pytest.raises(ol.DataError, match="cannot be told from none"):
            ol.frailty(formula, data, "row", baseline, "positive_stable")


def test_splitting_rows_leaves_bic_alone():
    whole = ol.datasets.load("kidney").assign(row=range(76), start=0.0)
    halves = [whole.assign(time=whole["time"] / 2, status=0), whole.assign(start=whole["time"] / 2)]
    one, other = (
        ol.frailty("Surv(start, time, status) ~ sex", d, "id", entry="conditional", subject="row")
        for d in (whole, pd.concat(halves))
    )
    assert other.bic == pytest.approx(one.bic)
