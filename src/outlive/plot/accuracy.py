"""ROC curves, calibration and decision curves."""

import numpy as np
from matplotlib.axes import Axes

from outlive.errors import DataError
from outlive.evaluation.calibration import Calibration
from outlive.evaluation.decision import TREAT_ALL, TREAT_NONE, DecisionCurve
from outlive.evaluation.roc import Roc
from outlive.plot.style import COLOURS, DASHED, GREY, INK, axes, figure, legend, line_style, require
from outlive.plot.thin import curve

SQUARE = (4.4, 4.2)


@figure
def roc(result: Roc, ax: Axes | None = None) -> Axes:
    """The curves that `ol.roc` returned, with each model's AUC."""
    require(result, Roc, "the result of ol.roc")
    if result.curves is None:
        raise DataError("A saved ROC result holds no thresholds, so it cannot be drawn.")
    ax = _square(ax, 1.0)
    for place, (model, area) in enumerate(result.auc.iterrows()):
        sensitivity, specificity = result.curves.loc[model].to_numpy().T
        label = f"AUC {area.estimate:.3f} ({area.lower:.3f} to {area.upper:.3f})"
        label = label if len(result.auc) == 1 else f"{model}: {label}"
        curve(ax, 1 - specificity, sensitivity, label=label, **line_style(place))
    ax.set(xlabel="1 − specificity", ylabel=f"Sensitivity at time {result.horizon:g}")
    legend(ax, loc="lower right")
    return ax


@figure
def calibration(result: Calibration, ax: Axes | None = None, *, smooth: bool = True) -> Axes:
    """What `ol.calibration` returned: each group with its interval, and the smooth curve."""
    require(result, Calibration, "the result of ol.calibration")
    groups, line = result.groups, result.curve
    highest = np.nanmax(np.append(groups[["predicted", "upper"]], line["predicted"]))
    ax = _square(ax, min(1.0, 1.08 * highest))
    if smooth and len(line):
        ax.plot(line["predicted"], line["observed"], color=COLOURS[1], label="Smoothed")
    ax.vlines(groups["predicted"], groups["lower"], groups["upper"], COLOURS[0], linewidth=0.9)
    label = f"Groups ({result.level * 100:g}%)"
    ax.plot(groups["predicted"], groups["observed"], "o", color=COLOURS[0], label=label)
    ax.set(xlabel=f"Predicted risk by time {result.horizon:g}", ylabel="Observed risk")
    legend(ax, loc="lower right" if result.observed_over_expected > 1 else "upper left")
    return ax


@figure
def decision_curve(result: DecisionCurve, ax: Axes | None = None) -> Axes:
    """The net benefit that `ol.decision_curve` returned, up to where no model has any left."""
    require(result, DecisionCurve, "the result of ol.decision_curve")
    ax, benefit = axes(ax), result.net_benefit
    models = benefit.drop(columns=[TREAT_ALL, TREAT_NONE])
    marker = "o" if len(benefit) < 10 else None
    for place, (model, values) in enumerate(models.items()):
        label = "Model" if model == "risk" else model
        ax.plot(values, label=label, marker=marker, **line_style(place))
    ax.plot(benefit[TREAT_ALL], color=GREY, linewidth=1, marker=marker, label="Treat all")
    ax.plot(benefit[TREAT_NONE], color=INK, linewidth=0.8, linestyle="--", label="Treat none")
    useful = benefit.index[(benefit > 0).any(axis=1)]
    end = min(useful.max() + 0.1 if len(useful) else 1.0, benefit.index.max() + 0.01)
    ax.set(xlim=(0, end), ylim=(-0.15 * result.observed, 1.05 * result.observed))
    ax.set(xlabel=f"Threshold of risk by time {result.horizon:g}", ylabel="Net benefit")
    legend(ax, loc="upper right")
    return ax


def _square(ax: Axes | None, end: float) -> Axes:
    """Equal axes from 0 to `end`, with their diagonal."""
    ax, limits = axes(ax, SQUARE), (-0.015 * end, 1.015 * end)
    ax.plot([0, end], [0, end], **DASHED)
    ax.set(xlim=limits, ylim=limits, aspect="equal")
    return ax
