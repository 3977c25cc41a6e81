"""Numbers from text, exactly: a last digit can change the leaf."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treedump.data.origin import CellError, DecimalMark
from treedump.schema import Flags, Floats

MISSING_WORDS = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "\\n", "?"])
NOT_A_NUMBER = "is not a number."


def _form(decimal: str, group: str) -> str:
    whole = rf"([1-9]\d{{0,2}}([{group}]\d{{3}})+|[1-9]\d{{0,2}}([ '’]\d{{3}})+|\d+)"
    return rf"^[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?$"


_FORMS = {".": _form(".", ","), ",": _form(",", ".")}
_WORDS = {"true": "1", "false": "0"} | {
    sign + word: sign + "inf" for sign in ("", "+", "-") for word in ("inf", "infinity")
}


def _tidy(text: pa.Array) -> pa.Array:
    lower = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    return pc.replace_substring(pc.replace_substring_regex(lower, "[\u00a0\u202f]", " "), "\u2212", "-")


def decimal_marks(cells: Iterable[str]) -> set[Literal[".", ","]]:
    """The decimal marks that these cells prove, being numbers with one mark and not with the other."""
    text = _tidy(pa.array(cells, pa.string()))
    point, comma = (np.asarray(pc.match_substring_regex(text, _FORMS[mark])) for mark in ".,")
    proofs: dict[Literal[".", ","], Flags] = {".": point & ~comma, ",": comma & ~point}
    return {mark for mark, proves in proofs.items() if proves.any()}


def parse_numbers(text: pa.Array, decimal: DecimalMark, column: str) -> Floats:
    """NaN where a value is missing. `decimal` and the other cells settle 1,234, if they do not disagree."""
    if decimal in (".", "plain"):
        try:
            return np.asarray(pc.cast(text, pa.float64()))
        except pa.ArrowInvalid:
            pass  # Some cell is not spelled as a program would.
    distinct = pc.dictionary_encode(text.fill_null(""))
    cell_of = np.asarray(distinct.indices)
    tidy = _tidy(distinct.dictionary)
    point, comma = (_read_with(tidy, mark) for mark in ".,")
    needs_point, needs_comma = (np.isnan(comma) > np.isnan(point)), (np.isnan(point) > np.isnan(comma))
    is_point, is_comma = needs_point.any() or decimal == ".", needs_comma.any() or decimal == ","
    if is_point or is_comma:
        decimal = None if is_point and is_comma else "." if is_point else ","
    numbers = np.where(needs_comma | (~needs_point & (decimal == ",")), comma, point)
    word = pc.index_in(tidy, pa.array(list(_WORDS), tidy.type))
    numbers = np.where(
        np.isnan(numbers), np.asarray(pa.array(map(float, _WORDS.values())).take(word)), numbers
    )

    is_text = np.isnan(numbers) & ~np.asarray(pc.is_in(tidy, pa.array(MISSING_WORDS, tidy.type)))
    is_ambiguous = ((point < comma) | (point > comma)) & (decimal in (None, "plain"))
    if decimal == "plain":
        is_ambiguous &= np.asarray(pc.match_substring(tidy, ","))
    for is_bad, fault in (
        (is_text, NOT_A_NUMBER),
        (is_ambiguous, "could have a decimal mark or a thousands mark. Save the file with plain numbers."),
    ):
        if is_bad.any():
            row = int(is_bad[cell_of].argmax())
            raise CellError(row, column, f"{text[row].as_py()[:60]!r} {fault}")
    return np.asarray(numbers[cell_of])


def _read_with(tidy: pa.Array, decimal: str) -> Floats:
    """NaN where a cell is no number with this decimal mark."""
    fitting = pc.if_else(pc.match_substring_regex(tidy, _FORMS[decimal]), tidy, None)
    digits = pc.replace_substring_regex(fitting, f"[ '’{',' if decimal == '.' else '.'}]", "")
    return np.asarray(pc.cast(pc.replace_substring(digits, ",", "."), pa.float64()))
