"""Many monotone equations solved at once."""

from collections.abc import Callable

import numpy as np

from outlive.numerics.arrays import FloatArray


def bisect(
    rising: Callable[[FloatArray], FloatArray],
    target: FloatArray,
    lower: FloatArray | float,
    upper: FloatArray | float,
) -> FloatArray:
    """Where an increasing function meets `target`, element by element, or the nearer end."""
    low, width = np.broadcast_to(lower, target.shape), np.subtract(upper, lower)
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        for _ in range(56):
            width = width / 2
            low = np.where(rising(low + width) < target, low + width, low)
    return low + width / 2


def invert_positive(
    rising: Callable[[FloatArray], FloatArray], target: FloatArray, scale: float = 1.0
) -> FloatArray:
    """Invert a function that rises from 0 at 0; infinite where it never reaches `target`."""
    reach = 100.0
    log_x = bisect(lambda log_x: rising(scale * np.exp(log_x)), target, -reach, reach)
    return np.select([target <= 0, log_x > reach - 1e-6], [0.0, np.inf], scale * np.exp(log_x))
