"""One answer from the fits to several imputed tables."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, wraps
from itertools import chain, takewhile
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray
from outlive.numerics.inference import normal_quantile
from outlive.numerics.rubin import Rubin, pool_limits
from outlive.results.curves import Curves
from outlive.results.fit import Fit, wald_table
from outlive.results.table import Block, Caution, Table
from outlive.savable import savable
from outlive.workflow.poolable import poolable

_LIMITS = ["estimate", "lower", "upper"]
_SAME_IN_EVERY_FIT = (
    *("causes", "classes", "cluster", "effect_parts", "family", "frailty", "layout"),
    *("n_clusters", "periods", "robust"),
)
_BOUNDS = {"survival_curves": (0, 1), "risk_curves": (0, 1), "marker_curves": (-np.inf, np.inf)}
"""The range of a method's predictions. Any other gives times or hazards, which are positive."""
_AVERAGED = (
    "frailty_parameter",
    "kendall_tau",
    "frailties",
    "class_probabilities",
    "scale",
    "baseline_parameters",
)
_TOO_NOISY = 0.2
"""More imputations are advised if another seed would move an estimate by this much of its SE."""


@savable
class PooledFit(Fit):
    """Fits to imputed tables, combined by Rubin's rules.

    It has every prediction method that `fits` have: `predict_survival`, `survival_curves` and so
    on. Predictions are averaged, and their intervals are widened by the spread between the fits.
    """

    fits: tuple[Fit, ...]

    @property
    def title(self) -> str:
        return f"{self.fits[0].title}, pooled over {self.m} imputations"

    @property
    def m(self) -> int:
        """The number of imputations."""
        return len(self.fits)

    @property
    def ratio(self) -> str | None:  # type: ignore[override]
        """As in each fit."""
        return self.fits[0].ratio

    @property
    def grouping(self) -> str | None:
        return self.fits[0].grouping

    @property
    def last_time(self) -> float:
        return self.fits[0].last_time

    @property
    def df(self) -> pd.Series:
        """Barnard and Rubin's degrees of freedom, by term."""
        return pd.Series(rubin_of(self.fits).df, self.coef.index, name="df")

    @property
    def fmi(self) -> pd.Series:
        """The fraction of missing information, by term."""
        return pd.Series(rubin_of(self.fits).missing_information, self.coef.index, name="fmi")

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """The columns of each fit's table, from Student's t, and `df` and `fmi`."""
        table = _pooled_table(rubin_of(self.fits), self.coef.index, self.ratio, level)
        if not self.ratio and "p_value" in (own := self.fits[0].table(level)):
            # A variance has no p-value, and an interval that stays positive.
            untested = own["p_value"].isna().reindex(table.index, fill_value=False)
            table.loc[untested, "p_value"] = np.nan
            terms = table.index[untested & (own["lower"].reindex(table.index) >= 0)]
            each = (np.array([f.coef[terms], *_ends(f.table(level), terms)]) for f in self.fits)
            table.loc[terms, ["lower", "upper"]] = np.column_stack(pool_limits(each, level)[1:])
        return table.assign(df=self.df, fmi=self.fmi)

    def estimates(self, level: float = 0.95) -> pd.DataFrame:
        table = _pooled_table(rubin_of(self.fits), self.coef.index, None, level)
        return table.rename(columns={"coef": "estimate"})

    def hazard_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """The fits' own, pooled on the log scale."""
        return self._ratios("hazard_ratios", level)

    def _ratios(self, method: str, level: float = 0.95) -> pd.DataFrame:
        tables = [getattr(fit, method)() for fit in self.fits]
        rubin = _rubin_by_row(tables, "coef", rubin_of(self.fits).complete_df)
        return _pooled_table(rubin, tables[0].index, method.removesuffix("s"), level)

    def joint_test(self, columns: Sequence[str]) -> tuple[float, float, float]:
        """The F test that these entries of `coef` are all zero: F, its second df, and p."""
        return rubin_of(self.fits).joint_test([list(self.coef.index).index(c) for c in columns])

    def frailty_interval(self, level: float = 0.95) -> tuple[float, float]:
        """The fits' profile intervals for the frailty parameter, pooled."""
        fits: Any = self.fits
        if not getattr(fits[0], "has_frailty", False):
            raise DataError(f"{self.title}: this fit has no frailty.")
        each = (np.array([fit.frailty_parameter, *fit.frailty_interval(level)]) for fit in fits)
        _, lower, upper = pool_limits(each, level)
        return float(lower), float(upper)

    def headline(self) -> dict[str, Any]:
        figures = {"imputations": self.m, "df": self.df, "fmi": self.fmi}
        if getattr(self.fits[0], "has_frailty", False):
            figures["frailty_parameter"] = self.frailty_parameter
            figures["frailty_interval"] = self.frailty_interval()
            figures["kendall_tau"] = self.kendall_tau
        return super().headline() | figures

    def summary(self) -> list[Block]:
        frail = getattr(self.fits[0], "has_frailty", False)
        title = f"{self.ratio.replace('_', ' ')}s" if self.ratio else "estimates"
        effects = self.coefficient_table(
            f"Pooled {'within-cluster ' * frail}{title}",
            "Rubin's rules, with small-sample degrees of freedom. FMI is the fraction of the "
            "information about a term that the missing values cost.",
        )
        shown: dict[str, Any] = {
            "formats": {"df": ".0f", "fmi": ".0%"},
            "headings": {**effects.headings, "fmi": "FMI"},
        }
        own = self.fits[0].summary()
        others = _pooled_parameters(self.fits) if _parameter_tables(own) else []
        # An intercept stands with the scale, and has no ratio.
        elsewhere = [name for table in others for name in table.frame.index]
        shown["frame"] = effects.frame.drop(elsewhere if self.ratio else [], errors="ignore")
        return [
            *takewhile(lambda block: isinstance(block, str), own),  # The formula and the rows used.
            *self.cautions,
            *([replace(effects, **shown)] if len(shown["frame"]) else []),
            *self._hazard_ratio_blocks(),
            *others,
            *([self._frailty_table()] if frail else []),
        ]

    def __getattr__(self, name: str) -> Any:
        if name in _SAME_IN_EVERY_FIT:
            return getattr(self.fits[0], name)
        if name in _AVERAGED:
            return sum(getattr(fit, name) for fit in self.fits) / self.m
        if name == "time_ratios" and hasattr(self.fits[0], name):
            return partial(self._ratios, name)
        if name.partition("_")[0] == "predict" or name.endswith("_curves"):
            return self._pooled_method(name)
        raise AttributeError(f"A pooled fit has no '{name}'. Each imputation's fit is in .fits.")

    def _pooled_method(self, name: str) -> Callable[..., Any]:
        @wraps(getattr(self.fits[0], name))
        def method(*arguments: Any, **options: Any) -> Any:
            each = (getattr(fit, name)(*arguments, **options) for fit in self.fits)
            return _pool_predictions(each, self.m, name, options.get("level", 0.95))

        return method

    def _hazard_ratio_blocks(self) -> list[Block]:
        """A joint model's main table is not one of ratios."""
        if self.ratio or not self.sample.n_events:
            return []
        table = self.coefficient_table("Pooled hazard ratios", "Limits are for the ratio.")
        headings = {**table.headings, "hazard_ratio": "hazard ratio"}
        ratios = self.hazard_ratios()
        return [replace(table, frame=ratios, headings=headings)] if len(ratios) else []

    def _frailty_table(self) -> Table:
        first: Any = self.fits[0]
        row = [self.frailty_parameter, *self.frailty_interval()]
        frame = pd.DataFrame([row], pd.Index([first.law.parameter], name="parameter"), _LIMITS)
        note = (
            "The mean of the fits, with their profile intervals widened by the spread between "
            f"them. Kendall's tau is {self.kendall_tau:.3f}."
        )
        return Table(frame, "Frailty", note, headings={"lower": "95% lower", "upper": "95% upper"})


