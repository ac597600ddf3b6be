"""A Cox model with its checks; on request by stepwise selection, by period or by cause."""

from dataclasses import replace
from typing import Any, Literal, Self

import pandas as pd
from pydantic import model_validator

from outlive.errors import DataError
from outlive.evaluation.describe import describe
from outlive.models.cox.fit import cox
from outlive.models.cox.partial import PartialFit
from outlive.models.cox.search import Criterion, Direction
from outlive.models.cox.stepwise import stepwise
from outlive.reporting import cox as page
from outlive.reporting.document import Document, Figure, Item, Section
from outlive.results.fit import Fit
from outlive.results.table import Block, Caution, Table
from outlive.studies.base import Several, Study
from outlive.studies.findings import Findings
from outlive.studies.missing import FEWEST_EVENTS_PER_PARAMETER
from outlive.workflow.anova import anova
from outlive.workflow.pool import combined


class CoxStudy(Study):
    """With `periods` and a single cause, the model by period is the one that is saved."""

    formula: str
    ties: Literal["efron", "breslow"] = "efron"
    weights: str | None = None
    cluster: str | None = None
    robust: bool | None = None
    causes: Several[str] | None = None
    periods: Several[float] = ()
    varying: Several[str] | None = None
    stepwise: Direction | None = None
    criterion: Criterion | None = None
    include: Several[str] = ()
    ph_transform: Literal["km", "rank", "identity", "log"] = "km"
    allow_infinite: bool = False

    @model_validator(mode="after")
    def _settings_go_together(self) -> Self:
        if self.varying and not self.periods:
            raise DataError("--varying needs --periods, the times at which effects may change.")
        if (self.include or self.criterion) and not self.stepwise:
            raise DataError("--include and --criterion need --stepwise.")
        for name in ("cluster", "robust", "causes", "impute") if self.stepwise else ():
            if getattr(self, name):
                raise DataError(
                    f"--stepwise compares the likelihoods of one table's independent rows, so it "
                    f"cannot go with --{name}."
                )
        return self

    def analyse(self, frame: pd.DataFrame) -> Findings:
        missing = self.missing_values(
            self.formula,
            frame,
            cluster=self.cluster,
            causes=self.causes,
            keep=[self.weights] if self.weights else [],
        )
        fits = missing.fits(self._fit)
        first, fit = fits[0], combined(fits)
        periods = self._by_period(fits)
        by_period = [combined(each) for each in periods]
        data = [first.sample.describe(), *missing.blocks(first.n_params), *_rare_causes(first)]
        table_one = describe(self.formula, frame.loc[~missing.dropped], causes=self.causes)
        effects = page.effects_section(fit, more=_term_tests(fit))
        changes = [_period_items(one, each[0].cause) for one, each in zip(by_period, periods)]
        checks = page.checks_section(first, self.include_ids, self.ph_transform)
        predictions = page.prediction_section(first)
        if missing.imputed:
            note = "From the first imputed table."
            checks, predictions = (
                Section(s.title, [note, *s.items]) for s in (checks, predictions)
            )
        changing = Section("Hazard ratios by period", [item for one in changes for item in one])
        methods = [page.methods(first, self.ph_transform), missing.methods()]
        methods += [page.periods_method(each[0]) for each in periods[:1]]
        methods += [f"Rows were weighted by {self.weights}."] if self.weights else []
        document = Document(
            fit.title,
            [
                Section("Data", [*data, *table_one.summary()]),
                effects,
                predictions,
                checks,
                changing,
            ],
            subtitle=self.formula,
            lead=page.lead(fit),
            methods=" ".join(filter(None, methods)),
        )
        shown = [*fit.summary()[:1], *effects.items, *checks.items, *changing.items]
        printed: list[Block] = [item for item in shown if not isinstance(item, Figure)]
        result = by_period[0] if by_period and not self.causes else fit
        return Findings(document, result, printed)

    def _fit(self, table: pd.DataFrame) -> PartialFit:
        options: dict[str, Any] = {"ties": self.ties, "weights": self.weights}
        if self.stepwise:
            options |= {"criterion": self.criterion or "aic", "include": self.include}
            return stepwise(self.formula, table, direction=self.stepwise, **options)
        options |= self.model_dump(include={"cluster", "robust", "causes", "allow_infinite"})
        return cox(self.formula, table, **options)

    def _by_period(self, fits: list[PartialFit]) -> list[list[Any]]:
        """For each cause, the fit by period to each table."""
        by_cause = zip(*map(page.parts_of, fits)) if self.periods else ()
        return [[one.by_period(self.periods, self.varying) for one in each] for each in by_cause]


def _rare_causes(fit: PartialFit) -> list[Caution]:
    """Each cause's coefficients rest on that cause's events alone."""
    return [
        Caution(
            text=f"Cause {one.cause} has only {one.sample.n_events / one.n_params:.1f} events per "
            "parameter, so its effects tend to be overstated."
        )
        for one in page.parts_of(fit)
        if one.cause and one.sample.n_events < FEWEST_EVENTS_PER_PARAMETER * one.n_params
    ]


def _period_items(fit: Fit, cause: str | None) -> list[Item]:
    """A pooled table does not say by itself which cause it is for."""
    title = "Hazard ratios by period" + (f", cause {cause}" if cause else "")
    return [
        replace(item, title=title) if isinstance(item, Table) and "fmi" in item.frame else item
        for item in page.effects_section(fit, title).items
    ]


def _term_tests(fit: Fit) -> list[Item]:
    """They add to the coefficients' tests only where a term has several, or an interaction."""
    terms = fit.design.terms
    if all(len(columns) == 1 and ":" not in term for term, columns in terms.items()):
        return []
    return [block for block in anova(fit).summary() if not isinstance(block, str)]
