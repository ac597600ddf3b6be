"""Repeat the whole building procedure on resamples, and judge each score on those left out.

The correction is Efron and Tibshirani's .632+. Harrell's, which tests each score on a cohort that
is two thirds its own patients, leaves a search over noise with a C well above 0.5.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from outlive.errors import ConvergenceError
from outlive.evaluation.auc import auc_value
from outlive.evaluation.pairs import Pairs
from outlive.numerics.arrays import FloatArray
from outlive.numerics.parallel import Failure, attempt, parallel_map
from outlive.scores.candidates import Derivation
from outlive.scores.item import Item
from outlive.scores.outcomes import slope
from outlive.scores.search.problem import Patients, Rules

Search = Callable[[Patients, Rules], list[Item]]

_IN_BAG = 0.632
# The correction's own error, as a share of its size. Without it, simulated intervals held the true
# C as seldom as 87% of the time, mostly as a score from 63% of the patients is the weaker.
_DOUBT = 0.3


class Repeat(NamedTuple):
    """A resample's items, their C and AUC out of bag, and a point's effect in and out of bag."""

    items: list[Item]
    discrimination: FloatArray
    slopes: tuple[float, float]


@dataclass(frozen=True)
class Bootstrap:
    """The repeats that gave a score, and the reasons why any others did not."""

    repeats: Sequence[Repeat]
    failures: dict[str, int]

    def out_of_bag(self) -> tuple[FloatArray, FloatArray]:
        """Mean C and AUC by horizon, over the repeats that define them, and their errors."""
        values = np.ma.masked_invalid([repeat.discrimination for repeat in self.repeats])
        variance = (values.var(axis=0, ddof=1) / values.count(axis=0)).filled(0.0)
        return values.mean(axis=0).filled(np.nan), np.sqrt(variance)

    def shrinkage(self) -> float:
        """The share of a point's apparent effect that new patients can be expected to show."""
        slopes = np.array([repeat.slopes for repeat in self.repeats])
        inside, outside = slopes[np.isfinite(slopes).all(axis=1)].sum(axis=0)
        kept = outside / inside if inside > 0 else 0.0
        return float(np.clip(corrected(np.ones(1), np.array([kept]), 0.0)[0], 0, 1))

    def frequencies(self, items: Sequence[Item], names: Sequence[str]) -> pd.DataFrame:
        """How often each candidate was chosen, and the commonest condition on it."""
        rows = {}
        for name in names:
            found = [
                [one for one in repeat.items if one.variable == name] for repeat in self.repeats
            ]
            conditions = Counter(item.condition for group in found for item in group)
            rows[name] = {
                "in_score": any(item.variable == name for item in items),
                "chosen": np.mean([bool(group) for group in found]),
                "commonest": conditions.most_common(1)[0][0] if conditions else "",
            }
        table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="variable"))
        return table.sort_values("chosen", ascending=False, kind="stable")

    def item_frequencies(self, items: Sequence[Item]) -> list[float]:
        """How often each item was chosen with exactly its cut-off."""
        seen = Counter(
            (item.variable, item.condition) for repeat in self.repeats for item in repeat.items
        )
        return [seen[item.variable, item.condition] / len(self.repeats) for item in items]


def bootstrap(
    derivation: Derivation,
    search: Search,
    rules: Rules,
    seeds: Sequence[np.random.SeedSequence],
    n_jobs: int,
) -> Bootstrap:
    """A repeat for each seed: resample, impute, select, cut, and weigh."""
    shared = (derivation, search, rules)
    done = parallel_map(attempt(_repeat), seeds, shared=shared, n_jobs=n_jobs, label="Bootstrap")
    failures = Counter(one.reason for one in done if isinstance(one, Failure))
    if 2 * failures.total() > len(done):
        raise ConvergenceError(
            f"{failures.total()} of {len(done)} bootstrap repeats gave no score, so it cannot be "
            f"validated. {failures.most_common(1)[0][0]}"
        )
    return Bootstrap([one for one in done if isinstance(one, Repeat)], dict(failures))


def corrected(apparent: FloatArray, out_of_bag: FloatArray, chance: float) -> FloatArray:
    """The .632+ estimate: the nearer the out-of-bag figure is to chance, the more it counts."""
    lost = np.clip((apparent - out_of_bag) / np.maximum(apparent - chance, 1e-12), 0, 1)
    return apparent - (apparent - out_of_bag) * _IN_BAG / (1 - (1 - _IN_BAG) * lost)


def corrected_se(
    apparent: FloatArray, se: FloatArray, out_of_bag: FloatArray, noise: FloatArray
) -> FloatArray:
    """The error of a corrected C or AUC: the apparent one's, the correction's and the repeats'."""
    best, low, high = (corrected(apparent, out_of_bag + side * noise, 0.5) for side in (0, -1, 1))
    # Where there is little to learn, fewer patients lose little.
    doubt = np.minimum(_DOUBT * np.abs(apparent - best), np.maximum(best - 0.5, 0) / 2)
    return np.sqrt(se**2 + doubt**2 + ((high - low) / 2) ** 2)


def _repeat(shared: tuple[Derivation, Search, Rules], seed: np.random.SeedSequence) -> Repeat:
    derivation, search, rules = shared
    rng, n = np.random.default_rng(seed), len(derivation.recorded)
    counts = np.bincount(rng.integers(n, size=n), minlength=n)
    drawn = derivation.complete(np.repeat(np.arange(n), counts), rng, quick=True)
    if counts.all() or not drawn.follow_up.at(rules.horizons[-1]).has_cases:
        raise ConvergenceError("A resample had no events, or left no one out.")
    items = search(drawn, rules)
    # Imputed apart, or chance patterns among the drawn patients would be copied into them.
    left_out = derivation.complete(np.flatnonzero(counts == 0), rng, copies=1, quick=True)
    points, follow_up = left_out.points(items), left_out.follow_up
    c = Pairs(follow_up).estimates(points, rules.horizons)
    auc = [auc_value(follow_up, points, horizon) for horizon in rules.horizons]
    slopes = _point_effect(drawn, items, rules), _point_effect(left_out, items, rules)
    return Repeat(items, np.array([c, auc]), slopes)


def _point_effect(patients: Patients, items: list[Item], rules: Rules) -> float:
    try:
        fit = slope(patients.points(items), patients.follow_up, rules.horizons[-1])
    except ConvergenceError:
        return np.nan
    return np.nan if fit.aliased[0] or fit.infinite[0] else float(fit.coef[0])
