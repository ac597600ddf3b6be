"""Predicted curves, one for each patient."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from outlive.data.read import DataSource
from outlive.errors import DataError
from outlive.plot.style import COLOURS, axes, figure, legend, line_style
from outlive.plot.thin import curve, evenly
from outlive.results.curves import Curves

_MOST_CURVES = 100


@figure
def predicted(result: Curves | pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """A line for each patient; of many patients, an even spread from the worst to the best."""
    frame = result.estimate if isinstance(result, Curves) else result
    if frame.empty or frame.columns.dtype.kind not in "iuf":
        raise DataError("Give predictions with a row per patient and a column per time.")
    ax = axes(ax)
    order = np.argsort(frame.columns)
    times, values = frame.columns.to_numpy(float)[order], frame.to_numpy(float)[:, order]
    if len(frame) > len(COLOURS):
        shown = np.argsort(values[:, -1])[evenly(len(frame), _MOST_CURVES)]
        ax.plot(times, values[shown].T, color=COLOURS[0], alpha=0.3, linewidth=0.7)
    else:
        for row, name in enumerate(frame.index):
            band = None
            if isinstance(result, Curves):
                band = result.lower.to_numpy()[row, order], result.upper.to_numpy()[row, order]
            marker = "o" if len(times) < 10 else None
            curve(ax, times, values[row], band, label=str(name), marker=marker, **line_style(row))
        legend(ax, title=frame.index.name)
    ax.set(xlabel="Time", ylabel=frame.attrs.get("label", "Survival"))
    if not np.nanmin(values) < 0:  # A marker's level may be negative.
        chance = "hazard" not in ax.get_ylabel().lower() and not np.nanmax(values) > 1
        ax.set_ylim(0, 1.02 if chance else None)
    return ax


def for_patients(
    fit: Any,
    *,
    ax: Axes | None = None,
    new: DataSource | None = None,
    times: ArrayLike | None = None,
) -> Axes:
    """The survival that a fit predicts for the patients in `new`."""
    if not hasattr(fit, "predict_survival"):
        raise DataError(f"{fit.title}: this kind of fit predicts no survival curves.")
    if times is None and np.isfinite(fit.last_time):
        times = np.linspace(0, fit.last_time, 200)
    if new is None or times is None:
        raise DataError("Give the patients and times: ol.plot.survival(fit, new=table, times=...).")
    return predicted(fit.predict_survival(new, times), ax=ax)
