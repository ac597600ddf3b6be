"""Cox regression from a formula."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast, overload

from numpy.typing import ArrayLike

from outlive.data.cohort import Cohort, prepare
from outlive.data.read import DataSource
from outlive.evaluation.partial_likelihood import Ties
from outlive.families.registry import choose
from outlive.models.cox.partial import fitted_fields, likelihood_name, require_estimable
from outlive.models.cox.result import CoxFit
from outlive.models.cox.rows import CoxRows, SortedRows
from outlive.numerics.inference import wald_statistic

if TYPE_CHECKING:
    from outlive.models.cox.causes import CauseSpecificCoxFit


@overload
def cox(formula: str, data: DataSource, *, causes: None = None, **options: Any) -> CoxFit: ...


@overload
def cox(
    formula: str, data: DataSource, *, causes: Sequence[Any], **options: Any
) -> "CauseSpecificCoxFit": ...


def cox(  # type: ignore[misc]
    formula: str,
    data: DataSource,
    ties: str = "efron",
    weights: str | ArrayLike | None = None,
    cluster: str | None = None,
    *,
    robust: bool | None = None,
    causes: Sequence[Any] | None = None,
    allow_infinite: bool = False,
) -> "CoxFit | CauseSpecificCoxFit":
    """Fit a Cox proportional hazards model.

    Args:
        formula: Such as "Surv(time, status) ~ age + strata(site)". `Surv(start, stop, event)`
            gives delayed entry, covariates that change, and recurrent events.
        data: A table or the path of one.
        ties: "efron" or "breslow".
        weights: A column of case weights, or the weights.
        cluster: A column whose rows are dependent. Errors are then robust to that.
        robust: Whether to use sandwich errors. They are the default with `cluster`, and with
            weights that are not whole numbers.
        causes: The values of the event column that compete. Each gets a model of its own hazard,
            and together they predict cumulative incidence.
        allow_infinite: Keep a term whose coefficient is infinite, with a caution, instead of
            refusing it.

    Raises:
        DataError: For bad input, or a term that has no finite estimate.
        ConvergenceError: If the likelihood has no maximum.
    """
    rule = tie_rule(ties)
    cohort = prepare(formula, data, cluster=cluster, weights=weights, causes=causes)
    if causes is None:
        return fit_cohort(cohort, rule, robust, allow_infinite)
    from outlive.models.cox.causes import fit_causes

    return fit_causes(
        cohort, lambda one, cause: fit_cohort(one, rule, robust, allow_infinite, cause)
    )


def tie_rule(ties: str) -> Ties:
    """The rule that was asked for."""
    return cast(Ties, choose("ties", ties, ["efron", "breslow"]))


def fit_cohort(
    cohort: Cohort,
    ties: Ties = "efron",
    robust: bool | None = None,
    allow_infinite: bool = False,
    cause: str | None = None,
) -> CoxFit:
    """Fit rows that are already checked."""
    rows = CoxRows.fit(SortedRows.of(cohort, ties, robust))
    where = "" if cause is None else f" for cause {cause}"
    require_estimable(rows.estimate, cohort.design.columns, allow_infinite, where)
    return CoxFit(**cox_fields(cohort, rows), cause=cause)


def cox_fields(cohort: Cohort, rows: CoxRows) -> dict[str, Any]:
    """The fields of a `CoxFit` at this maximum."""
    design, model = cohort.design, rows.data.model
    cluster = None if cohort.cluster is None else cohort.cluster.name
    return fitted_fields(rows, design.columns, cluster) | {
        "formula": cohort.formula,
        "sample": cohort.sample,
        "design": design,
        "likelihood": likelihood_name(model.ties, [one.name for one in design.stratifiers]),
        "score_statistic": wald_statistic(*model.null[1:]),
        "rows": rows,
    }
