"""The shared random effect joint model: the call that users make."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from outlive.data.read import DataSource
from outlive.data.visits import Visits, prepare_visits
from outlive.errors import DataError
from outlive.families.baseline import Baseline
from outlive.families.registry import choose, get_baseline
from outlive.models.joint.base import clock_caution, joint_fields
from outlive.models.joint.marker import variance_components, variance_names
from outlive.models.joint.marker_fit import singular_caution
from outlive.models.joint.naming import baseline_names, baseline_values, cause_tags
from outlive.models.joint.shared.hazard import SharedModel
from outlive.models.joint.shared.result import SharedFit
from outlive.models.joint.shared.search import Solution, set_up, solve
from outlive.numerics.arrays import FloatArray
from outlive.numerics.differences import jacobian
from outlive.results.table import Caution

ASSOCIATIONS = ("random_effects", "value", "value+slope")
MAX_RANDOM_EFFECTS = 6


def joint_shared(
    marker: str,
    event: str,
    data: DataSource,
    *,
    subject: str,
    time: str,
    random: str | None = None,
    association: str = "random_effects",
    baseline: str | Baseline = "weibull",
    subjects: DataSource | None = None,
    visit_time: str | None = None,
    causes: Sequence[Any] | None = None,
) -> SharedFit:
    """Fit a mixed model for a marker and a hazard model for an event, linked by random effects.

    Args:
        marker: The marker and its fixed effects, such as "CD4 ~ obstime + drug".
        event: The outcome and baseline covariates, such as "Surv(Time, death) ~ drug".
            "Surv(entry, exit, event)" gives delayed entry.
        data: A row for each visit, in any order.
        subject: The column of ids.
        time: The column of the marker's time.
        random: Each subject's own effects; by default an intercept and a slope in `time`.
        association: What the log hazard follows: the "random_effects" themselves, the marker's
            current "value", or its "value+slope".
        baseline: A parametric baseline, "piecewise" or "spline".
        subjects: A second table, a row per subject, for the outcome and baseline covariates.
        visit_time: A column with the visits' times on the event's clock, if `time` is not.
        causes: The codes of competing causes. Each has its own baseline, hazard ratios and
            association.
    """
    visits = prepare_visits(
        marker,
        data,
        subject=subject,
        random=random,
        time=time,
        event=event,
        subjects=subjects,
        visit_time=visit_time,
        causes=causes,
    )
    return fit_shared(visits, association, baseline)


def fit_shared(
    visits: Visits, association: str = "random_effects", baseline: str | Baseline = "weibull"
) -> SharedFit:
    """`joint_shared` on data that are already checked."""
    association = choose("association", association, ASSOCIATIONS)
    family = get_baseline(baseline)
    _check(visits, association)
    model, starts = set_up(visits, association, family)
    solution = solve(model, visits, starts)
    optimum = solution.optimum
    steps = np.maximum(np.sqrt(optimum.covariance.diagonal()) / 1000, 1e-12)
    names, values = _names(model, visits), _reported(model, optimum.x)
    with np.errstate(divide="ignore", invalid="ignore"):  # A bound may stand for infinity.
        slopes = jacobian(lambda theta: _reported(model, theta), optimum.x, steps).T
    slopes[optimum.at_bound] = slopes[list(solution.arbitrary)] = np.nan
    return SharedFit(
        **joint_fields(visits, optimum, names, values, slopes),
        model=model,
        baseline=family,
        quadrature_error=solution.loglik_error,
        cautions=clock_caution(visits)
        + singular_caution(visits, optimum.x[model.variance])
        + _cautions(solution, names),
    )


def _check(visits: Visits, association: str) -> None:
    layout = visits.layout
    if len(layout.z_names) > MAX_RANDOM_EFFECTS:
        raise DataError(
            f"random gives {len(layout.z_names)} random effects, and the shared model integrates "
            f"over at most {MAX_RANDOM_EFFECTS}: use fewer."
        )
    if association == "random_effects":
        return
    layout.require_trajectory(f"association={association!r}")
    if association == "value+slope":
        x, z = visits.slopes_at(np.quantile(visits.outcome.time, [0.5, 0.9]))
        if not z.any() and np.allclose(x, x[:1, :1], atol=0):
            raise DataError(
                f"The marker's slope is the same for everyone, so it cannot affect the hazard: add "
                f"{layout.time} to random, or use association='value'."
            )


def _names(model: SharedModel, visits: Visits) -> list[str]:
    layout, causes = visits.layout, visits.outcome.causes or ()
    links = model.association.split("+") if model.follows_marker else layout.z_names
    names = [f"marker:{name}" for name in layout.x_names] + variance_names(layout.z_names)
    for tag, baseline in zip(cause_tags(causes), model.baselines):
        names += baseline_names(baseline, tag)
        names += [f"event{tag}:{name}" for name in layout.w_names]
        names += [f"association{tag}:{name}" for name in links]
    return names


def _reported(model: SharedModel, parameters: FloatArray) -> FloatArray:
    """The parameters as users see them, place for place, with the centring undone."""
    values = parameters.copy()
    values[model.variance] = variance_components(parameters[model.variance])[0]
    for block, baseline in zip(model.blocks, model.baselines):
        centre = model.covariate_centre @ parameters[block.covariates]
        centre += model.link_centre @ parameters[block.association]
        values[block.baseline] = baseline_values(
            baseline, parameters[block.baseline], -float(centre)
        )
    return values


def _cautions(solution: Solution, names: list[str]) -> tuple[Caution, ...]:
    texts = [
        f"{name} is at the boundary of its range, so it has no standard error."
        for name, at_bound in zip(names, solution.optimum.at_bound)
        if at_bound
    ]
    texts += [
        f"{names[place]} cannot be estimated, as that random effect follows from the others. It is "
        "held at 0, and their associations include its effect."
        for place in solution.arbitrary
    ]
    if solution.shift_in_se >= 0.02:
        texts.append(
            f"The finest quadrature still moved the estimates by {solution.shift_in_se:.2f} "
            f"standard errors and the log-likelihood by {solution.loglik_error:.2g}."
        )
    return tuple(Caution(text=text) for text in texts)
