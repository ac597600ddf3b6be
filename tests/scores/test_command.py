import json
import shlex

import numpy as np
import pandas as pd
import pytest

import outlive as ol
from outlive.cli.app import main

BUILD = "a.csv 'Surv(time, status) ~ .' --horizons 365 1095 --bootstrap 4"
LABS = "--unit hemoglobin=g/dL --unit sodium=mmol/L --unit bun=mg/dL --unit hdl=mg/dL"
HANBAH = f"hf.csv --apply hanbah {LABS} --column sodium=na --code sex:1=male --code sex:2=female"


@pytest.fixture
def score(simulated, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    simulated(500).to_csv("a.csv", index=False)
    simulated(400, seed=1).to_csv("b.csv", index=False)
    rng, failure = np.random.default_rng(0), simulated(400, seed=2)
    failure = failure.rename(columns={"sodium": "na"}).assign(
        sex=np.where(failure.sex == "male", 1, 2),
        af=rng.binomial(1, 0.3, 400),
        hemoglobin=rng.normal(13, 1.5, 400).round(1),
        creatinine=rng.lognormal(0.3, 0.3, 400).round(2),
        hdl=np.where(np.arange(400) < 30, np.nan, rng.uniform(15, 60, 400).round()),
    )
    failure.to_csv("hf.csv", index=False)

    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(["score", *shlex.split(line), "--json"])
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return err if status else json.loads(out)

    return run


def test_build_save_and_apply_again(score, tmp_path):
    files = "--save s.json --card c.html --report r.html -o p.csv"
    found = score(f"{BUILD} --validate b.csv --method stepwise --svm paper --name '<i>$x$' {files}")
    assert (found["n"], found["validation"]["n"], found["svm"]["n"]) == (500, 400, 400)
    report = (tmp_path / "r.html").read_text()
    for part in ("Selection at each horizon", "Cut-offs of age", "decision curve", "&lt;i&gt;$x$"):
        assert part in report
    saved = ol.load("s.json").score
    assert pd.read_csv("p.csv")["points"].tolist() == saved.points("a.csv").tolist()
    again = score("b.csv 'Surv(time, status)' --apply s.json")
    assert again["validation"] == found["validation"]


def test_constraints_reach_the_builder(score):
    rules = "--include bun --include age --cutoff bun=male:20,female:40 --cutoff age=65,75"
    found = score(f"{BUILD} {rules} --exclude sodium --where 'age > 50' --derive 'half=noise / 2'")
    thresholds = {item["variable"]: item["threshold"] for item in found["items"]}
    assert thresholds["bun"] == {"male": 20, "female": 40}
    assert thresholds["age"] in (65, 75)
    assert "sodium" not in thresholds
    assert found["n"] == (pd.read_csv("a.csv").age > 50).sum()
    assert found["comparison"]["reference"] == "Cox, all candidates"


def test_apply_calibrate_and_compare_published_scores(score):
    points = [row["points"] for row in score(HANBAH)["patients"]]
    assert points[:30] == [None] * 30
    assert set(points[30:]) <= set(range(7))
    judged = f"{HANBAH} 'Surv(time, status)' --horizons 365 --unit creatinine=mg/dL"
    found = score(
        f"{judged} --refit --event-label death --save h.json --compare AHEAD --cox 'age + na'"
    )
    assert found["comparison"]["n"] == 370
    assert "Risk of death" in str(ol.load("h.json"))
    alone = score(judged.replace("--apply", "--compare AHEAD --compare"))
    assert [row["model"] for row in alone["measures"]] == ["AHEAD", "HANBAH"]


def test_missing_values_need_a_decision(score):
    data = pd.read_csv("a.csv")
    data.assign(bun=data.bun.mask(data.index < 200)).to_csv("a.csv", index=False)
    assert "bun in 200" in score(BUILD, status=2)
    assert score(f"{BUILD} --complete-cases")["n"] == 300
    assert score(f"{BUILD} --impute 2")["n"] == 500


def test_competing_causes(score, simulated, tmp_path):
    for seed, name in enumerate(["a.csv", "b.csv"]):
        simulated(700, seed, competing=True).to_csv(name, index=False)
    score(f"{BUILD} --horizons 730 --causes 2 1 --validate b.csv --card c.html --report r.html")
    for name in ("c.html", "r.html"):
        assert "Cumulative incidence of cause 2" in (tmp_path / name).read_text()
    assert "Cumulative incidence of cause 1" not in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.csv", "Give one task"),
        (f"{BUILD} --apply AHEAD", "Give one task"),
        ("a.csv 'Surv(time, status) ~ age'", "--horizons"),
        ("hf.csv --apply AHEAD --method stepwise", "Leave out method"),
        ("hf.csv --apply AHEAD-X", "neither a saved score"),
        ("hf.csv --apply AHEAD --code sex:1=male --code sex:2=female", "Declare the unit"),
        (f"{BUILD} -o a.csv", "it is an input"),
        (f"{BUILD} --cutoff age=old", "cutoffs"),
        (f"{BUILD} --unit sodum=mmol/L", "sodum"),
        (f"{BUILD} --where age", "give a condition"),
    ],
)
def test_bad_commands(score, line, message):
    assert message in score(line, status=2)


def test_part_of_the_validation_file_is_not_external(score, tmp_path):
    score(f"{BUILD} --where 'age > 65' --validate a.csv --report r.html")
    report = (tmp_path / "r.html").read_text()
    assert "no external validation" in report
    assert "External validation" not in report


def test_validation_file_in_another_unit(score):
    other = pd.read_csv("b.csv")
    other.assign(urea=other["bun"] / 2.801).drop(columns="bun").to_csv("c.csv")
    build = f"{BUILD} --include bun --cutoff bun=30.5 --unit bun=mg/dL -o p.csv"
    same = score(f"{build} --validate b.csv")
    converted = score(f"{build} --validate c.csv --column bun=urea --unit urea=mmol/L")
    assert converted["validation"] == same["validation"]
