"""Tests of terms and contrasts, against refits, predictions and R."""

import numpy as np
import pandas as pd
import pytest

import outlive as ol

DEATH = "Surv(time, status == 2)"
MODELS = {
    "cox": ol.cox,
    "aft": lambda formula, data: ol.aft(formula, data, "weibull"),
    "frailty": lambda formula, data: ol.frailty(formula, data, cluster="inst"),
    "semiparametric": lambda formula, data: ol.frailty(formula, data, "inst", "semiparametric"),
}


@pytest.fixture(scope="module")
def lung():
    return ol.datasets.load("lung").query("`ph.ecog` < 3")


@pytest.fixture(scope="module")
def pbc():
    return ol.datasets.load("pbcseq")


def test_a_factor_is_tested_as_in_r(lung):
    # anova(survreg(... ~ age + sex), survreg(... ~ age + sex + factor(ph.ecog)))
    fit = MODELS["aft"](f"{DEATH} ~ age + sex + C(ph.ecog)", lung)
    tests = ol.anova(fit).table()
    found = tests.loc["C(ph.ecog)", ["df", "likelihood_ratio", "p_value"]]
    assert list(found) == pytest.approx([2, 15.659907079, 0.00039764395463])
    assert tests.wald_p_value["age"] == pytest.approx(fit.table().p_value["age"])


@pytest.mark.parametrize("model", MODELS)
def test_a_term_goes_with_its_interactions(lung, model):
    fit_to, data = MODELS[model], lung.dropna(subset="inst")
    fit = fit_to(f"{DEATH} ~ age * sex", data)
    tests = ol.anova(fit).table()
    without = fit_to(f"{DEATH} ~ age", data)
    row = tests.loc["sex and its interactions"]
    assert row.likelihood_ratio == pytest.approx(2 * (fit.loglik - without.loglik), abs=1e-4)
    recoded = ol.anova(
        fit_to(f"{DEATH} ~ age * sex", data.assign(age=data.age - 60, sex=2 - data.sex))
    )
    np.testing.assert_allclose(recoded.table(), tests, rtol=1e-3)


@pytest.mark.parametrize("spline", ["bs(age, df=3)", "poly(age, 3)"])
def test_departure_from_a_line(lung, spline):
    cubic = ol.cox(f"{DEATH} ~ age + I((age - 60) ** 2) + I((age - 60) ** 3)", lung)
    expected = ol.anova(cubic, [list(cubic.design.terms)[1:]]).table().iloc[0]
    found = ol.anova(ol.cox(f"{DEATH} ~ {spline}", lung)).table().iloc[1]
    assert (found.df, found.wald) == (2, pytest.approx(expected.wald, rel=1e-5))


def test_a_natural_spline_departs_by_its_truncated_power_term(lung):
    def cubed(knot):
        return (lung.age - knot).clip(lower=0) ** 3

    data = lung.assign(bend=cubed(50) - 2 * cubed(60) + cubed(70))
    expected = ol.cox(f"{DEATH} ~ age + bend", data).table().p_value["bend"]
    fit = ol.cox(f"{DEATH} ~ ns(age, knots=[60], lower_bound=50, upper_bound=70)", data)
    assert ol.anova(fit).table().wald_p_value.iloc[1] == pytest.approx(expected, rel=1e-5)


def test_only_wald_where_the_ratio_is_invalid_or_lost(lung, tmp_path):
    robust = ol.cox(f"{DEATH} ~ age + sex", lung, cluster="inst")
    loaded = ol.load(ol.save(ol.aft(f"{DEATH} ~ age + sex", lung), tmp_path / "m.json"))
    for fit in (robust, loaded):
        tests = ol.anova(fit).table()
        assert list(tests.columns) == ["df", "wald", "p_value"]
        assert tests.p_value["sex"] == pytest.approx(fit.table().p_value["sex"])


def test_a_contrast_is_the_ratio_of_predictions(lung):
    formula = f"{DEATH} ~ ns(age, df=3) * C(sex) + wt.loss"
    patients = pd.DataFrame({"age": [75, 55], "sex": [2, 1], "wt.loss": 5})
    profiles = {"age": 75, "sex": 2}, {"age": 55, "sex": 1}
    cox, aft = ol.cox(formula, lung), ol.aft(formula, lung)
    hazards = np.log(cox.predict_survival(patients, [300]).iloc[:, 0])
    assert ol.contrast(cox, *profiles).table().hazard_ratio.item() == pytest.approx(
        hazards[0] / hazards[1]
    )
    medians = aft.predict_median(patients).estimate
    assert ol.contrast(aft, *profiles).table().time_ratio.item() == pytest.approx(
        medians[0] / medians[1]
    )


