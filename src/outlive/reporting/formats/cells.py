"""What several formats must do to a cell's text."""

import re

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def printable(text: object) -> str:
    """Without the control characters that XML, and so Word, Excel and SVG, cannot hold."""
    return _UNPRINTABLE.sub("\ufffd", str(text))


def one_line(text: object) -> str:
    """Printable, and with no line break to end a table's row."""
    return " ".join(printable(text).split())
