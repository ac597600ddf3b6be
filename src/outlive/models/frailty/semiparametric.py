"""Fit a shared frailty model whose baseline hazard has a free jump at each event time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from outlive.errors import ConvergenceError, DataError
from outlive.evaluation.partial_likelihood import PartialLikelihood
from outlive.families.law import FrailtyLaw
from outlive.models.cox.partial import likelihood_name, require_estimable
from outlive.models.frailty.problem import Problem
from outlive.models.frailty.residuals import FittedRows
from outlive.models.frailty.semiparametric_baseline import Solution
from outlive.models.frailty.semiparametric_likelihood import ProfileLikelihood, Stretches
from outlive.models.frailty.semiparametric_result import SemiparametricFrailtyFit
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.numerics.optimize import Optimum, maximize
from outlive.results.table import Caution

_SAME_PEAK = 1e-6


@dataclass(frozen=True)
class _Search:
    problem: Problem
    law: FrailtyLaw

    @cached_property
    def stretches(self) -> Stretches:
        return Stretches(self.problem.rows, self.problem.entry is not None)

    @cached_property
    def cox(self) -> PartialLikelihood:
        rows = self.problem.rows
        start = rows.start if self.problem.entry else None
        return PartialLikelihood(
            rows.x, rows.time, rows.event, start=start, strata=rows.strata, ties="breslow"
        )

    def climb(self, likelihood: ProfileLikelihood, start: FloatArray, fixed: BoolArray) -> Optimum:
        endless = np.full(len(start) - 1, np.inf)
        lower, upper = np.append(-endless, 0), np.append(endless, self.law.upper)
        return maximize(likelihood, start, lower=lower, upper=upper, fixed=fixed)

    def best(self, held: BoolArray) -> tuple[Optimum, ProfileLikelihood, float]:
        """The highest peak with `held` coefficients at 0, and the height without frailty."""
        plain, coef = self.cox.subset(np.flatnonzero(~held)).fit(), np.zeros(len(held))
        require_estimable(plain, np.array(self.problem.cohort.design.columns)[~held], None)
        coef[~held] = plain.coef

        def peak(v: float) -> tuple[Optimum, ProfileLikelihood]:
            likelihood = ProfileLikelihood(self.stretches, self.law)
            fixed = np.append(held, self.law.name == "none")
            return self.climb(likelihood, np.append(coef, v), fixed), likelihood

        if self.law.name == "none":
            return *peak(0.0), plain.loglik
        peaks = [peak(self.law.start)]
        first = peaks[0][0]
        settled = first.converged and first.value > plain.loglik + _SAME_PEAK
        if not settled or self.problem.rows.truncated.any():
            # The profile in v may have a second peak, at 0 or further out.
            peaks = [peak(0.0), *peaks, peak(min(4 * self.law.start, 0.8 * self.law.upper))]
        top = max(optimum.value + _SAME_PEAK * optimum.converged for optimum, _ in peaks)
        chosen = next(p for p in peaks if p[0].value + 2 * _SAME_PEAK * p[0].converged >= top)
        return *chosen, plain.loglik

    def loglik_without(self, held: BoolArray) -> float:
        optimum = self.best(held)[0]
        self.problem.require(optimum, self.law, "The model without those terms")
        return optimum.value


@dataclass(frozen=True)
class _Profile:
    search: _Search
    likelihood: ProfileLikelihood
    peak: FloatArray

    def __call__(self, v: float) -> float:
        fixed = np.arange(len(self.peak)) == len(self.peak) - 1
        while True:
            found = self.search.climb(self.likelihood, np.append(self.peak[:-1], v), fixed)
            if found.converged or abs(v - self.peak[-1]) < 1e-6:
                return found.value
            # Under a very heavy tail the jumps outrun floating point. The height nearer the peak
            # is no lower, so an interval can only be the wider for it.
            v += (self.peak[-1] - v) / 4


def fit_semiparametric(problem: Problem, law: FrailtyLaw) -> SemiparametricFrailtyFit:
    """Maximise over the coefficients, the frailty parameter and every jump."""
    design = problem.cohort.design
    if problem.cohort.outcome.kind == "interval":
        raise DataError(
            "The semiparametric baseline needs exact event times. For events known only to an "
            "interval, use baseline='spline' or 'piecewise', which are as flexible."
        )
    search, model = _Search(problem, law), f"The semiparametric baseline with {law.label} frailty"
    optimum, likelihood, plain = search.best(np.zeros(len(design.columns), dtype=bool))
    problem.require(optimum, law, model)
    theta, covariance = optimum.x, optimum.covariance
    with np.errstate(all="ignore"):
        settled = likelihood.settle(theta, 1e-14 * len(search.stretches.count))
    if settled is None:
        raise ConvergenceError(f"{model}: the baseline hazard has no finite estimate.")
    solution = Solution(problem, settled[0], settled[2])
    fields = problem.shared_fields(law, theta[:-1], covariance[:-1, :-1], theta[-1])
    fields["cautions"] += _late_entry(problem) if theta[-1] else ()
    name = likelihood_name("breslow", [one.name for one in design.stratifiers])
    return SemiparametricFrailtyFit(
        **fields,
        loglik=optimum.value if theta[-1] else plain,
        n_params=len(theta) - (law.name == "none"),
        likelihood=problem.likelihood_label("partial").replace("partial likelihood", name),
        frailty_parameter_se=float(np.sqrt(covariance[-1, -1])) if theta[-1] else np.nan,
        loglik_no_frailty=plain,
        evidence=solution.evidence(),
        profile=_Profile(search, likelihood, theta),
        fitted_rows=FittedRows(problem.rows, problem.cohort.index, solution.row_hazards),
        center=problem.center,
        parameter_covariance=covariance,
        baseline=solution.baseline(),
        solution=solution,
        refit=search.loglik_without,
    )


def _late_entry(problem: Problem) -> tuple[Caution, ...]:
    """Under truncation the hazard before anyone was seen matters, and the data cannot show it."""
    rows = problem.rows
    earliest = rows.start.min()
    if not rows.truncated.any() or earliest < 0.05 * rows.time.max():
        return ()
    text = (
        f"No one is followed before time {earliest:g}, so the semiparametric baseline takes the "
        "hazard until then as 0. If many had the event earlier, use a parametric baseline."
    )
    return (Caution(text=text),)
