"""Numbers written as text, with a decimal point or a decimal comma."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from outlive.errors import DataError

_SAMPLE = 500
_OTHER = {".": ",", ",": "."}
_SPACES = " '’\u00a0\u202f"
_PATTERNS = {
    mark: (
        rf"^[-+−]?((\d+|[1-9]\d{{0,2}}(([{other}]\d{{3}})+|([{_SPACES}]\d{{3}})+))([{mark}]\d*)?"
        rf"|[{mark}]\d+)([eE][-+]?\d+)?$|^[-+]?(?i:inf|infinity)$"
    )
    for mark, other in _OTHER.items()
}


def decimal_marks(
    names: Sequence[str], columns: Sequence[pa.Array], decimal: str | None, delimiter: str | None
) -> list[str | None]:
    """Each column's decimal mark, or None for a column of words.

    1,234 and 1.234 can each be read in two ways. The column's other values decide, then the other
    columns. Failing that, a point is a decimal point except between semicolons.
    """
    samples = [column.drop_null()[:_SAMPLE] for column in columns]
    numeric = [k for k, sample in enumerate(samples) if _mostly_numbers(sample)]
    with_commas = (pc.any(pc.match_substring(columns[k], ",")).as_py() for k in numeric)
    if decimal is not None or not (delimiter == ";" or any(with_commas)):
        return [decimal or "." if k in numeric else None for k in range(len(columns))]
    found = {k: _possible_marks(samples[k], columns[k]) for k in numeric}
    proven = {marks for marks, _ in found.values() if len(marks) == 1}
    chosen: list[str | None] = [None] * len(columns)
    for k, (marks, example) in found.items():
        if len(marks) < 2:
            chosen[k] = marks or "."
        elif proven == {"."} or (proven == {","} and (delimiter != "," or "," in example)):
            (chosen[k],) = proven
        elif not proven and "," not in example and delimiter != ";":
            chosen[k] = "."
        else:
            raise DataError(
                f"'{example}' in column '{names[k]}' may have a decimal mark or a thousands "
                "separator. Name the file's decimal mark with decimal='.' or decimal=',' "
                "(--decimal on the command line)."
            )
    return chosen


def parse_numbers(text: pa.Array, mark: str) -> pa.Array:
    """The cells as floats, null where a cell is not a number."""
    if mark == "." or not pc.any(pc.match_substring(text, ".")).as_py():
        try:
            plain = text if mark == "." else pc.replace_substring(text, ",", ".")
            return plain.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    return standard_form(pc.if_else(_fits(text, mark), text, None), mark).cast(pa.float64())


def standard_form(text: pa.Array, mark: str) -> pa.Array:
    """The cells, with any numbers among them given a decimal point and no separators."""
    plain = pc.replace_substring_regex(text, f"[{_OTHER[mark]}{_SPACES}]", "")
    plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "−", "-")
    return pc.if_else(_fits(text, mark), plain, text)


def is_code(text: pa.Array) -> bool:
    """Whether digits would be changed by reading them as numbers, as "007" or a long id would."""
    length = pc.binary_length(text)
    suspect = pc.or_(
        pc.and_(pc.starts_with(text, "0"), pc.greater(length, 1)), pc.greater(length, 15)
    )
    return bool(pc.any(pc.ascii_is_decimal(text.filter(suspect))).as_py())


def _fits(text: pa.Array, mark: str) -> pa.Array:
    return pc.match_substring_regex(text, _PATTERNS[mark])


def _mostly_numbers(sample: pa.Array) -> bool:
    try:
        sample.cast(pa.float64())
    except pa.ArrowInvalid:
        numbers = pc.or_(_fits(sample, "."), _fits(sample, ","))
        return 2 * numbers.true_count >= len(sample)
    return True


def _possible_marks(sample: pa.Array, column: pa.Array) -> tuple[str, str]:
    """The marks that suit a column, with an example: none for whole numbers, two if unclear."""
    for text in (sample, column):
        marked = text.filter(pc.or_(pc.match_substring(text, "."), pc.match_substring(text, ",")))
        point, comma = _fits(marked, "."), _fits(marked, ",")
        only_point = len(marked.filter(pc.and_not(point, comma)))
        only_comma = len(marked.filter(pc.and_not(comma, point)))
        if only_point or only_comma:
            return "." if only_point >= only_comma else ",", ""
    either = marked.filter(point)
    return (".,", either[0].as_py()) if len(either) else ("", "")
