import numpy as np
import pandas as pd
import pytest

import outlive as ol
from tests.saved.kinds import KINDS

STEPPED = ["cox", "cox_causes", "cox_periods", "cox_stepwise", "frailty_semiparametric", "pooled"]


def shared(fit, folder):
    return ol.load(ol.save(fit, folder / "shared.json", smooth_baseline=True))


def recovered_ages(model):
    """The ages of those who leave alone, by differences of the risk sets' sums."""
    steps = model.baseline
    jump, slope = np.diff(steps.cumulative, prepend=0), np.diff(steps.gradient[:, 0], prepend=0)
    with np.errstate(all="ignore"):
        return np.diff(slope / jump**2) / np.diff(1 / jump) + steps.centre[0]


def test_differences_of_smoothed_steps_give_no_patient_away(tmp_path):
    rng = np.random.default_rng(0)
    age = rng.uniform(30, 90, 200)
    data = pd.DataFrame({"age": age, "time": rng.exponential(np.exp(-age / 30)), "dead": 1})
    fit = ol.cox("Surv(time, dead) ~ age", data)

    def found(model):
        return (np.abs(recovered_ages(model)[:, None] - age) < 1e-5).any(axis=0).sum()

    assert found(fit) == 199
    assert found(shared(fit, tmp_path)) == 0


def test_the_end_of_each_block_is_exact(tmp_path):
    data = ol.datasets.load("gbsg")
    fit = ol.cox("Surv(rfstime, status) ~ age + nodes + strata(meno)", data, cluster="pid")
    loaded, new = shared(fit, tmp_path), data[data["meno"] == 1][:3]
    times = fit.baseline.time[fit.baseline.steps(1)]
    exact, smooth = (model.survival_curves(new, times).table() for model in (fit, loaded))
    same = np.isclose(smooth, exact, rtol=1e-12).all(axis=1).reshape(3, -1).all(axis=0)
    assert same[-1]
    events = np.searchsorted(
        np.sort(data.query("meno == 1 and status")["rfstime"]), times[same] + 0.5
    )
    assert 10 <= np.diff(events, prepend=0).min() <= np.diff(events).max() < 22


@pytest.mark.parametrize("name", STEPPED)
def test_a_smoothed_model_stays_near_its_fit_and_says_what_it_is(name, tmp_path):
    kind = KINDS[name]
    fit = kind.fitted()
    loaded = shared(fit, tmp_path)
    gap = np.nanmax(np.abs(kind.predict(loaded) - kind.predict(fit)).to_numpy(float))
    assert 0 < gap < 0.05
    assert "smoothed" in repr(loaded)
    assert "smoothed" not in repr(fit)
    pd.testing.assert_frame_equal(loaded.table(), fit.table())


def test_a_parametric_model_is_saved_as_it_is(tmp_path):
    fit = KINDS["aft"].fitted()
    assert repr(shared(fit, tmp_path)) == repr(fit)


def test_what_cannot_be_hidden_is_refused(kidney, tmp_path):
    with pytest.raises(ol.DataError, match="fewer than 10 events"):
        shared(ol.cox("Surv(time, status) ~ age + strata(disease)", kidney), tmp_path)
    assert not list(tmp_path.iterdir())


def test_strata_that_are_patients_are_saved_only_on_request(kidney, tmp_path):
    fit = ol.cox("Surv(time, status) ~ first + strata(id)", kidney.assign(first=[1, 0] * 38))
    with pytest.raises(ol.DataError, match=r"38 strata.*include_ids"):
        ol.save(fit, tmp_path / "model.json")
    assert not list(tmp_path.iterdir())
    loaded = ol.load(ol.save(fit, tmp_path / "model.json", include_ids=True))
    assert loaded.design.strata_labels[0] == "id=1"


def test_strata_that_are_centres_are_saved(tmp_path):
    fit = ol.cox("Surv(time, status == 2) ~ age + strata(inst)", ol.datasets.load("lung"))
    assert len(ol.load(ol.save(fit, tmp_path / "model.json")).design.strata) == 18
