"""What both joint models share: dynamic predictions with intervals, and residuals."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.columns import as_label, match_label, quoted
from outlive.data.design import Design
from outlive.data.read import DataSource
from outlive.data.visits import History, Visits, read_visits
from outlive.errors import DataError
from outlive.models.joint.epoce import epoce_table, since_landmark
from outlive.models.joint.marker_fit import MarkerFit, estimates_table, marker_fields
from outlive.models.joint.naming import effect_parts, term_columns
from outlive.models.joint.simulate import Drawn, simulate_cohort
from outlive.numerics.arrays import FloatArray
from outlive.numerics.inference import normal_quantile
from outlive.numerics.optimize import Optimum
from outlive.results.curves import Curves, by_time, check_times, survival_limits
from outlive.results.fit import from_rows
from outlive.results.table import Caution
from outlive.savable import savable

Patients = DataSource | History
"""A table with a row for each visit, or its path."""

_Limits = tuple[FloatArray, FloatArray, FloatArray]
_FAR = 5  # A landmark this many times as late as the last follow-up is in another unit.


@savable
class JointFit(MarkerFit):
    """A joint model of a marker and an event. `coef` holds every parameter.

    Predictions are for patients alive at the landmark, given their readings up to it. Later
    readings and outcome columns are never read. Intervals allow for the uncertainty of every
    parameter, by the delta method.
    """

    ratio: ClassVar[str | None] = None
    _BLOCK: ClassVar[int]
    """Subjects to predict at once, so that the work stays in the processor's cache."""

    causes: tuple[str, ...]
    follow_up: float

    @property
    def last_time(self) -> float:
        return self.follow_up

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Every parameter. Variances and baselines have no p-value, since zero is no hypothesis."""
        return estimates_table(self.coef, self.se, level)

    def predict_risk(
        self,
        visits: Patients,
        landmark: float,
        window: float,
        *,
        cause: Any = None,
        subjects: DataSource | None = None,
    ) -> pd.Series:
        """The chance of the event within `window` of the landmark, for each subject in `visits`.

        With competing causes this is the cumulative incidence of `cause`. `subjects` is a second
        table, a row per subject, if the covariates are kept there.
        """
        history, start = self._history(visits, _one_time(landmark, "landmark"), subjects)
        ends = np.array([start + _one_time(window, "window")])
        (risk,) = self._risk(history, start, ends, self.cause_columns(cause))
        return pd.Series(risk[:, 0], history.ids, name="risk")

    def predict_by_landmark(
        self,
        visits: Patients,
        landmarks: ArrayLike,
        window: float,
        *,
        cause: Any = None,
        subjects: DataSource | None = None,
    ) -> pd.DataFrame:
        """`predict_risk` in a column for each landmark, from the readings up to that landmark."""
        starts = check_times(landmarks, "landmarks")
        self._history(visits, starts.min(), subjects)  # Covariates must be known from the first.
        history, _ = self._history(visits, starts.max(), subjects)
        risks = [self.predict_risk(history, start, window, cause=cause) for start in starts]
        return pd.DataFrame(np.column_stack(risks), history.ids, pd.Index(starts, name="landmark"))

    def risk_curves(
        self,
        visits: Patients,
        landmark: float,
        windows: ArrayLike,
        *,
        cause: Any = None,
        level: float = 0.95,
        subjects: DataSource | None = None,
    ) -> Curves:
        """`predict_risk` with intervals, in a column for each window."""
        history, start = self._history(visits, _one_time(landmark, "landmark"), subjects)
        spans, columns = check_times(windows, "windows"), self.cause_columns(cause)
        risk, se = self._risk(history, start, start + spans, columns, with_se=True)
        return self._as_risk(event_free(risk, se, level), history.ids, spans, cause, level)

    def predict_survival(
        self,
        new: Patients,
        times: ArrayLike,
        *,
        landmark: float | None = None,
        subjects: DataSource | None = None,
    ) -> pd.DataFrame:
        """The chance of no event of any cause by each time: a row per patient.

        Without a `landmark` it is from time 0, on the covariates alone.
        """
        history, start = self._history(new, landmark, subjects)
        ends = _from_landmark(times, start)
        (risk,) = self._risk(history, start, ends, slice(None))
        return by_time(1 - risk, history.ids, ends, self._survival_label)

    def survival_curves(
        self,
        new: Patients,
        times: ArrayLike,
        *,
        level: float = 0.95,
        landmark: float | None = None,
        subjects: DataSource | None = None,
    ) -> Curves:
        """`predict_survival` with intervals."""
        history, start = self._history(new, landmark, subjects)
        ends = _from_landmark(times, start)
        risk, se = self._risk(history, start, ends, slice(None), with_se=True)
        limits = event_free(risk, se, level)
        return Curves.from_arrays(limits, history.ids, ends, self._survival_label, level)

    def predict_marker(
        self,
        visits: Patients,
        landmark: float,
        times: ArrayLike,
        *,
        subjects: DataSource | None = None,
    ) -> pd.DataFrame:
        """The marker's expected level at `times` on the event's clock: a row per subject."""
        history, start = self._history(visits, _one_time(landmark, "landmark"), subjects)
        when = check_times(times)
        mean, _ = self._by_block(lambda part: self._trajectory(part, start, when, False), history)
        return by_time(mean, history.ids, when, self.layout.marker_name)

    def marker_curves(
        self,
        visits: Patients,
        landmark: float,
        times: ArrayLike,
        *,
        level: float = 0.95,
        subjects: DataSource | None = None,
    ) -> Curves:
        """`predict_marker` with intervals for the true level, to which a reading adds an error."""
        history, start = self._history(visits, _one_time(landmark, "landmark"), subjects)
        when = check_times(times)
        mean, sd = self._by_block(lambda part: self._trajectory(part, start, when, True), history)
        margin = normal_quantile(level) * sd
        limits = (mean, mean - margin, mean + margin)
        return Curves.from_arrays(limits, history.ids, when, self.layout.marker_name, level)

    def residuals(self, kind: str = "martingale", *, cause: Any = None) -> pd.Series:
        """By subject if "martingale", or by reading if "marginal" or "conditional".

        A martingale residual is the event, of `cause` or else of any, less the posterior mean of
        its cumulative hazard.
        """
        if self._kind(kind, "martingale") != "martingale":
            return super().residuals(kind)
        visits = from_rows(self.visits, "residuals")
        columns = slice(None) if cause is None else self.cause_columns(cause)
        residuals = visits.events - self._expected_events()
        return pd.Series(residuals[:, columns].sum(axis=1), visits.ids, name="martingale")

    def simulate(self, data: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        """What `ol.simulate` returns: new readings and outcomes for the subjects in `data`.

        Visits and censoring are those of `data`, up to the fit's last time. After a subject's
        event they are borrowed from subjects who were followed for longer.
        """
        layout, last = self.layout, self.last_time
        return simulate_cohort(layout, self.causes, self.sigma, last, self._draw, data, rng)

    def read_visits(self, data: DataSource, subjects: DataSource | None = None) -> Visits:
        """Other subjects with their outcomes, as checked arrays, to validate the model on."""
        return read_visits(self.layout, self.causes, data, subjects)

    def log_predictive(self, visits: Visits, landmark: float) -> FloatArray:
        """The log density of each outcome, given survival to the landmark and readings by then.

        Every subject of `visits` must be at risk at the landmark.
        """
        return since_landmark(self._contributions, visits, landmark, False)[0]

    def epoce(self, landmarks: ArrayLike) -> pd.DataFrame:
        """The expected prognostic observed cross-entropy at each landmark; lower is better.

        `mpol` is the mean of minus the log density of the outcome among those at risk, and `cvpol`
        adds the approximate leave-one-out correction of Commenges and others (2012).
        """
        visits, times = from_rows(self.visits, "EPOCE"), check_times(landmarks, "landmarks")
        return epoce_table(self._contributions, visits, self.parameter_covariance, times)

    @abstractmethod
    def refit(self, visits: Visits, seed: int = 0) -> "JointFit":
        """The same model, fitted to other subjects."""

    def refit_imputed(self, visits: Visits) -> "JointFit":
        """The same model on another imputed table, ready to be pooled with this fit."""
        return self.refit(visits)

    @abstractmethod
    def hazard_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """What multiplies the hazard. `lower` and `upper` bound the ratio."""

    def effect_parts(self) -> dict[str, tuple[Design, list[str]]]:
        """For `ol.contrast`: each formula's design, with the name in `coef` of each column."""
        return effect_parts(self.layout, self.causes, self.coef.index)

    def term_columns(self) -> dict[tuple[str, str], list[str]]:
        """For `ol.anova`: the entries of `coef` by part and term."""
        return term_columns(self.layout, self.causes, self.coef.index)

    def headline(self) -> dict[str, Any]:
        return super().headline() | ({"causes": self.causes} if self.causes else {})

    @abstractmethod
    def _incidence(
        self, history: History, landmark: float, times: FloatArray, causes: slice, with_se: bool
    ) -> FloatArray:
        """The chance of these `causes` by subject and ascending time; then, if asked, its se."""

    @abstractmethod
    def _trajectory(
        self, history: History, landmark: float, times: FloatArray, with_se: bool
    ) -> FloatArray:
        """The mean of the marker's true level by subject and time; then its sd.

        The sd takes the parameters as known, unless `with_se`.
        """

    @abstractmethod
    def _expected_events(self) -> FloatArray:
        """The posterior mean of the cumulative hazard from entry, by subject and cause."""

    @abstractmethod
    def _contributions(self, visits: Visits, with_scores: bool) -> FloatArray:
        """A column for each subject: their log-likelihood and then, if asked, its gradient."""

    @abstractmethod
    def _draw(self, history: History, entry: FloatArray | None, rng: np.random.Generator) -> Drawn:
        """By subject, given no event by `entry`: β, b, an event time, and its cause from 0."""

    @property
    def _survival_label(self) -> str:
        return "Event-free survival" if len(self.causes) > 1 else "Survival"

    def _history(
        self, visits: Patients, landmark: float | None, subjects: DataSource | None
    ) -> tuple[History, float]:
        start = None if landmark is None else _one_time(landmark, "landmark")
        if start and start > _FAR * self.follow_up:
            raise DataError(
                f"The landmark is {start:g}, but the model's follow-up ended at "
                f"{self.follow_up:.4g}. Give it in the unit of the event's time."
            )
        if isinstance(visits, History):
            return visits.until(-np.inf if start is None else start), start or 0.0
        return self.layout.history(visits, start, subjects), start or 0.0

    def cause_columns(self, cause: Any) -> slice:
        """Which of the causes a risk is for. Where causes compete, one must be named."""
        if cause is None and len(self.causes) < 2:
            return slice(None)
        if not self.causes:
            raise DataError("This model was fitted without causes=, so leave out cause=.")
        place = -1 if cause is None else match_label(as_label(cause), self.causes)
        if place < 0:
            raise DataError(f"The causes compete: give cause= as one of {quoted(self.causes, 12)}.")
        return slice(place, place + 1)

    def _by_block(self, predict: Callable[[History], FloatArray], history: History) -> FloatArray:
        return np.concatenate([predict(part) for part in history.chunks(self._BLOCK)], axis=1)

    def _risk(
        self,
        history: History,
        landmark: float,
        times: FloatArray,
        causes: slice,
        with_se: bool = False,
    ) -> FloatArray:
        ascending, places = np.unique(times, return_inverse=True)
        layers = self._by_block(
            lambda part: self._incidence(part, landmark, ascending, causes, with_se), history
        )
        layers[0] = np.minimum(layers[0], 1)
        return layers[..., places]

    def _as_risk(
        self, limits: _Limits, index: pd.Index, times: FloatArray, cause: Any, level: float
    ) -> Curves:
        free, lower, upper = limits
        label = f"Cumulative incidence of cause {cause}" if len(self.causes) > 1 else "Risk"
        return Curves.from_arrays((1 - free, 1 - upper, 1 - lower), index, times, label, level)


