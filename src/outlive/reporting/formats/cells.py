"""What several formats must do to a cell's text."""

import re

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_FIGURES = re.compile(r"(?:[-+–\d.,%∞e() ]|to)+")
_HYPHEN_AS_SIGN = re.compile(r"(?<![\w.%])-(?=[\d∞])")


def printable(text: object) -> str:
    """Without the control characters that XML, and so Word, Excel and SVG, cannot hold."""
    return _UNPRINTABLE.sub("\ufffd", str(text))


def with_minus(text: str) -> str:
    """A number or an interval with true minus signs. Any other text is left as it is."""
    return _HYPHEN_AS_SIGN.sub("−", text) if _FIGURES.fullmatch(text) else text


def one_line(text: object) -> str:
    """Printable, and with no line break to end a table's row."""
    return " ".join(printable(text).split())
