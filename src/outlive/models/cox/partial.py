"""What every fit by partial likelihood shares, and the step from a maximum to its fields."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.columns import quoted
from outlive.data.design import Design
from outlive.errors import DataError
from outlive.evaluation.partial_likelihood import CoxEstimate
from outlive.models.cox.rows import CoxRows
from outlive.results.fit import LikelihoodFit, few_clusters
from outlive.results.table import Block, Caution
from outlive.savable import savable

NO_INTERVALS = " (no intervals: these need the rows, which a saved model does not hold)"


@savable
class PartialFit(LikelihoodFit):
    """`covariance` is the sandwich if the fit is `robust`, and otherwise `model_covariance`.

    `infinite` names coefficients that have no finite estimate. `cause` is set if this is the
    hazard of one cause among competing ones.
    """

    ties: str
    robust: bool
    cluster: str | None
    model_covariance: pd.DataFrame
    loglik_null: float
    infinite: tuple[str, ...]
    cause: str | None = None

    @property
    def model_se(self) -> pd.Series:
        """Standard errors from the information alone, whether or not the fit is robust."""
        return pd.Series(np.sqrt(np.diag(self.model_covariance)), self.coef.index, name="se")

    @property
    def bic_size(self) -> int:
        return self.sample.n_events

    def headline(self) -> dict[str, Any]:
        return super().headline() | {"ties": self.ties, "robust": self.robust}

    def require_single_cause(self) -> None:
        """One cause's hazard says nothing of absolute risk."""
        if self.cause is not None:
            raise DataError(
                f"The hazard of cause {self.cause} alone gives no survival or risk, since other "
                "causes compete. Use predict_risk on the fit of all the causes."
            )

    def opening(self) -> list[Block]:
        """The formula, the rows and the cautions."""
        return [f"{self.formula}\n{self.sample.describe()}", *self.cautions]

    def errors_note(self) -> str:
        """What the standard errors are, unless they are the usual ones."""
        if self.cluster:
            return f"Robust standard errors, clustered by {self.cluster}."
        return "Robust standard errors." if self.robust else ""


def likelihood_name(ties: str, strata: Sequence[str]) -> str:
    """Only partial likelihoods with the same risk sets and rule for ties can be compared."""
    within = f", within strata of {', '.join(sorted(strata))}" if strata else ""
    return f"partial likelihood, {ties.title()} ties{within}"


def require_estimable(
    estimate: CoxEstimate, columns: ArrayLike, allow_infinite: bool | None, where: str = ""
) -> None:
    """Name the columns that have no estimate. None stands for a call that has no such option."""
    names = np.array(columns)
    if estimate.aliased.any():
        raise DataError(
            f"{quoted(names[estimate.aliased])} cannot be estimated{where}: among those at risk at "
            "each event it is constant, or fixed by the other terms. Take it out of the formula."
        )
    if estimate.infinite.any() and not allow_infinite:
        option = (
            ""
            if allow_infinite is None
            else " To keep it, give allow_infinite=True (--allow-infinite)."
        )
        raise DataError(
            f"The coefficient of {quoted(names[estimate.infinite])} is infinite{where}: a level "
            "has no events, or has them all before any other. Merge levels or leave the term "
            f"out.{option}"
        )


def fitted_fields(rows: CoxRows, columns: Sequence[str], cluster: str | None) -> dict[str, Any]:
    """The fields of a `PartialFit` that follow from the maximum."""
    estimate, units, names = rows.estimate, rows.data.units, pd.Index(columns, name="term")
    infinite = tuple(compress(columns, estimate.infinite))
    cautions = []
    if infinite:
        cautions.append(
            f"The coefficient of {quoted(infinite)} is infinite, so the figures shown for it are "
            "no estimate. The other terms are at their limits, and can be used."
        )
    few = few_clusters(int(units.max()) + 1, len(names)) if cluster and units is not None else ()
    covariance = pd.DataFrame(estimate.covariance, names, names)
    return {
        "coef": pd.Series(estimate.coef, names, name="coef"),
        "covariance": covariance if units is None else pd.DataFrame(rows.sandwich(), names, names),
        "model_covariance": covariance,
        "cautions": (*(Caution(text=text) for text in cautions), *few),
        "loglik": estimate.loglik,
        "loglik_null": rows.data.model.null[0],
        "n_params": len(names),
        "ties": rows.data.model.ties,
        "robust": units is not None,
        "cluster": cluster,
        "infinite": infinite,
    }


def refit_without(rows: CoxRows, names: pd.Index, columns: Sequence[str]) -> float:
    """The maximum with those of `columns` that are among `names` held at zero."""
    kept = np.flatnonzero(~names.isin(columns))
    return rows.data.model.subset(kept).fit().loglik


def known_terms(design: Design, terms: Sequence[str]) -> list[str]:
    """One term or several, which must be in the formula."""
    asked = [terms] if isinstance(terms, str) else list(terms)
    if unknown := [term for term in asked if term not in design.terms]:
        raise DataError(
            f"The formula has no term {quoted(unknown)}. Its terms are {quoted(design.terms, 30)}."
        )
    return asked
