"""The km study, follow-up questions, and every result of theirs saved, drawn and reported."""

import json

import numpy as np
import pytest
from matplotlib.figure import Figure

import outlive as ol
from outlive.cli.app import main
from outlive.studies.run import run, study_of

DEATH = "Surv(time, status == 2)"


def km_json(capsys, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["km", *arguments, "--json"])
    assert not stopped.value.code
    return json.loads(capsys.readouterr().out)


def test_the_command_tests_within_strata_and_pools_the_curves(capsys, tmp_path):
    page = tmp_path / "km.html"
    options = ["--times", "180", "365", "--describe", "age", "--report", str(page)]
    found = km_json(capsys, "dataset:lung", f"{DEATH} ~ sex + strata(inst)", *options)
    test = ol.logrank(f"{DEATH} ~ sex + strata(inst)", ol.datasets.load("lung"))
    assert found["logrank"]["p_value"] == test.p_value
    assert [row["n"] for row in found["tables"]["median_survival"]] == list(test.groups.n)
    assert len(found["tables"]["survival"]) == 4
    assert all(
        text in page.read_text() for text in ("Number at risk", "1 dropped", "sex=2 (n = 90)")
    )


def test_competing_causes_give_incidence_and_no_survival(capsys):
    found = km_json(capsys, "dataset:pbcseq", "Surv(futime, status) ~ sex", "--causes", "1", "2")
    death = ol.logrank("Surv(futime, status == 2) ~ sex", ol.datasets.load("pbcseq"))
    assert found["logrank"]["2"]["statistic"] == pytest.approx(death.statistic)
    assert "cumulative_incidence" in found["tables"] and "survival" not in found["tables"]


def test_numbers_at_risk_stand_under_the_curves():
    lung = ol.datasets.load("lung")
    ax = ol.plot.survival(ol.kaplan_meier(f"{DEATH} ~ sex", lung), Figure().subplots())
    men = [str(((lung.sex == 1) & (lung.time >= tick)).sum()) for tick in ax.get_xticks()]
    assert [text.get_text() for text in ax.texts][1 : len(men) + 2] == ["sex=1", *men]


def results():
    lung, pbc = ol.datasets.load("lung"), ol.datasets.load("pbcseq").query("day == 0")
    fit = ol.aft(f"{DEATH} ~ ns(age, df=3) + sex", lung)
    scored = lung.time, lung.status == 2, 1 - fit.predict_survival(lung, [365]), 365
    return {
        "km": lambda: ol.kaplan_meier(f"{DEATH} ~ ph.ecog", lung),
        "nelson_aalen": lambda: ol.nelson_aalen(f"{DEATH} ~ 1", lung),
        "incidence": lambda: ol.aalen_johansen("Surv(futime, status) ~ sex", pbc, causes=[1, 2]),
        "logrank": lambda: ol.logrank(f"{DEATH} ~ sex", lung),
        "describe": lambda: ol.describe(f"{DEATH} ~ .", lung, tests=True),
        "concordance": lambda: ol.concordance(*scored[:3], against=lung.age),
        "roc": lambda: ol.roc(*scored),
        "calibration": lambda: ol.calibration(*scored),
        "decision": lambda: ol.decision_curve(*scored),
        "aft": lambda: fit,
        "anova": lambda: ol.anova(fit),
        "curve": lambda: ol.contrast(fit, {"age": np.arange(45, 80)}, {"age": 60}),
        "rows": lambda: ol.contrast(fit, {"age": [50, 70], "sex": 2}, {"age": 60, "sex": 1}),
    }


RESULTS = results()


@pytest.mark.parametrize("name", RESULTS)
def test_results_survive_saving_and_have_a_page(name, tmp_path):
    result = RESULTS[name]()
    loaded = ol.load(ol.save(result, tmp_path / "result.json"))
    assert loaded.to_dict() == result.to_dict()
    page = ol.report(result, tmp_path / "result.html").read_text()
    assert ("<svg" in page) == (name not in ("logrank", "describe", "concordance", "anova"))
    assert ol.export(loaded, tmp_path / "result.md")[0].read_text().count("|") > 6


def test_a_study_answers_follow_up_questions():
    formula = f"{DEATH} ~ ns(age, df=3) * sex + C(ph.ecog)"
    comparison = {"profile": {"sex": 2}, "reference": {"sex": 1, "age": 70}}
    settings = {"data": "dataset:lung", "formula": formula, "anova": True, "contrast": comparison}
    findings, _ = run(study_of("cox", settings | {"effect": ["age", "ph.ecog"]}))
    fit, tables = findings.result, findings.to_dict()["tables"]
    expected = ol.contrast(fit, **comparison).table().hazard_ratio.item()
    assert tables["hazard_ratio_against_age_70_sex_1"][0]["hazard_ratio"] == expected
    assert len(tables["hazard_ratio_against_ph_ecog_1"]) == 3
    assert len(tables["tests_of_terms"]) == 4
    assert "Effect of age" in [figure.title for figure in findings.document.figures]
