"""Every baseline with every frailty law, ranked."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from outlive.data.read import DataSource
from outlive.errors import ConvergenceError, DataError
from outlive.families.baseline import Baseline
from outlive.families.law import FrailtyLaw
from outlive.families.registry import BASELINES, LAWS, get_law
from outlive.models.frailty.fit import SEMIPARAMETRIC, Fitter, choose_baseline
from outlive.models.frailty.problem import Problem, pose
from outlive.models.frailty.result import FrailtyFit
from outlive.numerics.parallel import Failure, attempt, parallel_map
from outlive.results.result import Result
from outlive.results.table import Block, Caution, Table
from outlive.workflow.compare import compare

Model = tuple[str, str]
"""The names of a baseline and a frailty law."""


@dataclass(frozen=True, eq=False, repr=False)
class FrailtyRanking(Result):
    """`fits` and the reasons for any `failures`, by the names of baseline and law.

    A semiparametric fit has a partial likelihood, so it is ranked only with its own kind.
    """

    fits: dict[Model, FrailtyFit]
    failures: dict[Model, str]
    further_imputations: tuple[dict[Model, FrailtyFit], ...] = ()

    @classmethod
    def averaged(cls, rankings: Sequence["FrailtyRanking"]) -> "FrailtyRanking":
        """By mean AIC over imputed tables. A model must have a fit to each."""
        failures = {model: why for one in rankings for model, why in one.failures.items()}
        first, *further = (
            {model: fit for model, fit in one.fits.items() if model not in failures}
            for one in rankings
        )
        if not first:
            raise ConvergenceError("No model has a maximum in every imputed table.")
        return cls(first, failures, tuple(further))

    @property
    def title(self) -> str:
        return "Frailty models compared"

    @property
    def best(self) -> FrailtyFit:
        """The fit at the head of `table()`."""
        return self.best_fits[0]

    @property
    def best_fits(self) -> list[FrailtyFit]:
        """That model's fit to each imputed table."""
        model = tuple(self.table().iloc[0][["baseline", "frailty"]])
        return [fits[model] for fits in (self.fits, *self.further_imputations)]

    def table(self) -> pd.DataFrame:
        """By AIC, best first: the parametric fits, or the semiparametric if there are no others."""
        return self._rankings[0].copy()

    def summary(self, most: int | None = None) -> list[Block]:
        """With `most`, a longer table shows only so many of its best models."""
        tables = [self._block(ranking, most) for ranking in self._rankings]
        failed = [
            Caution(text=f"No fit for baseline {baseline}, frailty {law}. {reason}")
            for (baseline, law), reason in self.failures.items()
        ]
        return [*tables, *failed]

    def headline(self) -> dict[str, Any]:
        return {"best": self.best.to_dict()}

    @cached_property
    def _rankings(self) -> list[pd.DataFrame]:
        """Of the parametric fits and of the semiparametric, where there are any."""
        parametric = [model for model in self.fits if model[0] != SEMIPARAMETRIC]
        partial = [model for model in self.fits if model[0] == SEMIPARAMETRIC]
        return [self._ranked(models) for models in (parametric, partial) if models]

    def _ranked(self, models: list[Model]) -> pd.DataFrame:
        by_title = {self.fits[model].title: model for model in models}
        table, *further = (
            compare({title: fits[model] for title, model in by_title.items()})
            for fits in (self.fits, *self.further_imputations)
        )
        if further:
            means = pd.concat([table, *further]).groupby(level=0, sort=False).mean()
            table = means.astype(table.dtypes).sort_values("aic", kind="stable")
            table["delta_aic"] -= table["delta_aic"].iloc[0]
        names = [by_title[title] for title in table.index]
        return pd.DataFrame(names, table.index, ["baseline", "frailty"]).join(table)

    def labelled(self, ranking: pd.DataFrame | None = None) -> pd.DataFrame:
        """`table()` with baselines and laws as readers know them."""
        table = self._rankings[0] if ranking is None else ranking
        fits = [self.fits[model] for model in zip(table["baseline"], table["frailty"])]
        return table.reset_index(drop=True).assign(
            baseline=[fit.baseline_label for fit in fits],
            frailty=[fit.law.label if fit.has_frailty else "none" for fit in fits],
        )

    def _block(self, ranking: pd.DataFrame, most: int | None) -> Table:
        title = "Ranking by AIC"
        note = "v is the frailty parameter (0 means none), and tau is Kendall's."
        if ranking["baseline"].iloc[0] == SEMIPARAMETRIC:
            title = "Semiparametric fits"
            note += " Partial likelihoods do not compare with those of parametric fits."
        if most is not None and len(ranking) > most:
            title = f"The best {most} of {len(ranking)} models"
        if self.further_imputations:
            note += " Figures are means over the imputations."
        headings = {"frailty_parameter": "v", "kendall_tau": "tau"}
        return Table(
            self.labelled(ranking)[:most], title, note, dict.fromkeys(headings, ".3f"), headings
        )


def rank_frailty(
    formula: str,
    data: DataSource,
    cluster: str | None = None,
    *,
    baselines: Sequence[str | Baseline] | None = None,
    frailties: Sequence[str] | None = None,
    entry: str | None = None,
    center: bool = True,
    subject: str | None = None,
    n_jobs: int = 1,
) -> FrailtyRanking:
    """Fit `ol.frailty` for each of `baselines` and `frailties`, and rank the fits by AIC.

    The defaults are every parametric baseline and every law. A model that has no maximum is listed
    with its reason. The other arguments are those of `ol.frailty`.
    """
    asked = dict.fromkeys(map(choose_baseline, _several(baselines, BASELINES)))
    chosen = {one if isinstance(one, str) else one.name: one for one in asked}
    if len(chosen) < len(asked):
        raise DataError("Two baselines have one name. Fit them in turn, and use ol.compare.")
    laws = {law.name: law for law in map(get_law, _several(frailties, LAWS))}
    problem = pose(formula, data, cluster=cluster, subject=subject, entry=entry, center=center)
    for law in laws.values():
        problem.require_clusters(law)
    shared = problem, list(laws.values())
    found = parallel_map(_fit_laws, chosen.values(), shared=shared, n_jobs=n_jobs, label="Fitting")
    outcomes = {(name, law): fit for name, row in zip(chosen, found) for law, fit in zip(laws, row)}
    fits = {model: fit for model, fit in outcomes.items() if not isinstance(fit, Failure)}
    failures = {model: fit.reason for model, fit in outcomes.items() if isinstance(fit, Failure)}
    if not fits:
        # Fitting the first again raises its own kind of error.
        Fitter(problem, next(iter(chosen.values()))).fit(shared[1][0])
        raise ConvergenceError(next(iter(failures.values())))
    return FrailtyRanking(fits, failures)


def _several(given: Any, default: dict[str, Any]) -> list[Any]:
    if given is not None and not isinstance(given, Baseline) and not len(given):
        raise DataError("Give at least one baseline and one frailty law.")
    return [given] if isinstance(given, str | Baseline) else list(given or default)


def _fit_laws(
    shared: tuple[Problem, list[FrailtyLaw]], baseline: str | Baseline
) -> list[FrailtyFit | Failure]:
    problem, laws = shared
    fitter = Fitter(problem, baseline)
    return [attempt(Fitter.fit)(fitter, law) for law in laws]
