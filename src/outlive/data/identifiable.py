"""Refuse covariates whose effects the data cannot tell apart."""

from collections.abc import Sequence

import numpy as np

from outlive.data.columns import Groups, quoted
from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray

_UNEXPLAINED = 1e-11
"""A column with less of its variance left than this is a combination of the others."""
_ROWS_AT_ONCE = 8192


def require_full_rank(x: FloatArray, columns: Sequence[str], strata: Groups | None = None) -> None:
    """Name the first column that is constant or a combination of those before it."""
    if not columns:
        return
    mean, gram = x.mean(axis=0), np.zeros((len(columns), len(columns)))
    for first in range(0, len(x), _ROWS_AT_ONCE):
        centred = x[first : first + _ROWS_AT_ONCE] - mean
        gram += centred.T @ centred
    spread = np.sqrt(np.diag(gram))
    constant = spread <= 1e-12 * np.sqrt(len(x)) * np.abs(mean)
    if constant.any():
        j = int(constant.argmax())
        raise DataError(
            f"'{columns[j]}' is constant ({mean[j]:g}) in the rows used, so its effect cannot be "
            "estimated: take it out of the formula, or merge levels."
        )
    if strata is not None:
        sums = np.column_stack([np.bincount(strata.codes, c - m) for c, m in zip(x.T, mean)])
        gram -= (sums.T / np.bincount(strata.codes)) @ sums
    correlation = gram / np.outer(spread, spread)
    k = _first_dependent(correlation)
    if k is None:
        return
    if strata is not None and correlation[k, k] < _UNEXPLAINED:
        raise DataError(
            f"'{columns[k]}' is constant within each stratum of {strata.name}, so its effect "
            "cannot be estimated: take it out of the formula."
        )
    weights = np.linalg.solve(correlation[:k, :k], correlation[:k, k])
    partners = [name for name, weight in zip(columns, weights) if abs(weight) > 1e-5]
    raise DataError(
        f"'{columns[k]}' is collinear with {quoted(partners)} in the rows used, so their effects "
        "cannot be told apart: take one of them out of the formula."
    )


def _first_dependent(correlation: FloatArray) -> int | None:
    from scipy.linalg.lapack import dpotrf

    root, failed_at = dpotrf(correlation)
    pivots = np.diag(root)[: failed_at - 1 if failed_at else None] ** 2
    small = np.flatnonzero(pivots < _UNEXPLAINED)
    return int(small[0]) if len(small) else failed_at - 1 if failed_at else None
