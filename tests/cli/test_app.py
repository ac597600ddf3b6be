"""What every command shares, and the study files."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import outlive as ol
from outlive.studies.file import DEMOS, read_study

KM = ("km", "kidney.csv", "Surv(time, status) ~ sex")
STUDY = 'study = "km"\ndata = "../kidney.csv"\nformula = "Surv(time, status) ~ sex"\n'
EXAMPLES = Path(__file__).parents[2] / "examples"


def study_file(text):
    path = Path("plans/study.toml")
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def test_help_imports_no_heavy_library():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "outlive", "--help"],
        capture_output=True,
        text=True,
    )
    imported = {line.split("|")[-1].strip() for line in ran.stderr.splitlines()}
    assert "predict" in ran.stdout
    assert not imported & {"numpy", "pandas", "pydantic", "matplotlib", "rich"}


def test_json_stands_alone_and_the_report_names_no_folder(outlive, tmp_path):
    paths = "--report", tmp_path / "r.html", "--save", "m.json", "--export", "t.md"
    ran = outlive("km", tmp_path / "kidney.csv", KM[2], "--times", 30, "60,90", "--json", *paths)
    assert json.loads(ran.out)["n"] == 76
    assert list(ol.load("m.json").times) == [30, 60, 90]
    page = Path("r.html").read_text("utf-8")
    assert "outlive km kidney.csv" in page
    assert str(tmp_path) not in page
    assert ran.err.count("Wrote") == 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("km", "absent.csv", KM[2]), "no file at 'absent.csv'"),
        ((*KM[:2], "Surv(time, status) ~ sx"), "Did you mean 'sex'"),
        ((*KM, "--export", "kidney.csv"), "is an input"),
        (("km", "absent.csv", KM[2], "--report", "r.pdf"), "must end in .html"),
        ((*KM, "--dates", "soon"), "day-first"),
        (("run", "absent.toml"), "Cannot read the study file"),
        (("run", "kidney.csv"), "not a study file"),
        (("demo", "cocks"), "no demo called"),
    ],
)
def test_bad_input_exits_2_with_one_message(outlive, words, message):
    ran = outlive(*words)
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert message in ran.err
    assert [path.name for path in Path().iterdir()] == ["kidney.csv"]


def test_a_study_file_gives_what_its_command_gives(outlive):
    path = study_file(STUDY + 'report = "r.html"\nsave = "never.json"\n')
    ran = outlive("run", path, "--json", "--save", "here.json")
    assert json.loads(ran.out) == json.loads(outlive(*KM, "--json").out)
    assert sorted(one.name for one in path.parent.iterdir()) == ["r.html", "study.toml"]
    assert Path("here.json").exists()
    assert "data = &#34;kidney.csv&#34;" in Path("plans/r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STUDY + "sead = 1", "no setting 'sead'. Did you mean 'seed'?"),
        (STUDY + 'seed = "one"', "'seed' is 'one'"),
        (STUDY + "impute = 2000", "'impute' is 2000"),
        (STUDY + r'report = "C:\Users\r.html"', "single quotes"),
        (STUDY + "seed = true", "'seed' is True"),
        (STUDY.replace("km", "kaplan"), "choose from km"),
        (STUDY.replace("formula", "#"), "'formula' is missing"),
        (STUDY + 'scheduler = "cluster"', "on the command line"),
        (STUDY + 'save = "study.toml"', "is an input"),
        (STUDY + 'report = "notes.txt"', "must end in .html"),
        (STUDY.replace("~ sex", "~ open('ran', 'w')"), "open"),
    ],
)
def test_a_wrong_study_file_is_refused(outlive, text, message):
    ran = outlive("run", study_file(text))
    assert ran.status == 2
    assert message in ran.err
    assert not Path("ran").exists()


def test_every_example_is_a_valid_study():
    studies = {path.stem: read_study(path, {})[0] for path in EXAMPLES.glob("*.toml")}
    assert all(studies[name].report for name in DEMOS)


def test_the_demo_keeps_a_study_file_that_was_changed(outlive):
    Path("frailty.toml").write_text("# mine")
    assert outlive("demo", "frailty", "--folder", ".").status == 2
    assert Path("frailty.toml").read_text() == "# mine"


@pytest.mark.slow
def test_the_demo_writes_four_reports(outlive):
    assert outlive("demo").status == 0
    assert {path.stem for path in Path("outlive-demo").glob("*.html")} == {*DEMOS, "score-card"}


def test_words_run_on_after_the_arguments_and_a_code_keeps_its_comma(outlive):
    Path("c.csv").write_text("t;e;x\n1,5;a;0\n2;b;0\n3;a;-9,0\n4;0;1\n5;b;1\n6;a;0\n")
    ran = outlive("km", "c.csv", "Surv(t, e) ~ x", "--causes", "a", "b", "--na", "-9,0", "--json")
    assert json.loads(ran.out)["n"] == 5
    assert outlive("km", "--times", 30, 60, *KM[1:]).status == 0


def test_missing_codes_joined_by_commas_are_split_or_refused(outlive):
    Path("c.csv").write_text("t,e,x\n1,1,0\n2,1,-99\n3,1,-98\n4,0,1\n5,1,1\n6,1,0\n")
    command = "km", "c.csv", "Surv(t, e) ~ x", "--complete-cases", "--json"
    assert json.loads(outlive(*command, "--na", "-99,-98").out)["n"] == 4
    ran = outlive(*command, "--na", "98,99")
    assert ran.status == 2
    assert "--na 98 99 for two" in ran.err
    assert json.loads(outlive(*command, "--na=98,99").out)["n"] == 6


def test_options_before_the_arguments_leave_them_alone(outlive):
    assert outlive("km", "--na", "unknown", *KM[1:]).status == 0
    assert outlive("km", KM[1], "--na", "unknown", KM[2]).status == 0


def test_a_stream_without_unicode_keeps_the_side_of_a_cut_off(tmp_path):
    (tmp_path / "p.csv").write_text("age\n80\n")
    score = ol.PointScore(name="Å", items=[ol.Item(variable="age", op=">=", threshold=55)])
    ol.save(score, tmp_path / "s.json")
    words = sys.executable, "-m", "outlive", "score", "p.csv", "--apply", "s.json"
    narrow = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert b">= 55" in subprocess.run(words, capture_output=True, cwd=tmp_path, env=narrow).stdout
