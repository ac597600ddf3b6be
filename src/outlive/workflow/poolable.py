"""Whether fits are of one model to one cohort, so that their coefficients mean the same."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from outlive.data.design import Covariate
from outlive.errors import DataError
from outlive.results.fit import Fit

_OPTIONS = ("cluster", "robust", "ties")


def poolable(fits: Iterable[Fit]) -> list[Any]:
    """The fits, checked, with any latent classes numbered as in the first."""
    each: list[Any] = list(fits) if isinstance(fits, Iterable) else [fits]
    if len(each) < 2 or not all(isinstance(fit, Fit) for fit in each):
        raise DataError(
            "pool takes two or more fits, one to each imputed table: "
            "ol.pool([ol.cox(formula, table) for table in ol.impute(formula, data)])."
        )
    first, *others = each
    if any(hasattr(fit, "fits") for fit in each):
        raise DataError("A pooled fit cannot be pooled again: pool the fits in its .fits.")
    for place, fit in enumerate(others, 2):
        if obstacle := _obstacle(first, fit):
            raise DataError(f"Fits 1 and {place} cannot be pooled: {obstacle}")
    return [first, *(_numbered_like(first, fit) for fit in others)]


def _obstacle(one: Fit, other: Fit) -> str | None:
    if type(one) is not type(other) or one.title != other.title:
        return f"they are different models ({one.title}; {other.title}). Fit one to every table."
    if not one.coef.index.equals(other.coef.index):
        return "their terms differ. Fit one formula to every table."
    if one.design.strata_labels != other.design.strata_labels or one.grouping != other.grouping:
        return "their strata or clusters differ. Fit one model to every table."
    for option in _OPTIONS:
        if getattr(one, option, None) != getattr(other, option, None):
            return f"they differ in {option}. Fit one model to every table."
    if one.n != other.n or one.sample.fingerprint != other.sample.fingerprint:
        return "they were fitted to different rows or outcomes. Give each fit a whole table."
    if hasattr(one, "class_probabilities") and _class_order(one, other) is None:
        return "their classes are not the same groups of patients. Try fewer classes."
    for mine, theirs in zip(_covariates(one), _covariates(other)):
        if mine.state != theirs.state:
            return (
                f"{mine.name} has other knots or another centre in each. Put it in the formula "
                "given to ol.impute, which fixes them, or state them, as in ns(x, knots=[50, 65], "
                "lower_bound=20, upper_bound=90)."
            )
    return None


def _covariates(fit: Any) -> list[Covariate]:
    """Those of each of a fit's formulas: a joint model has several."""
    parts = fit.effect_parts().values() if hasattr(fit, "effect_parts") else [(fit.design, [])]
    return [covariate for design, _ in parts for covariate in design.covariates]


def _class_order(one: Any, other: Any) -> list[int] | None:
    """The class of `other` that is most like each of `one`'s; None if two share one."""
    mine, theirs = one.class_probabilities.to_numpy(), other.class_probabilities.to_numpy()
    distance = np.array([np.abs(theirs - own[:, None]).sum(axis=0) for own in mine.T])
    order = distance.argmin(axis=1).tolist()
    return order if len(set(order)) == len(order) else None


def _numbered_like(first: Any, fit: Any) -> Any:
    """Classes are numbered by risk, so two of similar risk can change places between tables."""
    order = _class_order(first, fit) if hasattr(fit, "class_probabilities") else None
    return fit.renumbered(order) if order and order != sorted(order) else fit
