"""Curves, the log-rank test and Table 1, beyond the reference's cases."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import outlive as ol

DEATH = "Surv(time, status == 2)"


@pytest.fixture(scope="module")
def lung():
    return ol.datasets.load("lung")


def test_restricted_mean_matches_r(lung):
    # summary(survfit(Surv(time, status == 2) ~ sex, lung), rmean = 700)$table
    curves = ol.kaplan_meier(f"{DEATH} ~ sex", lung)
    means = curves.restricted_mean(700)
    assert list(means.estimate) == pytest.approx([308.69591907, 428.05845435])
    assert list(means.se) == pytest.approx([18.837123428, 26.085514002])
    assert means.difference.iloc[1] == pytest.approx(428.05845435 - 308.69591907)
    assert list(curves.restricted_mean(1000).estimate.isna()) == [False, True]


def test_nothing_is_carried_past_follow_up():
    rows = pd.DataFrame({"t": [1, 2, 3, 1, 2, 3], "e": [1, 1, 0, 1, 0, 1], "g": list("aaabbb")})
    at = ol.kaplan_meier("Surv(t, e) ~ g", rows).at([3, 4]).estimate
    np.testing.assert_allclose(at, [1 / 3, np.nan, 0, 0])


def test_no_events_give_a_flat_curve():
    curves = ol.kaplan_meier("Surv(t, e) ~ 1", pd.DataFrame({"t": [1, 2], "e": 0}))
    assert curves.at([2]).estimate.item() == 1
    assert json.dumps(curves.to_dict(), allow_nan=False)


def test_split_rows_change_nothing(lung):
    early = lung.assign(start=0, stop=lung.time / 2, status=1)
    split = pd.concat([early, lung.assign(start=lung.time / 2, stop=lung.time)]).sample(
        frac=1, random_state=0
    )
    left, times = "Surv(start, stop, status == 2)", [0, 100, 500]
    whole = ol.kaplan_meier(f"{DEATH} ~ sex", lung).at(times)
    pd.testing.assert_frame_equal(ol.kaplan_meier(f"{left} ~ sex", split).at(times), whole)
    # survdiff(Surv(time, status == 2) ~ ph.ecog + strata(sex), lung, rho = 1)
    peto = ol.logrank(f"{left} ~ ph.ecog + strata(sex)", split, rho=1)
    assert peto.statistic == pytest.approx(24.556145346)


def test_a_thin_start_is_pointed_out():
    rows = pd.DataFrame({"entry": [0, 0, *[5] * 20], "exit": [1, 9, *[9] * 20], "e": 1})
    assert "Only 2 at risk" in ol.kaplan_meier("Surv(entry, exit, e) ~ 1", rows).cautions[0].text
    assert not ol.kaplan_meier("Surv(exit, e) ~ 1", rows).cautions


def test_incidences_and_survival_sum_to_one():
    pbc = ol.datasets.load("pbcseq").query("day == 0")
    free = ol.aalen_johansen("Surv(futime, status) ~ sex", pbc, causes=[2, 1]).event_free(
        [900, 3000]
    )
    overall = ol.kaplan_meier("Surv(futime, status > 0) ~ sex", pbc).at([900, 3000])
    np.testing.assert_allclose(free, overall.estimate)


def test_a_group_never_at_risk_costs_no_degree_of_freedom(lung):
    extra = pd.concat([lung, pd.DataFrame({"time": [1], "status": [1], "sex": [3]})])
    test = ol.logrank(f"{DEATH} ~ sex", extra)
    assert (test.df, test.statistic) == (1, pytest.approx(10.3267419549))


@pytest.mark.parametrize(
    ("call", "formula", "message"),
    [
        (ol.logrank, f"{DEATH} ~ 1", "one group"),
        (ol.logrank, f"{DEATH} ~ sex + strata(sex)", "cannot be compared"),
        (ol.kaplan_meier, f"{DEATH} ~ time", "limit is 100"),
        (ol.kaplan_meier, "Surv(time, status) ~ 1", "status == 2"),
        (ol.kaplan_meier, "Interval(time, time + 1) ~ 1", "ol.aft"),
        (ol.describe, "~ agee", "Did you mean 'age'"),
    ],
)
def test_bad_formulas_are_refused(lung, call, formula, message):
    with pytest.raises(ol.DataError, match=message):
        call(formula, lung)


def test_table_one_keeps_rows_with_missing_values(lung):
    table = ol.describe(f"{DEATH} ~ age + sex + meal.cal", lung, tests=True)
    found = table.statistics.set_index(["variable", "level", "group"]).sort_index()
    dead = lung[lung.status == 2]
    assert dict(table.sizes) == {"All": 228, "Censored": 63, "Event": 165}
    assert found.loc[("meal.cal", "", "Event"), "median"] == dead["meal.cal"].median()
    assert found.loc[("meal.cal", "(missing)", "All"), "count"] == 47
    assert found.loc[("sex", "2", "Event"), "percent"] == pytest.approx(100 * 53 / 165)
    counts = pd.crosstab(lung.sex, lung.status)
    assert table.p_values["sex"] == pytest.approx(stats.chi2_contingency(counts, False).pvalue)
    assert "63 (56 to 69)" in str(table)


def test_table_one_lists_no_ids(lung):
    table = ol.describe("~ .", lung.assign(name=[f"patient{k}" for k in range(228)]), by="sex")
    assert "patient1" not in json.dumps(table.to_dict())
    assert "name is left out" in str(table)


def test_incidence_errors_with_delayed_entry_match_r():
    # survfit(Surv(entry, futime, factor(status)) ~ 1, id = id)
    pbc = ol.datasets.load("pbcseq").query("day == 0")
    late = pbc.assign(entry=pbc["futime"] * (pbc["id"] % 3) // 3)
    curves = ol.aalen_johansen("Surv(entry, futime, status) ~ 1", late, causes=[1, 2])
    expected = [0.01449821, 0.01878503, 0.03860221, 0.03517713]
    np.testing.assert_allclose(curves.at([1500, 3000])["se"], expected, rtol=1e-6)
