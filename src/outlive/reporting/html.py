"""A document as one HTML file that needs nothing else."""

import platform
from dataclasses import replace
from functools import cache
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from outlive.reporting.document import Document, Figure
from outlive.reporting.figures import inline_svg
from outlive.results.table import Caution, Table

MOST_ROWS = 300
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
    environment.tests |= {
        "table": lambda item: isinstance(item, Table),
        "figure": lambda item: isinstance(item, Figure),
        "caution": lambda item: isinstance(item, Caution),
    }
    return environment.get_template(name)
