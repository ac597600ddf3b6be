"""Find a column, decide whether it holds numbers or levels, and say which rows are at fault."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from outlive.errors import DataError
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray

FILE_ROW = "row of the file"
"""The name of an index that holds the row numbers of a file."""
MOST_LEVELS = 100
_MOST_CODES = 10
"""Digits kept as text are the codes of a factor up to this many, and numbers beyond."""
_GENOTYPE = re.compile(r"(?!ii$)(?:(.)\1)+")  # II is a stage.
_MEASUREMENT = re.compile(r"[<>≤≥~=$€£ ]*[-+]?\d[\d.,' ]*?\s*([^\W\d].*|[%$€£°].*)?")


@dataclass(frozen=True)
class Groups:
    """Rows sorted into named groups: `labels[codes]`, with a code of -1 where it is missing."""

    name: str
    codes: IntArray
    labels: pd.Index

    @property
    def size(self) -> int:
        """How many groups there are."""
        return len(self.labels)

    def names(self) -> list[str]:
        """The labels as text."""
        return [as_label(value) for value in self.labels]


def find_column(frame: pd.DataFrame, name: str) -> pd.Series:
    """The column of that name, or the only one that differs from it in case or padding."""
    found = [name] if name in frame.columns else _loosely(name, frame.columns)
    if not found:
        known = {_key(column): str(column) for column in frame.columns}
        near = difflib.get_close_matches(_key(name), known, n=1, cutoff=0.5)
        advice = f"Did you mean '{known[near[0]]}'? " if near else ""
        if name in frame.index.names:
            advice = "It is the table's index: make it a column with reset_index(). "
        elif not (str(name).isascii() or "".join(known).isascii()):
            advice += "If the names look garbled, give the file's encoding= (--encoding). "
        raise DataError(
            f"There is no column '{name}'. {advice}The columns are {listed(known.values(), 30)}."
        )
    column = frame[found[0]]
    if len(found) > 1 or isinstance(column, pd.DataFrame):
        raise DataError(f"More than one column is called '{name}': rename all but one.")
    return column


def require_names(**options: Any) -> None:
    """Refuse a column itself, or several, where an option takes one column's name."""
    for option, name in options.items():
        if pd.api.types.is_list_like(name):
            raise DataError(
                f"{option}= takes the name of one column, such as {option}='id', not a "
                f"{type(name).__name__}."
            )


