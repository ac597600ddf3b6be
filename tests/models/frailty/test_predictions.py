from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import outlive as ol
from outlive.families.registry import LAWS

TIMES = np.array([10.0, 100.0, 400.0])


@pytest.fixture(scope="module")
def kidney():
    return ol.datasets.load("kidney")


def test_gamma_predictions_in_closed_form(kidney):
    fit = ol.frailty("Surv(time, status) ~ sex + age", kidney, "id", center=False)
    (scale, shape), v = fit.baseline_parameters, fit.frailty_parameter
    risk = scale * np.exp(kidney[["sex", "age"]] @ fit.coef)
    hazard = np.outer(risk, TIMES**shape)
    marginal = fit.predict_survival(kidney[["sex", "age"]], TIMES)
    np.testing.assert_allclose(marginal, (1 + v * hazard) ** (-1 / v))
    a = 1 / v + kidney.groupby("id").status.transform("sum").to_numpy()
    b = 1 / v + (risk * kidney.time**shape).groupby(kidney.id).transform("sum").to_numpy()
    known = fit.predict_survival(kidney, TIMES, conditional=True)
    np.testing.assert_allclose(known, (1 + hazard / b[:, None]) ** -a[:, None])
    assert "marginal" in marginal.attrs["label"] and "conditional" in known.attrs["label"]
    limits = stats.gamma.ppf([0.025, 0.975], a[::2, None], scale=1 / b[::2, None])
    np.testing.assert_allclose(fit.frailty_table()[["lower", "upper"]], limits, rtol=1e-3)
    np.testing.assert_allclose(fit.residuals(), kidney.status - a / b * risk * kidney.time**shape)


def moved(fit, step):
    parameters = fit.parameters + step
    return replace(
        fit,
        parameters=parameters,
        coef=pd.Series(parameters[: len(fit.coef)], fit.coef.index),
        frailty_parameter=parameters[-1],
        evidence=fit.search.likelihood.evidence(parameters, fit.evidence.labels),
    )


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("conditional", [False, True])
@pytest.mark.parametrize("outcome", ["Surv(time, status)", "Interval(time, 1.5 * time, status)"])
def test_intervals_follow_finite_differences(kidney, law, conditional, outcome):
    fit = ol.frailty(f"{outcome} ~ age + strata(sex)", kidney, "id", frailty=law)
    new, options = kidney.iloc[[0, 3]], {"conditional": conditional}

    def logs(one):
        survival = one.predict_survival(new, TIMES, **options)
        median = one.predict_median(new, **options)[["estimate"]]
        return np.log(
            np.hstack([-np.log(survival), one.predict_hazard(new, TIMES, **options), median])
        )

    steps = np.diag(1e-4 * np.sqrt(np.diag(fit.parameter_covariance)))
    slopes = [(logs(moved(fit, h)) - logs(moved(fit, -h))) / (2 * h.sum() or 1) for h in steps]
    se = np.sqrt(np.einsum("aij,ab,bij->ij", slopes, fit.parameter_covariance, slopes))
    upper = [
        -np.log(fit.survival_curves(new, TIMES, **options).lower),
        fit.hazard_curves(new, TIMES, **options).upper,
        fit.predict_median(new, **options)[["upper"]],
    ]
    np.testing.assert_allclose(np.log(np.hstack(upper)) - logs(fit), 1.959964 * se, rtol=1e-3)


@pytest.mark.parametrize("law", LAWS)
def test_hazard_median_and_survival_agree(kidney, law):
    fit, new = ol.frailty("Surv(time, status) ~ sex", kidney, "id", "gompertz", law), kidney[:1]
    early, late = (np.log(fit.predict_survival(new, TIMES + h).to_numpy()) for h in (-1e-3, 1e-3))
    np.testing.assert_allclose(fit.predict_hazard(new, TIMES), (early - late) / 2e-3, rtol=1e-5)
    median = fit.predict_median(new)["estimate"]
    np.testing.assert_allclose(fit.predict_survival(new, [0, *median]), [[1, 0.5]])


@pytest.mark.parametrize("law", LAWS)
def test_simulated_times_follow_the_marginal_curve(kidney, law):
    fit = ol.frailty("Surv(time, status) ~ sex", kidney, "id", frailty=law)
    drawn = ol.simulate(fit, kidney[:1], n=3000, seed=3)
    chances = fit.predict_survival(kidney[:1], drawn.time).iloc[0]
    assert stats.kstest(chances, "uniform").pvalue > 0.001
    residuals = ol.frailty("Surv(time, event) ~ 1", drawn, frailty="none", baseline="spline")
    assert stats.kstest(residuals.residuals("cox_snell"), "expon").pvalue > 0.001


def test_an_unknown_cluster_is_named(kidney):
    fit = ol.frailty("Surv(time, status) ~ sex", kidney, "id")
    with pytest.raises(ol.DataError, match="999"):
        fit.predict_survival(kidney.assign(id=999), TIMES, conditional=True)


def test_no_patients_and_hopeless_patients():
    kidney = ol.datasets.load("kidney")
    fit = ol.frailty("Surv(time, status) ~ age", kidney, "id")
    assert fit.predict_median(kidney[:0]).shape == (0, 3)
    assert fit.predict_survival(kidney[:1].assign(age=1e6), 10).iloc[0, 0] < 1e-100
