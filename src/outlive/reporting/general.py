"""The page of a result that has none of its own, and parts that most pages share."""

from outlive.plot.intervals import effects, forest, rows_size
from outlive.reporting.document import Document, Figure, Section
from outlive.results.fit import Fit
from outlive.results.result import Result


def page(result: Result, include_ids: bool = False) -> Document:
    """The summary, and a forest plot if there are effects."""
    figures = forest_figures(result) if isinstance(result, Fit) else []
    return Document(result.title, [Section("Results", [*result.summary(), *figures])])


def forest_figures(fit: Fit, title: str = "Effects", note: str = "") -> list[Figure]:
    """A forest plot of the right height, or nothing for a model without covariates."""
    table = effects(fit)
    note = note or "Squares are estimates, and lines are 95% intervals."
    drawn = Figure(title, lambda ax: forest(table, ax), note, rows_size(len(table)))
    return [drawn] if len(table) else []
