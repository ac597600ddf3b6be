"""Untidy text files give the clean file's table, or a message that names the cause."""

import gzip

import numpy as np
import pandas as pd
import pytest

import outlive as ol
from outlive.data.read import read_numbered

CLEAN = """\
id,time,sex,bmi,site
007,1200,Male,21.5,Zürich
008,35,Female,,Genève
019,410,Male,30.25,Zürich
120,7,Male,24.0,Genève
"""
EXPECTED = {
    "id": ["007", "008", "019", "120"],
    "time": [1200, 35, 410, 7],
    "sex": ["Male", "Female", "Male", "Male"],
    "bmi": [21.5, np.nan, 30.25, 24.0],
    "site": ["Zürich", "Genève", "Zürich", "Genève"],
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
UNTIDY = {
    "clean": CLEAN,
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands spaces": EUROPEAN.replace("1200", "1\u00a0200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "separator line": "sep=;\n" + EUROPEAN,
    "title": "Cohort, as of May\n\n" + CLEAN,
    "title in cells": "Cohort;;;;\nRows;4;;;\n;;;;\n" + EUROPEAN,
    "title on two lines": '"Cohort\nof May",,,,\n' + CLEAN,
    "group names": "who,what,what,what,where\n" + CLEAN,
    "units": CLEAN.replace("\n", "\n,days,-,kg/m2,\n", 1),
    "empty rows": CLEAN.replace("\n008", "\n\n,,,,\n  \n008") + ",,,,\n\n",
    "closing note": CLEAN + "\n(4 rows affected)\n",
    "closing note in cells": CLEAN + "Source: the registry,,,,\n",
    "totals": CLEAN + "Total,1652,,75.75,\n",
    "padding": CLEAN.replace(",", " ,  "),
    "padding with a NUL": CLEAN.replace("35,Female", "35,Female\0").replace(
        "Zürich", "Zürich\0", 1
    ),
    "padded quotes": CLEAN.replace(",Male", ', "Male"'),
    "closing separators": CLEAN.replace("\n", ",\n"),
    "closing separators below the header": CLEAN.replace("h\n", "h,\n").replace("ve\n", "ve,\n"),
    "spellings": CLEAN.replace("410,Male", "410,male "),
    "split accent": CLEAN.replace("Zürich", "Zu\u0308rich", 1),
    "NA": CLEAN.replace(",,", ",NA,"),
    "SAS dot": CLEAN.replace(",,", ",.,"),
}


@pytest.fixture
def file(tmp_path):
    def write(text, encoding="utf-8"):
        path = tmp_path / "cohort.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return write


@pytest.mark.parametrize("kind", UNTIDY)
def test_an_untidy_file_gives_the_clean_table(file, kind):
    pd.testing.assert_frame_equal(ol.read(file(UNTIDY[kind])), pd.DataFrame(EXPECTED))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings(file, encoding):
    pd.testing.assert_frame_equal(ol.read(file(EUROPEAN, encoding)), pd.DataFrame(EXPECTED))


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Größe", "cp1252"), ("Créatinine (µmol/L)", "cp1252"), ("años", "cp1252"), ("é", "utf-8")],
)
def test_one_accented_name_among_many_numbers(file, kidney, name, encoding):
    text = kidney.rename(columns={"age": name}).to_csv(index=False)
    assert ol.read(file(text, encoding)).columns[3] == name


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("czas;płeć\n5;mężczyzna\n8;kobieta\n", "cp1250"),
        ("время;пол\n5;мужской\n8;женский\n", "cp1251"),
        ("期間;性別\n5;男性\n8;女性\n", "cp932"),
    ],
)
def test_other_windows_encodings(file, text, encoding):
    assert ol.read(file(text, encoding)).to_csv(sep=";", index=False).split() == text.split()


def test_a_stated_encoding_is_used_and_checked(file):
    path = file("a,b\n1,Łódź\n", "cp1250")
    assert ol.read(path, encoding="cp1250").b[0] == "Łódź"
    with pytest.raises(ol.DataError, match="not text in the utf-8 encoding"):
        ol.read(path, encoding="utf-8")
    with pytest.raises(ol.DataError, match="no encoding called"):
        ol.read(path, encoding="klingon")


def test_an_accent_far_down_the_file_is_read(file):
    assert ol.read(file("a,b\n" + "1,plain\n" * 40_000 + "2,Zoë\n")).b.iloc[-1] == "Zoë"


