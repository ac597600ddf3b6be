"""The right of a formula as a matrix, and the record that encodes new patients the same way."""

import math
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from outlive.data.bases import State
from outlive.data.columns import (
    MOST_LEVELS,
    Groups,
    find_column,
    holds_numbers,
    match_label,
    name_rows,
    quoted,
    refuse,
    to_levels,
    to_numbers,
)
from outlive.data.expression import Expression, parse, require_allowed
from outlive.data.formula import MOST_COLUMNS, TOO_MANY_COLUMNS, RightSide
from outlive.data.functions import FactorWithOrder
from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.savable import savable

SHARED_STATE = "outlive_learned"
"""The entry of an imputed table's `attrs` that holds what its formula learned."""
_FEW_LEVELS = 10
"""A factor with more, and with a level for most rows, is taken for an id."""


@savable
class Covariate:
    """One piece of a term. A factor has `levels`, reference first; a spline has a `width`."""

    name: str
    expression: str
    levels: tuple[str, ...] | None
    width: int | None
    state: dict[str, State]

    def values(self, frame: pd.DataFrame) -> Any:
        """Numbers, or a factor's codes."""
        expression = require_allowed(parse(self.expression))
        value = expression.evaluate(frame, self.state, numbers=self.levels is None)
        if self.levels is None:
            return _finite(value, expression, frame.index)
        if isinstance(value, pd.Series):  # Nearly always, every cell is spelt just as a level.
            cells, seen = value.array.factorize()
            places = {level: k for k, level in enumerate(self.levels)}
            exact = np.array([*(places.get(word, -1) for word in seen.tolist()), -1])[cells]
            if exact.min(initial=0) >= 0:
                return exact
        groups = _as_groups(value, frame.index)
        names = groups.names()
        known = np.array([match_label(name, self.levels) for name in names], dtype=np.intp)
        codes = np.append(known, -1)[groups.codes]
        if (codes < 0).any():
            raise DataError(
                f"'{self.name}' is {quoted(np.array(names)[known < 0])} in "
                f"{name_rows(frame.index, codes < 0)}, a level that the model has not seen. "
                f"It knows {quoted(self.levels, 12)}."
            )
        return codes

    def parts(self, every_level: bool) -> list[tuple[int, str]]:
        """The position and name of each column that it gives."""
        if self.levels is None:
            if self.width is None:
                return [(0, self.name)]
            return [(k, f"{self.name}[{k + 1}]") for k in range(self.width)]
        if every_level:
            return [(k, f"{self.name}[{level}]") for k, level in enumerate(self.levels)]
        return [(k, f"{self.name}[T.{level}]") for k, level in enumerate(self.levels)][1:]


@savable
class Design:
    """How covariates become columns. The matrix never holds the `intercept` itself.

    `products` lists, for each column, the (covariate, part) pairs that are multiplied to make it.
    """

    columns: tuple[str, ...]
    terms: dict[str, tuple[str, ...]]
    covariates: tuple[Covariate, ...]
    products: tuple[tuple[tuple[int, int], ...], ...]
    intercept: bool
    stratifiers: tuple[Covariate, ...]
    strata: tuple[tuple[int, ...], ...]

    @property
    def variables(self) -> list[str]:
        """The columns that a new patient needs."""
        pieces = [*self.covariates, *self.stratifiers]
        return list(dict.fromkeys(v for one in pieces for v in parse(one.expression).variables))

    @property
    def strata_labels(self) -> list[str]:
        """Such as "sex=2, site=A"; none without strata."""
        return [self._stratum_label(stratum) for stratum in self.strata]

    def encode(self, frame: pd.DataFrame) -> FloatArray:
        """The matrix for new rows, which must be complete."""
        self._require_complete(frame, self.covariates)
        return self.matrix([one.values(frame) for one in self.covariates], len(frame))

    def strata_codes(self, frame: pd.DataFrame) -> IntArray:
        """Each new row's stratum; all 0 without strata."""
        if not self.stratifiers:
            return np.zeros(len(frame), dtype=np.intp)
        self._require_complete(frame, self.stratifiers)
        rows = pd.MultiIndex.from_arrays([one.values(frame) for one in self.stratifiers])
        codes = pd.MultiIndex.from_tuples(self.strata).get_indexer(rows)
        if (codes < 0).any():
            unseen = self._stratum_label(rows[np.argmin(codes)])
            problem = f"The stratum ({unseen}) is one that the model has not seen"
            refuse(frame.index, codes < 0, problem, "It cannot predict for those rows.")
        return codes

    def matrix(self, values: Sequence[Any], n: int) -> FloatArray:
        """The columns, from each covariate's `values`; stored column by column."""
        x = np.empty((n, len(self.columns)), order="F")
        for column, pairs in zip(x.T, self.products):
            for position, (k, part) in enumerate(pairs):
                one, value = self.covariates[k], values[k]
                value = value == part if one.levels else value[:, part] if one.width else value
                column[:] = column * value if position else value
        return x

    def _stratum_label(self, stratum: Sequence[int]) -> str:
        pairs = zip(self.stratifiers, stratum)
        return ", ".join(f"{one.name}={(one.levels or ())[k]}" for one, k in pairs)

    @staticmethod
    def _require_complete(frame: pd.DataFrame, covariates: Sequence[Covariate]) -> None:
        for name in dict.fromkeys(v for one in covariates for v in parse(one.expression).variables):
            missing = pd.isna(find_column(frame, name).array)
            refuse(frame.index, missing, f"'{name}' is missing", "Fill it in or drop those rows.")


