"""Joint models: a patient's dynamic prediction, the latent classes, and accuracy by landmark."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from outlive.data.columns import as_label, find_column, listed, to_groups
from outlive.data.read import DataSource, as_frame
from outlive.data.visits import History
from outlive.errors import DataError
from outlive.families.registry import choose
from outlive.models.joint.accuracy.result import MEASURES, LandmarkAccuracy
from outlive.models.joint.base import JointFit, Patients
from outlive.models.joint.latent.result import LatentFit
from outlive.plot.style import DASHED, axes, colour, figure, legend, line_style, require
from outlive.plot.thin import curve
from outlive.results.curves import Curves, check_times

_ABOVE: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}


@figure
def patient(
    fit: JointFit,
    visits: Patients,
    ax: Axes | None = None,
    *,
    landmark: float,
    subject: Any = None,
    until: float | None = None,
    cause: Any = None,
    subjects: DataSource | None = None,
) -> Axes:
    """One patient's readings up to the landmark, beside the survival predicted from there.

    Args:
        fit: A joint model.
        visits: A row for each visit.
        ax: The axes to draw on.
        landmark: The time of the prediction.
        subject: The patient's id, if `visits` holds several.
        until: Where the curve ends; by default at the last time in the fitted data.
        cause: Draw this cause's cumulative incidence instead of survival.
        subjects: A second table with the covariates, if they are kept there.
    """
    require(fit, JointFit, "a joint model")
    history = _one_patient(fit, visits, subject, landmark, subjects)
    end = fit.last_time if until is None else check_times(until, "until")[0]
    if end <= landmark:
        raise DataError(f"The curve would end at {end:g}, so give an earlier landmark or until=.")
    ax, times = axes(ax), np.linspace(landmark, end, 31)
    if cause is None:
        ahead = fit.survival_curves(history, times, landmark=landmark)
    else:
        ahead = fit.risk_curves(history, landmark, times - landmark, cause=cause)
    ax.plot(history.when, history.y, "o", color=colour(0), clip_on=False)
    first = float(np.clip(history.when.min(initial=landmark), 0, None))
    if first < landmark and fit.layout.has_trajectory:
        past = np.linspace(first, landmark, 25)
        _draw_row(ax, past, fit.marker_curves(history, landmark, past), 0, color=colour(0))
    ax.axvline(landmark, **DASHED)
    ax.set(xlabel="Time", title=f"{fit.layout.subject} {as_label(history.ids[0])}")
    ax.set_ylabel(fit.layout.marker_name, color=colour(0))
    right = ax.twinx()
    _draw_row(right, times, ahead, 0, color=colour(1))
    right.set_ylim(0, 1.02)
    right.set_ylabel(ahead.label, color=colour(1))
    right.spines["right"].set_visible(True)
    return ax


@figure
def class_trajectories(fit: LatentFit, ax: Axes | None = None) -> Axes:
    """Each class's mean marker with its 95% band, for as long as the class has readings."""
    require(fit, LatentFit, "a latent class model")
    ax, curves = axes(ax), fit.class_trajectories()
    times = curves.estimate.columns.to_numpy(float)
    for row, label in enumerate(_class_labels(fit)):
        seen = times[: max(np.searchsorted(times, fit.typical.last_read[row], side="right"), 2)]
        _draw_row(ax, seen, curves, row, label=label, **line_style(row))
    ax.set(xlabel=fit.layout.visit_time or fit.layout.time, ylabel=curves.label)
    legend(ax, ncols=4, **_ABOVE)
    return ax


@figure
def class_survival(fit: LatentFit, ax: Axes | None = None, *, cause: Any = None) -> Axes:
    """Each class's survival, or its cumulative incidence of a `cause`, with 95% bands."""
    require(fit, LatentFit, "a latent class model")
    ax, curves = axes(ax), fit.class_survival(cause=cause)
    times = curves.estimate.columns.to_numpy(float)
    for row, label in enumerate(_class_labels(fit)):
        _draw_row(ax, times, curves, row, label=label, **line_style(row))
    ax.set(xlabel="Time", ylabel=curves.label, ylim=(0, 1.02))
    legend(ax)
    return ax


@figure
def landmark_auc(
    accuracy: LandmarkAccuracy, ax: Axes | None = None, *, measure: str = "auc"
) -> Axes:
    """Each model's AUC by landmark, with intervals; or its "brier" or "epoce"."""
    require(accuracy, LandmarkAccuracy, "the result of ol.landmark_accuracy")
    measure = choose("measure", measure, MEASURES)
    ax, table = axes(ax), pd.DataFrame(accuracy.estimates.loc[measure]).dropna(subset="estimate")
    landmarks = np.unique(accuracy.counts.index)
    models = table.groupby(level="model", sort=False)
    nudge = 0.012 * (np.ptp(landmarks) or 1.0)
    for place, (name, rows) in enumerate(models):
        at = rows.index.get_level_values(0).to_numpy(float) + nudge * (
            place - len(models) / 2 + 0.5
        )
        ax.vlines(at, rows["lower"], rows["upper"], color=colour(place), linewidth=0.8, alpha=0.6)
        ax.plot(at, rows["estimate"], marker="o", label=str(name), **line_style(place))
    if len(landmarks) <= 12:
        ax.set_xticks(landmarks, [f"{landmark:.4g}" for landmark in landmarks])
    ahead = "" if measure == "epoce" else f" (window of {accuracy.window:g})"
    ax.set(xlabel="Landmark", ylabel=MEASURES[measure] + ahead)
    legend(ax, ncols=3, **_ABOVE)
    return ax


def _one_patient(
    fit: JointFit, visits: Patients, subject: Any, landmark: float, subjects: DataSource | None
) -> History:
    """Other patients' rows are not read, so a fault in them does not matter."""

    def own(table: DataSource) -> pd.DataFrame:
        frame = as_frame(table)
        groups = to_groups(find_column(frame, fit.layout.subject))
        return frame[groups.codes == _place(groups.labels, subject)]

    if isinstance(visits, History):
        return visits.take(np.array([_place(visits.ids, subject)])).until(landmark)
    rows = own(visits)
    subject = find_column(rows, fit.layout.subject).iloc[0]
    return fit.layout.history(rows, landmark, None if subjects is None else own(subjects))


def _place(ids: pd.Index, subject: Any) -> int:
    names = list(map(as_label, ids))
    if subject is None and len(names) == 1:
        return 0
    if subject is None or as_label(subject) not in names:
        raise DataError(f"Give subject= as one of the ids in the table: {listed(names)}.")
    return names.index(as_label(subject))


def _class_labels(fit: LatentFit) -> list[str]:
    shares = np.asarray(fit.classification.proportions)
    return [f"Class {number} ({share:.0%})" for number, share in enumerate(shares, 1)]


def _draw_row(ax: Axes, x: Any, curves: Curves, row: int, **style: Any) -> None:
    parts = curves.estimate, curves.lower, curves.upper
    y, lower, upper = (part.to_numpy()[row, : len(x)] for part in parts)
    curve(ax, x, y, (lower, upper), **style)
