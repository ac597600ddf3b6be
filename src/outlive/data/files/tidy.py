"""Cells become typed columns: padding goes, and one level keeps one spelling."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from outlive.data.columns import MOST_LEVELS, as_label, one_spelling
from outlive.data.files.layout import Cells
from outlive.data.files.numbers import decimal_marks, is_code, parse_numbers, standard_form
from outlive.numerics.arrays import FloatArray

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N", ".")
"""What programs write for a missing value. "None" is not here: it is a level."""

_GLANCE = 10_000
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totale|totaal)\W*", re.IGNORECASE)


def typed_table(cells: Cells, decimal: str | None, na: Sequence[str]) -> pd.DataFrame:
    """The table, indexed by its rows' numbers in the file, without empty rows and margins."""
    text = [present(column, na) for column in cells.text]
    names = [unicodedata.normalize("NFC", " ".join(name.split())) for name in cells.names]
    marks = decimal_marks(names, text, decimal, cells.delimiter)
    used = np.zeros(len(cells.rows), dtype=bool)
    for place, column in enumerate(cells.text):
        if not used.all():
            used |= present(column, (), ("",)).is_valid().to_numpy(zero_copy_only=False)
            used |= ~np.isnan(cells.numbers.get(place, np.nan))

    if used.sum() > 2 and _holds_units(cells, text, marks, first := int(used.argmax())):
        used[first] = False

    def build() -> pd.DataFrame:
        rows = slice(None) if used.all() else used
        columns = {}
        for place, (column, mark) in enumerate(zip(text, marks)):
            stored = cells.numbers.get(place)
            column = column if used.all() else column.filter(pa.array(used))
            values = _typed(column, mark, None if stored is None else stored[rows])
            if names[place] or values.notna().any():
                columns[place] = values
        frame = pd.DataFrame(columns, copy=False)
        frame.index = pd.Index(cells.rows[rows])
        frame.columns = pd.Index([names[place] or f"column_{place + 1}" for place in columns])
        return frame

    frame = build()
    if _ends_in_totals(frame):
        used[np.flatnonzero(used)[-1]] = False
        frame = build()
    return frame


def present(text: pa.Array, na: Sequence[str], missing: Sequence[str] = MISSING) -> pa.Array:
    """The cells without their padding, and null where they mean "missing"."""
    text = pc.utf8_trim_whitespace(text)
    absent = pc.is_in(text, pa.array([*missing, *na], text.type))
    return pc.if_else(absent, None, text) if absent.true_count else text


def as_words(text: pa.Array) -> pd.Series:
    """A column of text, in which "Male", "male" and "MALE." take the commonest spelling."""
    many = pc.count_distinct(text[:_GLANCE]).as_py() > 2 * MOST_LEVELS
    if many and pc.all(pc.string_is_ascii(text)).as_py():
        return text.to_pandas()  # Ids have no spellings to merge, and hashing them all is slow.
    encoded = text.dictionary_encode()
    words = encoded.dictionary
    if not pc.all(pc.string_is_ascii(words), min_count=0).as_py():
        words = pa.array([unicodedata.normalize("NFC", word) for word in words.to_pylist()])
    if 1 < len(words) <= 2 * MOST_LEVELS:
        counts = np.bincount(encoded.indices.drop_null().to_numpy(), minlength=len(words))
        words = pa.array(one_spelling(words.to_pylist(), counts.tolist()))
    return words.take(encoded.indices).to_pandas()


def whole_if_possible(values: FloatArray) -> pd.Series:
    """Floats as integers, if every one is."""
    exact = (np.abs(values) < 2**53).all() and (values == np.rint(values)).all()
    return pd.Series(values.astype(np.int64) if exact else values, copy=False)


def _typed(text: pa.Array, mark: str | None, stored: FloatArray | None) -> pd.Series:
    if mark is not None and not is_code(text):
        numbers = parse_numbers(text, mark)
        if numbers.null_count == text.null_count:
            values = numbers.to_numpy(zero_copy_only=False, writable=True)
            return whole_if_possible(values if stored is None else np.fmax(values, stored))
    if mark is not None:  # So that an error points only at the cells that are not numbers.
        text = standard_form(text, mark)
    if stored is not None:
        shown = [None if np.isnan(value) else as_label(value) for value in stored.tolist()]
        text = pc.coalesce(text, pa.array(shown, pa.string()))
    words = as_words(text)
    distinct = words.dropna().unique()
    if 0 < len(distinct) <= 2 and all(word.casefold() in ("true", "false") for word in distinct):
        truth = words.map({word: word.casefold() == "true" for word in distinct})
        return truth.astype("boolean" if text.null_count else bool)
    return words


def _holds_units(cells: Cells, text: list[pa.Array], marks: list[str | None], row: int) -> bool:
    """Whether a row has words, such as "mg/dL", above columns of numbers, and nothing else."""
    words = {place: word for place, column in enumerate(text) if (word := column[row].as_py())}
    numeric = {place for place in words if marks[place] or place in cells.numbers}
    if not numeric or any(not np.isnan(stored[row]) for stored in cells.numbers.values()):
        return False
    return not any(
        re.match(r"[-+<>.,]?\d" if place in numeric else r"\w", word)
        for place, word in words.items()
    )


def _ends_in_totals(frame: pd.DataFrame) -> bool:
    """Whether the last row is called a total, and holds the sum of a column above it."""
    if len(frame) < 3 or not any(_TOTAL.fullmatch(str(cell)) for cell in frame.iloc[-1]):
        return False
    numbers = frame.select_dtypes("number")
    above, last = numbers.iloc[:-1], numbers.iloc[-1]
    return bool((np.isclose(above.sum(), last, rtol=1e-3) & (last > above.max())).any())
