"""Markdown pipe tables."""

import re
from collections.abc import Sequence
from pathlib import Path

from outlive.reporting.formats.cells import one_line
from outlive.results.table import Table

# Not every Markdown takes a backslash before these, but all take an entity.
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "~": "&#126;", "$": "&#36;", "^": "&#94;"}


def write(tables: Sequence[Table], path: Path) -> None:
    """Each table under its title."""
    path.write_text("\n".join(map(_table, tables)), "utf-8")


def _table(table: Table) -> str:
    cells = table.formatted()
    rule = ["---:" if right else ":---" for right in table.numeric()]
    header, *body = ([*map(_escaped, row)] for row in [cells.columns, *cells.to_numpy()])
    rows = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))
    parts = [f"**{_escaped(table.title)}**", rows, _escaped(table.note)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _escaped(text: object) -> str:
    special = r"[\\`*_\[\]|#&<>~$^]"
    return re.sub(special, lambda m: _ENTITIES.get(m[0], f"\\{m[0]}"), one_line(text))
