"""The Bayesian study: each family with and without a frailty, ranked, and the best examined."""

import re
from dataclasses import replace
from typing import Any

import pandas as pd
from pydantic import Field

from outlive.data.cohort import Cohort, prepare
from outlive.errors import ConvergenceError, DataError
from outlive.evaluation.describe import describe
from outlive.families.log_time import AFT_FAMILIES
from outlive.families.registry import choose
from outlive.models.bayes.effects import EFFECTS
from outlive.models.bayes.fit import fit_cohort, require_supported
from outlive.models.bayes.priors import GammaPrior, PCPrior, Priors, SpreadPrior
from outlive.models.bayes.result import BayesFit
from outlive.models.bayes.wording import FAMILY_LABELS, model_name
from outlive.numerics.parallel import Failure, attempt, parallel_map
from outlive.reporting import bayes as pages
from outlive.reporting.document import Document, Section
from outlive.results.table import Block, Caution
from outlive.studies import exploration
from outlive.studies.base import Several, Study
from outlive.studies.findings import Findings
from outlive.studies.missing import MissingValues
from outlive.workflow.compare import compare
from outlive.workflow.pool import combined

_PRIOR = re.compile(r"\s*(gamma|pc)\s*\(([^,]+),([^,]+)\)\s*", re.IGNORECASE)


class BayesStudy(Study):
    """The settings of `ol.bayes_aft`, with lists of families and frailties, and priors as text."""

    formula: str
    cluster: str | None = None
    family: Several[str] | None = None
    frailty: Several[str] | None = None
    coef_variance: float | dict[str, float] | None = None
    coef_mean: float | dict[str, float] = 0.0
    precision_prior: str = "gamma(1, 0.001)"
    frailty_prior: str = "pc(1, 0.01)"
    screen: bool = False
    screen_p: float = Field(0.05, gt=0, lt=1)

    def analyse(self, frame: pd.DataFrame) -> Findings:
        models, priors = self._models(), self._priors()
        missing = self.missing_values(self.formula, frame, cluster=self.cluster)
        cohorts = [prepare(self.formula, table, cluster=self.cluster) for table in missing.frames]
        first, screening = cohorts[0], None
        require_supported(first, priors)
        if self.screen:
            screening = exploration.screen(first, [one.frame for one in cohorts], self.screen_p)
            cohorts = [self._screened(screening.formula, one) for one in cohorts]
            priors = priors.for_terms(cohorts[0].design.terms)
        fits, failures = self._fit_all(models, cohorts, priors)
        ranking = compare(fits)
        ranked = [fits[name] for name in ranking.index]
        best, several = ranked[0], len(models) > 1
        compared = [*(pages.ranking_blocks(ranking) if len(fits) > 1 else []), *failures]
        screened = screening.blocks() if screening else []
        figures = [pages.ranking_figure(ranking)] if len(fits) > 1 else []
        data, *looks = self._first_look(first, missing, len(best.coef) - 1)
        sections = [
            data,
            Section("Screening", screened),
            Section("Model comparison", [*compared, *figures]),
            *pages.model_sections(best, f"The {ranking.index[0]}"),
            pages.posterior_section(best, self.include_ids),
            *_frailty_section(ranked),
            pages.checks_section(best, _by_family(ranked), self.seed),
            *looks,
        ]
        lead = f"{pages.ranking_lead(ranking)} " if len(fits) > 1 else ""
        methods = [pages.methods(ranked), missing.methods()]
        if screening:
            methods.append(f"Terms were kept if p < {self.screen_p:g} in a Cox model alone.")
        document = Document(
            "Bayesian accelerated failure time models" if several else best.title,
            sections,
            self.formula,
            lead + pages.lead(best),
            " ".join(filter(None, methods)),
        )
        printed = [*screened, *compared, best.title, *best.summary()]
        extra = {"ranking": ranking.assign(**_settings_of(ranked)).reset_index()}
        return Findings(document, best, printed if several or screening else (), extra)

    def _models(self) -> list[tuple[str, str]]:
        families = [choose("family", name, AFT_FAMILIES) for name in self.family or AFT_FAMILIES]
        usual = ["none", "gamma"] if self.cluster else ["none"]
        frailties = [choose("frailty", name, EFFECTS) for name in self.frailty or usual]
        if not self.cluster and set(frailties) != {"none"}:
            raise DataError("A frailty needs --cluster, the column whose rows share it.")
        return list(dict.fromkeys((one, other) for one in families for other in frailties))

    def _priors(self) -> Priors:
        return Priors(
            coef_variance=self.coef_variance,
            coef_mean=self.coef_mean,
            precision=_spread_prior("precision_prior", self.precision_prior),
            frailty=_spread_prior("frailty_prior", self.frailty_prior),
        )

    def _screened(self, formula: str, cohort: Cohort) -> Cohort:
        """The smaller model keeps the rows, and the count of those dropped, of the full one."""
        return replace(prepare(formula, cohort.frame, cluster=self.cluster), sample=cohort.sample)

    def _fit_all(
        self, models: list[tuple[str, str]], cohorts: list[Cohort], priors: Priors
    ) -> tuple[dict[str, BayesFit], list[Block]]:
        """Each model by name, mixed over the imputed tables; and a caution for any that failed."""
        plan = [(*model, k) for model in models for k in range(len(cohorts))]
        outcomes = parallel_map(
            attempt(_fit), plan, shared=(cohorts, priors), n_jobs=self.jobs, label="Fitting"
        )
        fits: dict[str, Any] = {}
        reasons = {}
        for place, model in enumerate(models):
            own = outcomes[place * len(cohorts) : (place + 1) * len(cohorts)]
            done = [one for one in own if isinstance(one, BayesFit)]
            if failed := [one.reason for one in own if isinstance(one, Failure)]:
                reasons[model_name(*model)] = failed[0]
            else:
                fits[model_name(*model)] = combined(done)
        if not fits:
            raise ConvergenceError(next(iter(reasons.values())))
        return fits, [
            Caution(text=f"The {name} is left out. {why}") for name, why in reasons.items()
        ]

    def _first_look(self, cohort: Cohort, missing: MissingValues, n_params: int) -> list[Section]:
        table_one = describe(self.formula, missing.frame.iloc[cohort.rows]).summary()
        clusters = f" {cohort.cluster.size:,} clusters by {self.cluster}." if cohort.cluster else ""
        data = [cohort.sample.describe() + clusters, *missing.blocks(n_params), *table_one]
        looks = [
            Section("Proportional hazards", exploration.proportionality(cohort)),
            exploration.curves_by_covariate(cohort),
        ]
        if missing.imputed:
            looks = [replace(one, title=f"{one.title}, first imputation") for one in looks]
        return [Section("Data", data), *looks]


