import json

import numpy as np
import pandas as pd
import pytest

import outlive as ol
from outlive.scores.search.cutoffs import round_cutoffs

ALL, HORIZONS = "Surv(time, status) ~ .", [90, 365, 1095]
UNITS = {"sodium": "mmol/L", "bun": "mg/dL"}


def quick(data, formula=ALL, **options):
    return ol.build_score(formula, data, HORIZONS, **({"bootstrap": 0} | options))


def test_finds_the_true_items(built):
    found = set(map(repr, built.score.items))
    assert {"age", "sodium", "diabetes", "stage"} <= set(built.score.by_variable)
    assert "noise" not in built.score.by_variable
    assert any(text.startswith("sodium < 135") for text in found)
    assert len(built.score.by_variable["age"]) > 1
    assert built.item_table["patients"].between(0.04, 0.96).all()
    assert built.stability["chosen"]["sodium"] == 1 > 0.5 > built.stability["chosen"]["noise"]


def test_reported_figures_are_those_of_the_card(built, simulated):
    data = simulated(1500)
    points = built.score.points(data, UNITS)
    for horizon, row in built.performance.iterrows():
        c = ol.concordance(data.time, data.status, points, tau=horizon).estimate
        auc = ol.auc(data.time, data.status, points, [horizon])["estimate"].item()
        assert [row.c_apparent, row.auc_apparent] == pytest.approx([c, auc], abs=1e-12)
        assert row.c_out_of_bag < row.c < row.c_apparent


def test_corrected_figures_hold_on_new_patients(built, simulated):
    fresh = built.validate(simulated(20_000, seed=1), units=UNITS).performance
    assert (built.performance.c_lower < fresh.c).all()
    assert (fresh.c < built.performance.c_upper).all()
    assert fresh.observed_over_expected.iloc[-1] == pytest.approx(1, abs=0.07)
    assert fresh.slope.iloc[-1] == pytest.approx(1, abs=0.15)


def test_noise_is_corrected_to_chance(simulated):
    found = []
    for seed in range(6):
        noise = pd.DataFrame(np.random.default_rng(seed).normal(size=(500, 15))).add_prefix("x")
        data = noise.join(simulated(500, seed + 50)[["time", "status"]])
        built = quick(data, bootstrap=20, seed=seed)
        found.append(
            [*built.performance[["c", "c_apparent"]].mean(), built.score.risk_table.shrinkage]
        )
    corrected, apparent, shrinkage = np.mean(found, axis=0)
    assert abs(corrected - 0.5) < 0.03 < apparent - 0.53
    assert shrinkage < 0.35


@pytest.mark.parametrize("method", ["joint", "stepwise"])
def test_order_and_units_change_nothing(simulated, method):
    data = simulated(600, seed=2)
    other = data.sample(frac=1, random_state=0).iloc[:, ::-1].assign(age=data.age * 10)
    first = quick(data, method=method).score.points(data)
    pd.testing.assert_series_equal(
        quick(other, method=method).score.points(other).sort_index(), first
    )


def test_workers_and_seeds(simulated):
    data = simulated(300)
    one, two, other = (
        quick(data, bootstrap=6, n_jobs=jobs, seed=seed) for jobs, seed in [(1, 0), (2, 0), (1, 1)]
    )
    assert one.to_dict() == two.to_dict() != other.to_dict()


@pytest.mark.parametrize("method", ["joint", "stepwise"])
def test_constraints(simulated, method):
    rules = {"include": ["noise", "age", "bun"], "exclude": ["sodium"], "by_sex": ["bun"]}
    built = quick(simulated(2000), method=method, cutoffs={"age": 72}, max_variables=4, **rules)
    items = built.score.by_variable
    assert set(rules["include"]) <= set(items)
    assert "sodium" not in items
    assert len(items) <= 4
    assert [(item.op, item.threshold) for item in items["age"]] == [(">", 72)]
    strongest = max(items["bun"], key=lambda item: item.points)
    assert strongest.threshold == pytest.approx({"male": 20, "female": 40}, rel=0.15)


def test_stepwise_cut_offs_follow_the_paper(simulated):
    built = quick(simulated(3000), method="stepwise")
    assert built.cut_by["age"] == "ROC curves"
    assert built.cut_by["sodium"] == "risk by percentile"
    assert repr(built.score.by_variable["sodium"]) == "[sodium < 135: +1]"
    assert repr(built.score.by_variable["stage"]) == "[stage III: +1]"
    assert (next(one for one in built.evidence if one.variable == "age").chosen > 0.5).all()


def test_risk_at_both_ends(simulated):
    rng, x = np.random.default_rng(0), np.random.default_rng(1).normal(37, 1, 2000).round(1)
    data = pd.DataFrame({"temp": x, "status": 1})
    data["time"] = rng.exponential(1000, len(x)) / np.exp(0.6 * np.abs(x - 37))
    assert {item.op[0] for item in quick(data).score.items} == {"<", ">"}


def test_cut_offs_are_round_and_clear_of_storage_noise():
    values = np.random.default_rng(0).lognormal(0.3, 0.5, 2000).round(1)
    cutoffs, op = round_cutoffs(values, 80, 16)
    assert op == ">="
    assert (cutoffs == cutoffs.round(1)).all()
    assert round_cutoffs(values * (1 - 7e-5), 80, 16)[1] == ">"