def learn(
    side: RightSide,
    frame: pd.DataFrame,
    fetched: Mapping[Any, Any] | None = None,
    whole: pd.DataFrame | None = None,
) -> tuple[Design, FloatArray, Groups | None]:
    """A design, with the matrix and the strata of the complete rows that it is learned from.

    `fetched` holds any of the table's columns that the caller has at hand. `whole` is the table
    before its incomplete rows were dropped.
    """
    pieces = {piece.name: piece.expression for term in side.terms for piece in term}
    learned = [
        learn_covariate(
            name, expression, frame, value=(fetched or {}).get(expression.column), whole=whole
        )
        for name, expression in pieces.items()
    ]
    covariates = tuple(covariate for covariate, _ in learned)
    for one in covariates:
        _require_usable_levels(one, len(frame))
    place = {name: k for k, name in enumerate(pieces)}
    columns: dict[str, tuple[tuple[int, int], ...]] = {}
    terms = {}
    spanned = {frozenset[int]()} if side.intercept else set()
    for term in side.terms:
        found = dict(_term_columns([place[piece.name] for piece in term], covariates, spanned))
        terms[":".join(piece.name for piece in term)] = tuple(found)
        columns |= found
        _require_few_columns(len(columns))
    stratifiers, cells, codes = _learn_strata(side.strata, frame)
    design = Design(
        columns=tuple(columns),
        terms=terms,
        covariates=covariates,
        products=tuple(columns.values()),
        intercept=side.intercept,
        stratifiers=stratifiers,
        strata=cells,
    )
    name = ", ".join(one.name for one in stratifiers)
    strata = None if codes is None else Groups(name, codes, pd.Index(design.strata_labels))
    return design, design.matrix([values for _, values in learned], len(frame)), strata


def learn_covariate(
    name: str,
    expression: Expression,
    frame: pd.DataFrame,
    as_factor: bool = False,
    value: Any = None,
    whole: pd.DataFrame | None = None,
) -> tuple[Covariate, Any]:
    """One piece of a term, with its numbers or codes in the complete rows it is learned from."""
    state = _shared_state(expression, frame if whole is None else whole)
    value = expression.evaluate(frame, state) if value is None else value
    if isinstance(value, pd.Series) and not as_factor and holds_numbers(value):
        value = to_numbers(value)
    levels, width = None, None
    if isinstance(value, np.ndarray) and not as_factor:
        value = _finite(value.astype(float, copy=False), expression, frame.index)
        width = value.shape[1] if value.ndim > 1 else None
    else:
        try:
            groups = value.ordered() if isinstance(value, FactorWithOrder) else None
        except DataError as error:
            raise DataError(f"In {name}, {error}.") from None
        groups = groups or _as_groups(value, frame.index)
        refuse(frame.index, groups.codes < 0, f"'{name}' has no value", "Correct those rows.")
        levels, value = tuple(groups.names()), groups.codes
    covariate = Covariate(
        name=name, expression=expression.text, levels=levels, width=width, state=state
    )
    return covariate, value


def ranges_of(frame: pd.DataFrame, names: Sequence[str]) -> list[list[float]]:
    """The least and greatest value of each of these columns that is numeric."""
    columns = [find_column(frame, name) for name in names]
    return [[float(c.min()), float(c.max())] for c in columns if c.dtype.kind in "iuf"]


