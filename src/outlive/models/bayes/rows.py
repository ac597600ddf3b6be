"""The data as the engine sees them: free of units, and in an order that the file's does not set."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from outlive.numerics.arrays import BoolArray, FloatArray, IntArray

_LOG_OF_ZERO = -1e4  # A row censored at time 0 then has likelihood 1, as it should.


@dataclass(frozen=True)
class Rows:
    """Rows sorted by cluster. Row k here is row `order[k]` of the input.

    `design` holds the log time less `time_centre`, then minus the intercept and the standardised
    covariates. With theta = (1, coefficients) / sigma, the standardised residuals are
    `design @ theta`: linear in theta, which is why the posterior is close to normal in theta.
    """

    design: FloatArray
    event: BoolArray
    cluster: IntArray
    order: IntArray
    time_centre: float
    x_centre: FloatArray
    x_scale: FloatArray

    @classmethod
    def arrange(
        cls, time: FloatArray, event: BoolArray, x: FloatArray, cluster: IntArray | None
    ) -> "Rows":
        """From checked arrays; `cluster` holds the codes 0, 1, ... with none left out."""
        codes = np.zeros(len(time), dtype=np.intp) if cluster is None else cluster
        order = np.lexsort((*x.T, time, event, codes))
        time, event, x = time[order], event[order], x[order]
        log_time = np.log(time, out=np.full(len(time), _LOG_OF_ZERO), where=time > 0)
        time_centre = float(log_time[event].mean())
        lowest, highest = x.min(axis=0), x.max(axis=0)
        two_valued = ((x == lowest) | (x == highest)).all(axis=0)
        centre, scale = x.mean(axis=0), np.where(two_valued, highest - lowest, x.std(axis=0))
        design = np.column_stack([log_time - time_centre, -np.ones(len(x)), (centre - x) / scale])
        design = np.ascontiguousarray(design)
        return cls(design, event, codes[order], order, time_centre, centre, scale)

    @cached_property
    def bounds(self) -> IntArray:
        """Where each cluster starts, and where the last one ends."""
        return np.append(0, np.cumsum(self._sizes))

    @cached_property
    def _sizes(self) -> IntArray:
        return np.bincount(self.cluster)

    @cached_property
    def events(self) -> IntArray:
        """The number in each cluster."""
        return np.add.reduceat(self.event.astype(np.intp), self.bounds[:-1])

    @cached_property
    def distinct_events(self) -> tuple[IntArray, IntArray]:
        """The numbers of events that clusters have, and which of them each cluster has."""
        return np.unique(self.events, return_inverse=True)

    @cached_property
    def log_jacobian(self) -> FloatArray:
        """What turns each row's density of log time into one of time."""
        return np.where(self.event, -self.design[:, 0] - self.time_centre, 0.0)

    @cached_property
    def to_raw(self) -> FloatArray:
        """The matrix that takes standardised coefficients to raw ones, but for `time_centre`."""
        matrix = np.diag(np.append(1, 1 / self.x_scale))
        matrix[0, 1:] = -self.x_centre / self.x_scale
        return matrix

    def raw_coefficients(self, theta: FloatArray) -> FloatArray:
        """The intercept and coefficients in the data's own units, for each row of `theta`."""
        raw = (theta[:, 1:] / theta[:, :1]) @ self.to_raw.T
        raw[:, 0] += self.time_centre
        return raw

    def by_cluster(self, values: FloatArray, axis: int = -1) -> FloatArray:
        """Sums over each cluster's rows."""
        return np.add.reduceat(values, self.bounds[:-1], axis=axis)

    def by_row(self, values: FloatArray) -> FloatArray:
        """Each cluster's value, in the last axis, for each of its rows."""
        return values.repeat(self._sizes, axis=-1)

    def clusters(self, first: int, last: int) -> "Rows":
        """The rows of the clusters from `first` up to, but not including, `last`."""
        part = slice(self.bounds[first], self.bounds[last])
        arrays = {name: getattr(self, name)[part] for name in ("design", "event", "order")}
        return replace(self, cluster=self.cluster[part] - first, **arrays)

    def censored(self, row: int, at_zero: bool = False) -> "Rows":
        """With one row censored at its time or else at time 0, where it says nothing."""
        design, event = self.design.copy(), self.event.copy()
        event[row] = False
        if at_zero:
            design[row, 0] = _LOG_OF_ZERO
        return replace(self, design=design, event=event)

    def as_given(self, values: FloatArray) -> FloatArray:
        """A value per row, back in the order of the input."""
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored
