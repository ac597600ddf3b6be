"""`ol.aft`: an accelerated failure time model from a formula and a table."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.cohort import Cohort, prepare
from outlive.data.columns import quoted
from outlive.data.identifiable import require_full_rank
from outlive.data.read import DataSource
from outlive.errors import DataError
from outlive.families.log_time import AFT_FAMILIES
from outlive.families.registry import choose
from outlive.models.aft.result import INTERCEPT, AftFit
from outlive.models.aft.search import AftSearch
from outlive.numerics.arrays import FloatArray
from outlive.results.fit import few_clusters

MOST_STRATA = 100


def aft(
    formula: str,
    data: DataSource,
    family: str = "lognormal",
    *,
    weights: str | ArrayLike | None = None,
    cluster: str | None = None,
    robust: bool | None = None,
) -> AftFit:
    """Fit a model in which covariates stretch or shrink the time to the event.

    Args:
        formula: `Surv(time, event)`, `Surv(entry, exit, event)` for delayed entry, or
            `Interval(lower, upper, event)`, and the covariates. `strata()` gives each stratum its
            own scale; they share the intercept unless the column is a covariate too.
        data: A table or the path of one.
        family: exponential, weibull, lognormal or loglogistic.
        weights: A column of case weights, or the weights.
        cluster: A column whose rows are dependent. The errors allow for that.
        robust: Whether to give sandwich errors. By default they are given with `cluster`, and
            with weights that are not whole numbers.
    """
    family = choose("family", family, AFT_FAMILIES)
    cohort = prepare(formula, data, cluster=cluster, weights=weights, estimate=False)
    _require_estimable(cohort, family)
    if robust is None:
        fractional = cohort.weights is not None and bool((cohort.weights % 1).any())
        robust = cluster is not None or fractional
    elif cluster is not None and not robust:
        raise DataError(
            "cluster= serves only for robust errors: leave out one of it and robust=False."
        )
    search = AftSearch(cohort, family)
    best, uncentring = search.solve(), search.uncentring()
    covariance = best.covariance
    if robust:
        influence = _by_cluster(search.likelihood.scores(best.x) @ covariance, cohort)
        covariance = influence.T @ influence
    parameters, covariance = uncentring @ best.x, uncentring @ covariance @ uncentring.T
    terms = pd.Index([INTERCEPT, *cohort.design.columns], name="term")
    p, delayed = len(terms), cohort.outcome.start is not None
    return AftFit(
        formula=formula,
        coef=pd.Series(parameters[:p], terms, name="coef"),
        covariance=pd.DataFrame(covariance[:p, :p], terms, terms),
        sample=cohort.sample,
        design=cohort.design,
        loglik=best.value,
        n_params=p if family == "exponential" else len(parameters),
        likelihood="full likelihood" + (", conditional on entry" if delayed else ""),
        family=family,
        log_scales=parameters[p:],
        parameter_covariance=covariance,
        robust=robust,
        cluster=cluster,
        cautions=()
        if cohort.cluster is None
        else few_clusters(cohort.cluster.size, cohort.x.shape[1] + 1),
        search=search,
    )


def _require_estimable(cohort: Cohort, family: str) -> None:
    """Unlike in a hazard model, a covariate may be constant within strata: those set the scale."""
    event, strata = cohort.outcome.event, cohort.strata
    if not event.any():
        raise DataError(f"There are no events in {cohort.formula}: check how events are coded.")
    if INTERCEPT in cohort.design.columns:
        raise DataError(f"The model has its own {INTERCEPT}: rename the column of that name.")
    require_full_rank(cohort.x, cohort.design.columns)
    cohort.require_events_after_zero()
    cohort.require_events_in_levels()
    if strata is None:
        return
    if family == "exponential":
        raise DataError("The exponential has no scale for strata() to vary: use the Weibull.")
    if strata.size > MOST_STRATA:
        raise DataError(f"There are {strata.size:,} strata, and the limit is {MOST_STRATA}.")
    if not (events := np.bincount(strata.codes, event)).all():
        raise DataError(
            f"There are no events in the stratum {quoted(strata.labels[events == 0])}, so its "
            "scale cannot be estimated. Merge it with another, or leave out its rows."
        )


def _by_cluster(influence: FloatArray, cohort: Cohort) -> FloatArray:
    if cohort.cluster is None:
        return influence
    return np.column_stack([np.bincount(cohort.cluster.codes, column) for column in influence.T])
