"""A document as one HTML file that needs nothing else."""

import platform
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from outlive.reporting.document import Document, Figure, Item
from outlive.reporting.figures import inline_svg
from outlive.reporting.formats.cells import with_minus
from outlive.results.table import Caution, Table

MOST_ROWS = 300
_SHORT = 90
_LIBRARIES = {"NumPy": "numpy", "SciPy": "scipy", "pandas": "pandas", "Matplotlib": "matplotlib"}


def render(document: Document) -> str:
    """The page. Take out what holds ids first, with `document.shown`."""
    libraries = [f"{name} {version(package)}" for name, package in _LIBRARIES.items()]
    return template("report.html").render(
        document=document,
        version=version("outlive"),
        libraries=[f"Python {platform.python_version()}", *libraries],
    )


def _shortened(table: Table) -> Table:
    if len(table.frame) <= MOST_ROWS:
        return table
    note = f"The first {MOST_ROWS} of {len(table.frame):,} rows; an export has them all."
    return replace(table, frame=table.frame.iloc[:MOST_ROWS], note=f"{table.note} {note}")


def _paragraphs(items: Sequence[Item]) -> Iterator[Item]:
    """Short sentences in a row are set as one paragraph."""
    for short, run in groupby(items, _is_short_sentence):
        parts = list(run)
        yield from [" ".join(map(str, parts))] if short else parts


def _is_short_sentence(item: Item) -> bool:
    return isinstance(item, str) and len(item) < _SHORT and item.endswith(".")


def _typeset(cell: str) -> tuple[str, str]:
    """A cell's text, and any closing interval, which must not break across lines."""
    text = with_minus(cell)
    parts = re.fullmatch(r"([−+<>\d]\S*) (\([−+\d][^()]*\))", text)
    return (parts[1], parts[2]) if parts else (text, "")


@cache
def template(name: str) -> Template:
    """A page from the `templates` folder, which escapes all that it is given."""
    environment = Environment(
        loader=PackageLoader("outlive.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"svg": inline_svg, "shortened": _shortened}
    environment.filters |= {"paragraphs": _paragraphs, "typeset": _typeset}
    environment.tests |= {
        "table": lambda item: isinstance(item, Table),
        "figure": lambda item: isinstance(item, Figure),
        "caution": lambda item: isinstance(item, Caution),
    }
    return environment.get_template(name)
