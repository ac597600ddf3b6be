"""Imputation, Rubin's rules, and the studies' rule for missing values."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import stats

import outlive as ol
from benchmarks.calibration import imputation as simulation
from benchmarks.latent_cohort import MODEL, latent_cohort
from outlive.models.imputation import Imputer
from outlive.numerics.rubin import Rubin, pool_limits
from outlive.results.table import Caution
from outlive.studies.missing import check_missing

FORMULA = "Surv(time, status == 2) ~ age + ecog + log(meal.cal) + ns(wt.loss, df=2)"
COVARIATES = ["ecog", "meal.cal", "wt.loss"]


@pytest.fixture(scope="module")
def lung():
    data = ol.datasets.load("lung")
    ecog = data["ph.ecog"].map({0: "well", 1: "ill", 2: "in bed"}).mask(data.index % 9 == 0)
    return data.assign(ecog=pd.Categorical(ecog))


@pytest.fixture(scope="module")
def tables(lung):
    return ol.impute(FORMULA, lung, m=4)


@pytest.fixture(scope="module")
def fits(tables):
    return [ol.cox(FORMULA, table) for table in tables]


def test_only_missing_covariates_change_and_take_recorded_values(lung, tables):
    for table in tables:
        assert table[COVARIATES].notna().all(axis=None)
        assert all(table[name].isin(lung[name]).all() for name in COVARIATES)
        pd.testing.assert_frame_equal(table.mask(lung.isna()), lung)
        pd.testing.assert_frame_equal(table.drop(columns=COVARIATES), lung.drop(columns=COVARIATES))
    assert not tables[0].equals(tables[1])


def test_the_seed_alone_decides(lung, tables):
    again = ol.impute(FORMULA, lung, m=4, n_jobs=2)
    assert all(one.equals(other) for one, other in zip(tables, again))
    assert not ol.impute(FORMULA, lung, m=1, seed=1)[0].equals(tables[0])


def test_outcomes_are_never_imputed(lung):
    data = lung.assign(
        time=lung.time.mask(lung.index == 0), status=lung.status.mask(lung.index == 1)
    )
    (table,) = ol.impute(FORMULA, data, m=1)
    pd.testing.assert_frame_equal(table[["time", "status"]], data[["time", "status"]])
    assert ol.cox(FORMULA, table).sample.n_dropped == 2


def test_a_resample_learns_from_no_other_row(lung):
    rng = np.random.default_rng(0)
    rows = rng.integers(100, size=228)
    donors = Imputer.learn(FORMULA, lung).donors(rng, rows)
    assert set(donors) == set(COVARIATES)
    assert all(np.isin(positions, rows).all() for positions in donors.values())


def test_a_subject_keeps_one_value():
    visits = ol.datasets.load("pbcseq")
    age = visits.age.mask((visits.id % 4 == 0) | (visits.day > 0))
    formula = "Surv(futime, status == 2) ~ age + chol"
    (table,) = ol.impute(formula, visits.assign(age=age), m=1, subject="id", auxiliary=["platelet"])
    by_subject = table.groupby("id")
    assert (by_subject.age.nunique(dropna=False) == 1).all()
    assert (table.age == visits.age)[visits.id % 4 > 0].all()
    assert table[["age", "chol"]].notna().all(axis=None)
    pd.testing.assert_series_equal(table.platelet, visits.platelet)


@pytest.mark.parametrize(("kept", "message"), [(0, "missing in every row"), (2, "too few")])
def test_a_nearly_empty_column_is_refused(lung, kept, message):
    with pytest.raises(ol.DataError, match=message):
        ol.impute("Surv(time, status == 2) ~ age", lung.assign(age=lung.age[:kept]))


def test_rubins_rules_term_by_term(fits):
    pooled, m = ol.pool(fits), len(fits)
    coef, se = (np.array([getattr(fit, name) for fit in fits]) for name in ("coef", "se"))
    within, between = (se**2).mean(axis=0), coef.var(axis=0, ddof=1)
    total, increase = within + (1 + 1 / m) * between, (1 + 1 / m) * between / within
    complete = 165 - coef.shape[1]
    observed = (complete + 1) / (complete + 3) * complete * within / total
    df = 1 / (1 / ((m - 1) * (1 + 1 / increase) ** 2) + 1 / observed)
    law = stats.t(df, coef.mean(axis=0), np.sqrt(total))
    expected = {
        "hazard_ratio": np.exp(law.median()),
        "se": np.sqrt(total),
        "upper": np.exp(law.ppf(0.975)),
        "p_value": 2 * np.minimum(law.cdf(0), law.sf(0)),
        "df": df,
        "fmi": (increase + 2 / (df + 3)) / (increase + 1),
    }
    np.testing.assert_allclose(pooled.table()[list(expected)], pd.DataFrame(expected), rtol=1e-7)
    assert pooled.joint_test(["log(meal.cal)"])[2] == pytest.approx(expected["p_value"][3])


def test_the_joint_test_holds_its_size():
    rng, m, k = np.random.default_rng(0), 10, 3
    # Half of the information is missing: each set of imputations has its own common error.
    draws = np.sqrt(2) * rng.normal(size=(3000, 1, k)) + rng.normal(size=(3000, m, k))
    p_values = [Rubin(one, np.eye(k), 1e6).joint_test([0, 1, 2])[2] for one in draws]
    assert np.mean(np.array(p_values) < 0.05) == pytest.approx(0.05, abs=0.012)


def test_fits_that_agree_pool_to_themselves(fits, tables):
    same, new = ol.pool([fits[0]] * 3), tables[0].head(3)
    np.testing.assert_allclose(same.se, fits[0].se)
    pd.testing.assert_frame_equal(*(f.survival_curves(new, [200]).table() for f in (same, fits[0])))
    assert np.isinf(pool_limits([np.array([np.inf, 1, np.inf])] * 2, 0.95)[0])


def test_a_loaded_pooled_fit_predicts_the_mean_with_wider_limits(tmp_path, fits, tables):
    ol.save(ol.pool(fits), tmp_path / "model.json")
    pooled, new = ol.load(tmp_path / "model.json"), tables[0].head(3)
    mean = sum(fit.survival_curves(new, [200, 400]).table() for fit in fits) / len(fits)
    found = pooled.survival_curves(new, [200, 400]).table()
    np.testing.assert_allclose(found.estimate, mean.estimate)
    np.testing.assert_allclose(pooled.predict_survival(new, [200, 400]).stack(), mean.estimate)
    assert ((found.lower < mean.lower) & (found.upper > mean.upper)).all()
    assert not hasattr(pooled, "predict_risk")


def test_every_table_gives_a_spline_the_same_knots(lung, tables, fits):
    assert all(fit.design.covariates[3].state == fits[0].design.covariates[3].state for fit in fits)
    rescaled = tables[0].assign(**{"wt.loss": tables[0]["wt.loss"] / 10})
    assert (
        ol.cox(FORMULA, rescaled).design.covariates[3].state != fits[0].design.covariates[3].state
    )
    with pytest.raises(ol.DataError, match="other knots"):
        ol.pool(ol.cox("Surv(time, status == 2) ~ scale(meal.cal)", table) for table in tables)


def test_knots_stay_shared_when_an_extreme_patient_is_dropped(lung):
    data = lung.assign(time=lung.time.mask(lung["wt.loss"] == lung["wt.loss"].max()))
    assert ol.pool(ol.cox(FORMULA, table) for table in ol.impute(FORMULA, data, m=3)).n == 227


def test_unlike_fits_are_refused(tables, fits):
    others = {
        "different models": ol.aft(FORMULA, tables[1]),
        "terms differ": ol.cox(FORMULA + " + sex", tables[1]),
        "strata or clusters": ol.cox(FORMULA + " + strata(sex)", tables[1]),
        "differ in ties": ol.cox(FORMULA, tables[1], ties="breslow"),
        "differ in robust": ol.cox(FORMULA, tables[1], robust=True),
        "pooled again": ol.pool(fits),
        "different rows": ol.cox(FORMULA, tables[1][1:]),
    }
    for message, other in others.items():
        with pytest.raises(ol.DataError, match=message):
            ol.pool([fits[0], other])
    with pytest.raises(ol.DataError, match="two or more"):
        ol.pool(fits[:1])


def test_a_study_stops_above_a_fifth(lung):
    with pytest.raises(ol.DataError, match=r"meal.cal in 47.*--impute.*--complete-cases"):
        check_missing(FORMULA, lung)
    fifth = lung[:100].assign(age=lung.age[20:])
    assert check_missing("Surv(time, status == 2) ~ age", fifth).dropped.sum() == 20


def test_a_study_shows_the_pattern_and_pools(lung):
    complete = len(lung.dropna(subset=COVARIATES))
    kept = check_missing(FORMULA, lung, complete_cases=True)
    assert kept.fit(lambda table: ol.cox(FORMULA, table)).n == complete
    imputed = check_missing(FORMULA, lung, impute=2)
    assert imputed.fit(lambda table: ol.cox(FORMULA, table)).n == 228
    *_, patterns, events = imputed.blocks(6)
    assert patterns.frame.iloc[0].tolist()[:2] == ["nothing", complete]
    assert patterns.frame.rows.sum() == 228
    assert "27.5 events per parameter" in events


@pytest.mark.parametrize(
    ("kind", "n", "repeats"),
    [
        ("skewed", 500, 80),
        *(pytest.param(kind, 2_000, 300, marks=pytest.mark.slow) for kind in simulation.TRUTH),
    ],
)
def test_imputation_removes_the_bias_of_complete_cases(kind, n, repeats):
    found = simulation.study(n, kind, repeats, m=5).swaplevel()
    assert found.bias["imputed"].abs().max() < min(0.1, found.bias["complete cases"].abs().max())
    assert found.coverage["imputed"].min() >= 0.9


def test_a_pooled_summary_keeps_the_scale_and_gives_the_intercept_no_ratio(tables):
    fits = [ol.aft(FORMULA, table) for table in tables]
    *_, ratios, distribution = ol.pool(fits).summary()
    scales, errors = np.array([[fit.scale, fit.scale * fit.log_scale_se] for fit in fits]).T
    total = np.mean(errors**2) + (1 + 1 / 4) * scales.var(ddof=1)
    np.testing.assert_allclose(distribution.frame.loc["scale"], [scales.mean(), np.sqrt(total)])
    expected = ol.pool(fits).table().loc["age"]
    np.testing.assert_allclose(ol.pool(fits).time_ratios().loc["age"], expected[:-2])
    assert "Intercept" in distribution.frame.index.difference(ratios.frame.index)


def test_a_pooled_joint_model_counts_its_subjects_and_gives_hazard_ratios():
    visits = ol.datasets.load("pbcseq").query("id <= 60")
    visits = visits.assign(age=visits.age.mask(visits.id % 4 == 0))
    event = "Surv(futime, status == 2) ~ age"
    model = {"marker": "log(bili) ~ day", "subject": "id", "time": "day", "random": "~ 1"}
    tables = ol.impute(event, visits, m=2, subject="id")
    pooled = ol.pool([ol.joint_shared(event=event, data=table, **model) for table in tables])
    limits = pooled.table().loc["event:age", ["coef", "lower", "upper"]]
    found = pooled.hazard_ratios().iloc[0][["hazard_ratio", "lower", "upper"]]
    np.testing.assert_allclose(found, np.exp(limits))
    assert "60 subjects" in str(pooled)
    assert "Pooled hazard ratios" in str(pooled)
    marker = pooled.marker_curves(tables[0], 500, [600])
    assert marker.estimate.min(axis=None) < 0
    assert (marker.lower < marker.estimate).all(axis=None)
    model["marker"] += " + scale(age)"
    with pytest.raises(ol.DataError, match="another centre"):
        ol.pool([ol.joint_shared(event=event, data=table, **model) for table in tables])


def test_one_chain_gives_successive_imputations(lung):
    imputer, rows = Imputer.learn(FORMULA, lung), np.arange(150)
    first, second = imputer.successive(np.random.default_rng(0), rows, 3, 2)
    for cycles, found in ((3, first), (4, second)):
        expected = imputer.donors(np.random.default_rng(0), rows, cycles)
        assert all(np.array_equal(found[name], expected[name]) for name in COVARIATES)
    assert not np.array_equal(first["meal.cal"], second["meal.cal"])


def test_incomplete_covariates_inform_each_other():
    rng, n = np.random.default_rng(0), 2_000
    level = rng.integers(3, size=n)
    x = np.array([0, 3, -3])[level] + 0.5 * rng.standard_normal(n)
    truth = pd.DataFrame({"x": x, "site": np.array(["a", "b", "c"])[level]})
    data = truth.mask(rng.random((n, 2)) < 0.3).assign(time=rng.exponential(size=n), event=1)
    (table,) = ol.impute("Surv(time, event) ~ x + site", data, m=1)
    assert (table.site == truth.site)[data.site.isna() & data.x.notna()].mean() > 0.95
    assert (table.x - x)[data.x.isna() & data.site.notna()].std() == pytest.approx(0.71, abs=0.1)
    assert table.groupby("site").x.std().max() < 0.7


def test_global_settings_are_neither_read_nor_changed(lung, tables):
    state = np.random.get_state()  # noqa: NPY002
    with sklearn.config_context(transform_output="pandas"):
        assert ol.impute(FORMULA, lung, m=1)[0].equals(tables[0])
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002


@pytest.mark.parametrize("class_hazards", ["proportional", "specific"])
def test_latent_classes_are_pooled_by_their_members(class_hazards):
    data, options = latent_cohort(300, seed=3), MODEL | {"class_hazards": class_hazards}
    fit = ol.joint_latent(data=data, classes=3, starts=6, **options)
    other = fit.renumbered([1, 2, 0])
    np.testing.assert_allclose(other.class_probabilities[3], fit.class_probabilities[1], atol=1e-5)
    pooled = ol.pool([fit, other])
    np.testing.assert_allclose((pooled.coef - fit.coef) / fit.se, 0, atol=1e-3)
    np.testing.assert_allclose(pooled.se, fit.se, rtol=1e-3)
    strangers = ol.joint_latent(data=data.assign(id=-data.id), classes=3, starts=6, **options)
    with pytest.raises(ol.DataError, match="not the same groups"):
        ol.pool([fit, strangers])


def test_pooling_keeps_each_kind_of_caution_once(kidney):
    fit = ol.cox("Surv(time, status) ~ age", kidney)
    said = [["3 rows in 'x1' are odd."], ["12 rows in 'x1' are odd."], ["3 rows in 'x2' are odd."]]
    fits = [replace(fit, cautions=tuple(Caution(text=text) for text in own)) for own in said]
    assert [caution.text for caution in ol.pool(fits).cautions] == [*said[0], *said[2]]
