import json

import numpy as np
import pandas as pd
import pytest

import outlive as ol
from outlive.workflow import storage
from outlive.workflow.codec import Encoder, decode

FORMULA = "Surv(time, status) ~ age + disease"


def round_trip(value):
    text = json.dumps(Encoder(False)(value), allow_nan=False)
    return json.loads(text, object_hook=decode)


@pytest.fixture
def saved(kidney, tmp_path):
    return ol.save(ol.aft(FORMULA, kidney), tmp_path / "model.json")


def rewrite(path, change, sign=False):
    content = json.loads(path.read_text())
    change(content)
    if sign:
        content["sha256"] = storage._checksum(storage._canonical(content["model"]))
    path.write_text(json.dumps(content, indent=3))


def test_plain_values_keep_their_types_and_order():
    value = {"z": (1, 2.0, None), 3: [True, "∞"], ("a", 1): {"$": np.inf}, "a": 0.1 + 0.2}
    assert repr(round_trip(value)) == repr(value)


@pytest.mark.parametrize(
    "array",
    [
        np.array([[np.nan, -np.inf], [1e-310, 1 / 3]]),
        np.empty((0, 3)),
        np.arange(3) > 1,
        np.array(["a"]),
    ],
)
def test_arrays_come_back_exactly(array):
    np.testing.assert_array_equal(round_trip(array), array, strict=True)


def test_tables_come_back_exactly():
    index = pd.MultiIndex.from_tuples([("a", 1.0), ("b", 2.0)], names=["group", "time"])
    table = pd.DataFrame({"x": [1.5, np.nan], "n": [1, 2], 365: ["007", "NA"]}, index)
    pd.testing.assert_frame_equal(round_trip(table), table)
    pd.testing.assert_series_equal(round_trip(table["x"]), table["x"])


def test_ids_are_kept_only_when_asked_for(kidney, tmp_path):
    kidney["id"] = "patient-" + kidney["id"].astype(str)
    fit = ol.frailty(FORMULA, kidney, cluster="id")
    assert "patient-" not in ol.save(fit, tmp_path / "shared.json").read_text()
    with pytest.raises(ol.DataError, match="include_ids"):
        ol.load(tmp_path / "shared.json").predict_survival(kidney, [30], conditional=True)
    own = ol.load(ol.save(fit, tmp_path / "own.json", include_ids=True))
    pd.testing.assert_series_equal(own.frailties, fit.frailties)


def test_the_file_does_not_grow_with_the_cohort(kidney, saved, tmp_path):
    large = ol.save(ol.aft(FORMULA, pd.concat([kidney] * 50)), tmp_path / "large.json")
    assert large.stat().st_size < 1.1 * saved.stat().st_size


@pytest.mark.parametrize(
    "term",
    [
        *(f"{name}(age)" for name in ["log", "log2", "log10", "log1p", "sqrt", "center", "scale"]),
        *(f"{name}(age / 7)" for name in ["exp", "abs", "floor", "ceil", "round"]),
        *(f"I(age / {name}(age))" for name in ["mean", "median", "sd", "std", "min", "max"]),
        *(f"{name}(age, 3)" for name in ["poly", "ns", "cr", "bs"]),
        *(f"{name}(age, 40)" for name in ["minimum", "maximum", "pmin", "pmax"]),
        *(f"{name}(sex)" for name in ["C", "factor", "as.factor"]),
        *(f"{name}(seen, left)" for name in ["days", "months", "years"]),
        "clip(age, 20, 50)",
        "ifelse(age > 40, age, 0)",
        "ns(age, knots=c(30, 50))",
        "relevel(disease, 'PKD')",
        "C(disease, Treatment('GN')) * age",
    ],
)
def test_formula_functions_remember_the_cohort(kidney, tmp_path, term):
    kidney["seen"] = pd.Timestamp("2020-01-01")
    kidney["left"] = kidney["seen"] + pd.to_timedelta(kidney["age"], "D")
    fit = ol.aft(f"Surv(time, status) ~ {term}", kidney)
    loaded = ol.load(ol.save(fit, tmp_path / "model.json"))
    within = fit.predict_survival(kidney, [60]).iloc[[7]]
    pd.testing.assert_frame_equal(
        loaded.predict_survival(kidney.iloc[[7]], [60]), within, rtol=1e-12
    )


def test_laying_the_json_out_anew_does_no_harm(saved):
    before = repr(ol.load(saved))
    rewrite(saved, lambda content: None)
    assert repr(ol.load(saved)) == before


def test_a_class_may_move_to_another_module(saved):
    assert storage._import_classes({"AftFit": "outlive.gone", "Nothing": "os"}) == ["Nothing"]


@pytest.mark.parametrize(
    ("change", "sign", "message"),
    [
        (lambda c: c.update(format_version=2), False, "newer outlive"),
        (lambda c: c.update(format_version="1"), False, "damaged"),
        (lambda c: c.pop("format"), False, "not an outlive model"),
        (lambda c: c.pop("model"), False, "damaged"),
        (lambda c: c["model"]["coef"]["values"]["values"].reverse(), False, "checksum"),
        (lambda c: c["model"].pop("coef"), True, "damaged"),
        (lambda c: c["model"].update({"$": "Popen"}), True, "damaged"),
        (lambda c: c.update(model=[1]), True, "no result"),
    ],
)
def test_a_changed_file_is_refused(saved, change, sign, message):
    rewrite(saved, change, sign)
    with pytest.raises(ol.DataError, match=message):
        ol.load(saved)


@pytest.mark.parametrize(("keep", "message"), [(0, "not an outlive"), (500, "cut short")])
def test_a_file_cut_short_is_refused(saved, keep, message):
    saved.write_bytes(saved.read_bytes()[:keep])
    with pytest.raises(ol.DataError, match=message):
        ol.load(saved)


def test_code_in_a_models_formula_is_not_run(saved, kidney, tmp_path):
    def plant(content):
        covariate = content["model"]["design"]["covariates"]["items"][0]
        covariate["expression"] = f"open({str(tmp_path / 'ran')!r}, 'w')"

    rewrite(saved, plant, sign=True)
    with pytest.raises(ol.DataError):
        ol.load(saved).predict_survival(kidney, [30])
    assert not (tmp_path / "ran").exists()


def test_what_cannot_be_saved_says_so_and_leaves_no_file(kidney, tmp_path):
    own = ol.CustomBaseline(
        log_h=lambda t, rate: np.log(rate) + 0 * t,
        H=lambda t, rate: rate * t,
        kinds={"rate": "rate"},
    )
    for result in (kidney, ol.frailty(FORMULA, kidney, cluster="id", baseline=own)):
        with pytest.raises(ol.DataError, match=r"ol\.export|never code"):
            ol.save(result, tmp_path / "model.json")
    assert not list(tmp_path.iterdir())
