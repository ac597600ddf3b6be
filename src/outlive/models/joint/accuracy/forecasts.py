"""Every model's prediction for every subject at each landmark, from fits that left them out."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from outlive.data.visits import Visits
from outlive.errors import ConvergenceError, DataError
from outlive.models.joint.accuracy.landmark_cox import LandmarkCox
from outlive.models.joint.base import JointFit
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray
from outlive.numerics.parallel import Failure, attempt, parallel_map

COX = "landmark Cox"


@dataclass(frozen=True, eq=False)
class Task:
    """What to predict. The `fits` were made on `visits`, and are judged on `judged`.

    A saved fit has no `visits`, and is never refitted.
    """

    fits: Mapping[str, JointFit]
    visits: Mapping[str, Visits]
    judged: Mapping[str, Visits]
    landmarks: FloatArray
    window: float
    cause: int
    seed: int

    @property
    def models(self) -> list[str]:
        return [*self.fits, COX] if self.visits else [*self.fits]

    def data(self, model: str) -> tuple[Visits, Visits]:
        """The subjects to learn from, and to judge on. Cox has those of the first fit with rows."""
        name = next(iter(self.visits)) if model == COX else model
        return self.visits.get(name, self.judged[name]), self.judged[name]


class Forecast(NamedTuple):
    """One model's predictions by landmark and subject; NaN for those not at risk."""

    risk: FloatArray
    log_density: FloatArray
    notes: tuple[str, ...] = ()


def assign_folds(visits: Visits, folds: int, seed: int) -> IntArray:
    """Each subject's fold, with each cause's events spread evenly."""
    kinds = visits.events @ np.arange(1, visits.events.shape[1] + 1)
    order = np.lexsort((np.random.default_rng(seed).random(visits.n), kinds))
    return np.argsort(order) % folds


def forecasts(task: Task, fold: IntArray, n_jobs: int) -> dict[str, Forecast | Failure]:
    """By model. With one fold nothing is refitted. A model that fails in a fold has failed."""
    held: list[BoolArray | None] = [fold == k for k in np.unique(fold)] if fold.any() else [None]
    plan = [(name, out) for name in task.models for out in held]
    parts = parallel_map(attempt(_forecast), plan, shared=task, n_jobs=n_jobs, label="Predicting")
    return {
        name: _joined(parts[k * len(held) : (k + 1) * len(held)])
        for k, name in enumerate(task.models)
    }


def _joined(parts: list[Forecast | Failure]) -> Forecast | Failure:
    done = [part for part in parts if isinstance(part, Forecast)]
    if len(done) < len(parts):
        return next(part for part in parts if isinstance(part, Failure))
    risks, densities, notes = zip(*done)
    return Forecast(np.fmax.reduce(risks), np.fmax.reduce(densities), sum(notes, ()))


def _forecast(task: Task, job: tuple[str, BoolArray | None]) -> Forecast:
    name, held = job
    visits, judged = task.data(name)
    train = visits if held is None else visits.take(np.flatnonzero(~held))
    fit, notes = task.fits.get(name), tuple[str, ...]()
    if fit is not None and held is not None:
        _require_every_column(train)
        refitted = fit.refit(train, task.seed)
        notes = () if refitted.title == fit.title else (refitted.title,)
        fit = refitted
    risk, log_density = np.full((2, len(task.landmarks), judged.n), np.nan)
    for k, landmark in enumerate(task.landmarks):
        wanted = judged.at_risk(landmark, inclusive=True)
        places = np.flatnonzero(wanted if held is None else wanted & held)
        if len(places):
            test = judged.take(places)
            both = (
                _by_cox(task, train, test, landmark)
                if fit is None
                else _by_fit(task, fit, test, landmark)
            )
            risk[k, places], log_density[k, places] = both
    return Forecast(risk, log_density, notes)


def _require_every_column(train: Visits) -> None:
    layout = train.layout
    parts = (layout.x_names, train.x), (layout.w_names, train.w), (layout.v_names, train.v)
    for names, matrix in parts:
        for name, spread in zip(names, np.ptp(matrix, axis=0)):
            if not spread and name != "Intercept":
                raise DataError(f"{name} is constant in the other folds: merge its rare level.")


def _by_fit(
    task: Task, fit: JointFit, test: Visits, landmark: float
) -> tuple[FloatArray, FloatArray]:
    cause = fit.causes[task.cause] if fit.causes else None
    risk = fit.predict_risk(test, landmark, task.window, cause=cause)
    return risk.to_numpy(), fit.log_predictive(test, landmark)


def _by_cox(
    task: Task, train: Visits, test: Visits, landmark: float
) -> tuple[FloatArray, FloatArray]:
    """NaN where too few are left to fit it, which spoils that landmark alone."""
    learners = np.flatnonzero(train.at_risk(landmark))
    if len(learners):
        rival = LandmarkCox(train.take(learners), test, landmark)
        with suppress(ConvergenceError):
            return rival.incidence(task.window)[:, task.cause], rival.log_predictive()
    return np.full(test.n, np.nan), np.full(test.n, np.nan)
