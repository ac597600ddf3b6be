import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad

from outlive.errors import DataError
from outlive.families.flexible import Piecewise, Spline
from outlive.numerics.differences import jacobian

RNG = np.random.default_rng(0)
TIME, EVENT = 300 * RNG.weibull(0.8, 400), RNG.random(400) < 0.7
TIMES = np.array([0.01, 3.0, 50.0, 200.0, 900.0, 2e4])


@pytest.fixture(params=[Piecewise(), Spline()], ids=["piecewise", "spline"])
def family(request):
    baseline = request.param.adapt(TIME, EVENT)
    return baseline, np.random.default_rng(1).normal(size=baseline.size) / 3


def test_cumulative_hazard_is_the_integral_of_the_hazard(family):
    baseline, working = family

    def hazard(t):
        return np.exp(baseline.log_hazard(np.array([t]))(working).value[0])

    truth = [
        quad(hazard, 0, t, points=[k for k in baseline.knots if k < t], limit=200, epsabs=0)[0]
        for t in TIMES
    ]
    assert_allclose(baseline.cumulative_hazard(TIMES)(working).value, truth, rtol=1e-7)


def test_derivatives_match_finite_differences(family):
    baseline, working = family
    curve, weights = baseline.cumulative_hazard(TIMES), np.arange(1.0, 7)
    slopes = jacobian(lambda x: curve(x).value, working)
    assert_allclose(curve(working).gradient, slopes, rtol=1e-7, atol=1e-9)
    bends = jacobian(lambda x: curve(x).gradient @ weights, working)
    assert_allclose(curve(working).curvature(weights), bends, rtol=1e-7, atol=1e-8)


def test_inverses(family):
    baseline, working = family
    assert_allclose(baseline.from_natural(baseline.natural(working)), working)
    reached = baseline.cumulative_hazard(TIMES)(working).value
    assert_allclose(baseline.time_at(reached, working), TIMES, rtol=1e-8)


def test_the_unit_of_time_drops_out(family):
    baseline, working = family
    in_years = type(baseline)().adapt(TIME / 365, EVENT)
    assert_allclose(
        in_years.cumulative_hazard(TIMES / 365)(working).value,
        baseline.cumulative_hazard(TIMES)(working).value,
    )


def test_a_spline_without_bends_is_a_weibull():
    spline = Spline().adapt(TIME, EVENT)
    working = spline.from_natural(np.array([0.01, 0.7, 0, 0, 0]))
    assert_allclose(spline.cumulative_hazard(TIMES)(working).value, 0.01 * TIMES**0.7)


def test_tied_events_leave_no_piece_empty():
    time = np.repeat([1.0, 2.0, 3.0], [70, 5, 25])
    assert Piecewise().adapt(time, time > 0).knots == (1.0,)


@pytest.mark.parametrize(
    ("baseline", "message"),
    [
        (Piecewise(knots=(50, 10)), "increasing order"),
        (Piecewise(knots=(50, 1e6)), "no events"),
        (Spline(knots=(10, 50)), "at least 3 knots"),
    ],
)
def test_bad_knots_are_refused(baseline, message):
    with pytest.raises(DataError, match=message):
        baseline.adapt(TIME, EVENT)
