import numpy as np
import pandas as pd
import pytest

import outlive as ol
from outlive.scores import AHEAD, HANBAH

UNITS = {"hemoglobin": "g/L", "sodium": "mmol/L", "bun": "mg/dL", "hdl": "mg/dL"}


def patient(**changes):
    usual = {"sex": "male", "age": 60, "af": 0, "hemoglobin": 140, "sodium": 140, "bun": 18}
    return pd.DataFrame([usual | {"hdl": 45} | changes], index=["p7"])


@pytest.mark.parametrize(
    ("changes", "units", "message"),
    [
        ({}, {"bun": None}, "Declare the unit of 'bun'"),
        ({}, {"bun": "mg"}, "cannot be converted"),
        ({"hemoglobin": 13.5}, {}, "implausible for g/L .* row p7"),
        ({}, {"hemoglobin": "g/dL"}, "implausible for g/dL"),
        ({"age": -99}, {}, "implausible for years"),
        ({"sex": 1}, {}, "codes="),
        ({"af": 2}, {}, "holds '2' in row p7"),
        ({"sodium": "<120"}, {}, "has text"),
        ({}, {"agee": "months"}, "neither a column nor a variable"),
    ],
)
def test_doubtful_values_are_refused(changes, units, message):
    with pytest.raises(ol.DataError, match=message):
        HANBAH.points(patient(**changes), UNITS | units)


def test_urea_is_not_its_nitrogen():
    data, columns = patient(bun=50).rename(columns={"bun": "urea"}), {"bun": "urea"}
    with pytest.raises(ol.DataError, match="looks like urea"):
        HANBAH.points(data, UNITS, columns)
    assert HANBAH.points(data, UNITS | {"bun": "mg/dL urea"}, columns).item() == 0


def test_columns_codes_and_spellings():
    data = patient(sex=2, af="Yes", hemoglobin=12.5).rename(columns={"hemoglobin": "Hb"})
    units = UNITS | {"hemoglobin": "g/dl"}
    for sex, total in (("M", 2), ("female", 1)):
        assert HANBAH.points(data, units, {"hemoglobin": "Hb"}, {"sex": {2: sex}}).item() == total


@pytest.mark.parametrize("name", ["sex", "af", "age"])
def test_a_missing_item_gives_a_missing_total(name):
    data = pd.concat([patient(), patient(**{name: None})])
    np.testing.assert_array_equal(HANBAH.points(data, UNITS), [0, np.nan])


def test_single_precision_stays_on_the_threshold():
    score = ol.PointScore(name="s", items=[{"variable": "x", "op": ">", "threshold": 8.6}])
    assert score.points(pd.DataFrame({"x": np.float32([8.6, 8.7])})).tolist() == [0, 1]


def test_card_lists_every_range():
    items = [("<", 36, 2), (">", 38, 1), (">=", 40, 2)]
    score = ol.PointScore(
        name="s",
        items=[ol.Item(variable="temp", op=op, threshold=t, points=p) for op, t, p in items]
        + [ol.Item(variable="site", op="==", threshold="A", points=-1)],
    )
    assert score.table()[["value", "points"]].to_numpy().tolist() == [
        *(["< 36", 2], ["≥ 36 and ≤ 38", 0], ["> 38 and < 40", 1], ["≥ 40", 3]),
        *(["A", -1], ["any other", 0]),
    ]
    assert score.totals == range(-1, 4)
    assert score.points(pd.DataFrame({"temp": [40, 38], "site": ["B", "a"]})).tolist() == [3, -1]


def test_a_published_score_gives_no_risk():
    with pytest.raises(ol.DataError, match="no risk table"):
        AHEAD.predict_risk(patient())


@pytest.mark.parametrize(
    "items",
    [
        [],
        [{"variable": "x"}],
        [{"variable": "x", "op": "=>", "threshold": 1}],
        [{"variable": "x", "op": ">", "threshold": "high"}],
        [{"variable": "x", "op": ">", "threshold": 1, "points": 0.5}],
        [{"variable": "x", "op": ">", "threshold": 1, "unit": unit} for unit in ("g/L", "g/dL")],
    ],
)
def test_unsound_definitions_are_refused(items):
    with pytest.raises(ol.DataError):
        ol.PointScore(name="s", items=items)
