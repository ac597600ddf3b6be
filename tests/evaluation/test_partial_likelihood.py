import numpy as np
import pytest
from numpy.testing import assert_allclose

from outlive.evaluation.partial_likelihood import PartialLikelihood


def messy(seed=0, n=70):
    rng = np.random.default_rng(seed)
    start = rng.integers(0, 6, n).astype(float)
    return {
        "x": rng.normal(size=(n, 3)),
        "time": start + rng.integers(1, 8, n),
        "event": rng.random(n) < 0.7,
        "start": start,
        "strata": rng.integers(0, 3, n),
        "weights": rng.uniform(0.5, 2, n),
    }


def by_definition(coef, ties, x, time, event, start, strata, weights):
    eta = x @ coef
    risk, total = weights * np.exp(eta), 0.0
    for stratum, u in set(zip(strata[event], time[event])):
        at_risk = (strata == stratum) & (start < u) & (u <= time)
        tied = at_risk & event & (time == u)
        shares = np.arange(tied.sum()) / tied.sum() * (ties == "efron")
        sums = risk[at_risk].sum() - shares * risk[tied].sum()
        total += weights[tied] @ eta[tied] - weights[tied].mean() * np.log(sums).sum()
    return total


def slope(function, at, step=1e-5):
    axes = step * np.eye(len(at))
    return np.array([(function(at + axis) - function(at - axis)) / (2 * step) for axis in axes])


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("seed", range(3))
def test_value_and_derivatives(ties, seed):
    rows, coef = messy(seed), np.array([0.4, -0.7, 0.1])
    model = PartialLikelihood(**rows, ties=ties)
    state = model.at(coef)
    assert_allclose(state.loglik, by_definition(coef, ties, **rows), rtol=1e-12)
    assert_allclose(state.score, slope(lambda b: model.at(b).loglik, coef), rtol=1e-6)
    assert_allclose(state.information(), -slope(lambda b: model.at(b).score, coef), rtol=1e-6)
    assert_allclose(model.weights @ state.score_residuals(), state.score, rtol=1e-9)
    jumps = slope(lambda b: (h := model.at(b).hazards).jumps[:, 0] * np.exp(-h.shift), coef)
    assert_allclose(state.mean_jumps() * np.exp(-state.hazards.shift), -jumps.T, atol=1e-7)


def test_late_entrants_with_enormous_risks_do_not_swamp_earlier_sums():
    rows, coef = messy(), np.array([25.0, 0.3, 0.0])
    rows["x"][:, 0] = rows["start"]
    loglik = PartialLikelihood(**rows).at(coef).loglik
    assert_allclose(loglik, by_definition(coef, "efron", **rows), rtol=1e-12)


def test_subsets_and_warm_starts_reach_the_same_maximum():
    rows = messy()
    direct = PartialLikelihood(**rows | {"x": rows["x"][:, [0, 2]]}).fit()
    subset = PartialLikelihood(**rows).subset(np.array([0, 2]))
    for start in (None, np.array([3.0, -3.0]), np.array([900.0, 0.0])):
        assert_allclose(subset.fit(start).coef, direct.coef, atol=1e-7)


def test_useless_columns_are_marked_and_leave_the_rest_alone():
    rows = messy()
    x = rows["x"]
    wide = np.column_stack([x, np.full(len(x), 0.1), x[:, 0] - x[:, 1], rows["strata"]])
    estimate = PartialLikelihood(**rows | {"x": wide}).fit()
    assert estimate.aliased.tolist() == [False] * 3 + [True] * 3
    assert_allclose(estimate.coef[:3], PartialLikelihood(**rows).fit().coef, atol=1e-8)


@pytest.mark.parametrize("n", [70, 20_000])
def test_a_level_without_events_is_infinite_and_its_rows_drop_out(n):
    rows = messy(n=n)
    spared = ~rows["event"] & (np.arange(n) % 2 == 0)
    estimate = PartialLikelihood(**rows | {"x": np.column_stack([rows["x"], spared])}).fit()
    rest = PartialLikelihood(**{name: value[~spared] for name, value in rows.items()}).fit()
    assert estimate.infinite.tolist() == [False, False, False, True]
    assert_allclose(estimate.coef[:3], rest.coef, atol=1e-6)
    assert_allclose(estimate.se[:3], rest.se, rtol=1e-4)
