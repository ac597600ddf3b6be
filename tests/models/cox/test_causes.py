"""Cause-specific Cox models and the cumulative incidence that they predict."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import outlive as ol
from tests.models.cox.cohorts import jackknife_se, messy

MESSY = "Surv(start, time, cause) ~ x + arm + strata(site)"
PBC = "Surv(futime, status) ~ age + log(bili) + albumin + sex"
TIMES = [365, 1826, 3652]


@pytest.fixture(scope="module")
def pbc():
    return ol.datasets.load("pbcseq").groupby("id").head(1)


# riskRegression 2022.11.28, for the first three patients:
# predict(CSC(Hist(futime, status) ~ age + log(bili) + albumin + sex, d), d[1:3, ], times, cause)
RISK_REGRESSION = {
    1: [
        [0.0, 0.010810822, 0.010887876],
        [0.0, 0.006470042, 0.018597134],
        [0.0, 0.005929388, 0.013788307],
    ],
    2: [
        [0.57899373, 0.987876316, 0.989112124],
        [0.014332594, 0.099181161, 0.308759466],
        [0.063776764, 0.379485608, 0.813440834],
    ],
}


@pytest.mark.parametrize("cause", [1, 2])
def test_incidence_matches_risk_regression(pbc, cause):
    risk = ol.cox(PBC, pbc, causes=[1, 2]).predict_risk(pbc[:3], TIMES, cause)
    assert_allclose(risk, RISK_REGRESSION[cause], atol=1e-7)


def test_without_covariates_it_is_aalen_johansen(pbc):
    fit = ol.cox("Surv(futime, status) ~ 1", pbc, "breslow", causes=[1, 2], robust=True)
    plain = ol.aalen_johansen("Surv(futime, status) ~ 1", pbc, causes=[1, 2]).at(TIMES)
    for name, predict in (("estimate", fit.predict_risk), ("se", fit.risk_se)):
        ours = np.concatenate([predict(pbc[:1], TIMES, cause).iloc[0] for cause in (1, 2)])
        assert_allclose(ours, plain[name], rtol=1e-8)


def test_risks_and_survival_add_up_even_for_an_extreme_patient(pbc):
    fit, new = ol.cox(PBC, pbc, causes=[1, 2]), pd.concat([pbc, pbc[:1].assign(bili=1e6)])
    parts = [fit.predict_risk(new, TIMES, cause) for cause in fit.causes]
    parts.append(fit.predict_survival(new, TIMES))
    assert_allclose(sum(parts), 1)
    assert all((part >= 0).all().all() for part in parts)
    curves = fit.risk_curves(new, [0, *TIMES], 2).table()
    assert (curves["lower"] <= curves["estimate"] + 1e-12).all()
    assert (curves["estimate"] <= curves["upper"] + 1e-12).all()


def test_robust_errors_are_the_infinitesimal_jackknife():
    data, times = messy(), [2, 5, 8]
    new = pd.concat([data[:4], data[:1].assign(x=-12), data[:1].assign(x=12)])

    def risks(table):
        return ol.cox(MESSY, table, weights="w", causes=[1, 2]).predict_risk(new, times, 2)

    fit = ol.cox(MESSY, data, weights="w", cluster="id", causes=[1, 2])
    assert_allclose(fit.risk_se(new, times, 2), jackknife_se(risks, data), rtol=1e-4, atol=1e-8)


def test_errors_agree_with_a_bootstrap(pbc):
    """The model's own errors agree on the whole, and robust ones also where it fits less well."""
    formula, new, rng = "Surv(futime, status) ~ age + log(bili)", pbc[:60], np.random.default_rng(0)
    samples = (pbc.iloc[rng.integers(len(pbc), size=len(pbc))] for _ in range(250))
    risks = [ol.cox(formula, one, causes=[1, 2]).predict_risk(new, TIMES[1:], 2) for one in samples]
    for robust, quantiles in ((False, [0.5]), (True, [0.25, 0.5, 0.75, 1])):
        se = ol.cox(formula, pbc, causes=[1, 2], robust=robust).risk_se(new, TIMES[1:], 2)
        assert_allclose(np.quantile(se / np.std(risks, axis=0), quantiles), 1, atol=0.15)


def test_each_cause_is_a_cox_model_that_gives_no_survival(pbc):
    fit = ol.cox(PBC, pbc, causes=[2, 1])
    death = ol.cox(PBC.replace("status", "status == 2"), pbc)
    assert fit.coef["age (cause 2)"] == death.coef["age"]
    lost = fit.loglik - fit.loglik_without(["age (cause 2)"])
    assert lost == pytest.approx(death.loglik - death.loglik_without(["age"]))
    for part in (fit.for_cause(2), fit.for_cause(2).by_period([1000])):
        for predict in (part.predict_survival, part.survival_curves):
            with pytest.raises(ol.DataError, match="other causes compete"):
                predict(pbc, TIMES)
    with pytest.raises(ol.DataError, match="cause is 3"):
        fit.predict_risk(pbc, TIMES, 3)


def test_saved_model_predicts_the_same(tmp_path):
    data = messy().replace({"cause": {0: "censored", 1: "relapse", 2: "death"}})
    for cluster in (None, "id"):
        fit = ol.cox(MESSY, data, cluster=cluster, causes=["relapse", "death"])
        loaded = ol.load(ol.save(fit, tmp_path / "causes.json"))
        before, after = (model.risk_curves(data, [3, 6], "death") for model in (fit, loaded))
        assert repr(loaded) == repr(fit)
        assert after.estimate.equals(before.estimate)
        assert "no intervals" in after.label if cluster else after.lower.equals(before.lower)


@pytest.mark.parametrize("terms", ["1", "x"])
@pytest.mark.parametrize("seed", [0, 2, 4, 7])
def test_the_last_patients_event_leaves_the_other_causes_error_as_it_was(seed, terms):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"time": rng.exponential(size=40), "cause": rng.integers(3, size=40)}
    ).assign(x=rng.normal(size=40))
    data.loc[data["time"].idxmax(), "cause"] = 1
    fit = ol.cox(f"Surv(time, cause) ~ {terms}", data, causes=[1, 2])
    last = data.nlargest(2, "time")
    after, before = fit.risk_se(last[:1], last["time"], 2).iloc[0]
    assert after == pytest.approx(before, rel=1e-6)
