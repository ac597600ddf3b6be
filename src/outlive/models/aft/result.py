"""A fitted accelerated failure time model and its predictions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.read import DataSource, as_frame
from outlive.errors import DataError
from outlive.families.log_time import AFT_FAMILIES, ErrorLaw
from outlive.models.aft.residuals import residuals
from outlive.models.aft.search import AftSearch
from outlive.numerics.arrays import BoolArray, FloatArray, row_dot, row_slices
from outlive.numerics.inference import check_share, delta_se, normal_quantile
from outlive.results.curves import Curves, by_time, check_times, log_limits
from outlive.results.fit import LikelihoodFit, from_rows, wald_table
from outlive.results.table import Block, Table
from outlive.savable import row_level, savable

INTERCEPT = "Intercept"
_CELLS_AT_ONCE = 16_384
_LABELS = {
    "exponential": "Exponential",
    "weibull": "Weibull",
    "lognormal": "Log-normal",
    "loglogistic": "Log-logistic",
}


class _Patients(NamedTuple):
    """Columns, a row per patient: the location m and the scale, and the covariance of m and of s,
    the log scale."""

    mean: FloatArray
    scale: FloatArray
    mean_mean: FloatArray
    mean_scale: FloatArray
    scale_scale: FloatArray

    def z(self, times: FloatArray) -> FloatArray:
        return (np.log(times) - self.mean) / self.scale

    def in_runs(
        self, formula: Callable[["_Patients"], Sequence[FloatArray]], parts: int, times: FloatArray
    ) -> FloatArray:
        """The `parts` tables that `formula` gives, worked out for a few patients at a time."""
        tables = np.empty((parts, len(self.mean), len(times)))
        for rows in row_slices(len(self.mean), _CELLS_AT_ONCE // len(times) + 1):
            tables[:, rows] = formula(_Patients(*(column[rows] for column in self)))
        return tables

    def se(self, by_mean: Any, by_scale: Any) -> FloatArray:
        """The standard error of anything with these derivatives in m and s."""
        mixed = 2 * by_mean * by_scale * self.mean_scale
        variance = by_mean**2 * self.mean_mean + mixed + by_scale**2 * self.scale_scale
        return np.sqrt(np.maximum(variance, 0))


@savable
class AftFit(LikelihoodFit):
    """log T = x coef + scale W. A positive coefficient means a longer time to the event.

    `parameter_covariance` is that of `coef` followed by each stratum's entry of `log_scales`.
    """

    ratio: ClassVar[str | None] = "time_ratio"

    family: str
    log_scales: FloatArray
    parameter_covariance: FloatArray
    robust: bool
    cluster: str | None
    saved_loglik_null: float | None = None
    search: AftSearch | None = row_level()

    @property
    def title(self) -> str:
        return f"{_LABELS[self.family]} accelerated failure time model"

    @property
    def law(self) -> ErrorLaw:
        """The law of W."""
        return AFT_FAMILIES[self.family]

    @property
    def scale(self) -> float | pd.Series:
        """The scale of W; with strata, a Series."""
        return self._by_stratum(np.exp(self.log_scales))

    @property
    def log_scale_se(self) -> float | pd.Series:
        """The standard error of the scale's logarithm; 0 for the exponential."""
        return self._by_stratum(self._log_scale_se)

    @cached_property
    def loglik_null(self) -> float:
        """The maximum without covariates."""
        saved = self.saved_loglik_null
        return self.loglik_without(self.design.columns) if saved is None else saved

    def for_saving(self) -> Self:
        return replace(self, saved_loglik_null=self.loglik_null)

    def loglik_without(self, columns: Sequence[str]) -> float:
        return from_rows(self.search, "a likelihood-ratio test").solve(columns).value

    def time_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """`table`, under the name that says what its ratios are."""
        return self.table(level)

    def hazard_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """The same effects as hazard ratios, which only the Weibull and exponential have."""
        if self.family not in ("weibull", "exponential") or len(self.log_scales) > 1:
            raise DataError(
                "This model's hazards are not proportional, so it has time ratios only. Hazard "
                "ratios need the Weibull or exponential family, without strata."
            )
        scale = np.exp(self.log_scales[0])
        coef = -self.coef.iloc[1:] / scale
        gradient = np.vstack([-np.eye(len(coef) + 1)[:, 1:] / scale, -coef.to_numpy()])
        se = pd.Series(delta_se(gradient, self.parameter_covariance), coef.index)
        return wald_table(coef, se, "hazard_ratio", level)

    @property
    def event_flags(self) -> BoolArray:
        """By row, whether its time is that of an event."""
        return from_rows(self.search, "residuals").likelihood.times.exact

    def residuals(self, kind: str = "martingale") -> pd.Series:
        """By row: "martingale", "deviance", "cox_snell" or "standardized" (the fitted W)."""
        search = from_rows(self.search, "residuals")
        parameters = np.append(self.coef, self.log_scales)
        centred = np.linalg.solve(search.uncentring(), parameters).astype(float)
        return pd.Series(residuals(search.likelihood, centred, kind), search.index, name=kind)

    def predict_survival(self, new: DataSource, times: ArrayLike) -> pd.DataFrame:
        """The chance of no event from time 0: a row per patient and a column per time."""
        frame, at = as_frame(new), check_times(times)

        def survival(some: _Patients) -> list[FloatArray]:
            return [self._survival(some.z(np.where(at > 0, at, 1)), at)]

        [table] = self._patients(frame).in_runs(survival, 1, at)
        return by_time(table, frame.index, at, "Survival")

    def survival_curves(self, new: DataSource, times: ArrayLike, *, level: float = 0.95) -> Curves:
        """`predict_survival` with intervals that are symmetric in the standardised log time."""
        frame, at = as_frame(new), check_times(times)

        def limits(some: _Patients) -> list[FloatArray]:
            z = some.z(np.where(at > 0, at, 1))
            margin = normal_quantile(level) * some.se(1 / some.scale, z)
            return [self._survival(z + side * margin, at) for side in (0, 1, -1)]

        estimate, lower, upper = self._patients(frame).in_runs(limits, 3, at)
        return Curves.from_arrays((estimate, lower, upper), frame.index, at, "Survival", level)

    def predict_hazard(self, new: DataSource, times: ArrayLike) -> pd.DataFrame:
        """The hazard, per unit of time."""
        return self.hazard_curves(new, times).estimate

    def hazard_curves(self, new: DataSource, times: ArrayLike, *, level: float = 0.95) -> Curves:
        """`predict_hazard` with intervals, by the delta method on the log scale."""
        frame, at = as_frame(new), check_times(times)
        if not at.all():
            raise DataError("A hazard may be infinite at time 0: give times above 0.")

        def limits(some: _Patients) -> Sequence[FloatArray]:
            z = some.z(at)
            log_hazard, slope, _ = self.law.log_hazard(z)
            hazard = np.exp(np.minimum(log_hazard, 300)) / some.scale / at
            return log_limits(hazard, hazard * some.se(slope / some.scale, slope * z + 1), level)

        estimate, lower, upper = self._patients(frame).in_runs(limits, 3, at)
        return Curves.from_arrays((estimate, lower, upper), frame.index, at, "Hazard", level)

    def predict_quantile(
        self, new: DataSource, probability: float, *, level: float = 0.95
    ) -> pd.DataFrame:
        """The time by which this share has had the event: columns estimate, lower and upper."""
        check_share(probability, "probability")
        frame = as_frame(new)
        patients = self._patients(frame)
        offset = patients.scale * self.law.quantile(-np.log1p(-np.array([probability])))
        margins = normal_quantile(level) * patients.se(1.0, offset) * [0, -1, 1]
        with np.errstate(over="ignore"):
            times = np.exp(patients.mean + offset + margins)
        return pd.DataFrame(times, frame.index, ["estimate", "lower", "upper"])

    def predict_median(self, new: DataSource, *, level: float = 0.95) -> pd.DataFrame:
        """The median survival time: columns estimate, lower and upper."""
        table = self.predict_quantile(new, 0.5, level=level)
        table.attrs["label"] = "Median survival time"
        return table

    def draw_times(self, data: pd.DataFrame, rng: np.random.Generator) -> FloatArray:
        patients, errors = self._patients(data), self.law.quantile(rng.exponential(size=len(data)))
        return np.exp(patients.mean[:, 0] + patients.scale[:, 0] * errors)

    def headline(self) -> dict[str, Any]:
        return super().headline() | {"family": self.family, "scale": self.scale}

    def summary(self) -> list[Block]:
        note = "These are time ratios, not hazard ratios: above 1, the event comes later."
        if self.robust:
            note += f" Errors are robust{f', by {self.cluster}' if self.cluster else ''}."
        effects = self.coefficient_table("Time ratios", note)
        return [
            f"{self.formula}\n{self.sample.describe()}",
            *self.cautions,
            *([replace(effects, frame=effects.frame.iloc[1:])] if len(self.coef) > 1 else []),
            self._distribution_block(),
            self.describe_likelihood(),
        ]

    def _distribution_block(self) -> Table:
        scales = np.exp(self.log_scales)
        rows = {INTERCEPT: [self.coef.iloc[0], self.se.iloc[0]]}
        names = [f"scale[{label}]" for label in self.design.strata_labels] or ["scale"]
        if self.family != "exponential":
            rows |= dict(zip(names, map(list, zip(scales, scales * self._log_scale_se))))
        frame = pd.DataFrame(rows, ["estimate", "se"]).T.rename_axis("parameter")
        note = "log T = Intercept + x coef + scale × W."
        return Table(frame, "Distribution of log time", note, identifying=self.strata_are_ids)

    @property
    def _log_scale_se(self) -> FloatArray:
        return np.sqrt(self.parameter_covariance.diagonal()[len(self.coef) :])

    def _by_stratum(self, values: FloatArray) -> float | pd.Series:
        labels = self.design.strata_labels
        return pd.Series(values, pd.Index(labels, name="stratum")) if labels else float(values[0])

    def _survival(self, z: FloatArray, times: FloatArray) -> FloatArray:
        return np.where(times > 0, np.exp(-self.law.cumulative_hazard(np.minimum(z, 700))[0]), 1.0)

    def _patients(self, frame: pd.DataFrame) -> _Patients:
        x = np.column_stack([np.ones(len(frame)), self.design.encode(frame)])
        strata, p = self.design.strata_codes(frame), len(self.coef)
        spread = x @ self.parameter_covariance[:p]
        columns = (
            row_dot(x, self.coef.to_numpy()),
            np.exp(self.log_scales)[strata],
            (spread[:, :p] * x).sum(axis=1),
            spread[np.arange(len(x)), p + strata],
            self._log_scale_se[strata] ** 2,
        )
        return _Patients(*(column[:, None] for column in columns))
