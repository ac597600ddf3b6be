"""The HANBAH paper's procedure: stepwise Cox at each horizon, one cut-off and one point each."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from outlive.errors import DataError
from outlive.evaluation.follow_up import FollowUp
from outlive.models.cox.search import select
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.scores.item import Item, Variable
from outlive.scores.outcomes import cut_likelihood
from outlive.scores.search.ladder import Ladder, round_ladder, trend, usable_ladders
from outlive.scores.search.problem import HorizonResiduals, Patients, Rules

SLOTS = 40
# By how much a step's chi-square must pass the trend's for the effect to count as not linear.
NOT_LINEAR = 3.84

BY_ROC, BY_PERCENTILE = "ROC curves", "risk by percentile"


class Stepwise(NamedTuple):
    """`selected`: by variable, the share of imputations that selected it at each horizon."""

    items: list[Item]
    selected: dict[str, FloatArray]
    cut_by: dict[str, str]


def stepwise_search(patients: Patients, rules: Rules) -> Stepwise:
    """Keep what is selected at most horizons or, if nothing is, what is selected most often."""
    ladders = usable_ladders(patients, rules)
    names = [ladder.candidate.name for ladder in ladders]
    forced = [j for j, name in enumerate(names) if name in rules.include]
    selected = np.mean([_select(one, names, forced, rules) for one in patients.each_copy()], axis=0)
    share = selected.mean(axis=1)
    order = sorted(range(len(names)), key=lambda j: (j not in forced, -share[j]))
    kept = ([j for j in order if share[j] > 0.5] or order[:1])[: rules.max_variables]
    x, terms = design([ladders[j].candidate for j in kept])
    coef = cut_likelihood(x, patients.follow_up, rules.horizons[-1]).fit().coef
    items, cut_by = [], {}
    for j, columns in zip(kept, terms):
        ladder = ladders[j]
        if not ladder.ordered:
            items += _category_items(ladder, np.append(0.0, coef[columns]))
        elif ladder.fixed:
            items += ladder.items(np.ones(len(ladder.thresholds), dtype=np.intp))
            cut_by[names[j]] = "fixed"
        else:
            item, cut_by[names[j]] = _cut(names[j], patients, rules)
            items.append(item)
    return Stepwise(items, dict(zip(names, selected)), cut_by)


def stepwise_items(patients: Patients, rules: Rules) -> list[Item]:
    """The items alone."""
    return stepwise_search(patients, rules).items


def design(variables: Sequence[Variable]) -> tuple[FloatArray, list[IntArray]]:
    """Measurements as they are and categories as indicators, with each variable's columns."""
    blocks = [
        one.values[:, None] == np.arange(1, len(one.levels)) if one.levels else one.values[:, None]
        for one in variables
    ]
    ends = np.cumsum([block.shape[1] for block in blocks])
    return np.hstack(blocks, dtype=float), np.split(np.arange(ends[-1]), ends[:-1])


def _select(patients: Patients, names: list[str], forced: list[int], rules: Rules) -> FloatArray:
    x, terms = design([patients.candidates[name] for name in names])
    selected = np.zeros((len(names), len(rules.horizons)))
    for k, horizon in enumerate(rules.horizons):
        model = cut_likelihood(x, patients.follow_up, horizon)
        selected[select(model, terms, forced=forced).terms if len(model.sets) else forced, k] = 1
    return selected


def _category_items(ladder: Ladder, effects: FloatArray) -> list[Item]:
    """A point for the levels whose adjusted hazard is above the average patient's."""
    worse = (effects > effects[ladder.bands].mean()).astype(np.intp)
    rare = ladder.steps.sum(axis=1) == 0
    counts = np.bincount(ladder.bands, minlength=len(effects))
    # Levels too rare for a step of their own go together, on the side that most of them are.
    rare_side = int(2 * counts[rare] @ worse[rare] > counts[rare].sum())
    points = (worse @ ladder.steps).astype(np.intp) - rare_side
    if not ladder.items(points):
        points = np.eye(len(points), dtype=np.intp)[np.argmax(effects @ ladder.steps)]
    return ladder.items(points)


def _cut(name: str, patients: Patients, rules: Rules) -> tuple[Item, str]:
    """One cut-off, or one for each sex on the same side."""
    ladder = round_ladder(patients.candidates[name], patients.fewest, SLOTS)
    null = HorizonResiduals(patients, rules.horizons).at_null()
    z, linear = ladder.log_rank(*null), trend(ladder.candidate.values, *null)
    if not len(z):
        raise DataError(f"'{name}' has no cut-off with enough patients on each side.")
    strongest = z[np.argmax(np.abs(z))]
    bends = name in rules.by_percentile or strongest**2 > linear**2 + NOT_LINEAR
    side = 1 if (strongest if bends else linear) >= 0 else -1
    item, route = _best_step(ladder, patients, rules, side, bends)
    if name not in rules.by_sex:
        return item, route
    found = {}
    for sex, group in patients.each_sex().items():
        own = round_ladder(group.candidates[name], group.fewest, SLOTS)
        found[sex] = _best_step(own, group, rules, side, bends) if own.thresholds else (item, route)
    thresholds = {sex: one.cutoffs[None] for sex, (one, _) in found.items()}
    routes = dict.fromkeys(route for _, route in found.values())
    return replace(item, threshold=thresholds), " and ".join(routes)


def _best_step(
    ladder: Ladder, patients: Patients, rules: Rules, side: int, bends: bool
) -> tuple[Item, str]:
    """The best mean Youden index with sensitivity and specificity above 50% at every horizon.

    Where the effect bends or no cut-off qualifies, the percentile that parts the risks most.
    """
    sensitivity, specificity = accuracy(ladder.totals, patients.follow_up, rules.horizons)
    if side < 0:
        sensitivity, specificity = 1 - sensitivity, 1 - specificity
    qualifies = (np.minimum(sensitivity, specificity) > 0.5).all(axis=0)
    if qualifies.any() and not bends:
        merit, route = np.where(qualifies, (sensitivity + specificity).mean(axis=0), 0), BY_ROC
    else:
        null = HorizonResiduals(patients, rules.horizons).at_null()
        merit, route = side * ladder.log_rank(*null), BY_PERCENTILE
    points = side * (np.arange(len(merit)) == np.argmax(merit))
    return ladder.items(points)[0], route


def accuracy(
    totals: Callable[[FloatArray], FloatArray], follow_up: FollowUp, horizons: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Sensitivity and specificity, a row per horizon; NaN where no one counts.

    `totals` sums a value over those who meet each of some conditions.
    """
    states = [follow_up.at(horizon) for horizon in horizons]
    cases = [totals(state.case) / (state.case.sum() or np.nan) for state in states]
    controls = [totals(state.control) / (state.control.sum() or np.nan) for state in states]
    return np.array(cases), 1 - np.array(controls)