def pool(fits: Iterable[Fit]) -> Fit:
    """Combine the fits of one model to the tables from `ol.impute`.

    Likelihood fits give a `PooledFit`, by Rubin's rules. Bayesian fits give a fit of their own
    kind, whose posterior is the mixture of theirs. Latent classes take the first fit's numbers.
    """
    each = poolable(fits)
    first, *others = each
    cautions = _shared_cautions(each)
    if hasattr(first, "mixed_with"):
        mixed = first.mixed_with(others)
        note = Caution(text=f"The posterior is a mixture over {len(each)} imputed tables.")
        return replace(mixed, cautions=(note, *cautions))
    rubin, terms = rubin_of(each), first.coef.index
    return PooledFit(
        formula=first.formula,
        coef=pd.Series(rubin.mean, terms, name=first.coef.name),
        covariance=pd.DataFrame(rubin.total, terms, terms),
        sample=first.sample,
        design=first.design,
        cautions=(*cautions, *_too_few(rubin, terms)),
        fits=tuple(each),
    )


def combined(fits: Sequence[Fit]) -> Fit:
    """The pool of the fits to several imputed tables, or the fit to the only table."""
    return pool(fits) if len(fits) > 1 else fits[0]


def rubin_of(fits: Sequence[Fit]) -> Rubin:
    """The fits' coefficients, ready for pooling."""
    first = fits[0]
    # A survival model learns from its events; a mixed model has none.
    complete_df = max((first.sample.n_events or first.n) - len(first.coef), 1)
    within = np.mean([fit.covariance.to_numpy() for fit in fits], axis=0)
    return Rubin(np.array([fit.coef.to_numpy() for fit in fits]), within, complete_df)


