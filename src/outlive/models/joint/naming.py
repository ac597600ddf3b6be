"""How a joint model reports its baseline hazards."""

import numpy as np

from outlive.families.baseline import Baseline
from outlive.numerics.arrays import FloatArray


def cause_tags(causes: tuple[str, ...]) -> list[str]:
    """What tells one cause's parameters from another's, such as "[2]"."""
    return [f"[{cause}]" for cause in causes] if len(causes) > 1 else [""]


def baseline_names(baseline: Baseline, tag: str = "") -> list[str]:
    """Names for `baseline_values`. `tag`, such as "[2]", tells one cause from another."""
    special = {"lambda": f"event{tag}:Intercept", "rho": f"shape{tag}"}
    if not baseline.has_multiplier:
        special = {}
    return [special.get(name, f"baseline{tag}:{name}") for name in baseline.parameters]


def baseline_values(baseline: Baseline, working: FloatArray, shift: float = 0.0) -> FloatArray:
    """The natural parameters after adding `shift` to the log hazard, with lambda as its log."""
    if not baseline.has_multiplier:
        return np.array(baseline.natural(working))
    multiplier = np.eye(len(working))[0]
    if baseline.parameters[0] != "lambda":
        return baseline.natural(working + shift * multiplier)
    # With a steep hazard lambda itself underflows, so take it where the hazard at time 1 is 1.
    level = baseline.log_hazard(np.ones(1))(working).value[0]
    values = baseline.natural(working - level * multiplier)
    return np.append(np.log(values[0]) + level + shift, values[1:])
