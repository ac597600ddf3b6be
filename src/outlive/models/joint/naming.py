"""How a joint model names its coefficients, and which belong to each term."""

from collections.abc import Collection
from itertools import count

import numpy as np

from outlive.data.design import Design
from outlive.data.visits import VisitLayout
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


def effect_parts(
    layout: VisitLayout, causes: tuple[str, ...], names: Collection[str]
) -> dict[str, tuple[Design, list[str]]]:
    """Each formula's design with its columns' `names`: once for each class, where they differ."""
    parts = {}
    for part, design in _designs(layout, causes).items():
        common = [f"{part}:{column}" for column in design.columns]
        if all(name in names for name in common):
            parts[part] = design, common
            continue
        for g in count(1):
            own = [name if name in names else f"{name}@class{g}" for name in common]
            if not all(name in names for name in own):
                break
            parts[f"{part}@class{g}"] = design, own
    return parts


def term_columns(
    layout: VisitLayout, causes: tuple[str, ...], names: Collection[str]
) -> dict[tuple[str, str], list[str]]:
    """The `names` that belong to each term of each formula, in all of the classes."""
    found = {
        (part, term): [
            name
            for name in names
            if name.rsplit("@class", 1)[0] in [f"{part}:{c}" for c in columns]
        ]
        for part, design in _designs(layout, causes).items()
        for term, columns in design.terms.items()
    }
    return {key: own for key, own in found.items() if own}


def _designs(layout: VisitLayout, causes: tuple[str, ...]) -> dict[str, Design]:
    events = {f"event{tag}": layout.event for tag in cause_tags(causes)}
    membership = {"membership": layout.membership} if layout.v_names else {}
    return {"marker": layout.fixed, **events, **membership}
