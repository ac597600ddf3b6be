"""The linear mixed model, against dense normal densities."""

import numpy as np
import pytest
from scipy import stats

import outlive as ol
from benchmarks.joint_cohort import joint_cohort


@pytest.fixture(scope="module")
def data():
    return joint_cohort(150).sample(frac=1, random_state=0)


@pytest.mark.parametrize("random", ["~ 1", "~ t | id", "~ 0 + t", "~ ns(t, 2)"])
def test_likelihood_and_residuals_match_dense_algebra(data, random):
    fit = ol.mixed("y ~ t * arm", data, subject="id", random=random)
    marginal, conditional = data["y"] - fit.predict(data), fit.residuals()
    loglik = 0.0
    for _, rows in data.groupby("id"):
        z = fit.layout.random.encode(rows)
        z = np.column_stack([np.ones(len(z)), z]) if fit.layout.random.intercept else z
        covariance = z @ fit.random_covariance.to_numpy() @ z.T + fit.sigma**2 * np.eye(len(z))
        own = marginal[rows.index]
        loglik += stats.multivariate_normal(cov=covariance).logpdf(own)
        expected = fit.sigma**2 * np.linalg.solve(covariance, own)
        np.testing.assert_allclose(conditional[rows.index], expected, atol=1e-9)
    assert fit.loglik == pytest.approx(loglik)
    np.testing.assert_allclose(fit.residuals("marginal"), marginal)


def test_anova_agrees_with_refitting(data):
    full, less = (ol.mixed(formula, data, subject="id") for formula in ("y ~ t + arm", "y ~ t"))
    ratio = ol.anova(full).table().loc["arm", "likelihood_ratio"]
    assert ratio == pytest.approx(2 * (full.loglik - less.loglik), abs=1e-6)


def test_a_variance_of_zero_is_an_answer_with_a_caution(data):
    noise = data["y"] - data.groupby("id")["y"].transform("mean")
    fit = ol.mixed("y ~ 1", data.assign(y=noise), subject="id")
    assert fit.loglik == pytest.approx(stats.norm(0, noise.std(ddof=0)).logpdf(noise).sum())
    assert "singular" in fit.cautions[0].text


def test_readings_without_error_are_no_fit(data):
    with pytest.raises(ol.ConvergenceError):
        ol.mixed("age ~ t", data, subject="id")


def test_fits_to_other_readings_are_not_compared(data):
    fits = [ol.mixed(formula, data, subject="id") for formula in ("y ~ t", "exp(y) ~ t")]
    with pytest.raises(ol.DataError):
        ol.compare(fits)


def test_a_saved_fit_predicts_the_same(data, tmp_path):
    fit = ol.mixed("y ~ ns(t, 2) + C(arm)", data, subject="id", random="~ t")
    ol.save(fit, tmp_path / "model.json")
    np.testing.assert_array_equal(ol.load(tmp_path / "model.json").predict(data), fit.predict(data))


def test_only_a_coefficient_can_be_held_at_zero(data):
    with pytest.raises(ol.DataError, match="cannot be held at zero"):
        ol.mixed("y ~ t", data, subject="id").loglik_without(["time"])
