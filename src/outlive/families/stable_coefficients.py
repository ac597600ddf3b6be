"""The triangle of coefficients in the derivatives of exp(-s^(1 - v))."""

import numpy as np

from outlive.numerics.arrays import BoolArray, FloatArray, IntArray
from outlive.numerics.jit import kernel


@kernel
def tabulate(wanted: BoolArray, offsets: IntArray, v: float) -> FloatArray:
    """log C, C'/C and C''/C for each wanted row d, whose entry k is put at `offsets[d] + k`.

    C[d + 1, k] = C[d, k - 1] + (d - k + kv) C[d, k], and C[d, d] = 1. The entries overflow near
    d = 170, so the recurrence runs on the ratios C[d, k - 1] / C[d, k].
    """
    size = len(wanted)
    table = np.zeros((3, offsets[-1] + size))
    ratio, first, second = np.zeros(size + 1), np.zeros(size + 1), np.zeros(size + 1)
    for d in range(1, size):
        if wanted[d]:
            log_c = 0.0
            for k in range(d - 1, 0, -1):
                log_c += np.log(ratio[k + 1])
                table[0, offsets[d] + k] = log_c
                table[1, offsets[d] + k] = first[k]
                table[2, offsets[d] + k] = second[k]
        ratio[d + 1] = 1.0
        for k in range(d, 0, -1):
            own = d - k + k * v
            growth = ratio[k] + own
            second[k] = (ratio[k] * second[k - 1] + own * second[k] + 2 * k * first[k]) / growth
            first[k] = (ratio[k] * first[k - 1] + own * first[k] + k) / growth
            ratio[k + 1] *= growth
            ratio[k] /= growth
    return table
