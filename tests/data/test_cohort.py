"""Outcomes, dropped rows, and the messages for bad input."""

import numpy as np
import pandas as pd
import pytest

import outlive as ol
from outlive.data.cohort import prepare

FORMULA = "Surv(time, status) ~ age + disease"


def changed(frame, column, rows, value):
    values = frame[column].astype(object if isinstance(value, str) else float)
    return frame.assign(**{column: values.mask(frame.index.isin(rows), value)})


@pytest.mark.parametrize(
    "codes",
    [(False, True), ("no", "YES"), ("Alive", "dead "), ("FALSE", "true"), ("0", "1"), (0.0, 1.0)],
)
def test_event_codings(kidney, codes):
    coded = kidney.assign(status=[codes[flag] for flag in kidney.status])
    np.testing.assert_array_equal(prepare(FORMULA, coded).outcome.event, kidney.status)


@pytest.mark.parametrize("name", ["lung", "pbcseq"])
def test_codes_that_people_use_both_ways_are_refused(name):
    data = ol.datasets.load(name).rename(columns={"futime": "time"})
    with pytest.raises(ol.DataError, match="status == 2"):
        prepare("Surv(time, status) ~ age", data)
    assert prepare("Surv(time, status == 2) ~ age", data).sample.n_events == sum(data.status == 2)


@pytest.mark.parametrize("event", ["status == 1", "status != 0", "status in [1]", "!(status < 1)"])
def test_a_missing_event_is_dropped_and_not_censored(kidney, event):
    cohort = prepare(f"Surv(time, {event}) ~ age", changed(kidney, "status", [0, 5], np.nan))
    assert cohort.sample.n_dropped == 2
    np.testing.assert_array_equal(cohort.outcome.event, kidney.status.drop([0, 5]))


def test_only_the_columns_in_use_drop_rows():
    lung = ol.datasets.load("lung")
    sample = prepare("Surv(time, status == 2) ~ wt.loss + ph.ecog", lung, cluster="inst").sample
    assert sample.missing == {"wt.loss": 14, "ph.ecog": 1, "inst": 1}
    assert sample.n == len(lung.dropna(subset=["wt.loss", "ph.ecog", "inst"]))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("age", "old", r"'age' should hold numbers but has text \('old'\) in rows 3 and 9"),
        ("age", np.inf, "'age' is infinite or undefined in rows 3 and 9"),
        ("time", -1, "'time' is negative in rows 3 and 9"),
        ("time", np.inf, "'time' is infinite in rows 3 and 9"),
        ("status", "lost", "'status' holds .*'lost'.*rows 3 and 9"),
        ("disease", "", "'disease' is blank"),
    ],
)
def test_bad_cells_are_named(kidney, column, value, message):
    with pytest.raises(ol.DataError, match=message):
        prepare(FORMULA, changed(kidney, column, [3, 9], value))


@pytest.mark.parametrize("form", ["{} y", "<{}", "{},5", "${}"])
def test_measurements_never_become_a_factor(kidney, form):
    with pytest.raises(ol.DataError, match="'age' should hold numbers"):
        prepare(FORMULA, kidney.assign(age=kidney.age.map(form.format)))


def test_bands_and_stages_are_factors(kidney):
    bands = (kidney.age // 5 * 5).map(lambda age: f"{age}-{age + 4}")
    data = kidney.assign(age=bands, disease=np.resize(["1", "2a", "2b", "3"], 76))
    assert all(one.levels for one in prepare(FORMULA, data).design.covariates)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(time, status) ~ agee", "Did you mean 'age'"),
        ("Surv(age, time, status) ~ sex", "'time' is before 'age' in rows 0, 1"),
        ("Surv(time, status == 7) ~ sex", "no events"),
        ("Surv(time, disease == 'PDK') ~ sex", "'PDK' is not among the levels"),
        ("Surv(time, status) ~ I(0 * age + 2)", r"is constant \(2\)"),
        ("Surv(time, status) ~ age + sex + I(age - sex)", "collinear with 'age' and 'sex'"),
        ("Surv(time, status) ~ sex + strata(sex)", "constant within each stratum"),
        ("Surv(time, status) ~ age + frailty(id)", "cluster="),
        ("Surv(time, status) ~ C(disease, contr.sum)", "only treatment contrasts"),
        ("Surv(time, status) ~ log(age, 2, 3)", r"write it as log\(x, base\)"),
        ("Surv(time, status) ~ cut(age, [20, 40, 99])", "outside the breaks"),
        ("time ~ age", "must start with Surv"),
        ("Surv(time, status)", "Cannot read the formula"),
    ],
)
def test_bad_formulas(kidney, formula, message):
    with pytest.raises(ol.DataError, match=message):
        prepare(formula, kidney)


