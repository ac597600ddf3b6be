"""Follow-up from dates."""

import numpy as np
import pandas as pd
import pytest

import outlive as ol
from outlive.data.cohort import prepare

START = pd.Series(pd.to_datetime(["2019-12-31", "2020-02-03", "2021-07-04", None]))
END = pd.Series(pd.to_datetime(["2020-03-01", "2020-02-04", "2022-07-04", "2022-01-01"]))
DAYS = [61, 1, 365]


def follow_up(start, end, call="days(start, end)"):
    frame = pd.DataFrame({"start": start, "end": end, "died": 1})
    return prepare(f"Surv({call}, died) ~ 1", frame).outcome.time


@pytest.mark.parametrize(
    "form",
    [
        *["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M"],
        *["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y %H:%M", "%m/%d/%Y %I:%M %p"],
        *["%d %b %Y", "%d%b%Y", "%d%b%Y:%H:%M:%S", "%B %d, %Y", "%d-%b-%Y"],
    ],
)
def test_written_dates(tmp_path, form):
    start, end = START.dt.strftime(form), END.dt.strftime(form)
    assert follow_up(start, end).tolist() == DAYS
    pd.DataFrame({"start": start, "end": end}).to_csv(tmp_path / "a.csv", index=False)
    table = ol.read(tmp_path / "a.csv")
    assert follow_up(table.start, table.end).tolist() == DAYS


def test_units_and_kinds_of_date():
    assert follow_up(START.dt.date, END.dt.tz_localize("UTC")).tolist() == DAYS
    assert follow_up(END - START, 0, "days(start)").tolist() == DAYS
    np.testing.assert_allclose(follow_up(START, END, "years(start, end)") * 365.25, DAYS)
    np.testing.assert_allclose(follow_up(START, END, "months(start, end)") * 30.4375, DAYS)
    assert follow_up(START, END, "days('2020-02-01', end)")[:2].tolist() == [29, 3]


def test_an_ambiguous_column_is_refused_until_the_order_is_given(tmp_path):
    (path := tmp_path / "a.csv").write_text("start,end,died\n01/01/2020,01/02/2020,1\n")
    formula = "Surv(days(start, end), died) ~ 1"
    with pytest.raises(ol.DataError, match=r"'01/02/2020' in column 'end'.*row 2.*--dates"):
        prepare(formula, path)
    for order, days in {"day-first": 31, "month-first": 1}.items():
        assert prepare(formula, ol.read(path, dates=order)).outcome.time == days
        assert prepare(formula.replace("end)", f"end, dates='{order}')"), path).outcome.time == days


def test_a_stated_order_that_the_file_contradicts(tmp_path):
    (path := tmp_path / "a.csv").write_text("start,x\n31/01/2020,1\n")
    with pytest.raises(ol.DataError, match="not a month-first date"):
        ol.read(path, dates="month-first")


@pytest.mark.parametrize(
    ("end", "message"),
    [
        (["2021-02-30"], "not a date"),
        (
            ["31/01/2021", "28/02/2021", "01/31/2021"],
            r"'01/31/2021'.* not a day-first date \(row 2",
        ),
        (["31/01/21"], "two-digit year"),
        ([44300], "write end - start"),
        ([2021], "not a date"),
        (["2021-01-05", "unknown"], r"'unknown'.*row 1"),
        ([*(f"2021-0{k}-03" for k in range(1, 7)), "25/03/2021"], "swapped"),
        (["2019-01-01"], "is negative"),
    ],
)
def test_what_is_not_a_date_is_refused(end, message):
    with pytest.raises(ol.DataError, match=message):
        follow_up("2020-01-01", end)


def test_two_digit_years_are_in_the_past():
    assert follow_up(["01/01/69"], ["01/01/01"], "years(start, end, dates='day-first')") == 32
