"""Plots that several kinds of result have, each kind drawn by its own module."""

from typing import Any

from matplotlib.axes import Axes

from outlive.errors import DataError
from outlive.results.dispatch import handler

# By the name of a result's class, or of a base class: a function (result, *, ax, **options).
SURVIVAL = {
    "BayesFit": "outlive.plot.posteriors:average_survival",
    "CoxFit": "outlive.plot.cox_fits:average_patient",
    "CauseSpecificCoxFit": "outlive.plot.cox_fits:incidence",
    "LatentFit": "outlive.plot.joint:class_survival",
    "FrailtyFit": "outlive.plot.frailty_fits:fitted_survival",
    "StepCurves": "outlive.plot.estimated:kaplan_meier",
    "Curves": "outlive.plot.predicted:predicted",
    "DataFrame": "outlive.plot.predicted:predicted",
    "Fit": "outlive.plot.predicted:for_patients",
}


def survival(result: Any, ax: Axes | None = None, **options: Any) -> Axes:
    """Survival curves: Kaplan-Meier estimates, a fit's curves, or predictions for patients.

    Args:
        result: An estimate, a fit, or what `predict_survival` returned.
        ax: The axes to draw on.
        **options: For a fit, `new=` is a table of patients to draw and `times=` their times.
    """
    kinds = {"Fit": SURVIVAL["Fit"]} if "new" in options else SURVIVAL
    draw = handler(kinds, result)
    if draw is None:
        raise DataError(f"{type(result).__name__} has no survival curves to plot.")
    return draw(result, ax=ax, **options)
