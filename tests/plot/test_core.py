import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure

import outlive as ol
from outlive.plot.style import legend
from outlive.plot.thin import along_curve, in_cloud


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_thinned_steps_stay_within_a_hair_of_the_curve():
    x = np.sort(np.random.default_rng(0).lognormal(size=100_000))
    y = np.exp(-x) * np.where(x > 2, 0.3, 1)
    keep = along_curve(x, y)
    drawn = y[keep][np.searchsorted(x[keep], x, side="right") - 1]
    assert len(keep) <= 1002
    assert keep[-1] == len(x) - 1
    assert np.abs(drawn - y).max() <= 1 / 500


def test_a_thinned_cloud_keeps_its_outlier():
    x, y = np.random.default_rng(0).normal(size=(2, 100_000))
    y[77] = 30
    keep = in_cloud(x, y)
    assert 77 in keep
    assert len(keep) < 2200


def test_a_forest_plot_draws_the_fits_ratios_and_changes_no_setting(kidney, ax):
    fit, before = ol.cox("Surv(time, status) ~ sex + disease", kidney), dict(mpl.rcParams.copy())
    assert ol.plot.forest(fit, ax) is ax
    np.testing.assert_allclose(ax.lines[-1].get_xdata(), np.exp(fit.coef))
    limits = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    np.testing.assert_allclose(limits, fit.table()[["lower", "upper"]])
    assert [label.get_text() for label in ax.get_yticklabels()] == list(fit.coef.index)
    assert ax.get_xscale() == "log"
    assert dict(mpl.rcParams.copy()) == before


def test_survival_draws_what_a_fit_predicts(kidney, ax):
    fit, new = ol.aft("Surv(time, status) ~ age", kidney), kidney.iloc[[0, 2]]
    ol.plot.survival(fit, ax, new=new, times=[30, 10, 90])
    expected = fit.predict_survival(new, [10, 30, 90])
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], expected)


def test_a_level_that_starts_with_an_underscore_is_in_the_legend(ax):
    ax.plot([0, 1], label="_a")
    ax.plot([1, 0])
    legend(ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_a"]


@pytest.mark.parametrize("name", ["stability", "risk_by_points", "by_horizon", "fitted_survival"])
def test_a_plot_of_another_kind_of_result_is_refused(kidney, ax, name):
    with pytest.raises(ol.DataError, match="not CoxFit"):
        getattr(ol.plot, name)(ol.cox("Surv(time, status) ~ sex", kidney), ax)


def test_predictions_that_are_no_chances_stay_in_view(kidney, ax):
    fit = ol.aft("Surv(time, status) ~ sex", kidney)
    hazards = fit.predict_hazard(kidney.head(1), [10, 100])
    assert ol.plot.survival(hazards, ax).get_ylim()[1] < 2 * hazards.max(axis=None)
    assert ol.plot.survival(np.log(hazards), Figure().add_subplot()).get_ylim()[0] < -4
