"""A variable cut into bands, with the items that could be made of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import kl_div

from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.scores.item import COMPLEMENT, Item, Variable
from outlive.scores.search.cutoffs import round_cutoffs
from outlive.scores.search.problem import HorizonResiduals, Patients, Rules, Threshold

SLOTS = 16


@dataclass(frozen=True, eq=False)
class Ladder:
    """Each patient's band, and which bands satisfy `op threshold` for each threshold.

    Points may go to those who satisfy a condition or to those who do not, unless it is `fixed`.
    `has_strays` says that the levels without a step are too few to stand alone, even together.
    """

    candidate: Variable
    bands: IntArray
    steps: FloatArray
    op: str
    thresholds: tuple[Threshold | str, ...]
    fixed: bool = False
    has_strays: bool = False

    @property
    def ordered(self) -> bool:
        """Whether the bands have an order."""
        return self.candidate.levels is None

    def totals(self, values: FloatArray | None = None) -> FloatArray:
        """For each step, the sum of a value over the patients who satisfy it, or their number."""
        return np.bincount(self.bands, values, len(self.steps)) @ self.steps

    def log_rank(self, residual: FloatArray, expected: FloatArray) -> FloatArray:
        """Each step's log-rank z, positive where those who satisfy it fare worse.

        It is the root of the deviance, as the usual statistic favours small groups at high risk.
        """
        excess, inside = self.totals(residual), self.totals(expected)
        sides = np.maximum([inside, expected.sum() - inside], 1e-9)
        observed = np.maximum(sides + np.array([excess, -excess]), 0)
        return np.sign(excess) * np.sqrt(2 * np.maximum(kl_div(observed, sides).sum(axis=0), 0))

    def items(self, points: IntArray) -> list[Item]:
        """The items for points on each step. Negative points go to the complement, as positive."""
        name, levels = self.candidate.name, self.candidate.levels
        if self.has_strays and points.all():
            shifted = points - points[np.argmin(np.abs(points))]
            points = shifted if shifted.any() else points * (np.arange(len(points)) == 0)
        earned = (self.steps @ points).astype(int)
        earned -= earned.min()
        # A rare level gets no item of its own: it scores as "not" another.
        if levels is not None and (len(levels) == 2 or not earned[~self.steps.any(axis=1)].any()):
            return [
                Item(variable=name, op="==", threshold=level, points=worth, levels=levels)
                for level, worth in zip(levels, earned.tolist())
                if worth
            ]
        return [
            Item(
                variable=name,
                op=self.op if worth > 0 else COMPLEMENT[self.op],
                threshold=threshold,
                points=abs(worth),
                levels=levels,
            )
            for threshold, worth in zip(self.thresholds, points.tolist())
            if worth
        ]


def make_ladder(candidate: Variable, patients: Patients, rules: Rules) -> Ladder:
    """A candidate's ladder, which has no steps if every item would apply to too few."""
    if candidate.levels is not None:
        return _category_ladder(candidate, candidate.levels, patients.fewest)
    if candidate.name in rules.cutoffs:
        # Guideline cut-offs are strict, on whichever side has the higher risk.
        null = HorizonResiduals(patients, rules.horizons).at_null()
        op = ">" if trend(candidate.values, *null) >= 0 else "<"
        return _stated_ladder(candidate, patients, op, rules.cutoffs[candidate.name], fixed=True)
    if candidate.name in rules.by_sex:
        return _ladder_by_sex(candidate, patients)
    return round_ladder(candidate, patients.fewest)


def usable_ladders(patients: Patients, rules: Rules) -> list[Ladder]:
    """The ladders that have a step, strongest first so that the formula's order cannot matter."""
    ladders = (make_ladder(each, patients, rules) for each in patients.candidates.values())
    usable = [ladder for ladder in ladders if ladder.thresholds]
    lacking = set(rules.include) - {ladder.candidate.name for ladder in usable}
    if lacking or not usable:
        what = f"'{min(lacking)}'" if lacking else "any candidate"
        raise DataError(
            f"No item on {what} would have {patients.fewest // patients.copies} patients on each "
            "side of it: offer variables that differ among more patients."
        )
    null = HorizonResiduals(patients, rules.horizons).at_null()
    return sorted(
        usable, key=lambda one: (-np.abs(one.log_rank(*null)).max().round(9), one.candidate.name)
    )


def round_ladder(candidate: Variable, fewest: int, slots: int = SLOTS) -> Ladder:
    """A ladder of round numbers."""
    cutoffs, op = round_cutoffs(candidate.values, fewest, slots)
    # Single-precision copies of a cut-off fall on it, as they do when the score is applied.
    edges = (np.minimum if op == ">=" else np.maximum)(cutoffs, cutoffs.astype(np.float32))
    bands = np.searchsorted(edges, candidate.values, side="right" if op == ">=" else "left")
    steps = np.tri(len(cutoffs) + 1, len(cutoffs), -1)
    return Ladder(candidate, bands, steps, op, tuple(cutoffs.tolist()))


def trend(values: FloatArray, residual: FloatArray, expected: FloatArray) -> float:
    """The log-rank z for a trend in the ranks, positive if higher values fare worse."""
    ordered = np.sort(values)
    ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, side="right")
    centred = ranks - expected @ ranks / max(expected.sum(), 1e-300)
    return float(residual @ centred / np.sqrt(max(expected @ centred**2, 1e-9)))


def _category_ladder(candidate: Variable, levels: tuple[str, ...], fewest: int) -> Ladder:
    bands = candidate.values.astype(np.intp)
    counts = np.bincount(bands, minlength=len(levels))
    usable = np.flatnonzero((counts >= fewest) & (counts <= len(bands) - fewest))
    if len(levels) == 2:
        usable = usable[1:]
    steps = np.eye(len(levels))[:, usable]
    names, strays = tuple(levels[level] for level in usable), len(bands) - counts[usable].sum()
    return Ladder(candidate, bands, steps, "==", names, has_strays=bool(strays < fewest))


def _ladder_by_sex(candidate: Variable, patients: Patients) -> Ladder:
    """Each step cuts every sex at a round number near the same percentile of its own values."""
    targets = np.linspace(0, 1, SLOTS + 1)[1:-1, None]
    cutoffs = {}
    for sex, group in patients.each_sex().items():
        own = round_ladder(group.candidates[candidate.name], group.fewest)
        if not own.thresholds:
            return own
        nearest = np.abs(1 - own.totals() / len(group) - targets).argmin(axis=1)
        cutoffs[sex] = [own.thresholds[step] for step in nearest]
    thresholds = [dict(zip(cutoffs, step)) for step in dict.fromkeys(zip(*cutoffs.values()))]
    return _stated_ladder(candidate, patients, own.op, thresholds, fixed=False)


def _stated_ladder(
    candidate: Variable, patients: Patients, op: str, thresholds: Sequence[Threshold], fixed: bool
) -> Ladder:
    met = [patients.meets(Item(variable=candidate.name, op=op, threshold=t)) for t in thresholds]
    fewest = patients.fewest
    kept = [k for k, meets in enumerate(met) if fewest <= meets.sum() <= len(patients) - fewest]
    kept.sort(key=lambda k: -met[k].sum())
    bands = sum((met[k] for k in kept), np.zeros(len(patients))).astype(np.intp)
    steps = np.tri(len(kept) + 1, len(kept), -1)
    return Ladder(candidate, bands, steps, op, tuple(thresholds[k] for k in kept), fixed)
