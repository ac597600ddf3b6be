"""Ratios whose closed forms cancel near zero, each with its first two derivatives."""

import numpy as np
from scipy.special import factorial

from outlive.numerics.arrays import BoolArray, FloatArray

Triple = tuple[FloatArray, FloatArray, FloatArray]

_POWERS = np.arange(12.0)


def _series(taylor: FloatArray) -> FloatArray:
    """Taylor coefficients of a function and its two derivatives, a row each."""
    first = np.append(taylor[1:] * _POWERS[1:], 0)
    return np.array([taylor, first, np.append(first[1:] * _POWERS[1:], 0)])


_LOG1P = _series((-1) ** _POWERS / (_POWERS + 1))
_EXPM1 = _series(1 / factorial(_POWERS + 1))


def _mended(closed: Triple, x: FloatArray, small: BoolArray, series: FloatArray) -> Triple:
    if small.any():
        for values, near_zero in zip(closed, series @ np.vander(x[small], 12, increasing=True).T):
            values[small] = near_zero
    return closed


def log1p_ratio(x: FloatArray) -> Triple:
    """log(1 + x) / x."""
    small = np.abs(x) < 0.01
    safe = np.where(small, 1.0, x)
    inverse = 1 / (1 + safe)
    value = np.log1p(safe) / safe
    first = (inverse - value) / safe
    return _mended((value, first, -(inverse**2 + 2 * first) / safe), x, small, _LOG1P)


def expm1_ratio(x: FloatArray) -> Triple:
    """(exp(x) - 1) / x."""
    small = np.abs(x) < 0.02
    safe = np.where(small, 1.0, x)
    grown = np.exp(safe)
    value = np.expm1(safe) / safe
    first = (grown - value) / safe
    return _mended((value, first, (grown - 2 * first) / safe), x, small, _EXPM1)
