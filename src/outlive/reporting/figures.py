"""Turns a figure into the bytes of an image file."""

import io
import re
import warnings

from matplotlib.figure import Figure as Canvas

from outlive.plot.style import SIZE, journal_style, keep_text_plain
from outlive.reporting.document import Figure
from outlive.reporting.formats.cells import printable

# Without a date, the same figure is the same file.
_METADATA: dict[str, dict[str, str | None]] = {
    "svg": dict.fromkeys(["Creator", "Date", "Format", "Type"]),
    "pdf": {"CreationDate": None},
    "png": {},
}


def draw(figure: Figure) -> Canvas:
    """The figure on a canvas of its own, which pyplot and notebooks never see."""
    with journal_style():
        canvas = Canvas(figsize=figure.size or SIZE, layout="constrained")
        figure.draw(canvas.add_subplot())
        for ax in canvas.axes:
            keep_text_plain(ax)
    return canvas


def image(canvas: Canvas, kind: str) -> bytes:
    """An "svg", a "pdf", or a "png" at the 300 dots per inch that journals ask for."""
    buffer = io.BytesIO()
    with journal_style(), warnings.catch_warnings():
        if kind == "svg":  # Its text is set by the viewer, in the viewer's fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas.savefig(buffer, format=kind, dpi=300, metadata=_METADATA[kind])
    return printable(buffer.getvalue().decode()).encode() if kind == "svg" else buffer.getvalue()


def inline_svg(figure: Figure) -> str:
    """An `<svg>` element to stand in a page beside others."""
    text = image(draw(figure), "svg").decode()
    text = re.sub(r"<style.*?</style>", "", text[text.index("<svg") :], count=1, flags=re.S)
    return re.sub(r"<[^<>]+>", _shorter_tag, text)


def _shorter_tag(match: re.Match[str]) -> str:
    tag = re.sub(r'^<g id="[^"]*"', "<g", match[0])
    tag = re.sub(r' xmlns(:\w+)?="[^"]*"', "", tag)
    if tag.startswith(("<path", "<use")):  # A hundredth of a point is finer than any printer.
        tag = re.sub(r"(\.\d\d)\d+", r"\1", tag)
    return re.sub(r"\s+", " ", tag)
