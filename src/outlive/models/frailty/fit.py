"""`ol.frailty`: a shared frailty model from a formula and a table."""

from functools import cached_property

import numpy as np

from outlive.data.read import DataSource
from outlive.families.baseline import Baseline
from outlive.families.law import FrailtyLaw
from outlive.families.registry import BASELINES, choose, get_baseline, get_law
from outlive.models.frailty.likelihood import Likelihood
from outlive.models.frailty.parametric import ParametricFrailtyFit
from outlive.models.frailty.problem import Problem, pose
from outlive.models.frailty.residuals import FittedRows
from outlive.models.frailty.result import FrailtyFit
from outlive.models.frailty.search import Profile, Search
from outlive.numerics.optimize import Optimum
from outlive.results.table import Caution

SEMIPARAMETRIC = "semiparametric"


def frailty(
    formula: str,
    data: DataSource,
    cluster: str | None = None,
    baseline: str | Baseline = "weibull",
    frailty: str = "gamma",
    entry: str | None = None,
    center: bool = True,
    *,
    subject: str | None = None,
) -> FrailtyFit:
    """Fit proportional hazards with a frailty that the rows of a cluster share.

    Args:
        formula: `Surv(time, event)`, `Surv(start, stop, event)` or `Interval(lower, upper, event)`
            and the covariates. `strata()` gives each stratum its own baseline.
        data: A table or the path of one.
        cluster: The column whose rows share a frailty. The default is `subject`.
        baseline: exponential, weibull, gompertz, lognormal, loglogistic, xgamma, tpxg, piecewise,
            spline or semiparametric; or an `ol.Baseline`.
        frailty: none, gamma, inverse_gaussian, positive_stable or lognormal.
        entry: What a start time means: "conditional" for left truncation, or "at_risk" for
            recurrent events.
        center: Whether the baseline is the average patient's, so that no result depends on how
            covariates are coded. Otherwise it is for covariates of 0.
        subject: The column whose rows are one patient's follow-up, split where a covariate
            changes. Only a subject's first row is truncated.
    """
    law, baseline = get_law(frailty), choose_baseline(baseline)
    problem = pose(formula, data, cluster=cluster, subject=subject, entry=entry, center=center)
    return Fitter(problem, baseline).fit(law)


def choose_baseline(baseline: str | Baseline) -> str | Baseline:
    """A baseline's proper name, or the user's own baseline."""
    if isinstance(baseline, Baseline):
        return baseline
    return choose("baseline", baseline, [*BASELINES, SEMIPARAMETRIC])


class Fitter:
    """One baseline on one problem. Fits under several laws share the fit without frailty."""

    def __init__(self, problem: Problem, baseline: str | Baseline) -> None:
        self.problem, self.baseline = problem, baseline

    def fit(self, law: FrailtyLaw) -> FrailtyFit:
        """The highest peak of the likelihood under `law`."""
        self.problem.require_clusters(law)
        if self.baseline in ("weibull", SEMIPARAMETRIC):
            self.problem.require_shared_if_stable(law)
        if self.baseline == SEMIPARAMETRIC:
            from outlive.models.frailty.semiparametric import fit_semiparametric

            return fit_semiparametric(self.problem, law)
        optimum = self._search.with_frailty(law, self._without_frailty)
        label = self._search.likelihood.baseline.label
        self.problem.require(optimum, law, f"The {label} baseline with {law.label} frailty")
        return self._result(law, optimum)

    @cached_property
    def _search(self) -> Search:
        problem, rows = self.problem, self.problem.rows
        problem.cohort.require_events_after_zero()
        n_strata = len(problem.stratum_names)
        baseline = get_baseline(self.baseline).adapt(rows.typical_time, rows.event)
        return Search(Likelihood(rows, baseline, n_strata, problem.center))

    @cached_property
    def _without_frailty(self) -> list[Optimum]:
        return self._search.without_frailty()

    def _result(self, law: FrailtyLaw, optimum: Optimum) -> ParametricFrailtyFit:
        problem, search, likelihood = self.problem, self._search, self._search.likelihood
        p, x, covariance = likelihood.n_coef, optimum.x, optimum.covariance
        fields = problem.shared_fields(law, x[:p], covariance[:p, :p], x[-1])
        fields["cautions"] += self._boundary_cautions(optimum)
        return ParametricFrailtyFit(
            **fields,
            loglik=optimum.value,
            n_params=likelihood.size - (law.name == "none"),
            likelihood=problem.likelihood_label("full"),
            frailty_parameter_se=float(np.sqrt(covariance[-1, -1])) if x[-1] else np.nan,
            loglik_no_frailty=self._without_frailty[0].value,
            evidence=likelihood.evidence(x, problem.labels),
            profile=Profile(search, law, optimum),
            fitted_rows=FittedRows(
                problem.rows, problem.cohort.index, lambda: likelihood.row_hazards(x)
            ),
            baseline=likelihood.baseline,
            stratum_names=problem.stratum_names,
            center=problem.center,
            parameters=x,
            parameter_covariance=covariance,
            n_splits=problem.n_splits,
            search=search,
        )

    def _boundary_cautions(self, optimum: Optimum) -> tuple[Caution, ...]:
        likelihood = self._search.likelihood
        own, baseline = slice(likelihood.n_coef, -1), likelihood.baseline
        names = [a + b for b in self.problem.stratum_names for a in baseline.parameters]
        return tuple(
            Caution(
                text=f"The baseline parameter {name} is at the boundary of its range, so it has no "
                "standard error; the other errors hold it there."
            )
            for name, at_bound in zip(names, optimum.at_bound[own])
            if at_bound
        )
