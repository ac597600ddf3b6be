"""The page of a result that has none of its own, and parts that most pages share."""

from collections.abc import Callable, Sequence
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from outlive.plot.intervals import effects, forest, rows_size
from outlive.plot.style import SIZE
from outlive.reporting.document import Document, Figure, Section
from outlive.results.fit import Fit
from outlive.results.result import Result

Draw = Callable[[Axes], object]


def page(result: Result, include_ids: bool = False) -> Document:
    """The summary, and a forest plot if there are effects."""
    figures = forest_figures(result) if isinstance(result, Fit) else []
    return Document(result.title, [Section("Results", [*result.summary(), *figures])])


def forest_figures(fit: Fit, title: str = "Effects") -> list[Figure]:
    """A forest plot of the right height, or nothing for a model without covariates."""
    table = without_splines(effects(fit), fit)
    note = "Squares are estimates, and lines are 95% intervals."
    drawn = Figure(title, partial(forest, table), note, rows_size(len(table)))
    return [drawn] if len(table) else []


def without_splines(table: pd.DataFrame, fit: Fit) -> pd.DataFrame:
    """A table by term, less the coefficients of splines, which mean nothing one by one."""
    splines = [f"{one.name}[" for one in fit.design.covariates if one.width]
    return table.loc[[not any(spline in term for spline in splines) for term in table.index]]


def panels(
    title: str, draws: Sequence[Draw], note: str, across: int = 2, height: float = 3.0
) -> Figure:
    """Several plots as one figure, in rows that are `height` inches high."""
    down = -(-len(draws) // across)

    def draw_all(ax: Axes) -> None:
        canvas = ax.figure
        ax.remove()
        for place, draw in enumerate(draws, 1):
            draw(canvas.add_subplot(down, across, place))

    return Figure(title, draw_all, note, (SIZE[0], height * down))
