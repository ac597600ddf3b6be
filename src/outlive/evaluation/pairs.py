"""Concordant pairs counted in O(n log n), with each row's share of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from outlive.evaluation.estimate import Estimate
from outlive.evaluation.follow_up import FollowUp, Ranks, rank
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.numerics.jit import kernel
from outlive.numerics.rounding import as_meant


@kernel
def _sweep(
    query_level: IntArray,
    query_rank: IntArray,
    level: IntArray,
    ranks: IntArray,
    weight: FloatArray,
    size: int,
) -> FloatArray:
    """For each query, the weight at higher levels: of lower rank, of equal rank, and in all.

    Both sets of levels ascend. A Fenwick tree holds the weight passed so far by rank.
    """
    tree = np.zeros(size + 1)
    at_rank = np.zeros(size)
    counts = np.empty((3, len(query_level)))
    total = 0.0
    item = len(level) - 1
    for query in range(len(query_level) - 1, -1, -1):
        while item >= 0 and level[item] > query_level[query]:
            total += weight[item]
            at_rank[ranks[item]] += weight[item]
            node = ranks[item] + 1
            while node <= size:
                tree[node] += weight[item]
                node += node & -node
            item -= 1
        lower = 0.0
        node = query_rank[query]
        while node > 0:
            lower += tree[node]
            node &= node - 1
        counts[0, query] = lower
        counts[1, query] = at_rank[query_rank[query]]
        counts[2, query] = total
    return counts


class _Side(NamedTuple):
    """One side of a set of pairs, by ascending level. A row's weight is case weight x `factor`."""

    rows: IntArray
    level: IntArray
    factor: FloatArray
    censoring_power: int  # how many times `factor` holds the row's 1 / G

    def mirrored(self) -> "_Side":
        return _Side(self.rows[::-1], -self.level[::-1], self.factor[::-1], self.censoring_power)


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
        self._blocks = list(_blocks(follow_up, tau, uno, entry, strata))

    def estimate(self, risk: FloatArray | IntArray | Ranks) -> float:
        """C alone; NaN if no pair is comparable."""
        lower, equal, total = self._by_event(rank(risk))[1].sum(axis=1)
        return float((lower + equal / 2) / total) if total > 0 else np.nan

    def estimates(self, risk: FloatArray | IntArray | Ranks, horizons: FloatArray) -> FloatArray:
        """C with follow-up cut at each horizon, for the cost of one."""
        rows, counts = self._by_event(rank(risk))
        lower, equal, total = counts @ (self.follow_up.time[rows][:, None] <= np.asarray(horizons))
        return (lower + equal / 2) / np.where(total > 0, total, np.nan)

    def concordance(self, risk: FloatArray | IntArray | Ranks) -> tuple[Estimate, PairCounts]:
        """C with its influence function, and the pairs behind it."""
        ranks, follow_up = rank(risk), self.follow_up
        counts = self._by_event(ranks)[1]
        lower, equal, total = map(float, counts.sum(axis=1))
        pairs = PairCounts(lower, total - lower - equal, equal)
        n = len(follow_up.time)
        if not total > 0:
            return Estimate.undefined(n), pairs
        value = (lower + equal / 2) / total
        excess = np.array([1, 0.5, -value]) / total
        influence, sensitivity = np.zeros(n), np.zeros(n)
        flipped = Ranks(ranks.size - 1 - ranks.codes, ranks.size)
        ends = np.cumsum([len(events.rows) for events, _ in self._blocks])
        for (events, others), share in zip(self._blocks, np.split(excess @ counts, ends[:-1])):
            later = others.mirrored()
            later_share = excess @ self._count(later, events.mirrored(), flipped)
            for side, part in ((events, share), (later, later_share)):
                influence[side.rows] += part
                if side.censoring_power:
                    sensitivity[side.rows] += side.censoring_power * part
        if sensitivity.any():
            through = follow_up.through_censoring(follow_up.positions[1], sensitivity)
            influence += follow_up.weights * through
        return Estimate(value, influence), pairs

    def _by_event(self, ranks: Ranks) -> tuple[IntArray, FloatArray]:
        rows = [events.rows for events, _ in self._blocks]
        counts = [self._count(events, others, ranks) for events, others in self._blocks]
        return np.concatenate(rows), np.concatenate(counts, axis=1)

    def _count(self, first: _Side, second: _Side, ranks: Ranks) -> FloatArray:
        weights, codes = self.follow_up.weights, ranks.codes
        weight = weights[second.rows] * second.factor
        counts = _sweep(
            first.level, codes[first.rows], second.level, codes[second.rows], weight, ranks.size
        )
        counts *= weights[first.rows] * first.factor
        return counts


def _blocks(
    follow_up: FollowUp, tau: float, uno: bool, entry: FloatArray | None, strata: IntArray | None
) -> Iterator[tuple[_Side, _Side]]:
    """Events and their partners: a pair counts when the partner's level is the higher."""
    distinct, position = follow_up.positions
    level = 2 * position + ~follow_up.event
    order = follow_up.order
    stratum_floor = np.zeros(len(level), dtype=np.intp)
    if strata is not None:
        # Strata are laid end to end on the time axis, and rows enter where their own begins.
        stratum_floor = strata * (2 * len(distinct) + 2)
        level = level + stratum_floor
        order = np.argsort(level)

    def side(rows: IntArray, censoring_power: int) -> _Side:
        if uno and censoring_power:
            factor = follow_up.inverse_censoring[position[rows]] ** censoring_power
            return _Side(rows, level[rows], factor, censoring_power)
        return _Side(rows, level[rows], np.ones(len(rows)), 0)

    event_rows = order[(follow_up.event & (follow_up.time <= as_meant(tau)))[order]]
    events = side(event_rows, 2)
    yield events, side(order, 0)
    if entry is not None or strata is not None:
        entered = 0 if entry is None else np.searchsorted(distinct, entry, side="right")
        entry_level = stratum_floor + 2 * entered - 1
        waiting = np.argsort(entry_level)
        yield events, _Side(waiting, entry_level[waiting], np.full(len(waiting), -1.0), 0)
    if follow_up.competing is not None:
        events = side(event_rows, 1).mirrored()
        earlier = side(order[follow_up.competing[order]], 1).mirrored()
        yield events, earlier
        if strata is not None:
            ceiling = stratum_floor[earlier.rows] + 2 * len(distinct)
            yield events, _Side(earlier.rows, -ceiling, -earlier.factor, 0)
