import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import outlive as ol
from outlive.workflow import prediction
from tests.saved.kinds import FILES, KINDS


@pytest.fixture
def predict(outlive):
    """Predicts a kind's five patients from its kept file."""

    def run(name, *words):
        KINDS[name].patients().to_csv("new.csv", index=False)
        ran = outlive("predict", FILES / f"{name}.json", "new.csv", *words)
        assert ran.status == 0, ran.err
        return (
            pd.read_csv(io.StringIO(ran.out)),
            ol.load(FILES / f"{name}.json"),
            KINDS[name].patients(),
        )

    return run


def test_survival_and_limits_are_the_models_own_in_any_number_of_parts(predict, monkeypatch):
    monkeypatch.setattr(prediction, "_ROWS_AT_ONCE", 2)
    table, model, new = predict("frailty", "--times", 30, 0.5, "--level", 0.9)
    curves = model.survival_curves(new, [30, 0.5], level=0.9)
    assert list(table["row"]) == [1, 2, 3, 4, 5]
    for end, part in [("", curves.estimate), ("_lower", curves.lower), ("_upper", curves.upper)]:
        np.testing.assert_allclose(table[[f"survival_30{end}", f"survival_0.5{end}"]], part)


def test_competing_risks_and_staying_free_add_up_to_one(predict):
    table, model, new = predict("cox_causes", "--times", 2000, "--no-intervals", "--keep", "id")
    assert list(table) == ["id", "risk_cause_1_2000", "risk_cause_2_2000", "event_free_2000"]
    np.testing.assert_allclose(table.iloc[:, 1:].sum(axis=1), 1)
    np.testing.assert_allclose(table[["risk_cause_2_2000"]], model.predict_risk(new, 2000, cause=2))


def test_a_joint_model_predicts_for_a_window_or_a_time(predict):
    within, model, visits = predict("joint_latent", "--landmark", 365, "--window", 730)
    by, *_ = predict("joint_latent", "--landmark", 365, "--times", 1095, "--no-intervals")
    np.testing.assert_allclose(within["risk_within_730"], model.predict_risk(visits, 365, 730))
    np.testing.assert_allclose(by["risk_by_1095"], within["risk_within_730"])
    np.testing.assert_allclose(within["class_1"] + within["class_2"], 1)
    assert list(within["id"]) == [1, 2, 3, 4, 5]


def test_a_score_gives_points_and_its_cards_risks(predict):
    table, built, new = predict("score")
    assert list(table["points"]) == list(built.score.points(new))
    np.testing.assert_allclose(table[["risk_1000", "risk_2000"]], built.predict_risk(new))


def test_a_published_score_is_known_by_name(outlive):
    Path("new.csv").write_text("age,af,hb,creat,diabetes,sex\n80,1,10,2,1,1\n50,0,15,1,0,0\n")
    columns = "--column", "hemoglobin=hb", "--column", "creatinine=creat"
    units = "--unit", "hemoglobin=g/dL", "--unit", "creatinine=mg/dL"
    codes = "--code", "sex:1=male", "--code", "sex:0=female"
    ran = outlive("predict", "ahead", "new.csv", *columns, *units, *codes)
    assert ran.out.split()[1:] == ["1,5", "2,0"], ran.err


@pytest.mark.parametrize(
    ("name", "words", "column"),
    [
        ("frailty", ["--times", 30], "age"),
        ("pooled", ["--times", 30], "age"),
        ("cox_causes", ["--times", 2000], "bili"),
        ("joint_latent", ["--landmark", 365, "--window", 730], "age"),
        ("score", [], "bili"),
    ],
)
def test_a_patient_who_lacks_a_covariate_gets_an_empty_row(outlive, predict, name, words, column):
    whole, _, new = predict(name, *words)
    second = new["id"] == 2 if "--landmark" in words else np.arange(len(new)) == 1
    new.assign(**{column: new[column].mask(second)}).to_csv("new.csv", index=False)
    ran = outlive("predict", FILES / f"{name}.json", "new.csv", *words)
    table = pd.read_csv(io.StringIO(ran.out))
    assert list(table.pop("missing").fillna("")) == ["", column, "", "", ""]
    assert table.iloc[1, 1:].isna().all()
    np.testing.assert_allclose(table.drop(1), whole.drop(1))
    assert f"No prediction for 1 of 5 patients, for lack of {column}" in ran.err