def test_competing_causes_give_incidence(simulated):
    data = simulated(4000, competing=True)
    built = quick(data, causes=[1, 2], bootstrap=5)
    mean_risk = built.predict_risk(data)[1095].mean()
    curves = ol.aalen_johansen("Surv(time, status) ~ 1", data, causes=[1, 2])
    naive = 1 - ol.kaplan_meier("Surv(time, status == 1) ~ 1", data).at([1095])["estimate"].item()
    assert mean_risk == pytest.approx(curves.at([1095])["estimate"].iloc[0], abs=0.01)
    assert naive - mean_risk > 0.1
    with pytest.raises(ol.DataError, match="incidence"):
        built.predict_survival(data)
    checked = built.validate(simulated(4000, 1, competing=True)).performance
    assert checked.observed_over_expected[1095] == pytest.approx(1, abs=0.1)


def test_imputation_keeps_every_patient(simulated):
    data = simulated(900)
    whole = quick(data, bootstrap=8)
    rng = np.random.default_rng(0)
    for name in ("sodium", "stage", "noise"):
        data[name] = data[name].mask(rng.random(len(data)) < 0.35)
    built = quick(data, impute=3, bootstrap=8)
    assert (built.n, built.imputations, built.repeats) == (900, 3, 8)
    assert built.performance.c.iloc[-1] == pytest.approx(whole.performance.c.iloc[-1], abs=0.03)
    assert "sodium" in quick(data, impute=2, method="stepwise").score.by_variable
    assert "dropped for missing values: use impute" in str(quick(data))


def test_a_saved_score_holds_no_patient(built, simulated, tmp_path):
    loaded = ol.load(ol.save(built, tmp_path / "score.json"))
    assert str(loaded) == str(built)
    new = simulated(50, seed=3)
    pd.testing.assert_frame_equal(*(one.predict_risk(new, units=UNITS) for one in (built, loaded)))

    def longest(value):
        inner = (
            value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        )
        return max([len(inner), *map(longest, inner)])

    assert longest(json.loads((tmp_path / "score.json").read_text())) < 150


def test_another_unit_gives_itself_away(simulated):
    data = simulated(500)
    with pytest.raises(ol.DataError, match="Convert it to their unit"):
        quick(data).score.points(data.assign(age=data.age * 12))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "Surv(time, status) ~ age * sex"}, "interactions"),
        ({"formula": "Surv(time, status) ~ I(bun / age)"}, "recorded values"),
        ({"formula": "Surv(time, status) ~ age + time"}, "part of the outcome"),
        ({"formula": "Surv(time, status) ~ 1"}, "candidate"),
        ({"horizons": [365, 9000]}, "no one is followed beyond 9000"),
        ({"method": "lasso"}, "method"),
        ({"bootstrap": -1}, "bootstrap"),
        ({"include": ["weight"]}, "include names 'weight'"),
        ({"include": ["age"], "exclude": ["age"]}, "include names 'age'"),
        ({"cutoffs": {"stage": 2}}, "category"),
        ({"cutoffs": {"bun": 500}}, "check its unit"),
        ({"cutoffs": {"bun": {"m": 20, "f": 40}}}, "must be for 'female' and 'male'"),
        ({"units": {"age": "days"}, "max_variables": 0}, "max_variables"),
    ],
)
def test_bad_requests(simulated, options, message):
    with pytest.raises(ol.DataError, match=message):
        ol.build_score(**({"formula": ALL, "data": simulated(300), "horizons": HORIZONS} | options))


@pytest.mark.slow
def test_a_cluster_gives_the_same_numbers(simulated):
    distributed = pytest.importorskip("dask.distributed")
    data = simulated(300)
    data.loc[:60, "sodium"] = np.nan
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **local) as cluster,
        ol.use_scheduler(cluster.scheduler_address),
    ):
        spread = quick(data, bootstrap=8, impute=2)
    assert spread.to_dict() == quick(data, bootstrap=8, impute=2).to_dict()


@pytest.mark.parametrize("method", ["joint", "stepwise"])
def test_a_rare_level_has_no_item_of_its_own(simulated, method):
    data = simulated(1500)
    data["stage"] = data.stage.replace({"I": "mild", "II": "mild"}).mask(data.index < 4, "rare")
    data.loc[data.stage == "mild", "time"] *= 2
    built = quick(data, "Surv(time, status) ~ stage + age", method=method)
    assert "stage" in built.score.by_variable
    assert built.item_table["patients"].between(0.04, 0.96).all()
    assert built.score.totals[0] == 0
    data.loc[data.stage == "rare", ["time", "status"]] = 1
    earned = quick(data, "Surv(time, status) ~ stage", method=method).score.points(data)
    assert earned.value_counts().min() > 50


def test_the_interval_widens_with_the_correction_and_with_few_repeats(simulated):
    data = simulated(300)
    built = quick(data, bootstrap=6)
    last, horizon = built.performance.iloc[-1], built.horizons[-1]
    apparent = ol.concordance(data.time, data.status > 0, built.score.points(data), tau=horizon)
    least = np.hypot(apparent.se, 0.3 * (last.c_apparent - last.c))
    assert least < (last.c_upper - last.c) / 1.96 < 1.3 * least
