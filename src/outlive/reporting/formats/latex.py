"""LaTeX tables to `\\input` into a paper."""

from collections.abc import Sequence
from pathlib import Path

from outlive.reporting.formats.cells import one_line, with_minus
from outlive.results.table import Table

_PREAMBLE = "% Needs \\usepackage{booktabs,longtable}\n"
_GREEK = """αalpha βbeta γgamma δdelta εepsilon ηeta θtheta κkappa λlambda μmu νnu πpi ρrho σsigma
τtau φphi χchi ψpsi ωomega ΔDelta ΛLambda ΣSigma"""
_MATHS = "∞infty ≥geq ≤leq ≠neq ≈approx ×times ±pm →rightarrow"
_COMMANDS = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {word[0]: f"$\\{word[1:]}$" for word in f"{_GREEK} {_MATHS}".split()}
    | {character: f"${character}$" for character in "<>|"}
    | {character: f"{{{character}}}" for character in "[]*"}  # These would join the `\\` before.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"−": "$-$", "²": "$^2$", "³": "$^3$", "⁹": "$^9$", "⁻": "$^-$"}
)


def write(tables: Sequence[Table], path: Path) -> None:
    """Long tables, which break across pages and repeat their headings."""
    path.write_text("\n".join([_PREAMBLE, *map(_table, tables)]), "utf-8")


def _table(table: Table) -> str:
    cells = table.grouped()
    header, *body = (
        " & ".join(map(_escaped, row)) + r" \\" for row in [cells.columns, *cells.values]
    )
    alignment = "".join("r" if right else "l" for right in table.numeric())
    lines = [
        r"\begingroup\small" if len(alignment) < 8 else r"\begingroup\footnotesize\tabcolsep=3pt",
        r"\LTleft=0pt plus 1fil minus 1in \LTright=\LTleft",  # A wide table uses both margins.
        rf"\begin{{longtable}}{{{alignment}}}",
        rf"\caption{{{_escaped(table.title)}}} \\",
        *(rf"\toprule {header} \midrule \{end}" for end in ("endfirsthead", "endhead")),
        *body,
        r"\bottomrule",
        r"\end{longtable}",
        *([rf"\noindent {_escaped(table.note)}\par"] if table.note else []),
        r"\endgroup",
    ]
    return "\n".join(lines) + "\n"


def _escaped(text: object) -> str:
    escaped = with_minus(one_line(text)).translate(_COMMANDS)
    return escaped.replace("--", "-{}-").replace("$$", "${}$")
