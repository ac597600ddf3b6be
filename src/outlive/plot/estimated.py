"""Curves estimated without a model, with their numbers at risk."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy

from outlive.data.columns import as_label, quoted
from outlive.errors import DataError
from outlive.evaluation.step_curves import StepCurve, StepCurves, round_times
from outlive.numerics.arrays import FloatArray
from outlive.plot.style import COLOURS, INK, SIZE, axes, figure, legend, line_style, require
from outlive.plot.thin import along_curve, curve

_MOST_BANDS = 4
_MOST_RISK_ROWS = 12
_ROW_POINTS = 12


@figure
def kaplan_meier(
    result: StepCurves,
    ax: Axes | None = None,
    *,
    bands: bool | None = None,
    marks: bool = True,
    at_risk: bool = True,
    cause: Any = None,
    until: float | None = None,
    xlabel: str = "Time",
) -> Axes:
    """Kaplan-Meier, Nelson-Aalen or Aalen-Johansen curves.

    Args:
        result: What `ol.kaplan_meier`, `ol.nelson_aalen` or `ol.aalen_johansen` returned.
        ax: The axes to draw on. The numbers at risk need room below: use a constrained layout.
        bands: Whether to shade pointwise intervals; by default, for up to four curves.
        marks: Whether to mark censored times.
        at_risk: Whether to list the numbers at risk under the axis, for up to twelve groups.
        cause: Of competing causes, the only one to draw.
        until: Where the time axis ends.
        xlabel: The title of the time axis, such as "Days from diagnosis".
    """
    require(result, StepCurves, "the result of ol.kaplan_meier")
    curves = _of_cause(result, cause)
    first = min(one.entry_time[0] for one in curves.values())
    last = max(one.time[-1] for one in curves.values()) if until is None else until
    if until is not None and not first < until < np.inf:
        raise DataError(f"until is {until}: give a time after {first:g}.")
    ax = axes(ax, curves_size(result) if at_risk else SIZE)
    shaded = len(curves) <= _MOST_BANDS if bands is None else bands
    for place, (label, one) in enumerate(curves.items()):
        _draw(ax, one, result.start, last, shaded, marks, label=label, **line_style(place))
    ticks = round_times(last, first)
    ticks = np.append(0.0, ticks) if first == 0 else ticks
    top = max(1.02 * result.start, ax.get_ylim()[1] if not result.start else 0, 0.01)
    ylabel = result.label + ("" if cause is None else f" of cause {as_label(cause)}")
    ax.set(xticks=ticks, xlabel=xlabel, ylabel=ylabel, ylim=(0, min(top, result.ceiling * 1.02)))
    ax.set_xlim(first - 0.03 * (last - first), last + 0.02 * (last - first or 1))
    if len(curves) > 1:
        legend(ax, **({"loc": _corner(result)} if len(curves) <= len(COLOURS) else {}))
    if at_risk and len(result.groups) <= _MOST_RISK_ROWS:
        _numbers_at_risk(ax, result.groups, ticks, len(curves) == len(result.groups))
    return ax


def curves_size(result: StepCurves) -> tuple[float, float]:
    """The size of a figure with room for the numbers at risk."""
    rows = len(result.groups) + 1 if len(result.groups) <= _MOST_RISK_ROWS else 0
    return SIZE[0], SIZE[1] + rows * _ROW_POINTS / 72


def _of_cause(result: StepCurves, cause: Any) -> Mapping[str, StepCurve]:
    if cause is None:
        return result.curves
    keys = getattr(result, "keys", ())
    pairs = zip(keys, result.curves.values())
    if own := {group: one for (group, name), one in pairs if name == as_label(cause)}:
        return own
    known = quoted(dict.fromkeys(name for _, name in keys)) or "none"
    raise DataError(f"cause is {cause!r}, but the competing causes are {known}.")


def _corner(result: StepCurves) -> str:
    """Away from the curves: those that start high and stay high leave the bottom free."""
    if not result.start:
        return "upper left"
    highest = max(one.estimate[-1] for one in result.curves.values())
    return "upper right" if highest < 0.4 else "lower left"


def _draw(
    ax: Axes, one: StepCurve, start: float, last: float, band: bool, marks: bool, **style: Any
) -> None:
    shown = np.searchsorted(one.time, last, side="right")
    time = np.concatenate([one.entry_time[:1], one.time[:shown], [min(last, one.time[-1])]])

    def heights(values: FloatArray) -> FloatArray:
        steps = np.append(start, values[:shown])
        return np.append(steps, steps[-1])

    def held(values: FloatArray) -> FloatArray:
        """A limit is undefined once everyone has failed, but the band runs up to that time."""
        values = heights(values)
        return np.where(np.isnan(values), np.roll(values, 1), values)

    limits = (held(one.lower), held(one.upper)) if band else None
    curve(ax, time, heights(one.estimate), limits, steps=True, **style)
    if marks:
        censored = np.flatnonzero(one.censored[:shown])
        x, y = one.time[censored], one.estimate[censored]
        keep = along_curve(x, y, cells=200)
        ax.plot(x[keep], y[keep], "|", color=style["color"], markersize=5, markeredgewidth=0.7)


def _numbers_at_risk(
    ax: Axes, groups: Mapping[str, StepCurve], ticks: FloatArray, coloured: bool
) -> None:
    figure = ax.figure.figure  # The whole figure, if the axes lie in a part of one.

    def write(x: float, row: int, text: str, along: Any, shift: float = 0, **style: Any) -> None:
        down = -38 - row * _ROW_POINTS
        place = offset_copy(along, figure, shift, down, units="points")
        ax.text(x, 0, text, transform=place, va="top", fontsize=8, **style)

    write(0, 0, "Number at risk", ax.transAxes, fontweight="bold")
    for place, (label, one) in enumerate(groups.items()):
        colour = line_style(place)["color"] if coloured else INK
        if len(groups) > 1:
            short = label if len(label) <= 30 else f"{label[:14]}…{label[-15:]}"
            write(0, place + 1, short, ax.transAxes, -12, ha="right", color=colour)
        for time, count in zip(ticks, one.n_risk(ticks)):
            write(time, place + 1, f"{count:,.0f}", ax.get_xaxis_transform(), ha="center")
