"""The latent class model's parameters as users see them, one for each free parameter."""

import numpy as np

from outlive.data.visits import VisitLayout
from outlive.models.joint.latent.model import LatentModel
from outlive.models.joint.marker import variance_components, variance_names
from outlive.models.joint.naming import baseline_names, baseline_values, cause_tags
from outlive.numerics.arrays import FloatArray


def reported_names(model: LatentModel, layout: VisitLayout, causes: tuple[str, ...]) -> list[str]:
    """Names such as "marker:obstime@class2". One without a class is common to all."""
    row = [f"membership:{name}" for name in ("Intercept", *layout.v_names)]
    by_class = model.by_class.copy()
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
