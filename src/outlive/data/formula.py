"""Take a formula apart: the outcome, and the terms that formulaic finds on the right."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from outlive.data.expression import Expression, as_name, parse, require_allowed
from outlive.errors import DataError

LONGEST_FORMULA = 20_000
MOST_COLUMNS = 1_000
TOO_MANY_COLUMNS = (
    f"The formula gives more than the limit of {MOST_COLUMNS:,} columns once factors and "
    "interactions are expanded. Use fewer terms, or merge levels."
)

_QUOTED = r"""'[^']*'|"[^"]*"|`[^`]*`"""
_DOT = re.compile(rf"({_QUOTED})|(?<![\w.])\.(?![\w.])")
_PLAIN_TERM = r"strata\([\w., ]+\)|[^\W\d][\w.]*|`[^`]+`|1"
_PLAIN_SUM = re.compile(rf"(?:{_PLAIN_TERM})(?:\s*\+\s*(?:{_PLAIN_TERM}))*")
# formulaic pairs up brackets even inside quotes, and so trips on a level such as '(60,70]'.
_MASKED = str.maketrans("()[]{}", "\ue000\ue001\ue002\ue003\ue004\ue005")
_UNMASKED = {mask: bracket for bracket, mask in _MASKED.items()}
_TILDE = re.compile(rf"((?:{_QUOTED}|[^~'\"`])*+)~(.*)", re.DOTALL)


@dataclass(frozen=True)
class Piece:
    """One variable or expression of a term, under the name that tables show."""

    name: str
    expression: Expression


@dataclass(frozen=True)
class RightSide:
    """Terms, each a product of pieces, and what `strata()` lists."""

    terms: tuple[tuple[Piece, ...], ...]
    strata: tuple[Expression, ...]
    intercept: bool

    @property
    def variables(self) -> list[str]:
        """The columns that it reads."""
        expressions = [piece.expression for term in self.terms for piece in term]
        read = (name for one in [*expressions, *self.strata] for name in one.variables)
        return list(dict.fromkeys(read))


def split(formula: str) -> tuple[str, str]:
    """The text on each side of the tilde; the left is empty in a one-sided formula."""
    if isinstance(formula, str) and len(formula) > LONGEST_FORMULA:
        raise DataError(f"The formula is longer than the limit of {LONGEST_FORMULA:,} characters.")
    match = _TILDE.fullmatch(formula) if isinstance(formula, str) else None
    if match is None or not match[2].strip():
        raise DataError(
            f"Cannot read the formula {formula!r}. Write it as 'Surv(time, status) ~ age + sex', "
            "or with '~ 1' for no covariates."
        )
    return " ".join(match[1].splitlines()).strip(), " ".join(match[2].splitlines()).strip()


def right_side(text: str, others: Sequence[str] = ()) -> RightSide:
    """Parse what follows the tilde. A dot stands for the columns in `others`."""
    every = " + ".join(f"`{name}`" for name in others) or "1"
    every = every if text == "." else f"({every})"
    return _right_side(_DOT.sub(lambda match: match[1] or every, text))


@lru_cache(maxsize=256)
def _right_side(text: str) -> RightSide:
    terms, strata, intercept = [], [], False
    for pieces in _terms(text):
        if not pieces:
            intercept = True
            continue
        if len(pieces) == 1 and pieces[0].expression.function == "strata":
            strata += pieces[0].expression.arguments()
            continue
        for piece in pieces:
            _refuse_misplaced(piece.expression)
            require_allowed(piece.expression)
        terms.append(tuple(pieces))
    return RightSide(tuple(terms), tuple(map(require_allowed, strata)), intercept)


def _terms(text: str) -> list[list[Piece]]:
    """Each term's pieces; none for the intercept."""
    # A plain sum needs no algebra, and importing formulaic takes longer than most fits.
    if _PLAIN_SUM.fullmatch(text):
        found = [term for term in re.findall(_PLAIN_TERM, text) if term != "1"]
        spelt = {
            t.strip("`"): t if t.startswith("strata(") else as_name(t.strip("`")) for t in found
        }
        return [[], *([Piece(name, parse(term))] for name, term in spelt.items())]
    return _expanded(text)


