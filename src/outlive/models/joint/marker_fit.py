"""What every fit to a repeated marker has, alone or with an event."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from outlive.data.visits import VisitLayout, Visits
from outlive.errors import DataError
from outlive.families.registry import choose
from outlive.models.joint.marker import random_covariance, relative_factor
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.numerics.optimize import Optimum
from outlive.results.curves import log_limits
from outlive.results.fit import LikelihoodFit, from_rows, wald_table
from outlive.results.table import Caution, Table
from outlive.savable import row_level, savable

_POSITIVE = r"var:|sigma|shape|baseline[^:]*:lambda"
_UNTESTED = r"var:|cov:|sigma|shape|baseline|event[^:]*:Intercept"


@savable
class MarkerFit(LikelihoodFit):
    """`n` counts subjects. `parameters` are on the optimiser's scale."""

    layout: VisitLayout
    parameters: FloatArray
    parameter_covariance: FloatArray
    n_readings: int
    visits: Visits | None = row_level()

    @property
    def grouping(self) -> str:
        return self.layout.subject

    @property
    def sigma(self) -> float:
        """The standard deviation of a reading's error."""
        return float(np.exp(self._variance[-1]))

    @property
    def random_covariance(self) -> pd.DataFrame:
        """The covariance matrix of the random effects."""
        terms = list(self.layout.z_names)
        return pd.DataFrame(random_covariance(self._variance), terms, terms)

    def fitted(self, kind: str = "conditional") -> pd.Series:
        """Each reading's fitted value: "conditional" on its random effects, or "marginal"."""
        visits = from_rows(self.visits, "fitted values")
        marginal, conditional = self._fitted(visits)
        values = marginal if self._kind(kind) == "marginal" else conditional
        return visits.by_row(values).rename(kind)

    def residuals(self, kind: str = "conditional") -> pd.Series:
        """Each reading less its fitted value: "conditional" or "marginal"."""
        visits = from_rows(self.visits, "residuals")
        return self.fitted(kind).rsub(visits.by_row(visits.y).to_numpy())

    def headline(self) -> dict[str, Any]:
        return super().headline() | {"n_readings": self.n_readings}

    @property
    @abstractmethod
    def _variance(self) -> FloatArray:
        """The marker's variance parameters."""

    @abstractmethod
    def _fitted(self, visits: Visits) -> tuple[FloatArray, FloatArray]:
        """Each reading's marginal and conditional fitted value."""

    def _held(self, columns: Sequence[str], allowed: list[str]) -> BoolArray:
        if refused := [name for name in columns if name not in allowed]:
            raise DataError(f"{refused} cannot be held at zero: choose from {allowed}.")
        return self.coef.index.isin(columns)

    @staticmethod
    def _kind(kind: str, *others: str) -> str:
        return choose("kind", kind, [*others, "conditional", "marginal"])


def marker_fields(
    visits: Visits, optimum: Optimum, names: Sequence[str], values: FloatArray, jacobian: FloatArray
) -> dict[str, Any]:
    """The fields of a `MarkerFit`, but for its design, likelihood and cautions."""
    index = pd.Index(names, name="term")
    return {
        "formula": visits.layout.formula,
        "coef": pd.Series(values, index, name="coef"),
        "covariance": pd.DataFrame(jacobian @ optimum.covariance @ jacobian.T, index, index),
        "sample": visits.sample,
        "loglik": optimum.value,
        "n_params": len(optimum.x),
        "layout": visits.layout,
        "parameters": optimum.x,
        "parameter_covariance": optimum.covariance,
        "n_readings": len(visits.y),
        "visits": visits,
    }


def estimates_table(coef: pd.Series, se: pd.Series, level: float) -> pd.DataFrame:
    """A Wald table, with log-scale limits for what must be positive and no test of a variance."""
    table = wald_table(coef, se, None, level)
    positive = np.asarray(coef.index.str.match(_POSITIVE))
    estimate, error = coef.to_numpy()[positive], se.to_numpy()[positive]
    limits = np.column_stack(log_limits(estimate, error, level)[1:])
    limits[error > 10 * estimate] = np.nan  # On the boundary, where Wald limits mean nothing.
    table.loc[positive, ["lower", "upper"]] = limits
    table.loc[coef.index.str.match(_UNTESTED), "p_value"] = np.nan
    return table


def estimates_block(table: pd.DataFrame, title: str, note: str = "") -> Table:
    """Rows of an `estimates_table` as a block of a summary."""
    headings = {"lower": "95% lower", "upper": "95% upper", "hazard_ratio": "hazard ratio"}
    return Table(table.dropna(axis=1, how="all"), title, note, headings=headings)


def singular_caution(visits: Visits, variance: FloatArray) -> tuple[Caution, ...]:
    """A caution if some combination of the random effects does not vary."""
    scaled = visits.z @ relative_factor(variance)
    if np.linalg.eigvalsh(scaled.T @ scaled)[0] > 1e-8 * len(scaled):
        return ()
    return (
        Caution(
            text="The covariance of the random effects is singular (a variance of 0 or a "
            "correlation of ±1), so its intervals are not reliable. Fewer random effects would "
            "fit as well."
        ),
    )
