"""What every study's outputs may and may not hold."""

import html
import zipfile
from pathlib import Path

import numpy as np
import pytest

import outlive as ol

LABELS = ["$y$", "50%_a", "<b>x", "=1+1"]
FORMULA = "Surv(futime, status == 2) ~ age + arm"
STUDIES = {
    "km": ["Surv(futime, status == 2) ~ arm", "--describe", "age"],
    "cox": [FORMULA, "--cluster", "id", "--anova"],
    "frailty": [FORMULA, "--cluster", "id", "--baseline", "weibull", "--frailty", "gamma"],
    "bayes": [FORMULA, "--cluster", "centre", "--family", "weibull"],
    "score": [FORMULA + " + bili", "--horizons", 2000, "--bootstrap", 3, "--include", "arm"],
    "joint": [
        *("log(bili) ~ day", FORMULA, "--subject", "id", "--time", "day", "--random", "~ 1"),
        *("--classes", 1, "--folds", 0, "--landmarks", 365, "--window", 1500),
    ],
}


def write_cohort(visits: bool) -> None:
    """Every id holds "zq", and the arms' labels mean something to HTML, Excel and LaTeX."""
    table = ol.datasets.load("pbcseq").query("id <= 120")
    table = table.assign(
        id="zq" + table["id"].astype(str),
        centre="zqc" + (table["id"] % 30).astype(str),
        arm=np.array(LABELS)[np.where(table["futime"] < 1500, 2, 0) + table["id"] % 3 % 2],
    )
    table.loc[table["id"].isin(["zq5", "zq6", "zq7", "zq8", "zq9"]), "arm"] = "<b>x"
    table.loc[table["id"] == "zq3", "age"] = np.nan
    (table if visits else table.drop_duplicates("id")).to_csv("cohort.csv", index=False)


def text_of(path: Path) -> str:
    if not zipfile.is_zipfile(path):
        return path.read_text("utf-8")
    with zipfile.ZipFile(path) as parts:
        return "".join(parts.read(name).decode() for name in parts.namelist() if "xml" in name)


@pytest.mark.parametrize("study", STUDIES)
def test_no_output_holds_an_id_and_labels_stay_text(outlive, study):
    write_cohort(visits=study == "joint")
    exports = [word for end in ("docx", "xlsx", "tex") for word in ("--export", f"out/t.{end}")]
    files = ["--report", "out/r.html", "--save", "out/m.json", *exports]
    ran = outlive(study, "cohort.csv", *STUDIES[study], *files, "--json", "--time-unit", "days")
    assert ran.status == 0, ran.err
    texts = {path.name: text_of(path) for path in Path("out").iterdir()}
    assert [name for name, text in (texts | {"": ran.out + ran.err}).items() if "zq" in text] == []
    for name in ("r.html", "t.docx", "t.xlsx"):
        assert "<b>x" not in texts[name]
        assert "<b>x" in html.unescape(texts[name])
    assert "<f>" not in texts["t.xlsx"]
    assert "Times are in days." in texts["r.html"]
    assert study == "score" or "(days)</text>" in texts["r.html"]


def test_strata_that_are_ids_are_not_shown_and_cost_only_the_saved_model(outlive, kidney):
    kidney.assign(id="zq" + kidney["id"].astype(str)).to_csv("pairs.csv", index=False)
    formula = "Surv(time, status) ~ age + strata(id)"
    ran = outlive("cox", "pairs.csv", formula, "--report", "r.html", "--save", "m.json")
    assert (ran.status, Path("m.json").exists()) == (2, False)
    assert "hazard ratio" in ran.out
    assert "zq" not in ran.out + Path("r.html").read_text("utf-8")


def test_an_exact_step_baseline_is_pointed_out_and_can_be_smoothed(outlive):
    words = "cox", "kidney.csv", "Surv(time, status) ~ age", "--save", "m.json"
    assert "--smooth-baseline" in outlive(*words).err
    assert "--smooth-baseline" not in outlive(*words, "--smooth-baseline").err
    assert "smoothed" in str(ol.load("m.json"))
