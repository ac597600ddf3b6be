"""A score as one offline page: a calculator on screen, and the card on paper.

The page holds no rule of its own. It looks up tables that the library fills in here.
"""

from pathlib import Path
from typing import Any

from outlive.data.atomic import PathLike, check_output, write_text
from outlive.errors import DataError
from outlive.reporting.html import template
from outlive.reporting.report import SUFFIXES
from outlive.results.table import plain
from outlive.scores.bands import bands, category_points, cutoff_points
from outlive.scores.built import BuiltScore
from outlive.scores.definition import DISCLAIMER, PointScore
from outlive.scores.item import Item, stored_forms
from outlive.scores.units import alternatives, is_laboratory, plausible_range


def score_card(score: PointScore | BuiltScore, path: PathLike) -> Path:
    """Write a score's calculator and printable card as one HTML file, and return its path.

    The file works offline and on a phone, and keeps nothing that is typed into it.
    """
    built = score if isinstance(score, BuiltScore) else None
    card = score.score if isinstance(score, BuiltScore) else score
    if not isinstance(card, PointScore):
        raise DataError(f"Give a score, not {type(score).__name__}.")
    target, risks = check_output(path, SUFFIXES), card.risk_table
    fields = [_field(card, variable, items) for variable, items in card.by_variable.items()]
    rows = risks and {total: int(risks.group_of(total)) for total in card.totals}
    page = template("card.html").render(
        score=card,
        fields=fields,
        risks=risks,
        lookup=plain({"fields": fields, "rows": rows, "risks": risks and risks.cells()}),
        finding=built.finding() if built else "",
        notes=[*card.notes, *(one.text for one in (built.cautions() if built else ()))],
        disclaimer=DISCLAIMER,
    )
    return write_text(target, page)


def _field(score: PointScore, variable: str, items: list[Item]) -> dict[str, Any]:
    first = items[0]
    field: dict[str, Any] = {
        "name": first.label or variable,
        "heading": score.label(variable),
        "bands": bands(items),
        "by_sex": any(item.by_sex for item in items),
    }
    if first.is_category:
        return field | {"choices": list(category_points(items).items())}
    factors = alternatives(variable, first.unit) if first.unit else {"": 1.0}
    if not is_laboratory(first.unit):
        factors = {first.unit or "": 1.0}
    typical = (score.typical or {}).get(variable)
    units = [
        {
            "name": unit,
            "plausible": plausible_range(variable, unit),
            "typical": typical and [float(f"{end / factor:.3g}") for end in typical],
            "steps": [
                _steps([item.in_unit(factor) for item in items], sex)
                for sex in (score.sexes if field["by_sex"] else [None])
            ],
        }
        for unit, factor in factors.items()
    ]
    # Where units differ in size, the user has to say which is meant.
    return field | {"units": units, "must_choose": len(set(factors.values())) > 1}


def _steps(items: list[Item], sex: str | None) -> dict[str, Any]:
    edges, points = cutoff_points(items, sex)
    return {
        "edges": edges,
        "forms": [stored_forms(edge) for edge in edges.tolist()],
        "points": points,
    }
