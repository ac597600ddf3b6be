"""`outlive bayes`: the whole study, its report and its figures."""

import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import outlive as ol
from outlive.cli.app import main
from outlive.studies.file import read_study
from outlive.studies.run import run, study_of
from tests.reference import shared_path

FORMULA = "Surv(time, status) ~ age + sex"


def findings_of(data="dataset:kidney", formula=FORMULA, **settings):
    return run(study_of("bayes", {"data": data, "formula": formula} | settings))[0]


def test_the_command_ranks_eight_models_and_saves_the_best(tmp_path, kidney, capfd):
    kidney.assign(id="case" + kidney["id"].astype(str)).to_csv(tmp_path / "k.csv", index=False)
    outputs = ["--report", tmp_path / "r.html", "--save", tmp_path / "m.json", "--json"]
    with pytest.raises(SystemExit) as stop:
        main(["bayes", str(tmp_path / "k.csv"), FORMULA, "--cluster", "id", *map(str, outputs)])
    assert not stop.value.code
    printed, page = json.loads(capfd.readouterr().out), (tmp_path / "r.html").read_text("utf-8")
    lpml = [row["lpml"] for row in printed["ranking"]]
    assert len(lpml) == 8 and lpml == sorted(lpml, reverse=True)
    direct = ol.bayes_aft(FORMULA, tmp_path / "k.csv", printed["family"], "id", printed["frailty"])
    assert printed["lpml"] == lpml[0] == direct.lpml
    assert ol.load(tmp_path / "m.json").coef.equals(direct.coef)
    for title in (
        "Patient characteristics",
        "Survival by age",
        "Proportional hazards",
        "Model comparison",
        "Acceleration factors",
        "Posterior densities",
        "Prior and posterior",
        "Bayesian Cox-Snell residuals",
        "PIT histogram",
        "Conditional predictive ordinates",
    ):
        assert title in page
    global_p = ol.cox(FORMULA, kidney).ph_test().p_value
    assert f"(global test, p = {global_p:.3f})" in page and "could not be tested" not in page
    assert "case21" not in page + json.dumps(printed)


def test_says_when_the_criteria_disagree():
    findings = findings_of(cluster="id", family=["weibull", "lognormal"], frailty="gaussian")
    ranking = findings.extra["ranking"].set_index("model")
    assert ranking["dic"].idxmin() != ranking.index[0]
    assert any("criteria disagree" in text for text in findings.to_dict()["cautions"])


def test_screening_keeps_the_rows_of_the_full_model(tmp_path, kidney):
    kidney.loc[:4, "age"] = np.nan
    kidney.to_csv(tmp_path / "k.csv", index=False)
    options = {"family": "weibull", "screen": True, "coef_variance": {"age": 1.0, "sex": 0.5}}
    fit = findings_of(tmp_path / "k.csv", **options).result
    assert (list(fit.coef.index), fit.n, fit.sample.n_dropped) == (["Intercept", "sex"], 71, 5)
    assert fit.priors.coef_variance == {"sex": 0.5}


def test_imputation_mixes_each_model_and_workers_change_nothing(tmp_path, kidney):
    kidney.loc[::3, "age"] = np.nan
    kidney.to_csv(tmp_path / "k.csv", index=False)
    options = {
        "cluster": "id",
        "family": "weibull",
        "impute": 2,
        "screen": True,
        "screen_p": 0.99,
    }
    one, two = (findings_of(tmp_path / "k.csv", jobs=jobs, **options) for jobs in (1, 2))
    assert one.result.n == 76 and "mixture over 2" in one.result.cautions[0].text
    assert one.to_dict() == two.to_dict()


def test_priors_are_read_from_text():
    fit = findings_of(
        cluster="id", family="weibull", frailty="gamma", frailty_prior="Gamma(1, 1e-3)"
    ).result
    assert repr(fit.priors.frailty) == "GammaPrior(1, 0.001)"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"frailty": "gamma"}, "needs --cluster"),
        ({"family": "cox"}, "choose from"),
        ({"frailty_prior": "flat"}, "write gamma"),
        ({"precision_prior": "pc(1, x)"}, "write gamma"),
        ({"formula": "Surv(time, status) ~ strata(sex) + age"}, "no strata"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ol.DataError, match=message):
        findings_of(**settings)


def test_figures_draw_what_the_fit_holds(kidney):
    fit = ol.bayes_aft(FORMULA, kidney, "weibull", "id", "gaussian")

    def drawn(plot, result=fit, **options):
        return plot(result, Figure().subplots(), **options)

    values, density = drawn(ol.plot.posterior, term="sex").lines[0].get_data()
    assert np.trapezoid(density * values, values) == pytest.approx(fit.coef["sex"], abs=0.01)
    for line in drawn(ol.plot.prior_posterior).lines:
        assert np.trapezoid(line.get_ydata(), np.log(line.get_xdata())) == pytest.approx(
            1, abs=0.02
        )
    assert sum(bar.get_height() for bar in drawn(ol.plot.pit).containers[0]) == 76
    assert sum(len(line.get_xdata()) for line in drawn(ol.plot.cpo).lines[:2]) == 76
    assert drawn(ol.plot.survival).lines[0].get_ydata()[0] == 1
    assert drawn(ol.plot.frailties).get_yscale() == "linear"
    with pytest.raises(ol.DataError, match="no parameter"):
        drawn(ol.plot.posterior, term="height")


def test_the_simulated_cohort_has_the_stated_shape():
    cohort = ol.simulated_heart_failure()
    assert cohort["residence"].value_counts().to_dict() == {"rural": 358, "urban": 139}
    large = ol.simulated_heart_failure(20_000)
    assert large["death"].mean() == pytest.approx(0.39, abs=0.03)
    fit = ol.aft("Surv(months, death) ~ .", large, family="lognormal")
    assert fit.coef["ckd[T.yes]"] == pytest.approx(-0.411, abs=0.03)


@pytest.mark.slow
def test_the_demo_calls_its_patients_simulated():
    example = Path(__file__).parents[2] / "examples" / "bayes.toml"
    findings = run(read_study(example, {"report": None, "save": None})[0])[0]
    assert "simulated" in findings.document.lead and findings.result.family == "lognormal"


@pytest.mark.slow
def test_the_study_finds_the_family_of_the_synthetic_cohort():
    terms = (
        "age_group + history + ckd + hypertension + etiology + smoking + stage + diabetes + anemia"
    )
    data = shared_path("data/hf_synthetic.csv")
    findings = findings_of(data, f"Surv(months, death) ~ {terms}", cluster="residence")
    assert findings.result.family == "lognormal"
    assert "2 clusters cannot identify a variance" in " ".join(findings.to_dict()["cautions"])
