"""A Cox model's cumulative baseline hazard, with what the errors of predictions need."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.models.cox.rows import CoxRows
from outlive.numerics.arrays import FloatArray, IntArray, row_dot
from outlive.numerics.rounding import as_meant
from outlive.results.curves import check_times
from outlive.savable import savable


@savable
class StepHazard:
    """A cumulative hazard for each stratum, with steps ordered by stratum and then by time.

    It is the hazard of a patient whose (x - `centre`) b equals `shift`, and it is unknown after
    the stratum's `last_time`.
    """

    time: FloatArray
    stratum: IntArray
    cumulative: FloatArray
    last_time: FloatArray
    centre: FloatArray
    shift: float

    def steps(self, stratum: int) -> slice:
        """Where a stratum's steps are."""
        return slice(*np.searchsorted(self.stratum, [stratum, stratum + 1]))

    def risk(self, x: FloatArray, coef: FloatArray) -> FloatArray:
        """What multiplies this hazard for each row."""
        return np.exp(np.minimum(row_dot(x - self.centre, coef) - self.shift, 300))

    def read(self, values: FloatArray, stratum: int, times: FloatArray) -> FloatArray:
        """A running total at any times: 0 before the first step, and NaN past follow-up."""
        own, times = self.steps(stratum), as_meant(times)
        passed = np.searchsorted(self.time[own], times, side="right")
        found = np.zeros((len(times), *values.shape[1:]))
        found[passed > 0] = values[own][passed[passed > 0] - 1]
        found[times > self.last_time[stratum]] = np.nan
        return found

    def at(self, strata: IntArray, times: FloatArray) -> FloatArray:
        """The cumulative hazard by row and time."""
        found = np.empty((len(strata), len(times)))
        for stratum, rows in by_stratum(strata):
            found[rows] = self.read(self.cumulative, stratum, times)
        return found

    def time_at(self, strata: IntArray, hazard: FloatArray) -> FloatArray:
        """When each row's cumulative hazard is first reached; infinite if it never is."""
        found = np.empty(len(strata))
        for stratum, rows in by_stratum(strata):
            own = self.steps(stratum)
            reached = np.searchsorted(self.cumulative[own], hazard[rows])
            found[rows] = np.append(self.time[own], np.inf)[reached]
        return found

    def table(
        self, x: FloatArray, coef: FloatArray, labels: list[str], times: ArrayLike | None
    ) -> pd.DataFrame:
        """At the covariates `x`, by time and with a column for each stratum."""
        times = np.unique(self.time) if times is None else check_times(times)
        with np.errstate(over="ignore", divide="ignore"):
            logs = np.log(self.at(np.arange(len(self.last_time)), times))
            values = np.exp(logs + (x - self.centre) @ coef - self.shift)
        return pd.DataFrame(values.T, pd.Index(times, name="time"), labels or ["cumulative_hazard"])


@savable
class CoxBaseline(StepHazard):
    """`variance` and minus the `gradient` in the coefficients, both running like `cumulative`.

    With robust errors the hazard covaries with the coefficients, by `cross`.
    """

    variance: FloatArray
    gradient: FloatArray
    cross: FloatArray | None

    @classmethod
    def of(cls, rows: CoxRows) -> "CoxBaseline":
        """The baseline of a fit, under its rule for ties."""
        data, hazards, sets = rows.data, rows.state.hazards, rows.data.model.sets
        variance, cross = sets.running(rows.jump_variance[:, None])[:, 0], None
        if data.units is not None:
            variance, cross = (
                _robust_variance(rows, variance),
                robust_cross(rows, data.by_unit(rows.dfbeta)[data.units]),
            )
        return cls(
            time=sets.time,
            stratum=sets.stratum,
            cumulative=sets.running(hazards.jumps)[:, 0],
            last_time=last_times(data.outcome.time, data.strata),
            centre=data.model.centre,
            shift=float(hazards.shift[0]),
            variance=variance,
            gradient=sets.running(rows.state.mean_jumps()),
            cross=cross,
        )

    def errors(
        self, x: FloatArray, strata: IntArray, times: FloatArray, covariance: FloatArray
    ) -> FloatArray:
        """Standard errors of the rows' cumulative hazards, before they are multiplied by risk."""
        found = np.empty((len(x), len(times)))
        for stratum, rows in by_stratum(strata):
            hazard, variance, gradient = (
                self.read(values, stratum, times)
                for values in (self.cumulative, self.variance, self.gradient)
            )
            own = x[rows] - self.centre
            pull = gradient @ covariance
            cross = 0 if self.cross is None else self.read(self.cross, stratum, times)
            found[rows] = (
                variance
                + ((pull - 2 * cross) * gradient).sum(axis=1)
                - 2 * hazard * (own @ (pull - cross).T)
                + np.outer((own @ covariance * own).sum(axis=1), hazard**2)
            )
        return np.sqrt(np.maximum(found, 0))


def by_stratum(strata: IntArray) -> Iterator[tuple[int, IntArray]]:
    """Each stratum that occurs, with its rows."""
    order = np.argsort(strata, kind="stable")
    codes, starts = np.unique(strata[order], return_index=True)
    return zip(codes.tolist(), np.split(order, starts[1:]))


def last_times(time: FloatArray, strata: IntArray) -> FloatArray:
    """When follow-up ends in each stratum."""
    last = np.zeros(strata.max() + 1)
    np.maximum.at(last, strata, time)
    return last


def robust_cross(rows: CoxRows, shifts: FloatArray) -> FloatArray:
    """The running hazard's covariance with whatever each row's unit moves by its `shifts`."""
    data, sets = rows.data, rows.data.model.sets
    at_risk = sets.at_risk(shifts, data.model.weights * rows.state.hazards.risk[:, 0])
    failing = sets.totals(shifts, rows.event_influence)[1]
    return sets.running(failing - rows.jump_variance[:, None] * at_risk)


def _robust_variance(rows: CoxRows, exposure: FloatArray) -> FloatArray:
    """The sum over units of their squared influence on the cumulative hazard, at every step.

    Between the entries and exits of its rows, a unit's influence is level - slope x `exposure`.
    So the sum needs only three totals over those stretches, and no table of units by steps.
    """
    data, sets = rows.data, rows.data.model.sets
    assert data.units is not None
    seen = np.flatnonzero(sets.spans[:, 0] < sets.spans[:, 1])
    first, last = sets.spans[seen, 0], sets.spans[seen, 1] - 1
    risk = (data.model.weights * rows.state.hazards.risk[:, 0])[seen]
    before = np.where(sets.opens[first], 0, exposure[first - 1])
    changes = pd.DataFrame(
        {
            "level": np.append(risk * before, rows.event_influence[seen] - risk * exposure[last]),
            "slope": np.append(risk, -risk),
        }
    )
    slot = np.append(first, last)
    owner = np.tile(data.units[seen], 2) * (sets.stratum[-1] + 1) + sets.stratum[slot]
    order = np.lexsort([slot, owner])
    slot, owner = slot[order], owner[order]
    level, slope = changes.take(order).groupby(owner).cumsum().to_numpy().T
    stratum_end = np.searchsorted(sets.stratum, sets.stratum[slot], side="right")
    until = np.where(np.diff(owner, append=-1) == 0, np.roll(slot, -1), stratum_end)
    products = np.column_stack([level**2, -2 * level * slope, slope**2])
    totals = sets.over(np.column_stack([slot, until])).at_risk(products, np.ones(len(slot)))
    return np.maximum(totals[:, 0] + exposure * (totals[:, 1] + exposure * totals[:, 2]), 0)
