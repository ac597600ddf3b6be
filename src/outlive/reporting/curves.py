"""The pages of Kaplan-Meier, Nelson-Aalen and Aalen-Johansen estimates."""

from functools import partial
from typing import Any

from outlive.evaluation.step_curves import StepCurves
from outlive.plot.estimated import curves_size, kaplan_meier
from outlive.reporting.document import Document, Figure, Section
from outlive.results.table import Table


def page(result: StepCurves, include_ids: bool = False, **options: Any) -> Document:
    """`options` are those of `ol.plot.kaplan_meier`."""
    data = Section("Data", [block for block in result.summary() if not isinstance(block, Table)])
    name = result.title.partition(":")[0]
    return Document(name, [data, curves_section(result, **options)], subtitle=result.formula)


def curves_section(result: StepCurves, **options: Any) -> Section:
    """The figures and tables. Groups with competing causes get a figure for each cause."""
    causes = dict.fromkeys(cause for _, cause in getattr(result, "keys", ()))
    parts = {result.label: options}
    if causes and len(result.groups) > 1 and "cause" not in options:
        parts = {f"{result.label} of cause {c}": options | {"cause": c} for c in causes}
    note = f"Ticks mark censored times. Any bands are pointwise {result.level * 100:g}% intervals."
    figures = [
        Figure(title, partial(kaplan_meier, result, **own), note, curves_size(result))
        for title, own in parts.items()
    ]
    tables = [block for block in result.summary() if isinstance(block, Table)]
    return Section(result.label, [*figures, *tables])
