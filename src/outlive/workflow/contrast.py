"""The effect of being one kind of patient and not another, with its interval."""

import re
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from outlive.data.columns import as_label, find_column, quoted
from outlive.data.design import Design
from outlive.data.expression import parse
from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray
from outlive.numerics.inference import delta_se, normal_quantile
from outlive.results.fit import Fit, LikelihoodFit, wald_table
from outlive.results.result import Result
from outlive.results.table import Block, Caution, Table
from outlive.savable import savable
from outlive.workflow.effects import Part, estimates, members, parts_of, pooled, spline_knots
from outlive.workflow.pool import student_table

Profiles: TypeAlias = Mapping[str, Any] | pd.Series | pd.DataFrame
"""Covariate values by name, for one patient or for several."""

_MOST_SHOWN = 12
_SPLINE_OPTIONS = re.compile(r",\s*(df|knots|degree|lower_bound|upper_bound)\s*=.*")


@savable
class Contrast(Result):
    """Each of `profiles` against the `reference`.

    `effects` has a table for each part of the model that they differ in, with a row per profile:
    coef (the difference in the linear predictor), se, its ratio if any, lower, upper and p_value.
    """

    model: str
    profiles: pd.DataFrame
    reference: str
    effects: dict[str, pd.DataFrame]
    level: float
    note: str = ""
    cautions: tuple[Caution, ...] = ()

    @property
    def title(self) -> str:
        return f"Contrast with {self.reference}"

    @property
    def along(self) -> str | None:
        """The one measurement that the profiles run over, if they are enough to make a curve."""
        varied = [name for name, column in self.profiles.items() if column.nunique() > 1]
        smooth = len(varied) == 1 and len(self.profiles) > _MOST_SHOWN
        return varied[0] if smooth and self.profiles[varied[0]].dtype.kind in "iuf" else None

    def table(self) -> pd.DataFrame:
        """The effects by profile, and by part if the model has several."""
        if list(self.effects) == [""]:
            return self.effects[""]
        return pd.concat(self.effects, names=["part"])

    def headline(self) -> dict[str, Any]:
        return {"reference": self.reference, "effects": self.table().reset_index()}

    def summary(self) -> list[Block]:
        blocks: list[Block] = [self.model, *self.cautions]
        for label, table in self.effects.items():
            ratio = ratio_of(table)
            note = f"Limits are {self.level * 100:g}%, for the {quantity(table)}."
            note += f" {self.note}" if ratio == "hazard_ratio" else ""
            if self.along:
                table = table.iloc[np.linspace(0, len(table) - 1, 7).round().astype(int)]
            title = f"{quantity(table).capitalize()} against {self.reference}"
            headings = {ratio: quantity(table)} if ratio else {"coef": quantity(table)}
            title += f" ({label})" if label else ""
            blocks.append(Table(table, title, note.strip(), headings=headings))
        return blocks


def ratio_of(table: pd.DataFrame) -> str | None:
    """The column of a table of effects that holds a ratio."""
    return next((name for name in table.columns if name.endswith("_ratio")), None)


def quantity(table: pd.DataFrame) -> str:
    """What a table's limits bound, in words."""
    return (ratio_of(table) or "difference").replace("_", " ")


def contrast(fit: Fit, profile: Profiles, reference: Profiles, *, level: float = 0.95) -> Contrast:
    """Compare patients through all the terms that tell them apart: splines and interactions too.

    A covariate that only one side names is the same on both. One that neither names is too, and
    may be left out unless it interacts with one that differs.

    Args:
        fit: A fitted model.
        profile: Such as {"age": 70, "sex": "female"}. A list of values, or a table, gives several
            profiles: `{"age": range(40, 81)}` traces a spline for `ol.plot.contrast`.
        reference: The patient to compare with, or one for each profile.
        level: The coverage of the intervals.
    """
    normal_quantile(level)
    fits = members(fit)
    parts = [parts_of(one) for one in fits]
    known = list(dict.fromkeys(v for part in parts[0].values() for v in part.design.variables))
    first, second = _as_table(profile, known, "profile"), _as_table(reference, known, "reference")
    if len(second) not in (1, len(first)):
        raise DataError(f"Give one reference, or one for each of the {len(first)} profiles.")
    labels, name = _labels(first), _labels(second)[0] if len(second) == 1 else "its own reference"
    if len(second) > 1:
        labels = [f"{one} against {other}" for one, other in zip(labels, _labels(second))]
    second = second.iloc[np.arange(len(first)) % len(second)].reset_index(drop=True)
    both = first.combine_first(second), second.combine_first(first)
    differing = {v for v in both[0] if (both[0][v].map(as_label) != both[1][v].map(as_label)).any()}
    if not differing:
        raise DataError("The profile equals the reference: give both a value of what differs.")
    index, effects = pd.Index(labels, name="profile"), {}
    for label, part in parts[0].items():
        if differing & set(part.design.variables):
            each = [_effect(one, own[label], *both, differing) for one, own in zip(fits, parts)]
            effects[label] = _table(fits, np.array(each), part.ratio, level).set_axis(index)
    one, *others = effects.values()
    if others and len(effects) == len(parts[0]) and all(one.equals(other) for other in others):
        effects = {"": one}  # Such as a term that every period shares.
    return Contrast(
        model=f"{fit.title}: {fit.formula}",
        profiles=first,
        reference=name,
        effects=effects,
        level=level,
        note=_meaning(fits[0]),
        cautions=_cautions(fits[0], parts[0], pd.concat(both), differing),
    )


