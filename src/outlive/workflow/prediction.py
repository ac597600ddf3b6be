"""What any kind of model predicts, as one table with a row for each patient."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from outlive.data.columns import as_label, find_column, quoted
from outlive.data.subjects import Linked
from outlive.errors import DataError
from outlive.numerics.arrays import BoolArray
from outlive.numerics.parallel import track
from outlive.results.curves import Curves, by_time, check_times
from outlive.results.fit import Fit
from outlive.workflow.effects import members

if TYPE_CHECKING:  # Scores import the compiler, which most predictions do without.
    from outlive.scores.definition import PointScore

MISSING_COLUMN = "missing"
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

    A joint model gives a row for each subject, and any other a row for each row of `new`. If some
    patients lack a covariate, their rows are empty, and a last column, `missing`, names it.
    """
    if hasattr(score := getattr(model, "score", model), "item_points"):
        return _by_score(score, new, request)
    kind = members(model)[0] if isinstance(model, Fit) else None  # Pooled fits act as their parts.
    if hasattr(kind, "predict_marker"):
        return _by_subject(model, kind, new, request)
    if kind is None:
        raise DataError(f"This is no model of patients, so it cannot predict ({model.title}).")
    needed = [*kind.design.variables, *[getattr(kind, "cluster", None)] * request.conditional]
    gaps = {name: find_column(new, name).isna().to_numpy() for name in needed if name}
    return _with_gaps(
        pd.DataFrame(gaps, new.index, dtype=bool),
        lambda complete: _by_row(model, kind, new if complete.all() else new[complete], request),
    )


def _with_gaps(gaps: pd.DataFrame, predict: Callable[[BoolArray], pd.DataFrame]) -> pd.DataFrame:
    """`gaps` is by patient and covariate; `predict` is told which patients are complete."""
    complete = ~gaps.to_numpy().any(axis=1)
    if complete.all():
        return predict(complete)
    if not complete.any():
        raise DataError(
            "No patient has every covariate that the model needs. Fill in the missing values of "
            f"{quoted(gaps.columns[gaps.any()], 12)}."
        )
    known = predict(complete)
    table = known.set_axis(np.flatnonzero(complete)).reindex(range(len(gaps))).set_axis(gaps.index)
    lacking = np.full(len(gaps), None)
    names = np.array([f"{name}, " for name in gaps.columns], dtype=object)
    lacking[~complete] = [text[:-2] for text in gaps.to_numpy()[~complete] @ names]
    table[MISSING_COLUMN], table.attrs = lacking, known.attrs
    return table


def _by_row(model: Any, kind: Any, new: pd.DataFrame, request: Request) -> pd.DataFrame:
    if not hasattr(kind, "predict_survival"):
        request.allow_only(model)
        table = model.predict(new).to_frame("mean")
        table.attrs["label"] = "The population's mean marker"
        return table
    starts = range(0, len(new), _ROWS_AT_ONCE)
    label = "Predicting" if len(starts) > 1 else None
    chunks = (new.iloc[start : start + _ROWS_AT_ONCE] for start in track(starts, label))
    return pd.concat([_wide(_over_time(model, kind, rows, request)) for rows in chunks])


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


def _by_subject(model: Any, kind: Any, visits: pd.DataFrame, request: Request) -> pd.DataFrame:
    request.allow_only(model, "times", "landmark", "window", "subjects", "cause")
    landmark, layout = request.landmark, kind.layout
    if landmark is None or bool(request.times) == bool(request.window):
        raise DataError(
            "A joint model predicts from the visits up to a landmark. Give --landmark, and either "
            "--window (time after it) or --times (time from the start): --landmark 2 --window 3."
        )
    if min(request.times, default=landmark) < landmark:
        raise DataError(f"--times are counted from the start, so none can be before {landmark:g}.")
    linked = Linked.of(visits, layout.subject, request.subjects)

    def predict(complete: BoolArray) -> pd.DataFrame:
        own = None if linked.table is None else linked.table[complete].reset_index(drop=True)
        rows = visits if complete.all() else visits[complete[linked.owner]]
        return _at_landmark(model, kind, rows, landmark, replace(request, subjects=own))

    known = layout.known_at(linked, landmark).by_subject(layout.baseline_variables)
    return _with_gaps(known.isna(), predict)


def _at_landmark(
    model: Any, kind: Any, visits: pd.DataFrame, landmark: float, request: Request
) -> pd.DataFrame:
    shown, subjects = check_times(request.times or request.window), request.subjects
    windows = shown - landmark if request.times else shown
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


def _by_score(score: "PointScore", new: pd.DataFrame, request: Request) -> pd.DataFrame:
    from outlive.scores.reading import Reader

    request.allow_only(score, "times", "unit", "column", "code")
    reading = request.unit, request.column, request.code
    earned = score.item_points(new, *reading)
    gaps = earned.isna()
    if score.sexes:  # Without it, an item with a cut-off for each sex only looks missing.
        unknown = np.isnan(Reader(new, *reading).category(score.sex, score.sexes).values)
        gaps.loc[unknown, [item.variable for item in score.items if item.by_sex]] = False
        gaps[score.sex] = unknown
    return _with_gaps(gaps, lambda rows: _by_points(score, earned[rows].sum(axis=1), request))


def _by_points(score: "PointScore", points: pd.Series, request: Request) -> pd.DataFrame:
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
