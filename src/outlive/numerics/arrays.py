"""Names for the array types, and small operations on them."""

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.intp]
BoolArray = NDArray[np.bool_]


def row_slices(n: int, size: int) -> list[slice]:
    """`n` rows in runs of `size`, so that a calculation's arrays stay in the cache."""
    return [slice(first, first + size) for first in range(0, n, size)]


def row_dot(x: FloatArray, coef: FloatArray) -> FloatArray:
    """`x @ coef` with exactly equal results for equal rows, which BLAS does not promise."""
    total = np.zeros(len(x))
    for column, weight in zip(x.T, coef):
        total += column * weight
    return total
