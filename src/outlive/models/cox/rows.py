"""The rows behind a Cox fit, and each one's part in it. Never saved."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from outlive.data.cohort import Cohort, Outcome
from outlive.errors import DataError
from outlive.evaluation.deviance import deviance_residuals
from outlive.evaluation.partial_likelihood import CoxEstimate, CoxState, PartialLikelihood, Ties
from outlive.numerics.arrays import FloatArray, IntArray, row_dot

T = TypeVar("T", bound=np.generic)


@dataclass(frozen=True)
class SortedRows:
    """Rows in the `model`'s order. `index` keeps the table's order.

    `units` numbers the independent units if errors are robust, and is otherwise None.
    """

    model: PartialLikelihood
    outcome: Outcome
    strata: IntArray
    units: IntArray | None
    index: pd.Index

    @classmethod
    def of(cls, cohort: Cohort, ties: Ties, robust: bool | None = None) -> "SortedRows":
        """Errors are robust by default with clusters, or weights that are not whole numbers."""
        outcome, weights = cohort.outcome, cohort.weights
        if outcome.kind == "interval":
            raise DataError(
                "A Cox model needs exact event times. For events known only to an interval, use "
                "ol.aft, or ol.frailty with a parametric or spline baseline."
            )
        if cohort.cluster is not None and robust is False:
            raise DataError("cluster= asks for robust errors, so it cannot go with robust=False.")
        if robust is None:
            robust = cohort.cluster is not None or (
                weights is not None and bool((weights % 1).any())
            )
        units = np.arange(len(cohort.x)) if cohort.cluster is None else cohort.cluster.codes
        strata = None if cohort.strata is None else cohort.strata.codes
        return cls.sort(
            cohort.x, outcome, strata, weights, units if robust else None, cohort.index, ties
        )

    @classmethod
    def sort(
        cls,
        x: FloatArray,
        outcome: Outcome,
        strata: IntArray | None,
        weights: FloatArray | None,
        units: IntArray | None,
        index: pd.Index,
        ties: Ties,
    ) -> "SortedRows":
        """From arrays in the order of `index`."""
        time, event, start = outcome.time, outcome.event, outcome.start
        model = PartialLikelihood(
            x, time, event, start=start, strata=strata, weights=weights, ties=ties
        )
        order = model.order
        codes = np.zeros(len(x), dtype=np.intp) if strata is None else strata[order]
        return cls(
            model, outcome.take(order), codes, None if units is None else units[order], index
        )

    def subset(self, columns: IntArray) -> "SortedRows":
        """The same rows with only these columns."""
        return replace(self, model=self.model.subset(columns))

    def unsorted(self, values: NDArray[T]) -> NDArray[T]:
        """Values by row, back in the table's order."""
        out = np.empty_like(values)
        out[self.model.order] = values
        return out

    def events_in_order(self) -> IntArray:
        """The events' rows, by time and then in the table's order."""
        events = self.model.sets.event_rows
        return events[np.lexsort([self.model.order[events], self.outcome.time[events]])]

    def by_unit(self, values: FloatArray) -> FloatArray:
        """Rows of `values` summed within each independent unit."""
        from scipy.sparse import csc_array

        assert self.units is not None
        n = len(self.units)
        return np.asarray(csc_array((np.ones(n), self.units, np.arange(n + 1))) @ values)


@dataclass(frozen=True)
class CoxRows:
    """Sorted rows and the maximum of their partial likelihood."""

    data: SortedRows
    estimate: CoxEstimate

    @classmethod
    def fit(cls, data: SortedRows, found: CoxEstimate | None = None) -> "CoxRows":
        """Maximise, unless the maximum has been `found` already."""
        return cls(data, data.model.polished(found or data.model.fit()))

    @cached_property
    def linear_predictor(self) -> FloatArray:
        """Centred, and exactly equal for equal rows."""
        return row_dot(self.data.model.x, self.estimate.coef)

    @cached_property
    def state(self) -> CoxState:
        return CoxState(self.data.model, self.linear_predictor)

    @cached_property
    def dfbeta(self) -> FloatArray:
        """About how much each row adds to each coefficient."""
        residuals = self.state.score_residuals()
        residuals *= self.data.model.weights[:, None]
        return residuals @ self.estimate.covariance

    def sandwich(self) -> FloatArray:
        """The robust covariance of the coefficients."""
        shifts = self.data.by_unit(self.dfbeta)
        # The sandwich would give an infinite coefficient a small error.
        return shifts.T @ shifts + np.diag(self.estimate.se**2 * self.estimate.infinite)

    def residuals(self, kind: str) -> FloatArray:
        """Any kind that has a value for every row, in the table's order."""
        if kind in ("score", "dfbeta"):
            values = self.dfbeta if kind == "dfbeta" else self.state.score_residuals()
            return self.data.unsorted(values)
        event, expected = self.data.outcome.event, self.state.expected
        values = expected if kind == "cox_snell" else event - expected
        if kind == "deviance":
            values = deviance_residuals(event, expected)
        return self.data.unsorted(values)

    def schoenfeld(self, scaled: bool) -> tuple[FloatArray, FloatArray]:
        """Event times and residuals, by time and then in the table's order.

        A scaled residual is on average the coefficient at its time.
        """
        model = self.data.model
        events = self.data.events_in_order()
        values = self.state.schoenfeld()[np.searchsorted(model.sets.event_rows, events)]
        if scaled:
            values = values @ self.estimate.covariance * model.slot_weights.sum()
            values += self.estimate.coef
        return self.data.outcome.time[events], values

    @cached_property
    def jump_variance(self) -> FloatArray:
        """Of each jump of the baseline; also its fall for each unit of risk that joins the set."""
        hazards = self.state.hazards
        ties = 1 + hazards.share * (2 * hazards.odds + hazards.share * hazards.odds_squared)
        return (hazards.breslow / hazards.at_risk * ties)[:, 0]

    @cached_property
    def event_influence(self) -> FloatArray:
        """What each row adds to the jump at its own time by being an event."""
        model, hazards = self.data.model, self.state.hazards
        events, slots = model.sets.event_rows, model.sets.event_slots
        spared = hazards.breslow / hazards.at_risk
        spared *= hazards.odds + hazards.share * hazards.odds_squared
        own = np.zeros(len(model.x))
        own[events] = hazards.jumps[slots, 0] / model.slot_weights[slots]
        own[events] += hazards.risk[events, 0] * spared[slots, 0]
        return own * model.weights

    def influence(self, on_jumps: FloatArray) -> FloatArray:
        """Each row's influence, through the jumps alone, on quantities with these derivatives."""
        model, sets = self.data.model, self.data.model.sets
        rows = sets.accrued(on_jumps * self.jump_variance[:, None])
        rows *= -model.weights[:, None] * self.state.hazards.risk
        events = sets.event_rows
        rows[events] += self.event_influence[events, None] * on_jumps[sets.event_slots]
        return rows
