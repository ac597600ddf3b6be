"""The search for the best maximum, one class at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from outlive.data.visits import Visits
from outlive.errors import ConvergenceError
from outlive.models.joint.latent.climb import Climber, Kind, Summit
from outlive.models.joint.latent.model import LatentModel
from outlive.models.joint.latent.outposts import Outposts
from outlive.models.joint.latent.starts import Parent, Start
from outlive.models.joint.mixed import fit_marker, products_of
from outlive.numerics.arrays import FloatArray
from outlive.numerics.optimize import Optimum
from outlive.numerics.parallel import parallel_map

SAME = 2e-3  # Log-likelihoods this close belong to one maximum.
_BOUNDARY_MARGIN = 10.0  # An infinite coefficient must gain this much to beat an interior maximum.
_SHORT_STEPS = 8
_HOPELESS = 12.0  # A short run that is this far behind, and in the worse half, is not finished.
_SAMPLE, _SAMPLE_EVENTS = 2500, 400  # Starts are tried on a sample of a larger cohort.
_FINALISTS = 4


@dataclass(frozen=True, eq=False)
class Found:
    """A search's result: the winner if there is one, and every distinct end with its count."""

    best: Summit | None
    ends: list[tuple[Summit, int]]
    n_starts: int


class Search:
    """Fits 1, 2, 3 ... classes in turn, each from the last and from starts of its own."""

    def __init__(
        self, model: LatentModel, visits: Visits, starts: int | None, seed: int, n_jobs: int
    ) -> None:
        self._model, self._starts, self._seed, self._n_jobs = model, starts, seed, n_jobs
        self.visits, self._first_rows = visits, _first_rows(model, visits)
        centre = self._first_rows[0]
        self.climber = self._scout = Climber(model, visits, centre)
        size = int(max(_SAMPLE, _SAMPLE_EVENTS * visits.n / visits.events.sum(axis=0).min()))
        if visits.n > 1.5 * size:
            sample = np.sort(np.random.default_rng(seed).choice(visits.n, size, replace=False))
            # With everyone's scale, since a rare level may be missing from the sample.
            self._scout = Climber(model, visits.take(sample), centre, self.climber.scale)

    def __iter__(self) -> Iterator[Found]:
        one = self._one_class()
        yield Found(one, [(one, 1)], 1)
        root = Parent(self._scout, one)
        parents, floor, classes = [root], one.value, 1
        while True:
            classes += 1
            found = self._search(self._model.with_classes(classes), root, parents, floor)
            yield found
            ranked = _ranked([end for end, _ in found.ends])
            parents = [Parent(self._scout, summit) for summit in ranked[:2]]
            floor = found.best.value if found.best else floor

    def _one_class(self) -> Summit:
        model, climber = self._model, self.climber
        climbs = [climber.climb(model, model.parameters(row[None])) for row in self._first_rows]
        finished = [optimum for optimum in climbs if optimum.converged]
        if not finished:
            raise ConvergenceError(
                "The hazard model did not converge, even with one class: choose a simpler baseline "
                "or fewer covariates."
            )
        return climber.judge(model, max(finished, key=lambda optimum: optimum.value))

    def _search(
        self, model: LatentModel, root: Parent, parents: list[Parent], floor: float
    ) -> Found:
        rng = np.random.default_rng([self._seed, model.classes])
        budget = self._starts or 20 * (model.classes - 1) + 10
        later = budget // 3 if model.classes > 2 or not model.proportional else 0
        summits = self._run(model, _first_starts(model, root, parents, rng, budget - later))
        leaders = [Parent(self._scout, summit) for summit in _ranked(summits)[:3]]
        for_later = (
            _later_starts(leaders, rng, later)
            if leaders
            else [root.scatter(model.classes, rng) for _ in range(later)]
        )
        ends = _distinct(summits + self._run(model, for_later))
        if self._scout is not self.climber:
            ends = self._on_everyone(ends)
        ranked = _ranked([end for end, _ in ends if end.value > floor + SAME])
        return Found(ranked[0] if ranked else None, ends, budget)

    def _run(self, model: LatentModel, starts: list[Start]) -> list[Summit]:
        """Short runs from every start, and then the rest of the way for those with a chance."""
        if not starts:
            return []
        run = partial(parallel_map, shared=(self._scout, model), n_jobs=self._n_jobs)
        runs = run(_short_run, starts, label=f"{model.classes} classes")
        values = np.array([optimum.value for optimum in runs])
        least = min(np.median(values), values.max() - _HOPELESS)
        return run(_finish, [each for each in runs if each.converged or each.value >= least])

    def _on_everyone(self, ends: list[tuple[Summit, int]]) -> list[tuple[Summit, int]]:
        """Climb on from the sample's best maxima, with all the subjects."""
        counts = dict(ends)
        sound = [end for end, _ in ends if end.kind >= Kind.BOUNDARY][:_FINALISTS]
        chosen = [end for end in sound if end.value > sound[0].value - 2 * _HOPELESS]
        # With everyone, the best interior maximum may yet beat those on the boundary.
        chosen += [end for end in _ranked(list(counts))[:1] if end not in chosen]
        if not chosen:
            return []
        shared = (self.climber, chosen[0].model)
        summits = parallel_map(
            _continue, [e.optimum for e in chosen], shared=shared, n_jobs=self._n_jobs
        )
        return _distinct([new for new, old in zip(summits, chosen) for _ in range(counts[old])])


