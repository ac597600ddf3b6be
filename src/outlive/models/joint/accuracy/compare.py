"""Judge joint models' dynamic predictions against each other and a landmark Cox model."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.read import DataSource
from outlive.data.visits import Visits
from outlive.errors import ConvergenceError, DataError
from outlive.evaluation.brier import brier_estimate
from outlive.evaluation.estimate import Estimate
from outlive.evaluation.follow_up import FollowUp
from outlive.models.joint.accuracy.forecasts import (
    COX,
    Forecast,
    Task,
    assign_folds,
    forecasts,
)
from outlive.models.joint.accuracy.result import MEASURES, LandmarkAccuracy
from outlive.models.joint.accuracy.within_folds import auc_within_folds
from outlive.models.joint.base import JointFit
from outlive.models.joint.latent.result import LatentFit
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray
from outlive.numerics.inference import check_count, normal_quantile
from outlive.numerics.parallel import Failure
from outlive.results.curves import check_times
from outlive.results.table import Caution

MAX_LANDMARKS, MAX_FOLDS = 100, 20
_RANGES = {"auc": (0.0, 1.0), "brier": (0.0, 1.0), "epoce": (-np.inf, np.inf)}
_FEW_CASES = 5
_Measure = Callable[[FollowUp, FloatArray, float], Estimate]


def landmark_accuracy(
    fits: JointFit | Sequence[JointFit] | Mapping[str, JointFit],
    landmarks: ArrayLike | None = None,
    window: float | None = None,
    *,
    cause: Any = None,
    folds: int = 5,
    data: DataSource | None = None,
    subjects: DataSource | None = None,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int = 1,
) -> LandmarkAccuracy:
    """AUC, Brier score and EPOCE by landmark, for joint fits and a landmark Cox model.

    At each landmark, every subject still at risk gets a risk from their readings so far. The Cox
    model uses the latest reading and the covariates of the first fit's event.

    Args:
        fits: Fits to the same subjects, in a list or by name.
        landmarks: Times on the event's clock; by default up to eight that span the events.
        window: How far ahead to predict; by default about half the spread of the event times.
        cause: Which of several competing causes to predict.
        folds: Cross-validate by subject, searching for each model afresh in each fold. With 0
            the fits are judged on their own subjects, which flatters the larger model.
        data: Other patients to judge the fits on, with their outcomes. Nothing is then refitted.
            A saved model needs them, and has no rows to fit the Cox model to, which is left out.
        subjects: Their second table, a row per subject, if there is one.
        level: The confidence level.
        seed: Sets the folds, and the starts within them.
        n_jobs: Workers to share the folds among. The result does not depend on it.
    """
    named = _named(fits)
    first = next(iter(named.values()))
    normal_quantile(level)
    check_count(seed, "seed", 0)
    if check_count(folds, "folds", 0, min(MAX_FOLDS, first.n)) == 1:
        raise DataError("folds is 1: give 2 or more, or 0 to judge the fits in-sample.")
    if data is None and subjects is not None:
        raise DataError("subjects= is the second table of data=: give both, or neither.")
    column = first.cause_columns(cause).start or 0
    own = {name: fit.visits for name, fit in named.items() if fit.visits is not None}
    if data is None and len(own) < len(named):
        raise DataError("A saved model holds no patient rows: give data=, patients to judge it on.")
    judged = (
        own
        if data is None
        else {name: fit.read_visits(data, subjects) for name, fit in named.items()}
    )
    _require_same_subjects(judged)
    outcomes = next(iter(judged.values()))
    times, span = choose_landmarks(outcomes, landmarks, window, column)
    task = Task(named, own, judged, times, span, column, seed)
    validation = f"cross-validated in {folds} folds" if folds else "in-sample"
    fold = assign_folds(outcomes, max(folds, 1) if data is None else 1, seed)
    made = forecasts(task, fold, n_jobs)
    return _judge(
        task, outcomes, fold, made, validation if data is None else "on new patients", level
    )


def choose_landmarks(
    visits: Visits, landmarks: ArrayLike | None, window: float | None, cause: int
) -> tuple[FloatArray, float]:
    """The landmarks and window, checked, or else round ones that leave events to predict."""
    times = visits.outcome.time[visits.events[:, cause] > 0]
    early, late = np.quantile(times, [0.1, 0.9]) if len(times) else (0.0, 0.0)
    if (window is None or landmarks is None) and not late > early:
        raise DataError("The events are too few to choose landmarks and a window: give both.")
    spans = check_times(_rounded((late - early) / 2.5) if window is None else window, "window")
    if len(spans) > 1 or not spans[0] > 0:
        raise DataError(f"window must be one number above 0: got {window}.")
    if landmarks is None:
        step = _rounded(max(late - spans[0] - early, spans[0] / 2) / 5)
        grid = step * (np.ceil(early / step) + np.arange(8))
        landmarks = grid[: max(np.sum(grid + spans[0] <= late + step / 2), 1)].round(10)
    chosen = np.unique(check_times(landmarks, "landmarks"))
    if len(chosen) > MAX_LANDMARKS:
        raise DataError(f"There are {len(chosen):,} landmarks, and the limit is {MAX_LANDMARKS}.")
    obstacles = [_obstacle(visits, landmark, spans[0], cause) for landmark in chosen]
    if all(obstacles):
        raise DataError(f"No landmark can be judged. At {chosen[0]:g}: {obstacles[0]}.")
    return chosen, float(spans[0])


def _rounded(value: float) -> float:
    """The nearest round number, on the log scale."""
    candidates = 10 ** np.floor(np.log10(value)) * np.array([1, 2, 3, 5, 10])
    return float(f"{candidates[np.abs(np.log(candidates / value)).argmin()]:.1g}")


def _named(fits: JointFit | Sequence[JointFit] | Mapping[str, JointFit]) -> dict[str, JointFit]:
    given = (
        list(fits.values())
        if isinstance(fits, Mapping)
        else list(fits)
        if isinstance(fits, Sequence)
        else [fits]
    )
    if not given or not all(isinstance(fit, JointFit) for fit in given):
        raise DataError("Give one or more fits from ol.joint_latent or ol.joint_shared.")
    names = ["latent class" if isinstance(fit, LatentFit) else "shared" for fit in given]
    names = [f"{name} {k}" if names.count(name) > 1 else name for k, name in enumerate(names, 1)]
    named = dict(zip(map(str, fits) if isinstance(fits, Mapping) else names, given))
    if COX in named:
        raise DataError(f"'{COX}' is the name of the model that is always added: choose another.")
    return named


def _require_same_subjects(visits: Mapping[str, Visits]) -> None:
    (first, one), *others = visits.items()
    for name, other in others:
        pairs = [(one.outcome.time, other.outcome.time), (one.events, other.events)]
        if not (one.ids.equals(other.ids) and all(np.array_equal(a, b) for a, b in pairs)):
            raise DataError(
                f"'{first}' and '{name}' do not have the same subjects and outcomes, so they "
                "cannot be compared. Fit both to the same rows, without missing covariates."
            )


def _follow_up(visits: Visits, followed: BoolArray, cause: int) -> FollowUp:
    events = visits.events[followed] > 0
    return FollowUp(
        visits.outcome.time[followed], events[:, cause], events.any(axis=1) & ~events[:, cause]
    )


def _obstacle(visits: Visits, landmark: float, window: float, cause: int) -> str:
    followed = visits.at_risk(landmark)
    if not followed.any():
        return "no one is at risk"
    return _follow_up(visits, followed, cause).at(landmark + window).obstacle()


def _judge(
    task: Task,
    visits: Visits,
    fold: IntArray,
    made: Mapping[str, Forecast | Failure],
    validation: str,
    level: float,
) -> LandmarkAccuracy:
    done = {name: each for name, each in made.items() if isinstance(each, Forecast)}
    cautions = list(_fold_cautions(made))
    if not done.keys() - {COX}:
        raise ConvergenceError(cautions[0])
    found: dict[tuple[str, float], dict[str, Estimate]] = {}
    counts = {}
    for k, landmark in enumerate(map(float, task.landmarks)):
        if obstacle := _obstacle(visits, landmark, task.window, task.cause):
            cautions.append(f"Landmark {landmark:g} is left out: {obstacle}.")
            continue
        followed, end = visits.at_risk(landmark), landmark + task.window
        follow_up = _follow_up(visits, followed, task.cause)
        state = follow_up.at(end)
        counts[landmark] = (followed.sum(), state.is_case.sum(), state.is_control.sum())
        auc: _Measure = partial(auc_within_folds, fold=fold[followed])
        for measure, estimator in (("auc", auc), ("brier", brier_estimate)):
            found[measure, landmark] = {
                name: _among(estimator(follow_up, each.risk[k, followed], end), followed)
                if np.isfinite(each.risk[k, followed]).all()
                else Estimate.undefined(visits.n)
                for name, each in done.items()
            }
        followed = visits.at_risk(landmark, inclusive=True)
        found["epoce", landmark] = {
            name: _among(_mean(-each.log_density[k, followed]), followed)
            for name, each in done.items()
        }
    by_landmark = {(measure, s): found[measure, s] for measure in MEASURES for s in counts}
    means = {
        (measure,): {name: _average([found[measure, s][name] for s in counts]) for name in done}
        for measure in MEASURES
    }
    if few := [f"{s:g}" for s, (_, cases, _) in counts.items() if cases < _FEW_CASES]:
        cautions.append(
            f"Under {_FEW_CASES} events follow landmark {', '.join(few)}: intervals are unreliable."
        )
    if validation == "in-sample":
        cautions.append("In-sample figures flatter the model with more parameters.")
    estimates, differences = _tables(by_landmark, ["measure", "landmark"], level)
    mean_estimates, mean_differences = _tables(means, ["measure"], level)
    return LandmarkAccuracy(
        estimates=estimates,
        differences=differences,
        means=mean_estimates,
        mean_differences=mean_differences,
        counts=pd.DataFrame(
            counts.values(), pd.Index(counts, name="landmark"), ["n_risk", "cases", "controls"]
        ),
        window=task.window,
        validation=validation,
        level=level,
        cautions=tuple(Caution(text=text) for text in cautions),
    )


def _fold_cautions(made: Mapping[str, Forecast | Failure]) -> Iterator[str]:
    for name, each in made.items():
        if isinstance(each, Failure):
            yield f"The {name} model failed in a fold, so it is not judged: {each.reason}"
            continue
        for title, count in Counter(each.notes).items():
            yield f"In {count} of the folds the data held no more than a {title.lower()}."


def _mean(values: FloatArray) -> Estimate:
    n = len(values)
    return Estimate(float(values.mean()), (values - values.mean()) / np.sqrt(n * max(n - 1, 1)))


def _among(estimate: Estimate, followed: BoolArray) -> Estimate:
    """With an influence for every subject, so that landmarks can be combined."""
    influence = np.zeros(len(followed))
    influence[followed] = estimate.influence
    return Estimate(estimate.value, influence)


def _average(estimates: Sequence[Estimate]) -> Estimate:
    influence = np.mean([each.influence for each in estimates], axis=0)
    return Estimate(float(np.mean([each.value for each in estimates])), influence)


def _tables(
    found: Mapping[Any, Mapping[str, Estimate]], names: list[str], level: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each model's estimates, and each pair's differences."""
    singles, pairs = {}, {}
    for key, by_model in found.items():
        for name, estimate in by_model.items():
            singles[*key, name] = estimate.row(level, _RANGES[key[0]])
        for (name, one), (against, other) in combinations(by_model.items(), 2):
            gap = one - other
            pairs[*key, f"{name} − {against}"] = gap.row(level, (-np.inf, np.inf)) | {
                "p_value": gap.p_value
            }
    return (
        pd.DataFrame(singles.values(), pd.MultiIndex.from_tuples(singles, names=[*names, "model"])),
        pd.DataFrame(pairs.values(), pd.MultiIndex.from_tuples(pairs, names=[*names, "models"])),
    )
