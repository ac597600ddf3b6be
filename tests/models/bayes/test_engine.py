"""The engine against brute force: finite differences and plain sums over fine grids."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from outlive.families.log_time import AFT_FAMILIES
from outlive.models.bayes.cubature import pareto_k
from outlive.models.bayes.effects import EFFECTS
from outlive.models.bayes.marginal import SCORES, Marginal
from outlive.models.bayes.posterior import NormalPrior, Points, Posterior
from outlive.models.bayes.priors import GammaPrior, PCPrior
from outlive.models.bayes.rows import Rows
from outlive.models.bayes.summarise import gaussian_kendall_tau

ERRORS = {"weibull": stats.gumbel_l, "lognormal": stats.norm, "loglogistic": stats.logistic}
families = pytest.mark.parametrize("family", ERRORS)


def posterior_of(family, frailty):
    rng = np.random.default_rng(1)
    cluster = np.repeat(np.arange(6), [1, 1, 2, 3, 5, 12])
    event = np.append([True, False], rng.random(22) < 0.6)
    rows = Rows.arrange(rng.lognormal(2, 1, 24), event, rng.normal(5, 3, (24, 2)), cluster)
    prior = NormalPrior.on(rows, np.array([1, 0, 0.2]), np.array([4, np.nan, 0.1]), {})
    effect = EFFECTS[frailty](AFT_FAMILIES[family])
    return Posterior(rows, effect, prior, GammaPrior(2, 0.5), PCPrior(1, 0.05))


@families
@pytest.mark.parametrize("frailty", EFFECTS)
def test_derivatives_match_differences_and_the_density_at_nodes(family, frailty, monkeypatch):
    posterior, theta = posterior_of(family, frailty), np.array([1.2, 0.3, -0.2, 0.4])
    value, gradient, hessian = posterior.derivatives(theta, -0.3)
    for k, step in enumerate(1e-4 * np.eye(4)):
        up, down = (posterior.derivatives(theta + sign * step, -0.3) for sign in (1, -1))
        assert gradient[k] == pytest.approx((up[0] - down[0]) / 2e-4, rel=1e-4, abs=1e-4)
        assert hessian[k] == pytest.approx((up[1] - down[1]) / 2e-4, rel=1e-3, abs=1e-3)
    points = Points(theta[None], np.array([-0.3]))
    ((_, w, spread),) = posterior.blocks(points)
    at_node = posterior.effect.given(posterior.rows, w, spread).loglik + posterior.log_rest(points)
    assert at_node[0] == pytest.approx(value, abs=1e-3)
    monkeypatch.setattr("outlive.models.bayes.posterior._PIECE", 3)
    assert posterior.loglik(points) + posterior.log_rest(points) == pytest.approx(at_node)


@pytest.mark.parametrize("frailty", ["gamma", "gaussian"])
def test_drawn_effects_have_each_clusters_mean(frailty, monkeypatch):
    monkeypatch.setattr("outlive.models.bayes.posterior._PIECE", 3)
    posterior = posterior_of("lognormal", frailty)
    points = Points(np.tile([1.0, 0.3, -0.2, 0.4], (20_000, 1)), np.full(20_000, -0.3))
    _, w, spread = next(posterior.blocks(points))
    mean = posterior.effect.given(posterior.rows, w, spread).effect[0]
    drawn = posterior.draw_effects(points, np.random.default_rng(0))
    assert drawn.mean(axis=0) == pytest.approx(mean, abs=0.025)


@families
def test_hazards_are_exact_in_both_tails(family):
    z, law = np.array([-1e4, -35, -8, -0.5, 0, 2, 29, 31, 300]), AFT_FAMILIES[family]
    cumulative = law.cumulative(z)
    np.testing.assert_allclose(cumulative, -ERRORS[family].logsf(z), rtol=1e-12)
    np.testing.assert_allclose(law.log_hazard_from(z, cumulative), law.log_hazard(z)[0], atol=1e-9)


@families
@pytest.mark.parametrize(
    ("frailty", "spread"),
    [("gaussian", 0.01), ("gaussian", 0.8), ("gaussian", 25), ("gamma", 0.05), ("gamma", 1.2)],
)
def test_row_averages_match_a_fine_grid(family, frailty, spread):
    posterior, law = posterior_of(family, frailty), ERRORS[family]
    rows = posterior.rows
    w = rows.design @ np.array([1.2, 0.3, -0.2, 0.4])
    given = posterior.effect.given(rows, w[None], np.array([spread]))
    effect = np.linspace(-25 if frailty == "gamma" else -8, 8, 12_001) * spread
    if frailty == "gaussian":
        shifted = np.minimum(w[:, None] - effect, 30)
        log_prior = stats.norm.logpdf(effect, scale=spread)
        log_survival, log_density = law.logsf(shifted), law.logpdf(shifted)
    else:
        log_prior = stats.gamma.logpdf(np.exp(effect), spread**-2, scale=spread**2) + effect
        log_survival = np.exp(effect) * law.logsf(w)[:, None]
        log_density = (law.logpdf(w) - law.logsf(w))[:, None] + effect + log_survival
    terms = np.where(rows.event[:, None], log_density, log_survival)
    joint = log_prior + np.log(effect[1] - effect[0]) + rows.by_cluster(terms, axis=0)
    assert given.loglik[0] == pytest.approx(logsumexp(joint, axis=1).sum(), abs=2e-3)
    for row, cluster in enumerate(rows.cluster):
        weights = np.exp(joint[cluster] - logsumexp(joint[cluster]))
        others = log_prior + terms[(rows.cluster == cluster) & (np.arange(24) != row)].sum(axis=0)
        without = np.exp(others - logsumexp(others))
        mean = weights @ terms[row]
        assert given.mean[0, row] == pytest.approx(mean, abs=2e-3)
        variance = weights @ (terms[row] - mean) ** 2
        assert given.variance[0, row] == pytest.approx(variance, rel=0.03, abs=1e-3)
        assert given.likelihood[0, row] == pytest.approx(weights @ np.exp(terms[row]), rel=2e-3)
        assert 1 / given.surprise[0, row] == pytest.approx(without @ np.exp(terms[row]), rel=3e-3)
        failing = without @ -np.expm1(log_survival[row])
        assert given.failing[0, row] == pytest.approx(failing, abs=2e-3)


def test_a_cluster_far_up_the_weibull_wall_is_still_found():
    posterior = posterior_of("weibull", "gaussian")
    w = np.zeros((2, 24)) + np.array([[900.0], [0.0]])
    far, near = posterior.effect.given(posterior.rows, w, np.full(2, 300.0)).effect
    with_events = posterior.rows.events > 0
    assert far[with_events] == pytest.approx(near[with_events] + 900, abs=0.05)


@pytest.mark.parametrize("prior", [GammaPrior(1, 0.001), GammaPrior(3, 2), PCPrior(0.5, 0.1)])
def test_a_prior_integrates_to_its_quantiles(prior):
    for probability in (0.1, 0.9):
        log_sd = np.linspace(-25, np.log(prior.quantile(np.array(probability))), 40_001)
        mass = np.trapezoid(np.exp(prior.log_density(log_sd)[0]), log_sd)
        assert mass == pytest.approx(probability, rel=1e-4)


@families
def test_kendall_tau_matches_simulated_pairs(family):
    rng = np.random.default_rng(0)
    pairs = 1.3 * rng.normal(size=40_000) + ERRORS[family].rvs(size=(2, 40_000), random_state=rng)
    found = gaussian_kendall_tau(AFT_FAMILIES[family], np.array([1.3]))[0]
    assert found == pytest.approx(stats.kendalltau(*pairs).statistic, abs=0.01)


@pytest.mark.parametrize("shape", [-0.3, 0.2, 0.9])
def test_pareto_k_recovers_a_known_tail(shape):
    weights = stats.genpareto.ppf((np.arange(20_000) + 0.5) / 20_000, shape)
    assert pareto_k(weights) == pytest.approx(shape, abs=0.03)


def test_mixtures_and_divergences_of_normal_marginals():
    one, other = (Marginal(mean=m, sd=1.0, skewness=0.0, curve=m + SCORES) for m in (0.0, 3.0))
    mixed = Marginal.mixture([one, other])
    assert (mixed.mean, mixed.sd) == pytest.approx((1.5, np.sqrt(3.25)))
    truth = stats.norm.cdf([0.5, -2.5]).mean()
    assert mixed.probability_below(0.5) == pytest.approx(truth, abs=1e-3)
    assert one.divergence_from_normal(0.4, 1) == pytest.approx(0.4**2 / 2, rel=0.02)
