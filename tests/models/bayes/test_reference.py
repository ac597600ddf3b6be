"""Every case of the reference, which comes from long MCMC runs, at half its tolerances."""

import pytest

from benchmarks.bayes_accuracy import as_reference, fit_case, shares_of_tolerance
from tests.reference import cases


@pytest.mark.parametrize("case", cases("bayes"))
def test_agrees_with_mcmc(case):
    fit = fit_case(case)
    assert (fit.n, fit.sample.n_events) == (case["n"], case["events"])
    assert list(fit.coef.index) == list(fit.table().index)
    assert set(fit.coef.index) == set(case["expect"]["coef"])
    shares = shares_of_tolerance(as_reference(fit), case)
    assert set(shares) == set(case["tolerance"])
    assert {name: share for name, share in shares.items() if not share < 0.5} == {}


@pytest.mark.parametrize("case", cases("bayes", lambda case: case["id"] == "rats_weibull_none"))
def test_keeps_the_skewness_that_a_gaussian_loses(case):
    fit = fit_case(case)
    assert fit.marginals["sex[T.m]"].skewness == pytest.approx(0.87, abs=0.1)
    assert fit.kld["sex[T.m]"] > 3 * fit.kld["rx"] > 0


@pytest.mark.parametrize(
    "case", cases("bayes", lambda case: case["id"] == "kidney_weibull_gaussian")
)
def test_finds_both_modes_and_says_so(case):
    fit = fit_case(case)
    above = 1 - fit.hyperparameter_marginals["frailty_sd"].probability_below(0.2)
    assert above == pytest.approx(0.28, abs=0.015)
    assert any("two modes" in caution.text for caution in fit.cautions)