def test_a_single_cluster(kidney):
    with pytest.raises(ol.DataError, match="'id' has a single value"):
        prepare(FORMULA, kidney.assign(id=1), cluster="id")


def test_an_event_at_time_zero(kidney):
    with pytest.raises(ol.DataError, match="event at time 0 in row 2"):
        prepare(FORMULA, changed(kidney, "time", [2], 0)).require_events_after_zero()


@pytest.mark.parametrize("level", ["AN", "PKD"])
def test_a_level_without_events_is_named(kidney, level):
    data = kidney.assign(status=kidney.status.mask(kidney.disease == level, 0))
    with pytest.raises(ol.DataError, match=f"no events where disease is '{level}'"):
        prepare(FORMULA, data).require_events_in_levels()


def test_the_table_is_left_as_it_was(kidney):
    data = changed(kidney, "age", [1], np.nan).set_axis([7] * 76)
    before = data.copy()
    assert prepare("Surv(time, status) ~ . - frail", data, cluster="id").x.shape == (75, 5)
    pd.testing.assert_frame_equal(data, before)


def test_a_composite_event_is_known_if_one_part_settles_it():
    data = pd.DataFrame({"t": [1.0, 2, 3, 4], "a": [1, 0, 0, 1], "b": [np.nan, np.nan, 1, 0]})
    either = prepare("Surv(t, a == 1 | b == 1) ~ 1", data)
    assert (either.rows.tolist(), either.outcome.event.all()) == ([0, 2, 3], True)
    both = prepare("Surv(t, a == 1 & b == 1) ~ 1", data, estimate=False)
    assert (both.rows.tolist(), both.outcome.event.any()) == ([1, 2, 3], False)


@pytest.mark.parametrize(
    "left",
    [
        "Surv(time, event=status)",
        "Surv(event=status, time=time)",
        "Surv(0 * time, time2=time, event=status)",
    ],
)
def test_the_outcome_takes_the_argument_names_of_r(kidney, left):
    outcome = prepare(f"{left} ~ age", kidney).outcome
    assert (outcome.time == kidney.time).all()
    assert (outcome.event == kidney.status).all()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(status, time) ~ age", "event comes last"),
        ("Surv(time, status, type='left') ~ age", "in order"),
        ("Surv(time, status) ~ age + age^2", r"I\(age\^2\)"),
        ("Surv(time, status) ~ factor(sex, labels=c('m', 'f'))", "needs levels="),
        ("Surv(time, status) ~ frail", "reset_index"),
    ],
)
def test_ordinary_slips_are_explained(kidney, formula, message):
    with pytest.raises(ol.DataError, match=message):
        prepare(formula, kidney.set_index("frail"))


def test_labels_name_a_factors_levels_also_for_one_new_patient(kidney):
    cohort = prepare("Surv(time, status) ~ factor(sex, c(2, 1), c('f', 'm'))", kidney)
    assert cohort.design.columns[0].endswith("[T.m]")
    assert (cohort.x[:, 0] == (kidney.sex == 1)).all()
    assert [cohort.design.encode(pd.DataFrame({"sex": [k]})).item() for k in (1, 2)] == [1, 0]


@pytest.mark.parametrize("call", [ol.cox, ol.aft, ol.frailty, ol.impute])
def test_a_cluster_is_given_by_name(kidney, call):
    for cluster in (kidney.id, ["id", "sex"]):
        with pytest.raises(ol.DataError, match="name of one column"):
            call("Surv(time, status) ~ age", kidney, cluster=cluster)
