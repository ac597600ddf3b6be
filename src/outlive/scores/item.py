"""One line of a point score: a condition on a variable, and what it is worth."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Real

import numpy as np

from outlive.errors import DataError
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.savable import savable
from outlive.scores.units import convert_threshold

SYMBOLS = {">": ">", ">=": "≥", "<": "<", "<=": "≤", "==": "=", "!=": "≠"}
COMPLEMENT = {">": "<=", ">=": "<", "<": ">=", "<=": ">", "==": "!=", "!=": "=="}
YES_NO = ("0", "1")
SEX_NAMES = ("sex", "gender")
_SHORT_BITS = 13
_PRINTING = 5e-7


@dataclass(frozen=True, eq=False)
class Variable:
    """Patients' values, NaN where missing. Those of a category are positions in `levels`.

    `recorded` is the share of them that was not imputed.
    """

    name: str
    values: FloatArray
    levels: tuple[str, ...] | None = None
    recorded: float = 1.0


@savable
class Item:
    """`points` for a patient whose `variable` satisfies `op threshold`.

    `op` is one of `>`, `>=`, `<`, `<=`, `==` and `!=`. `threshold` is a number in `unit`, a number
    for each sex (`{"male": 130, "female": 120}`), or a category. `levels` lists every value that
    a category may take, so that any other is refused; `== 1` alone means a yes/no variable.
    Items on one variable add up. `label` is what the card calls the variable.
    """

    variable: str
    op: str
    threshold: float | str | Mapping[str, float]
    points: int = 1
    unit: str | None = None
    label: str | None = None
    levels: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.op not in SYMBOLS:
            raise self._refusal(f"op is '{self.op}': use one of {', '.join(SYMBOLS)}")
        if not (_is_number(self.points) and self.points == int(self.points) and self.points):
            raise self._refusal(f"points is {self.points!r}: give a whole number other than 0")
        object.__setattr__(self, "points", int(self.points))
        if self.is_category:
            self._settle_levels()
        elif not self.cutoffs or not all(map(_is_number, self.cutoffs.values())):
            raise self._refusal(f"'{self.op}' needs a number, or a number for each sex")

    def _settle_levels(self) -> None:
        if self.by_sex:
            raise self._refusal(f"'{self.op}' takes one category, not one for each sex")
        level = level_name(self.threshold)
        levels = self.levels or (YES_NO if level in YES_NO else None)
        if levels is not None:
            object.__setattr__(self, "levels", tuple(map(level_name, levels)))
        if self.levels is not None and level not in self.levels:
            raise self._refusal(f"'{level}' is not among its levels, {', '.join(self.levels)}")

    def _refusal(self, reason: str) -> DataError:
        return DataError(f"In the item on '{self.variable}', {reason}.")

    @property
    def is_category(self) -> bool:
        """Whether the item names a category, not a cut-off."""
        return self.op in ("==", "!=")

    @property
    def is_yes_no(self) -> bool:
        """Whether 1 and 0 mean yes and no, which they do not as codes for sex."""
        return self.levels == YES_NO and self.variable.casefold() not in SEX_NAMES

    @property
    def by_sex(self) -> bool:
        """Whether the threshold depends on sex."""
        return isinstance(self.threshold, Mapping)

    @property
    def cutoffs(self) -> dict[str | None, float]:
        """The cut-off by sex, or under None if it is everyone's."""
        if isinstance(self.threshold, Mapping):
            return {level_name(sex): value for sex, value in self.threshold.items()}
        return {} if isinstance(self.threshold, str) else {None: self.threshold}

    @property
    def condition(self) -> str:
        """The condition as the card prints it, such as "< 135 mmol/L"."""
        if self.is_category:
            level = level_name(self.threshold)
            if self.is_yes_no:
                return "yes" if (level == "1") == (self.op == "==") else "no"
            return level if self.op == "==" else f"not {level}"
        unit = f" {self.unit}" if self.unit else ""
        return ", ".join(
            f"{SYMBOLS[self.op]} {number_text(value)}{unit}" + (f" ({sex})" if sex else "")
            for sex, value in self.cutoffs.items()
        )

    def in_unit(self, factor: float) -> "Item":
        """The item for values that, multiplied by `factor`, are in its own unit."""
        cutoffs = {sex: convert_threshold(value, factor) for sex, value in self.cutoffs.items()}
        by_sex = {sex: value for sex, value in cutoffs.items() if sex is not None}
        return replace(self, threshold=by_sex or cutoffs[None])

    def met_by(self, variable: Variable, sex: Variable | None = None) -> BoolArray:
        """Who meets the condition, among patients with nothing missing."""
        threshold: float
        if self.is_category:
            level, levels = level_name(self.threshold), variable.levels or ()
            threshold = levels.index(level) if level in levels else -1
        elif self.by_sex:
            assert sex is not None and sex.levels is not None
            met = [satisfies(variable.values, self.op, self.cutoffs[one]) for one in sex.levels]
            return np.choose(np.nan_to_num(sex.values).astype(np.intp), met)
        else:
            threshold = self.cutoffs[None]
        return satisfies(variable.values, self.op, threshold)

    def __repr__(self) -> str:
        return f"{self.label or self.variable} {self.condition}: {self.points:+d}"


def satisfies(values: FloatArray, op: str, threshold: float) -> BoolArray:
    """`values op threshold`, with what files make of the threshold counted as on it."""
    on = values == threshold
    if op in ("==", "!="):
        return on == (op == "==")
    for low, high in stored_forms(float(threshold)):
        on |= (low <= values) & (values <= high)
    beyond = values > threshold if op[0] == ">" else values < threshold
    return beyond | on if op.endswith("=") else beyond & ~on


@lru_cache(maxsize=4096)
def stored_forms(threshold: float) -> tuple[tuple[float, float], ...]:
    """The least and greatest value of each form that a threshold takes in files.

    One is single precision. The other is SAS's three bytes, which cut 1.4 to 1.39990234375, as
    printed to seven digits or more. A tolerance that wide would put an age of 70.01 on 70.
    """
    single = float(np.float32(threshold))
    fraction, exponent = math.frexp(threshold)
    cut = math.ldexp(math.trunc(math.ldexp(fraction, _SHORT_BITS)), exponent - _SHORT_BITS)
    margin = _PRINTING * abs(cut)
    # 1000.1 is cut to 1000, which is a value in its own right.
    if abs(cut - threshold) <= margin or cut in (round(cut), float(f"{cut:.6g}")):
        return ((single, single),)
    return (single, single), (cut - margin, cut + margin)


def level_name(value: object) -> str:
    """A category as text, the same for 1, 1.0 and True."""
    if isinstance(value, Real | np.bool_):
        return number_text(float(value))
    return str(value).strip()


def number_text(value: float) -> str:
    """A number as a clinician writes it, with no exponent and no trailing zeros."""
    return np.format_float_positional(value + 0.0, 12, fractional=False, trim="-")


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)
