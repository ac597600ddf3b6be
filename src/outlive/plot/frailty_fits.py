"""Figures of frailty models."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from outlive.data.columns import as_label
from outlive.errors import DataError
from outlive.evaluation.risk_table import risk_table
from outlive.models.frailty.expected import expected_survival
from outlive.models.frailty.result import FrailtyFit
from outlive.models.frailty.rows import Rows
from outlive.numerics.arrays import IntArray, row_dot
from outlive.plot.intervals import rows_size
from outlive.plot.style import (
    COLOURS,
    DASHED,
    LIGHT,
    SIZE,
    axes,
    colour,
    figure,
    legend,
    require,
)
from outlive.plot.thin import curve, evenly
from outlive.results.fit import from_rows
from outlive.workflow.rank_frailty import FrailtyRanking

if TYPE_CHECKING:
    from outlive.models.bayes.result import BayesFit

_MARKERS = "osD^v"
_MOST_CLUSTERS, _MOST_LABELS = 300, 60
_EVENTS_PER_CURVE = 25


@figure
def ranking(result: FrailtyRanking | pd.DataFrame, ax: Axes | None = None) -> Axes:
    """How far each model's AIC is above the best, from `ol.rank_frailty` or `ol.compare`.

    Bayesian fits are ranked by LPML instead.
    """
    if isinstance(result, pd.DataFrame) and "delta_lpml" in result:
        from outlive.plot.posteriors import lpml

        return lpml(result, ax)
    table = result.labelled() if isinstance(result, FrailtyRanking) else result
    if not isinstance(table, pd.DataFrame) or "delta_aic" not in table:
        raise DataError("Give the result of ol.rank_frailty, or the table from ol.compare.")
    if "baseline" not in table:
        table = table.assign(baseline=table.index, frailty="")
    row, names = pd.factorize(table["baseline"])
    laws = sorted(set(table["frailty"]), key=str.casefold)
    ax = axes(ax, ranking_size(len(names)))
    ax.hlines(range(len(names)), 0, 1, LIGHT, linewidth=0.6, transform=ax.get_yaxis_transform())
    for k, law in enumerate(laws):
        own = (table["frailty"] == law).to_numpy()
        height = row[own] + 0.12 * (k - (len(laws) - 1) / 2)
        ax.plot(table["delta_aic"][own], height, _MARKERS[k % 5], color=colour(k), label=law)
    worst = max(table["delta_aic"].max(), 2)
    xlabel = "AIC above the best"
    if worst > 30:
        xlabel += " (log scale beyond 10)"
        ax.set_xscale("symlog", linthresh=10, linscale=1.5)
        ticks = [
            t
            for t in [
                0,
                2,
                4,
                6,
                8,
                *np.outer(10 ** np.arange(1, 9), [1, 2, 5] if worst < 500 else [1]).flat,
            ]
            if t < worst
        ]
        ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    ax.axvspan(0, 2, color=LIGHT, alpha=0.45, linewidth=0)
    ax.set_yticks(range(len(names)), list(names))
    ax.set(xlim=(-0.4, 1.1 * worst), ylim=(len(names) - 0.4, -0.6), xlabel=xlabel)
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
    legend(ax, title="Frailty", loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def ranking_size(n_rows: int) -> tuple[float, float]:
    """Room for the rows, and for the legend beside them."""
    return SIZE[0], max(1.2 * rows_size(n_rows)[1], 1.9)


@figure
def frailties(
    fit: "FrailtyFit | BayesFit", ax: Axes | None = None, *, include_ids: bool = False
) -> Axes:
    """Each cluster's predicted frailty with its 95% interval, in order. Ids show only if asked."""
    if not getattr(fit, "has_frailty", False):
        raise DataError("Give a fit from ol.frailty or ol.bayes_aft that has a frailty.")
    table = fit.frailty_table().sort_values("frailty")
    ranks = evenly(len(table), _MOST_CLUSTERS) + 1
    shown = table.iloc[ranks - 1]
    ax = axes(ax)
    additive = getattr(fit, "frailty", None) == "gaussian"
    ax.set_yscale("linear" if additive else "log")
    ax.axhline(0 if additive else 1, **DASHED)
    ax.vlines(ranks, shown["lower"], shown["upper"], COLOURS[0], alpha=0.45, linewidth=1)
    ax.plot(ranks, shown["frailty"], "o", color=COLOURS[0], markersize=4 if len(ranks) < 80 else 2)
    quantity = "Effect on log time" if additive else "Frailty"
    ax.set(xlabel="Clusters, from lowest to highest", ylabel=quantity, xlim=(0, len(table) + 1))
    named = evenly(len(shown), _MOST_LABELS) if include_ids else np.arange(0)
    ax.set_xticks(ranks[named], list(map(as_label, shown.index[named])), rotation=90, fontsize=7)
    return ax


@figure
def fitted_survival(fit: FrailtyFit, ax: Axes | None = None) -> Axes:
    """A frailty fit's survival (smooth) against Kaplan-Meier (steps), by stratum or fitted risk.

    With events in intervals, the shade lies between the estimates from their two ends.
    """
    require(fit, FrailtyFit, "a fit from ol.frailty")
    rows = from_rows(fit.fitted_rows, "a plot against Kaplan-Meier").rows
    ax = axes(ax)
    for k, (label, members) in enumerate(_groups(fit, rows).items()):
        start, event = rows.start[members], rows.event[members]
        first, last = start.min(), rows.upper[members].max()
        early, late = (
            risk_table(time[members], event, start if start.any() else None)
            for time in (rows.time, rows.upper)
        )
        times = np.union1d(early.time, late.time)
        lower, upper = (np.append(1, one.at(one.survival(), times, 1.0)) for one in (early, late))
        band = (lower, upper) if rows.in_interval.any() else None
        style = {"color": colour(k), "linewidth": 0 if band else 0.8}
        curve(ax, np.append(first, times), lower, band, steps=True, **style)
        grid = first + (last - first) * np.linspace(0, 1, 100) ** 2
        ax.plot(grid, expected_survival(fit, members, grid), color=colour(k), label=label)
    ax.set(xlabel="Time", ylabel="Survival", ylim=(0, 1.02))
    legend(ax)
    return ax


def _groups(fit: FrailtyFit, rows: Rows) -> dict[str, IntArray]:
    """The largest strata, or else up to three groups of fitted risk."""
    if (labels := fit.design.strata_labels) and not fit.strata_are_ids:
        largest = np.sort(np.argsort(-np.bincount(rows.strata), kind="stable")[: len(COLOURS)])
        return {labels[k]: np.flatnonzero(rows.strata == k) for k in largest}
    risk = row_dot(rows.x, fit.coef.to_numpy())
    count = int(np.clip(rows.event.sum() // _EVENTS_PER_CURVE, 1, 3))
    values, group = np.unique(risk, return_inverse=True)
    if len(values) > count:
        group = np.searchsorted(np.quantile(risk, np.arange(1, count) / count), risk)
    members = [np.flatnonzero(group == k) for k in np.unique(group)]
    names = [["All rows"], ["Lower risk", "Higher risk"], ["Low risk", "Middle risk", "High risk"]]
    return dict(zip(names[len(members) - 1], members))
