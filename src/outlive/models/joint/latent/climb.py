"""One climb of the latent class likelihood, and what kind of point it ends at."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from outlive.data.visits import Visits
from outlive.models.joint.latent.likelihood import Likelihood
from outlive.models.joint.latent.model import LatentModel
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.numerics.optimize import Derivatives, Optimum, maximize

# A ridge far too weak to move a finite estimate stops an infinite one, with an error of hundreds.
_RIDGE = 1e-6
_UNBOUNDED_SE = 30.0  # In units of a parameter's natural scale.
FEWEST_SUBJECTS = 5  # A class of fewer describes those subjects, and no population.
SMALL_CLASS = 10  # With an infinite estimate, the same goes for a class of fewer than this.
_CLEARLY_LOWER = 0.1  # A step that loses this much will be refused, so it needs no derivatives.
_SPIKE = 0.02  # A class's events spread over less than this share of everyone's.


class Kind(IntEnum):
    """How a climb ended, from worst to best."""

    UNFINISHED = 0
    DEGENERATE = 1
    """A class is empty, a copy of another, or fitted to a handful of subjects."""
    BOUNDARY = 2
    """The classes are real, but a coefficient is infinite: a class with no events, say."""
    INTERIOR = 3


@dataclass(frozen=True, eq=False)
class Summit:
    """Where a climb ended. `unbounded` marks the parameters whose estimate is infinite."""

    model: LatentModel
    optimum: Optimum
    kind: Kind
    unbounded: BoolArray

    @property
    def value(self) -> float:
        return self.optimum.value

    @property
    def rows(self) -> FloatArray:
        return self.model.rows(self.optimum.x)


class Climber:
    """Climbs on one set of subjects. `centre` is a typical class's row."""

    def __init__(
        self,
        model: LatentModel,
        visits: Visits,
        centre: FloatArray,
        scale: FloatArray | None = None,
    ) -> None:
        self.likelihood = Likelihood(model, visits, centre[model.beta])
        self.visits, self.events, self.time = visits, visits.events.T, visits.outcome.time
        self.centre, self.scale = centre, _scale(model, visits, centre) if scale is None else scale

    def climb(
        self,
        model: LatentModel,
        start: FloatArray,
        *,
        steps: int = 100,
        tolerance: float = 1e-10,
        classes: FloatArray | None = None,
        fixed: BoolArray | None = None,
    ) -> Optimum:
        """Newton steps from `start`; given the subjects' `classes`, as if those were known."""
        centre = model.parameters(np.tile(self.centre, (model.classes, 1)))
        ridge = _RIDGE / self.scale[model.places] ** 2
        bend, highest = np.diag(ridge), -np.inf

        def objective(theta: FloatArray) -> Derivatives:
            nonlocal highest
            pull = ridge * (theta - centre)
            penalty = float(pull @ (theta - centre)) / 2
            floor = highest + penalty - _CLEARLY_LOWER
            value, gradient, hessian = self.likelihood.derivatives(model, theta, classes, floor)
            if np.isfinite(hessian.sum() + gradient.sum()):
                highest = max(highest, value - penalty)
            return value - penalty, gradient - pull, hessian - bend

        lower, upper = model.bounds()
        optimum = maximize(
            objective,
            start,
            lower=lower,
            upper=upper,
            fixed=fixed,
            max_iterations=steps,
            tolerance=tolerance,
        )
        return replace(optimum, value=optimum.value + float(ridge @ (optimum.x - centre) ** 2) / 2)

    def judge(self, model: LatentModel, optimum: Optimum) -> Summit:
        """Say what kind of point this is."""
        unbounded = optimum.covariance.diagonal() > (_UNBOUNDED_SE * self.scale[model.places]) ** 2
        if not np.isfinite(optimum.value):
            return Summit(model, optimum, Kind.UNFINISHED, unbounded)
        with np.errstate(all="ignore"):
            weights = self.likelihood.posterior(model, optimum.x).probabilities
        kind = Kind.BOUNDARY if unbounded.any() else Kind.INTERIOR
        runs_away = optimum.converged and (unbounded & model.by_class[model.places]).any()
        fewest = SMALL_CLASS if runs_away else FEWEST_SUBJECTS
        if model.classes > 1 and (
            not weights.sum(axis=1).min() >= fewest - 0.5
            or _has_copies(weights)
            or (not model.proportional and self._has_spike(weights))
        ):
            kind = Kind.DEGENERATE
        elif not optimum.converged:
            kind = Kind.UNFINISHED
        return Summit(model, optimum, kind, unbounded)

    def _has_spike(self, weights: FloatArray) -> bool:
        """A baseline of its own lets a class heap its hazard on one time, without limit."""
        for happened in self.events:
            times, shares = self.time[happened > 0], weights[:, happened > 0]
            for share in shares[shares.sum(axis=1) > 0.5]:
                mean = np.average(times, weights=share)
                if np.average((times - mean) ** 2, weights=share) < _SPIKE**2 * times.var():
                    return True
        return False


def _has_copies(weights: FloatArray) -> bool:
    """Whether two classes draw on the subjects in the same proportions."""
    shares = weights / weights.sum(axis=1, keepdims=True)
    gaps = (np.abs(shares[g] - shares[:g]).sum(axis=1).min() for g in range(1, len(shares)))
    return bool(min(gaps) < 1e-2)


def _scale(model: LatentModel, visits: Visits, centre: FloatArray) -> FloatArray:
    """How large a change in each place of a row is large, whatever the units."""
    scale = np.ones(model.width)
    scale[1 : model.membership.stop] = 1 / visits.v.std(axis=0)
    for baseline, cause, happened in zip(model.baselines, model.causes, visits.events.T):
        scale[cause.covariates] = 1 / visits.w.std(axis=0)
        at_events = baseline.log_hazard(visits.outcome.time[happened > 0])(centre[cause.baseline])
        scale[cause.baseline] = np.maximum(_unit_steps(at_events.gradient.T), 1)
    scale[model.beta] = visits.y.std() * _unit_steps(visits.x)
    scale[model.variance] = np.inf
    return scale


def _unit_steps(columns: FloatArray) -> FloatArray:
    """The change in each coefficient that moves a fit by about 1 after the others have adjusted."""
    norms = np.maximum(np.linalg.norm(columns, axis=0), 1e-100)
    inflation = np.linalg.pinv((columns / norms).T @ (columns / norms), hermitian=True).diagonal()
    return np.sqrt(len(columns) * inflation) / norms
