"""Tables and figures as the files that a manuscript needs."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from outlive.data.atomic import PathLike, atomic_path, check_output
from outlive.errors import DataError
from outlive.reporting.document import by_key
from outlive.reporting.report import document_of
from outlive.results.table import Table

T = TypeVar("T")

_WRITERS = {
    ".docx": "word",
    ".xlsx": "excel",
    ".tex": "latex",
    ".md": "markdown",
    ".csv": "delimited",
}
_IMAGES = (".svg", ".pdf", ".png")


def export(result: Any, path: PathLike, *, include_ids: bool = False, **options: Any) -> list[Path]:
    """Write tables or figures in the format that the path ends in, and return the files written.

    Word, Excel, LaTeX and Markdown files hold every table. Several tables as CSV, or several
    figures, get a file each, with the title added to the name. Excel and CSV are unrounded.

    Args:
        result: Anything that `ol.report` takes, a DataFrame, or matplotlib axes or a figure.
        path: A name ending in .docx, .xlsx, .tex, .md or .csv for tables; in .svg, .pdf or .png
            for figures; or a folder, which gets everything in every format.
        include_ids: Whether to write tables and figures that show ids.
        **options: What this kind of result's report takes.
    """
    targets = export_targets(path)
    if hasattr(type(result), "get_figure"):
        tables, canvases = {}, {"figure": result.figure.figure}
    else:
        document = document_of(result, include_ids, **options)
        tables, canvases = by_key(document.tables), {}
        if any(target.suffix.lower() in _IMAGES for target in targets):
            from outlive.reporting.figures import draw

            canvases = {key: draw(figure) for key, figure in by_key(document.figures).items()}
    written = []
    for target in targets:
        if target.suffix.lower() in _IMAGES:
            written += [_write_image(one, file) for file, one in _apart(canvases, target)]
        elif target.suffix.lower() == ".csv":
            written += [write_tables([one], file) for file, one in _apart(tables, target)]
        elif tables:
            written.append(write_tables(list(tables.values()), target))
    if not written:
        lacking, other = ("figures", _WRITERS) if tables else ("tables", _IMAGES)
        raise DataError(f"There are no {lacking} to write to '{path}'. Try {', '.join(other)}.")
    return written


def export_targets(path: PathLike, inputs: Iterable[PathLike] = ()) -> list[Path]:
    """The checked path, or for a folder a path inside it for each format."""
    place = Path(path)
    if place.suffix and not place.is_dir():
        return [check_output(place, [*_WRITERS, *_IMAGES], inputs)]
    names = [f"tables{suffix}" for suffix in _WRITERS] + [f"figure{suffix}" for suffix in _IMAGES]
    return [check_output(place / name, (), inputs) for name in names]


def write_tables(tables: list[Table], path: Path) -> Path:
    """One file, in the format that its name ends in."""
    writer = import_module(f"outlive.reporting.formats.{_WRITERS[path.suffix.lower()]}")
    with atomic_path(path) as draft:
        writer.write(tables, draft)
    return path


def _apart(items: Mapping[str, T], path: Path) -> list[tuple[Path, T]]:
    if len(items) == 1:
        return [(path, item) for item in items.values()]
    return [(check_output(path.with_stem(f"{path.stem}-{k}")), item) for k, item in items.items()]


def _write_image(canvas: Any, path: Path) -> Path:
    from outlive.reporting.figures import image

    with atomic_path(path) as draft:
        draft.write_bytes(image(canvas, path.suffix.lower()[1:]))
    return path
