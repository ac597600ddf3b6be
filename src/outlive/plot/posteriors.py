"""Figures of Bayesian fits."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import bdtr

from outlive.errors import DataError
from outlive.models.bayes.marginal import SCORES, tails
from outlive.models.bayes.result import BayesFit
from outlive.models.bayes.wording import PARAMETER_LABELS
from outlive.plot.intervals import rows_size
from outlive.plot.style import (
    BAND_ALPHA,
    COLOURS,
    DASHED,
    GREY,
    LIGHT,
    axes,
    figure,
    legend,
    require,
)
from outlive.plot.thin import curve, in_cloud

_SHOWN = np.abs(SCORES) <= 3.2


@figure
def posterior(fit: BayesFit, ax: Axes | None = None, *, term: str | None = None) -> Axes:
    """One parameter's posterior density, with its 95% credible interval shaded.

    Args:
        fit: From `ol.bayes_aft`.
        ax: The axes to draw on.
        term: A row of `fit.table()` or `fit.hyperparameters()`; by default the first effect.
    """
    known = _checked(fit).hyperparameter_marginals | fit.marginals
    name = list(fit.marginals)[:2][-1] if term is None else term
    if name not in known:
        raise DataError(f"There is no parameter '{name}'. Choose from {', '.join(known)}.")
    values, density = (part[_SHOWN] for part in known[name].density())
    ax = axes(ax)
    ax.plot(values, density, color=COLOURS[0])
    inside = np.abs(SCORES[_SHOWN]) <= 1.96
    ax.fill_between(values, density, where=inside, color=COLOURS[0], alpha=BAND_ALPHA, linewidth=0)
    if name in fit.marginals and values[0] < 0 < values[-1]:
        ax.axvline(0, **DASHED)
    label = name if name in fit.marginals else PARAMETER_LABELS[name]
    ax.set(xlabel=label, ylabel="Posterior density", ylim=(0, None))
    return ax


@figure
def prior_posterior(fit: BayesFit, ax: Axes | None = None) -> Axes:
    """The frailty's sd before and after the data. Where the two agree, the prior decides."""
    if not _checked(fit).has_frailty:
        raise DataError("This model has no frailty: fit it with cluster=.")
    prior, sd = fit.priors.frailty, fit.hyperparameter_marginals["frailty_sd"]
    values, density = (part[_SHOWN] for part in sd.density(log=True))
    low, high = np.clip(prior.quantile(np.array([0.01, 0.995])), 1e-4, 100)
    low, high = min(low, float(sd.quantile(0.01))), max(high, values[-1])
    grid = np.geomspace(low, 1.2 * high, 200)
    ax = axes(ax)
    ax.set_xscale("log")
    ax.plot(grid, np.exp(prior.log_density(np.log(grid))[0]), label="Prior", **DASHED)
    ax.plot(values, density, color=COLOURS[0], label="Posterior")
    ax.fill_between(values, density, color=COLOURS[0], alpha=BAND_ALPHA, linewidth=0)
    ax.set(xlabel="Frailty sd", ylabel="Density of log sd", xlim=grid[[0, -1]], ylim=(0, None))
    legend(ax)
    return ax


@figure
def pit(fit: BayesFit, ax: Axes | None = None, *, seed: int = 0) -> Axes:
    """The histogram of PIT values, randomised for censored rows: flat if the model holds.

    The band is where 95% of the bars would end by chance.
    """
    values = _checked(fit).randomised_pit(seed)
    n = len(values)
    bins = int(np.clip(n // 15, 5, 20))
    band = np.searchsorted(bdtr(np.arange(n + 1), n, 1 / bins), tails(0.95)[::2])
    ax = axes(ax)
    ax.axhspan(*band, color=LIGHT, alpha=0.6, linewidth=0)
    ax.hist(values, bins, range=(0, 1), color=COLOURS[0], alpha=0.5, edgecolor="white")
    ax.hlines(band, 0, 1, GREY, linewidth=0.5)
    ax.axhline(n / bins, **DASHED)
    ax.set(xlabel="Probability integral transform", ylabel="Rows", xlim=(0, 1))
    return ax


@figure
def cpo(fit: BayesFit, ax: Axes | None = None) -> Axes:
    """Each row's log CPO by its time. The lowest points are the rows that surprise the model."""
    rows = _checked(fit).row_checks()
    ax = axes(ax)
    shown = rows.iloc[in_cloud(rows["time"], rows["log_cpo"])]
    for event, label, marker in ((True, "Event (a density)", "o"), (False, "Censored", "+")):
        own = shown[shown["event"] == event]
        style: dict[str, Any] = {"color": COLOURS[not event], "markersize": 3.5, "alpha": 0.7}
        if len(own):
            ax.plot(own["time"], own["log_cpo"], marker, label=label, **style)
    if len(doubted := rows[rows["unreliable"]].nsmallest(200, "log_cpo")):
        ring: dict[str, Any] = {"color": COLOURS[6], "markersize": 9, "markerfacecolor": "none"}
        ax.plot(doubted["time"], doubted["log_cpo"], "o", label="Approximate", **ring)
    ax.set(xlabel="Time", ylabel="Log CPO")
    legend(ax, loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
    return ax


@figure
def lpml(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """How far each model's LPML is below the best, with two standard errors, from `ol.compare`."""
    if not isinstance(table, pd.DataFrame) or "delta_lpml" not in table:
        raise DataError("Give the table that ol.compare makes of Bayesian fits.")
    ax, rows = axes(ax, rows_size(len(table))), np.arange(len(table))
    gap, margin = table["delta_lpml"], 2 * table["delta_lpml_se"]
    ax.axvline(0, **DASHED)
    ax.hlines(rows, gap - margin, gap + margin, color=COLOURS[0])
    ax.plot(gap, rows, "s", color=COLOURS[0])
    ax.set_yticks(rows, [str(name) for name in table.index])
    ax.set(xlabel="LPML less that of the best model", ylim=(len(rows) - 0.4, -0.6))
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
    return ax


@figure
def average_survival(fit: BayesFit, ax: Axes | None = None) -> Axes:
    """Posterior survival at the average covariates, in a new cluster, with its 95% band."""
    times = fit.horizon * np.linspace(0, 1, 100) ** 2
    mean, lower, upper = fit.predictive.survival(fit.average_x[None], times, tails(0.95)[::2])[:, 0]
    ax = axes(ax)
    curve(ax, times, mean, (lower, upper), color=COLOURS[0])
    ax.set(xlabel="Time", ylabel="Survival at average covariates", ylim=(0, 1.02))
    return ax


def _checked(fit: BayesFit) -> BayesFit:
    require(fit, BayesFit, "a fit from ol.bayes_aft")
    return fit
