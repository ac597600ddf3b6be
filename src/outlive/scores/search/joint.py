"""Items, cut-offs and whole points chosen together, to follow the additive model closely."""

from collections.abc import Sequence

import numpy as np

from outlive.numerics.arrays import BoolArray, FloatArray, IntArray
from outlive.scores.item import Item
from outlive.scores.search.effects import additive_effects
from outlive.scores.search.ladder import Ladder, usable_ladders
from outlive.scores.search.problem import HorizonResiduals, Patients, Rules

MOST_POINTS = 3
MOST_CUTOFFS = 3
# The share of the model's variance that a further line on the card, or point, has to explain.
ITEM_COST = 0.002
POINT_COST = 0.0004
# Each search starts with the total's standard deviation near one of these.
SPREADS = (2.0, 2.8, 4.0)


def joint_search(patients: Patients, rules: Rules) -> list[Item]:
    """The items of the score, strongest variable first."""
    ladders = usable_ladders(patients, rules)
    effects = additive_effects(ladders, HorizonResiduals(patients, rules.horizons))
    effects -= effects.mean(axis=1, keepdims=True)
    target = effects.sum(axis=0)
    forced = [j for j, ladder in enumerate(ladders) if ladder.candidate.name in rules.include]
    chosen = [ladders[j] for j in _best_subset(effects, target, forced, rules.max_variables)]
    search = _PointSearch(chosen, target, rules.include)
    points = max((search.run(spread) for spread in SPREADS), key=search.merit)
    items = [ladder.items(own) for ladder, own in zip(chosen, np.split(points, search.ends[:-1]))]
    items.sort(key=lambda group: -sum(item.points for item in group))
    return [item for group in items for item in group]


def _best_subset(
    effects: FloatArray, target: FloatArray, forced: list[int], size: int
) -> list[int]:
    """The variables whose effects, rescaled, best reproduce the sum of all: add, then swap."""
    scaled = effects / np.maximum(np.linalg.norm(effects, axis=1, keepdims=True), 1e-300)
    gram, reach = scaled @ scaled.T + 1e-6 * np.eye(len(scaled)), scaled @ target

    def best_addition(kept: list[int]) -> int:
        projection = np.linalg.solve(gram[np.ix_(kept, kept)], gram[kept])
        spare = gram.diagonal() - (projection * gram[kept]).sum(axis=0)
        gain = (reach - reach[kept] @ projection) ** 2 / np.maximum(spare, 1e-4)
        gain[kept] = -1
        return int(np.argmax(gain))

    chosen = list(forced)
    while len(chosen) < min(size, len(effects)):
        chosen.append(best_addition(chosen))
    for position in 2 * list(range(len(forced), len(chosen))):
        chosen[position] = best_addition(chosen[:position] + chosen[position + 1 :])
    return sorted(chosen)


class _PointSearch:
    """Whole points on the steps of a few ladders, for the best correlation with a target.

    Negative points on a step stand for points on its complement.
    """

    def __init__(self, ladders: Sequence[Ladder], target: FloatArray, forced: Sequence[str]):
        columns = np.concatenate([ladder.steps[ladder.bands] for ladder in ladders], axis=1)
        columns -= columns.mean(axis=0)
        sizes = [len(ladder.thresholds) for ladder in ladders]
        self.ends = np.cumsum(sizes)
        self.owner = np.repeat(np.arange(len(ladders)), sizes)
        self.gram = columns.T @ columns / len(target)
        self.reach = target @ columns / (len(target) * max(target.std(), 1e-300))
        self.forced = np.array([ladder.candidate.name in forced for ladder in ladders])
        self.fixed = np.array([ladder.fixed for ladder in ladders])[self.owner]
        self.siblings = (self.owner[:, None] == self.owner).astype(float)
        ordered = np.array([ladder.ordered for ladder in ladders])[self.owner]
        self.above = np.triu(self.siblings, 1) * ordered

    def merit(self, points: IntArray) -> float:
        """The share of the target's variance explained, less the cost of a longer card."""
        explained = (points @ self.reach) ** 2 / (points @ self.gram @ points)
        return float(explained - _cost(points).sum())

    def run(self, spread: float) -> IntArray:
        """Climb with a point's worth held fixed, then with it free."""
        points = np.zeros(len(self.reach), dtype=np.intp)
        strength = np.abs(self.reach) / np.sqrt(self.gram.diagonal())
        for owner in np.flatnonzero(self.forced) if self.forced.any() else [None]:
            step = np.argmax(strength if owner is None else strength + 9 * (self.owner == owner))
            points[step] = 1 if self.reach[step] >= 0 or self.fixed[step] else -1
        for worth in (1 / spread, None):
            while (better := self._improve(points, worth)) is not None:
                points = better
        return points

    def _improve(self, points: IntArray, worth: float | None) -> IntArray | None:
        """The best neighbour, if better: take points off one step or none, and add some or none."""
        active = np.flatnonzero(points)
        heavy = active[np.abs(points[active]) > 1]
        bases = np.tile(points, (1 + len(active) + len(heavy), 1))
        bases[1 + np.arange(len(active)), active] -= np.sign(points[active])
        bases[1 + len(active) + np.arange(len(heavy)), heavy] = 0
        added = np.array([0, 1, -1, 2, -2])[:, None, None]
        pulled = bases @ self.gram
        covariance = (bases @ self.reach)[:, None] + added * self.reach
        variance = (pulled * bases).sum(axis=1)[:, None] + added * (
            2 * pulled + added * self.gram.diagonal()
        )
        if worth is None:
            merit = covariance * np.abs(covariance) / np.maximum(variance, 1e-9)
        else:
            merit = worth * (2 * covariance - worth * variance)
        cost, after = _cost(bases), bases + added
        merit -= cost.sum(axis=1)[:, None] - cost + _cost(after)
        present = merit[0, 0, 0]
        merit[~self._allowed(bases, after) | (variance < 1e-9)] = -np.inf
        amount, base, step = np.unravel_index(np.argmax(merit), merit.shape)
        if not merit[amount, base, step] > present + 1e-9:
            return None
        bases[base, step] = after[amount, base, step]
        return bases[base]

    def _allowed(self, bases: IntArray, after: IntArray) -> BoolArray:
        """Which steps may take their `after` points. Risk may fall then rise, never the reverse."""
        used = (bases != 0).astype(float)
        others = used @ self.siblings - used
        may_rise = ((bases < 0) @ self.above.T == 0) & (others < MOST_CUTOFFS)
        may_fall = ((bases > 0) @ self.above == 0) & (others < MOST_CUTOFFS) & ~self.fixed
        allowed = np.where(after > 0, may_rise, may_fall | (after == 0))
        allowed &= np.abs(after) <= MOST_POINTS
        if self.forced.any():
            needy = self.forced[self.owner] & (others + used == 0)
            allowed &= (needy | ~needy.any(axis=1, keepdims=True)) & (
                (after != 0) | (others > 0) | ~self.forced[self.owner]
            )
        return allowed


def _cost(points: IntArray) -> FloatArray:
    return ITEM_COST * (points != 0) + POINT_COST * np.abs(points)
