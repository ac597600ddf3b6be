"""Competing risks: a Cox model for each cause's hazard, and the absolute risks that follow."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from outlive.data.cohort import Cohort
from outlive.data.columns import as_label, match_label, quoted
from outlive.data.design import Design
from outlive.data.read import DataSource, as_frame
from outlive.errors import DataError
from outlive.models.cox.baseline import by_stratum
from outlive.models.cox.incidence import Incidence
from outlive.models.cox.partial import NO_INTERVALS, PartialFit
from outlive.models.cox.result import CoxFit
from outlive.numerics.arrays import FloatArray
from outlive.results.curves import Curves, by_time, check_times, survival_limits
from outlive.results.table import Block, Caution
from outlive.savable import savable

_EVENT_FREE = "Survival free of every cause"


@savable
class CauseSpecificCoxFit(PartialFit):
    """A Cox model for each cause, in `by_cause`. `coef` has them all, as "age (cause 2)"."""

    by_cause: dict[str, CoxFit]

    @property
    def title(self) -> str:
        return "Cause-specific Cox models"

    @property
    def causes(self) -> tuple[str, ...]:
        """The values of the event column that compete, as text."""
        return tuple(self.by_cause)

    def effect_parts(self) -> dict[str, tuple[Design, list[str]]]:
        """For each cause, the entries of `coef` that go with the design's columns."""
        return {
            f"cause {cause}": (self.design, [_named(name, cause) for name in self.design.columns])
            for cause in self.causes
        }

    @property
    def last_time(self) -> float:
        return self.by_cause[self.causes[0]].last_time

    def for_cause(self, cause: Any) -> CoxFit:
        """One cause's model, with its residuals, tests and hazard ratios by period."""
        return self.by_cause[self.causes[self._place(cause)]]

    def for_saving(self) -> Self:
        return replace(self, by_cause={c: fit.for_saving() for c, fit in self.by_cause.items()})

    def loglik_without(self, columns: Sequence[str]) -> float:
        return sum(
            fit.loglik_without([name for name in fit.coef.index if _named(name, cause) in columns])
            for cause, fit in self.by_cause.items()
        )

    def predict_risk(self, new: DataSource, times: ArrayLike, cause: Any) -> pd.DataFrame:
        """The cumulative incidence of one cause: a row per patient and a column per time."""
        return self._predict(as_frame(new), check_times(times), self._place(cause))

    def predict_survival(self, new: DataSource, times: ArrayLike) -> pd.DataFrame:
        """The chance of no event of any cause. With every cause's risk it adds up to 1."""
        return self._predict(as_frame(new), check_times(times), len(self.causes))

    def risk_se(self, new: DataSource, times: ArrayLike, cause: Any) -> pd.DataFrame:
        """The standard errors of `predict_risk`."""
        frame, at = as_frame(new), check_times(times)
        errors = self._errors(frame, at, self._place(cause))
        return by_time(errors, frame.index, at, "Standard error of cumulative incidence")

    def risk_curves(
        self, new: DataSource, times: ArrayLike, cause: Any, *, level: float = 0.95
    ) -> Curves:
        """`predict_risk` with intervals, symmetric on the log-log scale."""
        return self._curves(as_frame(new), check_times(times), self._place(cause), level)

    def survival_curves(self, new: DataSource, times: ArrayLike, *, level: float = 0.95) -> Curves:
        """`predict_survival` with intervals, symmetric on the log-log scale."""
        return self._curves(as_frame(new), check_times(times), len(self.causes), level)

    def _place(self, cause: Any) -> int:
        place = match_label(as_label(cause), self.causes)
        if place < 0:
            raise DataError(f"cause is {cause!r}: the model has {quoted(self.causes)}.")
        return place

    def _by_stratum(
        self,
        frame: pd.DataFrame,
        times: FloatArray,
        compute: Callable[[Incidence, FloatArray], FloatArray],
    ) -> FloatArray:
        x, found = self.design.encode(frame), np.empty((len(frame), len(times)))
        for stratum, rows in by_stratum(self.design.strata_codes(frame)):
            incidence = Incidence(list(self.by_cause.values()), stratum, times)
            distinct, same = np.unique(x[rows], axis=0, return_inverse=True)
            found[rows] = compute(incidence, distinct)[same.ravel()]
        return found

    def _predict(self, frame: pd.DataFrame, times: FloatArray, state: int) -> pd.DataFrame:
        values = self._by_stratum(frame, times, lambda model, x: model.states(x)[:, :, state])
        labels = [f"Cumulative incidence of cause {cause}" for cause in self.causes]
        return by_time(values, frame.index, times, [*labels, _EVENT_FREE][state])

    def _errors(self, frame: pd.DataFrame, times: FloatArray, state: int) -> FloatArray:
        return self._by_stratum(frame, times, lambda model, x: model.errors(x, state))

    def _curves(self, frame: pd.DataFrame, times: FloatArray, state: int, level: float) -> Curves:
        predicted = self._predict(frame, times, state)
        chance, label = predicted.to_numpy(), predicted.attrs["label"]
        if self.robust and self.by_cause[self.causes[0]].rows is None:
            values = chance, chance * np.nan, chance * np.nan
            return Curves.from_arrays(values, frame.index, times, label + NO_INTERVALS, level)
        floored = np.maximum(chance, 1e-300)
        limits = survival_limits(
            -np.log(floored), self._errors(frame, times, state) / floored, level
        )
        lower, upper = (np.where(chance == 0, 0, limit) for limit in limits[1:])
        return Curves.from_arrays((chance, lower, upper), frame.index, times, label, level)

    def headline(self) -> dict[str, Any]:
        events = {cause: fit.sample.n_events for cause, fit in self.by_cause.items()}
        return super().headline() | {"events_by_cause": events}

    def summary(self) -> list[Block]:
        tables = [
            fit.coefficient_table(
                f"Cause-specific hazard ratios, cause {cause}",
                f"{fit.sample.n_events:,} events. {self.errors_note()}".strip(),
            )
            for cause, fit in self.by_cause.items()
            if len(fit.coef)
        ]
        meaning = (
            "Each ratio compares the rates of one cause among those still free of all. A "
            "patient's absolute risk depends on every cause's model."
        )
        return [*self.opening(), *tables, meaning, self.describe_likelihood()]


