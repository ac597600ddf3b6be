"""Derivatives by finite differences, for functions that bring none of their own."""

from collections.abc import Callable

import numpy as np

from outlive.numerics.arrays import FloatArray


def jacobian(
    function: Callable[[FloatArray], FloatArray | float],
    x: FloatArray,
    step: FloatArray | float = 1e-3,
) -> FloatArray:
    """Five-point central differences. The first axis of the result runs over `x`."""
    slopes = []
    for shift in np.diag(np.broadcast_to(step, x.shape)):
        near = np.subtract(function(x + shift), function(x - shift))
        far = np.subtract(function(x + 2 * shift), function(x - 2 * shift))
        slopes.append((8 * near - far) / (12 * shift.sum()))
    return np.array(slopes)
