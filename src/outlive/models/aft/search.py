"""From checked rows to the maximum of an AFT likelihood."""

from collections.abc import Iterator, Sequence

import numpy as np

from outlive.data.cohort import Cohort
from outlive.data.columns import quoted
from outlive.errors import ConvergenceError, DataError
from outlive.families.log_time import AFT_FAMILIES
from outlive.models.aft.likelihood import AftLikelihood, LogTimes
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.numerics.optimize import Optimum, maximize


class AftSearch:
    """The likelihood with centred covariates, after a first column for the intercept."""

    def __init__(self, cohort: Cohort, family: str) -> None:
        self.family, self.columns, self.index = family, cohort.design.columns, cohort.index
        self.centre = cohort.x.mean(axis=0)
        x = np.column_stack([np.ones(len(cohort.x)), cohort.x - self.centre])
        weights = np.ones(len(x)) if cohort.weights is None else cohort.weights
        self.likelihood = AftLikelihood(
            AFT_FAMILIES[family], _log_times(cohort), x, cohort.strata_codes, weights
        )

    def uncentring(self) -> FloatArray:
        """The matrix that turns parameters into those of the covariates as given."""
        matrix = np.eye(1 + len(self.centre) + self.likelihood.n_strata)
        matrix[0, 1 : 1 + len(self.centre)] = -self.centre
        return matrix

    def solve(self, without: Sequence[str] = ()) -> Optimum:
        """The maximum with the coefficients of these columns held at zero."""
        if unknown := [name for name in without if name not in self.columns]:
            raise DataError(f"{quoted(unknown)} cannot be held at zero: it is not a covariate.")
        held = np.array([False, *(name in without for name in self.columns)])
        fixed = np.append(held, np.full(self.likelihood.n_strata, self.family == "exponential"))
        # Weights in any unit stop the search at the same point.
        tolerance = 1e-10 * float(self.likelihood.weights.mean())
        delayed = bool(np.isfinite(self.likelihood.times.entry).any())
        found = []
        for start in self._starts(~held, delayed):
            found.append(maximize(self.likelihood, start, fixed=fixed, tolerance=tolerance))
            if found[-1].converged and not delayed:
                break
        best = max(found, key=lambda peak: peak.value + peak.converged * 1e4 * tolerance)
        if best.converged:
            return best
        if delayed and self._enter_in_tail(best.x):
            raise ConvergenceError(
                f"The {self.family} model has no maximum: it fits ever better as the typical event "
                "time moves to before patients' entry, where nothing is seen. Try another family."
            )
        if runaway := [name for name, going in zip(self.columns, best.diverging[1:]) if going]:
            raise DataError(
                f"The coefficient of {quoted(runaway)} is infinite: it separates early events from "
                "the other rows. Merge sparse levels, or take the term out of the formula."
            )
        raise ConvergenceError(
            f"The {self.family} model has no maximum that these data identify: there may be too "
            "few distinct event times for its terms. Try fewer terms, or another family."
        )

    def _starts(self, free: BoolArray, delayed: bool) -> Iterator[FloatArray]:
        """Delayed entry can give several peaks, and a plateau where all events are due earlier."""
        yield self._start(free)
        plain = self._start(np.arange(len(free)) == 0)
        yield plain
        if delayed:
            yield np.append(plain[0] + 2 * np.exp(plain[-1]), plain[1:])

    def _enter_in_tail(self, parameters: FloatArray) -> bool:
        """Whether many rows entered at a time that, by these parameters, hardly anyone reaches."""
        likelihood = self.likelihood
        mean, log_scale = likelihood.location_and_log_scale(parameters)
        late = likelihood.times.entry - mean > 8 * np.exp(log_scale)
        return bool(late.mean() > 0.1)

    def _start(self, free: BoolArray) -> FloatArray:
        """Least squares on the log times, moved so that expected events are about those seen."""
        likelihood, coef = self.likelihood, np.zeros(len(free))
        typical = likelihood.times.typical
        known = np.isfinite(typical)
        x, y = likelihood.x[known][:, free], typical[known]
        norms = np.maximum(np.linalg.norm(x, axis=0), 1e-300)
        x /= norms
        fitted = np.linalg.lstsq(x.T @ x, y @ x, rcond=1e-10)[0]
        coef[free], residuals = fitted / norms, y - x @ fitted
        scale = 1.0
        if self.family != "exponential":
            scale = max(residuals.std() / likelihood.law.sd, np.abs(residuals).max() / 20, 1e-3)
        n_events = (likelihood.times.exact | likelihood.times.bracketed).sum()
        hazard = np.exp(np.minimum(residuals / scale, 30)).sum() / n_events
        if self.family in ("exponential", "weibull"):
            coef[0] += scale * np.log(hazard)
        return np.append(coef, np.full(likelihood.n_strata, np.log(scale)))


def _log_times(cohort: Cohort) -> LogTimes:
    outcome, n = cohort.outcome, len(cohort.x)
    upper = (
        np.where(outcome.event, outcome.time, np.inf) if outcome.upper is None else outcome.upper
    )
    entry = np.zeros(n) if outcome.start is None else outcome.start
    with np.errstate(divide="ignore"):
        return LogTimes(np.log(outcome.time), np.log(upper), upper == outcome.time, np.log(entry))