def _rubin_by_row(tables: Sequence[pd.DataFrame], column: str, complete_df: float) -> Rubin:
    """The rows of each fit's table, which has a column `se`, ready for pooling one by one."""
    variances = np.mean([table["se"].to_numpy(float) ** 2 for table in tables], axis=0)
    return Rubin(
        np.array([table[column] for table in tables], float), np.diag(variances), complete_df
    )


def student_table(
    coef: FloatArray, se: FloatArray, df: FloatArray, ratio: str | None, level: float
) -> pd.DataFrame:
    """As `wald_table`, but from Student's t."""
    # Student's limits are the normal ones of a wider error.
    widening = 1 / normal_quantile(level) * stdtrit(df, (1 + level) / 2)
    table = wald_table(pd.Series(coef), pd.Series(se * widening), ratio, level)
    with np.errstate(all="ignore"):
        return table.assign(se=se, p_value=2 * stdtr(df, -np.abs(coef / se)))


def _pooled_table(rubin: Rubin, terms: pd.Index, ratio: str | None, level: float) -> pd.DataFrame:
    table = student_table(rubin.mean, np.sqrt(rubin.total.diagonal()), rubin.df, ratio, level)
    return table.set_axis(terms.rename("term"))


def _parameter_tables(summary: list[Block]) -> list[Table]:
    """Those that give estimates and errors alone: a baseline's parameters, or a scale."""
    tables = (block for block in summary if isinstance(block, Table))
    return [table for table in tables if list(table.frame) == ["estimate", "se"]]


def _pooled_parameters(fits: Sequence[Fit]) -> list[Table]:
    pooled = []
    for tables in zip(*(_parameter_tables(fit.summary()) for fit in fits)):
        with np.errstate(invalid="ignore"):  # A parameter on a boundary may be infinite.
            rubin = _rubin_by_row([table.frame for table in tables], "estimate", np.inf)
            frame = tables[0].frame.assign(estimate=rubin.mean, se=np.sqrt(rubin.total.diagonal()))
        pooled.append(replace(tables[0], frame=frame))
    return pooled


def _shared_cautions(fits: Sequence[Fit]) -> list[Caution]:
    """Every fit's, but of those that differ only in their figures, the first."""
    found: dict[str, Caution] = {}
    for caution in chain.from_iterable(fit.cautions for fit in fits):
        found.setdefault(re.sub(r"(?<!\S)[-−(]?\d[\d.,e%-]*", "#", caution.text), caution)
    return list(found.values())


def _too_few(rubin: Rubin, terms: pd.Index) -> list[Caution]:
    noise = np.sqrt(np.nan_to_num(rubin.share) / (rubin.m + 1))
    if not (noise > _TOO_NOISY).any():
        return []
    text = (
        f"With {rubin.m} imputations, another seed would move the estimate for "
        f"{terms[noise.argmax()]} by about {noise.max():.0%} of its standard error. Use "
        f"{max(20, 10 * int(np.ceil(10 * np.nanmax(rubin.share))))} or more for a final result."
    )
    return [Caution(text=text)]


def _ends(table: pd.DataFrame, terms: pd.Index) -> FloatArray:
    return table.loc[terms, ["lower", "upper"]].to_numpy().T


def _pool_predictions(each: Iterator[Any], m: int, method: str, level: float) -> Any:
    first = next(each)
    every = chain([first], each)
    if isinstance(first, Curves):
        bounds = _BOUNDS.get(method, (0, np.inf))
        arrays = (np.array([one.estimate, one.lower, one.upper]) for one in every)
        estimate, lower, upper = (
            _like(first.estimate, values) for values in pool_limits(arrays, first.level, *bounds)
        )
        return replace(first, estimate=estimate, lower=lower, upper=upper)
    if list(getattr(first, "columns", [])) == _LIMITS:
        pooled = pool_limits((one.to_numpy().T for one in every), level)
        return _like(first, np.column_stack(pooled))
    return _like(first, sum(one.to_numpy() for one in every) / m)


def _like(model: Any, values: Any) -> Any:
    """These values, under the labels of a Series or DataFrame."""
    result = model.astype(float).copy()
    result.iloc[:] = values
    return result