def _expanded(text: str) -> list[list[Piece]]:
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.algos import tokenize

    # Calls are hidden from formulaic, which would drop the brackets of (age - 60)^2.
    pieces: dict[str, Piece] = {}
    masked = re.sub(_QUOTED, lambda match: match[0].translate(_MASKED), text)

    def hidden(token: Any) -> str:
        if token.kind.name not in ("NAME", "PYTHON"):
            return f"%{token.token}%" if token.token == "in" else str(token.token)
        bare, spelt = token.kind.name == "NAME", token.token.translate(_UNMASKED)
        expression = parse(as_name(spelt) if bare else spelt)
        name = spelt if bare else _formulaic_name(expression)
        pieces.setdefault(name, Piece(name, expression))
        return f"piece{list(pieces).index(name)}"

    try:
        algebra = " ".join(map(hidden, tokenize(masked)))
        if re.search(r"[*:/^%]", algebra):
            _most_terms(DefaultFormulaParser().get_ast(algebra))
        parsed = Formula(algebra)
    except DataError:
        raise
    except (FormulaicError, SyntaxError, ValueError, RecursionError):
        parsed = None
    known = {f"piece{k}": piece for k, piece in enumerate(pieces.values())}
    if isinstance(parsed, SimpleFormula):
        terms = [[part.expr for part in term.factors if part.expr != "1"] for term in parsed]
        if all(name in known for term in terms for name in term):
            return [[known[name] for name in term] for term in terms]
    raise DataError(
        f"Cannot read '{text}' in the formula. Join terms with +, put a column name with spaces "
        "or signs in backticks, such as `age (y)`, and arithmetic in I(), such as I(age / 10)."
    )


def _most_terms(tree: Any) -> int:
    """A bound on the terms that a tree gives. Expanding a*b*...*z to count them would never end."""
    count, waiting = 0, [tree]
    while waiting:
        node = waiting.pop()
        symbol = node.operator.symbol if hasattr(node, "operator") else None
        if symbol in ("**", "^"):
            power = int(getattr(node.args[1], "token", "1"))
            if power > 1 and not hasattr(node.args[0], "operator"):
                raise DataError(
                    "In a formula, age^2 means age crossed with itself, which is only age. For "
                    "its square, write I(age^2)."
                )
            count += _most_terms(node.args[0]) ** min(power, 20)
        elif symbol in ("*", ":", "/", "in"):
            left, right = map(_most_terms, node.args)
            count += left * right + (left + right) * (symbol != ":")
        else:
            waiting += getattr(node, "args", [])
            count += symbol is None
    if count > 5 * MOST_COLUMNS:
        raise DataError(TOO_MANY_COLUMNS)
    return count


def _formulaic_name(expression: Expression) -> str:
    """An expression as formulaic spells it, unless that would say something else."""
    from formulaic.parser.algos.sanitize_tokens import sanitize_python_code

    try:
        respelled = parse(sanitize_python_code(expression.text))
    except (SyntaxError, DataError):
        return expression.text
    same = respelled.spell(respelled.tree) == expression.spell(expression.tree)
    return respelled.text if same else expression.text


def _refuse_misplaced(expression: Expression) -> None:
    if expression.function in ("cluster", "frailty"):
        raise DataError(
            f"Take {expression.text} out of the formula, and name its column with cluster= "
            "(--cluster on the command line)."
        )
    if expression.function == "offset":
        raise DataError(f"{expression.text} cannot be used: no model here takes an offset.")
    if expression.function == "strata":
        raise DataError(
            f"{expression.text} cannot be part of an interaction. For an effect by stratum, "
            "write age:sex + strata(sex)."
        )
