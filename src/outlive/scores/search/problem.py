"""What a search is given: candidate variables, outcomes and the user's constraints."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from outlive.errors import DataError
from outlive.evaluation.follow_up import FollowUp
from outlive.evaluation.risk_table import lagged, ratio, tail_sums
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray
from outlive.scores.item import Item, Variable

FEWEST_PATIENTS = 15
SMALLEST_SHARE = 0.04


Threshold = float | Mapping[str, float]


@dataclass(frozen=True)
class Rules:
    """The user's constraints. `cutoffs` holds the thresholds that are fixed."""

    horizons: FloatArray
    max_variables: int = 6
    include: tuple[str, ...] = ()
    cutoffs: Mapping[str, tuple[Threshold, ...]] = field(default_factory=dict)
    by_sex: tuple[str, ...] = ()
    by_percentile: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Patients:
    """Complete candidates and their outcomes. `sex` serves thresholds that depend on it.

    Imputed cohorts are laid end to end, so that each patient appears `copies` times.
    """

    candidates: Mapping[str, Variable]
    follow_up: FollowUp
    sex: Variable | None = None
    copies: int = 1

    def __len__(self) -> int:
        return len(self.follow_up.time)

    def take(self, rows: IntArray, copies: int = 1) -> "Patients":
        """These rows, which hold each patient `copies` times."""
        taken = {
            name: replace(candidate, values=candidate.values[rows])
            for name, candidate in self.candidates.items()
        }
        sex = self.sex and replace(self.sex, values=self.sex.values[rows])
        return Patients(taken, self.follow_up.subset(rows), sex, copies)

    def each_copy(self) -> list["Patients"]:
        """The completed cohorts one by one."""
        if self.copies == 1:
            return [self]
        return [self.take(rows) for rows in np.split(np.arange(len(self)), self.copies)]

    def each_sex(self) -> dict[str, "Patients"]:
        """The patients of each sex."""
        assert self.sex is not None and self.sex.levels is not None
        parts = {
            level: np.flatnonzero(self.sex.values == code)
            for code, level in enumerate(self.sex.levels)
        }
        if not all(map(len, parts.values())):
            raise DataError(f"Cut-offs by sex need patients of each sex in '{self.sex.name}'.")
        return {level: self.take(rows, self.copies) for level, rows in parts.items()}

    @cached_property
    def fewest(self) -> int:
        """How many rows must meet an item, and how many must not."""
        n = len(self) // self.copies
        return self.copies * max(min(FEWEST_PATIENTS, n // 3), int(np.ceil(SMALLEST_SHARE * n)), 1)

    def meets(self, item: Item) -> BoolArray:
        """Who meets an item on a candidate."""
        return item.met_by(self.candidates[item.variable], self.sex)

    def points(self, items: Sequence[Item]) -> IntArray:
        """Each row's total."""
        return np.sum([item.points * self.meets(item) for item in items], axis=0)


class HorizonResiduals:
    """Observed minus expected events, under the partial likelihoods of all horizons added up.

    An event counts once for each horizon that it precedes. After a competing event a patient stays
    in the risk set, as in Fine and Gray's model, so that a high risk means a high incidence.
    """

    def __init__(self, patients: Patients, horizons: FloatArray) -> None:
        self._follow_up = follow_up = patients.follow_up
        table = follow_up.table
        counted = (table.time[:, None] <= horizons).sum(axis=1).astype(float)
        events = table.total(follow_up.event)
        # Scaled so that the information is the variance of the score, as in a true likelihood.
        weight = counted * (events @ counted) / max(events @ counted**2, 1) / patients.copies
        self._events = events * weight
        self._observed = follow_up.event * weight[table.exit_index]

    def __call__(self, log_hazard: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each patient's residual and expected events."""
        follow_up, table = self._follow_up, self._follow_up.table
        hazard = np.exp(log_hazard - log_hazard.max())
        at_risk = table.total_at_risk(hazard)
        if follow_up.competing is None:
            expected = hazard * np.cumsum(ratio(self._events, at_risk))[table.exit_index]
            return self._observed - expected, expected
        inverse = follow_up.inverse_censoring[:-1]
        staying = hazard * follow_up.competing * inverse[table.exit_index]
        at_risk = at_risk + ratio(lagged(np.cumsum(table.total(staying)), 0.0), inverse)
        jumps = ratio(self._events, at_risk)
        later = np.append(tail_sums(ratio(jumps, inverse))[1:], 0.0)
        expected = hazard * np.cumsum(jumps)[table.exit_index] + staying * later[table.exit_index]
        return self._observed - expected, expected

    def at_null(self) -> tuple[FloatArray, FloatArray]:
        """The same if everyone had one hazard: the makings of log-rank tests."""
        return self(np.zeros(len(self._observed)))
