"""The page of a contrast."""

from functools import partial

from outlive.plot.contrasts import MOST_ROWS, contrast
from outlive.plot.intervals import rows_size
from outlive.reporting.document import Document, Figure, Section
from outlive.workflow.contrast import Contrast


def page(result: Contrast, include_ids: bool = False) -> Document:
    """The tables and their figures."""
    return Document(result.title, [Section("Results", [*result.summary(), *figures(result)])])


def figures(result: Contrast) -> list[Figure]:
    """One for each part of the model; none for a single profile, which its table shows."""
    n, along = len(result.profiles), result.along
    if along is None and not 1 < n <= MOST_ROWS:
        return []
    title, size = (f"Effect of {along}", None) if along else (result.title, rows_size(n))
    note = f"With pointwise {result.level * 100:g}% intervals. {result.note}".strip()
    return [
        Figure(
            f"{title} ({part})" if part else title, partial(contrast, result, part=part), note, size
        )
        for part, table in result.effects.items()
        if table["coef"].notna().any()
    ]
