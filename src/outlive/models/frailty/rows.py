"""A frailty model's rows as arrays, with the rules for entry times applied."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from outlive.numerics.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class Rows:
    """`x` has a row per data row. Clusters and strata are numbered from 0, with none skipped.

    A row is at risk from `start` to `time`. If it is `truncated`, its cluster was seen only because
    it had survived from 0 to `start`. Where `upper` exceeds `time`, the event lies between them.
    """

    start: FloatArray
    time: FloatArray
    upper: FloatArray
    event: BoolArray
    truncated: BoolArray
    x: FloatArray
    strata: IntArray
    cluster: IntArray

    @cached_property
    def in_interval(self) -> BoolArray:
        """The events that are known only to an interval."""
        return self.upper > self.time

    @property
    def typical_time(self) -> FloatArray:
        """The exit time, or the middle of an event's interval."""
        return (self.time + self.upper) / 2

    def take(self, rows: IntArray) -> "Rows":
        """Some rows of whole, consecutive clusters, which are numbered afresh."""
        taken = Rows(**{part.name: getattr(self, part.name)[rows] for part in fields(self)})
        return replace(taken, cluster=taken.cluster - taken.cluster[0])

    def blocks(self, size: int) -> list[IntArray]:
        """The rows in order of cluster, cut between clusters into runs of about `size`."""
        order = np.argsort(self.cluster, kind="stable")
        ends = np.cumsum(np.bincount(self.cluster))
        cuts = np.unique(ends[np.searchsorted(ends, np.arange(size, len(order), size))])
        return np.split(order, cuts[cuts < len(order)])

    def continuing(self, of: IntArray | None = None) -> BoolArray:
        """Rows that start just where a censored row stops, in their own cluster or in `of`."""
        censored = ~self.event
        stops = self.cluster[censored] + 1j * self.time[censored]
        return np.isin((self.cluster if of is None else of) + 1j * self.start, stops)

    def look_split(self) -> bool:
        """Whether far more rows continue another than chance explains.

        Shifting each start to the next cluster shows how often times agree by chance.
        """
        late = self.start > 0
        elsewhere = (self.cluster + 1) % (self.cluster.max() + 1)
        by_chance = self.continuing(elsewhere)[late].sum()
        beyond_chance = self.continuing()[late].sum() - by_chance
        return bool(beyond_chance > max(4 * np.sqrt(by_chance + 1), late.sum() / 10))
