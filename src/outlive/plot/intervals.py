"""Estimates with their intervals, one to a row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from outlive.errors import DataError
from outlive.plot.style import COLOURS, DASHED, SIZE, axes, figure, short
from outlive.results.fit import Fit
from outlive.results.result import Result
from outlive.results.table import format_value

_RATIOS = ("hazard_ratio", "time_ratio", "odds_ratio", "ratio")
_ESTIMATES = (*_RATIOS, "estimate", "median", "mean", "coef")


@figure
def forest(
    result: Fit | pd.DataFrame,
    ax: Axes | None = None,
    *,
    terms: Sequence[str] | None = None,
    label: str | None = None,
) -> Axes:
    """Each effect with its 95% interval: ratios on a log scale, coefficients on a linear one.

    Args:
        result: A fit, or a table like `fit.table()` with an estimate, `lower` and `upper`.
        ax: The axes to draw on.
        terms: The rows to show, in order. By default all but the intercept.
        label: The title of the horizontal axis.
    """
    table = effects(result)
    if terms is not None:
        if unknown := [term for term in terms if term not in table.index]:
            raise DataError(f"There is no term '{unknown[0]}'. Choose from {list(table.index)}.")
        table = table.loc[list(terms)]
    if table.empty:
        raise DataError("The model has no covariates, so there are no effects to plot.")
    name = str(table.columns[0])
    ratio = name in _RATIOS
    ax = axes(ax, rows_size(len(table)))
    labels = [", ".join(map(str, row)) if isinstance(row, tuple) else row for row in table.index]
    estimate, lower, upper = table.to_numpy(float).T
    interval_rows(ax, labels, estimate, lower, upper, log=ratio, reference=float(ratio))
    quantity = name.replace("_", " ").capitalize() if ratio else "Coefficient"
    ax.set_xlabel(label or f"{quantity} (95% interval)")
    return ax


def effects(result: Fit | pd.DataFrame) -> pd.DataFrame:
    """The estimate, `lower` and `upper` of each term but the intercept."""
    table: Any = result
    if isinstance(result, Result):
        # A joint fit's `table()` also has variances and baselines, and a Bayesian one no ratios.
        joint = hasattr(result, "causes") and getattr(result, "ratio", None) is None
        way = "time_ratios" if hasattr(result, "time_ratios") else "table"
        table = getattr(result, "hazard_ratios" if joint else way, lambda: None)()
    columns = list(table.columns) if isinstance(table, pd.DataFrame) else []
    estimate = next((name for name in _ESTIMATES if name in columns), None)
    if estimate is None or not {"lower", "upper"} <= set(columns):
        raise DataError("A forest plot takes a fit, or a table with estimate, lower and upper.")
    rows = [term not in ("Intercept", "(Intercept)") for term in table.index]
    return table.loc[rows, [estimate, "lower", "upper"]]


def rows_size(n_rows: int) -> tuple[float, float]:
    """The size of a figure with this many labelled rows."""
    return SIZE[0], 0.75 + 0.26 * max(n_rows, 2)


def interval_rows(
    ax: Axes,
    labels: Sequence[object],
    estimate: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    log: bool = False,
    reference: float | None = None,
) -> None:
    """Draw labelled rows from the top, with the numbers on the right. Endless limits run off."""
    values = np.array([estimate, lower, upper], dtype=float)
    rows = np.arange(len(labels))
    drawable = np.isfinite(values) & ((values > 1e-30) & (values < 1e30) | (not log))
    span = np.append(values[drawable], [] if reference is None else reference)
    if log:
        ax.set_xscale("log")
    ax.update_datalim(np.column_stack([span, np.zeros(len(span))]))
    ax.autoscale_view()
    ax.set(xlim=ax.get_xlim(), ylim=(len(rows) - 0.4, -0.6))
    if reference is not None:
        ax.axvline(reference, **DASHED)
    ax.hlines(rows, *np.clip(values[1:], *ax.get_xlim()), color=COLOURS[0])
    ax.plot(np.where(drawable[0], values[0], np.nan), rows, "s", color=COLOURS[0])
    ax.set_yticks(rows, [short(label) for label in labels])
    numbers = ax.secondary_yaxis("right")
    numbers.set_yticks(rows, ["{} ({} to {})".format(*map(format_value, row)) for row in values.T])
    for side, part in (("left", ax), ("right", numbers)):
        part.spines[side].set_visible(False)
        part.tick_params(axis="y", length=0, pad=6)
