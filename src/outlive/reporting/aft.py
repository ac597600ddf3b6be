"""The page of an accelerated failure time model."""

from functools import partial

from outlive.models.aft.result import AftFit
from outlive.plot.aft import aft_residuals
from outlive.reporting.document import Document, Figure, Item, Section
from outlive.reporting.general import forest_figures
from outlive.results.table import Table


def page(fit: AftFit, include_ids: bool = False) -> Document:
    """Time ratios and, where the rows are at hand and the times exact, a check of the family."""
    *tables, likelihood = [b for b in fit.summary()[1:] if isinstance(b, Table | str)]
    check: list[Item] = [likelihood]
    if fit.search is not None and not fit.search.likelihood.times.bracketed.any():
        note = "If the family fits, the residuals' curve follows the dashed one."
        check.append(Figure("Check of the family", partial(aft_residuals, fit), note))
    errors = "robust (sandwich) errors" if fit.robust else "the observed information"
    sections = [
        Section("Data", [fit.sample.describe(), *fit.cautions]),
        Section("Model", [*tables, *forest_figures(fit, "Time ratios")]),
        Section("Fit", check),
    ]
    methods = (
        f"{fit.title}: parameters were estimated by maximum likelihood. Effects are given as time "
        f"ratios, with 95% Wald intervals from {errors}."
    )
    return Document(fit.title, sections, subtitle=fit.formula, methods=methods)
