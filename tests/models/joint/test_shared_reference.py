"""Every mixed and shared case of the reference, with default settings."""

import re

import numpy as np
import pandas as pd
import pytest

import outlive as ol
from tests.reference import cases, shared_csv


def cohort(case):
    frame = shared_csv(case["data"])
    if case["data"] == "paquid":
        frame = frame.query("IST == IST and age <= agedem and age_init < agedem")
        return frame.assign(age65=(frame["age"] - 65) / 10)
    return shared_csv(case["data"], (case["prepare"] or "").replace("; ", "\n"))


def our_name(name, time):
    name = re.sub(r"\[(\w+)\]", r"[T.\1]", name)
    name = re.sub(r"^(var:|cov:Intercept,)slope", rf"\1{time}", name)
    return name.replace(":b0", ":Intercept").replace(":b1", f":{time}")


def check_fit(fit, table, case):
    expect, tolerance = case["expect"], case["tolerance"]
    assert fit.loglik == pytest.approx(expect["loglik"], abs=tolerance["loglik_abs"])
    assert fit.bic == pytest.approx(expect["bic"], abs=2 * tolerance["loglik_abs"])
    counts = expect["n_params"], expect["n_subjects"], expect["n_measurements"]
    assert (fit.n_params, fit.n, fit.n_readings) == counts
    assert len(table) == len(expect["coef"])
    for name, value in expect["coef"].items():
        row, se = table.loc[our_name(name, case["time"])], expect["se"][name]
        assert row["coef"] == pytest.approx(value, abs=tolerance["coef_in_se"] * se), name
        assert row["se"] == pytest.approx(se, rel=tolerance["se_rel"]), name


@pytest.mark.parametrize("case", cases("joint", lambda case: case["kind"] == "lmm"))
def test_mixed(case):
    fit = ol.mixed(case["marker"], cohort(case), subject=case["subject"], random=case["random"])
    table = pd.concat([fit.table().add_prefix("marker:", axis=0), fit.variance_table()])
    check_fit(fit, table, case)


@pytest.mark.parametrize("case", cases("joint", lambda case: case["kind"] == "srem"))
def test_shared(case):
    data, expect, tolerance = cohort(case), case["expect"], case["tolerance"]
    settings = ("marker", "event", "subject", "time", "random", "association", "baseline")
    fit = ol.joint_shared(data=data, **{name: case[name] for name in settings})
    check_fit(fit, fit.table(), case)
    assert not fit.cautions
    for row in expect.get("predictions", []):
        risk = fit.predict_risk(data, row["landmark"], row["horizon"])[row["subject"]]
        assert risk == pytest.approx(row["risk"], abs=tolerance["risk_abs"])
    outcome = fit.visits.outcome
    for row in expect.get("accuracy", []):
        risk = fit.predict_risk(data, row["landmark"], row["horizon"]).to_numpy()
        alive = outcome.time > row["landmark"]
        scored = outcome.time[alive], outcome.event[alive], risk[alive]
        for name, metric in (("auc", ol.auc), ("brier", ol.brier)):
            estimate = np.ravel(metric(*scored, [row["landmark"] + row["horizon"]])["estimate"])[0]
            assert estimate == pytest.approx(row[name], abs=tolerance[f"{name}_abs"])
