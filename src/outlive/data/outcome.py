"""The left of a formula: follow-up times and events, checked."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from outlive.data.columns import (
    as_label,
    is_plain,
    match_label,
    name_rows,
    quoted,
    refuse,
    to_groups,
)
from outlive.data.expression import Expression, parse, require_allowed
from outlive.errors import DataError
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray
from outlive.numerics.rounding import tie_rounded

_R_NAMES = ("time", "time2", "event")
_MOST_EVENT_CODES = 20
_EVENT_WORDS = dict.fromkeys(
    ["1", "true", "t", "yes", "y", "dead", "died", "death", "deceased", "event"], 1.0
)
_EVENT_WORDS |= dict.fromkeys(["0", "false", "f", "no", "n", "alive", "living", "censored"], 0.0)


@dataclass(frozen=True)
class Outcome:
    """When each row's follow-up ended, and how.

    `start` is there for "counting" rows. For "interval" rows the event fell between `time` and
    `upper`, which is infinite if it was never seen. With competing `causes`, `event` is an event
    of any cause and `cause` counts them from 1, with 0 for none.
    """

    kind: Literal["right", "counting", "interval"]
    time: FloatArray
    event: BoolArray
    start: FloatArray | None = None
    upper: FloatArray | None = None
    cause: IntArray | None = None
    causes: tuple[str, ...] = ()

    def take(self, rows: Any) -> "Outcome":
        """The outcome of some rows."""
        arrays: dict[str, Any] = {
            name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **arrays)


@dataclass(frozen=True)
class LeftSide:
    """`Surv(...)` or `Interval(...)`, taken apart."""

    text: str
    is_interval: bool
    times: tuple[Expression, ...]
    event: Expression | None

    @classmethod
    def parse(cls, text: str) -> "LeftSide":
        """Refuse anything but the forms that the manual lists."""
        whole = parse(text or "1")
        function = (whole.function or "").casefold()
        names = _R_NAMES if whole.n_arguments == 3 else _R_NAMES[::2]
        parts = list(map(require_allowed, whole.arguments(names))) if function else []
        if function not in ("surv", "interval") or len(parts) not in (2, 3):
            raise DataError(
                "The formula must start with Surv(time, event), Surv(start, stop, event) or "
                f"Interval(lower, upper, event), not '{text}'."
            )
        if function == "interval":
            return cls(text, True, tuple(parts[:2]), parts[2] if parts[2:] else None)
        return cls(text, False, tuple(parts[:-1]), parts[-1])

    @property
    def variables(self) -> list[str]:
        """The columns that it reads."""
        return parse(self.text).variables

    def read(
        self, frame: pd.DataFrame, causes: Sequence[Any] | None = None
    ) -> tuple[Outcome, dict[str, BoolArray]]:
        """Every row's outcome, and where each part of it is missing."""
        times = [part.evaluate(frame, {}, numbers=True) for part in self.times]
        code = np.ones(len(frame))
        if self.event is not None:
            value = self.event.evaluate(frame, {})
            if not isinstance(value, pd.Series) and np.ndim(value) != 1:
                raise DataError(f"'{self.event.text}' must give one event flag for each row.")
            code = event_codes(pd.Series(value, frame.index, name=self.event.text), causes)
        if self.is_interval:
            times = self._interval_ends(frame.index, times[0], times[1], code)
        for part, values in zip(self.times, times):
            remedy = "Correct those times, or empty the cells to leave the rows out."
            refuse(frame.index, values < 0, f"'{part.text}' is negative", remedy)
            if not (self.is_interval and part is self.times[1]):
                refuse(frame.index, np.isinf(values), f"'{part.text}' is infinite", remedy)
        if not self.is_interval:
            times = list(tie_rounded(np.array(times)))
        missing = {part.text: np.isnan(values) for part, values in zip(self.times, times)}
        if self.event is not None:
            missing[self.event.text] = np.isnan(code)
        outcome = self._outcome(frame.index, times, code > 0)
        if causes is not None:
            cause = np.where(outcome.event, code, 0).astype(np.intp)
            outcome = replace(outcome, cause=cause, causes=tuple(map(as_label, causes)))
        return outcome, missing

    def _interval_ends(
        self, index: pd.Index, lower: FloatArray, upper: FloatArray, code: FloatArray
    ) -> list[FloatArray]:
        refuse(
            index,
            np.isnan(lower) & np.isfinite(upper) & (code > 0),
            f"'{self.times[0].text}' is empty, though '{self.times[1].text}' is not,",
            "Write 0 there if the event came before the first visit.",
        )
        never_seen = np.isnan(upper) if self.event is None else code == 0
        return [lower, np.where(never_seen, np.inf, upper)]

    def _outcome(self, index: pd.Index, times: list[FloatArray], event: BoolArray) -> Outcome:
        if len(times) == 1:
            return Outcome("right", times[0], event)
        first, last = times
        first_name, last_name = (part.text for part in self.times)
        remedy = "Correct those times, or check the order of the arguments."
        refuse(index, last < first, f"'{last_name}' is before '{first_name}'", remedy)
        if self.is_interval:
            return Outcome("interval", first, event & np.isfinite(last), upper=last)
        refuse(
            index,
            (last == first) & event,
            f"An event has no time at risk, as '{last_name}' equals '{first_name}',",
            "Add a small amount, such as half a day, to those times.",
        )
        return Outcome("counting", last, event, start=first)


