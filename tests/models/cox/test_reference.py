"""Cox fits and stepwise searches against R's survival and MASS."""

import re

import pandas as pd
import pytest

import outlive as ol
from tests.classical import assert_matches, case_data, of_kind


def as_in_r(series):
    return {re.sub(r"\[T\.(.*?)\]", r"\1", name): value for name, value in series.items()}


def observed(case):
    """How to get each of the reference's figures."""
    fit = ol.cox(case["formula"], case_data(case), case["ties"], case["weights"], case["cluster"])
    assert fit.robust == case["robust"]
    new, times = pd.DataFrame(case.get("newdata")), case.get("times")

    def baseline():
        table = fit.baseline_hazard(times)
        by_level = {name.partition("=")[2]: table[name] for name in table}
        return by_level if fit.design.strata else table["cumulative_hazard"]

    def zph(transform):
        table = fit.ph_test(transform).table()
        return {"chisq": table["statistic"], "df": table["df"], "p": table["p_value"]}

    return {
        "n": lambda: fit.n,
        "n_dropped": lambda: fit.sample.n_dropped,
        "events": lambda: fit.sample.n_events,
        "loglik_null": lambda: fit.loglik_null,
        "loglik": lambda: fit.loglik,
        "aic": lambda: fit.aic,
        "coef": lambda: as_in_r(fit.coef),
        "se": lambda: as_in_r(fit.model_se),
        "robust_se": lambda: as_in_r(fit.se),
        "lr_chisq": lambda: fit.tests()["statistic"]["likelihood ratio"],
        "wald_chisq": lambda: fit.tests()["statistic"]["Wald"],
        "score_chisq": lambda: fit.tests()["statistic"]["score"],
        "concordance": lambda: fit.concordance,
        "concordance_se": lambda: fit.concordance_se,
        "baseline_cumhaz": baseline,
        "predicted_survival": lambda: fit.predict_survival(new, times),
        "predicted_se": lambda: fit.survival_se(new, times),
        "predicted_lower": lambda: fit.survival_curves(new, times).lower,
        "predicted_upper": lambda: fit.survival_curves(new, times).upper,
        "martingale_first10": lambda: fit.residuals().iloc[:10],
        "deviance_first10": lambda: fit.residuals("deviance").iloc[:10],
        "schoenfeld_times_first10": lambda: fit.residuals("schoenfeld").index[:10],
        "schoenfeld_first10": lambda: fit.residuals("schoenfeld").iloc[:10],
        "zph": lambda: {name: zph(name) for name in ["km", "rank", "identity", "log"]},
    }


@pytest.mark.parametrize("case", of_kind("cox"))
def test_cox(case):
    figures = observed(case)
    for key, want in case["expect"].items():
        assert_matches(figures[key](), want, case["tolerance"], key)


@pytest.mark.parametrize("case", of_kind("stepwise"))
def test_stepwise(case):
    data, selected = case_data(case), []
    event = re.search(r", (\w+)\)", case["formula"])[1]
    formula = f"Surv(time, {event}) ~ {' + '.join(case['candidates'])}"
    for want in case["expect"]["by_horizon"]:
        within = data["time"] <= want["horizon"]
        cut = data.assign(
            time=data["time"].clip(upper=want["horizon"]), **{event: data[event] * within}
        )
        fit = ol.stepwise(formula, cut, direction=case["direction"], start=case["start"])
        assert fit.n == case["expect"]["n"]
        assert list(fit.steps["step"][1:]) == want["steps"]
        assert fit.selected == want["selected"]
        assert_matches(fit.steps["aic"], want["aic_path"], case["tolerance"], "aic_path")
        assert_matches(fit.aic, want["aic"], case["tolerance"], "aic")
        selected += fit.selected
    counts = {name: selected.count(name) for name in case["candidates"]}
    assert counts == case["expect"]["times_selected"]
