"""From the separate models to the joint maximum, with the quadrature checked there."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from outlive.data.visits import Visits
from outlive.errors import ConvergenceError
from outlive.families.baseline import Baseline
from outlive.models.joint.marker import relative_factor, triangle
from outlive.models.joint.mixed import fit_marker, products_of
from outlive.models.joint.shared.hazard import SharedModel
from outlive.models.joint.shared.likelihood import Likelihood, Rule
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.numerics.optimize import Optimum, maximize

RULES = (Rule(0.5, 10), Rule(1.0, 16), Rule(1.6, 26), Rule(2.5, 42), Rule(4.0, 68))
_ITERATIONS, _POLISHING = 60, 12
_FEW = 4000  # A larger cohort is first fitted on about this many of its subjects.


class Solution(NamedTuple):
    """A maximum, and how far it moved in the last refinement of the quadrature."""

    optimum: Optimum
    loglik_error: float
    shift_in_se: float
    arbitrary: tuple[int, ...] = ()
    """Where the associations lie that the data say nothing of, and that are held at zero."""

    @property
    def found(self) -> bool:
        """Whether it is a maximum, and one that the quadrature no longer moves."""
        return self.optimum.converged and self.shift_in_se < 0.1


def set_up(
    visits: Visits, association: str, family: Baseline
) -> tuple[SharedModel, list[FloatArray]]:
    """The model for these data, and starts at which the marker and the event are independent."""
    outcome, (p, q) = visits.outcome, (visits.x.shape[1], visits.z.shape[1])
    products = products_of(visits)
    marker = fit_marker(products).x
    factor, even = relative_factor(marker[p:]), relative_factor(products.start())
    if np.linalg.svd(np.linalg.solve(even, factor), compute_uv=False)[-1] < 0.1:
        # The search cannot leave a singular covariance, though the joint maximum may not be one.
        marker[p:-1] = np.linalg.cholesky(factor @ factor.T + even @ even.T / 100)[triangle(q)]
    mean = visits.y.mean()
    links = {"value": [mean], "value+slope": [mean, 0.0]}.get(association, [0.0] * q)
    baselines, by_cause, shapes = [], [], []
    for event in visits.events.T > 0:
        baseline = family.adapt(outcome.time, event)
        starts = baseline.starts(outcome.time, event, outcome.start)
        early = baseline.cumulative_hazard(baseline.unit * np.array([0.01, 1]))(starts[0]).value
        shapes.append(np.log(early[1] / max(early[0], 1e-300)) / np.log(100))
        by_cause.append([np.pad(start, (0, visits.w.shape[1] + len(links))) for start in starts])
        baselines.append(baseline)
    model = SharedModel(
        association=association,
        baselines=tuple(baselines),
        n_fixed=p,
        n_random=q,
        # Centring changes the model unless the baseline has a multiplier to absorb it.
        covariate_centre=visits.w.mean(axis=0) * family.has_multiplier,
        link_centre=np.array(links) * family.has_multiplier,
        power=float(np.clip(np.round(3 / min(shapes)), 3, 12)),
    )
    return model, [np.concatenate([marker, *hazards]) for hazards in zip(*by_cause)]


def solve(
    model: SharedModel, visits: Visits, starts: list[FloatArray], fixed: BoolArray | None = None
) -> Solution:
    """The maximum, with the parameters that are `fixed` held at their starts."""
    fixed = np.zeros(model.size, dtype=bool) if fixed is None else fixed
    solution = _refine(model, visits, starts, fixed)
    if not solution.found and not model.follows_marker and model.n_random > 1:
        # If the random effects lie in a plane, the last adds nothing and its association is
        # arbitrary. That is the maximum if holding both at zero loses nothing.
        idle = np.zeros(model.size, dtype=bool)
        idle[[block.association.stop - 1 for block in model.blocks]] = True
        held = fixed | idle | (np.arange(model.size) == model.factor.stop - 1)
        flat = _refine(model, visits, [np.where(held, 0, start) for start in starts], held)
        if flat.found and flat.optimum.value > solution.optimum.value - 1e-3 > -np.inf:
            return flat._replace(arbitrary=tuple(np.flatnonzero(idle)))
    if not solution.found:
        raise ConvergenceError(
            "The joint model did not converge. An association or a hazard ratio may be infinite, "
            "as when a random effect hardly varies or a group has no events: use fewer random "
            "effects or covariates, or another association or baseline."
        )
    return solution


def _refine(
    model: SharedModel, visits: Visits, starts: list[FloatArray], fixed: BoolArray
) -> Solution:
    """Maximise with ever finer rules, until a finer one no longer moves the maximum."""
    origin, (lower, upper) = starts[0][model.beta], model.bounds()
    climb = partial(maximize, lower=lower, upper=upper, fixed=fixed, max_iterations=_ITERATIONS)

    def roughly(cohort: Visits, tolerance: float, rule: Rule = RULES[0]) -> Optimum:
        likelihood = Likelihood(model, cohort, origin, rule)
        ends = (climb(likelihood, start, tolerance=tolerance) for start in starts)
        return max(ends, key=lambda end: end.value)

    if visits.n > 2 * _FEW:
        rough = roughly(visits.take(np.arange(0, visits.n, visits.n // _FEW)), 0.1)
        starts = [rough.x] if rough.converged else starts
    optimum = roughly(visits, 1e-2)
    if not optimum.converged and visits.outcome.start is not None:
        # The likelihood is then a ratio of integrals, whose error the search may have climbed.
        optimum = roughly(visits, 1e-2, RULES[2])
    for rule, finer in pairwise(RULES[1:]):
        likelihood, before = Likelihood(model, visits, origin, rule), optimum.value
        optimum = climb(likelihood, optimum.x, tolerance=1e-5, max_iterations=_POLISHING)
        value, gradient, _ = Likelihood(model, visits, origin, finer)(optimum.x)
        step = optimum.covariance @ gradient
        error, shift = abs(value - optimum.value), float(np.sqrt(abs(gradient @ step)))
        exact = error < 5e-4 * (1 + visits.n / 1000) and shift < 0.005
        settled = optimum.converged or optimum.value - before < 1e-3
        if (exact and settled) or optimum.diverging.any() or not np.isfinite(optimum.value):
            break  # Done, or the quadrature is not what stands in the way.
    if optimum.converged:
        x = np.clip(optimum.x + step, lower, upper)
        optimum = replace(optimum, x=x, value=float(value + gradient @ step / 2))
    return Solution(optimum, float(error), shift)