def _fit(shared: tuple[list[Cohort], Priors], model: tuple[str, str, int]) -> BayesFit:
    (cohorts, priors), (family, frailty, table) = shared, model
    return fit_cohort(cohorts[table], family, frailty, priors)


def _spread_prior(setting: str, text: str) -> SpreadPrior:
    match = _PRIOR.fullmatch(text)
    try:
        kind, *numbers = match.groups() if match else ()
        first, second = map(float, numbers)
    except ValueError:
        raise DataError(
            f"{setting} is {text!r}: write gamma(SHAPE, RATE) for the precision, or pc(U, P) for "
            "P(sd > U) = P."
        ) from None
    return GammaPrior(first, second) if kind.lower() == "gamma" else PCPrior(first, second)


def _by_family(ranked: list[BayesFit]) -> dict[str, BayesFit]:
    """The best fit of each family, under its name."""
    best = {fit.family: fit for fit in reversed(ranked)}
    chosen = [best[family] for family in FAMILY_LABELS if family in best]
    return {fit.title.removeprefix("Bayesian "): fit for fit in chosen}


def _frailty_section(ranked: list[BayesFit]) -> list[Section]:
    """If the best model has no frailty, readers still want to see what the data say of one."""
    with_frailty = [fit for fit in ranked if fit.has_frailty]
    return [pages.frailty_section(fit) for fit in with_frailty[:1] if fit is not ranked[0]]


def _settings_of(fits: list[BayesFit]) -> dict[str, list[str]]:
    return {"family": [fit.family for fit in fits], "frailty": [fit.frailty for fit in fits]}
