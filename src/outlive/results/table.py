"""The blocks that a summary is made of. Text, HTML and exports are all drawn from them."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from outlive.savable import savable


@savable
class Caution:
    """Something that a reader must know before trusting the numbers."""

    text: str

    def __repr__(self) -> str:
        return f"Caution: {self.text}"


@dataclass(frozen=True, eq=False)
class Table:
    """Unrounded numbers with their title.

    A named index is shown as a column and an unnamed one is not. `formats` gives a column's format:
    "p" for a p-value, or a format such as ".1f" or ".0%". `headings` gives what readers see in
    place of a column's name. A table that is `identifying` is left out unless ids are asked for.
    """

    frame: pd.DataFrame
    title: str
    note: str = ""
    formats: Mapping[str, str] = field(default_factory=dict)
    headings: Mapping[str, str] = field(default_factory=dict)
    identifying: bool = False

    @property
    def key(self) -> str:
        """The title as a name for a file or a JSON entry."""
        return as_key(self.title)

    def flat(self) -> pd.DataFrame:
        """The unrounded values, with a named index as the first columns."""
        if any(name is not None for name in self.frame.index.names):
            return self.frame.reset_index(allow_duplicates=True)
        return self.frame.reset_index(drop=True)

    def formatted(self) -> pd.DataFrame:
        """Every cell as the text that readers see, under the headings that they see."""
        flat = self.flat()
        cells = {
            position: [format_value(value, self._format(name)) for value in column]
            for position, (name, column) in enumerate(flat.items())
        }
        names = [self.headings.get(name, _HEADINGS.get(name, str(name))) for name in flat.columns]
        return pd.DataFrame(cells, dtype=object).set_axis(names, axis=1)

    def grouped(self) -> pd.DataFrame:
        """`formatted()` for a page, on which a label stands once for its run of rows."""
        cells = self.formatted()
        if cells.shape[1] > 2 and len(cells):
            labels = cells.iloc[:, 0]
            repeats = (labels == labels.shift()).to_numpy()
            # Only labels that group the rows: a value that merely recurs is left alone.
            if labels[~repeats].is_unique and 2 * repeats.sum() >= len(labels):
                cells.iloc[repeats, 0] = ""
        return cells

    def numeric(self) -> list[bool]:
        """Which columns of `formatted()` hold numbers, to be set flush right."""
        return [dtype.kind in "iuf" for dtype in self.flat().dtypes]

    def _format(self, name: Any) -> str | None:
        return self.formats.get(name, _FORMATS.get(name))

    def __repr__(self) -> str:
        shown = self.formatted()
        columns = []
        for (name, column), right in zip(shown.items(), self.numeric()):
            cells = [str(name), *column]
            width = max(map(len, cells))
            columns.append([cell.rjust(width) if right else cell.ljust(width) for cell in cells])
        rows = ["  " + "  ".join(row).rstrip() for row in zip(*columns)]
        return "\n".join([self.title, *rows, *([self.note] if self.note else [])])


Block = str | Caution | Table

_FORMATS = {"p_value": "p"} | dict.fromkeys(["loglik", "aic", "bic", "delta_aic"], ".2f")
_HEADINGS = {
    "p_value": "p",
    "se": "SE",
    "loglik": "log-likelihood",
    "n_params": "parameters",
    "aic": "AIC",
    "bic": "BIC",
    "delta_aic": "ΔAIC",
}


def as_key(title: str) -> str:
    """A title as a name for a file or a JSON entry."""
    return re.sub(r"\W+", "_", title.lower()).strip("_")


def p_text(p_value: float) -> str:
    """For a sentence: "p = 0.012" or "p < 0.001"."""
    text = format_value(p_value, "p")
    return f"p {text[0]} {text[1:]}" if text.startswith(("<", ">")) else f"p = {text}"


def format_value(value: Any, spec: str | None = None) -> str:
    """A cell as text: three significant digits unless `spec` says otherwise; blank if missing."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, Real):
        return "" if value is None or value is pd.NA else str(value)
    number = float(value)
    if not math.isfinite(number):
        return "" if math.isnan(number) else "∞" if number > 0 else "-∞"
    if spec == "p":
        return "<0.001" if number < 0.001 else ">0.999" if number > 0.999 else f"{number:.3f}"
    if spec is not None:
        text = format(number, spec)
        return text.removeprefix("-") if not text.strip("-0.%") else text  # Never "-0.000".
    if isinstance(value, Integral) or number == 0 or 1000 <= abs(number) < 1e9:
        return f"{number:,.0f}"
    # Ratios near 1 need a fourth digit to show any effect at all.
    return f"{number:#.{4 if 1 <= abs(number) < 1.1 else 3}g}".rstrip(".")


def plain(value: Any) -> Any:
    """A value in the types of strict JSON, which has no NaN or infinity: those become null."""
    if isinstance(value, pd.DataFrame):
        return [plain(dict(zip(value.columns, row))) for row in value.itertuples(index=False)]
    if isinstance(value, Mapping | pd.Series):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        return plain(value.item())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or value is pd.NA:
        return None
    return value if isinstance(value, str | int) else str(value)
