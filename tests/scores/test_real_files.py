"""What files do to values and names, and cohorts that are not as new to a score as they seem."""

import numpy as np
import pandas as pd
import pytest

import outlive as ol
from outlive.scores import AHEAD

UNITS = {"hemoglobin": "g/L", "creatinine": "umol/L"}
WELL = pd.DataFrame(
    [{"sex": "male", "age": 60, "af": 0, "diabetes": 0, "hemoglobin": 140, "creatinine": 90}]
)


def points(op, threshold, values, variable="x", **reading):
    score = ol.PointScore(name="s", items=[ol.Item(variable=variable, op=op, threshold=threshold)])
    return score.points(pd.DataFrame({variable: values}), **reading).tolist()


@pytest.mark.parametrize(
    ("threshold", "stored"),
    [(1.4, 1.39990234), (3.4, 3.3999023), (36.4, 36.39844), (7.33, 7.329102)],
)
def test_three_byte_values_stay_on_the_threshold(threshold, stored):
    found = [points(op, threshold, [stored]) for op in (">", ">=", "<", "<=")]
    assert found == [[0], [1], [0], [1]]


@pytest.mark.parametrize(
    ("threshold", "below"), [(70, 69.999), (1.4, 1.3999), (1000.1, 1000), (150_000, 149_984)]
)
def test_values_just_below_stay_below(threshold, below):
    assert points(">=", threshold, [below, threshold]) == [0, 1]


def test_a_continuous_variable_is_not_taken_for_storage_noise(simulated):
    frame = simulated(1500)
    frame["age"] += np.random.default_rng(0).uniform(-0.5, 0.5, len(frame))
    built = ol.build_score("Surv(time, status) ~ age", frame, [365], bootstrap=0)
    assert {item.op for item in built.score.items} == {">="}


def test_unlisted_levels_are_read_in_other_spellings():
    assert points("==", "male", ["M", "F"], "sex") == [1, 0]
    assert points("==", "yes", [1, 0]) == [1, 0]
    assert points("==", "IV", ["II"]) == [0]
    assert points("==", "IV", [4, 3], codes={"x": {4: "IV"}}) == [1, 0]


@pytest.mark.parametrize(
    ("level", "values"),
    [("male", [1, 0]), ("yes", ["unknown"]), ("IV", [4, 3]), ("IV", ["class IV", "class I"] * 30)],
)
def test_a_level_spelt_another_way_is_not_scored_as_absent(level, values):
    with pytest.raises(ol.DataError, match="codes="):
        points("==", level, values)


def test_settings_are_found_whatever_their_case():
    data = WELL.assign(age=100, af=1).rename(columns={"age": "Age", "af": "AF"})
    assert AHEAD.points(data, UNITS | {"Age": "months"}, codes={"AF": {1: 0}}).item() == 0


def test_a_columns_own_unit_comes_first():
    data, units = WELL.assign(hb=12.0), UNITS | {"hb": "g/dL"}
    assert AHEAD.points(data, units, {"hemoglobin": "hb"}).item() == 1


@pytest.mark.parametrize("columns", [{"haemoglobin": "hb"}, {"hb": "hemoglobin"}])
def test_a_misnamed_mapping_is_not_ignored(columns):
    with pytest.raises(ol.DataError, match="Did you mean hemoglobin=hb"):
        AHEAD.points(WELL.assign(hb=100), UNITS, columns)


@pytest.mark.parametrize(("name", "code"), [("af", 9), ("creatinine", 999)])
def test_a_code_can_mean_missing(name, code):
    data = pd.concat([WELL, WELL.assign(**{name: code})])
    found = AHEAD.points(data, UNITS, codes={name: {code: None}})
    np.testing.assert_array_equal(found, [0, np.nan])


def test_a_unit_that_cannot_be_converted_to_is_not_ignored():
    assert points(">", 1.4, [1.5], "crea", units={"crea": "mg/dL"}) == [1]
    with pytest.raises(ol.DataError, match="no unit to convert from"):
        points(">", 1.4, [90], "crea", units={"crea": "umol/L"})


def test_spellings_of_a_candidate_are_one_level_and_units_are_asked_for(simulated):
    frame = simulated(400)
    frame.loc[::7, "stage"] = frame["stage"].str.lower()
    formula = "Surv(time, status) ~ stage + bun"
    built = ol.build_score(formula, frame, [365], bootstrap=0, include=["stage", "bun"])
    assert built.score.by_variable["stage"][0].levels == ("I", "II", "III")
    assert "No unit was declared for bun" in built.cautions()[-1].text


def test_its_own_patients_are_no_validation(built, simulated):
    units = {"sodium": "mmol/L", "bun": "mg/dL"}
    again = built.validate(simulated(1500).iloc[::-1], units=units)
    assert "no external validation" in str(again)
    assert not built.validate(simulated(300, seed=1), units=units).own_patients


def test_another_cause_is_pointed_out(simulated):
    frame, formula = simulated(400, competing=True), "Surv(time, status) ~ age"
    built = ol.build_score(formula, frame, [365], bootstrap=0, causes=[1, 2])
    assert not built.validate(frame).cautions
    assert "against cause 2" in built.validate(frame, causes=[2, 1]).cautions[0].text