def test_a_compressed_file(tmp_path):
    (path := tmp_path / "cohort.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    pd.testing.assert_frame_equal(ol.read(path), pd.DataFrame(EXPECTED))


def test_floats_are_read_exactly(file):
    values = np.random.default_rng(0).lognormal(0, 20, 300)
    assert (ol.read(file("x\n" + "\n".join(map(repr, values.tolist())))).x == values).all()


def test_awkward_names_and_levels(file):
    rows = [
        f"{k + 1},{k % 3 > 0},{k * 7 % 5},{k * k % 7},{['None', 'Mild'][k % 2]}" for k in range(20)
    ]
    path = file("\n".join(["T,N,NA,age (y),pain", *rows]))
    fit = ol.cox("Surv(T, N) ~ NA + `age (y)` + pain", path)
    assert fit.n == 20
    assert list(fit.coef.index) == ["NA", "age (y)", "pain[T.None]"]


def test_case_is_kept_where_it_is_the_meaning(file):
    assert ol.read(file("n,gene\n1,AA\n2,Aa\n3,aa\n")).gene.tolist() == ["AA", "Aa", "aa"]


def test_long_ids_stay_distinct(file):
    assert ol.read(file("id,x\n90071992547409931,1\n90071992547409932,2\n")).id.nunique() == 2


def test_a_level_called_total_is_a_patient(file):
    assert len(ol.read(file("surgery,age\nPartial,60\nPartial,71\nTotal,80\n"))) == 3


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1,2\n",
        "a\n1\n2\n",
        "a,b\nx,y\nz,w\n",
        ",a,b\n1,x,2\n2,y,3\n",
        "id,2019,2020\n1,5,6\n2,7,8\n",
        "a,b,c\nx,,\ny,1,2\nz,3,4\n",
        "a,b,c\n1,,\n2,,\n3,,\n",
    ],
)
def test_small_tables_keep_their_first_row_as_names(file, text):
    names, *rows = text.splitlines()
    table = ol.read(file(text))
    assert list(table.columns) == [name or "column_1" for name in names.split(",")]
    assert len(table) == len(rows)


@pytest.mark.parametrize("text", ["a;b\n1.234;5\n450;6\n", 'a,b\n"1,234",5\n450,6\n'])
def test_a_number_with_two_readings_is_refused(file, text):
    with pytest.raises(ol.DataError, match=r"'1.234' in column 'a'.*--decimal"):
        ol.read(file(text))
    assert {ol.read(file(text), decimal=mark).a[0] for mark in ".,"} == {1.234, 1234}


def test_stated_missing_values(file):
    table = ol.read(file("a,b\n-99.0,unknown\n2,x\n"), na=[-99, "unknown"])
    assert table.isna().to_numpy().tolist() == [[True, True], [False, False]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("1,2\n3,4\n", "no column names"),
        ("a,b,c\n1,2,3\n4,5,5,6\n7,8,9\n", "there are 4 in row 3"),
        ("a,b,c\n1,2,3\n7,8,9\n4,5", "there are 2 in row 4"),
        ('a,b,c\n1,2,x\n3,4,"y\n5,6,z\n7,8,w\n', "row 3 is not closed"),
    ],
)
def test_a_broken_file_is_refused(file, text, message):
    with pytest.raises(ol.DataError, match=message):
        ol.read(file(text))


def test_a_path_that_is_no_file(tmp_path):
    with pytest.raises(ol.DataError, match="no file at"):
        ol.read(tmp_path / "absent.csv")
    with pytest.raises(ol.DataError, match="Cannot read"):
        ol.read(tmp_path)


def test_errors_name_the_row_that_a_spreadsheet_shows(file):
    path = file("Title\n\ntime;died;bmi\n5;1;20,5\n\n6;0;about 3\n7;1;22,1\n8;1;23\n")
    assert read_numbered(path).index.tolist() == [4, 6, 7, 8]
    with pytest.raises(ol.DataError, match=r"\('about 3'\) in row 6 of the file"):
        ol.cox("Surv(time, died) ~ bmi", path)


def test_results_from_a_path_line_up_with_the_table(file, kidney):
    path = file("Title\n" + kidney.to_csv(index=False))
    fits = [ol.cox("Surv(time, status) ~ age", data) for data in (path, ol.read(path))]
    pd.testing.assert_series_equal(*(fit.residuals() for fit in fits))


def test_an_input_is_never_overwritten(file, kidney):
    path = file(kidney.to_csv(index=False))
    table = ol.read(path)
    with pytest.raises(ol.DataError, match="input"):
        ol.export(table, path)


def test_a_stage_in_roman_numerals_is_no_genotype(file):
    assert ol.read(file("n,stage\n1,II\n2,ii\n3,II\n4,I\n")).stage.tolist() == [*["II"] * 3, "I"]


def test_garbled_names_point_to_the_encoding(file):
    path = file("t,e,年龄\n1,1,50\n2,1,70\n3,1,60\n", "gbk")
    with pytest.raises(ol.DataError, match="--encoding"):
        ol.cox("Surv(t, e) ~ 年龄", path)
    assert ol.cox("Surv(t, e) ~ 年龄", ol.read(path, encoding="gbk")).n == 3
