"""The Cox study, its command, its pages and its plots."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import outlive as ol
from outlive.cli.app import main
from outlive.studies.cox import CoxStudy

LUNG = "Surv(time, status == 2) ~ age + C(sex) + ph.karno + wt.loss"
PBC = "Surv(futime, status) ~ age + log(bili) + chol"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def lung():
    return ol.datasets.load("lung")


@pytest.fixture(scope="module")
def pbc():
    return ol.datasets.load("pbcseq").groupby("id").head(1)


def analyse(frame, formula, **settings):
    return CoxStudy.checked({"data": "cohort.csv", "formula": formula, **settings}).analyse(frame)


def test_command_prints_reports_and_saves_the_model_by_period(lung, tmp_path, capsys):
    report, saved = tmp_path / "cox.html", tmp_path / "cox.json"
    options = ["--periods", "180", "365", "--varying", "ph.karno", "--json"]
    with pytest.raises(SystemExit) as stop:
        main(["cox", "dataset:lung", LUNG, *options, "--report", str(report), "--save", str(saved)])
    assert not stop.value.code
    found, fit = json.loads(capsys.readouterr().out), ol.cox(LUNG, lung)
    by_period = fit.by_period([180, 365], "ph.karno")
    assert found["coef"] == pytest.approx(by_period.coef.to_dict())
    assert found["tables"]["proportional_hazards"][-1]["p_value"] == pytest.approx(
        fit.ph_test().p_value
    )
    assert any("not look proportional (ph.karno)" in text for text in found["cautions"])
    assert_allclose(
        ol.load(saved).predict_survival(lung[1:3], [400]),
        by_period.predict_survival(lung[1:3], [400]),
    )
    assert all(text in report.read_text() for text in ("Effects over time", "Efron", "<svg"))


def test_causes_with_imputation_are_pooled_and_labelled(pbc):
    found = analyse(pbc, PBC, causes=[1, 2], impute=2, periods=[1500], varying="age")
    titles = [table.title for table in found.document.tables]
    assert found.result.n == len(pbc)
    assert found.result.predict_risk(pbc[:2], [1000], cause=2).shape == (2, 1)
    assert {"Hazard ratios by period, cause 2", "Proportional hazards, cause 1"} <= set(titles)
    assert not any("survival" in figure.title for figure in found.document.figures)
    assert any("Cause 1 has only 9.7 events" in text for text in found.to_dict()["cautions"])


def test_stepwise_and_tests_of_whole_terms(kidney):
    found = analyse(kidney, "Surv(time, status) ~ age + sex + disease", stepwise="backward")
    assert found.result.selected == ["sex", "disease"]
    assert {"Steps", "Tests of terms"} <= {table.title for table in found.document.tables}
    assert "3 candidates" in found.document.methods


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"varying": "age"}, "needs --periods"),
        ({"include": "age"}, "need --stepwise"),
        ({"stepwise": "both", "cluster": "inst"}, "cannot go with --cluster"),
        ({"weights": "meal.cal"}, "--complete-cases"),
    ],
)
def test_refusals(lung, settings, message):
    with pytest.raises(ol.DataError, match=message):
        analyse(lung, LUNG, **settings)


def test_loaded_models_can_be_reported_and_exported(lung, pbc, tmp_path):
    fits = {
        "Predicted survival": ol.cox("Surv(time, status == 2) ~ strata(sex)", lung),
        "Predicted cumulative incidence": ol.cox(PBC, pbc, causes=[1, 2]),
        "Tests of a change": ol.cox(LUNG, lung).by_period([200]),
    }
    for expected, fit in fits.items():
        loaded = ol.load(ol.save(fit, tmp_path / "model.json"))
        assert expected in ol.report(loaded, tmp_path / "page.html").read_text()
    ol.export(loaded, tmp_path / "tables.tex")
    assert "after 200" in (tmp_path / "tables.tex").read_text()


def test_schoenfeld_trend_follows_an_effect_that_fades():
    rng = np.random.default_rng(0)
    arm = rng.integers(0, 2, 4000)
    early, later = rng.exponential(size=(2, 4000))
    early = early / np.exp(0.5 * arm)
    data = {"arm": arm, "time": np.where(early < 0.5, early, 0.5 + later), "event": 1}
    fit = ol.cox("Surv(time, event) ~ arm", pd.DataFrame(data))
    trend = ol.plot.schoenfeld(fit).lines[-1].get_ydata()
    assert_allclose([trend[10], trend[-12]], [0.5, 0], atol=0.2)
    assert fit.ph_test().p_value < 1e-6


def test_curves_are_the_predictions(lung, pbc):
    fit = ol.cox("Surv(time, status == 2) ~ age + strata(sex)", lung)
    times, drawn = ol.plot.survival(fit).lines[1].get_data()
    average = lung[:1].assign(age=lung["age"].mean(), sex=2)
    assert_allclose(drawn, fit.predict_survival(average, times).iloc[0])
    fit = ol.cox(PBC, pbc, causes=[1, 2])
    times, drawn = ol.plot.incidence(fit, new=pbc[:1], cause=2).lines[0].get_data()
    assert_allclose(drawn, fit.predict_risk(pbc[:1], times, 2).iloc[0])
    with pytest.raises(ol.DataError, match="for_cause"):
        ol.plot.schoenfeld(fit)


def test_residuals_against_a_column_skip_the_dropped_rows(lung):
    fit = ol.cox(LUNG, lung)
    dots = ol.plot.cox_residuals(fit, kind="martingale", against=lung["age"]).collections[0]
    assert_allclose(dots.get_offsets().T, [lung["age"][fit.residuals().index], fit.residuals()])
    assert ol.plot.cox_snell(fit).lines
