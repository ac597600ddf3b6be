"""The shared model's predictions, which are means over each subject's random effects."""

import numpy as np

from outlive.data.subjects import refuse_subjects
from outlive.data.visits import History, Visits
from outlive.models.joint.marker import MarkerDensity, relative_factor
from outlive.models.joint.mixed import products_of
from outlive.models.joint.shared.hazard import Hazards, Lines, SharedModel
from outlive.models.joint.shared.likelihood import CHUNK, Chunk, Rule
from outlive.models.joint.shared.posterior import NoChanceError, Nodes, Posterior, capped_exp
from outlive.models.joint.time_rule import running_sums
from outlive.numerics.arrays import FloatArray

_RULE = Rule(1.5, 20)


def incidence(
    model: SharedModel, parameters: FloatArray, history: History, landmark: float, times: FloatArray
) -> FloatArray:
    """Each cause's cumulative incidence from the landmark, by subject, ascending time and cause."""
    edges = np.unique(np.clip([landmark, *times, *model.knots], landmark, times[-1]))
    gained = np.zeros((history.n, len(edges), len(model.baselines)))
    if len(edges) > 1:
        parts = history.chunks(max(4 * CHUNK // len(edges), 1))
        gained[:, 1:] = np.concatenate([_gains(model, parameters, part, edges) for part in parts])
    return gained.cumsum(axis=1)[:, np.searchsorted(edges, times)]


def given_survival(
    model: SharedModel, parameters: FloatArray, history: History, landmark: float
) -> tuple[FloatArray, FloatArray]:
    """The mean and covariance of b, given the readings and no event by the landmark."""
    q = model.n_random
    mean, covariance = np.empty((history.n, q)), np.empty((history.n, q, q))
    for number, part in enumerate(history.chunks(CHUNK)):
        posterior = _survivors(model, parameters, part, landmark)
        for rule in posterior.rules(_RULE.fineness, _RULE.time_nodes):
            b, centre = _effects(model, parameters, rule)
            places, gaps = number * CHUNK + rule.subjects, b - centre[..., None]
            mean[places], covariance[places] = centre, (gaps * rule.weights[:, None]) @ gaps.mT
    return mean, covariance


def given_outcomes(
    model: SharedModel, parameters: FloatArray, visits: Visits
) -> tuple[FloatArray, FloatArray]:
    """The means of b, and of each cause's cumulative hazard from entry, given all the data."""
    effects, expected = np.empty((visits.n, model.n_random)), np.empty(visits.events.shape)
    for number, part in enumerate(visits.chunks(CHUNK)):
        end, entry = part.outcome.time, part.outcome.start
        chunk = Chunk(model, part, parameters[model.beta], end, part.events, _RULE, entry)
        _, exposure, _, posterior = chunk.posterior(parameters)
        if entry is not None:
            exposure = Lines(Hazards.between(model, part, entry, end, _RULE.time_nodes), parameters)
        for rule in posterior.rules(_RULE.fineness, _RULE.time_nodes):
            places = number * CHUNK + rule.subjects
            terms = capped_exp(exposure.value[rule.subjects] @ rule.points[:, None])
            effects[places] = _effects(model, parameters, rule)[1]
            expected[places] = np.einsum("nktj,nj->nk", terms, rule.weights)
    return effects, expected


def log_predictive(
    model: SharedModel, parameters: FloatArray, visits: Visits, landmark: float
) -> FloatArray:
    """The log density of each outcome, given survival to the landmark and the readings by then."""
    densities = []
    for part in visits.chunks(CHUNK):
        history, beta = part.until(landmark), parameters[model.beta]
        chunk = Chunk(model, history, beta, part.outcome.time, part.events, _RULE)
        alive = _survivors(model, parameters, history, landmark)
        density = np.zeros(part.n)
        for sign, posterior in ((1, chunk.posterior(parameters)[3]), (-1, alive)):
            for rule in posterior.rules(_RULE.fineness, _RULE.time_nodes):
                density[rule.subjects] += sign * rule.log_integral
        densities.append(density)
    return np.concatenate(densities)


def _effects(
    model: SharedModel, parameters: FloatArray, rule: Nodes
) -> tuple[FloatArray, FloatArray]:
    """b at each node, and its mean."""
    b = relative_factor(parameters[model.variance]) @ rule.points[:, 1:]
    return b, np.einsum("nqj,nj->nq", b, rule.weights)


def _survivors(
    model: SharedModel,
    parameters: FloatArray,
    history: History,
    landmark: float,
    ahead: FloatArray | None = None,
) -> Posterior:
    beta, n = parameters[model.beta], history.n
    density = MarkerDensity(products_of(history, beta), beta[None], parameters[model.variance])
    past = Hazards.between(model, history, np.zeros(n), np.full(n, landmark), _RULE.time_nodes)
    no_event = np.zeros((n, 1 + model.n_random))
    try:
        return Posterior(density, Lines(past, parameters).value, no_event, ahead)
    except NoChanceError as error:
        problem = f"The model gives no chance of reaching time {landmark:g}"
        remedy = "Check the units of their readings and covariates, and of the landmark."
        refuse_subjects(history.ids, error.subjects, problem, remedy)
        raise


def _gains(
    model: SharedModel, parameters: FloatArray, history: History, edges: FloatArray
) -> FloatArray:
    """The chance of each cause between neighbouring edges, for those alive at the first."""
    causes, stretches = len(model.baselines), len(edges) - 1
    nodes = None
    if model.follows_marker or causes > 1:
        widest = (np.diff(edges) / edges[1:]).max()  # A span is harder the nearer it reaches to 0.
        nodes = int(_RULE.time_nodes * (0.5 + widest))
    each = np.broadcast_to(edges, (history.n, len(edges)))
    ahead = Lines(Hazards.over(model, history, each, nodes), parameters).value
    posterior = _survivors(model, parameters, history, edges[0], ahead)
    lines = ahead.reshape(history.n, -1, ahead.shape[-1])
    gains = np.empty((history.n, stretches, causes))
    for rule in posterior.rules(_RULE.fineness, 2 * lines.shape[1]):
        terms = capped_exp(lines[rule.subjects] @ rule.points)
        terms = terms.reshape(len(terms), causes, stretches, nodes or 1, -1)
        gains[rule.subjects] = np.einsum("nksj,nj->nsk", _by_stretch(terms), rule.weights)
    return gains


def _by_stretch(terms: FloatArray) -> FloatArray:
    """The chance of each cause in each stretch of time, at each node of the random effects.

    The chance of any event is exact, and is shared out by the integral of hazard times survival.
    """
    overall = terms.sum(axis=1, keepdims=True)
    within = overall.sum(axis=3)
    before = np.zeros_like(within)
    np.cumsum(within[:, :, :-1], axis=2, out=before[:, :, 1:])
    chance = -np.expm1(-within) * np.exp(-before)
    if terms.shape[1] == 1:
        return chance
    so_far = running_sums(terms.shape[3]).T @ overall
    shares = (terms * np.exp(so_far.min(axis=3, keepdims=True) - so_far)).sum(axis=3)
    return chance * shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
