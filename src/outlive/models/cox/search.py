"""Stepwise search on plain arrays.

The path is the one that refitting every neighbouring model would give. Most neighbours are never
fitted, because an upper bound on their likelihood already rules them out.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import chdtrc

from outlive.errors import ConvergenceError
from outlive.evaluation.partial_likelihood import CoxEstimate, PartialLikelihood
from outlive.models.cox.neighbours import bound_neighbours
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray

Direction = Literal["forward", "backward", "both"]
Criterion = Literal["aic", "p"]
Merit = Callable[[FloatArray, IntArray], FloatArray]
"""From changes in log-likelihood and in parameters, a number that is positive for a good move."""


class Step(NamedTuple):
    """The model after a move. The first step is the starting model, whose `term` is None."""

    term: int | None
    added: bool
    loglik: float
    n_params: int

    @property
    def aic(self) -> float:
        return 2 * self.n_params - 2 * self.loglik


@dataclass(frozen=True)
class Selection:
    """The chosen `terms` and their `columns`, both ascending, with the fit and the way there.

    `unfitted` lists terms that were passed over at some step because that model had no maximum.
    """

    terms: list[int]
    columns: IntArray
    estimate: CoxEstimate
    steps: list[Step]
    unfitted: list[int]


def select(
    model: PartialLikelihood,
    terms: Sequence[Sequence[int] | IntArray],
    *,
    direction: Direction = "both",
    criterion: Criterion = "aic",
    forced: Collection[int] = (),
    full: bool = False,
    contains: BoolArray | None = None,
    p_enter: float = 0.05,
    p_remove: float = 0.10,
) -> Selection:
    """Move one term at a time, from the `forced` terms or, if `full`, from them all.

    `terms` shares out the model's columns. `contains[i, j]` says that term i needs term j, as an
    interaction needs its parts. By p-value, removals come first and tests are likelihood ratios.
    """
    search = _Search(model, terms, np.isin(np.arange(len(terms)), list(forced)), full, contains)
    while True:
        additions = search.additions() & (direction != "backward")
        removals = search.removals() & (direction != "forward")
        if criterion == "aic":
            moved = search.move(additions | removals, lambda gain, df: gain - df)
        else:
            moved = search.move(
                removals, lambda gain, df: _log_p(-gain, -df) - np.log(p_remove)
            ) or search.move(additions, lambda gain, df: np.log(p_enter) - _log_p(gain, df))
        if not moved:
            return search.result()


def _log_p(gain: FloatArray, df: IntArray) -> FloatArray:
    """Of the likelihood-ratio test. Past underflow it need only keep the tests in order."""
    p = np.where(df > 0, chdtrc(df, 2 * np.maximum(gain, 0)), 1.0)
    return np.where(p > 1e-300, np.log(np.maximum(p, 1e-300)), -700 - gain)


class _Search:
    def __init__(
        self,
        model: PartialLikelihood,
        terms: Sequence[Sequence[int] | IntArray],
        forced: BoolArray,
        full: bool,
        contains: BoolArray | None,
    ) -> None:
        self.model, self.forced = model, forced
        self.member = np.zeros((model.x.shape[1], len(terms)), dtype=bool)
        for term, columns in enumerate(terms):
            self.member[np.asarray(columns, dtype=np.intp), term] = True
        self.flips = np.eye(len(terms), dtype=bool)
        self.contains = np.zeros_like(self.flips) if contains is None else contains & ~self.flips
        self.full_rank = not model.aliased().any()
        self.chosen = forced | self.contains[forced].any(axis=0) | full
        self.estimate = model.subset(self.columns(self.chosen)).fit()
        self.steps = [Step(None, False, self.estimate.loglik, self.rank(self.chosen))]
        self.visited = [self.chosen]
        self.unfitted: set[int] = set()

    def columns(self, chosen: BoolArray) -> IntArray:
        return np.flatnonzero(self.member @ chosen)

    def rank(self, chosen: BoolArray) -> int:
        columns = self.columns(chosen)
        return len(columns) - (0 if self.full_rank else int(self.model.aliased(columns).sum()))

    def additions(self) -> BoolArray:
        return ~self.chosen & ~(self.contains @ ~self.chosen)

    def removals(self) -> BoolArray:
        return self.chosen & ~self.forced & ~(self.chosen @ self.contains)

    def changes_in_rank(self, terms: IntArray) -> IntArray:
        if self.full_rank:
            return (self.member.sum(axis=0) * np.where(self.chosen, -1, 1))[terms]
        ranks = [self.rank(self.chosen ^ self.flips[term]) for term in terms]
        return np.array(ranks, dtype=np.intp) - self.steps[-1].n_params

    def move(self, allowed: BoolArray, merit: Merit) -> bool:
        """Take the best of the allowed moves, if any is good. No model is visited twice."""
        differences = np.array(self.visited) ^ self.chosen
        terms = np.flatnonzero(allowed & ~differences[differences.sum(axis=1) == 1].any(axis=0))
        if not len(terms):
            return False
        df = self.changes_in_rank(terms)
        columns = self.columns(self.chosen)
        ceilings, starts = bound_neighbours(
            self.model, columns, self.estimate, self.member[:, terms]
        )
        hopes = merit(ceilings - self.estimate.loglik, df)
        best, found = 0.0, None
        for k in np.argsort(-hopes, kind="stable"):
            if hopes[k] <= best:
                break
            estimate = self.fit_neighbour(terms[k], starts[:, k])
            if estimate is not None:
                value = merit(np.array([estimate.loglik - self.estimate.loglik]), df[k : k + 1])[0]
                if value > best + 1e-7:
                    best, found = value, (int(terms[k]), int(df[k]), estimate)
        if found is not None:
            self.accept(*found)
        return found is not None

    def fit_neighbour(self, term: int, start: FloatArray) -> CoxEstimate | None:
        columns = self.columns(self.chosen ^ self.flips[term])
        try:
            return self.model.subset(columns).fit(start[columns])
        except ConvergenceError:
            self.unfitted.add(int(term))
            return None

    def accept(self, term: int, df: int, estimate: CoxEstimate) -> None:
        self.chosen, self.estimate = self.chosen ^ self.flips[term], estimate
        self.visited.append(self.chosen)
        n_params = self.steps[-1].n_params + df
        self.steps.append(Step(term, bool(self.chosen[term]), estimate.loglik, n_params))

    def result(self) -> Selection:
        terms, columns = np.flatnonzero(self.chosen).tolist(), self.columns(self.chosen)
        return Selection(terms, columns, self.estimate, self.steps, sorted(self.unfitted))