def as_label(value: Any) -> str:
    """A value as a level's name. Codes read as 2.0, because one is missing, are still "2"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def match_label(label: str, levels: Sequence[str]) -> int:
    """Where a label stands among levels, allowing for case and padding; -1 if nowhere."""
    found = [label] if label in levels else _loosely(label, levels)
    return levels.index(found[0]) if len(found) == 1 else -1


def to_groups(column: pd.Series) -> Groups:
    """The values that occur, sorted, or in their stated order if the column is categorical."""
    codes, labels = pd.factorize(column, sort=True)
    return Groups(str(column.name), codes, pd.Index(np.asarray(labels), name=column.name))


def to_levels(column: pd.Series) -> Groups:
    """`to_groups` for a factor, in which "Male" and "male " are one level."""
    groups = to_groups(column)
    words: list[Any] = groups.labels.tolist() if groups.size <= 2 * MOST_LEVELS else [None]
    if isinstance(column.dtype, pd.CategoricalDtype) or not all(isinstance(w, str) for w in words):
        return groups
    spelt = one_spelling(words, np.bincount(groups.codes + 1, minlength=len(words) + 1)[1:])
    if spelt == words:
        return groups
    merged = to_groups(pd.Series(spelt, name=column.name))
    return Groups(groups.name, np.append(merged.codes, -1)[groups.codes], merged.labels)


def one_spelling(words: Sequence[str], counts: Iterable[int]) -> list[str]:
    """Each word as it is most often written, apart from case, spacing and a full stop."""

    def key(word: str) -> str:
        plain = " ".join(unicodedata.normalize("NFKC", word).split()).removesuffix(".")
        # Case is the meaning in a genotype (AA, Aa, aa) and in a long run of letter codes.
        letter_code = len(plain) <= 2 and len(words) > _MOST_CODES
        return plain if letter_code or _GENOTYPE.fullmatch(plain.casefold()) else plain.casefold()

    commonest: dict[str, str] = {}
    for _, word in sorted((-count, word) for count, word in zip(counts, words)):
        commonest.setdefault(key(word), word.strip())
    return [commonest[key(word)] for word in words]


def to_numbers(column: pd.Series) -> FloatArray:
    """A column as floats, NaN where missing."""
    if column.dtype.kind in "mM":
        raise DataError(
            f"Column '{column.name}' holds dates or durations, not numbers. "
            "Write days(start, end), or days(duration); months() and years() work the same way."
        )
    if is_plain(column.dtype):
        return column.to_numpy(dtype=float)
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    numbers = _parsed(column)
    text = np.isnan(numbers) & column.notna().to_numpy()
    if text.any():
        raise DataError(
            f"Column '{column.name}' should hold numbers but has text "
            f"({quoted(column[text].unique())}) in {name_rows(column.index, text)}. Correct or "
            f"empty those cells, or write C({column.name}) if it is a factor."
        )
    return numbers


def is_plain(dtype: Any) -> bool:
    """Whether a column is a NumPy array of numbers, which needs no conversion by pandas."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def holds_numbers(column: pd.Series) -> bool:
    """Whether a column is meant as numbers, even if some cells are not."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    if column.dtype.kind in "biufmM":
        return True
    counts = column.value_counts()
    numbers = _parsed(counts.index.to_series())
    is_number = ~np.isnan(numbers)
    if is_number.all() and all(isinstance(value, str) for value in counts.index):
        return len(counts) > _MOST_CODES or bool((numbers % 1 != 0).any())
    if 2 * counts[is_number].sum() > counts.sum() or is_number.sum() > _MOST_CODES:
        return True
    # Many values such as "72 kg", "<5" or "1,5", in one unit, are measurements and not levels.
    found = (_MEASUREMENT.fullmatch(str(value).strip()) for value in counts.index[:500])
    units = [(match[1] or "").casefold() for match in found if match]
    return len(units) > _MOST_CODES and len(set(units) - {""}) <= 1


def name_rows(index: pd.Index, at_fault: BoolArray) -> str:
    """Such as "rows 3, 7 and 12"."""
    labels = index[at_fault]
    where = " of the file" if index.name == FILE_ROW else ""
    return f"row{'s' if len(labels) > 1 else ''} {listed(labels[:6], total=len(labels))}{where}"


def refuse(index: pd.Index, at_fault: BoolArray, problem: str, remedy: str) -> None:
    """Raise if any row is at fault."""
    if at_fault.any():
        raise DataError(f"{problem} in {name_rows(index, at_fault)}. {remedy}")


def listed(items: Iterable[Any], most: int = 5, total: int | None = None) -> str:
    """Such as "a, b and c", or "a, b and 7 more"."""
    words = [str(item) for item in items]
    total = len(words) if total is None else total
    if total > most + 1:
        words = [*words[:most], f"{total - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def quoted(values: Iterable[Any], most: int = 5) -> str:
    """Values as a user would find them in cells."""
    return listed((f"'{as_label(value)}'" for value in values), most)


def _parsed(column: pd.Series) -> FloatArray:
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    return numbers.to_numpy(dtype=float, na_value=np.nan)


def _key(name: Any) -> str:
    plain = " ".join(unicodedata.normalize("NFKC", str(name)).split())
    return plain.casefold().removesuffix(".")


def _loosely(name: str, known: Iterable[Any]) -> list[Any]:
    return [other for other in known if _key(other) == _key(name)]
