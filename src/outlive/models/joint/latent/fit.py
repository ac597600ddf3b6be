"""The joint latent class model: the call that users make."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from outlive.data.columns import quoted
from outlive.data.expression import parse
from outlive.data.formula import right_side, split
from outlive.data.read import DataSource
from outlive.data.visits import Visits, prepare_visits
from outlive.errors import ConvergenceError, DataError
from outlive.families.baseline import Baseline
from outlive.families.registry import choose, get_baseline
from outlive.models.joint.base import clock_caution, joint_fields
from outlive.models.joint.latent.classification import classify
from outlive.models.joint.latent.climb import FEWEST_SUBJECTS, SMALL_CLASS, Climber, Kind
from outlive.models.joint.latent.independence import score_tests
from outlive.models.joint.latent.model import LatentModel
from outlive.models.joint.latent.predict import by_risk
from outlive.models.joint.latent.reported import reported_names, reported_values
from outlive.models.joint.latent.result import LatentFit
from outlive.models.joint.latent.search import SAME, Found, Search
from outlive.models.joint.latent.typical import typical_subject
from outlive.models.joint.marker_fit import singular_caution
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.numerics.differences import jacobian
from outlive.numerics.inference import check_count
from outlive.numerics.parallel import one_thread
from outlive.results.table import Caution

MAX_CLASSES = 10
MAX_STARTS = 10_000
_STARTS_IN_A_FOLD = 18


def joint_latent(
    marker: str,
    event: str,
    data: DataSource,
    *,
    subject: str,
    time: str,
    classes: int,
    random: str | None = None,
    class_specific: str | None = None,
    membership: str | None = None,
    baseline: str | Baseline = "weibull",
    class_hazards: str = "proportional",
    subjects: DataSource | None = None,
    visit_time: str | None = None,
    causes: Sequence[Any] | None = None,
    starts: int | None = None,
    seed: int = 0,
    n_jobs: int = 1,
) -> LatentFit:
    """Fit a joint model in which each subject belongs to one of a few unseen classes.

    A class has its own mean trajectory and its own risk. Classes are numbered from high risk to
    low. No starting values are needed: the search begins from many, and keeps the best maximum at
    which every class is a real one.

    Args:
        marker: The marker and its fixed effects, such as "CD4 ~ obstime + drug".
        event: The outcome and baseline covariates, such as "Surv(Time, death) ~ drug".
            "Surv(entry, exit, event)" gives delayed entry.
        data: A row for each visit, in any order.
        subject: The column of ids.
        time: The column of the marker's time.
        classes: The number of classes, at most 10. `ol.class_table` helps to choose it.
        random: Each subject's own effects; by default an intercept and a slope in `time`.
        class_specific: The terms of `marker` that differ by class; by default the intercept and
            the terms in `time` alone.
        membership: Covariates of the chance of each class, such as "~ drug"; by default none.
        baseline: A parametric baseline, "piecewise" or "spline".
        class_hazards: "proportional" to one baseline, or a "specific" baseline for each class.
        subjects: A second table, a row per subject, for the outcome and baseline covariates.
        visit_time: A column with the visits' times on the event's clock, if `time` is not.
        causes: The codes of competing causes. Each has its own baseline and hazard ratios.
        starts: How many starts to try for each number of classes; by default 30 for two classes
            and 20 more for each further one.
        seed: Sets the random starts.
        n_jobs: Workers to share the starts among. The result does not depend on it.

    Raises:
        ConvergenceError: If the data do not hold this many classes.
    """
    visits = prepare_visits(
        marker,
        data,
        subject=subject,
        random=random,
        time=time,
        event=event,
        subjects=subjects,
        visit_time=visit_time,
        causes=causes,
        membership=membership,
    )
    model = latent_model(visits, classes, class_specific, baseline, class_hazards)
    search = start_search(model, visits, starts, seed, n_jobs)
    with one_thread():
        *fewer, found = islice(search, classes)
        if found.best is None:
            most = max(number for number, each in enumerate(fewer, 1) if each.best)
            raise ConvergenceError(
                f"These data do not hold {classes} classes: each of {found.n_starts} starts ended "
                "with an empty or degenerate class, or no better than with fewer. Use "
                f"classes={most}, or try more starts=."
            )
        return finish(search, found)


def fits_up_to(
    model: LatentModel, visits: Visits, starts: int | None, seed: int, n_jobs: int
) -> Iterator[LatentFit | None]:
    """The fits with 1 to `model.classes` classes; None where the data do not hold that many."""
    search = start_search(model, visits, starts, seed, n_jobs)
    for found in islice(search, model.classes):
        yield finish(search, found) if found.best else None


def largest_fit(model: LatentModel, visits: Visits, seed: int) -> LatentFit:
    """The fit with as many of `model.classes` as these subjects hold, from a shorter search."""
    search = start_search(model, visits, _STARTS_IN_A_FOLD, seed, 1)
    return finish(search, [found for found in islice(search, model.classes) if found.best][-1])


def latent_model(
    visits: Visits,
    classes: int,
    class_specific: str | None,
    baseline: str | Baseline,
    class_hazards: str,
) -> LatentModel:
    """The model's structure, from the options as users give them."""
    classes = check_count(classes, "classes", 1, MAX_CLASSES)
    if visits.n < FEWEST_SUBJECTS * classes:
        raise DataError(
            f"{visits.n} subjects are too few for {classes} classes: each needs "
            f"{FEWEST_SUBJECTS} at the very least."
        )
    form = choose("class_hazards", class_hazards, ["proportional", "specific"])
    family = get_baseline(baseline)
    return LatentModel(
        classes=classes,
        proportional=form == "proportional",
        baselines=tuple(family.adapt(visits.outcome.time, e > 0) for e in visits.events.T),
        specific=_specific_columns(visits, class_specific),
        n_random=visits.z.shape[1],
        membership_centre=visits.v.mean(axis=0),
        # Without a multiplier to absorb it, centring would change the model.
        covariate_centre=visits.w.mean(axis=0) * family.has_multiplier,
    )


