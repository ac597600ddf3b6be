"""What any kind of model predicts, as one table with a row for each patient."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd

from outlive.data.columns import as_label
from outlive.errors import DataError
from outlive.numerics.parallel import track
from outlive.results.curves import Curves, by_time, check_times

_ROWS_AT_ONCE = 50_000
Part = tuple[str, Curves | pd.DataFrame]
"""What columns are called, and their values with a column per time."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `outlive predict`, under the same names."""

    times: Sequence[float] = ()
    landmark: float | None = None
    window: Sequence[float] = ()
    subjects: pd.DataFrame | None = None
    cause: Sequence[str] = ()
    conditional: bool = False
    intervals: bool = True
    level: float = 0.95
    unit: Mapping[str, str] = field(default_factory=dict)
    column: Mapping[str, str] = field(default_factory=dict)
    code: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def allow_only(self, model: Any, *names: str) -> None:
        """An option that did nothing would leave the user believing that it had."""
        for one in fields(self):
            value = getattr(self, one.name)
            unset = not value if one.default in (MISSING, ()) else value is one.default
            if one.name not in (*names, "intervals", "level") and not unset:
                raise DataError(f"--{one.name} does not apply to this model ({model.title}).")


def prediction_table(model: Any, new: pd.DataFrame, request: Request) -> pd.DataFrame:
    """Columns such as `survival_365` and `survival_365_lower`; `attrs["label"]` says what they are.

    A joint model gives a row for each subject, and any other a row for each row of `new`.
    """
    kind = model.fits[0] if hasattr(model, "fits") else model  # A pooled fit acts as its parts do.
    if hasattr(getattr(model, "score", model), "item_points"):
        return _by_score(getattr(model, "score", model), new, request)
    if hasattr(kind, "predict_marker"):
        return _at_landmark(model, kind, new, request)
    if hasattr(kind, "predict_survival"):
        starts = range(0, len(new), _ROWS_AT_ONCE)
        label = "Predicting" if len(starts) > 1 else None
        chunks = (new.iloc[start : start + _ROWS_AT_ONCE] for start in track(starts, label))
        return pd.concat([_wide(_over_time(model, kind, rows, request)) for rows in chunks])
    if hasattr(kind, "predict"):
        request.allow_only(model)
        table = model.predict(new).to_frame("mean")
        table.attrs["label"] = "The population's mean marker"
        return table
    raise DataError(f"This is no model of patients, so it cannot predict ({model.title}).")


def _over_time(model: Any, kind: Any, new: pd.DataFrame, request: Request) -> Iterator[Part]:
    causes = getattr(kind, "causes", None) or ()
    knows_clusters = "conditional" in inspect.signature(kind.predict_survival).parameters
    request.allow_only(model, "times", *["cause"] * bool(causes), *["conditional"] * knows_clusters)
    if not request.times:
        raise DataError("Give the times to predict for, in the data's own unit: --times 365 730.")
    options = {"conditional": True} if request.conditional else {}
    if request.intervals and hasattr(kind, "survival_curves"):
        survival, risk = "survival_curves", "risk_curves"
        options |= {"level": request.level}  # type: ignore[dict-item]
    else:
        survival, risk = "predict_survival", "predict_risk"
    for cause in request.cause or causes:
        yield (
            f"risk_cause_{cause}",
            getattr(model, risk)(new, request.times, cause=cause, **options),
        )
    if not request.cause:
        name = "event_free" if causes else "survival"
        yield name, getattr(model, survival)(new, request.times, **options)


def _at_landmark(model: Any, kind: Any, visits: pd.DataFrame, request: Request) -> pd.DataFrame:
    request.allow_only(model, "times", "landmark", "window", "subjects", "cause")
    landmark, subjects = request.landmark, request.subjects
    if landmark is None or bool(request.times) == bool(request.window):
        raise DataError(
            "A joint model predicts from the visits up to a landmark. Give --landmark, and either "
            "--window (time after it) or --times (time from the start): --landmark 2 --window 3."
        )
    shown = check_times(request.times or request.window)
    windows = shown - landmark if request.times else shown
    if (windows < 0).any():
        raise DataError(f"--times are counted from the start, so none can be before {landmark:g}.")
    parts: list[Part] = []
    causes: Sequence[str | None] = kind.causes if len(kind.causes) > 1 else [None]
    for cause in request.cause or causes:
        options = {"cause": cause, "subjects": subjects}
        if request.intervals:
            curves = model.risk_curves(visits, landmark, windows, level=request.level, **options)
            limits = curves.estimate.to_numpy(), curves.lower.to_numpy(), curves.upper.to_numpy()
            risk = Curves.from_arrays(
                limits, curves.estimate.index, shown, curves.label, curves.level
            )
        else:
            risks = pd.concat(
                [model.predict_risk(visits, landmark, w, **options) for w in windows], axis=1
            )
            risk = by_time(risks.to_numpy(), risks.index, shown, "Risk")
        name = "risk" if cause is None else f"risk_cause_{cause}"
        parts.append((f"{name}_{'by' if request.times else 'within'}", risk))
    table = _wide(iter(parts))
    if hasattr(model, "predict_class"):
        classes = model.predict_class(visits, landmark, subjects=subjects)
        for place, (_, chance) in enumerate(classes.items(), 1):
            table[f"class_{place}"] = chance.to_numpy()
    table.attrs["label"] += f", given no event by {landmark:g} and the readings until then"
    return table


def _by_score(score: Any, new: pd.DataFrame, request: Request) -> pd.DataFrame:
    request.allow_only(score, "times", "unit", "column", "code")
    points = score.points(new, request.unit, request.column, request.code)
    if score.risk_table is None and not request.times:
        table = pd.DataFrame(index=points.index)
        table.attrs["label"] = "Points"
    else:
        risks = score.calibrated()
        if request.level != 0.95:
            raise DataError("A score's card holds 95% intervals only: leave out --level.")
        times = risks.pick(request.times or None)
        estimate, lower, upper = (
            risks.lookup(points.to_numpy(), times, part) for part in ("estimate", "lower", "upper")
        )
        curves = Curves.from_arrays(
            (estimate, lower, upper), points.index, times, risks.label, 0.95
        )
        name = "risk" if risks.cause is None else f"risk_cause_{risks.cause}"
        table = _wide(iter([(name, curves if request.intervals else curves.estimate)]))
    table.insert(0, "points", points.convert_dtypes())
    return table


def _wide(parts: Iterator[Part]) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    labels = []
    for name, part in parts:
        frames = {"": part}
        if isinstance(part, Curves):
            frames = {"": part.estimate, "_lower": part.lower, "_upper": part.upper}
        estimate: Any = frames[""]
        labels.append(estimate.attrs.get("label", name))
        for place, time in enumerate(estimate.columns):
            for ending, frame in frames.items():
                columns[f"{name}_{as_label(time)}{ending}"] = np.asarray(frame)[:, place]
    table = pd.DataFrame(columns, estimate.index)
    table.attrs["label"] = "; ".join(dict.fromkeys(labels))
    return table
