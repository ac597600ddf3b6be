"""A fitted Cox model: its tests, residuals and predictions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.read import DataSource, as_frame
from outlive.evaluation.follow_up import FollowUp
from outlive.evaluation.pairs import Pairs
from outlive.families.registry import choose
from outlive.models.cox.baseline import CoxBaseline
from outlive.models.cox.partial import PartialFit, refit_without
from outlive.models.cox.proportionality import TRANSFORMS, ProportionalityTest, proportionality_test
from outlive.models.cox.rows import CoxRows
from outlive.numerics.arrays import BoolArray, FloatArray, row_dot
from outlive.numerics.inference import chi2_p_value, normal_quantile, wald_statistic
from outlive.results.curves import Curves, by_time, check_times, survival_limits
from outlive.results.fit import from_rows
from outlive.results.table import Block, Table
from outlive.savable import row_level, savable

if TYPE_CHECKING:
    from outlive.models.cox.periods import PeriodCoxFit

_RESIDUALS = ["martingale", "deviance", "cox_snell", "score", "dfbeta"]
_EVENT_RESIDUALS = ["schoenfeld", "scaled_schoenfeld"]


@savable
class CoxFit(PartialFit):
    """A Cox model. What needs another pass over the rows is computed when it is first asked for.

    Predictions are empty (NaN) after the end of follow-up in the patient's stratum. If the fit
    is one `cause` among competing ones, it gives hazards but no survival.
    """

    score_statistic: float
    saved_baseline: CoxBaseline | None = None
    saved_concordance: tuple[float, float] | None = None
    saved_test: ProportionalityTest | None = None
    rows: CoxRows | None = row_level()

    @property
    def title(self) -> str:
        return "Cox model" if self.cause is None else f"Cox model for cause {self.cause}"

    @cached_property
    def baseline(self) -> CoxBaseline:
        """The steps of the baseline hazard; `baseline_hazard` gives them as a table."""
        return self.saved_baseline or CoxBaseline.of(from_rows(self.rows, "a baseline"))

    @property
    def last_time(self) -> float:
        return float(self.baseline.last_time.max())

    @property
    def concordance(self) -> float:
        """Harrell's C on the rows fitted, over pairs within a stratum."""
        return self._concordance[0]

    @property
    def concordance_se(self) -> float:
        """The standard error of `concordance`."""
        return self._concordance[1]

    @cached_property
    def _concordance(self) -> tuple[float, float]:
        if self.saved_concordance is not None:
            return self.saved_concordance
        rows = from_rows(self.rows, "concordance")
        data, outcome = rows.data, rows.data.outcome
        pairs = Pairs(
            FollowUp(outcome.time, outcome.event, weights=data.model.weights),
            entry=outcome.start,
            strata=data.strata if self.design.strata else None,
        )
        found = pairs.concordance(rows.linear_predictor)[0]
        return found.value, (found if data.units is None else found.clustered(data.units)).se

    def for_saving(self) -> Self:
        return replace(
            self,
            saved_baseline=self.baseline,
            saved_concordance=self._concordance,
            saved_test=self.ph_test() if len(self.coef) else None,
        )

    def tests(self) -> pd.DataFrame:
        """Tests that every coefficient is zero. Only Wald's is valid with robust errors."""
        try:
            wald = wald_statistic(self.coef.to_numpy(), self.covariance.to_numpy())
        except np.linalg.LinAlgError:  # Fewer clusters than coefficients.
            wald = np.nan
        statistics = {
            "likelihood ratio": 2 * (self.loglik - self.loglik_null),
            "Wald": wald if wald >= 0 and not self.infinite else np.nan,
            "score": self.score_statistic,
        }
        names = pd.Index(["Wald"] if self.robust else list(statistics), name="test")
        df = self.n_params
        tests = [(statistics[name], df, chi2_p_value(statistics[name], df)) for name in names]
        return pd.DataFrame(tests, names, ["statistic", "df", "p_value"])

    def ph_test(self, transform: str = "km") -> ProportionalityTest:
        """The exact score test of proportional hazards, for each term and for all together.

        Args:
            transform: What effects are tested against: "km", "rank", "identity" or "log" time.
        """
        transform = choose("transform", transform, TRANSFORMS)
        if transform == "km" and self.saved_test is not None:
            return self.saved_test
        return proportionality_test(from_rows(self.rows, "that test"), self.design, transform)

    def by_period(self, cuts: ArrayLike, terms: Sequence[str] | None = None) -> "PeriodCoxFit":
        """Refit with a hazard ratio for each period, for when hazards are not proportional.

        Args:
            cuts: The times at which one period ends and the next begins.
            terms: The terms whose effects may change; all of them by default.
        """
        from outlive.models.cox.periods import fit_by_period

        return fit_by_period(self, cuts, terms)

    def residuals(self, kind: str = "martingale") -> Any:
        """A Series by row for "martingale", "deviance" and "cox_snell"; otherwise a DataFrame.

        "score" and "dfbeta" have a column for each coefficient. So have "schoenfeld" and
        "scaled_schoenfeld", whose rows are the events, indexed by time.
        """
        kind = choose("kind", kind, _RESIDUALS + _EVENT_RESIDUALS)
        rows = from_rows(self.rows, "residuals")
        if kind in _EVENT_RESIDUALS:
            time, values = rows.schoenfeld(scaled=kind != "schoenfeld")
            return pd.DataFrame(values, pd.Index(time, name="time"), self.coef.index)
        values = rows.residuals(kind)
        if values.ndim == 1:
            return pd.Series(values, rows.data.index, name=kind)
        return pd.DataFrame(values, rows.data.index, self.coef.index)

    @property
    def event_flags(self) -> BoolArray:
        """Which of the residuals' rows ended in an event."""
        data = from_rows(self.rows, "residuals").data
        return data.unsorted(data.outcome.event)

    def loglik_without(self, columns: Sequence[str]) -> float:
        rows = from_rows(self.rows, "a likelihood-ratio test")
        return refit_without(rows, self.coef.index, columns)

    def baseline_hazard(self, times: ArrayLike | None = None) -> pd.DataFrame:
        """The cumulative hazard at covariates of 0: a row per time and a column per stratum."""
        coef = self.coef.to_numpy()
        return self.baseline.table(0 * coef, coef, self.design.strata_labels, times)

    def linear_predictor(self, new: DataSource | None = None) -> pd.Series:
        """The log hazard ratio against the average patient, for `new` or for the rows fitted.

        Equal covariates give exactly equal values.
        """
        if new is None:
            rows = from_rows(self.rows, "predictions without new data")
            values, index = rows.data.unsorted(rows.linear_predictor), rows.data.index
        else:
            frame = as_frame(new)
            centre = self.rows.data.model.centre if self.rows else self.baseline.centre
            values = row_dot(self.design.encode(frame) - centre, self.coef.to_numpy())
            index = frame.index
        return pd.Series(values, index, name="linear_predictor")

    def predict_cumulative_hazard(self, new: DataSource, times: ArrayLike) -> pd.DataFrame:
        """A row per patient and a column per time."""
        frame, at = as_frame(new), check_times(times)
        risk = self.baseline.risk(self.design.encode(frame), self.coef.to_numpy())
        hazard = risk[:, None] * self.baseline.at(self.design.strata_codes(frame), at)
        return by_time(hazard, frame.index, at, "Cumulative hazard")

    def predict_survival(self, new: DataSource, times: ArrayLike) -> pd.DataFrame:
        """The chance of no event: a row per patient and a column per time."""
        self.require_single_cause()
        hazard = self.predict_cumulative_hazard(new, times)
        return by_time(np.exp(-hazard.to_numpy()), hazard.index, check_times(times), "Survival")

    def survival_se(self, new: DataSource, times: ArrayLike) -> pd.DataFrame:
        """The standard errors of `predict_survival`."""
        frame, at = as_frame(new), check_times(times)
        hazard, se = self._hazard_and_error(frame, at)
        return by_time(np.exp(-hazard) * se, frame.index, at, "Standard error of survival")

    def survival_curves(
        self,
        new: DataSource,
        times: ArrayLike,
        *,
        level: float = 0.95,
        conf_type: Literal["log", "log-log"] = "log",
    ) -> Curves:
        """`predict_survival` with intervals that are symmetric on the scale of `conf_type`."""
        frame, at = as_frame(new), check_times(times)
        hazard, se = self._hazard_and_error(frame, at)
        if choose("conf_type", conf_type, ["log", "log-log"]) == "log-log":
            values = survival_limits(hazard, se, level)
        else:
            margin = normal_quantile(level) * se
            values = (
                np.exp(-hazard),
                np.exp(-hazard - margin),
                np.exp(np.minimum(margin - hazard, 0)),
            )
        return Curves.from_arrays(values, frame.index, at, "Survival", level)

    def draw_times(self, data: pd.DataFrame, rng: np.random.Generator) -> FloatArray:
        self.require_single_cause()
        risk = self.baseline.risk(self.design.encode(data), self.coef.to_numpy())
        hazard = rng.exponential(size=len(data)) / risk
        return self.baseline.time_at(self.design.strata_codes(data), hazard)

    def _hazard_and_error(
        self, frame: pd.DataFrame, times: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        self.require_single_cause()
        x, strata = self.design.encode(frame), self.design.strata_codes(frame)
        risk = self.baseline.risk(x, self.coef.to_numpy())[:, None]
        errors = self.baseline.errors(x, strata, times, self.covariance.to_numpy())
        return risk * self.baseline.at(strata, times), risk * errors

    def headline(self) -> dict[str, Any]:
        concordance = {"concordance": self.concordance, "concordance_se": self.concordance_se}
        return super().headline() | {"loglik_null": self.loglik_null} | concordance

    def summary(self) -> list[Block]:
        if not len(self.coef):
            return [*self.opening(), self.describe_likelihood()]
        title = "Hazard ratios" if self.cause is None else "Cause-specific hazard ratios"
        return [
            *self.opening(),
            self.coefficient_table(title, self.errors_note()),
            Table(self.tests(), "Tests that no term has an effect", headings={"statistic": "χ²"}),
            f"Concordance {self.concordance:.3f} (SE {self.concordance_se:.3f}), on the rows "
            f"fitted. {self.describe_likelihood()}",
        ]
