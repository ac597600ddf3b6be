"""What every fitted model has in common."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd

from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray
from outlive.numerics.inference import normal_p_value, normal_quantile
from outlive.results.result import Result
from outlive.results.table import Caution, Table
from outlive.savable import savable

if TYPE_CHECKING:
    from outlive.data.cohort import Sample
    from outlive.data.design import Design

T = TypeVar("T")
_FEW_STRATA, _SMALL_STRATUM = 20, 10
_FEW_CLUSTERS = 20


@savable
class Fit(Result):
    """A fitted model. A fit that fails raises `ConvergenceError`, so one that exists converged."""

    ratio: ClassVar[str | None] = "hazard_ratio"
    """The name of exp(coef): hazard_ratio, time_ratio, or None where it means nothing."""

    formula: str
    coef: pd.Series
    covariance: pd.DataFrame
    sample: "Sample"
    design: "Design"
    cautions: tuple[Caution, ...] = ()

    @property
    def converged(self) -> bool:
        """Always true: see `ConvergenceError`."""
        return True

    @property
    def n(self) -> int:
        """The rows used."""
        return self.sample.n

    @property
    def se(self) -> pd.Series:
        """Standard errors by term."""
        return pd.Series(np.sqrt(self.covariance.to_numpy().diagonal()), self.coef.index, name="se")

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Coefficients by term. `lower` and `upper` bound the ratio, where there is one."""
        return wald_table(self.coef, self.se, self.ratio, level)

    def hazard_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """The covariates' effects on the hazard. `lower` and `upper` bound the ratio."""
        if self.ratio != "hazard_ratio":
            raise DataError(f"{self.title}: this kind of fit has no hazard ratios. See table().")
        return self.table(level)

    def estimates(self, level: float = 0.95) -> pd.DataFrame:
        """What a simulation study records: estimate, se, lower, upper and p_value by parameter."""
        return wald_table(self.coef, self.se, None, level).rename(columns={"coef": "estimate"})

    def coefficient_table(self, title: str, note: str = "") -> Table:
        """`table()` as a block of the summary."""
        headings = {"lower": "95% lower", "upper": "95% upper"}
        if self.ratio:
            headings[self.ratio] = self.ratio.replace("_", " ")
        return Table(self.table(), title, note, headings=headings)

    def headline(self) -> dict[str, Any]:
        return {
            "formula": self.formula,
            **self.sample.counts(),
            "converged": self.converged,
            "coef": self.coef,
            "se": self.se,
        }

    def draw_times(self, data: pd.DataFrame, rng: np.random.Generator) -> FloatArray:
        """An uncensored event time for each row, infinite if it has none; clusters are new."""
        raise DataError(f"{self.title}: this kind of fit cannot be simulated from.")

    @property
    def grouping(self) -> str | None:
        """The column whose rows belong together: the cluster or the subject."""
        return None

    @property
    def strata_are_ids(self) -> bool:
        """Whether strata are so many and small, as patients or pairs are, that labels identify."""
        count = len(self.design.strata)
        return count > _FEW_STRATA and self.n < count * _SMALL_STRATUM

    @property
    def last_time(self) -> float:
        """The time beyond which the model says nothing."""
        return np.inf

    @property
    def comparable_as(self) -> str:
        """`ol.compare` ranks fits to one sample together only if these words agree."""
        raise DataError(f"{self.title}: this kind of fit has no criterion to rank it by.")

    @property
    def rank_key(self) -> float:
        """What `ol.compare` sorts on, lowest first."""
        raise NotImplementedError

    def criteria(self, best: Self) -> dict[str, Any]:
        """This fit's row in `ol.compare`, given the fit that heads the table."""
        raise NotImplementedError


@savable
class LikelihoodFit(Fit):
    """A maximum of a likelihood. `likelihood` says which, in words: "full likelihood", say."""

    loglik: float
    n_params: int
    likelihood: str

    @property
    def aic(self) -> float:
        """Akaike's criterion."""
        return 2 * self.n_params - 2 * self.loglik

    @property
    def bic(self) -> float:
        """Schwarz's criterion, for a sample of `bic_size`."""
        return float(np.log(self.bic_size)) * self.n_params - 2 * self.loglik

    @property
    def bic_size(self) -> int:
        """The sample size that BIC counts."""
        return self.n

    def loglik_without(self, columns: Sequence[str]) -> float:
        """The maximum, on the same rows, with these entries of `coef` held at zero."""
        raise NotImplementedError

    def headline(self) -> dict[str, Any]:
        figures = {"loglik": self.loglik, "n_params": self.n_params}
        return super().headline() | figures | {"aic": self.aic, "bic": self.bic}

    def describe_likelihood(self) -> str:
        """The log-likelihood and criteria in a sentence."""
        return (
            f"Log-likelihood {self.loglik:.2f} ({self.likelihood}) with {self.n_params} "
            f"parameters; AIC {self.aic:.2f}, BIC {self.bic:.2f}."
        )

    @property
    def comparable_as(self) -> str:
        return self.likelihood

    @property
    def rank_key(self) -> float:
        return self.aic

    def criteria(self, best: Self) -> dict[str, Any]:
        return {
            "loglik": self.loglik,
            "n_params": self.n_params,
            "aic": self.aic,
            "delta_aic": self.aic - best.aic,
            "bic": self.bic,
        }


def wald_table(coef: pd.Series, se: pd.Series, ratio: str | None, level: float) -> pd.DataFrame:
    """Columns coef, se, the `ratio` if any, lower, upper and p_value."""
    estimate, error = coef.to_numpy(float), se.to_numpy(float)
    margin = normal_quantile(level) * error
    columns = {"coef": estimate, "se": error}
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        limits = {"lower": estimate - margin, "upper": estimate + margin}
        if ratio:
            limits = {name: np.exp(value) for name, value in ({ratio: estimate} | limits).items()}
        p_value = normal_p_value(estimate / error)
    return pd.DataFrame(columns | limits | {"p_value": p_value}, coef.index.rename("term"))


def few_clusters(count: int, n_coef: int) -> tuple[Caution, ...]:
    """A caution, if there are too few clusters for the robust errors of so many coefficients."""
    if count >= max(_FEW_CLUSTERS, n_coef + 1):
        return ()
    text = f"With only {count} clusters, robust standard errors tend to be too small."
    return (Caution(text=text),)


def from_rows(value: T | None, what: str) -> T:
    """A `row_level` field, or the reason why a loaded model cannot give `what`."""
    if value is None:
        raise DataError(
            f"A saved model holds no patient rows, so it cannot give {what}: fit it again."
        )
    return value
