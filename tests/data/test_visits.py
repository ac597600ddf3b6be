"""Visits in any layout become the same arrays, and faults are named by subject."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.joint_cohort import MODEL, joint_cohort
from outlive import DataError
from outlive.data.visits import prepare_visits, read_visits

BY_SUBJECT = ["arm", "age", "time", "event"]


@pytest.fixture
def data():
    return joint_cohort(60)


def prepared(data, **changes):
    return prepare_visits(data=data, **MODEL | changes)


def assert_same(one, other):
    for name in ("owner", "when", "y", "x", "z", "w", "events"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name), name)
    assert one.sample.fingerprint == other.sample.fingerprint


def test_row_order_and_text_ids_change_nothing(data):
    shuffled = data.sample(frac=1, random_state=0).assign(id=lambda d: d["id"].map("p{:03}".format))
    visits = prepared(shuffled)
    assert_same(visits, prepared(data))
    pd.testing.assert_series_equal(visits.by_row(visits.y), shuffled["y"], check_names=False)


def test_two_tables_are_one_even_if_one_holds_its_ids_as_text(data):
    subjects = data.groupby("id", as_index=False)[BY_SUBJECT].first().iloc[::-1]
    visits = data[["id", "t", "y"]].astype({"id": str})
    assert_same(prepared(visits, subjects=subjects), prepared(data))


def test_a_baseline_value_need_be_on_one_visit_only(data):
    sparse = data.copy()
    sparse.loc[data.duplicated("id"), BY_SUBJECT] = np.nan
    assert_same(prepared(sparse), prepared(data))


def test_a_subject_without_readings_stays_and_one_without_a_covariate_goes(data):
    gaps = data.assign(y=data["y"].mask(data["id"] == 3), age=data["age"].mask(data["id"] == 5))
    visits = prepared(gaps)
    assert (3 in visits.ids, 5 in visits.ids) == (True, False)
    assert len(visits.y) == (~data["id"].isin([3, 5])).sum()
    assert (visits.sample.n, visits.sample.missing) == (59, {"age": 1})
    assert visits.layout.n_skipped == (data["id"] == 3).sum()
    assert_same(read_visits(visits.layout, (), gaps), visits)


def test_take_repeats_subjects_and_until_keeps_the_landmark(data):
    visits = prepared(data)
    some = visits.take(np.array([7, 2, 7]))
    expected = np.concatenate([data.loc[data["id"] == one, "y"] for one in (7, 2, 7)])
    np.testing.assert_array_equal(some.y, expected)
    assert some.sample.n == 3
    assert len(visits.until(2).y) == (data["t"] <= 2).sum()


def test_designs_between_visits_follow_the_event_clock(data):
    data["decade"] = (data["t"] - 2) / 10
    visits = prepared(data, marker="y ~ I(decade**2) * arm", time="decade", visit_time="t")
    times = np.array([0.5, 4.0])
    arm, square = visits.w[:, :1], ((times - 2) / 10) ** 2
    np.testing.assert_allclose(visits.designs_at(times)[0][..., 3], arm * square, atol=1e-12)
    slopes = visits.slopes_at(times)[0][..., 3]
    np.testing.assert_allclose(slopes, arm * (times - 2) / 50, atol=1e-9)


def test_readings_before_every_entry_are_not_on_the_event_clock(data):
    aged = data.assign(entry=70.0, time=70 + data["time"])
    visits = prepared(aged, event="Surv(entry, time, event) ~ arm")
    with pytest.raises(DataError, match="visit_time="):
        visits.until(72)


def test_a_file_is_blamed_by_its_own_rows(data, tmp_path):
    data.to_csv(tmp_path / "good.csv", index=False)
    visits = prepared(tmp_path / "good.csv")
    assert visits.by_row(visits.y).index.equals(data.index)
    data.assign(y=data["y"].mask(data.index == 0, 0)).to_csv(tmp_path / "bad.csv", index=False)
    with pytest.raises(DataError, match="row 2 of the file"):
        prepared(tmp_path / "bad.csv", marker="log(abs(y)) ~ t")


def of_subject_four(name, value, visit=slice(None)):
    def spoil(data):
        data.loc[data.index[data["id"] == 4][visit], name] = value
        return data

    return spoil


@pytest.mark.parametrize(
    ("spoil", "changes", "message"),
    [
        (of_subject_four("t", 99.0, slice(1)), {}, "after the event.*subject 4\\."),
        (of_subject_four("age", 99.0, slice(1)), {}, "'age' changes.*subject 4\\."),
        (of_subject_four("time", 99.0, slice(1)), {}, "'time' changes.*subject 4\\."),
        (of_subject_four("time", -1.0), {}, "negative in subject 4\\."),
        (of_subject_four("y", np.inf), {}, "'y' is infinite"),
        (lambda d: d.assign(id=d["id"].mask(d.index == 2)), {}, "'id' is missing in row 2"),
        (lambda d: d.drop_duplicates("id"), {}, "more than one reading"),
        (lambda d: d.assign(y=1.0), {}, "'y' is constant"),
        (lambda d: d.assign(y=np.nan), {}, "No visit has a reading"),
        (lambda d: d.assign(event=d["event"] * d["arm"]), {}, "no events where arm is 0"),
        (lambda d: d.iloc[:0], {}, "no rows"),
        (None, {"marker": "~ t"}, "marker on the left"),
        (None, {"marker": "y ~ t + I(2 * t)"}, "collinear"),
        (None, {"marker": "y ~ ."}, "dot"),
        (None, {"event": "Surv(time, event) ~ strata(arm)"}, "strata"),
        (None, {"event": "Interval(time, time, event) ~ 1"}, "takes Surv"),
        (None, {"random": "y ~ t"}, "nothing before its tilde"),
        (None, {"random": "~ poly(I(t + age), 10)"}, "limit is 10"),
        (None, {"time": "when"}, "no column 'when'"),
    ],
)
def test_faults_are_named(data, spoil, changes, message):
    with pytest.raises(DataError, match=message):
        prepared(spoil(data) if spoil else data, **changes)


def test_faults_of_the_second_table_are_named(data):
    subjects = data.groupby("id", as_index=False)[BY_SUBJECT].first()
    faults = {
        "no row in the table of subjects, for subject 0": subjects.iloc[1:],
        "more than one row for subject 0": pd.concat([subjects, subjects.iloc[:1]]),
        "'age' differs": subjects.assign(age=subjects["age"] + 1),
    }
    for message, table in faults.items():
        with pytest.raises(DataError, match=message):
            prepared(data, subjects=table)
