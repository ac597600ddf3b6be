"""The HANBAH paper's independent check: a support vector machine on each model's variables."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.cohort import Sample
from outlive.data.read import DataSource
from outlive.errors import DataError
from outlive.numerics.arrays import BoolArray, FloatArray, distinct_rows, row_slices
from outlive.numerics.inference import check_count, normal_quantile
from outlive.numerics.parallel import parallel_map
from outlive.results.result import Result
from outlive.results.table import Block, Caution, Table
from outlive.savable import savable
from outlive.scores.measures import spans
from outlive.scores.outcomes import Causes
from outlive.scores.risk import LEVEL
from outlive.scores.rivals import Models, Rivals, by_name, read_rivals

TEST_SHARE = 0.3
FOLDS = 10
GRID = tuple(product((0.02, 0.1, 0.5), (0.1, 1.0, 10.0)))
# Training takes quadratic time, so a larger cohort gives the rest of its patients to the test.
MOST_TRAINING = 2_000
RATES = ("accuracy", "sensitivity", "specificity")
_PAIRS_AT_ONCE = 65_536


@savable
class SvmCheck(Result):
    """`measures` has a row per model and horizon.

    Its columns are `accuracy`, `sensitivity` and `specificity` with `_lower` and `_upper`,
    `guess` (the accuracy of always naming the commoner outcome), `gamma`, `C` and the counts.
    """

    sample: Sample
    tuned: bool
    measures: pd.DataFrame
    cautions: tuple[Caution, ...] = ()

    @property
    def title(self) -> str:
        return "Support vector machine check"

    def table(self) -> pd.DataFrame:
        """`measures`."""
        return self.measures

    def headline(self) -> dict[str, Any]:
        return self.sample.counts() | {"measures": self.measures.reset_index()}

    def summary(self) -> list[Block]:
        table = self.measures
        shown = table[["trained", "tested"]].assign(**{k: spans(table, k, ".0%") for k in RATES})
        shown = shown.join(table[["guess", *["gamma", "C"] * self.tuned]])
        settings = f"gamma {table['gamma'].iloc[0]:g} and C {table['C'].iloc[0]:g}"
        if self.tuned:
            settings = f"tuned by {FOLDS}-fold cross-validation"
        note = (
            f"An RBF kernel, {settings}, "
            f"judged on patients held out of training; {LEVEL:.0%} intervals. Patients censored "
            "before a horizon are left out, and the rest weighted to stand for them. 'guess' is "
            "the accuracy of always naming the commoner outcome."
        )
        formats = {"horizon": "g", "guess": ".0%", "gamma": "g", "C": "g"}
        return [
            self.sample.describe(),
            *self.cautions,
            Table(shown, "Support vector machine", note, formats),
        ]


class _Rows(NamedTuple):
    x: FloatArray
    event: BoolArray
    weight: FloatArray

    def take(self, rows: Any) -> "_Rows":
        return _Rows(self.x[rows], self.event[rows], self.weight[rows])


class _Task(NamedTuple):
    rivals: Rivals
    training: BoolArray
    settings: tuple[float, float] | None
    seed: int


def svm_check(
    outcome: str,
    data: DataSource,
    models: Models,
    horizons: ArrayLike,
    *,
    gamma: float = 0.5,
    C: float = 10.0,
    tune: bool = False,
    seed: int = 0,
    causes: Causes = None,
    n_jobs: int = 1,
    **reading: Any,
) -> SvmCheck:
    """Train on 70% of the patients to tell who has the event by each horizon; test on the rest.

    Args:
        outcome: Such as "Surv(time, death)".
        data: A DataFrame or a path. Every model gets the same patients and the same split.
        models: As for `compare_scores`. A score gives its points by variable, and covariates are
            standardised on the training part.
        horizons: The times by which the event is predicted.
        gamma: The width of the kernel.
        C: The cost of a misclassified patient.
        tune: Choose `gamma` and `C` by 10-fold cross-validation inside the training part.
        seed: For the split and the folds.
        causes: Competing causes, with the one of interest first.
        n_jobs: Workers. The numbers do not depend on it.
        **reading: `units`, `columns` and `codes`, as for `PointScore.points`.
    """
    if not (0 < gamma < np.inf and 0 < C < np.inf):
        raise DataError(f"gamma and C must be positive numbers, not {gamma} and {C}.")
    check_count(seed, "seed", 0)
    rivals = read_rivals(outcome, data, by_name(models), horizons, causes, reading)
    follow_up, times = rivals.outcomes.follow_up, rivals.outcomes.horizons
    # Even steps through the patients, grouped by outcome, give each part its share of early events.
    period = np.searchsorted(times, follow_up.time) * 2 + follow_up.event
    order = np.lexsort((np.random.default_rng(seed).random(len(period)), period))
    share = min(1 - TEST_SHARE, MOST_TRAINING / len(order))
    training = np.empty(len(order), dtype=bool)
    training[order] = np.diff(np.rint(np.arange(len(order) + 1) * share)) > 0
    task = _Task(rivals, training, None if tune else (gamma, C), seed)
    index = pd.MultiIndex.from_product([list(rivals.x), times], names=["model", "horizon"])
    rows = parallel_map(_check, list(index), shared=task, n_jobs=n_jobs, label="SVM")
    return SvmCheck(sample=rivals.outcomes.sample, tuned=tune, measures=pd.DataFrame(rows, index))


def _check(task: _Task, cell: tuple[str, float]) -> dict[str, float]:
    name, horizon = cell
    x, state = task.rivals.x[name], task.rivals.outcomes.follow_up.at(horizon)
    if name in task.rivals.designs:
        spread = x[task.training].std(axis=0)
        x = (x - x[task.training].mean(axis=0)) / np.where(spread > 0, spread, 1)
    weight = state.case + state.control
    rows = _Rows(x, state.is_case, weight / weight[weight > 0].mean())
    train, test = rows.take(task.training & (weight > 0)), rows.take(~task.training & (weight > 0))
    if not len(train.x) or not len(test.x):
        raise DataError(f"Too few patients have a known outcome at time {horizon:g} to split.")
    gamma, cost = task.settings or _tuned(train, task.seed)
    right = _predict(train, test.x, gamma, cost) == test.event
    usual = np.average(train.event, weights=train.weight) > 0.5
    row = {"trained": len(train.x), "tested": len(test.x), "gamma": gamma, "C": cost}
    row["guess"] = float(np.average(test.event == usual, weights=test.weight))
    for key, among in zip(RATES, (np.ones_like(right), test.event, ~test.event)):
        row |= dict(
            zip((key, f"{key}_lower", f"{key}_upper"), _rate(right[among], test.weight[among]))
        )
    return row


def _predict(train: _Rows, x: FloatArray, gamma: float, cost: float) -> BoolArray:
    """Equal rows are fitted once with their summed weight, which is the same problem."""
    from scipy.spatial.distance import cdist
    from sklearn.svm import SVC

    if train.event.all() or not train.event.any():
        return np.full(len(x), train.event.any())
    distinct, codes = np.unique(np.c_[train.x, train.event], axis=0, return_inverse=True)
    machine = SVC(gamma=gamma, C=cost)
    machine.fit(distinct[:, :-1], distinct[:, -1], np.bincount(codes, train.weight))
    # libsvm's own `predict` takes the pairs one by one, and is several times as slow.
    x, kind = distinct_rows(x)  # A score's patients have few patterns of points.
    support, margins = machine.support_vectors_, np.empty(len(x))
    for rows in row_slices(len(x), _PAIRS_AT_ONCE // len(support) + 1):
        exponent = cdist(x[rows], support, "sqeuclidean")
        exponent *= -gamma
        margins[rows] = np.exp(exponent, out=exponent) @ machine.dual_coef_[0]
    return np.asarray(margins + machine.intercept_[0] >= 0)[kind]


def _tuned(train: _Rows, seed: int) -> tuple[float, float]:
    from sklearn.model_selection import KFold

    if len(train.x) < FOLDS:
        raise DataError(f"Tuning needs at least {FOLDS} training patients with a known outcome.")
    folds = list(KFold(FOLDS, shuffle=True, random_state=seed % 2**32).split(train.x))

    def errors(settings: tuple[float, float]) -> float:
        return sum(
            train.weight[held]
            @ (_predict(train.take(rest), train.x[held], *settings) != train.event[held])
            for rest, held in folds
        )

    return min(GRID, key=errors)


def _rate(right: BoolArray, weight: FloatArray) -> tuple[float, float, float]:
    """A weighted share with Wilson's limits, on the effective number of patients."""
    if not len(right):
        return np.nan, np.nan, np.nan
    share = float(np.average(right, weights=weight))
    pull = normal_quantile(LEVEL) ** 2 * (weight @ weight) / weight.sum() ** 2
    margin = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return share, (share + pull / 2 - margin) / (1 + pull), (share + pull / 2 + margin) / (1 + pull)