def _as_table(given: Profiles, known: list[str], role: str) -> pd.DataFrame:
    """The model's variables. A table may have other columns; in a dictionary they are mistakes."""
    if not isinstance(given, Mapping | pd.Series | pd.DataFrame):
        raise DataError(f"The {role} must name covariates and their values, like {{'age': 70}}.")
    if isinstance(given, Mapping):
        if unknown := [name for name in given if name not in known]:
            raise DataError(
                f"The model has no covariate {quoted(unknown)}: it has {quoted(known, 30)}."
            )
        lists = {name: np.size(value) for name, value in given.items() if np.ndim(value)}
        if len(set(lists.values())) > 1:
            raise DataError(f"The lists in the {role} must be equally long: they have {lists}.")
        values = {name: list(value) if name in lists else value for name, value in given.items()}
        given = pd.DataFrame(values, range(max(lists.values(), default=1)))
    table = given.to_frame().T.infer_objects() if isinstance(given, pd.Series) else given
    held = {str(name).strip().casefold() for name in table.columns}
    columns = {v: find_column(table, v) for v in known if v.strip().casefold() in held}
    table = pd.DataFrame({name: column.to_numpy() for name, column in columns.items()})
    if table.empty or table.isna().any(axis=None):
        raise DataError(f"The {role} needs values, none missing, of some of {quoted(known, 30)}.")
    return table


def _labels(table: pd.DataFrame) -> list[str]:
    def shown(value: Any) -> str:
        return f"{value:.5g}" if isinstance(value, float) else str(value)

    rows = table.itertuples(index=False)
    return [", ".join(f"{k}={shown(value)}" for k, value in zip(table, row)) for row in rows]


def _effect(
    fit: Fit, part: Part, first: pd.DataFrame, second: pd.DataFrame, differing: set[str]
) -> FloatArray:
    """The difference in the linear predictor, and its standard error."""
    difference = _difference(part.design, first, second, differing)
    coef, covariance = estimates(fit, part.names)
    unknown = difference[:, np.isnan(coef)].any(axis=1)
    found = difference @ np.nan_to_num(coef), delta_se(difference.T, np.nan_to_num(covariance))
    return np.where(unknown, np.nan, found)


def _difference(
    design: Design, first: pd.DataFrame, second: pd.DataFrame, differing: set[str]
) -> FloatArray:
    for one in design.stratifiers:
        if differing & set(parse(one.expression).variables):
            raise DataError(
                f"The patients differ in '{one.name}', which defines strata, so no single ratio "
                "compares them. Compare their predicted survival instead."
            )
    reads = [set(parse(one.expression).variables) for one in design.covariates]
    columns = [{k for k, _ in pairs} for pairs in design.products]
    moved = [any(reads[k] & differing for k in column) for column in columns]
    needed = {k for column, changes in zip(columns, moved) if changes for k in column}
    if absent := sorted({name for k in needed for name in reads[k]} - set(first)):
        raise DataError(f"This contrast depends on {quoted(absent)}: give it in the reference.")

    def encoded(frame: pd.DataFrame) -> FloatArray:
        n, values = len(frame), []
        for k, one in enumerate(design.covariates):
            blank = np.zeros((n, one.width) if one.width else n)
            values.append(one.values(frame) if k in needed else blank)
        return design.matrix(values, n)

    return (encoded(first) - encoded(second)) * moved


def _table(fits: list[Fit], each: FloatArray, ratio: str | None, level: float) -> pd.DataFrame:
    """From estimates and errors by imputation, of which there may be only one."""
    if len(fits) == 1:
        return wald_table(pd.Series(each[0, 0]), pd.Series(each[0, 1]), ratio, level)
    rules = [pooled(fits, coef[:, None], np.mean(se**2)[None, None]) for coef, se in each.T]
    rows = [[one.mean[0], np.sqrt(one.total[0, 0]), one.df[0]] for one in rules]
    coef, se, df = np.array(rows).T
    return student_table(coef, se, df, ratio, level)


def _meaning(fit: Fit) -> str:
    if getattr(fit, "has_frailty", False):
        return "The patients have the same frailty."
    if hasattr(fit, "predict_risk") and hasattr(fit, "layout"):
        return "Hazard ratios are direct effects: the marker, or the class, is held the same."
    return ""


def _cautions(
    fit: Fit, parts: dict[str, Part], frame: pd.DataFrame, differing: set[str]
) -> tuple[Caution, ...]:
    texts = []
    if not isinstance(fit, LikelihoodFit):
        texts.append("The limits come from a normal approximation to the posterior.")
    for one in (one for part in parts.values() for one in part.design.covariates):
        knots = spline_knots(one)
        if knots and differing & set(parse(one.expression).variables):
            argument = parse(_SPLINE_OPTIONS.sub(")", one.expression)).arguments()[0]
            x = argument.evaluate(frame, dict(one.state), numbers=True)
            if x.min() < knots[0] or x.max() > knots[-1]:
                texts.append(f"Some values lie beyond the outer knots of {one.name}.")
    return tuple(Caution(text=text) for text in dict.fromkeys(texts))
