"""Point scores: risk by total, the evidence for items and cut-offs, and comparisons."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from outlive.data.columns import quoted
from outlive.errors import DataError
from outlive.plot.style import (
    BAND_ALPHA,
    COLOURS,
    DASHED,
    GREY,
    INK,
    LIGHT,
    axes,
    figure,
    legend,
    line_style,
    require,
)
from outlive.scores.built import BuiltScore
from outlive.scores.comparison import ScoreComparison
from outlive.scores.definition import PointScore
from outlive.scores.evidence import CutoffEvidence
from outlive.scores.item import number_text
from outlive.scores.measures import MEASURES
from outlive.scores.svm import RATES, SvmCheck

MOST_BARS = 20


@figure
def risk_by_points(score: PointScore | BuiltScore, ax: Axes | None = None) -> Axes:
    """The card's risks with their intervals, and as dots those observed at each total."""
    require(score, PointScore | BuiltScore, "a score")
    table = (score.score if isinstance(score, BuiltScore) else score).calibrated()
    ax = axes(ax)
    places = np.arange(len(table.labels))
    for k, (heading, colour) in reversed(
        [*enumerate(zip(table.headings, _shades(table.horizons)))]
    ):
        ax.plot(places, table.estimate[:, k], color=colour, label=heading)
        limits = table.lower[:, k], table.upper[:, k]
        ax.fill_between(places, *limits, color=colour, alpha=BAND_ALPHA, linewidth=0)
        ax.plot(places, table.observed[:, k], "o", color=colour, markersize=3)
    ax.set_xticks(places, [label.replace(" to ", "–") for label in table.labels])
    ax.set(xlabel="Points", ylabel=table.label, ylim=(0, None))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend(ax, loc="upper left")
    return ax


@figure
def stability(built: BuiltScore, ax: Axes | None = None) -> Axes:
    """How often the bootstrap chose each candidate; those in the score are coloured."""
    require(built, BuiltScore, "the result of ol.build_score")
    if built.stability is None:
        raise DataError("The score was built with no bootstrap, so there is nothing to count.")
    table, ax = built.stability.iloc[:MOST_BARS], axes(ax)
    colours = [COLOURS[0] if used else LIGHT for used in table["in_score"]]
    ax.barh(np.arange(len(table)), table["chosen"], color=colours, height=0.7)
    ax.set_yticks(np.arange(len(table)), table.index)
    ax.set(xlim=(0, 1), ylim=(len(table) - 0.4, -0.6), xlabel="Bootstrap repeats that chose it")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


@figure
def selection(built: BuiltScore, ax: Axes | None = None) -> Axes:
    """Which candidates the stepwise method selected at each horizon."""
    require(built, BuiltScore, "the result of ol.build_score")
    if built.selection is None:
        raise DataError("Only method='stepwise' selects at each horizon apart.")
    table, ax = ever_selected(built.selection), axes(ax)
    rows, columns = np.indices(table.shape).reshape(2, -1)
    kept = table.index.isin(list(built.score.by_variable))[rows]
    ax.scatter(columns, rows, 70, "none", edgecolors=LIGHT)
    ax.scatter(
        columns, rows, 70 * table.to_numpy().ravel(), np.where(kept, COLOURS[0], GREY).tolist()
    )
    ax.set_xticks(np.arange(table.shape[1]), [f"{horizon:g}" for horizon in table.columns])
    ax.set_yticks(np.arange(len(table)), table.index)
    ax.set(xlabel="Horizon", xlim=(-0.5, table.shape[1] - 0.5), ylim=(len(table) - 0.4, -0.6))
    return ax


