"""Compiled walks over the steps of competing hazards, one patient at a time.

`risks` has a column for each cause, and so has `jumps`. The states are the causes, and last no
event at all. `ends` ascends, and counts the steps that have passed at each time asked for.
"""

import numpy as np

from outlive.numerics.arrays import FloatArray, IntArray
from outlive.numerics.jit import kernel

_EVERYONE = 1 - 1e-6
"""A last patient's own hazard is 1 but for rounding, which 1 / (1 - hazard) would magnify."""


@kernel
def _walk(risk: FloatArray, jumps: FloatArray, path: FloatArray, total: FloatArray) -> None:
    """Each state's chance before every step and after the last, and each step's whole hazard."""
    causes, alive = len(risk), 1.0
    path[0], path[0, causes] = 0.0, 1.0
    for step in range(len(total)):
        hazard = 0.0
        for cause in range(causes):
            hazard += risk[cause] * jumps[step, cause]
        # A step cannot take more than all who are left.
        taken = alive / hazard if hazard > 1 else alive
        for cause in range(causes):
            path[step + 1, cause] = path[step, cause] + taken * risk[cause] * jumps[step, cause]
        alive = alive * (1 - hazard) if hazard < 1 and alive > 1e-200 else 0.0
        path[step + 1, causes], total[step] = alive, hazard


@kernel
def chances(risks: FloatArray, jumps: FloatArray, ends: IntArray) -> FloatArray:
    """By row, end and state."""
    states = risks.shape[1] + 1
    path, total = np.empty((ends[-1] + 1, states)), np.empty(ends[-1])
    found = np.empty((len(risks), len(ends), states))
    for row in range(len(risks)):
        _walk(risks[row], jumps, path, total)
        for place in range(len(ends)):
            for state in range(states):
                found[row, place, state] = min(path[ends[place], state], 1.0)
    return found


@kernel
def sensitivities(
    risks: FloatArray,
    jumps: FloatArray,
    ends: IntArray,
    state: int,
    increments: FloatArray,
    slopes: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """How one state's chance P follows the jumps.

    Once a step has passed, the derivative of P in its jump is a - P b. The last row's a and b are
    left in `slopes`, by step and cause. `increments` holds, by step and cause, the jump's variance
    and then any other values.

    Returns:
        By row and end, the variance through the jumps; and by cause too, the other values summed
        over the steps, each times its derivative.
    """
    causes, width = increments.shape[1:]
    path, total = np.empty((ends[-1] + 1, causes + 1)), np.empty(ends[-1])
    variance = np.empty((len(risks), len(ends)))
    moved = np.empty((len(risks), len(ends), causes, width - 1))
    by_a, by_b = np.empty((causes, width)), np.empty((causes, width))
    for row in range(len(risks)):
        risk = risks[row]
        _walk(risk, jumps, path, total)
        by_a[:], by_b[:] = 0.0, 0.0
        aa, ab, bb, first = 0.0, 0.0, 0.0, 0
        for place in range(len(ends)):
            for step in range(first, ends[place]):
                # Those whom a step takes are lost to what would have followed it. One that takes
                # everyone can only change how they are shared among the causes.
                lost, alive, share = 1 / (1 - total[step]), path[step, causes], 0.0
                if total[step] >= _EVERYONE:
                    lost, alive = 0.0, alive / total[step]
                    share = risk[state] * jumps[step, state] / total[step] if state < causes else 0
                for cause in range(causes):
                    if jumps[step, cause] == 0:
                        continue
                    a, b = 0.0, risk[cause] * lost
                    if state < causes:
                        a = risk[cause] * ((cause == state) - share) * alive
                        a += b * path[step + 1, state]
                    slopes[step, cause, 0], slopes[step, cause, 1] = a, b
                    spread = increments[step, cause, 0]
                    aa, ab, bb = aa + a * a * spread, ab + a * b * spread, bb + b * b * spread
                    for j in range(1, width):
                        by_a[cause, j] += a * increments[step, cause, j]
                        by_b[cause, j] += b * increments[step, cause, j]
            first, chance = ends[place], path[ends[place], state]
            variance[row, place] = aa - 2 * chance * ab + chance * chance * bb
            for cause in range(causes):
                for j in range(1, width):
                    moved[row, place, cause, j - 1] = by_a[cause, j] - chance * by_b[cause, j]
    return variance, moved
