"""A fitted parametric frailty model and its predictions."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.columns import listed
from outlive.data.read import DataSource, as_frame
from outlive.errors import ConvergenceError, DataError
from outlive.families.baseline import Baseline, Curve
from outlive.families.flexible import KnottedBaseline
from outlive.families.proportional import stratified
from outlive.models.frailty.result import FrailtyFit
from outlive.models.frailty.search import Search
from outlive.numerics.arrays import FloatArray, IntArray, row_dot
from outlive.numerics.differences import jacobian
from outlive.numerics.inference import delta_se
from outlive.numerics.roots import invert_positive
from outlive.results.curves import Curves, check_times, log_limits, survival_limits
from outlive.results.fit import from_rows
from outlive.results.table import Block, Table, format_value
from outlive.savable import row_level, savable

_MOST_LOG_RISK = 200  # Far past certain failure, and short of overflow.
_CELLS = 20_000  # Predictions at a time; each carries a gradient.


class _Patients(NamedTuple):
    """New rows, encoded. `clusters` is None for a marginal prediction."""

    x: FloatArray
    strata: IntArray
    clusters: IntArray | None

    def take(self, rows: IntArray) -> "_Patients":
        clusters = None if self.clusters is None else self.clusters[rows]
        return _Patients(self.x[rows], self.strata[rows], clusters)


class _Predicted(NamedTuple):
    value: FloatArray
    gradient: FloatArray


@savable
class ParametricFrailtyFit(FrailtyFit):
    """A frailty model with a parametric baseline, which is that of a patient at `center`.

    `parameters` holds the coefficients, each stratum's working baseline parameters, and v.
    Predictions are marginal, for a patient in a new cluster, unless `conditional=True`: then they
    are for a further row in the known cluster that `new` names, given that cluster's data.
    """

    baseline: Baseline
    stratum_names: tuple[str, ...]
    center: FloatArray
    parameters: FloatArray
    parameter_covariance: FloatArray
    n_splits: int = 0
    search: Search | None = row_level()

    @property
    def baseline_label(self) -> str:
        return self.baseline.label

    @property
    def bic_size(self) -> int:
        """The rows, less those that only continue a subject's earlier row."""
        return self.n - self.n_splits

    @property
    def baseline_parameters(self) -> pd.Series:
        """On the data's scale of time; with strata, named like `rho[sex=2]`."""
        names = [name + level for level in self.stratum_names for name in self.baseline.parameters]
        return pd.Series(self._natural(self._working), pd.Index(names, name="parameter"))

    @property
    def baseline_se(self) -> pd.Series:
        """Standard errors of `baseline_parameters`; missing for one that is on a boundary."""
        own = slice(len(self.coef), -1)
        covariance, working = self.parameter_covariance[own, own], self._working
        lower, upper = np.tile(self.baseline.bounds(), len(self.stratum_names))
        room = np.minimum(working - lower, upper - working)
        with np.errstate(all="ignore"):
            slopes = jacobian(
                self._natural, working, np.where(room > 0, np.minimum(room / 100, 1e-5), 1e-5)
            )
            se = delta_se(np.where(room[:, None] > 0, slopes, 0), covariance)
        return pd.Series(np.where(room > 0, se, np.nan), self.baseline_parameters.index)

    def baseline_blocks(self) -> list[Block]:
        whom = (
            "the average patient" if self.center.any() else "a patient whose covariates are all 0"
        )
        frame = pd.DataFrame({"estimate": self.baseline_parameters, "se": self.baseline_se})
        note = f"For {whom}{', at a frailty of 1' if self.has_frailty else ''}."
        if isinstance(self.baseline, KnottedBaseline) and self.baseline.knots:
            note += f" Knots at times {listed(map(format_value, self.baseline.knots), 30)}."
        return [Table(frame, "Baseline parameters", note, identifying=self.strata_are_ids)]

    def headline(self) -> dict[str, Any]:
        values = {} if self.strata_are_ids else {"baseline_parameters": self.baseline_parameters}
        return super().headline() | {"baseline": self.baseline.name} | values

    def loglik_without(self, columns: Sequence[str]) -> float:
        likelihood = from_rows(self.search, "a likelihood-ratio test").likelihood
        search = Search(
            likelihood, np.isin(range(likelihood.size), self.coef.index.get_indexer(columns))
        )
        optimum = search.with_frailty(self.law, search.without_frailty())
        if not optimum.converged:
            raise ConvergenceError(f"The model without {', '.join(columns)} reached no maximum.")
        return optimum.value

    def predict_survival(
        self, new: DataSource, times: ArrayLike, *, conditional: bool = False
    ) -> pd.DataFrame:
        """The chance of no event from time 0: a row per patient and a column per time."""
        return self.survival_curves(new, times, conditional=conditional).estimate

    def survival_curves(
        self, new: DataSource, times: ArrayLike, *, level: float = 0.95, conditional: bool = False
    ) -> Curves:
        """`predict_survival` with intervals, by the delta method on the log-log scale."""
        frame, at = as_frame(new), check_times(times)
        estimate = self._over_time(self._cumulative_hazard, self._patients(frame, conditional), at)
        label = self.prediction_label("Survival", conditional)
        return Curves.from_arrays(survival_limits(*estimate, level), frame.index, at, label, level)

    def predict_hazard(
        self, new: DataSource, times: ArrayLike, *, conditional: bool = False
    ) -> pd.DataFrame:
        """The hazard among such patients who are still at risk, per unit of time."""
        return self.hazard_curves(new, times, conditional=conditional).estimate

    def hazard_curves(
        self, new: DataSource, times: ArrayLike, *, level: float = 0.95, conditional: bool = False
    ) -> Curves:
        """`predict_hazard` with intervals, by the delta method on the log scale."""
        frame, at = as_frame(new), check_times(times)
        if not at.all():
            raise DataError("A hazard may be infinite at time 0: give times above 0.")
        estimate = self._over_time(self._hazard, self._patients(frame, conditional), at)
        label = self.prediction_label("Hazard", conditional)
        return Curves.from_arrays(log_limits(*estimate, level), frame.index, at, label, level)

    def predict_median(
        self, new: DataSource, *, level: float = 0.95, conditional: bool = False
    ) -> pd.DataFrame:
        """Columns estimate, lower and upper. The median is infinite if survival never halves."""
        frame = as_frame(new)
        patients = self._patients(frame, conditional)
        median, se = found = np.empty((2, len(frame)))
        for start in range(0, len(frame), _CELLS):
            rows = np.arange(start, min(start + _CELLS, len(frame)))
            found[:, rows] = self._median(patients.take(rows))
        with np.errstate(invalid="ignore"):
            limits = dict(zip(["estimate", "lower", "upper"], log_limits(median, se, level)))
        table = pd.DataFrame(limits, frame.index)
        table.attrs["label"] = self.prediction_label("Median survival time", conditional)
        return table

    def draw_times(self, data: pd.DataFrame, rng: np.random.Generator) -> FloatArray:
        patients, frailties = self._patients(data, False), self.draw_frailties(data, rng)
        with np.errstate(divide="ignore", over="ignore"):
            return self._time_at(rng.exponential(size=len(data)) / frailties, patients)

    def exposure(self, x: FloatArray, strata: IntArray, time: FloatArray) -> FloatArray:
        patients = _Patients(x - self.center, strata, None)
        baseline = self._baseline_at(self.baseline.cumulative_hazard, patients, time)
        return baseline.value * self._risk(patients)

    @property
    def _working(self) -> FloatArray:
        return self.parameters[len(self.coef) : -1]

    def _natural(self, working: FloatArray) -> FloatArray:
        by_stratum = working.reshape(-1, self.baseline.size)
        return np.concatenate([self.baseline.natural(own) for own in by_stratum])

    def _patients(self, frame: pd.DataFrame, conditional: bool) -> _Patients:
        clusters = self.cluster_codes(frame) if conditional and self.has_frailty else None
        x = self.design.encode(frame) - self.center
        return _Patients(x, self.design.strata_codes(frame), clusters)

    def _risk(self, patients: _Patients) -> FloatArray:
        return np.exp(np.minimum(row_dot(patients.x, self.coef.to_numpy()), _MOST_LOG_RISK))

    def _over_time(
        self,
        predict: Callable[[_Patients, FloatArray], _Predicted],
        patients: _Patients,
        times: FloatArray,
    ) -> tuple[FloatArray, FloatArray]:
        """Estimates and standard errors, by patient and time."""
        n = len(patients.x)
        found = np.empty((2, n * len(times)))
        for start in range(0, found.shape[1], _CELLS):
            cells = np.arange(start, min(start + _CELLS, found.shape[1]))
            value, gradient = predict(patients.take(cells // len(times)), times[cells % len(times)])
            found[:, cells] = value, delta_se(gradient, self.parameter_covariance)
        estimate, se = found.reshape(2, n, len(times))
        return estimate, se

    def _baseline_at(
        self, function: Callable[[FloatArray], Curve], patients: _Patients, time: FloatArray
    ) -> _Predicted:
        curve = stratified(lambda at: function(time[at]), patients.strata, len(self.stratum_names))
        return _Predicted(*curve(self._working)[:2])

    def _exposure(self, patients: _Patients, time: FloatArray) -> _Predicted:
        """The cumulative hazard at Z = 1."""
        value, gradient = self._baseline_at(self.baseline.cumulative_hazard, patients, time)
        full = np.vstack([patients.x.T * value, gradient, np.zeros(len(time))])
        risk = self._risk(patients)
        return _Predicted(value * risk, full * risk)

    def _cumulative_hazard(self, patients: _Patients, time: FloatArray) -> _Predicted:
        exposure = self._exposure(patients, time)
        tilt = self.tilt(exposure.value, patients.clusters, len(self.parameters) - 1)
        gradient = tilt.mean * exposure.gradient - tilt.log_survival_gradient
        return _Predicted(np.where(time > 0, np.maximum(-tilt.log_survival, 0), 0), gradient)

    def _hazard(self, patients: _Patients, time: FloatArray) -> _Predicted:
        exposure = self._exposure(patients, time)
        tilt = self.tilt(exposure.value, patients.clusters, len(self.parameters) - 1)
        log_hazard = self._baseline_at(self.baseline.log_hazard, patients, time)
        unit = np.exp(log_hazard.value) * self._risk(patients)
        of_log = np.vstack([patients.x.T, log_hazard.gradient, np.zeros(len(time))])
        of_mean = tilt.mean_gradient - tilt.variance * exposure.gradient
        return _Predicted(unit * tilt.mean, unit * (tilt.mean * of_log + of_mean))

    def _time_at(self, exposure: FloatArray, patients: _Patients) -> FloatArray:
        target, time = exposure / self._risk(patients), np.empty(len(exposure))
        for level, working in enumerate(self._working.reshape(-1, self.baseline.size)):
            rows = patients.strata == level
            time[rows] = self.baseline.time_at(target[rows], working)
        return time

    def _median(self, patients: _Patients) -> FloatArray:
        """The median and its standard error, from the equation H(t) = log 2."""
        clusters, where = None, np.zeros(len(patients.x), dtype=np.intp)
        if patients.clusters is not None:
            clusters, where = np.unique(patients.clusters, return_inverse=True)
        halving = invert_positive(
            lambda s: -self.tilt(s, clusters, len(self.parameters) - 1).log_survival,
            np.full(1 if clusters is None else len(clusters), np.log(2)),
        )
        median = self._time_at(halving[where], patients)
        reached = np.isfinite(median)
        time = np.where(reached, median, self.baseline.unit)
        se = delta_se(self._cumulative_hazard(patients, time).gradient, self.parameter_covariance)
        return np.array(
            [median, np.where(reached, se / self._hazard(patients, time).value, np.nan)]
        )
