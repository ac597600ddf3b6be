"""The cut-offs worth trying for a variable: round numbers, with enough patients on each side."""

import math

import numpy as np

from outlive.numerics.arrays import FloatArray

_QUANTILES = np.linspace(0, 1, 41)
_STORAGE_NOISE = 2e-4


def round_cutoffs(values: FloatArray, fewest: int, slots: int) -> tuple[FloatArray, str]:
    """Ascending cut-offs, the roundest in each of `slots` equal shares of the patients.

    Also gives the comparison that puts a patient above one: ">=", unless the file stores 1.4 as
    1.3999, when only ">" gives the same answer in any program.
    """
    ordered = np.sort(values)
    n = len(ordered)
    quantiles = ordered[(_QUANTILES * (n - 1)).astype(np.intp)]
    spread = (quantiles[30] - quantiles[10]) / 1.35 or (quantiles[39] - quantiles[1]) / 4
    if not spread:
        return np.empty(0), ">="
    cutoffs, roundness = _round_numbers(quantiles, spread)
    below = np.searchsorted(ordered, _lowered(cutoffs, 1e-7))
    noisy = below - np.searchsorted(ordered, _lowered(cutoffs, _STORAGE_NOISE))
    op = ">" if noisy[np.unique(cutoffs, return_index=True)[1]].sum() > max(0.02 * n, 4) else ">="
    if op == ">":
        below = np.searchsorted(ordered, _lowered(cutoffs, -1e-7), side="right")
    usable = np.flatnonzero((below >= fewest) & (below <= n - fewest))
    slot = below[usable] * slots // n
    order = np.lexsort((cutoffs[usable], -roundness[usable], slot))
    first = np.diff(slot[order], prepend=-1) > 0
    return cutoffs[usable[order[first]]], op


def _lowered(cutoffs: FloatArray, share: float) -> FloatArray:
    return cutoffs - share * np.abs(cutoffs)


def _round_numbers(quantiles: FloatArray, spread: float) -> tuple[FloatArray, FloatArray]:
    """Multiples of 1, 5, 10, 50 and so on near the quantiles, each with the step behind it."""
    finest = math.ceil(2 * math.log10(spread / 6) - 0.4)
    rungs = np.arange(finest - 4, finest + 5)[:, None]
    power, digit = rungs // 2, np.where(rungs % 2, 5, 1)
    step = digit * 10.0**power
    multiples = np.concatenate((np.floor(quantiles / step + 1e-3), np.ceil(quantiles / step)), 1)
    # A step that is fine for the variable's spread is still round near zero: 2 nodes, 0.8 mg/dL.
    one_digit = (digit == 1) & (multiples > 0) & (multiples < 10) & (quantiles[0] >= 0)
    keep = (rungs >= finest) | one_digit
    numbers = multiples * digit * 10.0 ** np.maximum(power, 0) / 10.0 ** np.maximum(-power, 0)
    return numbers[keep] + 0.0, np.broadcast_to(step, keep.shape)[keep]
