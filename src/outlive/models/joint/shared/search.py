"""From the separate models to the joint maximum, with the quadrature checked there."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from outlive.data.visits import Visits
from outlive.errors import ConvergenceError
from outlive.families.baseline import Baseline
from outlive.models.joint.mixed import fit_marker, products_of
from outlive.models.joint.shared.hazard import SharedModel
from outlive.models.joint.shared.likelihood import Likelihood, Rule
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.numerics.optimize import Optimum, maximize

RULES = (Rule(0.5, 10), Rule(1.0, 16), Rule(1.6, 26), Rule(2.5, 42), Rule(4.0, 68))
_FEW = 4000  # A larger cohort is first fitted on about this many of its subjects.


class Solution(NamedTuple):
    """A maximum, and how far it moved in the last refinement of the quadrature."""

    optimum: Optimum
    loglik_error: float
    shift_in_se: float


def set_up(visits: Visits, association: str, family: Baseline) -> tuple[SharedModel, FloatArray]:
    """The model for these data, and a start at which the marker and the event are independent."""
    outcome, (p, q) = visits.outcome, (visits.x.shape[1], visits.z.shape[1])
    marker = fit_marker(products_of(visits))
    links = {"random_effects": [0.0] * q, "value": [visits.y.mean()]}.get(
        association, [visits.y.mean(), 0.0]
    )
    start, baselines, shapes = [marker.x], [], [1.0]
    for event in visits.events.T > 0:
        baseline = family.adapt(outcome.time, event)
        working = baseline.starts(outcome.time, event, outcome.start)[0]
        early = baseline.cumulative_hazard(baseline.unit * np.array([0.01, 1]))(working).value
        shapes.append(np.log(early[1] / max(early[0], 1e-300)) / np.log(100))
        start += [working, np.zeros(visits.w.shape[1] + len(links))]
        baselines.append(baseline)
    model = SharedModel(
        association=association,
        baselines=tuple(baselines),
        n_fixed=p,
        n_random=q,
        # Centring changes the model unless the baseline has a multiplier to absorb it.
        covariate_centre=visits.w.mean(axis=0) * family.has_multiplier,
        link_centre=np.array(links) * family.has_multiplier,
        power=float(min(np.round(3 / min(shapes)), 12)),
    )
    return model, np.concatenate(start)


def solve(
    model: SharedModel, visits: Visits, start: FloatArray, fixed: BoolArray | None = None
) -> Solution:
    """Maximise with ever finer rules, until a finer one no longer moves the maximum."""
    origin = start[model.beta]

    def climb(cohort: Visits, rule: Rule, x: FloatArray, tolerance: float) -> Optimum:
        likelihood = Likelihood(model, cohort, origin, rule)
        return maximize(likelihood, x, fixed=fixed, tolerance=tolerance, max_iterations=100)

    if visits.n > 2 * _FEW:
        rough = climb(visits.take(np.arange(0, visits.n, visits.n // _FEW)), RULES[0], start, 0.1)
        start = rough.x if rough.converged else start
    optimum = climb(visits, RULES[0], start, 1e-2)
    for rule, finer in pairwise(RULES[1:]):
        optimum = climb(visits, rule, optimum.x, 1e-5)
        value, gradient, _ = Likelihood(model, visits, origin, finer)(optimum.x)
        step = optimum.covariance @ gradient
        error, shift = abs(value - optimum.value), float(np.sqrt(abs(gradient @ step)))
        exact = error < 5e-4 * (1 + visits.n / 1000) and shift < 0.005
        if optimum.converged and exact:
            break
        if exact or optimum.diverging.any() or optimum.iterations == 100:
            break  # The quadrature is not what stands in the way.
    if not optimum.converged or not shift < 0.1:
        raise ConvergenceError(
            "The joint model did not converge. An association or a hazard ratio may be infinite, "
            "as when a random effect hardly varies or a group has no events: use fewer random "
            "effects or covariates, or another association."
        )
    best = replace(optimum, x=optimum.x + step, value=float(value + gradient @ step / 2))
    return Solution(best, float(error), shift)
