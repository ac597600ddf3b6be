import pytest

import outlive as ol
from tests.reference import cases, shared_csv


def fit_case(case):
    formula = case["formula"] + (f" + strata({case['strata']})" if case.get("strata") else "")
    return ol.frailty(
        formula,
        shared_csv(case["data"], case["prepare"]),
        cluster=case["cluster"],
        baseline=case["baseline"],
        frailty=case["frailty"],
        entry=case.get("entry"),
        center=False,
    )


def assert_close(found, expected, absolute=None, relative=None):
    for name, value in (expected or {}).items():
        allowed = absolute[name] if absolute else None
        if value is not None and (allowed or relative):
            assert found[name] == pytest.approx(value, abs=allowed, rel=relative), name


@pytest.mark.parametrize("case", cases("frailty", lambda c: c["baseline"] != "semiparametric"))
def test_matches_the_reference(case):
    fit, expect, tolerance = fit_case(case), case["expect"], case["tolerance"]
    assert (fit.n, fit.sample.n_events) == (case["n_rows"], case["n_events"])
    assert fit.n_params == expect["n_params"]
    scalars = ["loglik", "frailty_parameter", "kendall_tau"]
    found = {name: getattr(fit, name) for name in scalars}
    assert_close(found, {name: expect[name] for name in scalars if name in tolerance}, tolerance)
    assert_close(fit.coef, expect["coef"], tolerance["coef"])
    assert_close(
        fit.baseline_parameters, expect["baseline_parameters"], tolerance["baseline_parameters"]
    )
    errors = {**fit.se, **fit.baseline_se, "v": fit.frailty_parameter_se}
    expected = expect["se"] | expect["baseline_se"] | {"v": expect.get("frailty_parameter_se")}
    assert_close(errors, expected, relative=tolerance["se_relative"])
    frailties = fit.frailties.rename(str)
    assert_close(frailties, expect.get("frailties"), relative=tolerance.get("frailties_relative"))
    assert str(fit).startswith(fit.title)
