"""Says when the prior, or the integration, decides more of the answer than a reader would think."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.special import ndtr

from outlive.data.columns import listed
from outlive.models.bayes.cubature import TARGET_ERROR, Integral
from outlive.models.bayes.marginal import SCORES, Marginal
from outlive.models.bayes.posterior import Posterior
from outlive.models.bayes.priors import SpreadPrior
from outlive.numerics.arrays import BoolArray
from outlive.results.table import format_value

_FEW_CLUSTERS = 5
_MOSTLY_PRIOR = 0.7  # The overlap of prior and posterior.
_LITTLE_SHRINKAGE = 0.4  # The posterior sd over the prior sd.


def overlap(prior: SpreadPrior, sd: Marginal) -> float:
    """The area that the prior and posterior densities share: 1 if the data said nothing."""
    ratio = np.exp(prior.log_density(sd.curve)[0]) / sd.density(log=True)[1]
    return float(np.trapezoid(np.minimum(ratio, 1), ndtr(SCORES)))


def doubts(integral: Integral, coef: list[str], hyper: Mapping[str, Marginal]) -> Iterator[str]:
    """The text of each caution."""
    posterior = integral.posterior
    if led := [name for name, is_led in zip(coef, _led_by_prior(integral)) if is_led]:
        yield (
            f"The prior decides much of the estimate for {listed(led)}: the posterior is not far "
            "narrower than the prior. If that prior is vague, the data cannot bound the effect (a "
            "level may have no events), and only one limit of its interval means anything."
        )
    if posterior.has_frailty:
        yield from _frailty_doubts(posterior, hyper["frailty_sd"])
    prior = posterior.sigma_prior
    if prior is not None and overlap(prior, hyper["sigma"]) > _MOSTLY_PRIOR / 2:
        yield "The prior decides much of the estimate of sigma: try another `precision` prior."
    if integral.error > 2 * TARGET_ERROR:
        yield (
            "The posterior is far from normal, and its integration is less exact than usual: "
            f"estimates may be off by {2 * integral.error:.2f} posterior sd, and limits by more."
        )


def _led_by_prior(integral: Integral) -> BoolArray:
    """Coefficients whose variance comes mostly from combinations that the data hardly narrow.

    If a reference level has no events, the others' shared shift is free, though no one of them is.
    """
    posterior, theta = integral.posterior, integral.nodes.points.theta
    matrix = posterior.coef_prior.matrix
    scores = (theta[:, 1:] / theta[:, :1]) @ matrix.T
    scores -= integral.weights @ scores
    variances, combinations = np.linalg.eigh((scores.T * integral.weights) @ scores)
    shares = (posterior.rows.to_raw @ np.linalg.solve(matrix, combinations)) ** 2 * variances
    return shares[:, variances > _LITTLE_SHRINKAGE**2].sum(axis=1) > shares.sum(axis=1) / 2


def _frailty_doubts(posterior: Posterior, sd: Marginal) -> Iterator[str]:
    prior, rows = posterior.frailty_prior, posterior.rows
    shared, n_clusters = overlap(prior, sd), len(rows.events)
    prior_median, prior_limit = prior.quantile(np.array([0.5, 0.995]))
    median = float(sd.quantile(0.5))
    compared = (
        f"The median of the frailty's sd is {format_value(prior_median)} before the data and "
        f"{format_value(median)} after them, and the two densities overlap by {shared:.0%}."
    )
    if n_clusters < _FEW_CLUSTERS:
        yield (
            f"The prior decides the frailty's spread: {n_clusters} clusters cannot identify a "
            f"variance. {compared} With so few, enter the cluster as a covariate instead."
        )
    elif shared > _MOSTLY_PRIOR:
        yield f"The prior decides much of the frailty's spread. {compared} Try another prior."
    elif median > prior_limit and n_clusters < 100:
        yield (
            "The data want a larger frailty than its prior allows, so its spread is probably too "
            f"small. {compared} Try a wider prior, such as PCPrior({2 * median:.2g}, 0.1)."
        )
    if n_clusters == len(rows.event):
        yield (
            "Every cluster has one row, so only the family's shape and the priors tell the "
            "frailty from the spread of the times."
        )
    if len(modes := _modes(sd)) > 1:
        yield (
            f"The posterior of the frailty's sd has two modes, near {modes[0]:.2g} and "
            f"{modes[-1]:.2g}: the prior and the data disagree, and no one number sums it up."
        )


def _modes(sd: Marginal) -> list[float]:
    """Peaks of the density of log sd that a real valley divides."""
    values, density = (part[np.abs(SCORES) < 2.3] for part in sd.density(log=True))
    left, right = np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
    valley = int(np.argmin(density / np.minimum(left, right)))
    if density[valley] > 0.6 * min(left[valley], right[valley]):
        return [float(values[density.argmax()])]
    return [
        float(values[density[:valley].argmax()]),
        float(values[valley + density[valley:].argmax()]),
    ]