def fit_causes(cohort: Cohort, fit_one: Callable[[Cohort, str], CoxFit]) -> CauseSpecificCoxFit:
    """Fit each cause with the others censored, and put the fits side by side."""
    fits = {
        cause: fit_one(_only(cohort, k), cause) for k, cause in enumerate(cohort.outcome.causes)
    }
    parts = list(fits.values())
    names = pd.Index(
        [_named(c, cause) for cause in fits for c in cohort.design.columns], name="term"
    )
    model_covariance = covariance = block_diag(*(fit.model_covariance for fit in parts))
    if parts[0].robust:
        shifts = np.hstack([fit.rows.data.by_unit(fit.rows.dfbeta) for fit in parts if fit.rows])
        covariance = shifts.T @ shifts
        np.fill_diagonal(covariance, np.concatenate([fit.se**2 for fit in parts]))
    return CauseSpecificCoxFit(
        formula=cohort.formula,
        coef=pd.Series(np.concatenate([fit.coef for fit in parts]), names, name="coef"),
        covariance=pd.DataFrame(covariance, names, names),
        model_covariance=pd.DataFrame(model_covariance, names, names),
        sample=cohort.sample,
        design=cohort.design,
        cautions=tuple(
            Caution(text=f"Cause {cause}: {caution.text}")
            for cause, fit in fits.items()
            for caution in fit.cautions
        ),
        loglik=sum(fit.loglik for fit in parts),
        loglik_null=sum(fit.loglik_null for fit in parts),
        n_params=len(names),
        likelihood=f"cause-specific {parts[0].likelihood}",
        ties=parts[0].ties,
        robust=parts[0].robust,
        cluster=parts[0].cluster,
        infinite=tuple(_named(name, cause) for cause, fit in fits.items() for name in fit.infinite),
        by_cause=fits,
    )


def _named(name: str, cause: str) -> str:
    return f"{name} (cause {cause})"


def _only(cohort: Cohort, place: int) -> Cohort:
    outcome, sample = cohort.outcome, cohort.sample
    event = np.asarray(outcome.cause == place + 1)
    if not event.any():
        raise DataError(f"Cause {outcome.causes[place]} has no events in the complete rows.")
    fingerprint = f"{sample.fingerprint}:{outcome.causes[place]}"
    sample = replace(sample, n_events=int(event.sum()), fingerprint=fingerprint)
    return replace(cohort, outcome=replace(outcome, event=event), sample=sample)
