import numpy as np
import pytest

import outlive as ol

FORMULA = "Surv(time, status) ~ sex + age"


@pytest.fixture(scope="module")
def kidney():
    return ol.datasets.load("kidney")


def test_fits_are_ranked_by_aic_whatever_the_row_order(kidney):
    fits = [
        ol.frailty(FORMULA, kidney, "id", frailty="none"),
        ol.frailty(FORMULA, kidney.sample(frac=1, random_state=0), "id"),
    ]
    table = ol.compare(fits)
    assert list(table.index) == [fits[1].title, fits[0].title]
    np.testing.assert_allclose(table["aic"], [674.376, 681.11], atol=0.01)


def test_other_rows_outcomes_and_entry_rules_are_refused(kidney):
    fit = ol.frailty(FORMULA, kidney, "id")
    late = "Surv(time // 4, time, status) ~ sex"
    # Rows 0 and 13 have one outcome, so only the rows dropped tell the last two fits apart.
    twins = kidney.assign(time=kidney.time.mask(kidney.index == 13, 8), status=1)
    pairs = [
        [fit, ol.frailty(FORMULA, kidney[2:], "id")],
        [fit, ol.frailty("Surv(time / 7, status) ~ sex", kidney, "id")],
        [fit, ol.cox(FORMULA, kidney)],
        [ol.frailty(late, kidney, "id", entry=entry) for entry in ("conditional", "at_risk")],
        [ol.frailty(FORMULA, twins.assign(age=twins.age.drop(row)), "id") for row in (0, 13)],
    ]
    for pair in pairs:
        with pytest.raises(ol.DataError, match="cannot be compared"):
            ol.compare(pair)


def test_the_grid_holds_the_single_fits(kidney):
    ranking = ol.rank_frailty(FORMULA, kidney, "id", baselines=["tpxg", "Weibull"], center=False)
    assert len(ranking.table()) == 10
    alone = ol.frailty(FORMULA, kidney, "id", "tpxg", "gamma", center=False)
    assert ranking.best.loglik == alone.loglik
    assert ranking.best.aic == pytest.approx(672.524, abs=1e-3)


def test_semiparametric_fits_stand_apart(kidney):
    ranking = ol.rank_frailty(
        FORMULA, kidney, "id", baselines=["semiparametric", "weibull"], frailties="gamma"
    )
    assert list(ranking.table()["baseline"]) == ["weibull"]
    assert "Semiparametric fits" in str(ranking)


def test_a_model_without_a_maximum_is_listed(kidney):
    same_time = kidney.assign(time=5, status=1)
    ranking = ol.rank_frailty(
        "Surv(time, status) ~ 1", same_time, baselines=["exponential", "weibull"], frailties="none"
    )
    assert list(ranking.failures) == [("weibull", "none")]
    assert "No fit for baseline weibull" in str(ranking)


def test_any_keys_name_the_fits_and_only_fits_are_taken(kidney):
    fits = ol.rank_frailty(FORMULA, kidney, "id", baselines="weibull", frailties="gamma").fits
    assert list(ol.compare(fits).index) == [("weibull", "gamma")]
    fit = fits["weibull", "gamma"]
    for given in (fit, {"a": 1}):
        with pytest.raises(ol.DataError, match="list of fitted models"):
            ol.compare(given)
    with pytest.raises(ol.DataError, match="takes one fit"):
        ol.anova(fit, fit)
