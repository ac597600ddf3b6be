"""Evaluate one piece of a formula, such as `log(ph.karno)`, without running it as Python."""

import ast
import inspect
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from outlive.data import functions
from outlive.data.bases import State
from outlive.data.columns import (
    as_label,
    find_column,
    holds_numbers,
    listed,
    match_label,
    quoted,
    to_levels,
    to_numbers,
)
from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray

_ARITHMETIC = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
}
_COMPARISONS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_STRUCTURE = (ast.Name, ast.Constant, ast.Call, ast.List, ast.Tuple, ast.BinOp, ast.UnaryOp)
_TOKENS = re.compile(
    r"""(?P<text>'[^']*'|"[^"]*")|`(?P<quoted>[^`]*)`|(?P<number>\d[\d.]*(?:[eE][-+]?\d+)?)"""
    r"|(?P<name>[^\W\d][\w.]*)|&&?|\|\|?|\^|!(?!=)|%in%"
)
# As in R, & and | bind less tightly than comparisons, and ^ is a power.
_SPELLINGS = {"&": " and ", "&&": " and ", "|": " or ", "||": " or ", "^": "**", "!": " not "}
_SPELLINGS |= {"%in%": " in ", "TRUE": "True", "FALSE": "False", "Inf": "1e999"}
_KEYWORDS = {"and", "or", "not", "in", "True", "False"}


@dataclass(frozen=True)
class Expression:
    """A parsed piece of a formula. `names` gives the column or function behind each identifier."""

    text: str
    tree: ast.expr
    names: tuple[str, ...]

    def name(self, identifier: str) -> str:
        """What the user wrote where the tree has this identifier."""
        return self.names[int(identifier[1:])]

    @property
    def column(self) -> str | None:
        """The column that the whole expression is, if it is one."""
        return self.names[0] if isinstance(self.tree, ast.Name) else None

    @property
    def function(self) -> str | None:
        """The function that the whole expression is a call of, if it is one."""
        return self.called(self.tree) if isinstance(self.tree, ast.Call) else None

    @property
    def n_arguments(self) -> int:
        """How many that call has."""
        return (
            len(self.tree.args) + len(self.tree.keywords) if isinstance(self.tree, ast.Call) else 0
        )

    def called(self, call: ast.Call) -> str:
        """A call's function, without NumPy's prefix."""
        if not isinstance(call.func, ast.Name):
            raise DataError(f"'{self.text}' is not something that a formula can compute.")
        return self.name(call.func.id).removeprefix("np.").removeprefix("numpy.")

    def arguments(self, named: Sequence[str] = ()) -> list["Expression"]:
        """The arguments of that call. Any with names must be the last of `named`, in any order."""
        assert isinstance(self.tree, ast.Call)
        given = {self.name(k.arg): k.value for k in self.tree.keywords if k.arg}
        last = named[len(self.tree.args) :]
        if self.tree.keywords and (not given or set(given) != set(last)):
            raise DataError(f"Write the arguments of '{self.text}' in order, without names.")
        nodes = [*self.tree.args, *(given[name] for name in last if given)]
        return [parse(self.spell(node)) for node in nodes]

    def spell(self, node: ast.expr) -> str:
        """A part of the tree as a user would write it."""

        def restore(match: re.Match[str]) -> str:
            return as_name(self.name(match["name"])) if _is_identifier(match) else match[0]

        return _TOKENS.sub(restore, ast.unparse(node))

    @cached_property
    def variables(self) -> list[str]:
        """The columns that it reads."""
        nodes = list(ast.walk(self.tree))
        called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
        read = [node for node in nodes if isinstance(node, ast.Name) and id(node) not in called]
        return list(dict.fromkeys(self.name(node.id) for node in read))

    def evaluate(self, frame: pd.DataFrame, state: dict[str, State], numbers: bool = False) -> Any:
        """A column, an array or a declared factor. What the rows teach goes in `state`."""
        if self.column is not None:
            column = find_column(frame, self.column)
            return to_numbers(column) if numbers else column
        evaluation = _Evaluation(self, frame, state)
        try:
            with np.errstate(all="ignore"):
                value = evaluation.numbers(self.tree) if numbers else evaluation.value(self.tree)
        except (TypeError, ValueError, OverflowError, IndexError, RecursionError) as error:
            raise DataError(f"Cannot compute {self.text}: {str(error).rstrip('.')}.") from None
        if isinstance(value, pd.Series | functions.FactorWithOrder):
            return value
        if isinstance(value, np.ndarray) and value.shape[:1] == (len(frame),):
            return value
        raise DataError(f"'{self.text}' does not give a value for each row: it must use a column.")


