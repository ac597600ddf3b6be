import numpy as np
import pandas as pd
import pytest
from scipy import stats

import outlive as ol
from outlive.families.registry import LAWS

WEIBULL = {"lambda": 0.01, "rho": 1.3}
TRUTH = ol.StatedModel(
    parameters=WEIBULL, frailty="gamma", frailty_parameter=0.5, coef={"x": 0.4}, cluster_size=3
)
CURED = ol.StatedModel(baseline="gompertz", parameters={"lambda": 0.1, "gamma": -0.1})


def refit(data):
    return ol.frailty("Surv(time, event) ~ x", data, "cluster")


@pytest.mark.parametrize("law", [name for name in LAWS if name != "none"])
def test_pairs_have_the_kendall_tau_of_their_law(law):
    model = ol.StatedModel(parameters=WEIBULL, frailty=law, frailty_parameter=0.6, cluster_size=2)
    times = ol.simulate(model, n=8000, seed=2)["time"].to_numpy()
    tau = stats.kendalltau(times[::2], times[1::2]).statistic
    assert tau == pytest.approx(LAWS[law].kendall_tau(0.6), abs=0.025)


def test_censoring_follow_up_and_seed():
    data = ol.simulate(TRUTH, n=3000, censoring=0.3, seed=1)
    assert 1 - data["event"].mean() == pytest.approx(0.3, abs=0.02)
    pd.testing.assert_frame_equal(data, ol.simulate(TRUTH, n=3000, censoring=0.3, seed=1))
    assert ol.simulate(TRUTH, n=50, follow_up=20)["time"].max() == 20


def test_a_study_recovers_the_truth_and_is_the_same_on_two_workers():
    one, two = (
        ol.simulation_study(TRUTH, refit, n=100, repeats=60, censoring=0.2, n_jobs=jobs)
        for jobs in (1, 2)
    )
    pd.testing.assert_frame_equal(one.records, two.records, check_exact=True)
    table = one.table()
    assert (table["bias"].abs() < 4 * table["bias_mcse"]).all()
    assert (table["coverage"] > 0.85).all()
    np.testing.assert_allclose(table["mean_se"], table["sd"], rtol=0.3)


def test_failed_repeats_are_counted_and_shown():
    def choosy(data):
        if data["x"].iloc[0] > 0:
            raise ol.ConvergenceError("No luck.")
        return refit(data)

    study = ol.simulation_study(TRUTH, choosy, n=30, repeats=20)
    assert 0 < len(study.failures) < 20
    assert study.table()["failure"].iloc[0] == pytest.approx(len(study.failures) / 20)
    assert "No luck." in str(study)


def test_a_figure_that_some_fits_lack_is_pointed_out():
    def analyse(u):
        return pd.DataFrame({"estimate": u, "se": [1.0, 1.0 if u < 0.5 else np.nan]}, ["a", "b"])

    study = ol.simulation_study(
        lambda _, seed: np.random.default_rng(seed).random(), analyse, repeats=20
    )
    lacking = study.records["se"].isna().sum()
    assert f"In {lacking} of the fits, 'b' lacks" in str(study)
    assert "'a' lacks" not in str(study)


def test_a_study_from_a_fit_at_the_size_of_its_data():
    data = ol.simulate(TRUTH, n=40)
    fit = refit(data)
    table = ol.simulation_study(fit, refit, data, repeats=4).table()
    np.testing.assert_allclose(table["truth"], [fit.coef["x"], fit.frailty_parameter])
    assert (table["failure"] == 0).all()


def test_a_refit_never_reads_the_real_outcome():
    lung = ol.datasets.load("lung")
    drawn = ol.simulate(ol.aft("Surv(time, status == 2) ~ age", lung), lung)
    assert "status" not in drawn
    named = lung.assign(days=lung["time"], died=lung["status"] - 1)
    fit = ol.aft("Surv(days, died) ~ age", named)
    for data in (named, named[["age"]]):
        drawn = ol.simulate(fit, data, censoring=0.5)
        np.testing.assert_array_equal(drawn[["days", "died"]], drawn[["time", "event"]])


def test_one_binary_name_may_stand_alone():
    model = ol.StatedModel(parameters=WEIBULL, coef={"a": 1, "arm": 1}, binary="arm")
    assert ol.simulate(model, n=1e2)[["a", "arm"]].nunique().tolist() == [100, 2]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ol.simulate(TRUTH, n=2.5), "whole number"),
        (lambda: ol.simulate("weibull", n=2), "fitted model"),
        (lambda: ol.simulate(TRUTH, pd.DataFrame({"x": [], "cluster": []})), "no rows"),
        (lambda: ol.simulate(ol.StatedModel(parameters=WEIBULL, coef={"time": 1}), n=2), "rename"),
        (lambda: ol.StatedModel(parameters=WEIBULL, binary=("z",)), "binary names 'z'"),
        (lambda: ol.StatedModel(parameters=WEIBULL, cluster_size=0), "cluster_size"),
        (lambda: ol.simulate(TRUTH, n=2, seed=None), "seed"),
        (lambda: ol.simulate(CURED, n=200, censoring=0.1), "never have the event"),
        (lambda: ol.simulation_study(TRUTH, refit, n=[]), "n is empty"),
        (lambda: ol.simulation_study(TRUTH, refit, n=5, level=95), "level"),
        (lambda: ol.simulation_study(TRUTH, len, n=5, repeats=2), "must return"),
    ],
)
def test_mistakes_are_explained(call, words):
    with pytest.raises(ol.DataError, match=words):
        call()
