import numpy as np
import pandas as pd
import pytest

import outlive as ol
from outlive.scores.published import PUBLISHED
from tests.reference import cases, reference, shared_csv

OWN_UNITS = {item.variable: item.unit for score in PUBLISHED.values() for item in score.items}


def cohort(source):
    names = {"d": shared_csv(source["data"].removesuffix(".csv")), "np": np}
    exec("\n".join(source["prepare"]), names)
    return names["d"]


@pytest.mark.parametrize("case", cases("scores"))
def test_published_scores(case):
    patient, units = pd.DataFrame([case["patient"]]), OWN_UNITS | case["units"]
    for name, score in PUBLISHED.items():
        total, expected = score.points(patient, units=units).iloc[0], case["expect"][name]
        assert np.isnan(total) if expected is None else total == expected
        if expected is not None:
            earned = score.item_points(patient, units=units).iloc[0]
            assert list(earned.index[earned > 0]) == case["items_met"][name]


def test_published_items():
    for name, stated in reference("scores")["scores"].items():
        score = PUBLISHED[name]
        assert [score.totals[0], score.totals[-1]] == stated["range"]
        assert score.headline()["items"] == [
            {key: item[key] for key in ("variable", "op", "threshold", "points", "unit")}
            for item in stated["items"]
        ]


@pytest.mark.parametrize(
    "case",
    cases("classical", lambda case: case["kind"] in ("horizon_table", "external_validation")),
)
def test_horizon_tables(case):
    other = cohort(case["validation"]) if "validation" in case else None
    found = ol.scores.compare_scores(
        case["formula"], cohort(case), case["models"], case["horizons"], validation=other
    )
    expect, tolerance = case["expect"], case["tolerance"]
    assert found.n == expect["n"]
    assert found.counts.to_dict("list") == {
        "cases": expect["events"],
        "controls": expect["controls"],
    }
    for model, figures in expect["models"].items():
        for key, want in figures.items():
            limits = tolerance["by_key"].get(key, tolerance)
            got = found.coef[model][list(want)] if key == "coef" else found.table().loc[model, key]
            want = pd.DataFrame(want) if key == "coef" else want
            np.testing.assert_allclose(got, want, limits["rel"], limits["abs"], err_msg=key)


@pytest.mark.parametrize("case", cases("classical", lambda case: case.get("start") == "empty"))
def test_stepwise_selection_by_horizon(case):
    formula = case["formula"].replace("~ 1", "~ " + " + ".join(case["candidates"]))
    built = ol.build_score(formula, cohort(case), case["horizons"], "stepwise", bootstrap=0)
    assert built.n == case["expect"]["n"]
    for step in case["expect"]["by_horizon"]:
        column = built.selection[step["horizon"]]
        assert set(column.index[column == 1]) == set(step["selected"])
    most = built.selection.index[built.selection.sum(axis=1) >= 3]
    assert set(built.score.by_variable) == set(most)
    assert {item.points for item in built.score.items} == {1}
