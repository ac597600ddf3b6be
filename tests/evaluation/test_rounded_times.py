"""Follow-up computed as exit minus entry gives the numbers of the times that were meant."""

import numpy as np
import pandas as pd
import pytest

import outlive as ol

ANALYSES = {
    "curve": lambda d: ol.kaplan_meier("Surv(time, event) ~ 1", d).at([0.3, 0.9]),
    "logrank": lambda d: ol.logrank("Surv(time, event) ~ I(x > 0)", d).statistic,
    "cox": lambda d: ol.cox("Surv(time, event) ~ x", d).coef,
    "entry": lambda d: ol.cox("Surv(start, time, event) ~ x", d).coef,
    "concordance": lambda d: ol.concordance(d["time"], d["event"], d["x"]).estimate,
    "auc": lambda d: ol.auc(d["time"], d["event"], d["x"], 0.9)["estimate"],
}
READINGS = {
    "curve": lambda d, t: ol.kaplan_meier("Surv(time, event) ~ 1", d).at(t),
    "cox": lambda d, t: ol.cox("Surv(time, event) ~ x", d).predict_survival(d[:1], t),
    "auc": lambda d, t: ol.auc(d["time"], d["event"], d["x"], t)["estimate"],
    "concordance": lambda d, t: ol.concordance(d["time"], d["event"], d["x"], tau=t).estimate,
}


@pytest.mark.parametrize("analyse", ANALYSES.values(), ids=ANALYSES)
def test_rounding_error_breaks_no_tie(analyse):
    meant, computed = cohorts()
    np.testing.assert_array_equal(analyse(computed), analyse(meant))


@pytest.mark.parametrize("read", READINGS.values(), ids=READINGS)
def test_a_computed_horizon_meets_the_times(read):
    computed = cohorts()[1]
    assert 3 * 0.3 < 0.9
    np.testing.assert_array_equal(read(computed, 3 * 0.3), read(computed, 0.9))


def cohorts():
    rng = np.random.default_rng(0)
    x, age = rng.normal(size=200), rng.uniform(40, 80, 200).round(1)
    steps = np.ceil(rng.exponential(4 * np.exp(-x)))
    times = pd.DataFrame({"start": 0.3 * (steps // 2), "time": 0.3 * steps}).round(1)
    computed = times.add(age, axis=0).round(1).sub(age, axis=0)
    assert computed["time"].nunique() > times["time"].nunique()
    rest = {"x": x, "event": rng.random(200) < 0.6}
    return times.assign(**rest), computed.assign(**rest)
