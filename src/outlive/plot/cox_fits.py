"""A Cox model's diagnostics and curves."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from outlive.data.bases import natural_spline
from outlive.data.columns import quoted, to_numbers
from outlive.data.read import DataSource, as_frame
from outlive.errors import DataError
from outlive.families.registry import choose
from outlive.models.cox.causes import CauseSpecificCoxFit
from outlive.models.cox.incidence import Incidence
from outlive.models.cox.proportionality import TRANSFORMS, time_scale
from outlive.models.cox.result import CoxFit
from outlive.numerics.arrays import FloatArray
from outlive.numerics.inference import normal_quantile
from outlive.plot.style import COLOURS, DASHED, GREY, axes, figure, legend, line_style
from outlive.plot.thin import curve, evenly, in_cloud
from outlive.results.curves import survival_limits
from outlive.results.fit import from_rows

MOST_CURVES = 12
_DOTS: dict[str, Any] = {"s": 7, "color": GREY, "alpha": 0.45, "linewidths": 0}


@figure
def schoenfeld(
    fit: CoxFit, ax: Axes | None = None, *, term: str | None = None, transform: str = "km"
) -> Axes:
    """A coefficient over time, which is level if hazards are proportional.

    Dots are scaled Schoenfeld residuals, and the line is their trend with a 95% band. Dots far
    from that band lie outside the frame.

    Args:
        fit: A Cox model.
        ax: The axes to draw on.
        term: A name in `fit.coef`; by default the first.
        transform: The scale of time: "km", "rank", "identity" or "log".
    """
    _require_plain_cox(fit)
    names = list(fit.coef.index)
    term = names[0] if term is None and names else term
    if term is None or term not in names:
        raise DataError(
            f"There is no coefficient {term!r}. The model has {quoted(names, 30) or 'none'}."
        )
    transform = choose("transform", transform, TRANSFORMS)
    return draw_schoenfeld(axes(ax), fit, fit.residuals("scaled_schoenfeld")[term], transform)


def draw_schoenfeld(
    ax: Axes, fit: CoxFit, scaled: pd.Series, transform: str, dots: bool = True
) -> Axes:
    """Draw one column of a fit's scaled Schoenfeld residuals."""
    data, term = from_rows(fit.rows, "residuals").data, str(scaled.name)
    time, values = scaled.index.to_numpy(float), scaled.to_numpy()
    weights = data.model.weights[data.events_in_order()]
    x = time_scale(data, transform, time)
    grid, trend, spread = _trend(x, values, weights)
    margin = normal_quantile(0.95) * spread * fit.se[term] * np.sqrt(weights.sum())
    if dots:
        shown = in_cloud(x, values, 600)
        ax.scatter(x[shown], values[shown], **_DOTS)
    ax.axhline(fit.coef[term], **DASHED)
    curve(ax, grid, trend, (trend - margin, trend + margin), color=COLOURS[0])
    low, high = (trend - margin).min(), (trend + margin).max()
    bottom, top = ax.get_ylim()
    ax.set_ylim(max(bottom, low - 2 * (high - low)), min(top, high + 2 * (high - low)))
    if transform != "identity":
        ticks = np.unique(np.searchsorted(x, np.linspace(x[0], x[-1], 4)).clip(max=len(x) - 1))
        ax.set_xticks(x[ticks], [f"{float(format(t, '.3g')):g}" for t in time[ticks]])
    ax.set(xlabel="Time", ylabel="Log hazard ratio", title=term)
    return ax


@figure
def cox_residuals(
    fit: CoxFit,
    ax: Axes | None = None,
    *,
    kind: str = "deviance",
    against: pd.Series | None = None,
    dots: bool = True,
) -> Axes:
    """Residuals and their trend. A bend in the trend suggests a spline or a transform.

    Args:
        fit: A Cox model.
        ax: The axes to draw on.
        kind: "deviance" shows outlying rows, and "martingale" the shape of an effect.
        against: A column of the table that was fitted; by default the linear predictor.
        dots: Whether to draw each row. Without them, the trend has a rough 95% band.
    """
    _require_plain_cox(fit)
    kind = choose("kind", kind, ["deviance", "martingale"])
    values, data = fit.residuals(kind), from_rows(fit.rows, "residuals").data
    column = fit.linear_predictor().rename("Linear predictor") if against is None else against
    if not column.index.equals(values.index):
        if not (column.index.is_unique and values.index.isin(column.index).all()):
            raise DataError("against must be a column of the table that was fitted.")
        column = column.loc[values.index]
    x = to_numbers(column)
    known = np.isfinite(x)
    x, y, weights = x[known], values.to_numpy()[known], data.unsorted(data.model.weights)[known]
    ax, (grid, trend, spread) = axes(ax), _trend(x, y, weights)
    margin = normal_quantile(0.95) * spread * np.sqrt(np.mean(weights * y**2))
    if dots:
        shown = in_cloud(x, y)
        ax.scatter(x[shown], y[shown], **_DOTS)
    ax.axhline(0, **DASHED)
    curve(ax, grid, trend, None if dots else (trend - margin, trend + margin), color=COLOURS[0])
    ax.set(xlabel=str(column.name), ylabel=f"{kind.capitalize()} residual")
    return ax


