"""A variable's items as one list of ranges or categories, each with the points it earns."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from outlive.numerics.arrays import FloatArray, IntArray
from outlive.scores.item import Item, Variable, level_name, number_text

OTHER = "any other"


def points_for(items: Sequence[Item], variable: Variable, sex: Variable | None = None) -> IntArray:
    """What one variable's items add up to."""
    return np.sum([item.points * item.met_by(variable, sex) for item in items], axis=0)


def category_points(items: Sequence[Item]) -> dict[str, int]:
    """The points for each category, under the name that a card shows."""
    named = dict.fromkeys(level_name(item.threshold) for item in items)
    levels = items[0].levels or (*named, OTHER)
    points = points_for(items, Variable("", np.arange(len(levels), dtype=float), levels))
    return dict(zip(("no", "yes") if items[0].is_yes_no else levels, points.tolist()))


def cutoff_points(items: Sequence[Item], sex: str | None) -> tuple[FloatArray, IntArray]:
    """Ascending cut-offs, and the points below the first, on it, up to the next, and so on."""
    edges = np.unique([item.cutoffs[sex if item.by_sex else None] for item in items]).astype(float)
    around = np.concatenate(([-np.inf], (edges[1:] + edges[:-1]) / 2, [np.inf]))
    probes = np.insert(around, np.arange(1, len(around)), edges)
    who = None if sex is None else Variable("", np.zeros(len(probes)), (sex,))
    return edges, points_for(items, Variable("", probes), who)


def sexes(items: Sequence[Item]) -> list[str | None]:
    """The sexes that these items tell apart, or None alone."""
    return next((list(item.cutoffs) for item in items if item.by_sex), [None])


def bands(items: Sequence[Item]) -> list[tuple[str, int]]:
    """Every range or category of one variable in words, with its points."""
    if items[0].is_category:
        return list(category_points(items).items())
    lines = []
    for sex in sexes(items):
        edges, points = cutoff_points(items, sex)
        for worth, run in groupby(range(len(points)), points.tolist().__getitem__):
            places = list(run)
            words = _range_text(edges, places[0], places[-1])
            lines.append((f"{sex}: {words}" if sex else words, worth))
    return lines


def _range_text(edges: FloatArray, first: int, last: int) -> str:
    """Odd places lie on a cut-off, and even ones between two."""
    ends = []
    if first > 0:
        ends.append(f"{'≥' if first % 2 else '>'} {number_text(edges[(first - 1) // 2])}")
    if last < 2 * len(edges):
        ends.append(f"{'≤' if last % 2 else '<'} {number_text(edges[last // 2])}")
    return " and ".join(ends) or "any"