def _short_run(shared: tuple[Climber, LatentModel], start: Start) -> Optimum:
    climber, model = shared
    parameters = model.parameters(start.rows)
    if start.classes is not None:
        parameters = climber.climb(model, parameters, steps=3, classes=start.classes).x
    return climber.climb(model, parameters, steps=_SHORT_STEPS, tolerance=1e-6)


def _finish(shared: tuple[Climber, LatentModel], optimum: Optimum) -> Summit:
    climber, model = shared
    return climber.judge(model, optimum) if optimum.converged else _continue(shared, optimum)


def _continue(shared: tuple[Climber, LatentModel], optimum: Optimum) -> Summit:
    """Climb in stages, so as to give up on a class as soon as it has collapsed."""
    climber, model = shared
    for _ in range(5):
        optimum = climber.climb(model, optimum.x, steps=15, tolerance=1e-6)
        summit = climber.judge(model, optimum)
        if summit.kind != Kind.UNFINISHED or optimum.iterations < 15:
            break
    return summit


def _first_starts(
    model: LatentModel, root: Parent, parents: list[Parent], rng: np.random.Generator, count: int
) -> list[Start]:
    """Even splits along each trait for up to half of the starts, then outposts and random ones."""
    axes = np.eye(root.n_traits)
    planned = [partial(root.bands, model.classes, axis) for axis in axes]
    for parent in parents[:1]:
        planned += [partial(parent.split, g, a, 0.5) for a in axes for g in range(len(parent.rows))]
    starts = [make() for make in planned[: (count + 1) // 2]]
    for parent in parents[:1]:
        starts += islice(Outposts(parent).starts(), count * 3 // 10)
    for turn in range(count - len(starts)):
        if turn % 2 or not parents:
            starts.append(root.scatter(model.classes, rng))
        else:
            starts.append(parents[turn // 2 % len(parents)].random_split(rng))
    return starts


def _later_starts(leaders: list[Parent], rng: np.random.Generator, count: int) -> list[Start]:
    """Changes to the best fits so far."""
    starts = []
    for turn in range(count):
        leader = leaders[turn % len(leaders) if turn >= count // 2 else 0]
        reshape = turn % 2 and not leader.model.proportional
        starts.append(leader.reshape(rng) if reshape else leader.move(rng))
    return starts


def _distinct(summits: list[Summit]) -> list[tuple[Summit, int]]:
    """Each end point, highest first, with the number of climbs that reached it."""
    groups: list[list[Summit]] = []
    for summit in sorted(summits, key=lambda summit: -summit.value):
        if groups and groups[-1][0].value - summit.value < SAME:
            groups[-1].append(summit)
        elif np.isfinite(summit.value):
            groups.append([summit])
    return [(max(group, key=lambda summit: summit.kind), len(group)) for group in groups]


def _ranked(summits: list[Summit]) -> list[Summit]:
    """The distinct maxima that may win, best first."""
    sound = [end for end, _ in _distinct(summits) if end.kind >= Kind.BOUNDARY]
    return sorted(sound, key=lambda end: _BOUNDARY_MARGIN * (end.kind == Kind.BOUNDARY) - end.value)


def _first_rows(model: LatentModel, visits: Visits) -> list[FloatArray]:
    """Starts for one class: the mixed model, with each of the baselines' own starts."""
    outcome, row = visits.outcome, np.zeros(model.width)
    row[model.beta.start :] = fit_marker(products_of(visits)).x
    starts = [
        baseline.starts(outcome.time, happened > 0, outcome.start)
        for baseline, happened in zip(model.baselines, visits.events.T)
    ]
    rows = np.tile(row, (len(starts[0]), 1))
    for baseline, cause, working in zip(model.baselines, model.causes, starts):
        rows[:, cause.baseline] = working
        if baseline.has_multiplier:
            rows[:, cause.shift], rows[:, cause.baseline.start] = rows[:, cause.baseline.start], 0
    return list(rows)
