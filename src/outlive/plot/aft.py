"""How well an accelerated failure time model's family fits."""

import numpy as np
from matplotlib.axes import Axes

from outlive.evaluation.risk_table import risk_table
from outlive.models.aft.result import AftFit
from outlive.plot.style import COLOURS, GREY, axes, figure, legend, require
from outlive.plot.thin import curve
from outlive.results.curves import log_limits
from outlive.results.fit import from_rows


@figure
def aft_residuals(fit: AftFit, ax: Axes | None = None) -> Axes:
    """The Kaplan-Meier curve of the standardised residuals, against the family's own curve."""
    require(fit, AftFit, "the result of ol.aft")
    likelihood = from_rows(fit.search, "residuals").likelihood
    times, z = likelihood.times, fit.residuals("standardized").to_numpy()
    seen = np.isfinite(z)
    scale = np.exp(fit.log_scales)[likelihood.strata[seen]]
    entry = z[seen] + (times.entry[seen] - times.lower[seen]) / scale
    table = risk_table(z[seen], times.exact[seen], entry, likelihood.weights[seen])
    shown, survival = slice(np.argmax(table.events > 0), None), table.survival()
    band = None
    if not fit.robust:
        _, lower, upper = log_limits(survival, survival * np.sqrt(table.greenwood()), 0.95)
        band = lower[shown], np.minimum(upper[shown], 1)
    ax, grid = axes(ax), np.linspace(table.time[shown][0], table.time[-1], 200)
    style = {"color": COLOURS[0], "label": "Residuals (Kaplan-Meier)"}
    curve(ax, table.time[shown], survival[shown], band, steps=True, **style)
    ax.plot(grid, np.exp(-fit.law.cumulative_hazard(grid)[0]), "--", color=GREY, label="Model")
    ax.set(xlabel="Standardised log time", ylabel="Survival", ylim=(0, 1.02))
    legend(ax, loc="lower left")
    return ax
