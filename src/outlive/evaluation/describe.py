"""Table 1: the patients' characteristics, overall and by outcome or group."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from outlive.data.columns import Groups, find_column, holds_numbers, to_groups, to_numbers
from outlive.data.formula import right_side, split
from outlive.data.functions import FACTOR_FUNCTIONS
from outlive.data.outcome import LeftSide
from outlive.data.read import DataSource, as_frame
from outlive.errors import DataError
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.results.result import Result
from outlive.results.table import Block, Table, format_value
from outlive.savable import savable

MOST_GROUPS = 20
_MOST_LEVELS = 30
_MOST_CODES = 5  # Whole numbers with this few values are counted, like a factor's levels.
_EVERYONE, _MISSING = "All", "(missing)"
_NUMBERS = ["count", "percent", "median", "lower_quartile", "upper_quartile"]


@savable
class Description(Result):
    """`statistics` holds the unrounded numbers, a row per variable, level and group.

    `sizes` counts each group's rows. `p_values`, by variable, is empty unless it was asked for.
    """

    sizes: pd.Series
    statistics: pd.DataFrame
    p_values: pd.Series
    notes: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return "Description of the cohort"

    @property
    def n(self) -> int:
        """The rows described."""
        return int(self.sizes.iloc[0])

    def table(self) -> pd.DataFrame:
        """The table as a paper prints it: median (quartiles), or count (percent)."""
        lines, seen = [], set()
        for (name, level), rows in self.statistics.groupby(["variable", "level"], sort=False):
            line = {"variable": name if name not in seen else "", "level": level}
            for (group, size), row in zip(self.sizes.items(), rows[_NUMBERS].to_numpy()):
                line[f"{group} (n = {size:,})"] = _cell(level, *row)
            if len(self.p_values):
                line["p_value"] = np.nan if name in seen else self.p_values.get(name, np.nan)
            seen.add(name)
            lines.append(line)
        return pd.DataFrame(lines)

    def headline(self) -> dict[str, Any]:
        return {"n": self.n, "sizes": self.sizes, "statistics": self.statistics}

    def summary(self) -> list[Block]:
        notes = ["Median (quartiles), or count (percent of those with a value).", *self.notes]
        if len(self.p_values):
            notes.append("Tests: Kruskal-Wallis; chi-square, or Fisher's for a sparse 2 × 2 table.")
        return [Table(self.table(), "Patient characteristics", " ".join(notes))]


def describe(
    formula: str,
    data: DataSource,
    *,
    by: str | pd.Categorical | None = None,
    causes: Sequence[Any] | None = None,
    tests: bool = False,
) -> Description:
    """Summarise the columns that a formula names. No row is dropped for a missing value.

    Args:
        formula: "~ age + sex", or "~ ." for every column. With an outcome on the left, the
            follow-up is described too, and there is a column for each way that it ended.
            Write C(stage) to have a column of numbers counted by level.
        data: A DataFrame or a path.
        by: A column, or a Categorical with a value for each row, whose groups take the place of
            the outcome's.
        causes: The values of the event column that are competing causes.
        tests: Add a p-value for the differences between the groups.
    """
    frame = as_frame(data, numbered=True)
    if not len(frame):
        raise DataError("The table has no rows to describe.")
    left_text, right_text = split(formula)
    left = LeftSide.parse(left_text) if left_text else None
    taken = [*(left.variables if left else []), *([by] if isinstance(by, str) else [])]
    variables = _covariates(right_text, frame, taken)
    covariates = list(variables)
    groups = None if by is None else _columns(frame, by)
    if left is not None:
        follow_up, ending = _outcome(left, frame, causes)
        variables["Follow-up time"] = follow_up
        if groups is None:
            groups = ending
        else:
            variables["Outcome"] = ending
    members, notes = _members(groups, len(frame))
    for name, values in list(variables.items()):
        if isinstance(values, Groups) and values.size > _MOST_LEVELS:
            notes.append(f"{name} is left out: it has {values.size:,} different values.")
            del variables[name]
    if not variables:
        raise DataError(" ".join([f"'{formula}' names no column to describe.", *notes]))
    rows = [row for name, values in variables.items() for row in _rows(name, values, members)]
    # Follow-up is censored, so the log-rank test is the one for the outcome.
    tested = [(name, variables[name]) for name in covariates if name in variables]
    tested = tested if tests and len(members) > 2 else []
    return Description(
        sizes=pd.Series({group: int(own.sum()) for group, own in members.items()}),
        statistics=pd.DataFrame(rows, columns=["variable", "level", "group", *_NUMBERS]),
        p_values=pd.Series({name: _test(values, members) for name, values in tested}, dtype=float),
        notes=tuple(notes),
    )


def _covariates(text: str, frame: pd.DataFrame, taken: list[str]) -> dict[str, FloatArray | Groups]:
    used = {find_column(frame, name).name for name in taken}
    others = [str(n) for n, kind in frame.dtypes.items() if n not in used and kind.kind not in "mM"]
    right = right_side(text, others)
    pieces = [piece.expression for term in right.terms for piece in term]
    factors = [one for one in pieces if one.function in FACTOR_FUNCTIONS] + list(right.strata)
    counted = {name for one in factors for name in one.variables}
    found: dict[str, FloatArray | Groups] = {}
    for name in right.variables:
        column = find_column(frame, name)
        if column.dtype.kind in "mM":  # Only there to be turned into a duration.
            continue
        if name in counted or not holds_numbers(column):
            found[name] = to_groups(column)
            continue
        values = to_numbers(column)
        present = values[~np.isnan(values)]
        distinct = pd.unique(present[:1000])
        distinct = distinct if len(distinct) > _MOST_CODES else pd.unique(present)
        coded = 0 < len(distinct) <= _MOST_CODES and (np.round(distinct) == distinct).all()
        found[name] = to_groups(column) if coded else np.where(np.isinf(values), np.nan, values)
    return found


def _outcome(
    left: LeftSide, frame: pd.DataFrame, causes: Sequence[Any] | None
) -> tuple[FloatArray, Groups]:
    outcome, missing = left.read(frame, causes)
    known = ~np.logical_or.reduce(list(missing.values()))
    codes = outcome.event if outcome.cause is None else outcome.cause
    names = [f"Cause {name}" if name.isdigit() else name for name in outcome.causes] or ["Event"]
    time = outcome.time if outcome.start is None else outcome.time - outcome.start
    return time, Groups("outcome", np.where(known, codes, -1), pd.Index(["Censored", *names]))


def _columns(frame: pd.DataFrame, by: str | pd.Categorical) -> Groups:
    if not isinstance(by, str) and np.shape(by) != (len(frame),):
        raise DataError(f"by must be a column's name or {len(frame):,} values.")
    groups = to_groups(
        find_column(frame, by) if isinstance(by, str) else pd.Series(by, name="group")
    )
    if groups.size > MOST_GROUPS:
        raise DataError(
            f"'{groups.name}' has {groups.size:,} values, and the limit for the columns of a "
            f"table is {MOST_GROUPS}: cut it into fewer groups."
        )
    prefix = f"{groups.name}=" if isinstance(by, str) or _EVERYONE in groups.names() else ""
    labels = pd.Index([prefix + name for name in groups.names()])
    return Groups(groups.name, groups.codes, labels)


def _members(groups: Groups | None, n: int) -> tuple[dict[str, BoolArray], list[str]]:
    """The rows of each column of the table, and what to say of those in no group."""
    members = {_EVERYONE: np.ones(n, dtype=bool)}
    if groups is None:
        return members, []
    for code, label in enumerate(groups.names()):
        if (own := groups.codes == code).any():
            members[label] = own
    unknown = int((groups.codes < 0).sum())
    note = f"Rows with no {groups.name} ({unknown:,}) count only under {_EVERYONE}."
    return members, [note] if unknown else []


def _rows(
    name: str, values: FloatArray | Groups, members: dict[str, BoolArray]
) -> Iterator[tuple[Any, ...]]:
    known = values.codes >= 0 if isinstance(values, Groups) else ~np.isnan(values)
    blank = [np.nan] * 3
    for group, own in members.items():
        used = own & known
        count = int(used.sum())
        if isinstance(values, Groups):
            counts = np.bincount(values.codes[used], minlength=values.size)
            for level, part in zip(values.names(), counts):
                yield name, level, group, part, 100 * part / count if count else np.nan, *blank
        else:
            quartiles = np.quantile(values[used], [0.5, 0.25, 0.75]) if count else blank
            yield name, "", group, count, np.nan, *quartiles
        if not known.all():
            yield name, _MISSING, group, own.sum() - count, 100 - 100 * count / own.sum(), *blank


def _cell(level: str, count: float, percent: float, *quartiles: float) -> str:
    if not np.isnan(quartiles[0]):
        median, lower, upper = (format_value(int(q) if q % 1 == 0 else q) for q in quartiles)
        return f"{median} ({lower} to {upper})"
    if level == _MISSING:
        return f"{count:,.0f}"
    return "" if np.isnan(percent) else f"{count:,.0f} ({percent:.1f}%)"


def _test(values: FloatArray | Groups, members: dict[str, BoolArray]) -> float:
    from scipy import stats

    groups = list(members.values())[1:]
    if not isinstance(values, Groups):
        samples = [one for own in groups if len(one := values[own & ~np.isnan(values)])]
        varied = len(samples) > 1 and np.ptp(np.concatenate(samples)) > 0
        return float(stats.kruskal(*samples).pvalue) if varied else np.nan
    counts = np.array([np.bincount(values.codes[g] + 1, minlength=values.size + 1) for g in groups])
    counts = counts[:, 1:][counts[:, 1:].any(axis=1)][:, counts[:, 1:].any(axis=0)]
    if min(counts.shape) < 2:
        return np.nan
    test = stats.chi2_contingency(counts, correction=False)
    sparse = counts.shape == (2, 2) and test.expected_freq.min() < 5
    return float((stats.fisher_exact(counts) if sparse else test).pvalue)
