"""Read a score's variables from a table: map columns, recode categories and check units."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from outlive.data.columns import (
    find_column,
    listed,
    match_label,
    name_rows,
    quoted,
    refuse,
    to_groups,
    to_numbers,
)
from outlive.errors import DataError
from outlive.scores import units as known_units
from outlive.scores.item import SEX_NAMES, Item, Variable, level_name, number_text

Names = Mapping[str, str]
Codes = Mapping[str, Mapping[Any, Any]]

_ENOUGH_TO_TELL_UNITS = 5
_FAR = 3
_ENOUGH_TO_MISS_A_LEVEL = 50
_SYNONYMS = (
    {"1", "yes", "y", "true", "t"},
    {"0", "no", "n", "false", "f"},
    {"male", "m", "man", "men"},
    {"female", "f", "woman", "women"},
)
_OPPOSITES = ({"yes", "no"}, {"true", "false"}, {"male", "female"})


@dataclass(frozen=True)
class Reader:
    """A table, and how its columns stand for a score's variables.

    `units` and `codes` may be keyed by the variable or by its column, which comes first.
    """

    frame: pd.DataFrame
    units: Names
    columns: Names
    codes: Codes

    def __post_init__(self) -> None:
        for name in ("units", "columns", "codes"):
            if not isinstance(getattr(self, name), Mapping):
                raise DataError(f"{name} must be a dictionary with an entry for each variable.")

    def column(self, variable: str) -> pd.Series:
        """The column that holds a variable."""
        mapped = _entry(self.columns, variable)
        try:
            return find_column(self.frame, mapped or variable)
        except DataError as error:
            if mapped:
                raise
            raise DataError(
                f"{error} If '{variable}' goes by another name, give it: "
                f"columns={{'{variable}': 'NAME'}} (--column {variable}=NAME)."
            ) from None

    def declared_unit(self, item: Item) -> str | None:
        """The unit that an item's variable comes in. A laboratory's is never assumed."""
        declared = self._setting(self.units, item.variable)
        if item.unit is None or declared:
            return declared or None
        if known_units.is_laboratory(item.unit):
            choices = " or ".join(known_units.alternatives(item.variable, item.unit))
            raise DataError(
                f"Declare the unit of '{item.variable}' ({choices}), such as "
                f"units={{'{item.variable}': '{item.unit}'}} (--unit {item.variable}={item.unit}). "
                "Laboratory units are never assumed."
            )
        return item.unit

    def measurement(self, items: Sequence[Item]) -> tuple[Variable, float]:
        """One variable's numbers as recorded, and the factor that takes them to its items' unit."""
        item = items[0]
        column, declared = self.column(item.variable), self.declared_unit(item)
        if self._setting(self.codes, item.variable):
            groups, names = self.labels(item.variable)
            recoded = np.array([*(name or None for name in names), None], dtype=object)[groups]
            column = pd.Series(recoded, column.index, name=column.name)
        variable = Variable(item.variable, to_numbers(column))
        factor = 1.0
        if item.unit and declared:
            factor = known_units.factor_to(item.variable, item.unit, declared)
        elif declared:
            _require_cutoffs_in(declared, items)
        check_values(variable, column, declared)
        return variable, factor

    def category(self, variable: str, levels: Sequence[str]) -> Variable:
        """A variable as positions in `levels`. Any other value is refused."""
        column = self.column(variable)
        groups, names = self.labels(variable)
        places = np.array([*(_place(name, levels) for name in names), np.nan])[groups]
        if (places < 0).any():
            unknown = [name for name in names if _place(name, levels) < 0]
            raise DataError(
                f"Column '{column.name}' holds {quoted(unknown)} in "
                f"{name_rows(column.index, places < 0)}, but the score knows {quoted(levels, 12)}. "
                f"Correct those cells, or say what they mean: codes={{'{variable}': "
                f"{{'{unknown[0]}': ...}}}} (--code {variable}:{unknown[0]}=...)."
            )
        return Variable(variable, places, tuple(levels))

    def open_levels(self, items: Sequence[Item]) -> list[str]:
        """The levels of items that list none: those they name, and whatever else the column holds.

        A column that seems to spell them another way is refused, as everyone would miss the items.
        """
        variable = items[0].variable
        named = list(dict.fromkeys(level_name(item.threshold) for item in items))
        words = {name.casefold() for name in named}
        sexes = [{"m", "f"}] * (variable.casefold() in SEX_NAMES)
        for pair in (*_OPPOSITES, *sexes):
            if words <= pair:
                return named + sorted(pair - words)
        groups, names = self.labels(variable)
        held = [name for name in dict.fromkeys(names) if name]
        others = [name for name in held if match_label(name, named) < 0]
        other_kind = set(map(_is_numeral, held)).isdisjoint(map(_is_numeral, named))
        many = np.count_nonzero(groups >= 0) >= _ENOUGH_TO_MISS_A_LEVEL
        if held and others == held and (other_kind or many):
            raise DataError(
                f"The score looks for {quoted(named)} in '{variable}', which holds only "
                f"{quoted(held, 12)}. Say what those mean with codes= (--code), or, if no one "
                "does meet the item, list its levels=."
            )
        return named + others

    def labels(self, variable: str) -> tuple[Any, list[str]]:
        """Each row's place among a column's distinct values, and their recoded names."""
        groups = to_groups(self.column(variable))
        stated = self._setting(self.codes, variable) or {}
        meaning = {
            level_name(code): "" if pd.isna(level) else level_name(level)
            for code, level in stated.items()
        }
        names = [(name, _entry(meaning, name)) for name in map(level_name, groups.labels)]
        return groups.codes, [name if meant is None else meant for name, meant in names]

    def require_known_names(self, variables: Sequence[str]) -> None:
        """A misspelt name would leave a unit, a code or a column silently unused."""
        unmapped = [name for name in variables if not _entry(self.columns, name)]
        for name, column in self.columns.items():
            if match_label(name, variables) >= 0:
                continue
            meant = difflib.get_close_matches(name, unmapped, 1, cutoff=0.85)
            if meant or (name in self.frame.columns and column in unmapped):
                right = f"{meant[0]}={column}" if meant else f"{column}={name}"
                raise DataError(
                    f"A column is given for '{name}', which is no variable of the score "
                    f"({listed(variables, 12)}). Did you mean {right}?"
                )
        present = {*variables, *map(str, self.frame.columns), *self.columns}
        folded = {name.strip().casefold() for name in present}
        stray = [
            name
            for name in [*self.units, *self.codes]
            if name.strip().casefold() not in folded and not known_units.is_measurement(name)
        ]
        if stray:
            raise DataError(
                f"A unit or code is given for {quoted(stray)}, which is neither a column nor a "
                f"variable of the score ({listed(variables, 12)})."
            )

    def _setting(self, settings: Mapping[str, Any], variable: str) -> Any:
        of_column = _entry(settings, _entry(self.columns, variable) or variable)
        return of_column or _entry(settings, variable)


def check_values(variable: Variable, column: pd.Series, unit: str | None) -> None:
    """Refuse values that no living patient has in the declared unit."""
    values, index = variable.values, column.index
    refuse(index, np.isinf(values), f"'{column.name}' is infinite", "Correct or empty those cells.")
    if unit is None:
        return
    known_units.check_not_urea(variable.name, str(column.name), unit)
    if (limits := known_units.plausible_range(variable.name, unit)) is not None:
        low, high = map(number_text, limits)
        refuse(
            index,
            (values < limits[0]) | (values > limits[1]),
            f"'{column.name}' is implausible for {unit} (outside {low} to {high})",
            "Check the declared unit, and empty the cells that hold a code for 'missing'.",
        )


def require_same_scale(variable: Variable, typical: tuple[float, float]) -> None:
    """Where no unit was ever declared, a cohort in another unit still gives itself away."""
    known, (low, high) = variable.values[~np.isnan(variable.values)], typical
    if len(known) < _ENOUGH_TO_TELL_UNITS or low <= 0:
        return
    lower, upper = np.quantile(known, [0.1, 0.9])
    if lower > _FAR * high or 0 < _FAR * upper < low:
        raise DataError(
            f"'{variable.name}' is mostly {lower:.3g} to {upper:.3g}, but nearly all the patients "
            f"that the score was built on had {low:g} to {high:g}. Convert it to their unit."
        )


def _require_cutoffs_in(unit: str, items: Sequence[Item]) -> None:
    """Items without a unit cannot be converted, so they must make sense in the declared one."""
    low, high = known_units.plausible_range(items[0].variable, unit) or (-np.inf, np.inf)
    for item in items:
        if not all(low <= cutoff <= high for cutoff in item.cutoffs.values()):
            raise DataError(
                f"'{item.variable}' is declared in {unit}, but the score's cut-off "
                f"({item.condition}) has no unit to convert from, and is implausible in that one. "
                "Convert the column, or give the score its units."
            )


def _entry(settings: Mapping[str, Any], name: str) -> Any:
    """Like columns, settings are found whatever their case and padding."""
    place = match_label(name, list(settings))
    return None if place < 0 else list(settings.values())[place]


def _is_numeral(name: str) -> bool:
    return name.lstrip("-").replace(".", "", 1).isdecimal()


def _place(name: str, levels: Sequence[str]) -> float:
    if not name:
        return np.nan
    if (place := match_label(name, list(levels))) >= 0 or len(levels) != 2:
        return place
    # Only two levels that are each other's opposite, so that a grade 'N' is never read as 0.
    meanings = [level.casefold() for level in levels]
    for pair in (_SYNONYMS[:2], _SYNONYMS[2:]):
        for first, second in (pair, pair[::-1]):
            if meanings[0] in first and meanings[1] in second:
                return 0 if name.casefold() in first else 1 if name.casefold() in second else -1
    return -1
