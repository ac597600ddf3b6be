"""From weighted nodes to the marginals of parameters and of each cluster's frailty."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import erf, ndtri

from outlive.families.closed_laws import GammaFrailty
from outlive.families.log_time import EXTREME_VALUE, NORMAL, ErrorLaw
from outlive.models.bayes.cubature import Integral
from outlive.models.bayes.marginal import (
    DETAILED,
    SMOOTH,
    STIFF,
    Marginal,
    moments,
    raw_quantiles,
    rising,
    smoothed,
)
from outlive.models.bayes.posterior import Points, Posterior
from outlive.numerics.arrays import FloatArray

_FINE_NODES = 8192
_CELLS = 2_000_000  # Nodes times clusters held at once.
_GOLDEN = (np.sqrt(5) - 1) / 2


def hyperparameter_names(posterior: Posterior) -> list[str]:
    """Those that the model has, in the order of `marginals`."""
    names = [] if posterior.sigma_prior is None else ["sigma"]
    frailty = ["frailty_sd", "frailty_variance", "kendall_tau"] if posterior.has_frailty else []
    return names + frailty


def marginals(integral: Integral) -> list[Marginal]:
    """Those of the coefficients, and then of `hyperparameter_names`."""
    posterior, nodes, weights = integral.posterior, integral.nodes, integral.weights
    size = len(posterior.coef_prior.centre)
    values = _quantities(posterior, nodes.points)
    raw = raw_quantiles(values, weights)
    noise = np.zeros_like(raw)
    if len(weights) < _FINE_NODES:
        # The proposal's own quantiles cost no likelihood, so a far finer rule gives them. Only the
        # correction, which is small and smooth, is left to the coarse rule.
        fine = integral.proposal.rule(_FINE_NODES)
        rough = raw_quantiles(_quantities(posterior, fine.points), fine.weights)
        noise = raw - raw_quantiles(values, nodes.weights)
        raw, noise = rough, smoothed(noise, STIFF if len(weights) < 2048 else SMOOTH)
    found = []
    for k, row in enumerate(values):
        of_frailty = posterior.has_frailty and k >= len(values) - 3
        curve = rising(smoothed(raw[k], DETAILED if of_frailty else SMOOTH) + noise[k])
        natural = np.where(weights > 0, row, 0)
        mean, sd, skewness = map(float, moments(np.exp(natural) if k >= size else natural, weights))
        found.append(Marginal(mean=mean, sd=sd, skewness=skewness, curve=curve, positive=k >= size))
    return found


def _quantities(posterior: Posterior, points: Points) -> FloatArray:
    """A row for each coefficient, and for the log of each hyperparameter."""
    *coef, log_sigma, log_sd = posterior.natural(points).T
    rows = coef if posterior.sigma_prior is None else [*coef, log_sigma]
    if not posterior.has_frailty:
        return np.array(rows)
    grid = np.linspace(points.log_spread.min(), points.log_spread.max(), 200)
    if posterior.effect.shifts_time:
        tau = gaussian_kendall_tau(posterior.effect.law, np.exp(grid))
    else:
        tau = np.array([GammaFrailty().kendall_tau(v) for v in np.exp(2 * grid)])
    return np.array([*rows, log_sd, 2 * log_sd, np.interp(points.log_spread, grid, np.log(tau))])


def gaussian_kendall_tau(law: ErrorLaw, spread: FloatArray) -> FloatArray:
    """That of two like patients in a cluster, for an effect whose sd is `spread` times sigma.

    Given the gap between two clusters' effects, each of two pairs agrees with it independently.
    """
    log_z = np.linspace(-12, 2.2, 143)
    weights = np.exp(log_z - np.exp(2 * log_z) / 2)
    gap = np.sqrt(2) * spread[:, None] * np.exp(log_z)
    if law is EXTREME_VALUE:
        agreement = np.tanh(gap / 2)
    elif law is NORMAL:
        agreement = erf(gap / 2)
    else:
        half = np.clip(gap, 1e-3, 100) / 2
        agreement = np.where(gap < 1e-3, gap / 3, 1 / np.tanh(half) - half / np.sinh(half) ** 2)
    return agreement**2 @ weights / weights.sum()


def cluster_marginals(integrals: Sequence[Integral]) -> tuple[FloatArray, FloatArray]:
    """Each frailty's mean, sd and skewness, and its quantile curve, mixed over the integrals.

    A gamma frailty's curve is that of its log.
    """
    weights = np.concatenate([one.weights[one.weights > 0] for one in integrals]) / len(integrals)
    first = integrals[0].posterior
    n_clusters, size = len(first.rows.events), max(_CELLS // len(weights), 1)
    # A frailty is a spike on a slab where the spread is in doubt, so smooth only as nodes require.
    penalty = max(SMOOTH * min(256 / len(weights), 1) ** 2, DETAILED)
    figures, curves = [], []
    for start in range(0, n_clusters, size):
        end = min(start + size, n_clusters)
        effects = np.hstack([_effects(one, start, end) for one in integrals])
        natural = effects if first.effect.shifts_time else np.exp(effects)
        figures.append(np.column_stack(moments(natural, weights)))
        curves.append(rising(smoothed(raw_quantiles(effects, weights), penalty)))
    return np.vstack(figures), np.vstack(curves)


def _effects(integral: Integral, start: int, end: int) -> FloatArray:
    """The frailty is one more coordinate of the rule, with one score for each mirrored pair."""
    live, weights = np.flatnonzero(integral.weights), integral.nodes.weights
    scores = ndtri((np.arange(len(weights)) // 2 * _GOLDEN + 0.25) % 1)
    mean, sd, _ = moments(scores, weights)
    some = replace(integral.posterior, rows=integral.posterior.rows.clusters(start, end))
    return some.effects_at(integral.nodes.points.take(live), ((scores - mean) / sd)[live, None]).T
