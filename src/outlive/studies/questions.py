"""Follow-up questions that any study can put to its model: tests of terms, and contrasts."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, field_validator

from outlive.errors import DataError
from outlive.reporting.document import Figure, Item, Section
from outlive.results.fit import Fit
from outlive.studies.findings import Findings

if TYPE_CHECKING:
    from outlive.workflow.contrast import Contrast

Value = bool | float | str


class Comparison(BaseModel):
    """The arguments of `ol.contrast`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    profile: dict[str, Value | list[Value]]
    reference: dict[str, Value]


class Questions(BaseModel):
    """`effect` names covariates to trace over their range, with the others at typical values."""

    anova: bool = False
    effect: tuple[str, ...] = ()
    contrast: tuple[Comparison, ...] = Field((), max_length=100)

    @field_validator("effect", "contrast", mode="before")
    @classmethod
    def _one_may_stand_alone(cls, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else [value]

    def answered(self, findings: Findings, frame: pd.DataFrame) -> Findings:
        """The findings with a further section, if anything was asked."""
        if not (self.anova or self.effect or self.contrast):
            return findings
        from outlive.reporting.contrasts import figures
        from outlive.workflow.anova import TITLE, anova
        from outlive.workflow.contrast import contrast

        fit = findings.result
        if not isinstance(fit, Fit):
            raise DataError("anova, effect and contrast are for studies that fit a model.")
        tested = any(table.title == TITLE for table in findings.document.tables)
        items: list[Item] = [*anova(fit).summary()[1:]] if self.anova and not tested else []
        contrasts = [contrast(fit, one.profile, one.reference) for one in self.contrast]
        for found in contrasts + [_effect(fit, name, frame) for name in self.effect]:
            items += [*found.summary()[1:], *figures(found)]
        sections = [*findings.document.sections, Section("Tests and contrasts", items)]
        printed = [*findings.summary(), *(item for item in items if not isinstance(item, Figure))]
        return replace(
            findings, document=replace(findings.document, sections=sections), printed=printed
        )


def _effect(fit: Fit, name: str, frame: pd.DataFrame) -> "Contrast":
    """A measurement over its central 95%, against its median; a factor against its commonest."""
    from outlive.data.columns import find_column, holds_numbers, quoted, to_numbers
    from outlive.data.expression import parse
    from outlive.data.functions import FACTOR_FUNCTIONS
    from outlive.evaluation.step_curves import round_times
    from outlive.workflow.contrast import contrast
    from outlive.workflow.effects import members, parts_of

    designs = [part.design for part in parts_of(members(fit)[0]).values()]
    reads = [[parse(one.expression).variables for one in design.covariates] for design in designs]
    if name not in (known := {v: None for design in reads for names in design for v in names}):
        raise DataError(f"effect is '{name}', but the model's covariates are {quoted(known, 30)}.")
    factors = {
        v
        for design, own in zip(designs, reads)
        for one, names in zip(design.covariates, own)
        for v in names
        if one.levels and parse(one.expression).function in (None, *FACTOR_FUNCTIONS)
    }
    products = [
        {v for k, _ in pairs for v in own[k]}
        for design, own in zip(designs, reads)
        for pairs in design.products
    ]
    involved = [v for v in known if any({v, name} <= product for product in products)]
    rows = frame[[find_column(frame, v).name for v in known if v in involved or v in frame]]
    rows = rows if hasattr(fit, "fits") or rows.dropna().empty else rows.dropna()

    def values_of(variable: str) -> tuple[list[Any], Any]:
        column = find_column(rows, variable).dropna()
        if variable in factors or not holds_numbers(column) or column.nunique() <= 2:
            usual = column.mode().iloc[0]
            return [level for level in column.sort_values().unique() if level != usual], usual
        least, low, median, high, most = np.quantile(to_numbers(column), [0, 0.025, 0.5, 0.975, 1])
        low, high = (low, high) if low < high else (least, most)
        step = np.diff(round_times(high - low)[:2]).item() / 10
        grid = step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)
        return list(grid), float(np.round(median, 1 - int(np.floor(np.log10(step)))))

    return contrast(fit, {name: values_of(name)[0]}, {v: values_of(v)[1] for v in involved})
