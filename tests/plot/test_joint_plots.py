"""The joint models' figures show the fit's own numbers, and their pages show no ids."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import outlive as ol
from benchmarks.joint_cohort import MODEL, joint_cohort


@pytest.fixture(scope="module")
def data():
    data = joint_cohort(200, "value", causes=2).sample(frac=1, random_state=0)
    return data.assign(id=data["id"].map("patient-{:03}".format))


@pytest.fixture(scope="module")
def shared(data):
    return ol.joint_shared(data=data, causes=[1, 2], **MODEL)


@pytest.fixture(scope="module")
def latent(data):
    return ol.joint_latent(data=data, causes=[1, 2], classes=2, **MODEL)


@pytest.fixture
def ax():
    return Figure().subplots()


def test_a_patient_has_their_readings_by_the_landmark_and_their_risk(shared, data, ax):
    ol.plot.patient(shared, data, ax, landmark=1, subject="patient-004", until=3, cause=2)
    seen = data.query("id == 'patient-004' and t <= 1").sort_values("t")
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), seen["y"])
    risk = shared.predict_risk(seen, 1, 2, cause=2).iloc[0]
    assert ax.figure.axes[1].lines[0].get_ydata()[-1] == pytest.approx(risk, abs=1e-6)
    with pytest.raises(ol.DataError, match="subject="):
        ol.plot.patient(shared, data, ax, landmark=1)


def test_martingale_residuals_stand_over_their_own_subjects(shared, data, ax):
    x, y = ol.plot.martingale(shared, ax).lines[1].get_data()
    first = data.assign(level=shared.fitted()).sort_values("t").groupby("id")["level"].first()
    np.testing.assert_allclose([x, y], [first, shared.residuals()])


def test_each_class_has_its_curve(latent, ax):
    drawn = [line.get_ydata() for line in ol.plot.survival(latent, ax).lines]
    np.testing.assert_allclose(drawn, latent.class_survival().estimate)


def test_a_forest_plot_shows_a_mixed_models_effects_and_a_joint_models_ratios(shared, ax):
    mixed = ol.mixed("log(bili) ~ day", ol.datasets.load("pbcseq"), subject="id")
    assert ol.plot.forest(mixed, ax).get_xlabel().startswith("Coefficient")
    assert ol.plot.forest(shared, ax.figure.add_subplot()).get_xlabel().startswith("Hazard ratio")


def test_a_plot_of_the_wrong_result_is_refused(shared, ax):
    with pytest.raises(ol.DataError, match="latent class model"):
        ol.plot.class_trajectories(shared, ax)


def test_pages_have_their_figures_and_no_ids(shared, latent, data, tmp_path):
    pages = {
        "Conditional residuals": ol.mixed("y ~ t", data, subject="id"),
        "Martingale residuals": shared,
        "Incidence of cause 2 by class": latent,
        "AUC by landmark": ol.landmark_accuracy([shared], [1, 2], 2, cause=1, folds=2),
    }
    for title, result in pages.items():
        html = ol.report(result, tmp_path / "page.html").read_text()
        assert title in html
        assert "patient-" not in html
