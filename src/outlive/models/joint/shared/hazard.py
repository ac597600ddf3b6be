"""The shared model's hazards. With b = Λu, every log hazard is a straight line in u.

A "line" is a last axis that holds the intercept and then the slopes in u.
"""

from typing import Any, NamedTuple

import numpy as np

from outlive.data.visits import History
from outlive.families.baseline import Baseline, Curve, Jet
from outlive.families.flexible import knots_of
from outlive.models.joint.marker import relative_factor, triangle
from outlive.models.joint.time_rule import time_rule
from outlive.numerics.arrays import FloatArray
from outlive.savable import savable

NOTHING = -300.0
"""The logarithm of no exposure. It is finite, so that it can pass through matrix products."""


class Block(NamedTuple):
    """Where one cause's parameters lie."""

    baseline: slice
    covariates: slice
    association: slice


@savable
class SharedModel:
    """The model's structure. Parameters run: β, the variance parameters, then a `Block` a cause.

    The hazard's covariates and links are measured from `covariate_centre` and `link_centre`.
    `power` is that of `time_rule`.
    """

    association: str
    baselines: tuple[Baseline, ...]
    n_fixed: int
    n_random: int
    covariate_centre: FloatArray
    link_centre: FloatArray
    power: float

    @property
    def beta(self) -> slice:
        """Where the marker's coefficients lie."""
        return slice(0, self.n_fixed)

    @property
    def variance(self) -> slice:
        """Where the variance parameters lie."""
        return slice(self.n_fixed, self.n_fixed + self.n_random * (self.n_random + 1) // 2 + 1)

    @property
    def factor(self) -> slice:
        """Where the entries of Λ lie."""
        return slice(self.n_fixed, self.variance.stop - 1)

    @property
    def blocks(self) -> list[Block]:
        """A block for each cause."""
        blocks, end = [], self.variance.stop
        for baseline in self.baselines:
            first, second = end + baseline.size, end + baseline.size + len(self.covariate_centre)
            start, end = end, second + len(self.link_centre)
            blocks.append(Block(slice(start, first), slice(first, second), slice(second, end)))
        return blocks

    @property
    def size(self) -> int:
        """The number of parameters."""
        return self.blocks[-1].association.stop

    @property
    def follows_marker(self) -> bool:
        """Whether a patient's relative hazard changes with time."""
        return self.association != "random_effects"

    @property
    def knots(self) -> FloatArray:
        """Where an integral over time must break."""
        return knots_of(*self.baselines)

    def bounds(self) -> tuple[FloatArray, FloatArray]:
        """The lower and upper limits of the parameters."""
        lower, upper = np.full(self.size, -np.inf), np.full(self.size, np.inf)
        for block, baseline in zip(self.blocks, self.baselines):
            lower[block.baseline], upper[block.baseline] = baseline.bounds()
        return lower, upper


class _Links:
    """What the hazard takes from the marker, as x'β + z'b, by subject, time and link.

    Only the entries that change with time are kept for every time.
    """

    def __init__(self, model: SharedModel, history: History, times: FloatArray) -> None:
        p, q = model.n_fixed, model.n_random
        if model.follows_marker:
            rows = [np.concatenate(history.designs_at(times), axis=2)]
            if model.association == "value+slope":
                rows.append(np.concatenate(history.slopes_at(times), axis=2))
            full = np.stack(rows, axis=2)
        else:
            full = np.broadcast_to(np.eye(q, p + q, p), (history.n, 1, q, p + q))
        self._changing = (full != full[:, :1]).any(axis=(0, 1))
        self._first, self._rest = full[:, :1].copy(), full[:, :, self._changing]
        self._split = p

    def rows(self) -> tuple[FloatArray, FloatArray]:
        full = np.repeat(self._first, self._rest.shape[1], axis=1)
        full[:, :, self._changing] = self._rest
        return full[..., : self._split], full[..., self._split :]


class Hazards:
    """Log hazards at some times of each subject, each with the log of a weight added to it.

    Wherever there is a row for each subject, one row may serve them all.
    """

    def __init__(
        self, model: SharedModel, history: History, times: FloatArray, curves: list[Curve]
    ) -> None:
        self.model, self.curves, self.shape = model, curves, times.shape
        self.covariates = history.w - model.covariate_centre
        self.links = _Links(model, history, times)

    @classmethod
    def at(
        cls, model: SharedModel, history: History, times: FloatArray, weights: FloatArray
    ) -> "Hazards":
        """log(weight × hazard) at `times`, which have a row for each subject."""
        used = weights > 0
        times = np.where(used, times, times.max() or model.baselines[0].unit)
        offset = np.log(weights, out=np.full(weights.shape, NOTHING), where=used).ravel()
        curves = [_shifted(each.log_hazard(times.ravel()), offset) for each in model.baselines]
        return cls(model, history, times, curves)

    @classmethod
    def over(
        cls, model: SharedModel, history: History, edges: FloatArray, nodes: int | None
    ) -> "Hazards":
        """Logs of the terms of the cumulative hazard: `nodes` between each pair of `edges`.

        Without `nodes` there is one exact term, for hazards that do not follow the marker.
        """
        if nodes is not None:
            times, weights = time_rule(edges, nodes, model.power)
            return cls.at(model, history, *(a.reshape(len(edges), -1) for a in (times, weights)))
        lower, upper = edges[:, :-1].ravel(), edges[:, 1:].ravel()
        curves = [_logged(each.accumulated(lower, upper)) for each in model.baselines]
        return cls(model, history, edges[:, 1:], curves)

    @classmethod
    def between(
        cls,
        model: SharedModel,
        history: History,
        lower: FloatArray,
        upper: FloatArray,
        nodes: int,
        split: FloatArray | None = None,
    ) -> "Hazards":
        """`over` one span for each subject. Knots split it into shorter ones with fewer nodes.

        With a `split`, the nodes before it are those of the span that ends there.
        """
        if not model.follows_marker:
            return cls.over(model, history, np.column_stack([lower, upper]), None)
        edges = np.clip([0, *model.knots, np.inf], lower[:, None], upper[:, None])
        each = int(nodes / np.sqrt(edges.shape[1] - 1))
        if split is not None:
            edges = np.sort(np.column_stack([edges, split]))
        return cls.over(model, history, edges, each)


class Lines:
    """`Hazards` at given parameters. `value` runs over subjects, causes, times and the line."""

    def __init__(self, hazards: Hazards, parameters: FloatArray) -> None:
        model = self._model = hazards.model
        self._covariates, self._shape = hazards.covariates, hazards.shape
        self._x, self._z = hazards.links.rows()
        self._links = np.concatenate(
            [
                _times_matrix(self._x, parameters[model.beta, None]) - model.link_centre[:, None],
                _times_matrix(self._z, relative_factor(parameters[model.variance])),
            ],
            axis=3,
        )
        self._causes = [
            (block, curve(parameters[block.baseline]), parameters[block.association])
            for block, curve in zip(model.blocks, hazards.curves)
        ]
        n, times = len(self._covariates), self._shape[1]
        self.value = np.empty((n, len(self._causes), times, 1 + model.n_random))
        for k, (block, jet, association) in enumerate(self._causes):
            self.value[:, k] = _combine(association, self._links)
            self.value[:, k, :, 0] += jet.value.reshape(self._shape)
            self.value[:, k, :, 0] += (self._covariates @ parameters[block.covariates])[:, None]

    def slopes(self) -> FloatArray:
        """The derivatives of `value`, in a new last axis."""
        model = self._model
        rows, columns = triangle(model.n_random)
        entries = np.arange(model.factor.start, model.factor.stop)
        slopes = np.zeros((*self.value.shape, model.size))
        for k, (block, jet, association) in enumerate(self._causes):
            own = slopes[:, k]
            own[:, :, 0, model.beta] = _combine(association, self._x)
            own[:, :, 1 + columns, entries] = _combine(association, self._z)[..., rows]
            own[:, :, 0, block.baseline] = jet.gradient.T.reshape(*self._shape, -1)
            own[:, :, 0, block.covariates] = self._covariates[:, None]
            own[..., block.association] = self._links.mT
        return slopes

    def curvature(self, weights: FloatArray) -> FloatArray:
        """The second derivatives of `value`, summed with `weights` of its shape."""
        model = self._model
        rows, columns = triangle(model.n_random)
        total = np.zeros((model.size, model.size))
        for k, (block, jet, _) in enumerate(self._causes):
            own = weights[:, k]
            total[block.baseline, block.baseline] = jet.curvature(own[..., 0].ravel())
            if self._x.shape[1] == 1:
                own = own.sum(axis=1, keepdims=True)
            mixed = total[block.association]
            mixed[:, model.beta] = np.tensordot(own[..., 0], self._x, 2)
            by_factor = np.tensordot(self._z, own[..., 1:], ((0, 1), (0, 1)))
            mixed[:, model.factor] = by_factor[:, rows, columns]
            total[:, block.association] = mixed.T
        return total


def _times_matrix(stack: FloatArray, matrix: FloatArray) -> FloatArray:
    """`stack @ matrix` as one product, which is far quicker than many small ones."""
    return (stack.reshape(-1, len(matrix)) @ matrix).reshape(*stack.shape[:-1], -1)


def _combine(association: FloatArray, links: FloatArray) -> Any:
    return sum(weight * links[:, :, link] for link, weight in enumerate(association))


def _shifted(curve: Curve, offset: FloatArray) -> Curve:
    def shifted(working: FloatArray) -> Jet:
        jet = curve(working)
        return jet._replace(value=jet.value + offset)

    return shifted


def _logged(curve: Curve) -> Curve:
    def logged(working: FloatArray) -> Jet:
        value, gradient, curvature = curve(working)
        value = np.maximum(value, np.exp(NOTHING))
        slope = gradient / value
        return Jet(np.log(value), slope, lambda w: curvature(w / value) - slope * w @ slope.T)

    return logged
