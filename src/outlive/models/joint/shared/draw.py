"""Random effects and event times drawn from the shared model."""

from functools import partial

import numpy as np

from outlive.data.visits import History
from outlive.errors import DataError
from outlive.models.joint.marker import relative_factor
from outlive.models.joint.shared.hazard import Hazards, Lines, SharedModel
from outlive.models.joint.shared.posterior import capped_exp
from outlive.models.joint.simulate import Drawn
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.numerics.roots import bisect

_AT_ONCE, _TIME_NODES = 2048, 24
_MOST_TRIES = 2000


def draw(
    model: SharedModel,
    parameters: FloatArray,
    history: History,
    entry: FloatArray | None,
    horizon: float,
    rng: np.random.Generator,
) -> Drawn:
    """Given no event by `entry`. An event after the `horizon` has an infinite time."""
    entry = np.zeros(history.n) if entry is None else entry
    parts = [
        _draw_some(model, parameters, part, entry[number * _AT_ONCE :][:_AT_ONCE], horizon, rng)
        for number, part in enumerate(history.chunks(_AT_ONCE))
    ]
    u, time, cause = (np.concatenate(arrays) for arrays in zip(*parts))
    beta = np.broadcast_to(parameters[model.beta], (history.n, model.n_fixed))
    return beta, u @ relative_factor(parameters[model.variance]).T, time, cause


def _draw_some(
    model: SharedModel,
    parameters: FloatArray,
    history: History,
    entry: FloatArray,
    horizon: float,
    rng: np.random.Generator,
) -> tuple[FloatArray, FloatArray, IntArray]:
    def summed(hazards: Hazards, u: FloatArray) -> FloatArray:
        lines = Lines(hazards, parameters).value
        return capped_exp(lines[..., 0] + np.einsum("nktq,nq->nkt", lines[..., 1:], u)).sum(axis=2)

    def accumulated(
        who: History, u: FloatArray, lower: FloatArray, upper: FloatArray
    ) -> FloatArray:
        return summed(Hazards.between(model, who, lower, upper, _TIME_NODES), u).sum(axis=1)

    n, sigma = history.n, np.exp(parameters[model.variance][-1])
    u, waiting = np.empty((n, model.n_random)), np.arange(n)
    for _ in range(_MOST_TRIES):  # Those who live to enter are not a random sample.
        u[waiting] = rng.normal(0, sigma, (len(waiting), model.n_random))
        before = accumulated(history.take(waiting), u[waiting], 0 * entry[waiting], entry[waiting])
        if not len(waiting := waiting[rng.exponential(size=len(waiting)) < before]):
            break
    else:
        raise DataError("Under this model almost nobody lives to these entry times.")
    target, last = rng.exponential(size=n), np.maximum(entry, horizon)
    time, ever = last.copy(), accumulated(history, u, entry, last) >= target
    if ever.any():
        some = partial(accumulated, history.take(np.flatnonzero(ever)), u[ever], entry[ever])
        time[ever] = bisect(some, target[ever], entry[ever], last[ever])
    shares = summed(Hazards.at(model, history, time[:, None], np.ones((n, 1))), u).cumsum(axis=1)
    cause = (shares < rng.random((n, 1)) * shares[:, -1:]).sum(axis=1)
    return u, np.where(ever, time, np.inf), cause
