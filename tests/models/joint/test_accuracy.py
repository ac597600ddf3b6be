"""Accuracy by landmark, against the metrics and models that it is made of."""

import numpy as np
import pytest

import outlive as ol
from benchmarks.latent_cohort import MODEL, latent_cohort
from outlive.evaluation.follow_up import FollowUp
from outlive.models.joint.accuracy.forecasts import assign_folds
from outlive.models.joint.accuracy.within_folds import auc_within_folds
from outlive.numerics.differences import jacobian

SHARED = {key: value for key, value in MODEL.items() if key != "membership"}


@pytest.fixture(scope="module")
def data():
    return latent_cohort(300, seed=1)


@pytest.fixture(scope="module")
def fits(data):
    return [
        ol.joint_latent(data=data, classes=2, starts=6, **MODEL),
        ol.joint_shared(data=data, **SHARED),
    ]


def survivors(data, landmark):
    """A row for each subject at risk, with the latest reading."""
    return data.query("end > @landmark and t <= @landmark").groupby("id").last()


def test_in_sample_figures_are_those_of_the_metrics(fits, data):
    accuracy, rows = ol.landmark_accuracy(fits, [1, 2], 3, folds=0), survivors(data, 2)
    latent, shared = (fit.predict_risk(data, 2, 3)[rows.index] for fit in fits)
    auc = ol.auc(rows["end"], rows["dead"], latent, [5], against=shared).iloc[0]
    assert list(accuracy.estimates.loc["auc", 2, "latent class"][:2]) == pytest.approx(
        [auc["estimate"], auc["se"]]
    )
    gap = accuracy.differences.loc["auc", 2, "latent class − shared"]
    assert [gap["estimate"], gap["se"]] == pytest.approx([auc["difference"], auc["difference_se"]])
    means = accuracy.table()["auc"].groupby("model", sort=False).mean()
    assert list(accuracy.mean_auc["estimate"]) == pytest.approx(list(means))

    cut = rows.assign(dead=rows["dead"] * (rows["end"] <= 5), end=rows["end"].clip(upper=5))
    risk = 1 - ol.cox("Surv(end, dead) ~ x + y", cut).predict_survival(cut, [5])
    brier = ol.brier(rows["end"], rows["dead"], risk, [5])["estimate"][0]
    assert accuracy.table().loc[(2, "landmark Cox"), "brier"] == pytest.approx(brier)


def test_each_fold_is_predicted_by_a_fit_to_the_others(fits, data):
    fold, rows = assign_folds(fits[1].visits, 3, seed=0), survivors(data, 2)
    risk = np.empty(300)
    for k in range(3):
        held = fold[data["id"]] == k
        risk[fold == k] = ol.joint_shared(data=data[~held], **SHARED).predict_risk(data[held], 2, 3)
    brier = ol.brier(rows["end"], rows["dead"], risk[rows.index], [5])["estimate"][0]
    table = ol.landmark_accuracy(fits[1], [2], 3, folds=3).table()
    assert table.loc[(2, "shared"), "brier"] == pytest.approx(brier, rel=1e-5)


def test_new_patients(fits):
    new = latent_cohort(1500, seed=2)
    accuracy, rows = ol.landmark_accuracy(fits, [2], 3, data=new), survivors(new, 2)
    auc = ol.auc(rows["end"], rows["dead"], fits[0].predict_risk(new, 2, 3)[rows.index], [5])
    assert accuracy.mean_auc["estimate"]["latent class"] == pytest.approx(auc["estimate"][0])
    assert np.ptp(accuracy.table()["epoce"]) < 0.05  # So Cox's density is on the same footing.


def test_competing_causes(data):
    both = data.assign(dead=data["dead"] * (1 + data["id"] % 2))
    fit, rows = ol.joint_shared(data=both, causes=[1, 2], **SHARED), survivors(both, 1)
    table = ol.landmark_accuracy(fit, [1], 4, cause=2, folds=0).table()["brier"][1]
    cut = rows.assign(dead=rows["dead"] * (rows["end"] <= 5), end=rows["end"].clip(upper=5))
    cox = ol.cox("Surv(end, dead) ~ x + y", cut, causes=[1, 2]).predict_risk(cut, [5], cause=2)
    for name, risk in {
        "shared": fit.predict_risk(both, 1, 4, cause=2)[rows.index],
        "landmark Cox": cox,
    }.items():
        brier = ol.brier(rows["end"], rows["dead"], risk, [5], cause=2)["estimate"][0]
        assert table[name] == pytest.approx(brier, abs=1e-4)


def test_landmarks_are_chosen_or_left_out_with_a_reason(fits):
    assert (ol.landmark_accuracy(fits, folds=0).counts["cases"] > 10).all()
    accuracy = ol.landmark_accuracy(fits, [2, 11], 3, folds=0)
    assert list(accuracy.counts.index) == [2]
    assert "Landmark 11 is left out" in repr(accuracy)
    with pytest.raises(ol.DataError, match="No landmark can be judged"):
        ol.landmark_accuracy(fits, [50], 3)


def test_fits_to_other_subjects_are_refused(fits, data):
    other = ol.joint_shared(data=data.query("id > 0"), **SHARED)
    with pytest.raises(ol.DataError, match="same subjects"):
        ol.landmark_accuracy([fits[0], other], [2], 3)


def test_auc_within_folds_is_that_of_the_pairs_in_each():
    rng = np.random.default_rng(0)
    risk, fold = rng.integers(6, size=80) / 6, rng.integers(3, size=80)
    follow_up = FollowUp(rng.exponential(size=80) / (0.5 + risk), rng.random(80) < 0.7)

    def by_pairs(weights):
        state = follow_up.reweighted(weights).at(0.7)
        pairs = np.outer(state.case, state.control) * (fold[:, None] == fold)
        return (pairs * (1 + np.sign(risk[:, None] - risk)) / 2).sum() / pairs.sum()

    estimate = auc_within_folds(follow_up, risk, 0.7, fold)
    assert estimate.value == pytest.approx(by_pairs(np.ones(80)))
    slopes = jacobian(by_pairs, np.ones(80)) * np.sqrt(80 / 79)
    assert estimate.influence == pytest.approx(slopes, abs=1e-7)


def test_a_saved_model_is_judged_on_new_patients(fits, tmp_path):
    loaded, new = ol.load(ol.save(fits[1], tmp_path / "m.json")), latent_cohort(100, seed=2)
    alone, beside = (ol.landmark_accuracy(fit, [1], 3, data=new) for fit in (loaded, fits[1]))
    assert alone.table().equals(beside.table().iloc[:1])
    assert "1 landmark, for events within a window of 3, on new patients: shared" in repr(alone)
    with pytest.raises(ol.DataError, match="give data="):
        ol.landmark_accuracy(loaded)


@pytest.mark.parametrize("option", [{"seed": -1}, {"seed": None}, {"subjects": "second.csv"}])
def test_options_that_would_be_ignored_or_random_are_refused(fits, option):
    with pytest.raises(ol.DataError, match=next(iter(option))):
        ol.landmark_accuracy(fits, [2], 3, **option)