def start_search(
    model: LatentModel, visits: Visits, starts: int | None, seed: int, n_jobs: int
) -> Search:
    """A search that has yet to run."""
    if starts is not None:
        check_count(starts, "starts", 1, MAX_STARTS)
    check_count(seed, "seed", 0)
    return Search(model.with_classes(1), visits, starts, seed, n_jobs)


def finish(search: Search, found: Found) -> LatentFit:
    """The search's winner as a result, with its classes in order of risk."""
    assert found.best is not None
    model = found.best.model
    start = model.parameters(by_risk(model, found.best.rows, search.visits))
    reached = sum(count for end, count in found.ends if abs(end.value - found.best.value) < SAME)
    return _fit_from(search.climber, model, start, found.n_starts, reached, _maxima(found))


def same_classes(fit: LatentFit, visits: Visits) -> LatentFit:
    """The maximum nearest to a fit's, for its own subjects with some covariates changed."""
    model = fit.model
    climber = Climber(model, visits, model.rows(fit.parameters).mean(axis=0))
    classes = fit.class_probabilities.to_numpy().T
    start = climber.climb(model, fit.parameters, classes=classes, tolerance=1e-3).x
    return _fit_from(climber, model, start, fit.n_starts, fit.n_at_best, fit.maxima[:0])