@figure
def average_patient(fit: CoxFit, *, ax: Axes | None = None) -> Axes:
    """Predicted survival at the means of the covariates, in each of the first strata."""
    fit.require_single_cause()
    ax, baseline = axes(ax), fit.baseline
    risk = baseline.risk(baseline.centre[None], fit.coef.to_numpy())[0]
    labels = fit.design.strata_labels[:MOST_CURVES] or [""]
    for stratum, label in enumerate(labels):
        times = np.concatenate(
            [[0], baseline.time[baseline.steps(stratum)], [baseline.last_time[stratum]]]
        )
        codes = np.array([stratum])
        se = baseline.errors(baseline.centre[None], codes, times, fit.covariance.to_numpy())[0]
        estimate, *band = survival_limits(risk * baseline.at(codes, times)[0], risk * se, 0.95)
        limits = (band[0], band[1]) if len(labels) <= 3 else None
        curve(ax, times, estimate, limits, steps=True, label=label, **line_style(stratum))
    legend(ax)
    ax.set(xlabel="Time", ylabel="Survival", xlim=(0, None), ylim=(0, 1.02))
    return ax


@figure
def incidence(
    fit: CauseSpecificCoxFit,
    ax: Axes | None = None,
    *,
    new: DataSource | None = None,
    cause: Any = None,
) -> Axes:
    """Predicted cumulative incidence, with competing causes allowed for.

    Args:
        fit: Cause-specific Cox models.
        ax: The axes to draw on.
        new: Patients, of whom the first few are drawn. By default, the means of the covariates in
            each stratum.
        cause: The one cause to draw; by default all.
    """
    if not isinstance(fit, CauseSpecificCoxFit):
        raise DataError("Cumulative incidence needs a fit by ol.cox with causes=.")
    parts = list(fit.by_cause.values())
    causes = fit.causes if cause is None else [fit.for_cause(cause).cause]
    if new is None:
        labels = fit.design.strata_labels or [""]
        x, strata = np.tile(parts[0].baseline.centre, (len(labels), 1)), np.arange(len(labels))
    else:
        frame = as_frame(new)
        labels = [f"row {name}" for name in frame.index]
        x, strata = fit.design.encode(frame), fit.design.strata_codes(frame)
    ax, drawn = axes(ax), 0
    for row, label in enumerate(labels[: max(MOST_CURVES // len(causes), 1)]):
        steps = [part.baseline.time[part.baseline.steps(strata[row])] for part in parts]
        times = np.unique(np.concatenate([[0, parts[0].baseline.last_time[strata[row]]], *steps]))
        states = Incidence(parts, strata[row], times).states(x[row : row + 1])[0]
        for name in causes:
            text = ", ".join(filter(None, [f"Cause {name}", label]))
            risk = states[:, fit.causes.index(name)]
            curve(ax, times, risk, steps=True, label=text, **line_style(drawn))
            drawn += 1
    legend(ax)
    ax.set(xlabel="Time", ylabel="Cumulative incidence", xlim=(0, None), ylim=(0, None))
    return ax


def _require_plain_cox(fit: object) -> None:
    if not isinstance(fit, CoxFit):
        raise DataError(
            "This plot takes a fit by ol.cox; with competing risks, fit.for_cause(...)."
        )


def _trend(
    x: FloatArray, y: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """A grid, the least-squares natural spline on it, and its error per unit of noise."""
    distinct = np.unique(x)
    grid = np.linspace(distinct[0], distinct[-1], 80)
    points = np.append(grid, x)
    basis = np.ones((len(points), 1))
    if len(distinct) > 1:
        knots = distinct[evenly(len(distinct), 4)]
        basis = np.hstack([basis, natural_spline({"knots": knots}, points)])
    on_grid, at_rows = basis[: len(grid)], basis[len(grid) :]
    inverse = np.linalg.pinv(at_rows.T * weights @ at_rows)
    trend = on_grid @ inverse @ (at_rows.T @ (weights * y))
    return grid, trend, np.sqrt((on_grid @ inverse * on_grid).sum(axis=1))
