"""Draws no more than the eye can see, so that 100,000 patients stay quick and small."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from outlive.numerics.arrays import FloatArray, IntArray
from outlive.plot.style import BAND_ALPHA


def along_curve(x: ArrayLike, *ys: ArrayLike, cells: int = 500) -> IntArray:
    """The positions to draw of curves over `x`: none strays by over 1/`cells` of its range."""
    grid = np.array([_cell(values, cells) for values in (x, *ys)])
    if grid.shape[1] <= cells:
        return np.arange(grid.shape[1])
    moves = np.append(True, (np.diff(grid) != 0).any(axis=0))
    moves[-1] = True
    return np.flatnonzero(moves)


def in_cloud(x: ArrayLike, y: ArrayLike, most: int = 1500) -> IntArray:
    """The positions of at most about `most` points: a fixed sample, and the outlying ones."""
    cell = _cell(x, 24) * 26 + _cell(y, 24)
    if len(cell) <= most:
        return np.arange(len(cell))
    outlying = np.unique(cell, return_index=True)[1]
    return np.union1d(outlying, np.random.default_rng(0).choice(len(cell), most, replace=False))


def evenly(n: int, most: int) -> IntArray:
    """At most `most` of the positions 0 to n - 1, evenly spaced and with both ends."""
    return np.linspace(0, n - 1, min(n, most)).round().astype(np.intp)


def curve(
    ax: Axes,
    x: FloatArray,
    y: FloatArray,
    band: tuple[FloatArray, FloatArray] | None = None,
    *,
    steps: bool = False,
    **style: Any,
) -> None:
    """Draw a thinned line, or right-continuous steps, with a band between two limits."""
    keep = along_curve(x, y, *(band or ()))
    (line,) = ax.plot(x[keep], y[keep], drawstyle="steps-post" if steps else "default", **style)
    if band is not None:
        lower, upper = band
        shade: dict[str, Any] = {"color": line.get_color(), "alpha": BAND_ALPHA, "linewidth": 0}
        ax.fill_between(x[keep], lower[keep], upper[keep], step="post" if steps else None, **shade)


def _cell(values: ArrayLike, cells: int) -> IntArray:
    numbers = np.asarray(values, dtype=float)
    finite = np.isfinite(numbers)
    cell = np.full(len(numbers), -1, dtype=np.intp)
    if finite.any():
        known = numbers[finite]
        cell[finite] = (known - known.min()) / (np.ptp(known) or 1.0) * cells
    return cell
