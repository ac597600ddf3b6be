"""A point score: its items, how it is applied to patients, and its risk table if it has one."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.read import DataSource, as_frame
from outlive.errors import DataError
from outlive.results.curves import by_time
from outlive.results.result import Result
from outlive.results.table import Block, Caution, Table
from outlive.savable import savable
from outlive.scores.bands import bands, category_points, cutoff_points, points_for, sexes
from outlive.scores.item import Item
from outlive.scores.outcomes import Causes, read_outcomes
from outlive.scores.reading import Codes, Names, Reader, require_same_scale
from outlive.scores.risk import RiskByPoints, fit_risk

DISCLAIMER = "Research software, not a medical device."
MOST_TOTAL = 500


@savable
class PointScore(Result):
    """Items whose points add up to a total; a higher total means a higher risk.

    Attributes:
        name: What reports call it.
        items: `Item`s, or dictionaries of their fields.
        sex: The variable that thresholds by sex depend on.
        source: Where the score comes from.
        notes: What a user must know, such as what is unconfirmed.
        risk_table: The risk for each total, once the score is built or calibrated on a cohort.
        typical: For a built score, the range of most of its patients' values of each variable.
    """

    name: str
    items: tuple[Item, ...]
    sex: str = "sex"
    source: str = ""
    notes: tuple[str, ...] = ()
    risk_table: RiskByPoints | None = None
    typical: dict[str, tuple[float, float]] | None = None

    def __post_init__(self) -> None:
        try:
            items = tuple(one if isinstance(one, Item) else Item(**one) for one in self.items)
        except TypeError as error:
            raise DataError(f"An item needs a variable, an op and a threshold: {error}.") from None
        object.__setattr__(self, "items", items)
        if not 0 < sum(abs(item.points) for item in items) <= MOST_TOTAL:
            raise DataError(f"A score needs at least one item, and at most {MOST_TOTAL} points.")
        for variable, group in self.by_variable.items():
            if len({(item.unit, item.levels, item.is_category) for item in group}) > 1:
                raise DataError(f"The items on '{variable}' must share one unit, or one `levels`.")
        if len({frozenset(item.cutoffs) for item in items if item.by_sex}) > 1:
            raise DataError("Every threshold by sex must name the same sexes.")

    @property
    def title(self) -> str:
        return self.name

    @property
    def by_variable(self) -> dict[str, list[Item]]:
        """The items on each variable."""
        groups: dict[str, list[Item]] = {}
        for item in self.items:
            groups.setdefault(item.variable, []).append(item)
        return groups

    @property
    def sexes(self) -> tuple[str, ...]:
        """The sexes that thresholds name; none if no threshold depends on sex."""
        return tuple(sex for sex in sexes(self.items) if sex is not None)

    @property
    def variables(self) -> list[str]:
        """What must be known about a patient."""
        return list(dict.fromkeys([*self.by_variable, *[self.sex] * bool(self.sexes)]))

    @property
    def totals(self) -> range:
        """From the least total that a patient can have to the greatest."""
        least, most = [], []
        for sex in self.sexes or [None]:
            choices = [
                list(category_points(group).values())
                if group[0].is_category
                else cutoff_points(group, sex)[1].tolist()
                for group in self.by_variable.values()
            ]
            least.append(sum(map(min, choices)))
            most.append(sum(map(max, choices)))
        return range(min(least), max(most) + 1)

    def item_points(
        self,
        data: DataSource,
        units: Names | None = None,
        columns: Names | None = None,
        codes: Codes | None = None,
    ) -> pd.DataFrame:
        """The points from each variable, missing where it is. Arguments are as for `points`."""
        reader = Reader(as_frame(data), units or {}, columns or {}, codes or {})
        reader.require_known_names(self.variables)
        sex = reader.category(self.sex, self.sexes) if self.sexes else None
        earned = {}
        for name, group in self.by_variable.items():
            if group[0].is_category:
                variable = reader.category(name, group[0].levels or reader.open_levels(group))
            else:
                variable, factor = reader.measurement(group)
                if group[0].unit is None and name in (self.typical or {}):
                    require_same_scale(variable, (self.typical or {})[name])
                group = [item.in_unit(factor) for item in group]
            missing = np.isnan(variable.values)
            if sex is not None and any(item.by_sex for item in group):
                missing |= np.isnan(sex.values)
            earned[name] = np.where(missing, np.nan, points_for(group, variable, sex))
        return pd.DataFrame(earned, reader.frame.index)

    def points(
        self,
        data: DataSource,
        units: Names | None = None,
        columns: Names | None = None,
        codes: Codes | None = None,
    ) -> pd.Series:
        """Each patient's total, which is missing if any item is.

        Args:
            data: A DataFrame or a path.
            units: The unit of each variable in `data`, such as `{"creatinine": "mg/dL"}`.
                Required for every laboratory value.
            columns: The column of each variable that goes by another name: `{"sodium": "sod"}`.
            codes: What coded categories mean, such as `{"sex": {1: "male", 0: "female"}}`.
        """
        parts = self.item_points(data, units, columns, codes)
        return parts.sum(axis=1, skipna=False).rename(self.name)

    def predict_risk(
        self, new: DataSource, times: ArrayLike | None = None, **reading: Any
    ) -> pd.DataFrame:
        """The card's risk, a row per patient and a column per horizon; missing where withheld.

        `times` picks among the horizons. Other arguments are those of `points`.
        """
        table = self.calibrated()
        points, horizons = self.points(new, **reading), table.pick(times)
        risk = table.lookup(points.to_numpy(), horizons)
        return by_time(risk, points.index, horizons, table.label)

    def predict_survival(
        self, new: DataSource, times: ArrayLike | None = None, **reading: Any
    ) -> pd.DataFrame:
        """One minus `predict_risk`, which is no survival if the score has competing causes."""
        if self.calibrated().cause is not None:
            raise DataError(f"{self.name} gives the incidence of one cause: use predict_risk.")
        survival = 1 - self.predict_risk(new, times, **reading)
        survival.attrs["label"] = "Survival"
        return survival

    def calibrate(
        self,
        outcome: str,
        data: DataSource,
        horizons: ArrayLike,
        *,
        causes: Causes = None,
        event_label: str = "",
        time_unit: str = "",
        **reading: Any,
    ) -> "PointScore":
        """The same items with a risk table fitted to a cohort, in place of any it had.

        Args:
            outcome: Such as "Surv(time, death)".
            data: A DataFrame or a path.
            horizons: The times at which risks are wanted.
            causes: Competing causes, with the one whose risk is wanted first.
            event_label: What the card calls the event, such as "death".
            time_unit: What the card calls the unit of time, such as "days".
            **reading: `units`, `columns` and `codes`, as for `points`.
        """
        frame = as_frame(data, numbered=True)
        earned = self.item_points(frame, **reading)
        outcomes = read_outcomes(outcome, frame, horizons, causes, earned={self.name: earned})
        basis = "Refitted on" if self.risk_table else "Calibrated on"
        table = fit_risk(
            [earned.to_numpy()[outcomes.rows].sum(axis=1)], outcomes, self.totals, basis
        )
        return replace(self, risk_table=table).worded(event_label, time_unit)

    def worded(self, event_label: str = "", time_unit: str = "") -> "PointScore":
        """The same score, with the words that its risk table uses for the event and for time."""
        table = self.calibrated()
        event, time_unit = event_label or table.event, time_unit or table.time_unit
        return replace(self, risk_table=replace(table, event=event, time_unit=time_unit))

    def calibrated(self) -> RiskByPoints:
        """The risk table, which a score must have to give risks."""
        if self.risk_table is None:
            raise DataError(
                f"{self.name} has no risk table, so it gives points alone. Fit one to a cohort "
                "with .calibrate(outcome, data, horizons)."
            )
        return self.risk_table

    def label(self, variable: str) -> str:
        """What the card calls a variable, with its unit."""
        first = self.by_variable[variable][0]
        return (first.label or variable) + (f" ({first.unit})" if first.unit else "")

    def table(self) -> pd.DataFrame:
        """The card: a row for each range or category of each variable, with its points."""
        lines = [
            (self.label(variable), *line)
            for variable, group in self.by_variable.items()
            for line in bands(group)
        ]
        return pd.DataFrame(lines, columns=["variable", "value", "points"])

    def headline(self) -> dict[str, Any]:
        fields = ("variable", "op", "threshold", "points", "unit")
        return {"items": [{name: getattr(item, name) for name in fields} for item in self.items]}

    def summary(self) -> list[Block]:
        totals = self.totals
        note = (
            "Take one row for each variable and add the points: the total runs from "
            f"{totals[0]} to {totals[-1]}. {DISCLAIMER}"
        )
        risks: list[Block] = ["It has no risk table: it gives points alone until it is calibrated."]
        return [
            *[f"Source: {self.source}."] * bool(self.source),
            Table(self.table(), "Points", note),
            *(Caution(text=text) for text in self.notes),
            *(self.risk_table.blocks() if self.risk_table else risks),
        ]
