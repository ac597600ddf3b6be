"""Scores and continuous models, read from one table for the same patients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.columns import find_column, quoted
from outlive.data.design import Design, learn
from outlive.data.formula import RightSide, right_side, split
from outlive.data.outcome import LeftSide
from outlive.data.read import DataSource, as_frame
from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray
from outlive.scores.built import BuiltScore
from outlive.scores.definition import PointScore
from outlive.scores.outcomes import Causes, Outcomes, outcome_text, read_outcomes

Model = PointScore | BuiltScore | str
Models = Mapping[str, Model] | Sequence[Model]


@dataclass(frozen=True)
class Rivals:
    """`x` has each model's columns: a score's points by variable, or a model's design matrix."""

    outcomes: Outcomes
    x: dict[str, FloatArray]
    designs: dict[str, Design]

    def regressors(self, name: str) -> FloatArray:
        """What a Cox model is fitted to: a score's total, or the design matrix."""
        return self.x[name] if name in self.designs else self.x[name].sum(axis=1, keepdims=True)


def by_name(models: Models) -> dict[str, PointScore | str]:
    """A list of models goes by the scores' own names and the formulas' text."""
    listed = [models] if isinstance(models, Model) else models
    values = list(listed.values() if isinstance(listed, Mapping) else listed)
    if not values or not all(isinstance(one, Model) for one in values):
        raise DataError("Give one or more models, each a score or covariates such as 'age + sod'.")
    plain = [one.score if isinstance(one, BuiltScore) else one for one in values]
    own = [one if isinstance(one, str) else one.name for one in plain]
    names = list(map(str, listed)) if isinstance(listed, Mapping) else own
    if len(set(names)) < len(names):
        raise DataError("Two of the models have one name: give them in a dictionary by name.")
    return dict(zip(names, plain))


def read_rivals(
    outcome: str,
    data: DataSource,
    models: Mapping[str, PointScore | str],
    horizons: ArrayLike,
    causes: Causes,
    reading: Mapping[str, Any],
    designs: Mapping[str, Design] | None = None,
) -> Rivals:
    """Keep the patients for whom every model is known. Given `designs` are not learned again."""
    if unknown := reading.keys() - {"units", "columns", "codes"}:
        raise TypeError(f"Unexpected keyword argument {quoted(sorted(unknown))}.")
    frame = as_frame(data, numbered=True)
    taken = {find_column(frame, v).name for v in LeftSide.parse(outcome_text(outcome)).variables}
    others = [str(column) for column in frame.columns if column not in taken]
    sides = {name: _side(one, others) for name, one in models.items() if isinstance(one, str)}
    scores = {name: one for name, one in models.items() if isinstance(one, PointScore)}
    earned = {
        name: score.item_points(frame, **_for_score(reading, score, scores))
        for name, score in scores.items()
    }
    keep = [variable for side in sides.values() for variable in side.variables]
    outcomes = read_outcomes(outcome, frame, horizons, causes, keep=keep, earned=earned)
    used: pd.DataFrame = frame.iloc[outcomes.rows]
    known = dict(designs or {name: learn(side, used)[0] for name, side in sides.items()})
    x = {
        name: np.ascontiguousarray(known[name].encode(used))
        if name in known
        else earned[name].to_numpy()[outcomes.rows]
        for name in models
    }
    return Rivals(outcomes, x, known)


def _side(text: str, others: list[str]) -> RightSide:
    side = right_side(split(text)[1] if "~" in text else text, others)
    if side.strata or not side.terms:
        raise DataError(f"The model '{text}' must list covariates, and no strata().")
    return side


def _for_score(
    reading: Mapping[str, Any], score: PointScore, scores: Mapping[str, PointScore]
) -> dict[str, Any]:
    """Without the settings that are meant for the other scores' variables."""
    foreign = {v for other in scores.values() for v in other.variables} - set(score.variables)
    return {
        option: {key: value for key, value in (settings or {}).items() if key not in foreign}
        for option, settings in reading.items()
    }
