"""A fitted frailty model with a semiparametric baseline, and its predictions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.read import DataSource, as_frame
from outlive.models.cox.baseline import by_stratum
from outlive.models.cox.partial import NO_INTERVALS
from outlive.models.frailty.result import FrailtyFit
from outlive.models.frailty.semiparametric_baseline import JumpHazard, Solution
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray
from outlive.numerics.inference import delta_se
from outlive.results.curves import Curves, by_time, check_times, survival_limits
from outlive.results.fit import from_rows
from outlive.results.table import Block
from outlive.savable import row_level, savable

_CELLS = 50_000  # Predictions at a time; each carries a gradient.


@savable
class SemiparametricFrailtyFit(FrailtyFit):
    """A Cox model with a shared frailty. Its likelihood is partial, with Breslow's rule for ties.

    `parameter_covariance` is of the coefficients and v. Predictions are marginal, for a patient in
    a new cluster, unless `conditional=True`. They are empty (NaN) after the end of follow-up.
    """

    center: FloatArray
    parameter_covariance: FloatArray
    baseline: JumpHazard
    saved_variance: FloatArray | None = None
    solution: Solution | None = row_level()
    refit: Callable[[BoolArray], float] | None = row_level()

    @property
    def baseline_label(self) -> str:
        return "semiparametric"

    @property
    def bic_size(self) -> int:
        return self.sample.n_events

    @property
    def last_time(self) -> float:
        return float(self.baseline.last_time.max())

    @property
    def se_fixed_frailty(self) -> pd.Series:
        """Standard errors if v were known, as most software gives them. They are too small."""
        covariance = self.parameter_covariance
        through_v = covariance[-1, :-1] ** 2 / covariance[-1, -1] if self.frailty_parameter else 0
        return (self.se**2 - through_v) ** 0.5

    def baseline_hazard(self, times: ArrayLike | None = None) -> pd.DataFrame:
        """Cumulative, at `center` and a frailty of 1: a row per time and a column per stratum."""
        labels = self.design.strata_labels
        return self.baseline.table(self.center, self.coef.to_numpy(), labels, times)

    def baseline_blocks(self) -> list[Block]:
        return [f"The baseline has a free step at each of {len(self.baseline.time):,} event times."]

    def headline(self) -> dict[str, Any]:
        return super().headline() | {"baseline": self.baseline_label}

    def for_saving(self) -> Self:
        return replace(super().for_saving(), saved_variance=self.step_variance)

    def exposure(self, x: FloatArray, strata: IntArray, time: FloatArray) -> FloatArray:
        baseline, found = self.baseline, np.empty(len(x))
        for stratum, rows in by_stratum(strata):
            until = np.minimum(time[rows], baseline.last_time[stratum])
            found[rows] = baseline.read(baseline.cumulative, stratum, until)
        return found * baseline.risk(x, self.coef.to_numpy())

    def loglik_without(self, columns: Sequence[str]) -> float:
        return from_rows(self.refit, "a likelihood-ratio test")(self.coef.index.isin(columns))

    def predict_survival(
        self, new: DataSource, times: ArrayLike, *, conditional: bool = False
    ) -> pd.DataFrame:
        """The chance of no event from time 0: a row per patient and a column per time."""
        frame, at = as_frame(new), check_times(times)
        hazard = self._predict(frame, at, conditional, errors=False)[0]
        label = self.prediction_label("Survival", conditional)
        return by_time(np.exp(-hazard), frame.index, at, label)

    def survival_curves(
        self, new: DataSource, times: ArrayLike, *, level: float = 0.95, conditional: bool = False
    ) -> Curves:
        """`predict_survival` with intervals, by the delta method on the log-log scale."""
        frame, at = as_frame(new), check_times(times)
        errors = not (conditional and self.frailty_parameter and self.solution is None)
        hazard, se = self._predict(frame, at, conditional, errors)
        label = self.prediction_label("Survival", conditional) + ("" if errors else NO_INTERVALS)
        return Curves.from_arrays(survival_limits(hazard, se, level), frame.index, at, label, level)

    def draw_times(self, data: pd.DataFrame, rng: np.random.Generator) -> FloatArray:
        risk = self.baseline.risk(self.design.encode(data), self.coef.to_numpy())
        with np.errstate(divide="ignore", over="ignore"):
            hazard = rng.exponential(size=len(data)) / (risk * self.draw_frailties(data, rng))
        return self.baseline.time_at(self.design.strata_codes(data), hazard)

    @cached_property
    def step_variance(self) -> FloatArray:
        """Of the baseline at each step, if the coefficients and v were known."""
        if self.saved_variance is not None:
            return self.saved_variance
        return from_rows(self.solution, "intervals").step_variance()

    def _predict(
        self, frame: pd.DataFrame, times: FloatArray, conditional: bool, errors: bool
    ) -> FloatArray:
        """Minus log survival and its standard error, by patient and time."""
        x = self.design.encode(frame)
        clusters = self.cluster_codes(frame) if conditional and self.frailty_parameter else None
        found = np.empty((2, len(x), len(times)))
        for stratum, members in by_stratum(self.design.strata_codes(frame)):
            for rows in np.array_split(members, len(members) * len(times) // _CELLS + 1):
                known = None if clusters is None else clusters[rows].repeat(len(times))
                cells = self._cells(x[rows], stratum, times, known, errors)
                found[:, rows] = cells.reshape(2, len(rows), len(times))
        return found

    def _cells(
        self,
        x: FloatArray,
        stratum: int,
        times: FloatArray,
        clusters: IntArray | None,
        errors: bool,
    ) -> FloatArray:
        baseline, size = self.baseline, len(self.parameter_covariance)
        patient, time = np.divmod(np.arange(len(x) * len(times)), len(times))
        risk = baseline.risk(x, self.coef.to_numpy())[patient]
        exposure = risk * baseline.read(baseline.cumulative, stratum, times)[time]
        # Before the first step and after follow-up there is nothing to compute.
        idle, stand_in = ~(exposure > 0), np.where(exposure > 0, exposure, 1.0)
        tilt = self.tilt(stand_in, clusters, size)
        hazard = np.where(idle, exposure, np.maximum(-tilt.log_survival, 0))
        if not errors:
            return np.array([hazard, hazard * np.nan])
        gradient = risk * baseline.read(baseline.gradient, stratum, times)[time].T
        gradient[:-1] += exposure * (x - baseline.centre)[patient].T
        gradient = tilt.mean * gradient - tilt.log_survival_gradient[:-1]
        gradient[-1] -= tilt.log_survival_gradient[-1]
        slope = risk * tilt.mean
        if clusters is None:
            variance = slope**2 * baseline.read(self.step_variance, stratum, times)[time]
        else:
            solution = from_rows(self.solution, "intervals for a known cluster")
            learned = np.nan_to_num(tilt.mean - self.frailties.to_numpy()[clusters], neginf=0)
            strata = np.full(len(time), stratum)
            variance = solution.variance(strata, times[time], slope, (clusters, learned))
        se = np.sqrt(variance + delta_se(gradient, self.parameter_covariance) ** 2)
        return np.array([hazard, np.where(idle, exposure, se)])
