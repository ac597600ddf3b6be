"""What a frailty law must give, so that it works in every model."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from outlive.numerics.arrays import FloatArray, IntArray

TINY = 1e-100
"""Stands in for v = 0 in sums whose terms are multiples of v, but whose derivatives are not."""


class Moment(NamedTuple):
    """log E[Z^d exp(-sZ)] for each cluster, with its derivatives in s and v.

    Given the cluster's data, Z has mean `-ds` and variance `dss`.
    """

    value: FloatArray
    ds: FloatArray
    dss: FloatArray
    dv: FloatArray
    dvv: FloatArray
    dsv: FloatArray


class Spread(NamedTuple):
    """Where the density of log Z peaks, its width there, and the range that holds its mass."""

    centre: float
    width: float
    lower: float
    upper: float


class FrailtyLaw(ABC):
    """A family of positive variables Z with one parameter v, where v = 0 means Z = 1."""

    name: ClassVar[str]
    label: ClassVar[str]
    parameter: ClassVar[str] = "variance"
    upper: ClassVar[float] = 100.0
    """The end of the search. A maximum there is a failure, not an estimate."""
    start: ClassVar[float] = 0.5
    has_mean: ClassVar[bool] = True

    @abstractmethod
    def log_moment(self, d: IntArray, s: FloatArray, v: float) -> Moment:
        """For clusters with `d` events and summed cumulative hazard `s`; exact at v = 0 too."""

    @abstractmethod
    def kendall_tau(self, v: float) -> float:
        """The rank correlation of two event times in one cluster."""

    @abstractmethod
    def sample(self, v: float, size: int, rng: np.random.Generator) -> FloatArray:
        """Draws of Z, for v > 0."""

    @abstractmethod
    def log_density(self, w: FloatArray, v: float) -> FloatArray:
        """The log density of log Z up to a constant, for v > 0."""

    @abstractmethod
    def spread(self, v: float, depth: float) -> Spread:
        """The range ends where the density of log Z has fallen by a factor of exp(depth)."""

    def marginal(self, s: FloatArray, v: float) -> Moment:
        """The log of the Laplace transform: log survival in a new cluster."""
        return self.log_moment(np.zeros(len(s), dtype=np.intp), s, v)


def ragged_terms(counts: IntArray) -> tuple[IntArray, IntArray, IntArray]:
    """For sums of `counts` terms laid end to end: each term's sum and place, and the starts."""
    starts = np.cumsum(counts) - counts
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - starts[owner], starts


def ragged_softmax(
    log_terms: FloatArray, owner: IntArray, starts: IntArray
) -> tuple[FloatArray, FloatArray]:
    """The log of each sum, and each term's share of its sum."""
    peak = np.maximum.reduceat(log_terms, starts)
    terms = np.exp(log_terms - peak[owner])
    total = np.add.reduceat(terms, starts)
    return peak + np.log(total), terms / total[owner]
