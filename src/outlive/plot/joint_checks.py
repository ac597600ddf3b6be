"""Residual plots for mixed and joint models."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from outlive.models.joint.base import JointFit
from outlive.models.joint.latent.typical import binned_means
from outlive.models.joint.marker_fit import MarkerFit
from outlive.numerics.arrays import FloatArray
from outlive.plot.style import GREY, axes, colour, figure, legend, require
from outlive.plot.thin import along_curve, in_cloud

_DOTS: dict[str, Any] = {"marker": "o", "linestyle": "", "markersize": 2.6, "markeredgewidth": 0}


@figure
def marker_residuals(fit: MarkerFit, ax: Axes | None = None, *, kind: str = "conditional") -> Axes:
    """The marker's "conditional" or "marginal" residuals against its fitted values."""
    fitted = _marker_fit(fit).fitted(kind)
    ax = _cloud(axes(ax), fitted.to_numpy(), fit.residuals(kind).to_numpy())
    ax.set(xlabel=f"Fitted {fit.layout.marker_name}", ylabel=f"{fitted.name} residual".capitalize())
    return ax


@figure
def marker_qq(fit: MarkerFit, ax: Axes | None = None, *, kind: str = "conditional") -> Axes:
    """The marker's residuals against normal quantiles, with a line through the quartiles."""
    name = _marker_fit(fit).fitted(kind).name
    residuals = np.sort(fit.residuals(kind).to_numpy())
    normal = ndtri((np.arange(len(residuals)) + 0.5) / len(residuals))
    ax, shown = axes(ax), along_curve(normal, residuals)
    ax.plot(normal[shown], residuals[shown], color=colour(0), **_DOTS)
    first, third = zip(ndtri([0.25, 0.75]), np.quantile(residuals, [0.25, 0.75]))
    ax.axline(first, third, color=GREY, linewidth=0.8)
    ax.set(xlabel="Normal quantile", ylabel=f"{name} residual".capitalize())
    return ax


@figure
def martingale(fit: JointFit, ax: Axes | None = None, *, cause: Any = None) -> Axes:
    """Each subject's martingale residual against the marker fitted at their first reading."""
    require(fit, JointFit, "a joint model")
    residuals = fit.residuals("martingale", cause=cause).to_numpy()
    assert fit.visits is not None
    read, first = np.unique(fit.visits.owner, return_index=True)
    # Not the last reading, whose time depends on the outcome.
    level = fit.fitted().to_numpy()[np.argsort(np.argsort(fit.visits.rows))[first]]
    ax = _cloud(axes(ax), level, residuals[read])
    label = f"Fitted {fit.layout.marker_name} at the first reading"
    ax.set(xlabel=label, ylabel="Martingale residual")
    return ax


def _marker_fit(fit: MarkerFit) -> MarkerFit:
    require(fit, MarkerFit, "a mixed or joint model")
    return fit


def _cloud(ax: Axes, x: FloatArray, y: FloatArray) -> Axes:
    shown = in_cloud(x, y)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.plot(x[shown], y[shown], color=colour(0), alpha=0.4, **_DOTS)
    means = binned_means(x, y[:, None], np.ones(len(x)))
    ax.plot(*means, color=colour(1), marker="o", markersize=3, label="Means")
    legend(ax, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return ax