def test_a_file_with_no_complete_patient_is_refused(outlive):
    Path("new.csv").write_text("id,age,sex\n1,,1\n")
    ran = outlive("predict", FILES / "frailty.json", "new.csv", "--times", 30)
    assert (ran.status, ran.out) == (2, "")
    assert "'age'" in ran.err


def test_an_empty_row_that_shifts_the_numbers_is_pointed_out(outlive):
    Path("new.csv").write_text("age,sex\n40,1\n,\n50,2\n")
    words = "predict", FILES / "frailty.json"
    assert "Empty rows" in outlive(*words, "new.csv", "--times", 30).err
    bundled = outlive(*words, "dataset:kidney", "--times", 30)
    assert (len(bundled.out.split()), "Empty rows" in bundled.err) == (77, False)


def test_a_time_past_the_end_of_follow_up_is_explained(outlive):
    ran = outlive("predict", FILES / "cox.json", "kidney.csv", "--times", 30, 9999, "--json")
    assert "For 76 of 76 patients a prediction is empty" in ran.err


def test_a_score_blames_a_missing_sex_and_numbers_patients_as_the_file_does(outlive):
    rows = "80,1,10,2,1,male", "50,0,15,1,0,", "30,0,15,1,0,male", "75,0,15,1,0,female"
    Path("new.csv").write_text("\n".join(["age,af,hemoglobin,creatinine,diabetes,sex", *rows]))
    units = "--unit", "hemoglobin=g/dL", "--unit", "creatinine=mg/dL"
    ran = outlive(
        "score", "new.csv", "--apply", "AHEAD", *units, "--where", "age > 40", "-o", "p.csv"
    )
    assert ran.status == 0, ran.err
    assert Path("p.csv").read_text().split()[1:] == ["1,5,", '2,,"sex"', "4,1,"]


def test_the_three_formats_agree_and_ids_keep_their_zeros(outlive):
    Path("new.csv").write_text("id,age,sex\n007,40,1\n010,60,2\n")
    words = "predict", FILES / "frailty.json", "new.csv", "--times", 30, "--keep", "id"
    for name in ("p.csv", "p.xlsx", "p.json"):
        assert outlive(*words, "--output", name).status == 0
    printed = json.loads(outlive(*words, "--json").out)
    assert printed == json.loads(Path("p.json").read_text())
    expected = pd.DataFrame(printed["predictions"])
    assert list(expected["id"]) == ["007", "010"]
    pd.testing.assert_frame_equal(pd.read_csv("p.csv", dtype={"id": str}), expected)
    pd.testing.assert_frame_equal(
        pd.read_excel("p.xlsx", engine="openpyxl", dtype={"id": str}), expected
    )


@pytest.mark.parametrize(
    ("name", "words", "message"),
    [
        ("aft", ["--times", 30], "'flu'"),
        ("aft", [], "--times"),
        ("aft", ["--times", -1], "negative"),
        ("aft", ["--times", 30, "--landmark", 0], "--landmark does not apply"),
        ("aft", ["--times", 30, "--conditional"], "--conditional does not apply"),
        ("aft", ["--times", 30, "--output", "new.csv"], "is an input"),
        ("frailty", ["--times", 30, "--conditional"], "include_ids"),
        ("joint_shared", ["--times", 30], "--landmark"),
        ("joint_shared", ["--times", 30, "--landmark", 50], "before 50"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(outlive, name, words, message):
    Path("new.csv").write_text("id,age,sex,disease\n1,40,1,flu\n")
    ran = outlive("predict", FILES / f"{name}.json", "new.csv", *words)
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err
