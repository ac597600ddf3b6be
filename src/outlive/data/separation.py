"""Find covariates that split the rows with events from some of the rest."""

from collections.abc import Sequence

import numpy as np

from outlive.data.columns import quoted
from outlive.errors import DataError
from outlive.numerics.arrays import BoolArray, FloatArray

_GLANCE = 2_000


def require_no_separation(x: FloatArray, columns: Sequence[str], event: BoolArray) -> None:
    """Refuse a combination of columns that is equal at all events, and otherwise only lower.

    Any likelihood with an intercept rises without end along it.
    """
    events = np.flatnonzero(event)
    if not columns or not len(events):
        return
    # Some of the events nearly always show that no combination is equal at all of them.
    if not _flat_directions(x[events[:: len(events) // _GLANCE + 1]]).size:
        return
    standard = (x - x[events[0]]) / x.std(axis=0)
    directions = _flat_directions(standard[events], rescale=False)
    if not directions.size:
        return
    from scipy.optimize import linprog

    heights = np.unique((standard[~event] @ directions).round(9), axis=0)
    lowest = linprog(heights.sum(axis=0), heights, np.zeros(len(heights)), bounds=(-1, 1))
    if lowest.success and lowest.fun < -1e-4:
        weights = np.abs(directions @ lowest.x)
        names = [name for name, weight in zip(columns, weights) if weight > 1e-6 * weights.max()]
        raise DataError(
            f"The coefficient of {quoted(names)} is infinite: it marks out rows among which there "
            "are no events. Merge sparse levels, or take the term out of the formula."
        )


def _flat_directions(x: FloatArray, rescale: bool = True) -> FloatArray:
    centred = x - x[0]
    if rescale:
        centred /= np.maximum(np.abs(centred).max(axis=0), 1e-300)
    sizes, vectors = np.linalg.eigh(centred.T @ centred / len(x))
    return vectors[:, sizes < 1e-13]