def ever_selected(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of a selection that are worth drawing, most often selected first."""
    counts = table.sum(axis=1).sort_values(ascending=False, kind="stable")
    return table.loc[counts.index[: np.clip((counts > 0).sum(), 1, MOST_BARS)]]


@figure
def cutoff_roc(
    built: BuiltScore, ax: Axes | None = None, *, variable: str, sex: str | None = None
) -> Axes:
    """A measurement's ROC curves at all horizons, with dots at the score's cut-offs."""
    found, ax = _evidence(built, variable, sex), axes(ax, (4.4, 4.2))
    ax.fill_between([0, 0.5], 0.5, 1, color=LIGHT, alpha=0.35, linewidth=0)
    ax.plot([0, 1], [0, 1], **DASHED)
    for k, (horizon, colour) in enumerate(zip(found.horizons, _shades(found.horizons))):
        x, y = np.r_[1, 1 - found.specificity[k], 0], np.r_[1, found.sensitivity[k], 0]
        ax.plot(x, y, color=colour, linewidth=1, label=f"{horizon:g}")
        ax.plot(1 - found.chosen[1, k], found.chosen[0, k], "o", color=colour, markersize=3.5)
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="1 − specificity", ylabel="Sensitivity")
    legend(ax, loc="lower right", title="Horizon", labelspacing=0.2)
    return ax


@figure
def risk_by_percentile(
    built: BuiltScore, ax: Axes | None = None, *, variable: str, sex: str | None = None
) -> Axes:
    """The observed risk at each horizon along a measurement, with the score's cut-offs."""
    found, ax = _evidence(built, variable, sex), axes(ax)
    middles = (found.percentiles[1:] + found.percentiles[:-1]) / 2
    for horizon, risk, colour in zip(found.horizons, found.risk, _shades(found.horizons)):
        ax.plot(
            middles, risk, "o-", color=colour, linewidth=1, markersize=2.5, label=f"{horizon:g}"
        )
    for cutoff, mark in zip(found.cutoffs, found.marks):
        ax.axvline(mark, color=INK, linewidth=0.7, linestyle=":")
        ax.text(mark, 1.01, number_text(cutoff), ha="center", transform=ax.get_xaxis_transform())
    ax.set(xlim=(0, 100), ylim=(0, None), ylabel="Observed risk")
    ax.set_xlabel(f"Percentile of {found.title}")
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return ax


@figure
def by_horizon(
    result: ScoreComparison | SvmCheck, ax: Axes | None = None, *, measure: str | None = None
) -> Axes:
    """Each model's measure with its interval: "c" or "auc", or of an SVM check any of its rates."""
    require(result, ScoreComparison | SvmCheck, "a comparison of scores")
    names = MEASURES if isinstance(result, ScoreComparison) else {k: k.title() for k in RATES}
    measure, ax = measure or next(iter(names)), axes(ax)
    if measure not in names:
        raise DataError(f"measure is '{measure}': choose from {quoted(names)}.")
    models, horizons = (result.measures.index.unique(level) for level in ("model", "horizon"))
    for k, model in enumerate(models):
        rows = result.measures.loc[model]
        places = np.arange(len(horizons)) + 0.5 * ((k + 0.5) / len(models) - 0.5)
        style = line_style(k)
        ax.plot(places, rows[measure], marker="o", label=model, **style)
        limits = rows[f"{measure}_lower"], rows[f"{measure}_upper"]
        ax.vlines(places, *limits, style["color"], linewidth=0.8)
    ax.set_xticks(np.arange(len(horizons)), [f"{horizon:g}" for horizon in horizons])
    ax.set(xlabel="Horizon", ylabel=names[measure])
    legend(ax)
    return ax


def _evidence(built: BuiltScore, variable: str, sex: str | None) -> CutoffEvidence:
    require(built, BuiltScore, "the result of ol.build_score")
    for found in built.evidence:
        if (found.variable, found.sex) == (variable, sex):
            return found
    known = quoted((found.title for found in built.evidence), 12) or "none"
    raise DataError(f"The score has no such cut-off on '{variable}'. Its measurements: {known}.")


def _shades(horizons: Sequence[float] | np.ndarray) -> list[tuple[float, ...]]:
    """Horizons have an order, so their colours darken with time."""
    return [tuple(shade) for shade in colormaps["viridis"](np.linspace(0.78, 0, len(horizons)))]
