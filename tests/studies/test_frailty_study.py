import json

import numpy as np
import pytest
from matplotlib.figure import Figure

import outlive as ol
from outlive.cli.app import main
from outlive.models.frailty.expected import expected_survival

FORMULA = "Surv(time, status) ~ sex + age"


@pytest.fixture
def kidney(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = ol.datasets.load("kidney").assign(id=lambda d: "patient" + d["id"].astype(str))
    table.to_csv("kidney.csv", index=False)
    return table


def command(capsys, *options, formula=FORMULA):
    with pytest.raises(SystemExit) as stop:
        main(["frailty", "kidney.csv", formula, "--cluster", "id", *options])
    return stop.value.code or 0, capsys.readouterr()


def test_the_command_ranks_every_model_and_writes_a_report_without_ids(kidney, capsys, tmp_path):
    code, printed = command(capsys, "--report", "r.html", "--save", "m.json", "--json")
    found = json.loads(printed.out)
    assert code == 0 and len(found["ranking"]) == 45
    best = found["ranking"][0]
    alone = ol.frailty(FORMULA, kidney, "id", best["baseline"], best["frailty"])
    assert found["aic"] == pytest.approx(alone.aic) == min(row["aic"] for row in found["ranking"])
    page = (tmp_path / "r.html").read_text()
    assert page.count("<figure") >= 5
    assert "patient21" not in page + (tmp_path / "m.json").read_text() + printed.out


def test_ids_show_when_asked_for(kidney, capsys, tmp_path):
    options = "--baseline", "weibull", "--frailty", "gamma", "--include-ids", "--report", "r.html"
    assert command(capsys, *options)[0] == 0
    assert "patient21" in (tmp_path / "r.html").read_text()


def test_imputed_tables_are_ranked_together_and_pooled(kidney, capsys):
    kidney.assign(age=kidney["age"].mask(kidney.index % 3 == 0)).to_csv("kidney.csv", index=False)
    code, printed = command(capsys, "--baseline", "weibull")
    assert code == 2 and "--impute" in printed.err
    code, printed = command(capsys, "--baseline", "weibull", "--impute", "3", "--json")
    found = json.loads(printed.out)
    assert (found["n"], found["imputations"]) == (76, 3)
    assert found["ranking"][0]["frailty"] == "gamma" and found["ranking"][0]["delta_aic"] == 0


@pytest.mark.parametrize("entry", [None, "conditional"])
def test_the_fitted_curve_is_what_kaplan_meier_estimates(entry):
    truth = ol.StatedModel(
        parameters={"lambda": 0.3, "rho": 1.4},
        frailty="gamma",
        frailty_parameter=1.0,
        coef={"x": 0.7},
        cluster_size=2,
    )
    data = ol.simulate(truth, n=6000, censoring=0.2)
    data["start"] = np.random.default_rng(1).uniform(-0.3, 1, len(data)).clip(0) * bool(entry)
    if entry == "conditional":
        data = data[(data.start < data.time).groupby(data.cluster).transform("all")]
    outcome = "Surv(start, time, event)" if entry else "Surv(time, event)"
    fit = ol.frailty(f"{outcome} ~ x", data, "cluster", entry=entry)
    times = np.linspace(0, 4, 60)
    observed = ol.kaplan_meier(f"{outcome} ~ 1", data).at(times)["estimate"]
    np.testing.assert_allclose(expected_survival(fit, np.arange(fit.n), times), observed, atol=0.02)


def test_figures_draw_on_the_axes_given(kidney):
    fit = ol.frailty("Interval(time, 1.3 * time, status) ~ age + strata(sex)", kidney, "id")
    ax = Figure().subplots()
    assert ol.plot.survival(fit, ax) is ax
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["sex=1", "sex=2"]
    dots = ol.plot.frailties(fit, Figure().subplots()).lines[-1].get_ydata()
    np.testing.assert_allclose(dots, np.sort(fit.frailties))
