"""Contrasts between patients: a spline's effect as a curve, and anything else as rows."""

import numpy as np
from matplotlib.axes import Axes

from outlive.data.columns import quoted
from outlive.errors import DataError
from outlive.plot.intervals import interval_rows, rows_size
from outlive.plot.style import DASHED, axes, figure, legend, line_style, require
from outlive.plot.thin import curve
from outlive.workflow.contrast import Contrast, quantity, ratio_of

MOST_ROWS = 100


@figure
def contrast(result: Contrast, ax: Axes | None = None, *, part: str | None = None) -> Axes:
    """What `ol.contrast` returned: a curve with a band if the profiles run over a measurement.

    Args:
        result: The contrast.
        ax: The axes to draw on.
        part: Of a model's causes, periods or submodels, the only one to draw.
    """
    require(result, Contrast, "the result of ol.contrast")
    tables = {label: table for label, table in result.effects.items() if part in (None, label)}
    if len({quantity(table) for table in tables.values()}) != 1:
        raise DataError(f"Choose what to draw with part=, from {quoted(result.effects, 20)}.")
    first = next(iter(tables.values()))
    ratio, along = ratio_of(first), result.along
    columns = [ratio or "coef", "lower", "upper"]
    title = f"{quantity(first).capitalize()} against {result.reference}"
    if along is None:
        rows = [f"{row} ({k})" if len(tables) > 1 else row for k in tables for row in first.index]
        if len(rows) > MOST_ROWS:
            raise DataError(f"Draw at most {MOST_ROWS} profiles, or vary only one measurement.")
        ax = axes(ax, rows_size(len(rows)))
        estimate, lower, upper = np.vstack([table[columns] for table in tables.values()]).T
        interval_rows(
            ax, rows, estimate, lower, upper, log=bool(ratio), reference=bool(ratio) * 1.0
        )
        ax.set_xlabel(title)
        return ax
    ax, x = axes(ax), result.profiles[along].to_numpy(float)
    order = np.argsort(x)
    for place, (label, table) in enumerate(tables.items()):
        estimate, lower, upper = table[columns].to_numpy()[order].T
        curve(ax, x[order], estimate, (lower, upper), label=label, **line_style(place))
    ax.axhline(bool(ratio) * 1.0, **DASHED)
    ax.set(xlabel=along, ylabel=title, yscale="log" if ratio else "linear")
    legend(ax)
    return ax
