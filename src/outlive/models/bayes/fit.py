"""`ol.bayes_aft`: from a formula and a table to a posterior."""

import numpy as np
import pandas as pd

from outlive.data.cohort import Cohort, prepare
from outlive.data.read import DataSource
from outlive.errors import DataError
from outlive.families.log_time import AFT_FAMILIES
from outlive.families.registry import choose
from outlive.models.bayes.checks import RowChecks
from outlive.models.bayes.cubature import Integral, integrate, pareto_k
from outlive.models.bayes.effects import EFFECTS
from outlive.models.bayes.influence import doubts
from outlive.models.bayes.marginal import Marginal
from outlive.models.bayes.margins import margins
from outlive.models.bayes.posterior import NormalPrior, Posterior
from outlive.models.bayes.predictive import Predictive
from outlive.models.bayes.priors import Priors
from outlive.models.bayes.refits import with_refits
from outlive.models.bayes.result import BayesFit
from outlive.models.bayes.rows import Rows
from outlive.models.bayes.summarise import hyperparameter_names, marginals
from outlive.numerics.parallel import one_thread
from outlive.results.table import Caution

MOST_COEFFICIENTS = 200
_DEFAULT_PRIORS = Priors()


def bayes_aft(
    formula: str,
    data: DataSource,
    family: str = "lognormal",
    cluster: str | None = None,
    frailty: str | None = "gamma",
    priors: Priors = _DEFAULT_PRIORS,
) -> BayesFit:
    """Fit a Bayesian accelerated failure time model, log T = x b + u + sigma e.

    The posterior is integrated by nested Laplace approximations, corrected to the exact density on
    a fixed rule. Nothing is random: the same data give the same digits.

    Args:
        formula: `Surv(time, event) ~ covariates`. A positive coefficient lengthens survival.
        data: A table or the path of one.
        family: exponential, weibull, lognormal or loglogistic.
        cluster: The column whose rows share a frailty. Without it there is no frailty.
        frailty: gamma (multiplies the hazard, with mean 1), gaussian (added to log time) or none.
        priors: An `ol.Priors`.

    Raises:
        DataError: The input cannot be used.
        ConvergenceError: The data say too little for the posterior to be integrated.
    """
    if cluster is None and choose("frailty", frailty, EFFECTS) == "gaussian":
        raise DataError("A Gaussian effect needs cluster=, the column whose rows share it.")
    cohort = prepare(formula, data, cluster=cluster)
    with one_thread():
        return fit_cohort(cohort, family, frailty, priors)


def fit_cohort(cohort: Cohort, family: str, frailty: str | None, priors: Priors) -> BayesFit:
    """`bayes_aft` on rows that are already checked."""
    family, frailty = choose("family", family, AFT_FAMILIES), choose("frailty", frailty, EFFECTS)
    groups = None if frailty == "none" else cohort.cluster
    frailty = "none" if groups is None else frailty
    require_supported(cohort, priors)
    outcome, names = cohort.outcome, ["Intercept", *cohort.design.columns]
    rows = Rows.arrange(outcome.time, outcome.event, cohort.x, groups.codes if groups else None)
    posterior = Posterior(
        rows,
        EFFECTS[frailty](AFT_FAMILIES[family]),
        NormalPrior.on(rows, *priors.stated(names, cohort.design.terms), margins(cohort.design)),
        None if family == "exponential" else priors.precision,
        priors.frailty,
    )
    integral = with_refits(integrate(posterior))
    found = marginals(integral)
    coef, hyper = (
        dict(zip(names, found)),
        dict(zip(hyperparameter_names(posterior), found[len(names) :])),
    )
    checks = RowChecks(cohort.index, outcome.time, outcome.event, integral.pointwise)
    index, mean = pd.Index(names, name="term"), np.array([one.mean for one in coef.values()])
    centred = rows.raw_coefficients(integral.nodes.points.theta) - mean
    return BayesFit(
        formula=cohort.formula,
        coef=pd.Series(mean, index, name="coef"),
        covariance=pd.DataFrame((centred.T * integral.weights) @ centred, index, index),
        sample=cohort.sample,
        design=cohort.design,
        cautions=tuple(Caution(text=text) for text in doubts(integral, names, hyper)),
        family=family,
        frailty=frailty,
        cluster=groups.name if groups else None,
        n_clusters=groups.size if groups else 0,
        priors=priors,
        marginals=coef,
        hyperparameter_marginals=hyper,
        kld=pd.Series(_divergences(integral, list(coef.values())), index, name="kld"),
        log_evidence=integral.log_evidence,
        n_unreliable=int(checks.unreliable.sum()),
        integration_error=integral.error,
        pareto_k=pareto_k(integral.weights),
        horizon=float(f"{outcome.time.max():.2g}"),
        average_x=rows.x_centre,
        predictive=Predictive.of(family, frailty, integral),
        clusters=groups.labels.rename(groups.name) if groups else None,
        saved_frailties=None,
        checks=checks,
        integrals=(integral,),
        **checks.criteria(),
    )


def require_supported(cohort: Cohort, priors: Priors) -> None:
    """Refuse what no Bayesian model here can take."""
    if not isinstance(priors, Priors):
        raise DataError(f"priors must be an ol.Priors(...), not {type(priors).__name__}.")
    if cohort.outcome.kind != "right":
        raise DataError(
            "bayes_aft takes right-censored times, Surv(time, event). For late entry or interval "
            "censoring use ol.aft or ol.frailty."
        )
    if cohort.strata is not None:
        raise DataError("bayes_aft has no strata(): enter that column as a covariate or cluster.")
    if len(cohort.design.columns) > MOST_COEFFICIENTS:
        raise DataError(
            f"The formula makes {len(cohort.design.columns):,} coefficients, and bayes_aft takes "
            f"at most {MOST_COEFFICIENTS}. A factor with many levels can be the cluster instead."
        )
    priors.stated(["Intercept", *cohort.design.columns], cohort.design.terms)
    cohort.require_events_after_zero()


def _divergences(integral: Integral, coef: list[Marginal]) -> list[float]:
    """From the Gaussian that the Laplace steps alone would give each coefficient."""
    mean, sd = integral.proposal.laplace.gaussian(integral.posterior.rows)
    return [one.divergence_from_normal(*normal) for one, *normal in zip(coef, mean, sd)]
