"""Conjugate gradients for a diagonal less a matrix, in as few passes over memory as they need."""

import numpy as np

from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.numerics.jit import kernel


@kernel
def conjugate_step(
    diagonal: FloatArray,
    image: FloatArray,
    going: BoolArray,
    direction: FloatArray,
    found: FloatArray,
    left: FloatArray,
    size: FloatArray,
) -> bool:
    """Advance the `going` columns in place, or return False where the system is not definite.

    `image` is the matrix times `direction`, `left` the residual, and `size` its squared length
    under the preconditioner, which is the diagonal.
    """
    rows, width = image.shape
    length, smaller = np.zeros(width), np.zeros(width)
    for i in range(rows):
        for j in range(width):
            image[i, j] = diagonal[i] * direction[i, j] - image[i, j]
            length[j] += direction[i, j] * image[i, j]
    for j in range(width):
        if going[j] and length[j] <= 0:
            return False
        length[j] = size[j] / length[j] if going[j] else 0.0
    for i in range(rows):
        inverse = 1 / diagonal[i]
        for j in range(width):
            found[i, j] += length[j] * direction[i, j]
            left[i, j] -= length[j] * image[i, j]
            smaller[j] += left[i, j] * left[i, j] * inverse
    for j in range(width):
        length[j], size[j] = smaller[j] / size[j] if going[j] else 0.0, smaller[j]
    for i in range(rows):
        inverse = 1 / diagonal[i]
        for j in range(width):
            direction[i, j] = length[j] * direction[i, j] + left[i, j] * inverse
    return True
