"""Sums over the rows at risk at each event time, and over the event times that each row sees.

Nothing is ever subtracted, so the sums stay exact however widely the risks differ. Rows at risk
from the start of their stratum go into a running sum, and later entrants into a segment tree.
"""

from copy import copy

import numpy as np

from outlive.numerics.arrays import BoolArray, FloatArray, IntArray
from outlive.numerics.jit import kernel


@kernel
def _sum_rows(
    values: FloatArray,
    scale: FloatArray,
    spans: IntArray,
    opens: BoolArray,
    event: BoolArray,
    tree: FloatArray,
    at_risk: FloatArray,
    failing: FloatArray,
) -> None:
    slots, width = at_risk.shape
    for row in range(len(values)):
        first, end, factor = spans[row, 0], spans[row, 1], scale[row]
        if event[row]:
            for j in range(width):
                failing[end - 1, j] += factor * values[row, j]
        if first < end and opens[first]:
            for j in range(width):
                at_risk[end - 1, j] += factor * values[row, j]
            continue
        first, end = first + slots, end + slots
        while first < end:
            if first & 1:
                for j in range(width):
                    tree[first, j] += factor * values[row, j]
            if end & 1:
                for j in range(width):
                    tree[end - 1, j] += factor * values[row, j]
            first, end = (first + 1) >> 1, end >> 1
    for node in range(2, len(tree)):
        for j in range(width):
            tree[node, j] += tree[node >> 1, j]
    for slot in range(slots - 1, 0, -1):
        if not opens[slot]:
            for j in range(width):
                at_risk[slot - 1, j] += at_risk[slot, j]


@kernel
def _sum_slots(
    running: FloatArray, spans: IntArray, opens: BoolArray, tree: FloatArray, out: FloatArray
) -> None:
    slots, width = running.shape
    for slot in range(1, slots):
        if not opens[slot]:
            for j in range(width):
                running[slot, j] += running[slot - 1, j]
    for node in range(len(tree) - 1, 1, -1):
        for j in range(width):
            tree[node >> 1, j] += tree[node, j]
    for row in range(len(out)):
        first, end = spans[row, 0], spans[row, 1]
        if first < end and opens[first]:
            for j in range(width):
                out[row, j] = running[end - 1, j]
            continue
        first, end = first + slots, end + slots
        while first < end:
            if first & 1:
                for j in range(width):
                    out[row, j] += tree[first, j]
            if end & 1:
                for j in range(width):
                    out[row, j] += tree[end - 1, j]
            first, end = (first + 1) >> 1, end >> 1


class RiskSets:
    """Who is at risk in each slot. A slot is a distinct event time of a stratum.

    Slots run by stratum and then by time. A row is at risk at u if start < u <= time. Rows keep
    the order they were given in; `spans` holds the first slot of each, and the one after its last.
    """

    def __init__(
        self,
        time: FloatArray,
        event: BoolArray,
        start: FloatArray | None = None,
        strata: IntArray | None = None,
    ) -> None:
        distinct = np.unique(time[event])
        stride = len(distinct) + 1
        floor = np.zeros(len(time), dtype=np.intp) if strata is None else strata * stride
        passed = floor + np.searchsorted(distinct, time, side="right")
        entered = floor if start is None else floor + np.searchsorted(distinct, start, side="right")
        keys = np.arange(1, stride)
        if strata is not None and strata.any():
            # With counts NumPy sorts, which is several times as fast as its hashing of integers.
            keys = np.unique(passed[event], return_counts=True)[0]
            entered, passed = np.searchsorted(keys, [entered, passed], side="right")
        self.event = np.array(event, dtype=bool)
        self.spans = np.column_stack([entered, passed])
        self.time: FloatArray = distinct[keys % stride - 1]
        self.stratum: IntArray = keys // stride
        self.opens = np.diff(self.stratum, prepend=-1) > 0
        self.event_rows = np.flatnonzero(event)
        self.event_slots = passed[self.event_rows] - 1
        self.count = np.bincount(self.event_slots, minlength=len(keys))
        late = start is not None and not self.opens[entered[entered < passed]].all()
        self._nodes = 2 * len(keys) if late else 0

    def __len__(self) -> int:
        return len(self.time)

    def over(self, spans: IntArray) -> "RiskSets":
        """The same slots for other rows, which span them so and have no events."""
        other = copy(self)
        other.spans, other.event = spans, np.zeros(len(spans), dtype=bool)
        other._nodes = 2 * len(self)
        return other

    def running(self, values: FloatArray) -> FloatArray:
        """For each slot, the rows of `values` summed from the start of its stratum."""
        total, none = values.copy(), np.zeros((0, values.shape[1]))
        _sum_slots(total, self.spans, self.opens, none, none)
        return total

    def totals(self, values: FloatArray, scale: FloatArray) -> tuple[FloatArray, FloatArray]:
        """For each slot, the rows of `scale * values` summed over those at risk and who fail."""
        slots, width = len(self), values.shape[1]
        at_risk, failing = np.zeros((slots, width)), np.zeros((slots, width))
        tree = np.zeros((self._nodes, width))
        values = np.ascontiguousarray(values)
        _sum_rows(values, scale, self.spans, self.opens, self.event, tree, at_risk, failing)
        if self._nodes:
            at_risk += tree[slots:]
        return at_risk, failing

    def accrued(self, values: FloatArray) -> FloatArray:
        """For each row, the rows of `values` summed over the slots in which it is at risk."""
        slots, width = values.shape
        tree, out = np.zeros((self._nodes, width)), np.zeros((len(self.spans), width))
        if self._nodes:
            tree[slots:] = values
        _sum_slots(values.copy(), self.spans, self.opens, tree, out)
        return out
