"""Concordant pairs counted in O(n log n), with each row's share of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from outlive.evaluation.estimate import Estimate
from outlive.evaluation.follow_up import FollowUp, Ranks, rank
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.numerics.jit import kernel
from outlive.numerics.rounding import as_meant


class _Side(NamedTuple):
    """One side of a set of pairs, by ascending level. `places` are positions in `Pairs._order`."""

    places: IntArray
    level: IntArray
    weight: FloatArray
    censoring_power: int  # how many times `weight` holds the row's 1 / G


class _Block(NamedTuple):
    """A pair counts when the partner's level is the higher or, if `earlier`, the lower."""

    events: _Side
    partners: _Side
    earlier: bool = False


@kernel
def _sweep(
    queries: tuple[IntArray, IntArray, FloatArray],
    items: tuple[IntArray, IntArray, FloatArray],
    codes: NDArray[np.int32],
    size: int,
    earlier: bool,
    mix: FloatArray,
) -> FloatArray:
    """For each query, `mix` times its pairs with items of lower rank, of equal rank, and in all.

    The items that count are at higher levels or, if `earlier`, at lower ones. A Fenwick tree holds
    the weight passed so far by rank.
    """
    (query_place, query_level, query_weight), (place, level, weight) = queries, items
    tree, at_rank, total = np.zeros(size + 1), np.zeros(size), 0.0
    counts = np.empty((len(mix), len(query_level)))
    step, item = (1, 0) if earlier else (-1, len(level) - 1)
    for turn in range(len(query_level)):
        query = turn if earlier else len(query_level) - 1 - turn
        while 0 <= item < len(level) and step * (query_level[query] - level[item]) > 0:
            total += weight[item]
            node = codes[place[item]] + 1
            at_rank[node - 1] += weight[item]
            while node <= size:
                tree[node] += weight[item]
                node += node & -node
            item += step
        node = codes[query_place[query]] + 0
        lower, equal = 0.0, at_rank[node]
        while node > 0:
            lower += tree[node]
            node &= node - 1
        for k in range(len(mix)):
            mixed = mix[k, 0] * lower + mix[k, 1] * equal + mix[k, 2] * total
            counts[k, query] = mixed * query_weight[query]
    return counts


class PairCounts(NamedTuple):
    """Weighted numbers of comparable pairs."""

    concordant: float
    discordant: float
    tied: float


class Pairs:
    """The comparable pairs of some outcomes, set up once for any number of markers.

    An event by `tau` is compared with every row of its stratum that is at risk then and does
    not have the event at that time, and with every earlier competing event. `uno` weights pairs
    for censoring; it takes neither `entry` nor `strata`.
    """

    def __init__(
        self,
        follow_up: FollowUp,
        tau: float = np.inf,
        *,
        uno: bool = False,
        entry: FloatArray | None = None,
        strata: IntArray | None = None,
    ) -> None:
        self.follow_up = follow_up
        distinct, position = follow_up.positions
        level = 2 * position + ~follow_up.event
        if strata is None:
            self._order = follow_up.order
        else:
            # Strata are laid end to end on the time axis, and rows enter where their own begins.
            level += strata * (2 * len(distinct) + 2)
            self._order = np.argsort(level)
        # From here on rows are in this order: reading them out of it would miss the cache.
        self._blocks = list(self._find_blocks(level[self._order], tau, uno, entry, strata))

    def estimate(self, risk: FloatArray | IntArray | Ranks) -> float:
        """C alone; NaN if no pair is comparable."""
        lower, equal, total = _totals(self._by_event(*self._codes(risk)))
        return (lower + equal / 2) / total if total > 0 else np.nan

    def estimates(self, risk: FloatArray | IntArray | Ranks, horizons: FloatArray) -> FloatArray:
        """C with follow-up cut at each horizon, for the cost of one."""
        time = self.follow_up.time[self._order[self._blocks[0].events.places]]
        counts = sum(self._by_event(*self._codes(risk)))
        lower, equal, total = counts @ (time[:, None] <= as_meant(horizons))
        return (lower + equal / 2) / np.where(total > 0, total, np.nan)

    def concordance(self, risk: FloatArray | IntArray | Ranks) -> tuple[Estimate, PairCounts]:
        """C with its influence function, and the pairs behind it."""
        (codes, size), follow_up, n = self._codes(risk), self.follow_up, len(self._order)
        counts = self._by_event(codes, size)
        lower, equal, total = _totals(counts)
        pairs = PairCounts(lower, total - lower - equal, equal)
        if not total > 0:
            return Estimate.undefined(n), pairs
        value = (lower + equal / 2) / total
        excess, flipped = np.array([[1, 0.5, -value]]), size - 1 - codes
        shares, weighted = np.zeros(n), []
        for (events, partners, earlier), own in zip(self._blocks, counts):
            theirs = _sweep(partners[:3], events[:3], flipped, size, not earlier, excess)
            for side, share in ((events, (excess @ own)[0]), (partners, theirs[0])):
                share /= total
                np.add.at(shares, side.places, share)
                if side.censoring_power:
                    weighted.append((side.level // 2, side.censoring_power * share))
        influence = np.empty(n)
        influence[self._order] = shares
        if weighted:
            through = follow_up.through_censoring(*map(np.concatenate, zip(*weighted)))
            through *= follow_up.weights
            influence += through
        return Estimate(value, influence), pairs

    def _codes(self, risk: FloatArray | IntArray | Ranks) -> tuple[NDArray[np.int32], int]:
        ranks = rank(risk)
        return ranks.codes.astype(np.int32)[self._order], ranks.size

    def _by_event(self, codes: NDArray[np.int32], size: int) -> list[FloatArray]:
        return [
            _sweep(events[:3], partners[:3], codes, size, earlier, np.eye(3))
            for events, partners, earlier in self._blocks
        ]

    def _find_blocks(
        self,
        level: IntArray,
        tau: float,
        uno: bool,
        entry: FloatArray | None,
        strata: IntArray | None,
    ) -> Iterator[_Block]:
        follow_up, order = self.follow_up, self._order
        distinct, weights = follow_up.positions[0], follow_up.weights
        if (weights != 1).any():
            weights = weights[order]

        def side(places: IntArray, censoring_power: int) -> _Side:
            own = level[places]
            if not uno:
                return _Side(places, own, weights[places], 0)
            factor = (follow_up.inverse_censoring**censoring_power)[own // 2]
            return _Side(places, own, weights[places] * factor, censoring_power)

        counted = np.flatnonzero((follow_up.event & (follow_up.time <= as_meant(tau)))[order])
        events = side(counted, 2)
        yield _Block(events, _Side(np.arange(len(level)), level, weights, 0))
        floor = 0 if strata is None else strata[order] * (2 * len(distinct) + 2)
        if entry is not None or strata is not None:
            entered = 0 if entry is None else np.searchsorted(distinct, entry, side="right")[order]
            entry_level = np.asarray(floor + 2 * entered - 1)
            waiting = np.argsort(entry_level)
            yield _Block(events, _Side(waiting, entry_level[waiting], -weights[waiting], 0))
        if follow_up.competing is not None:
            events, others = side(counted, 1), side(np.flatnonzero(follow_up.competing[order]), 1)
            yield _Block(events, others, earlier=True)
            if strata is not None:
                ceiling = np.asarray(floor)[others.places] + 2 * len(distinct)
                yield _Block(events, _Side(others.places, ceiling, -others.weight, 0), earlier=True)


def _totals(counts: list[FloatArray]) -> list[float]:
    return [float(sum(part[row].sum() for part in counts)) for row in range(3)]
