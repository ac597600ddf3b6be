"""The joint study and its command, on simulated cohorts."""

import json

import pytest

import outlive as ol
from benchmarks.latent_cohort import MODEL, latent_cohort
from outlive.cli.app import main
from outlive.studies.run import run, study_of

QUICK = MODEL | {"classes": 2, "starts": 4, "folds": 0}


@pytest.fixture
def data():
    cohort = latent_cohort(150)
    return cohort.assign(id="secret" + cohort["id"].astype(str))


def findings_of(data, folder, **settings):
    data.to_csv(folder / "visits.csv", index=False)
    return run(study_of("joint", QUICK | {"data": "visits.csv"} | settings, folder))[0]


def test_the_command_reports_and_saves_without_ids(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data.to_csv("visits.csv", index=False)
    options = "--subject id --time t --classes 2 --starts 4 --folds 2 --landmarks 1 2 --window 3"
    outputs = "--report r.html --save m.json --model latent --json"
    with pytest.raises(SystemExit) as ended:
        main(
            [
                "joint",
                "visits.csv",
                MODEL["marker"],
                MODEL["event"],
                *f"{options} {outputs}".split(),
            ]
        )
    assert not ended.value.code
    printed = json.loads(capsys.readouterr().out)
    assert list(printed["accuracy"]["mean_auc"]) == ["latent class", "shared", "landmark Cox"]
    fit = ol.joint_latent(data=data, classes=2, starts=4, **MODEL | {"membership": None})
    assert printed["loglik"] == ol.load("m.json").loglik == pytest.approx(fit.loglik)
    page = (tmp_path / "r.html").read_text()
    assert "cross-validated in 2 folds" in page and ">Shared model<" in page
    assert "secret" not in page + (tmp_path / "m.json").read_text()


def test_a_second_table_and_competing_causes(data, tmp_path):
    subjects = data.drop_duplicates("id")[["id", "x", "end", "dead"]].reset_index(drop=True)
    subjects["dead"] *= 1 + subjects.index % 2
    subjects.to_csv(tmp_path / "subjects.csv", index=False)
    settings = {"subjects": "subjects.csv", "causes": [1, 2], "cause": 2}
    found = findings_of(data[["id", "t", "y"]], tmp_path, **settings)
    assert "cause 2" in found.document.lead
    means = found.extra["accuracy"]["mean_auc"].drop("landmark Cox")
    assert found.extra["model"] == means.idxmax()


def test_missing_covariates_stop_it_or_are_imputed(data, tmp_path):
    gaps = data.assign(x=data["x"].mask(data["id"].str.contains("[123]$")))
    with pytest.raises(ol.DataError, match="45 of 150 subjects"):
        findings_of(gaps, tmp_path)
    found = findings_of(gaps, tmp_path, impute=2, model="latent")
    assert (found.result.m, found.result.n) == (2, 150)
    assert "first imputed table" in repr(found)


def test_without_a_common_clock_there_is_no_accuracy(data, tmp_path):
    aged = data.assign(entry=60.0, end=60 + data["end"])
    found = findings_of(aged, tmp_path, event="Surv(entry, end, dead) ~ x")
    assert found.extra["accuracy"] is None
    assert "visit_time" in repr(found)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"landmarks": [99], "window": 1}, "No landmark"),
        ({"cause": 2}, "without causes"),
        ({"folds": 1}, "folds"),
    ],
)
def test_bad_settings(data, tmp_path, settings, message):
    with pytest.raises(ol.DataError, match=message):
        findings_of(data, tmp_path, **settings)


def test_imputed_tables_share_the_knots_and_centres_of_every_formula(data, tmp_path):
    number = data["id"].str[6:].astype(int)
    gaps = data.assign(age=(40.0 + number * 7 % 31).mask(number % 3 == 0))
    formulas = {"marker": "y ~ t + scale(age)", "event": "Surv(end, dead) ~ ns(age, 2)"}
    study = findings_of(gaps, tmp_path, impute=2, classes=1, model="shared", **formulas).result
    tables = ol.impute(formulas["event"] + " + scale(age)", gaps, m=2, subject="id")
    fits = [ol.joint_shared(data=each, subject="id", time="t", **formulas) for each in tables]
    for one, other in (study.fits, ol.pool(fits).fits):
        assert not one.coef.equals(other.coef)
        assert one.layout.fixed.covariates[1].state == other.layout.fixed.covariates[1].state
