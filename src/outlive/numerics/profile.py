"""The limits of a profile likelihood interval."""

from collections.abc import Callable

import numpy as np


def profile_limit(
    drop: Callable[[float], float], estimate: float, guess: float, bound: float, z: float
) -> float:
    """Where the log-likelihood has dropped by z^2 / 2 on the way to `bound`, or else `bound`.

    The root of twice the drop is nearly linear, so a secant search needs few refits.
    """
    inside, outside = estimate, None
    previous, previous_root, trial = estimate, 0.0, guess
    for _ in range(60):
        trial = float(sorted([estimate, trial, bound])[1])
        root = np.sqrt(2 * max(drop(trial), 0))
        if abs(root - z) < 1e-5 or (root < z and trial == bound):
            break
        inside, outside = (trial, outside) if root < z else (inside, trial)
        slope = (root - previous_root) / (trial - previous)
        previous, previous_root = trial, root
        trial += (z - root) / slope if slope else np.inf
        far = estimate + 4 * (inside - estimate) if outside is None else outside
        if not min(inside, far) < trial < max(inside, far):
            trial = far if outside is None else (inside + outside) / 2
    return trial