def event_codes(column: pd.Series, causes: Sequence[Any] | None = None) -> FloatArray:
    """0 where censored, NaN where missing, and otherwise 1, or the cause's place in `causes`."""
    if causes is None and is_plain(column.dtype):
        values = column.to_numpy(float)
        if ((values == 0) | (values == 1) | np.isnan(values)).all():
            return values
    groups = to_groups(column)
    names = groups.names()
    flags = [_flag(name) for name in names]
    if causes is not None:
        flags = _cause_codes(str(column.name), names, flags, causes)
    codes = np.append(flags, np.nan)[groups.codes]
    if np.isnan(flags).any():
        unclear = np.isnan(codes) & (groups.codes >= 0)
        if len(names) > _MOST_EVENT_CODES:
            raise DataError(
                f"The event column '{column.name}' has {len(names):,} different values "
                f"({quoted(names, 3)}), so it is no event flag. The event comes last, as in "
                "Surv(time, event)."
            )
        example = names[-1] if re.fullmatch(r"[1-9]\d*", names[-1]) else repr(names[-1])
        raise DataError(
            f"The event column '{column.name}' holds {quoted(names, 8)}, so it is not clear which "
            f"value means an event ({name_rows(column.index, unclear)}). Say so in the formula, "
            f"such as Surv(time, {column.name} == {example}), or list competing causes with "
            "causes=."
        )
    return codes


def _flag(name: str) -> float:
    word = unicodedata.normalize("NFKC", name).strip().casefold().removesuffix(".")
    return _EVENT_WORDS.get(re.sub(r"^0*([01])(\.0+)?$", r"\1", word), np.nan)


def _cause_codes(
    column: str, names: list[str], flags: list[float], causes: Sequence[Any]
) -> list[float]:
    held = f"The event column '{column}' holds {quoted(names, 8)}"
    if isinstance(causes, str) or np.ndim(causes) != 1 or not len(causes):
        raise DataError(f"causes must list values of the event column, such as [1, 2]. {held}.")
    places = [match_label(as_label(cause), names) for cause in causes]
    if absent := [cause for cause, place in zip(causes, places) if place < 0]:
        raise DataError(f"{held}, but not the cause {quoted(absent)}.")
    if len(set(places)) < len(places):
        raise DataError("causes lists one cause twice.")
    rest = [k for k in range(len(names)) if k not in places]
    lowest_code = rest == [0] and names[0].isdigit()
    if not lowest_code and (unclear := [names[k] for k in rest if flags[k] != 0]):
        raise DataError(
            f"{held}, and causes= leaves out {quoted(unclear)}. List every cause, and code "
            "censoring as 0."
        )
    return [places.index(k) + 1.0 if k in places else 0.0 for k in range(len(names))]