def as_name(column: str) -> str:
    """A column's name as a formula must spell it."""
    plain = re.fullmatch(r"[^\W\d][\w.]*", column) and column not in {*_KEYWORDS, *_SPELLINGS}
    return column if plain else f"`{column}`"


@lru_cache(maxsize=4096)
def parse(text: str) -> Expression:
    """Parse an expression. Nothing in it runs."""
    names: list[str] = []

    def respell(match: re.Match[str]) -> str:
        if match["quoted"] is None and not _is_identifier(match):
            return _SPELLINGS.get(match[0], match[0])
        names.append(match["name"] or match["quoted"])
        return f"_{len(names) - 1}"

    try:
        tree = ast.parse(_TOKENS.sub(respell, text).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise DataError(
            f"Cannot read '{text}' in the formula. Check its brackets, and put a column name "
            "with spaces or signs in backticks, such as `age (y)`."
        ) from None
    expression = Expression(text, tree, tuple(names))
    for node in ast.walk(tree):
        if isinstance(node, ast.expr) and not isinstance(
            node, (*_STRUCTURE, ast.Compare, ast.BoolOp)
        ):
            raise DataError(f"'{text}' is not something that a formula can compute.")
    return expression


def require_allowed(expression: Expression) -> Expression:
    """Refuse a call of anything that is not on the list."""
    if re.search(r",\s*(contr\.(?!treatment)\w+|Sum|Helmert|Diff|Poly)\b(?!`)", expression.text):
        raise DataError(
            f"In {expression.text}, only treatment contrasts are possible. Choose the reference "
            "level with C(column, ref='level'), and compare others with ol.contrast."
        )
    for node in ast.walk(expression.tree):
        if isinstance(node, ast.Call) and expression.called(node) not in functions.ALLOWED:
            raise DataError(
                f"A formula cannot call {expression.called(node)}(). "
                f"It can call {listed(sorted(functions.ALLOWED, key=str.casefold), 99)}."
            )
    return expression


def _is_identifier(match: re.Match[str]) -> bool:
    return bool(match["name"]) and match[0] not in _KEYWORDS and match[0] not in _SPELLINGS


def _join(decisive: float, one: FloatArray, other: FloatArray) -> FloatArray:
    """As in R, `TRUE | NA` is true and `FALSE & NA` is false: a known death is not dropped."""
    return np.where((one == decisive) | (other == decisive), decisive, np.minimum(one, other))


@dataclass(frozen=True)
class _Evaluation:
    """Truth values are 0 and 1, so that a missing value stays missing through a comparison."""

    expression: Expression
    frame: pd.DataFrame
    state: dict[str, State]

    def numbers(self, node: ast.expr) -> Any:
        value = self.value(node)
        if isinstance(value, functions.FactorWithOrder):
            raise DataError("a factor cannot be used as a number")
        return to_numbers(value) if isinstance(value, pd.Series) else value

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name():
                return find_column(self.frame, self.expression.name(node.id))
            case ast.Constant(value=str() | bool() as constant):
                return constant
            case ast.Constant(value=int() | float() as number):
                return float(number)
            case ast.List() | ast.Tuple():
                return [self.value(item) for item in node.elts]
            case ast.UnaryOp(op=ast.USub()):
                return np.negative(self.numbers(node.operand))
            case ast.UnaryOp(op=ast.UAdd()):
                return self.numbers(node.operand)
            case ast.UnaryOp():
                return 1 - self._truth(node.operand)
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                return _ARITHMETIC[type(node.op)](self.numbers(node.left), self.numbers(node.right))
            case ast.BoolOp():
                decisive = float(isinstance(node.op, ast.Or))
                return reduce(partial(_join, decisive), map(self._truth, node.values))
            case ast.Compare():
                sides = [node.left, *node.comparators]
                return reduce(partial(_join, 0.0), map(self._compare, sides, node.ops, sides[1:]))
            case ast.Call():
                return self._call(node)
        raise DataError("a formula cannot compute this")

    def _truth(self, node: ast.expr) -> FloatArray:
        return np.abs(np.sign(self.numbers(node)))

    def _own_state(self, node: ast.expr) -> State:
        return self.state.setdefault(self.expression.spell(node), {})

    def _call(self, node: ast.Call) -> Any:
        name = self.expression.called(node)
        options = {
            self.expression.name(k.arg or "").replace(".", "_").lower(): self.value(k.value)
            for k in node.keywords
        }
        if name == "I":
            function, arguments = functions.ON_COLUMNS[name], list(map(self.value, node.args))
        elif name in functions.ON_COLUMNS:
            function = functions.ON_COLUMNS[name]
            arguments = [self._as_column(self.value(argument)) for argument in node.args]
        elif name in functions.ON_NUMBERS:
            function, arguments = functions.ON_NUMBERS[name], list(map(self.numbers, node.args))
        else:
            function, arguments = functions.WITH_STATE[name], list(map(self.numbers, node.args))
            if not arguments or np.ndim(arguments[0]) != 1 or not np.isfinite(arguments[0]).all():
                raise DataError(f"{name}() needs a finite number in every row")
            arguments.insert(0, self._own_state(node))
        signature = inspect.signature(function)
        try:
            signature.bind(*arguments, **options)
        except TypeError:
            wanted = [one for one in signature.parameters if one != "state"]
            raise DataError(f"write it as {name}({', '.join(wanted)})") from None
        return function(*arguments, **options)

    def _as_column(self, value: Any) -> Any:
        one_per_row = isinstance(value, np.ndarray) and value.ndim == 1
        return pd.Series(value, self.frame.index) if one_per_row else value

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> FloatArray:
        if isinstance(left, ast.Constant) and isinstance(op, ast.Eq | ast.NotEq):
            left, right = right, left
        one, other = self.value(left), self.value(right)
        among = isinstance(op, ast.In | ast.NotIn)
        wanted = other if among else [other]
        if isinstance(one, pd.Series) and isinstance(op, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
            constants = all(isinstance(value, str | float) for value in wanted)
            if constants and (any(isinstance(v, str) for v in wanted) or not holds_numbers(one)):
                found = self._among_levels(one, wanted, self._own_state(left))
                return found if isinstance(op, ast.Eq | ast.In) else 1 - found
        one = self.numbers(left)
        if among:
            return np.where(np.isnan(one), np.nan, np.isin(one, wanted) == isinstance(op, ast.In))
        if type(op) not in _COMPARISONS:
            raise DataError("compare with ==, !=, <, <=, >, >= or in")
        other = self.numbers(right)
        return np.where(
            np.isnan(one + 0.0) | np.isnan(other), np.nan, _COMPARISONS[type(op)](one, other)
        )

    def _among_levels(self, column: pd.Series, wanted: list[Any], state: State) -> FloatArray:
        """A misspelt level, in the formula or in new data, must not read as false."""
        groups = to_levels(column)
        names = groups.names()
        levels = state.setdefault("levels", names)
        asked = [match_label(as_label(value), levels) for value in wanted]
        held = [match_label(name, levels) for name in names]
        unknown = [name for name, k in zip([*wanted, *names], [*asked, *held]) if k < 0]
        if unknown:
            raise DataError(
                f"{quoted(unknown)} is not among the levels of column '{column.name}', "
                f"which are {quoted(levels, 12)}"
            )
        return np.append(np.isin(held, asked), np.nan)[groups.codes]
