"""Numbers from text, exactly: a last digit can change the leaf."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from treedump.data.origin import CellError, DecimalMark, Origin
from treedump.schema import Flags, Floats

MISSING_WORDS = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "\\n", "?"])
NOT_A_NUMBER = "is not a number."
NO_RESULT = "#NO_RESULT!"
"""Stands in a sheet's cell for a formula that was never calculated."""
_SHEET_ERROR = re.compile(r"\s*#[A-Z][A-Z/0_]+[!?]\s*")
_SAMPLE_CELLS, _FEWEST_SAMPLE_ROWS = 2**16, 200
_GIVE_MARK = (
    "Give the decimal mark with --decimal (decimal= of treedump.DataFile in Python), or give plain numbers."
)


def _form(decimal: str, group: str) -> str:
    """The pattern of a number with this decimal mark, whose thousands may be grouped."""
    whole = rf"([1-9]\d{{0,2}}([{group}]\d{{3}})+|[1-9]\d{{0,2}}([ '’]\d{{3}})+|\d+)"
    return rf"^[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?$"


_FORMS = {".": _form(".", ","), ",": _form(",", ".")}
_WORDS = {"true": "1", "false": "0"} | {
    sign + word: sign + "inf" for sign in ("", "+", "-") for word in ("inf", "infinity")
}


def _tidy(text: pa.Array) -> pa.Array:
    lower = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    return pc.replace_substring(pc.replace_substring_regex(lower, "[\u00a0\u202f]", " "), "\u2212", "-")


def cell_text(cell: object) -> str:
    """A sheet's cell as it is shown. Whole numbers are stored there as floats."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def sheet_error(cell: str) -> str | None:
    """What is wrong with a cell that holds a spreadsheet's error, such as #DIV/0!, and so no value."""
    if cell == NO_RESULT:
        return (
            "the cell has a formula with no stored result. Open the workbook in a spreadsheet, and save it."
        )
    return f"{cell!r} is a spreadsheet's error, not a value." if _SHEET_ERROR.fullmatch(cell) else None


def decimal_marks(
    first_rows: pd.DataFrame, read: list[int], usual: DecimalMark
) -> tuple[dict[str, DecimalMark], DecimalMark]:
    """The marks that a file's columns prove, by name, and the mark for its other columns.

    A cell is proof if it is a number with one mark and not with the other, as 0,5 is and 1,234 is not.
    The other columns follow those that are `read` as numbers or, if these prove nothing, the `usual` mark.
    """
    may_be_text = np.array([not is_numeric(kind) for kind in first_rows.dtypes], dtype=bool)
    proves_point, proves_comma = np.zeros((2, len(may_be_text)), dtype=bool)
    for n_rows in (_FEWEST_SAMPLE_ROWS, max(_SAMPLE_CELLS // first_rows.shape[1], _FEWEST_SAMPLE_ROWS)):
        sample = first_rows.iloc[:n_rows, np.flatnonzero(may_be_text)].to_numpy(object)
        text = _tidy(
            pa.array([cell if isinstance(cell, str) else "" for cell in sample.ravel()], pa.string())
        )
        point, comma = (
            np.asarray(pc.match_substring_regex(text, _FORMS[mark])).reshape(sample.shape) for mark in ".,"
        )
        proves_point[may_be_text] = (point & ~comma).any(axis=0)
        proves_comma[may_be_text] = (comma & ~point).any(axis=0)
        if (proves_point | proves_comma)[read].any() or len(first_rows) <= n_rows:
            break

    def mark_of(columns: list[int]) -> DecimalMark:
        is_point, is_comma = proves_point[columns].any(), proves_comma[columns].any()
        return None if is_point and is_comma else "." if is_point else "," if is_comma else usual

    proving = np.flatnonzero(proves_point | proves_comma).tolist()
    return {first_rows.columns[at]: mark_of([at]) for at in proving}, mark_of(read)


def is_numeric(dtype: "np.dtype[Any] | pd.api.extensions.ExtensionDtype") -> bool:
    """Whether a column of this type holds plain numbers or flags."""
    return not isinstance(dtype, pd.CategoricalDtype) and dtype.kind in "biuf"


def column_numbers(column: pd.Series, origin: Origin) -> Floats:
    """A column of any type as float64. Text is parsed, and refused if it is no number."""
    if is_numeric(column.dtype):
        return column.to_numpy(np.float64, na_value=np.nan)
    if not isinstance(column.dtype, pd.StringDtype) and column.dtype.kind != "U":
        cells = column.to_numpy(object)
        is_number = np.array([isinstance(cell, int | float | np.number) for cell in cells], dtype=bool)
        is_text = ~is_number & column.notna().to_numpy()
        text = pa.array([str(cell) for cell in cells], pa.string(), mask=~is_text)
        numbers = np.array(_parse_numbers(text, origin.decimal(str(column.name)), str(column.name)))
        numbers[is_number] = cells[is_number]
        return numbers
    text = pa.chunked_array(pa.array(column)).combine_chunks() if len(column) else pa.array([], pa.string())
    return _parse_numbers(text, origin.decimal(str(column.name)), str(column.name))


def _parse_numbers(text: pa.Array, decimal: DecimalMark, column: str) -> Floats:
    """NaN where a value is missing. Each cell is read by itself, so that no other can change its value."""
    if decimal in (".", "plain"):
        try:
            return np.asarray(pc.cast(text, pa.float64()))
        except pa.ArrowInvalid:
            pass  # Some cell is not spelled as a program would.
    distinct = pc.dictionary_encode(text.fill_null(""))
    cell_of, tidy = np.asarray(distinct.indices), _tidy(distinct.dictionary)
    point, comma = (_read_with(tidy, mark) for mark in ".,")
    either = np.where(np.isnan(point), comma, point)
    numbers = either if decimal is None else comma if decimal == "," else point
    is_ambiguous = ((point < comma) | (point > comma)) & (decimal in (None, "plain"))
    if decimal == "plain":
        is_ambiguous &= np.asarray(pc.match_substring(tidy, ","))
    words = np.asarray(
        pa.array(map(float, _WORDS.values())).take(pc.index_in(tidy, pa.array(list(_WORDS), tidy.type)))
    )
    is_missing = np.asarray(pc.is_in(tidy, pa.array(MISSING_WORDS, tidy.type)))
    other_mark = f"is not a number with a decimal {'comma' if decimal == ',' else 'point'}. {_GIVE_MARK}"
    faults: list[tuple[Flags, str]] = [
        (np.isnan(either) & np.isnan(words) & ~is_missing, NOT_A_NUMBER),
        (np.isnan(numbers) & ~np.isnan(either), other_mark),
        (is_ambiguous, f"could have a decimal mark or a thousands mark. {_GIVE_MARK}"),
    ]
    for is_bad, fault in faults:
        if is_bad.any():
            row = int(is_bad[cell_of].argmax())
            cell = text[row].as_py()
            raise CellError(row, column, sheet_error(cell) or f"{cell[:60]!r} {fault}")
    return np.asarray(np.where(np.isnan(numbers), words, numbers)[cell_of])


def _read_with(tidy: pa.Array, decimal: str) -> Floats:
    """NaN where a cell is no number with this decimal mark."""
    fitting = pc.if_else(pc.match_substring_regex(tidy, _FORMS[decimal]), tidy, None)
    digits = pc.replace_substring_regex(fitting, f"[ '’{',' if decimal == '.' else '.'}]", "")
    return np.asarray(pc.cast(pc.replace_substring(digits, ",", "."), pa.float64()))
