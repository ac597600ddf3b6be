import numpy as np
import pytest
from matplotlib.figure import Figure

import outlive as ol


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_each_horizon_is_named_by_its_own_colour(built, ax):
    table = built.score.risk_table
    box = ol.plot.risk_by_points(built, ax).get_legend()
    for text, handle in zip(box.get_texts(), box.legend_handles, strict=True):
        line = next(one for one in ax.lines if one.get_color() == handle.get_color())
        column = table.headings.index(text.get_text())
        np.testing.assert_array_equal(line.get_ydata(), table.estimate[:, column])


def test_cut_offs_lie_on_their_roc_curves(built, simulated, ax):
    data, item = simulated(1500), built.score.by_variable["sodium"][0]
    ol.plot.cutoff_roc(built, ax, variable="sodium")
    curve, dots = ax.lines[-2:]
    met = 1.0 * (data.sodium < item.threshold)
    sensitivity, specificity = ol.roc(data.time, data.status, met, 1095).curves.iloc[1]
    assert dots.get_xydata()[0] == pytest.approx([1 - specificity, sensitivity])
    assert np.abs(curve.get_xydata() - dots.get_xydata()[0]).sum(axis=1).min() < 1e-12


def test_percentiles_show_where_the_risk_is(built, simulated, ax):
    ol.plot.risk_by_percentile(built, ax, variable="sodium")
    found = next(one for one in built.evidence if one.variable == "sodium")
    assert found.marks[0] == pytest.approx(100 * (simulated(1500).sodium < found.cutoffs[0]).mean())
    risk = ax.lines[2].get_ydata()
    assert risk[0] > risk[-1] + 0.15


def test_what_cannot_be_drawn_is_refused(built, ax):
    with pytest.raises(ol.DataError, match="no such cut-off"):
        ol.plot.cutoff_roc(built, ax, variable="noise")
    with pytest.raises(ol.DataError, match="stepwise"):
        ol.plot.selection(built, ax)
