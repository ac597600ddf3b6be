"""What the latent class model expects of a patient who is alive at a landmark."""

from collections.abc import Callable

import numpy as np

from outlive.data.visits import History, Visits
from outlive.families.baseline import Baseline, Curve
from outlive.families.flexible import knots_of
from outlive.models.joint.latent.model import LatentModel, centred_rows, normalised
from outlive.models.joint.marker import CrossProducts, MarkerDensity, relative_factor
from outlive.models.joint.simulate import Drawn
from outlive.models.joint.time_rule import time_rule
from outlive.numerics.arrays import FloatArray

_PANELS, _NODES = 12, 8


class Hazards:
    """The hazards of patients with covariates `w`. Arrays run over classes, causes and patients."""

    def __init__(self, model: LatentModel, rows: FloatArray, w: FloatArray) -> None:
        self._model, self._rows = model, rows
        design = centred_rows(w, model.covariate_centre)
        self.ratio = np.exp(np.stack([rows[:, c.linear] @ design for c in model.causes], axis=1))

    def cumulative(self, times: FloatArray | float) -> FloatArray:
        """The cumulative hazard at one time, or at a time for each patient."""
        return self.ratio * self._cumulative_baseline(np.atleast_1d(times))

    def incidence(self, start: float, times: FloatArray, weights: FloatArray) -> FloatArray:
        """Cumulative incidence from `start` to ascending `times`, by patient, time and cause.

        `weights` are the chances of each class at `start`. Each panel's events, which are exact,
        are shared among the causes by quadrature, so the causes always sum to one less survival.
        """
        edges, competing = np.append(start, times), len(self._model.causes) > 1
        if competing:
            knots = knots_of(*self._model.baselines)
            even = np.linspace(start, times[-1], _PANELS + 1)
            early = start + (even[1] - start) / 8.0 ** np.arange(1, 5 if start < even[1] / 2 else 2)
            extra = np.concatenate([even, early, knots[(knots > start) & (knots < times[-1])]])
            edges = np.union1d(edges, extra)
        steps = np.diff(self._cumulative_baseline(edges), axis=2)
        total = np.zeros((len(edges), *self.ratio.shape[1:]))
        for panel in range(len(edges) - 1):
            ending = weights * -np.expm1(-(self.ratio * steps[..., panel, None]).sum(axis=1))
            shares = self._shares(edges[panel : panel + 2]) if competing else 1.0
            total[panel + 1] = total[panel] + (ending[:, None] * shares).sum(axis=0)
            weights = weights - ending
        return total[np.searchsorted(edges, times, side="right") - 1].transpose(2, 0, 1)

    def _shares(self, panel: FloatArray) -> FloatArray:
        """Of the events in a panel of time, the share from each cause."""
        times, widths = (part[0] for part in time_rule(panel, _NODES))
        cumulative = self._cumulative_baseline(times)
        survival = np.exp(-self.ratio.mT @ (cumulative - cumulative[..., :1]))
        log_hazard = self._baseline(lambda family: family.log_hazard(times))
        hazard = np.exp(log_hazard - log_hazard.max(axis=(1, 2), keepdims=True))
        mass = self.ratio * ((hazard * widths) @ survival.mT) + 1e-300
        return mass / mass.sum(axis=1, keepdims=True)

    def _cumulative_baseline(self, times: FloatArray) -> FloatArray:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.minimum(self._baseline(lambda family: family.cumulative_hazard(times)), 1e100)

    def _baseline(self, curve_of: Callable[[Baseline], Curve]) -> FloatArray:
        rows = self._rows[:1] if self._model.proportional else self._rows
        curves = zip(map(curve_of, self._model.baselines), self._model.causes)
        values = [[curve(row[cause.baseline]).value for row in rows] for curve, cause in curves]
        return np.array(values).swapaxes(0, 1)


class Belief:
    """The chance of each class, and the random effects in it, given readings and survival.

    `products` are those of the `history`.
    """

    def __init__(
        self,
        model: LatentModel,
        parameters: FloatArray,
        history: History,
        products: CrossProducts,
        alive: float,
    ) -> None:
        rows = model.rows(parameters)
        self.beta, self.hazards = rows[:, model.beta], Hazards(model, rows, history.w)
        self.density = MarkerDensity(products, self.beta, rows[0, model.variance])
        unread = membership(model, rows, history.v) - self.hazards.cumulative(alive).sum(axis=1)
        self.weights = normalised(unread + self.density.log_density)[0]

    def level(self, x: FloatArray, z: FloatArray) -> FloatArray:
        """The mean of the marker's true level, by subject and time."""
        effects = np.einsum("gn,gqn->nq", self.weights, self.density.random_effects)
        return np.einsum("ntp,np->nt", x, self.weights.T @ self.beta) + np.einsum(
            "ntq,nq->nt", z, effects
        )

    def variance(self, x: FloatArray, z: FloatArray) -> FloatArray:
        """The variance about `level`: between the classes, and within them."""
        gaps = x @ self.beta.T + z @ self.density.random_effects.T - self.level(x, z)[..., None]
        between = np.einsum("ntg,gn->nt", gaps**2, self.weights)
        return between + (z @ self.density.random_covariance.T * z).sum(axis=2)


def membership(model: LatentModel, rows: FloatArray, v: FloatArray) -> FloatArray:
    """The log odds of each class, by class and subject."""
    return rows[:, model.membership] @ centred_rows(v, model.membership_centre)


def by_risk(model: LatentModel, rows: FloatArray, visits: Visits) -> FloatArray:
    """The rows from high risk to low: by event-free time lost in follow-up, at mean covariates."""
    hazards, outcome = Hazards(model, rows, visits.w.mean(axis=0)[None]), visits.outcome
    start, stop = 0.0 if outcome.start is None else outcome.start.min(), outcome.time.max()
    times = start + (stop - start) * np.append(1e-4, np.linspace(0.005, 1, 200))
    cumulative = (hazards.cumulative(times) - hazards.cumulative(start)).sum(axis=1)
    return rows[np.lexsort((-cumulative[:, 0], np.expm1(-cumulative).sum(axis=1)))]


def draw(
    model: LatentModel,
    parameters: FloatArray,
    history: History,
    entry: FloatArray | None,
    rng: np.random.Generator,
) -> Drawn:
    """A class, random effects and an outcome for each subject, given survival to `entry`."""
    rows, everyone = model.rows(parameters), np.arange(history.n)
    hazards = Hazards(model, rows, history.w)
    so_far = hazards.cumulative(np.zeros(history.n) if entry is None else entry)
    log_odds = membership(model, rows, history.v) - so_far.sum(axis=1)
    drawn = (log_odds + rng.gumbel(size=log_odds.shape)).argmax(axis=0)
    reached = so_far[drawn, :, everyone] + rng.exponential(size=(history.n, len(model.causes)))
    times = reached / hazards.ratio[drawn, :, everyone]
    for k, (baseline, cause) in enumerate(zip(model.baselines, model.causes)):
        for g in np.unique(drawn):
            times[drawn == g, k] = baseline.time_at(times[drawn == g, k], rows[g, cause.baseline])
    variance = rows[0, model.variance]
    spherical = rng.normal(0, np.exp(variance[-1]), (history.n, model.n_random))
    effects = spherical @ relative_factor(variance).T
    return rows[drawn, model.beta], effects, times.min(axis=1), times.argmin(axis=1)
