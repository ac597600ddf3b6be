"""The latent class model's parameters as users see them, one for each free parameter."""

from collections.abc import Collection

import numpy as np

from outlive.data.design import Design
from outlive.data.visits import VisitLayout
from outlive.models.joint.latent.model import LatentModel
from outlive.models.joint.marker import variance_components, variance_names
from outlive.models.joint.naming import baseline_names, baseline_values, cause_tags
from outlive.numerics.arrays import FloatArray


def reported_names(model: LatentModel, layout: VisitLayout, causes: tuple[str, ...]) -> list[str]:
    """Names such as "marker:obstime@class2". One without a class is common to all."""
    row = [f"membership:{name}" for name in ("Intercept", *layout.v_names)]
    by_class = model.spread.min(axis=0).max(axis=1) == 0
    for tag, baseline, cause in zip(cause_tags(causes), model.baselines, model.causes):
        names = baseline_names(baseline, tag)
        row += [names[0] if baseline.has_multiplier else f"event{tag}:log_ratio"]
        row += [f"event{tag}:{name}" for name in layout.w_names] + names
        if baseline.has_multiplier and baseline.parameters[0] != "lambda":
            by_class[cause.baseline] = True  # Each piece's hazard carries its class's multiplier.
    row += [f"marker:{name}" for name in layout.x_names] + variance_names(layout.z_names)
    return [
        f"{row[place]}@class{owner + 1}" if by_class[place] and model.classes > 1 else row[place]
        for owner, place in zip(model.owners, model.places)
    ]


def reported_values(model: LatentModel, parameters: FloatArray) -> FloatArray:
    """The values for `reported_names`, with the centring undone."""
    rows = model.rows(parameters)
    rows[:, 0] -= rows[:, 1 : model.membership.stop] @ model.membership_centre
    rows[:, model.variance] = variance_components(rows[0, model.variance])[0]
    for baseline, cause in zip(model.baselines, model.causes):
        for row in rows:
            shift = row[cause.shift] - row[cause.covariates] @ model.covariate_centre
            with np.errstate(over="ignore", divide="ignore"):
                row[cause.baseline] = baseline_values(baseline, row[cause.baseline], shift)
            if baseline.has_multiplier:
                row[cause.shift] = row[cause.baseline.start]
    return rows[model.owners, model.places]


def effect_parts(
    layout: VisitLayout, causes: tuple[str, ...], classes: int, names: Collection[str]
) -> dict[str, tuple[Design, list[str]]]:
    """Each formula's design with its columns' `names`: once for each class, where they differ."""
    parts = {}
    for part, design in _designs(layout, causes).items():
        common = [f"{part}:{column}" for column in design.columns]
        if all(name in names for name in common):
            parts[part] = design, common
            continue
        for g in range(1, classes + 1):
            own = [name if name in names else f"{name}@class{g}" for name in common]
            if all(name in names for name in own):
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
    return {"marker": layout.fixed, **events, "membership": layout.membership}
