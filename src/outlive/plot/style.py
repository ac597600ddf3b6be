"""One look for every figure, in which users' labels stay plain text."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from types import UnionType
from typing import Any, ParamSpec

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from outlive.errors import DataError

P = ParamSpec("P")

INK, GREY, LIGHT = "#1c1c1c", "#6f6f6f", "#d9d9d9"
COLOURS = ("#1f5a8a", "#c8531a", "#1b8a6b", "#9b4f96", "#b8860b", "#4aa3d8", "#a02c3a", "#555555")
"""Told apart by readers with the common colour vision deficiencies."""
BAND_ALPHA = 0.16
SIZE = (6.4, 3.8)
"""Inches: the width of a journal's text."""

DASHED: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": (0, (3, 3))}
"""A line of reference."""

_RC: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.limits": (-5, 7),
    "axes.prop_cycle": mpl.rcsetup.cycler(color=COLOURS),
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "outlive",
    "pdf.fonttype": 42,
} | dict.fromkeys(["text.color", "axes.edgecolor", "axes.labelcolor"], INK)


def journal_style() -> AbstractContextManager[None]:
    """A context with our settings, which leaves the user's own as they were."""
    return mpl.rc_context(_RC)


def figure(draw: Callable[P, Axes]) -> Callable[P, Axes]:
    """Make a public plot of `draw`: styled, and with `$x$` in any label left as it is."""

    @wraps(draw)
    def styled(*args: P.args, **kwargs: P.kwargs) -> Axes:
        with journal_style():
            ax = draw(*args, **kwargs)
            keep_text_plain(ax)
        return ax

    return styled


def require(result: object, kind: type | UnionType, words: str) -> None:
    """Refuse a result that the plot is not for."""
    if not isinstance(result, kind):
        raise DataError(f"Give {words}, not {type(result).__name__}.")


def axes(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    """The axes given, or new ones that a notebook or `plt.show()` will show."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def colour(index: int) -> str:
    """The colour of a group."""
    return COLOURS[index % len(COLOURS)]


def line_style(index: int) -> dict[str, Any]:
    """Keywords for a group's line: when the colours run out, the dashes change."""
    return {"color": colour(index), "linestyle": ("-", "--", ":", "-.")[index // len(COLOURS) % 4]}


def short(label: object, most: int = 48) -> str:
    """A label that leaves room for the plot. Its end, which names the level, is kept."""
    text, half = " ".join(str(label).split()), most // 2
    return text if len(text) <= most else f"{text[: half - 1]}…{text[-half:]}"


def legend(ax: Axes, **options: Any) -> None:
    """A legend of all that has a label. Matplotlib's own leaves out a level called `_a`."""
    unnamed = ("_child", "_nolegend_", "_container")
    drawn: list[Any] = [*ax.lines, *ax.collections, *ax.patches, *ax.containers]
    shown = [one for one in drawn if one.get_label() and not one.get_label().startswith(unnamed)]
    if not shown:
        return
    if len(shown) > len(COLOURS):
        options = {"loc": "upper left", "bbox_to_anchor": Bbox.from_bounds(1, 0, 0, 1)} | options
    box = ax.legend(shown, [" "] * len(shown), **options)
    for text, one in zip(box.get_texts(), shown):
        text.set_text(short(one.get_label()))


def keep_text_plain(ax: Axes) -> None:
    """Ticks are made when a figure is shown, outside our style, unless they are made now."""
    for part in (ax, *ax.child_axes):
        for axis in (part.xaxis, part.yaxis):
            if isinstance(axis.get_major_formatter(), ticker.LogFormatter):
                _plain_log_ticks(axis)
            axis.get_major_ticks()
    for text in ax.findobj(Text):
        text.set_parse_math(False)


def _plain_log_ticks(axis: Axis) -> None:
    """0.5, 1, 2 in place of powers of ten, which need mathematical text."""
    low, high = sorted(axis.get_view_interval())
    decades = np.log10(high) - np.log10(low)
    if decades < 0.8:
        axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    elif decades < 3:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5), numticks=12))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())
