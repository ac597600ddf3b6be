import mpmath as mp
import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import kendalltau

from outlive.families.registry import LAWS
from outlive.numerics.differences import jacobian

NAMES = ["gamma", "inverse_gaussian", "positive_stable", "lognormal"]
D = np.array([0, 0, 1, 2, 7, 40, 2000, 2000])
S = np.array([1e-4, 3.0, 0.2, 5.0, 1.5, 55.0, 1700.0, 2600.0])
LAPLACE = {
    "gamma": lambda s, v: (1 + v * s) ** (-1 / v),
    "inverse_gaussian": lambda s, v: mp.exp((1 - mp.sqrt(1 + 2 * v * s)) / v),
    "positive_stable": lambda s, v: mp.exp(-(s ** (1 - v))),
}


@pytest.mark.parametrize("name", LAPLACE)
def test_moments_are_derivatives_of_the_laplace_transform(name):
    with mp.workdps(60):
        truth = [
            float(mp.log(abs(mp.diff(lambda s: LAPLACE[name](s, mp.mpf(0.4)), s, int(d)))))
            for d, s in zip(D[:5], S[:5])
        ]
    assert LAWS[name].log_moment(D[:5], S[:5], 0.4).value == pytest.approx(truth, abs=1e-12)


@pytest.mark.parametrize("v", [0.05, 0.4, 0.8])
@pytest.mark.parametrize("name", NAMES)
def test_moments_are_integrals_over_the_density_even_with_2000_events(name, v):
    law = LAWS[name]
    spread = law.spread(v, 40)
    w = np.arange(spread.lower, spread.upper, 0.01)
    log_density = law.log_density(w, v)
    integrand = log_density - logsumexp(log_density) + np.outer(D, w) - np.outer(S, np.exp(w))
    assert law.log_moment(D, S, v).value == pytest.approx(logsumexp(integrand, axis=1), abs=1e-8)


@pytest.mark.parametrize(
    ("name", "v"), [(n, v) for n in NAMES for v in (0.002, 0.3, 0.9, 8.0) if v < LAWS[n].upper]
)
def test_derivatives_match_finite_differences(name, v):
    law = LAWS[name]
    moment = law.log_moment(D, S, v)
    in_s = jacobian(lambda x: np.array(law.log_moment(D, S * x, v)), np.ones(1), 3e-4)[0] / S
    in_v = jacobian(lambda x: np.array(law.log_moment(D, S, v * x[0])), np.ones(1), 1e-3)[0] / v
    for exact, numeric in [
        (moment.ds, in_s[0]),
        (moment.dss, in_s[1]),
        (moment.dv, in_v[0]),
        (moment.dvv, in_v[3]),
        (moment.dsv, in_v[1]),
    ]:
        assert exact == pytest.approx(numeric, rel=1e-4, abs=2e-5)


@pytest.mark.parametrize("name", NAMES)
def test_zero_is_the_limit_of_a_vanishing_frailty(name):
    at_zero, near = (LAWS[name].log_moment(D[:6], S[:6], v) for v in (0.0, 1e-11))
    assert at_zero.value == pytest.approx(-S[:6], abs=1e-11)
    assert np.array(at_zero) == pytest.approx(np.array(near), rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_samples_have_the_stated_transform_and_kendall_tau(name):
    law, rng = LAWS[name], np.random.default_rng(1)
    z = law.sample(0.6, 40_000, rng)
    s = np.array([0.3, 2.0])
    assert np.exp(-np.outer(s, z)).mean(axis=1) == pytest.approx(
        np.exp(law.marginal(s, 0.6).value), abs=0.006
    )
    tau = kendalltau(*(rng.exponential(size=(2, len(z))) / z)).statistic
    assert law.kendall_tau(0.6) == pytest.approx(tau, abs=0.01)


def test_inverse_gaussian_tau_joins_its_series():
    tau = LAWS["inverse_gaussian"].kendall_tau
    assert tau(0.003 - 1e-13) == pytest.approx(tau(0.003), rel=1e-8)


def test_lognormal_takes_a_variance_per_cluster():
    law, v = LAWS["lognormal"], np.linspace(0, 3, len(D))
    one_by_one = [law.log_moment(D[[i]], S[[i]], v[i]).value[0] for i in range(len(D))]
    assert law.log_moment(D, S, v).value == pytest.approx(one_by_one, abs=1e-10)
