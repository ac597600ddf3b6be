"""Workbooks, Parquet, SPSS, Stata and SAS files, and the bundled cohorts."""

import shutil
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import outlive as ol
from tests.reference import shared_csv

WRITERS = {
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "sav": lambda frame, path: pyreadstat.write_sav(frame, path),
    "dta": lambda frame, path: pyreadstat.write_dta(frame, path),
    "xpt": lambda frame, path: pyreadstat.write_xport(frame, path),
    "sas7bdat": lambda frame, path: pyreadstat.write_sas7bdat(frame, path),
}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_table(tmp_path, kidney, suffix):
    table = kidney.assign(id=kidney.id.map("{:03}".format), frail=kidney.frail.mask(kidney.id == 2))
    table["entry"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(kidney.age, "D")
    untidy = table.assign(disease=table.disease.mask(table.index == 0, "other "))
    WRITERS[suffix](untidy, path := tmp_path / f"cohort.{suffix}")
    pd.testing.assert_frame_equal(ol.read(path).astype({"entry": table.entry.dtype}), table)


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_damaged_file_is_refused(tmp_path, kidney, suffix):
    WRITERS[suffix](kidney, path := tmp_path / f"cohort.{suffix}")
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ol.DataError, match="Cannot read"):
        ol.read(path)


def test_sheets(tmp_path):
    notes = [["About"], ["Version", 2], ["Owner", "the registry"]]
    first = [["Cohort"], [], [None, "t", "x"], [None, 1, 2], [], [None, 3, "4"]]
    path = workbook(tmp_path / "a.xlsx", Notes=notes, Data=first, Later=[["t"], [9]])
    assert ol.read(path).to_dict("list") == {"t": [1, 3], "x": [2, 4]}
    assert ol.read(path, sheet="later").t.tolist() == [9]
    with pytest.raises(ol.DataError, match="no sheet 'Dta', only 'Notes', 'Data' and 'Later'"):
        ol.read(path, sheet="Dta")


def test_a_stored_number_is_never_read_as_thousands(tmp_path):
    rows = [["x", "when"], [1.234, date(2020, 1, 31)], ["2,5", "2020-02-01"]]
    table = ol.read(workbook(tmp_path / "a.xlsx", Data=rows))
    assert table.x.tolist() == [1.234, 2.5]
    assert table.when.dt.day.tolist() == [31, 1]


def test_spss_labels_and_missing_values(tmp_path):
    frame = pd.DataFrame(
        {"arm": [2.0, 1, 9, 2], "age": [50.0, 999, 70, 998], "pain": [0.0, 4, 10, 5]}
    )
    labels = {"arm": {1: "Placebo", 2: "Drug", 9: "Unknown"}, "pain": {0: "None", 10: "Worst"}}
    missing = {"arm": [9], "age": [{"lo": 998, "hi": 999}]}
    path = tmp_path / "a.sav"
    pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges=missing)
    table = ol.read(path)
    assert list(table.arm.cat.categories) == ["Placebo", "Drug"]
    assert table.arm.cat.codes.tolist() == [1, 0, -1, 1]
    np.testing.assert_array_equal(table.age, [50, np.nan, 70, np.nan])
    assert table.pain.tolist() == [0, 4, 10, 5]


def test_stata_labels_and_lettered_missing_values(tmp_path):
    frame = pd.DataFrame({"site": pd.Series([1, 2, "a", 3], dtype=object)})
    labels = {"site": {1: "General", 2: "General", 3: "None", "a": "Refused"}}
    path = tmp_path / "a.dta"
    pyreadstat.write_dta(
        frame, path, variable_value_labels=labels, missing_user_values={"site": ["a"]}
    )
    site = ol.read(path).site
    assert site.dropna().tolist() == ["General (1)", "General (2)", "None"]
    assert site.isna().tolist() == [False, False, True, False]


@pytest.mark.parametrize("catalogue", ["a.sas7bcat", "formats.sas7bcat"])
@pytest.mark.parametrize("spelling", ["ARM.", "arm8."])
def test_sas_labels_and_lettered_missing_values(tmp_path, catalogue, spelling):
    # Written with ReadStat's C library: format ARM has 1 = Placebo, 2 = Drug and 9 = Unknown.
    shutil.copy(Path(__file__).with_name("formats.sas7bcat"), tmp_path / catalogue)
    frame = pd.DataFrame({"arm": [2.0, 1, 9], "age": pd.Series([50, "A", 70], dtype=object)})
    options = {"variable_format": {"arm": spelling}, "missing_user_values": {"age": ["A"]}}
    pyreadstat.write_sas7bdat(frame, path := tmp_path / "a.sas7bdat", **options)
    table = ol.read(path, na="Unknown")
    assert list(table.arm.cat.categories) == ["Placebo", "Drug"]
    assert table.arm.cat.codes.tolist() == [1, 0, -1]
    np.testing.assert_array_equal(table.age, [50, np.nan, 70])


@pytest.mark.parametrize("version", [5, 8])
def test_a_sas_transport_file_counts_dates_from_1960(tmp_path, version):
    frame = pd.DataFrame({"SEEN": [0.0, 21_915, np.nan], "SITE": ["Bern", "", "Bern"]})
    options = {"file_format_version": version, "variable_format": {"SEEN": "DATE9."}}
    pyreadstat.write_xport(frame, path := tmp_path / "a.xpt", **options)
    table = ol.read(path)
    assert table.SEEN.dropna().dt.strftime("%F").tolist() == ["1960-01-01", "2020-01-01"]
    assert table.SITE.isna().tolist() == [False, True, False]


def test_parquet_keeps_its_index_levels_and_decimals(tmp_path):
    columns = {"arm": pd.Categorical(["a", "b"], ["b", "a"]), "x": [Decimal("1.5"), None]}
    pd.DataFrame(columns, pd.Index([7, 9], name="id")).to_parquet(path := tmp_path / "a.parquet")
    table = ol.read(path)
    assert table.id.tolist() == [7, 9]
    assert list(table.arm.cat.categories) == ["b", "a"]
    np.testing.assert_array_equal(table.x, [1.5, np.nan])


@pytest.mark.parametrize("name", ol.datasets.NAMES)
def test_bundled_cohorts_are_those_of_r(name):
    pd.testing.assert_frame_equal(ol.datasets.load(name), shared_csv(name), check_dtype=False)


def test_an_unknown_cohort():
    with pytest.raises(ol.DataError, match="Choose from gbsg, kidney"):
        ol.datasets.load("../kidney")


def test_a_cell_merged_over_visits_holds_for_each(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Data=[["id", "day"], ["A", 0], [None, 30], ["B", 0]])
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("A2:A3")
    book.save(path)
    assert ol.read(path).id.tolist() == ["A", "A", "B"]


def test_a_stray_code_is_a_level_and_a_label_can_mean_missing(tmp_path):
    frame = pd.DataFrame({"sex": [1.0, 2, 9, 2], "age": [50.0, 999, 70, 61]})
    labels = {"sex": {1: "Male", 2: "Female"}, "age": {999: "Unknown"}}
    pyreadstat.write_sav(frame, path := tmp_path / "a.sav", variable_value_labels=labels)
    table = ol.read(path, na="Unknown")
    assert table.sex.tolist() == ["Male", "Female", "9", "Female"]
    assert table.age.isna().tolist() == [False, True, False, False]
