"""Names for the array types, and small operations on them."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.intp]
BoolArray = NDArray[np.bool_]

# glibc hands freed memory back to the system once it exceeds twice the largest block yet freed
# (see mallopt), and a fit of 100,000 rows then spends a third of its time fetching it again.
np.empty(30_000_000, dtype=np.uint8)


def row_slices(n: int, size: int) -> list[slice]:
    """`n` rows in runs of `size`, so that a calculation's arrays stay in the cache."""
    return [slice(first, first + size) for first in range(0, n, size)]


def distinct_rows(x: FloatArray) -> tuple[FloatArray, IntArray]:
    """The distinct rows as they first appear, and each row's position among them."""
    kind = pd.DataFrame(x).groupby(list(range(x.shape[1])), sort=False).ngroup()
    return x[~kind.duplicated().to_numpy()], kind.to_numpy()


def row_dot(x: FloatArray, coef: FloatArray) -> FloatArray:
    """`x @ coef` with exactly equal results for equal rows, which BLAS does not promise."""
    total = np.zeros(len(x))
    for column, weight in zip(x.T, coef):
        total += column * weight
    return total
