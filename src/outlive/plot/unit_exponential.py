"""The Cox-Snell plot, for any model."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from outlive.errors import DataError
from outlive.evaluation.risk_table import risk_table
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.plot.style import COLOURS, DASHED, axes, figure
from outlive.plot.thin import curve
from outlive.results.curves import log_limits

SQUARE = (4.4, 4.0)


@figure
def cox_snell(fit: Any, ax: Axes | None = None) -> Axes:
    """The cumulative hazard of the Cox-Snell residuals, the diagonal if the model holds."""
    if not hasattr(type(fit), "event_flags"):
        raise DataError(f"{type(fit).__name__} has no Cox-Snell residuals.")
    residuals = fit.residuals("cox_snell").to_numpy()
    return against_diagonal(axes(ax, SQUARE), residuals, fit.event_flags)


def against_diagonal(ax: Axes, residuals: FloatArray, event: BoolArray) -> Axes:
    """Draw the Nelson-Aalen estimate of censored residuals, with its 95% band."""
    table = risk_table(residuals, event)
    se = np.sqrt(table.cumulative_hazard_variance())
    hazard, lower, upper = (
        np.append(0, y) for y in log_limits(table.cumulative_hazard(), se, 0.95)
    )
    curve(ax, np.append(0, table.time), hazard, (lower, upper), steps=True, color=COLOURS[0])
    end = 1.05 * max(residuals[event].max(), hazard[-1])
    ax.plot([0, end], [0, end], **DASHED)
    ax.set(xlim=(0, end), ylim=(0, end), xlabel="Cox-Snell residual", ylabel="Cumulative hazard")
    return ax
