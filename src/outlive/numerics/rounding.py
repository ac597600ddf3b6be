"""Undoing the rounding error of computed values, so that those meant to be equal are."""

import numpy as np
from numpy.typing import ArrayLike

from outlive.numerics.arrays import FloatArray

ROUNDING = 1e-9
"""Values whose relative difference is within this are taken to be equal."""

_DIGITS = 6
_OFF_DECIMAL = 1e-11  # Tighter, as a value on its own may be near a short decimal by chance.


def tie_rounded(values: FloatArray) -> FloatArray:
    """Make equal the values that differ only by rounding. None may be negative or infinite.

    65.3 - 64.3 and 71.1 - 70.1 both become 1, which a typed horizon then meets exactly. Values
    that are near no short decimal become the least of their kind. With a row of starts and one of
    stops, no interval is closed up, however short.
    """
    if (values == np.rint(values)).all() and values.max(initial=0) < 1 / ROUNDING:
        return values
    distinct = np.unique(values)
    begins = np.append(True, ~(np.diff(distinct) <= ROUNDING * distinct[1:]))
    first = np.flatnonzero(begins)
    run = np.cumsum(begins) - 1
    meant = as_meant(distinct[first])[run]
    if values.ndim == 2 and len(values) == 2:
        start, stop = values
        short = stop[(start < stop) & (stop - start <= 100 * ROUNDING * stop)]
        meant = np.where(np.isin(run, run[np.searchsorted(distinct, short)]), distinct, meant)
    moved = (meant != distinct) & ~np.isnan(distinct)
    if not moved.any():
        return values
    old, new = distinct[moved], meant[moved]
    place = np.minimum(np.searchsorted(old, values), len(old) - 1)
    return np.where(old[place] == values, new[place], values)


def as_meant(values: ArrayLike) -> FloatArray:
    """The number of a few significant digits that each value is but for rounding, or itself.

    A time that is looked up among tied times goes through this, so that 3 * 0.3 meets 0.9.
    """
    given = np.asarray(values, dtype=float)
    # Powers of ten are exact up to 1e22, so the quotient is the float that typing would give.
    decimals = _DIGITS - 1 - np.floor(np.log10(np.maximum(given, 1e-17)))
    scale = 10.0 ** np.maximum(decimals, 0)
    decimal = np.rint(given * scale) / scale
    with np.errstate(invalid="ignore"):
        return np.where(np.abs(decimal - given) <= _OFF_DECIMAL * given, decimal, given)