def test_a_contrast_is_a_coefficient_of_the_recoded_model(lung):
    fit = ol.cox(f"{DEATH} ~ age * sex", lung)
    recoded = ol.cox(f"{DEATH} ~ age * sex", lung.assign(age=lung.age - 70))
    found = ol.contrast(fit, {"sex": 2}, {"sex": 1, "age": 70}).table()
    np.testing.assert_allclose(found.iloc[0], recoded.table().loc["sex"], rtol=1e-5)


@pytest.mark.parametrize(
    ("profile", "reference", "message"),
    [
        ({"age": 70}, {"age": 60}, "depends on 'wt.loss'"),
        ({"agee": 70}, {"age": 60}, "no covariate 'agee'"),
        ({"sex": 2}, {"sex": 1}, "defines strata"),
        ({"age": 70}, {"sex": 1}, "equals the reference"),
        ({"age": [1, 2, 3]}, {"age": [1, 2]}, "one for each"),
        ({"age": None}, {"age": 60}, "none missing"),
    ],
)
def test_unclear_contrasts_are_refused(lung, profile, reference, message):
    fit = ol.cox(f"{DEATH} ~ age * wt.loss + strata(sex)", lung)
    with pytest.raises(ol.DataError, match=message):
        ol.contrast(fit, profile, reference)


def test_pooled_fits_follow_rubins_rules(lung):
    formula = f"{DEATH} ~ sex + meal.cal"
    fit = ol.pool([ol.cox(formula, table) for table in ol.impute(formula, lung, m=4)])
    row = fit.table().loc["meal.cal"]
    found = ol.contrast(fit, {"meal.cal": [1, 0]}, {"meal.cal": 0}).table()
    np.testing.assert_allclose(found.iloc[0], row[found.columns])
    assert list(found.iloc[1][["lower", "upper"]]) == [1, 1]
    assert ol.anova(fit).table().p_value["meal.cal"] == pytest.approx(row.p_value)


def test_causes_and_periods_are_parts(pbc):
    first = pbc.query("day == 0")
    both = ol.cox("Surv(futime, status) ~ age + sex", first, causes=[1, 2])
    death = ol.cox("Surv(futime, status == 2) ~ age + sex", first)
    np.testing.assert_allclose(ol.anova(both).table().loc["cause 2"], ol.anova(death).table())
    older = {"age": 60}, {"age": 50}
    np.testing.assert_allclose(
        ol.contrast(both, *older).effects["cause 2"], ol.contrast(death, *older).table()
    )
    tests = ol.anova(death.by_period([1500], ["age"])).table()
    assert {*tests.index} == {("up to 1500", "age"), ("after 1500", "age"), ("all", "sex")}
    periods = death.by_period([1500], ["age"])
    assert list(ol.contrast(periods, *older).effects) == ["up to 1500", "after 1500"]
    assert list(ol.contrast(periods, {"sex": "m"}, {"sex": "f"}).effects) == [""]


def test_joint_and_mixed_models(pbc):
    data = pbc.assign(years=pbc.day / 365, end=pbc.futime / 365).query("id <= 120")
    marker, layout = "log(bili) ~ years + sex", {"subject": "id", "random": "~ 1"}
    joint = {"event": "Surv(end, status == 2) ~ age + sex", "data": data, "time": "years"}
    fit = ol.joint_shared(marker=marker, **joint, **layout)
    without = ol.joint_shared(marker="log(bili) ~ years", **joint, **layout)
    found = ol.anova(fit, ["sex"]).table().likelihood_ratio["marker", "sex"]
    assert found == pytest.approx(2 * (fit.loglik - without.loglik), abs=1e-3)
    effects = ol.contrast(fit, {"sex": "m"}, {"sex": "f"}).effects
    assert effects["event"].hazard_ratio.item() == pytest.approx(np.exp(fit.coef["event:sex[T.m]"]))
    assert "hazard_ratio" not in effects["marker"]
    mixed = ol.mixed(marker, data, **layout)
    assert ol.anova(mixed).table().wald_p_value["sex"] == pytest.approx(
        mixed.table().p_value["sex[T.m]"]
    )
    latent = ol.joint_latent(marker=marker, **joint, **layout, classes=2, class_specific="~ years")
    assert ol.anova(latent, ["years"]).table().df["marker", "years"] == 2
    slopes = ol.contrast(latent, {"years": 1}, {"years": 0}).effects["marker@class2"]
    assert slopes.coef.item() == pytest.approx(latent.coef["marker:years@class2"])
