"""What the reference does not cover: robust predictions, refusals, invariances and saving."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import outlive as ol
from tests.models.cox.cohorts import jackknife_se, messy

MESSY = "Surv(start, time, cause > 0) ~ x + arm + strata(site)"
KIDNEY = "Surv(time, status) ~ age + sex + disease"


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_robust_errors_are_the_infinitesimal_jackknife(ties):
    data, times = messy(), [0, 2, 5, 8]

    def estimates(table):
        fit = ol.cox(MESSY, table, ties, "w")
        return np.append(fit.coef, fit.predict_survival(data[:6], times))

    fit = ol.cox(MESSY, data, ties, "w", "id")
    errors = np.append(fit.se, fit.survival_se(data[:6], times))
    assert_allclose(errors, jackknife_se(estimates, data), rtol=1e-5, atol=1e-9)


def test_the_scale_of_sampling_weights_changes_nothing():
    data = messy()
    one, two = (ol.cox(MESSY, data, weights=data["w"] * scale) for scale in (1, 1e3))
    assert one.robust
    assert_allclose(one.table(), two.table(), rtol=1e-7)
    assert_allclose(one.ph_test().table(), two.ph_test().table(), rtol=1e-6)
    assert_allclose(one.survival_se(data, [3]), two.survival_se(data, [3]), rtol=1e-6)
    assert list(one.tests().index) == ["Wald"]


def test_whole_weights_are_repeated_rows_under_breslow():
    data = messy().eval("w = 1 + id % 3")
    one = ol.cox(MESSY, data, "breslow", "w")
    two = ol.cox(MESSY, data.loc[data.index.repeat(data["w"])], "breslow")
    assert not one.robust
    assert_allclose(one.table(), two.table(), rtol=1e-7)
    assert_allclose(one.survival_se(data, [3]), two.survival_se(data, [3]), rtol=1e-7)
    assert_allclose(one.ph_test("log").table(), two.ph_test("log").table(), rtol=1e-6)


def test_marginal_model_has_each_types_own_fit_and_their_joint_covariance(kidney):
    data = kidney.assign(kind=kidney.groupby("id").cumcount())
    fit = ol.cox("Surv(time, status) ~ sex:C(kind) + strata(kind)", data, cluster="id")
    apart = [
        ol.cox("Surv(time, status) ~ sex", part, robust=True) for _, part in data.groupby("kind")
    ]
    shifts = np.hstack([one.residuals("dfbeta") for one in apart])
    assert_allclose(fit.coef, [one.coef["sex"] for one in apart], rtol=1e-7)
    assert_allclose(fit.covariance, shifts.T @ shifts, rtol=1e-7)


def test_copied_rows_add_no_evidence_once_they_are_clustered(kidney):
    data = kidney.assign(row=range(len(kidney)))
    one = ol.cox(KIDNEY, data, "breslow", robust=True)
    two = ol.cox(KIDNEY, pd.concat([data] * 3), "breslow", cluster="row")
    assert_allclose(one.se, two.se, rtol=1e-7)
    assert_allclose(one.ph_test("log").table(), two.ph_test("log").table(), rtol=1e-6)
    assert one.concordance_se == pytest.approx(two.concordance_se)


def test_row_order_units_and_split_rows_do_not_matter(kidney):
    fit = ol.cox(KIDNEY, kidney)
    halves = [
        kidney.assign(start=0, time=kidney["time"] / 2, status=0),
        kidney.eval("start = time / 2"),
    ]
    other = pd.concat(halves).sample(frac=1, random_state=0).eval("age = 1e6 * age + 1e9")
    again = ol.cox(KIDNEY.replace("(time", "(start, time"), other)
    assert_allclose(again.table()["p_value"], fit.table()["p_value"], rtol=1e-6)
    assert again.concordance == pytest.approx(fit.concordance)
    assert_allclose(again.residuals().groupby(level=0).sum(), fit.residuals(), atol=1e-7)


def test_equal_covariates_get_exactly_equal_risks():
    rng = np.random.default_rng(0)
    profiles = pd.DataFrame(rng.normal(size=(23, 11))).add_prefix("x")
    which = rng.integers(23, size=1001)
    data = profiles.iloc[which].assign(time=rng.exponential(size=1001), event=1)
    fit = ol.cox("Surv(time, event) ~ .", data)
    for risk in (fit.linear_predictor(), fit.predict_survival(data, [1]).iloc[:, 0]):
        assert risk.groupby(which).nunique().eq(1).all()
    assert fit.linear_predictor().equals(fit.linear_predictor(data))


def test_predictions_are_empty_past_the_stratums_follow_up(kidney):
    fit = ol.cox("Surv(time, status) ~ age + strata(disease)", kidney)
    last = kidney.groupby("disease")["time"].transform("max")
    table = fit.survival_curves(kidney, [0, 520]).table()
    assert (table.xs(0, level="time") == 1).all().all()
    assert table.xs(520, level="time").isna().all(axis=1).equals(last < 520)


def test_a_stratum_without_events_has_no_hazard():
    data = messy()
    data.loc[data["site"] == 1, "cause"] = 0
    fit = ol.cox(MESSY, data, cluster="id")
    assert (fit.survival_curves(data[data["site"] == 1], [4]).table() == 1).all().all()


@pytest.mark.parametrize("cluster", [None, "id"])
def test_an_infinite_coefficient_is_named(kidney, cluster):
    data = kidney.assign(spared=np.where((kidney["status"] == 0) & (kidney["id"] % 2), "yes", "no"))
    formula = "Surv(time, status) ~ sex + spared"
    with pytest.raises(ol.DataError, match=r"spared\[T.yes\]' is infinite"):
        ol.cox(formula, data, cluster=cluster)
    fit = ol.cox(formula, data, cluster=cluster, allow_infinite=True)
    limit = ol.cox("Surv(time, status) ~ sex", data[data["spared"] == "no"], cluster=cluster)
    assert fit.infinite == ("spared[T.yes]",)
    assert "infinite" in repr(fit)
    assert fit.table()["p_value"].iloc[1] > 0.9
    assert_allclose(fit.table().iloc[0], limit.table().iloc[0], rtol=1e-5)
    assert fit.ph_test("log").p_value == pytest.approx(limit.ph_test("log").p_value, rel=1e-4)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Surv(time, status) ~ sex + I(time < 20)", {}, "time < 20.* is infinite"),
        ("Surv(time, status) ~ sex + early", {}, "'early' cannot be estimated"),
        ("Interval(time, time + 1, status) ~ sex", {}, "exact event times"),
        ("Surv(time, status) ~ sex", {"ties": "exact"}, "efron, breslow"),
        ("Surv(time, status) ~ sex", {"cluster": "id", "robust": False}, "robust"),
    ],
)
def test_refusals(kidney, formula, options, message):
    data = pd.concat([kidney.assign(early=0), kidney[:1].assign(early=1, time=0.5, status=0)])
    with pytest.raises(ol.DataError, match=message):
        ol.cox(formula, data, **options)


@pytest.mark.parametrize("robust", [False, True])
def test_an_outlier_who_was_bound_to_die_first_changes_nothing(kidney, robust):
    data = pd.concat([kidney, kidney[:1].assign(time=1, sex=-650)])
    one, two = (ol.cox("Surv(time, status) ~ sex", d, robust=robust) for d in (kidney, data))
    assert_allclose(*(fit.survival_curves(kidney, [50]).table() for fit in (one, two)), rtol=1e-5)


def test_a_time_as_its_own_covariate_is_no_fit(kidney):
    with pytest.raises((ol.DataError, ol.ConvergenceError)):
        ol.cox("Surv(time + id / 100, status) ~ I(time + id / 100)", kidney)


def test_changing_the_table_afterwards_changes_nothing(kidney):
    data = kidney.astype({"time": float, "age": float})
    fit = ol.cox(KIDNEY, data)
    data.loc[:, ["time", "age"]] = 1.0
    assert repr(fit.ph_test()) == repr(ol.cox(KIDNEY, kidney).ph_test())


@pytest.mark.parametrize("formula", [MESSY, "Surv(time, cause > 0) ~ 1"])
def test_a_saved_model_predicts_the_same_without_its_rows(formula, tmp_path):
    data = messy()
    fit = ol.cox(formula, data, cluster="id")
    ol.save(fit, tmp_path / "cox.json")
    loaded = ol.load(tmp_path / "cox.json")
    assert repr(loaded) == repr(fit)
    assert (
        loaded.survival_curves(data, [2, 6])
        .table()
        .equals(fit.survival_curves(data, [2, 6]).table())
    )
    assert loaded.linear_predictor(data).equals(fit.linear_predictor())
    with pytest.raises(ol.DataError, match="no patient rows"):
        loaded.residuals()


def test_simulated_times_give_back_the_coefficients(kidney):
    fit = ol.cox(KIDNEY, kidney)
    again = ol.cox(KIDNEY.replace("status", "event"), ol.simulate(fit, kidney, n=5000))
    assert (abs(again.coef - fit.coef) < 3.5 * again.se).all()


def test_periods_are_a_fit_to_split_rows():
    data, cuts = messy(120), [3, 6]
    pieces = [
        data.assign(
            start=data["start"].clip(lower=first),
            time=data["time"].clip(upper=last),
            cause=data["cause"] * (data["time"] <= last),
            period=period,
        ).query("start < time")
        for period, (first, last) in enumerate(zip([0, *cuts], [*cuts, 99]))
    ]
    split = ol.cox(MESSY.replace("x + arm", "arm + x:C(period)"), pd.concat(pieces))
    constant = ol.cox(MESSY, data)
    fit = constant.by_period(cuts, ["x"])
    assert list(fit.coef.index) == ["x (up to 3)", "x (3 to 6)", "x (after 6)", "arm[T.b]"]
    assert_allclose(fit.table(), split.table().iloc[[1, 2, 3, 0]], rtol=1e-6)
    ratio = 2 * (fit.loglik - constant.loglik)
    assert fit.change_tests().loc["x", "statistic"] == pytest.approx(ratio, rel=0.1)
    early = split.survival_curves(data.assign(period=0), [2], conf_type="log-log")
    assert_allclose(fit.survival_curves(data, [2]).table(), early.table(), rtol=1e-6)
    later = split.predict_survival(data.assign(period=1), [3, 5]).to_numpy()
    lasted = split.predict_survival(data.assign(period=0), [3]).to_numpy()[:, 0]
    assert_allclose(fit.predict_survival(data, [5])[5], lasted * later[:, 1] / later[:, 0], 1e-6)
    with pytest.raises(ol.DataError, match="no events in the period 'after 50'"):
        constant.by_period([3, 50])
    with pytest.raises(ol.DataError, match="no term 'y'"):
        constant.by_period([3], ["y"])


def test_robust_intervals_by_period_are_the_jackknife(tmp_path):
    data, times = messy(), [3, 4, 7]

    def log_hazard(table):
        fit = ol.cox(MESSY, table, weights="w").by_period([3, 5], "x")
        return np.log(-np.log(fit.predict_survival(data[:3], times)))

    fit = ol.cox(MESSY, data, weights="w", cluster="id").by_period([3, 5], "x")
    curves = fit.survival_curves(data[:3], times)
    se = np.log(np.log(curves.lower) / np.log(curves.estimate)) / 1.959964
    assert_allclose(se, jackknife_se(log_hazard, data), rtol=1e-5)
    loaded = ol.load(ol.save(fit, tmp_path / "periods.json")).survival_curves(data[:3], times)
    assert loaded.table().equals(curves.table())


def test_stepwise_moves_whole_terms_and_asks_only_for_those_kept(kidney, tmp_path):
    formula = "Surv(time, status) ~ age * sex + disease + log(id) + strata(id > 19)"
    fit = ol.stepwise(formula, kidney, include="log(id)")
    assert fit.selected == ["sex", "disease", "log(id)"]
    assert fit.steps["n_params"].tolist() == [1, 2, 5]
    direct, new = ol.cox(fit.formula, kidney), kidney.drop(columns="age")
    assert_allclose(fit.table(), direct.table(), rtol=1e-7)
    loaded = ol.load(ol.save(fit, tmp_path / "stepwise.json"))
    assert_allclose(loaded.predict_survival(new, [50]), direct.predict_survival(new, [50]), 1e-7)
    forced = ol.stepwise(formula, kidney, direction="backward", criterion="p", include=["age:sex"])
    assert {"age", "sex", "age:sex"} <= set(forced.selected)
    assert "Steps" in repr(ol.stepwise("Surv(time, status) ~ age", kidney))


@pytest.mark.parametrize("value", [9999, 999_999])
@pytest.mark.parametrize(("time", "sign"), [(1, 1), (2000, -1)])
def test_an_outlier_that_agrees_with_the_rest_changes_nothing(value, time, sign):
    # Certain to die first, or last, it adds nothing to the partial likelihood.
    lung = ol.datasets.load("lung")[["time", "status", "ph.ecog", "age"]].dropna()
    outlier = pd.DataFrame([[time, 2, sign * value, 60]], columns=lung.columns)
    formula = "Surv(time, status == 2) ~ ph.ecog + age"
    plain, fit = ol.cox(formula, lung), ol.cox(formula, pd.concat([lung, outlier]))
    assert fit.loglik == pytest.approx(plain.loglik, abs=1e-6)
    np.testing.assert_allclose(fit.table(), plain.table(), rtol=1e-4)
    curves = [one.survival_curves(lung[:2], 300).table() for one in (fit, plain)]
    np.testing.assert_allclose(*curves, rtol=1e-4)
