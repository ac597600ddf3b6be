import numpy as np
import pandas as pd
import pytest

import outlive as ol
from outlive.scores import compare_scores, svm_check, validate_score

OUTCOME = "Surv(time, status)"
SCORE = ol.PointScore(
    name="three",
    items=[
        ol.Item(variable="age", op=">", threshold=70),
        ol.Item(variable="sodium", op="<", threshold=135),
        ol.Item(variable="diabetes", op="==", threshold=1),
    ],
)


def test_risk_table_is_the_cox_model_of_the_total(simulated):
    data = simulated(1500)
    table = SCORE.calibrate(OUTCOME, data, [365, 1095]).risk_table
    cut = data.assign(points=SCORE.points(data), status=data.status * (data.time <= 365))
    fit = ol.cox("Surv(time, status) ~ points", cut)
    curves = fit.survival_curves(pd.DataFrame({"points": range(4)}), [365], conf_type="log-log")
    pairs = (
        (table.estimate, curves.estimate),
        (table.lower, curves.upper),
        (table.upper, curves.lower),
    )
    for risk, survival in pairs:
        np.testing.assert_allclose(risk[:, 0], 1 - survival[365], rtol=1e-5)


def test_risks_are_withheld_where_few_were_followed(simulated):
    data = simulated(400)
    late = np.sort(data.time)[-5]
    score = SCORE.calibrate(OUTCOME, data, [365, late])
    assert score.predict_risk(data).isna().mean().tolist() == [0, 1]
    assert "withheld" in str(score)
    checked = validate_score(score, simulated(2000, seed=1))
    assert [one.horizon for one in checked.calibration] == [365]
    assert "withholds the risk" in str(checked)
    with pytest.raises(ol.DataError, match="for the times"):
        score.predict_risk(data, [100])


def test_risks_withheld_for_separation_say_so():
    sick = np.arange(200) % 2 == 0
    data = pd.DataFrame({"diabetes": sick, "time": np.where(sick, 10, 100), "status": sick})
    score = ol.PointScore(name="s", items=SCORE.items[2:]).calibrate(OUTCOME, data, [50])
    assert score.predict_risk(data).isna().all(axis=None)
    assert "separates the events" in score.risk_table.note()


def test_validation_is_frozen_and_refitting_is_apart(simulated):
    score = SCORE.calibrate(OUTCOME, simulated(3000), [365])
    sicker = simulated(3000, seed=1).eval("time = time / 2")
    checked = validate_score(score, sicker, refit=True)
    assert checked.performance.observed_over_expected.item() > 1.4
    assert checked.score is score
    assert "Refitted on 3,000" in checked.refitted.risk_table.basis
    again = validate_score(checked.refitted, sicker).performance
    assert again.observed_over_expected.item() == pytest.approx(1, abs=0.03)


def test_models_share_their_patients(simulated):
    data = simulated(800)
    data.loc[:99, "sodium"], data.loc[50:149, "bun"] = np.nan, np.nan
    found = compare_scores(OUTCOME, data, {"score": SCORE, "cox": "age + bun"}, [365])
    assert found.n == 650
    assert found.sample.missing == {"bun": 100, "sodium of score": 100}
    used = data.dropna()
    marker = used[["age", "bun"]] @ found.coef["cox"].loc[365]
    paired = ol.concordance(used.time, used.status, marker, tau=365, against=SCORE.points(used))
    row = found.table().loc["cox", 365]
    assert [row.c_difference, row.c_difference_se, row.c_p] == pytest.approx(
        [paired.difference, paired.difference_se, paired.p_value], rel=1e-3
    )
    assert row.c_ratio == pytest.approx(paired.estimate / paired.against, rel=1e-4)


def test_ratio_errors_match_their_spread(simulated):
    rows = [
        compare_scores(OUTCOME, simulated(400, seed), [SCORE, "age"], [730]).table().loc["age", 730]
        for seed in range(60)
    ]
    table = pd.DataFrame(rows)
    assert table.auc_ratio_se.mean() == pytest.approx(table.auc_ratio.std(), rel=0.25)


def test_a_reversed_score_is_pointed_out(simulated):
    young = ol.PointScore(name="young", items=[ol.Item(variable="age", op="<", threshold=70)])
    assert "lower risk" in str(compare_scores(OUTCOME, simulated(500), [young], [730]))


@pytest.mark.parametrize("tune", [False, True])
def test_svm_does_not_count_the_censored_as_survivors(tune):
    # Every sick patient dies at 10, but most are lost at 5: as survivors they would hide that.
    sick, lost = np.arange(400) % 2 == 0, np.arange(400) % 10 < 6
    time = np.where(sick, np.where(lost, 5, 10), 100)
    data = pd.DataFrame({"diabetes": sick, "time": time, "status": time == 10})
    score = ol.PointScore(name="s", items=SCORE.items[2:])
    row = svm_check(OUTCOME, data, [score], [50], tune=tune).table().iloc[0]
    assert row.trained + row.tested == 280
    assert row.tested == pytest.approx(84, abs=8)
    assert row.accuracy == row.sensitivity == 1 > row.accuracy_lower


def test_svm_accuracy_is_that_of_libsvms_own_predictions():
    from sklearn.svm import SVC

    from outlive.scores.svm import _predict, _Rows

    rng = np.random.default_rng(0)
    x, new = rng.integers(4, size=(2, 900, 3)).astype(float)
    event = x.sum(axis=1) + rng.normal(size=900) > 4.5
    found = _predict(_Rows(x, event, np.ones(900)), new, 0.5, 10)
    assert (found == SVC(gamma=0.5, C=10).fit(x, event).predict(new)).all()


def test_a_misspelt_option_is_not_ignored(simulated):
    data = simulated(200)
    with pytest.raises(TypeError, match="validate"):
        compare_scores(OUTCOME, data, ["age"], [365], validate=data)


def test_svm_finds_nothing_in_noise(simulated):
    row = svm_check(OUTCOME, simulated(1200), ["noise"], [1095]).table().iloc[0]
    assert row.sensitivity + row.specificity == pytest.approx(1, abs=0.12)
