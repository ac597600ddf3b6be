"""Sums over the rows at risk at each event time, and over the event times that each row sees.

Nothing is ever subtracted, so the sums stay exact however widely the risks differ. Rows at risk
from the start of their stratum go into a running sum, and later entrants into a segment tree.
"""

from copy import copy

import numpy as np

from outlive.numerics.arrays import BoolArray, FloatArray, IntArray
from outlive.numerics.jit import kernel

_NO_OWNER, _NO_SCALE = np.zeros(0, dtype=np.intp), np.zeros(0)


@kernel
def _sum_rows(
    values: FloatArray,
    owner: IntArray,
    scale: FloatArray,
    spans: IntArray,
    opens: BoolArray,
    event: BoolArray,
    tree: FloatArray,
    at_risk: FloatArray,
    failing: FloatArray,
) -> None:
    slots, width = at_risk.shape
    for row in range(len(spans)):
        first, end, factor = spans[row, 0], spans[row, 1], scale[row]
        own = owner[row] if len(owner) else row
        if len(failing) and event[row]:
            for j in range(width):
                failing[end - 1, j] += factor * values[own, j]
        if first < end and opens[first]:
            for j in range(width):
                at_risk[end - 1, j] += factor * values[own, j]
            continue
        first, end = first + slots, end + slots
        while first < end:
            if first & 1:
                for j in range(width):
                    tree[first, j] += factor * values[own, j]
            if end & 1:
                for j in range(width):
                    tree[end - 1, j] += factor * values[own, j]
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
    running: FloatArray,
    owner: IntArray,
    scale: FloatArray,
    spans: IntArray,
    opens: BoolArray,
    tree: FloatArray,
    out: FloatArray,
) -> None:
    slots, width = running.shape
    for slot in range(1, slots):
        if not opens[slot]:
            for j in range(width):
                running[slot, j] += running[slot - 1, j]
    for node in range(len(tree) - 1, 1, -1):
        for j in range(width):
            tree[node >> 1, j] += tree[node, j]
    for row in range(len(spans)):
        first, end = spans[row, 0], spans[row, 1]
        own, factor = (owner[row], scale[row]) if len(owner) else (row, 1.0)
        if first < end and opens[first]:
            for j in range(width):
                out[own, j] += factor * running[end - 1, j]
            continue
        first, end = first + slots, end + slots
        while first < end:
            if first & 1:
                for j in range(width):
                    out[own, j] += factor * tree[first, j]
            if end & 1:
                for j in range(width):
                    out[own, j] += factor * tree[end - 1, j]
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
        _sum_slots(total, _NO_OWNER, _NO_SCALE, self.spans[:0], self.opens, none, none)
        return total

    def totals(self, values: FloatArray, scale: FloatArray) -> tuple[FloatArray, FloatArray]:
        """For each slot, the rows of `scale * values` summed over those at risk and who fail."""
        failing = np.zeros((len(self), values.shape[1]))
        return self._at_risk(values, scale, _NO_OWNER, failing), failing

    def at_risk(
        self, values: FloatArray, scale: FloatArray, owner: IntArray = _NO_OWNER
    ) -> FloatArray:
        """The first of `totals` alone. With an `owner` for each row, `values` are by owner."""
        return self._at_risk(values, scale, owner, np.zeros((0, values.shape[1])))

    def accrued(self, values: FloatArray) -> FloatArray:
        """For each row, the rows of `values` summed over the slots in which it is at risk."""
        return self._accrued(values.copy(), _NO_SCALE, _NO_OWNER, len(self.spans))

    def accrued_by(self, values: FloatArray, scale: FloatArray, owner: IntArray) -> FloatArray:
        """`accrued` times `scale`, summed over each owner's rows. It overwrites `values`."""
        return self._accrued(np.ascontiguousarray(values), scale, owner, int(owner.max()) + 1)

    def _at_risk(
        self, values: FloatArray, scale: FloatArray, owner: IntArray, failing: FloatArray
    ) -> FloatArray:
        slots, width = len(self), values.shape[1]
        at_risk, tree = np.zeros((slots, width)), np.zeros((self._nodes, width))
        values = np.ascontiguousarray(values)
        _sum_rows(values, owner, scale, self.spans, self.opens, self.event, tree, at_risk, failing)
        if self._nodes:
            at_risk += tree[slots:]
        return at_risk

    def _accrued(
        self, values: FloatArray, scale: FloatArray, owner: IntArray, size: int
    ) -> FloatArray:
        slots, width = values.shape
        tree, out = np.zeros((self._nodes, width)), np.zeros((size, width))
        if self._nodes:
            tree[slots:] = values
        _sum_slots(values, owner, scale, self.spans, self.opens, tree, out)
        return out