def _fit_from(
    climber: Climber,
    model: LatentModel,
    start: FloatArray,
    n_starts: int,
    reached: int,
    maxima: pd.DataFrame,
) -> LatentFit:
    visits, optimum = climber.visits, climber.climb(model, start)
    if not optimum.converged:
        optimum = climber.climb(model, start, tolerance=1e-6)
    summit, causes = climber.judge(model, optimum), visits.outcome.causes
    if summit.kind < Kind.BOUNDARY:
        raise ConvergenceError(
            f"The fit with {model.classes} classes did not converge, or one collapsed: use fewer."
        )
    names = reported_names(model, visits.layout, causes)
    steps = np.clip(
        np.sqrt(optimum.covariance.diagonal()) / 100, 1e-12, 1e-3 * climber.scale[model.places]
    )
    slopes = jacobian(lambda theta: reported_values(model, theta), optimum.x, steps).T
    probabilities = climber.likelihood.posterior(model, optimum.x).probabilities
    test, as_lcmm = score_tests(climber.likelihood, model, optimum, climber.events, causes)
    infinite = tuple(name for name, flag in zip(names, summit.unbounded) if flag)
    return LatentFit(
        **joint_fields(visits, optimum, names, reported_values(model, optimum.x), slopes),
        model=model,
        classification=classify(probabilities, climber.events),
        typical=typical_subject(visits, probabilities),
        score_test=test,
        score_test_lcmm=as_lcmm,
        n_starts=n_starts,
        n_at_best=reached,
        maxima=maxima,
        infinite=infinite,
        cautions=clock_caution(visits)
        + singular_caution(visits, summit.rows[0, model.variance])
        + _boundary_caution(infinite, maxima)
        + tuple(_cautions(reached, probabilities.sum(axis=1))),
    )


def _specific_columns(visits: Visits, class_specific: str | None) -> BoolArray:
    """Which of the marker's coefficients differ by class."""
    layout = visits.layout
    design, pieces = layout.fixed, layout.fixed.covariates
    uses = [frozenset(pieces[k].name for k, _ in pairs) for pairs in design.products]
    if class_specific is None:
        in_time = {
            one.name for one in pieces if set(parse(one.expression).variables) == {layout.time}
        }
        intercept, chosen = True, [used <= in_time for used in uses]
    else:
        text = class_specific if "~" in str(class_specific) else f"~{class_specific}"
        side = right_side(split(text)[1])
        terms = {frozenset(piece.name for piece in term) for term in side.terms}
        if side.strata or terms - set(uses):
            raise DataError(
                f"class_specific may only hold terms of the marker's formula, which are "
                f"{quoted(design.terms, 12)}: got '{class_specific}'."
            )
        intercept, chosen = side.intercept, [used in terms for used in uses]
    specific = np.array([intercept] * design.intercept + chosen, dtype=bool)
    if not specific.any():
        raise DataError("class_specific leaves the classes one trajectory: give '~ 1' at least.")
    return specific


def _maxima(found: Found) -> pd.DataFrame:
    ends = [(end.value, count, end.kind.name.lower()) for end, count in found.ends]
    return pd.DataFrame(ends, columns=["loglik", "starts", "kind"])


def _boundary_caution(infinite: tuple[str, ...], maxima: pd.DataFrame) -> tuple[Caution, ...]:
    if not infinite:
        return ()
    text = (
        f"The maximum lies on the boundary: {', '.join(infinite)} cannot be told from infinity, as "
        "when a class has no events, or no members with some covariate. Ignore those estimates, "
        "their errors and any ratio made from them."
    )
    interior = maxima.loc[maxima["kind"] == "interior", "loglik"]
    if len(interior):
        text += f" The best interior maximum found has a log-likelihood of {interior.max():.2f}."
    return (Caution(text=text),)


def _cautions(reached: int, sizes: FloatArray) -> Iterator[Caution]:
    if len(sizes) > 1 and reached < 2:
        yield Caution(text="Only one start reached this maximum: try more starts= to confirm it.")
    if len(sizes) > 1 and sizes.min() < SMALL_CLASS:
        yield Caution(
            text=f"The smallest class holds about {sizes.min():.0f} subjects, too few for its "
            "intervals to be reliable."
        )
