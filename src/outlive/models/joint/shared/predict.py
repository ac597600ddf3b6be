"""The shared model's predictions, which are means over each subject's random effects.

The gradient of such a mean is the mean of the gradient, plus the covariance with the score.
"""

import numpy as np

from outlive.data.subjects import refuse_subjects
from outlive.data.visits import History, Visits
from outlive.models.joint.marker import relative_factor, triangle
from outlive.models.joint.shared.hazard import Hazards, Lines, SharedModel
from outlive.models.joint.shared.likelihood import CHUNK, Chunk, Evaluation, Rule, signed_chunks
from outlive.models.joint.shared.posterior import NoChanceError, Nodes, capped_exp
from outlive.models.joint.time_rule import running_sums
from outlive.numerics.arrays import FloatArray

_RULE = Rule(1.5, 20)
_LINES = 150_000  # Stretches of time, times what each holds for a node, over the subjects at once.


def incidence(
    model: SharedModel,
    parameters: FloatArray,
    history: History,
    landmark: float,
    times: FloatArray,
    causes: slice,
    with_gradient: bool,
) -> FloatArray:
    """The chance of these `causes` from the landmark, by subject and ascending time.

    A last axis holds the value and then, if asked, its gradient.
    """
    edges = np.unique(np.clip([landmark, *times, *model.knots], landmark, times[-1]))
    gained = np.zeros((history.n, len(edges), 1 + with_gradient * model.size))
    if len(edges) > 1:
        each = len(model.baselines) * (1 + model.n_random) * (model.size if with_gradient else 12)
        parts = history.chunks(max(_LINES // (each * len(edges)), 1))
        gained[:, 1:] = np.concatenate(
            [_gains(model, parameters, part, edges, causes, with_gradient) for part in parts]
        )
    return gained.cumsum(axis=1)[:, np.searchsorted(edges, times)]


def trajectory(
    model: SharedModel,
    parameters: FloatArray,
    history: History,
    landmark: float,
    times: FloatArray,
    with_gradient: bool,
) -> tuple[FloatArray, FloatArray]:
    """The marker's true level by subject and time: its mean, as in `incidence`, and variance."""
    (x, z), n, q = history.designs_at(times), history.n, model.n_random
    alive = _survivors(model, parameters, history, landmark)
    u, covariance = np.empty((n, q, 1 + with_gradient * model.size)), np.empty((n, q, q))
    for rule in alive.rules():
        u[rule.subjects, :, 0] = mean = _mean_of_u(rule)
        gaps = rule.points[:, 1:] - mean[..., None]
        weighted = gaps * rule.weights[:, None]
        covariance[rule.subjects] = weighted @ gaps.mT
        if with_gradient:
            u[rule.subjects, :, 1:] = alive.weighted_score(rule, weighted)
    on_u = z @ relative_factor(parameters[model.variance])
    level = on_u @ u
    level[..., 0] += x @ parameters[model.beta]
    if with_gradient:
        gradient, (rows, columns) = level[..., 1:], triangle(q)
        gradient[..., model.beta] += x
        gradient[..., model.factor] += z[..., rows] * u[:, None, columns, 0]
    return level, (on_u @ covariance * on_u).sum(axis=2)


def given_outcomes(
    model: SharedModel, parameters: FloatArray, visits: Visits
) -> tuple[FloatArray, FloatArray]:
    """The means of b, and of each cause's cumulative hazard from entry, given all the data."""
    u, expected = np.empty((visits.n, model.n_random)), np.empty(visits.events.shape)
    for number, part in enumerate(visits.chunks(CHUNK)):
        end, entry = part.outcome.time, part.outcome.start
        chunk = Chunk(model, part, parameters[model.beta], end, part.events, _RULE, entry)
        seen = Evaluation(chunk, parameters)
        exposure = seen.exposure
        if entry is not None:
            exposure = Lines(Hazards.between(model, part, entry, end, _RULE.time_nodes), parameters)
        for rule in seen.rules():
            places = number * CHUNK + rule.subjects
            terms = capped_exp(exposure.value[rule.subjects] @ rule.points[:, None])
            u[places] = _mean_of_u(rule)
            expected[places] = np.einsum("nktj,nj->nk", terms, rule.weights)
    return u @ relative_factor(parameters[model.variance]).T, expected


def contributions(
    model: SharedModel, parameters: FloatArray, visits: Visits, with_scores: bool
) -> FloatArray:
    """A column for each subject: their log-likelihood and then, if asked, its gradient."""

    def summed(part: Visits) -> FloatArray:
        columns = [
            sign * _evaluated(chunk, parameters, part, "their outcome").contributions(with_scores)
            for sign, chunk in signed_chunks(model, part, parameters[model.beta], _RULE)
        ]
        return np.sum(columns, axis=0)

    return np.hstack([summed(part) for part in visits.chunks(CHUNK)])


def _mean_of_u(rule: Nodes) -> FloatArray:
    return np.einsum("nqj,nj->nq", rule.points[:, 1:], rule.weights)


def _evaluated(
    chunk: Chunk, parameters: FloatArray, who: History, goal: str, ahead: FloatArray | None = None
) -> Evaluation:
    try:
        return Evaluation(chunk, parameters, ahead)
    except NoChanceError as error:
        remedy = "Check the units of their readings, covariates and times."
        refuse_subjects(who.ids, error.subjects, f"The model gives no chance of {goal}", remedy)
        raise


def _survivors(
    model: SharedModel,
    parameters: FloatArray,
    history: History,
    landmark: float,
    ahead: FloatArray | None = None,
) -> Evaluation:
    no_event = np.zeros((1, len(model.baselines)))
    chunk = Chunk(model, history, parameters[model.beta], np.array([landmark]), no_event, _RULE)
    return _evaluated(chunk, parameters, history, f"reaching time {landmark:g}", ahead)


def _gains(
    model: SharedModel,
    parameters: FloatArray,
    history: History,
    edges: FloatArray,
    causes: slice,
    with_gradient: bool,
) -> FloatArray:
    """`incidence` between neighbouring edges, for those alive at the first."""
    chosen = np.zeros(len(model.baselines))
    chosen[causes], nodes = 1, None
    if model.follows_marker or not chosen.all():
        widest = (np.diff(edges) / edges[1:]).max()  # A span is harder the nearer it reaches to 0.
        nodes = int(_RULE.time_nodes * (0.5 + widest))
    ahead = Lines(Hazards.over(model, history, edges[None], nodes), parameters)
    alive = _survivors(model, parameters, history, edges[0], ahead.value)
    shape = len(chosen), len(edges) - 1, nodes or 1
    lines = ahead.value.reshape(history.n, -1, 1 + model.n_random)
    slopes = (
        ahead.slopes().reshape(history.n, *shape[:2], -1, model.size) if with_gradient else None
    )
    gains = np.empty((history.n, shape[1], 1 + with_gradient * model.size))
    for rule in alive.rules(2 * lines.shape[1]):
        terms = capped_exp(lines[rule.subjects] @ rule.points)
        stretches = _Stretches(terms.reshape(len(terms), *shape, -1), chosen)
        gains[rule.subjects, :, 0] = mean = np.einsum("nsj,nj->ns", stretches.gain, rule.weights)
        if slopes is not None:
            centred = (stretches.gain - mean[..., None]) * rule.weights[:, None]
            direct = stretches.mean_gradient(rule, slopes[rule.subjects])
            gains[rule.subjects, :, 1:] = direct + alive.weighted_score(rule, centred)
    return gains


class _Stretches:
    """`gain` is the chance of the `chosen` causes, by subject, stretch of time and node.

    `terms` are the cumulative hazard's, by subject, cause, stretch, time and node. The chance of
    any event is exact, and is shared out by the integral of hazard times survival.
    """

    def __init__(self, terms: FloatArray, chosen: FloatArray) -> None:
        self._terms, self._chosen = terms, chosen
        self._within = terms.sum(axis=(1, 3))
        self._reached = np.ones_like(self._within)
        self._reached[:, 1:] = np.exp(-self._within[:, :-1].cumsum(axis=1))
        self.gain = self._any = -np.expm1(-self._within) * self._reached
        if not chosen.all():
            so_far = running_sums(terms.shape[3]).T @ terms.sum(axis=1, keepdims=True)
            self._density = terms * np.exp(so_far.min(axis=3, keepdims=True) - so_far)
            by_cause = self._density.sum(axis=3)
            self._total = np.maximum(by_cause.sum(axis=1), 1e-300)
            self._share = np.einsum("k,nksj->nsj", chosen, by_cause) / self._total
            self.gain = self._any * self._share

    def mean_gradient(self, rule: Nodes, slopes: FloatArray) -> FloatArray:
        """That of `gain` with u held still. `slopes` are the lines', by cause and stretch."""
        terms, points = self._terms, rule.points[:, None, None]
        n, causes, stretches, _, nodes = terms.shape
        left = self._reached * np.exp(-self._within) * rule.weights[:, None]
        if self._chosen.all():
            by_term = terms * left[:, None, :, None]
        else:
            gaps = self._chosen[:, None, None] - self._share[:, None]
            weights = self._any * rule.weights[:, None] / self._total
            by_term = self._density * (gaps * weights[:, None])[:, :, :, None]
            later = running_sums(terms.shape[3]) @ by_term.sum(axis=1, keepdims=True)
            by_term += terms * ((left * self._share)[:, None, :, None] - later)
        by_line = (by_term @ points.mT).reshape(n, causes, stretches, 1, -1)
        gradient = (by_line @ slopes).sum(axis=(1, 3))
        if stretches > 1:  # More hazard in one stretch leaves fewer to reach the later ones.
            features = terms[:, :, :-1, :, None] * points[:, None]
            features = features.reshape(n, causes, stretches - 1, -1, nodes)
            before = (slopes[:, :, :-1].mT @ features).sum(axis=1).cumsum(axis=1)
            weighted = self.gain[:, 1:] * rule.weights[:, None]
            gradient[:, 1:] -= np.einsum("nspj,nsj->nsp", before, weighted)
        return gradient
