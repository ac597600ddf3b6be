"""Files that state their columns' types: Parquet, SPSS, Stata and SAS."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from outlive.data.columns import as_label
from outlive.data.files.tidy import as_words, present, whole_if_possible
from outlive.errors import DataError

STATISTICAL_READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
    ".xpt5": "read_xport",
    ".xpt8": "read_xport",
}


def read_parquet(path: Path, na: Sequence[str]) -> pd.DataFrame:
    """A Parquet file, with any named index as columns."""
    from pyarrow import parquet

    try:
        frame = parquet.ParquetFile(path).read().to_pandas(date_as_object=False)
    except pa.ArrowException as error:
        raise DataError(f"it is not a sound Parquet file ({error}).") from None
    named = any(name is not None and name not in frame.columns for name in frame.index.names)
    frame = frame.reset_index(drop=not named)
    return pd.DataFrame({str(name): _tidied(column, na) for name, column in frame.items()})


def read_statistical(path: Path, encoding: str | None, na: Sequence[str]) -> pd.DataFrame:
    """An SPSS, Stata or SAS file. Declared missing values are missing, and labels are levels."""
    import pyreadstat

    reader = getattr(pyreadstat, STATISTICAL_READERS[path.suffix.casefold()])
    options = {} if encoding is None or reader is pyreadstat.read_por else {"encoding": encoding}
    try:
        frame, about = reader(str(path), dates_as_pandas_datetime=True, **options)
        label_sets, set_of = about.value_labels, about.variable_to_label
        if reader is pyreadstat.read_sas7bdat and (catalogue := _catalogue(path)):
            formats = pyreadstat.read_sas7bcat(str(catalogue), encoding)[1].value_labels
            label_sets = {_format_name(name): labels for name, labels in formats.items()}
            set_of = {column: _format_name(name) for column, name in set_of.items()}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise DataError(
            f"{str(error).rstrip('.')}. If its text is in an unusual encoding, name that with "
            "encoding= (--encoding on the command line)."
        ) from None
    columns = {}
    for name, column in frame.items():
        labels = label_sets.get(set_of.get(name), {})
        absent = [*codes_in(na), *(code for code, label in labels.items() if label.strip() in na)]
        column = column.mask(column.isin(absent)) if absent else column
        columns[name] = _labelled(column, labels, na)
    return pd.DataFrame(columns)


def codes_in(na: Sequence[str]) -> list[float]:
    """The missing-value codes that are numbers, so that -99 also stands for -99.0."""
    return pd.to_numeric(pd.Series(na, dtype=object), errors="coerce").dropna().tolist()


def _catalogue(path: Path) -> Path | None:
    """SAS keeps value labels in a second file."""
    beside = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    return next((one for one in beside if one.is_file()), None)


def _format_name(text: str) -> str:
    """Without its width, as in ARM8. A SAS format's own name never ends in a digit."""
    return text.rstrip("0123456789.").upper()


def _labelled(column: pd.Series, labels: Mapping[Any, str], na: Sequence[str]) -> pd.Series:
    """A factor in the order of its codes, unless only a few values are labelled, as on a scale."""
    codes = sorted(code for code in column.dropna().unique() if code != "") if labels else []
    named = [code for code in codes if labels.get(code, "").strip()]
    if 2 * len(named) <= len(codes) or (len(codes) > 2 and named == [codes[0], codes[-1]]):
        numeric = column.dtype.kind == "f"
        return whole_if_possible(column.to_numpy()) if numeric else _tidied(column, na)
    names = {code: labels[code].strip() if code in named else as_label(code) for code in codes}
    uses = Counter(names.values())
    levels = {
        c: name if uses[name] == 1 else f"{name} ({as_label(c)})" for c, name in names.items()
    }
    return column.map(levels).astype(pd.CategoricalDtype(list(levels.values())))


def _tidied(column: pd.Series, na: Sequence[str]) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        absent = [level for level in column.cat.categories if as_label(level) in na]
        return column.cat.remove_categories(absent) if absent else column
    kind = pd.api.types.infer_dtype(column)
    if kind == "string":
        text = pa.array(column, pa.string(), from_pandas=True)
        whole = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
        return as_words(present(whole, na))
    return column.astype(float) if kind == "decimal" else column
