import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad

from outlive import DataError
from outlive.families.custom import CustomBaseline
from outlive.families.registry import BASELINES, get_baseline
from outlive.numerics.differences import jacobian

RNG = np.random.default_rng(0)
TIME = RNG.weibull(1.3, 60) * 200
EVENT = np.ones(60, dtype=bool)
CUSTOM = CustomBaseline(
    log_h=lambda t, rate, shape: np.log(rate * shape) + (shape - 1) * np.log(rate * t),
    H=lambda t, rate, shape: (rate * t) ** shape,
    kinds={"rate": "rate", "shape": "positive"},
)


@pytest.fixture(params=[*BASELINES.values(), CUSTOM], ids=lambda baseline: baseline.name)
def fitted(request):
    baseline = request.param.adapt(TIME, EVENT)
    return baseline, baseline.starts(TIME, EVENT)[0] + 0.1


@pytest.mark.parametrize("function", ["log_hazard", "cumulative_hazard"])
def test_derivatives_match_finite_differences(fitted, function):
    baseline, working = fitted
    curve, weights = getattr(baseline, function)(TIME), np.linspace(-1, 2, len(TIME))
    jet = curve(working)
    assert jet.gradient == pytest.approx(jacobian(lambda x: curve(x).value, working), 1e-6, 1e-8)
    assert jet.curvature(weights) == pytest.approx(
        jacobian(lambda x: curve(x).gradient @ weights, working), 1e-5, 1e-6
    )


def test_cumulative_hazard_integrates_the_hazard_and_inverts(fitted):
    baseline, working = fitted
    area = quad(lambda t: np.exp(baseline.log_hazard(np.array([t]))(working).value[0]), 0, 150)[0]
    values = baseline.cumulative_hazard(np.array([0.0, 150.0]))(working).value
    assert values == pytest.approx([0, area], rel=1e-6)
    assert baseline.time_at(values, working) == pytest.approx([0, 150])


@pytest.mark.parametrize(
    ("name", "natural", "law"),
    [
        ("exponential", [0.01], stats.expon(scale=100)),
        ("weibull", [1e-4, 2.0], stats.weibull_min(2, scale=100)),
        ("gompertz", [0.002, 0.01], stats.gompertz(0.2, scale=100)),
        ("lognormal", [np.log(100), 0.05], stats.lognorm(0.05, scale=100)),
        ("loglogistic", [np.log(1e-4), 2.0], stats.fisk(2, scale=100)),
        ("tpxg", [np.inf, 0.01], stats.gamma(3, scale=100)),
    ],
)
def test_natural_parameters_are_the_documented_ones(name, natural, law):
    baseline = get_baseline(name).adapt(TIME, EVENT)
    working = baseline.from_natural(np.array(natural))
    assert baseline.natural(working) == pytest.approx(natural)
    assert baseline.cumulative_hazard(TIME)(working).value == pytest.approx(-law.logsf(TIME), 1e-8)
    assert baseline.log_hazard(TIME)(working).value == pytest.approx(
        law.logpdf(TIME) - law.logsf(TIME)
    )


def test_a_falling_gompertz_hazard_never_reaches_a_high_level():
    gompertz = get_baseline("gompertz")
    working = gompertz.from_natural(np.array([0.5, -1.0]))
    assert gompertz.time_at(np.array([0.25, 0.6]), working) == pytest.approx([np.log(2), np.inf])


def test_names_are_forgiving_and_unknown_ones_are_listed():
    assert get_baseline("Log-Normal") is BASELINES["lognormal"]
    with pytest.raises(DataError, match="choose from exponential"):
        get_baseline("normal")


def test_a_custom_baseline_whose_functions_disagree_is_refused():
    wrong = CustomBaseline(
        log_h=lambda t, rate: np.log(rate), H=lambda t, rate: 2 * rate * t, kinds={"rate": "rate"}
    )
    with pytest.raises(DataError, match="not the derivative"):
        wrong.adapt(TIME, EVENT)