def _shared_state(expression: Expression, frame: pd.DataFrame) -> dict[str, State]:
    """The knots and means that `ol.impute` fixed, unless the columns have since been changed."""
    shared = frame.attrs.get(SHARED_STATE, {}).get(expression.text)
    if shared is None or shared["ranges"] != ranges_of(frame, expression.variables):
        return {}
    return deepcopy(shared["state"])


def _learn_strata(
    expressions: Sequence[Expression], frame: pd.DataFrame
) -> tuple[tuple[Covariate, ...], tuple[tuple[int, ...], ...], IntArray | None]:
    if not expressions:
        return (), (), None
    learned = [learn_covariate(one.text.strip("`"), one, frame, True) for one in expressions]
    codes = np.zeros(len(frame), dtype=np.intp)
    for covariate, values in learned:
        codes, cells = pd.factorize(codes * len(covariate.levels or ()) + values, sort=True)
    example = np.empty(len(cells), dtype=np.intp)
    example[codes] = np.arange(len(frame))
    strata = tuple(zip(*(values[example].tolist() for _, values in learned)))
    return tuple(covariate for covariate, _ in learned), strata, codes


def _term_columns(
    members: list[int], covariates: Sequence[Covariate], spanned: set[frozenset[int]]
) -> Iterator[tuple[str, tuple[tuple[int, int], ...]]]:
    """A term's columns: those that the terms before it do not span already."""
    factors = [k for k in members if covariates[k].levels]
    numeric = frozenset(members) - set(factors)
    if len(members) == 1 and not factors:  # The usual term needs none of the algebra below.
        spanned.add(numeric)
        yield from (
            (name, ((members[0], part),)) for part, name in covariates[members[0]].parts(True)
        )
        return
    _require_few_columns(math.prod(len(covariates[k].parts(True)) for k in members) // 2)
    # A block maps its factors to whether every level gets a column.
    blocks: list[dict[int, bool]] = []
    for subset in (s for size in range(len(factors) + 1) for s in combinations(factors, size)):
        if numeric.union(subset) not in spanned:
            spanned.add(numeric.union(subset))
            _add_block(blocks, dict.fromkeys(subset, False))
    for block in blocks:
        used = [k for k in members if k in numeric or k in block]
        choices = [covariates[k].parts(block.get(k, False)) for k in used]
        for backwards in product(*reversed(choices)):
            parts, names = zip(*reversed(backwards))
            yield ":".join(names), tuple(zip(used, parts))


def _add_block(blocks: list[dict[int, bool]], block: dict[int, bool]) -> None:
    """A block and the same block times a factor's contrasts make that factor's every level."""
    for smaller in blocks:
        if len(smaller) == len(block) - 1 and smaller.items() <= block.items():
            (extra,) = block.keys() - smaller.keys()
            if not block[extra]:
                blocks.remove(smaller)
                return _add_block(blocks, block | {extra: True})
    return blocks.append(block)


def _as_groups(value: Any, index: pd.Index) -> Groups:
    if isinstance(value, FactorWithOrder):
        return value.groups
    if np.ndim(value) > 1:
        raise DataError("A spline or polynomial cannot be used as a factor.")
    return to_levels(pd.Series(value, index) if isinstance(value, np.ndarray) else value)


def _finite(values: FloatArray, expression: Expression, index: pd.Index) -> FloatArray:
    finite = np.isfinite(values)
    if not finite.all():
        refuse(
            index,
            np.asarray(~finite.reshape(len(index), -1).all(axis=1)),
            f"'{expression.text}' is infinite or undefined",
            "Correct those values."
            + " For the logarithm of a count that can be 0, use log1p()."
            * (expression.function == "log"),
        )
    return values


def _require_usable_levels(covariate: Covariate, n: int) -> None:
    name, levels = covariate.name, covariate.levels
    if levels is None:
        return
    if not all(level.strip() for level in levels):
        raise DataError(
            f"'{name}' is blank text in some rows. Make those values missing, or name that level."
        )
    if len(levels) < 2:
        raise DataError(
            f"'{name}' is constant ({quoted(levels)}) in the rows used: take it out of the formula."
        )
    if len(levels) > min(MOST_LEVELS, max(_FEW_LEVELS, 0.75 * n)):
        limit = f", and the limit for a factor is {MOST_LEVELS}"
        why = limit if len(levels) > MOST_LEVELS else f" in {n} rows"
        raise DataError(
            f"'{name}' has {len(levels):,} levels{why}. "
            "If it is an id, take it out of the formula or give it as the cluster."
        )


def _require_few_columns(count: int) -> None:
    if count > MOST_COLUMNS:
        raise DataError(TOO_MANY_COLUMNS)