def event_free(risk: FloatArray, se: FloatArray, level: float) -> _Limits:
    """One minus a risk, with log-log limits from the risk's standard error."""
    risk = np.minimum(risk, 1 - 1e-12)
    return survival_limits(-np.log1p(-risk), se / (1 - risk), level)


def joint_fields(
    visits: Visits, optimum: Optimum, names: Sequence[str], values: FloatArray, jacobian: FloatArray
) -> dict[str, Any]:
    """The fields of a `JointFit`. `jacobian` has a row for each of the reported `values`."""
    return marker_fields(visits, optimum, names, values, jacobian) | {
        "design": visits.layout.event,
        "likelihood": "joint likelihood of the marker and the event",
        "causes": tuple(visits.outcome.causes or ()),
        "follow_up": float(visits.outcome.time.max()),
    }


def clock_caution(visits: Visits) -> tuple[Caution, ...]:
    """A caution if the readings look as if they were timed in a longer unit than the event."""
    name, last, end = visits.layout.visit_time, visits.when.max(), visits.outcome.time.max()
    if name is None or last > end / 10:
        return ()
    text = (
        f"The last reading is at {name} = {last:.3g}, but follow-up runs to {end:.3g}. Both are "
        "taken to be in one unit: if they are not, convert one, or give visit_time=."
    )
    return (Caution(text=text),)


def _one_time(value: float, name: str) -> float:
    times = check_times(value, name)
    if len(times) > 1:
        raise DataError(f"{name} must be one number: got {value}.")
    return float(times[0])


def _from_landmark(times: ArrayLike, landmark: float) -> FloatArray:
    ends = check_times(times)
    if ends.min() < landmark:
        raise DataError(
            f"times count from time 0, so none may be before the landmark, {landmark:g}."
        )
    return ends
