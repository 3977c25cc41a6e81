"""Find the line of names in a text file or a sheet, below any titles, or find that there is none.

A line is the header if it holds the model's names. For a model without names, the cells must prove it.
"""

import re
from itertools import dropwhile, pairwise
from typing import NamedTuple, TypeAlias

from treedump.data.labels import LabelFinder
from treedump.data.names import plain_spelling
from treedump.data.numbers import MISSING_WORDS
from treedump.errors import DataError
from treedump.schema import Features

TextRecord: TypeAlias = list[str]

SAMPLE_LINES = 200
"""The header is looked for among this many."""
MOST_COLUMNS = 2**18
_NUMBER = re.compile(r"\s*[-+]?[\d.,]*\d(e[-+]?\d+)?\s*", re.IGNORECASE)
_VALUE_WORDS = MISSING_WORDS | {"true", "false", "inf", "-inf"}
_TOO_MANY_FOR_CHANCE = 6
"""No row of this many values just happens to be 0, 1, 2 and so on."""


class TableStart(NamedTuple):
    """The names of a table's columns, and where its rows begin."""

    names: list[str]
    """One for each column, and blank where the header has none. Without a header, they are numbers."""
    first_row: int
    """The number of records before it."""
    has_header: bool


def find_header(records: list[TextRecord], features: Features | None, has_header: bool | None) -> TableStart:
    """The names and the first row, from a file's first `records`. `has_header` is what the user said."""
    filled = [at for at, record in enumerate(records) if _trimmed(record)]
    if not filled:
        raise DataError("it is empty.")
    widths = [len(records[at]) for at in filled]
    check_columns(max(widths))
    width = max(set(widths), key=lambda one: (widths.count(one), one))
    at = None if has_header is False else named_line(records, features)[0]
    if at is None and has_header is not False:
        at = next((at for at in filled if _heads_numbers(records[at], records[at + 1 :], features)), None)
    if at is None:
        at = next(at for at in filled if len(records[at]) >= width)
        if has_header is None and not (features and features.has_real_names):
            has_header = _is_header(records, at, features)
    if has_header is False:
        while at and len(records[at - 1]) == width:  # Its first rows are blank.
            at -= 1
        _refuse_rows_among(records[:at])
        return TableStart([str(position) for position in range(width)], at, has_header=False)
    _refuse_rows_among([record for record in records[:at] if len(record) == len(records[at])])
    return TableStart(_padded(records[at], [records[one] for one in filled if one > at]), at + 1, True)


def check_columns(count: int) -> None:
    """Refuse a file with more columns than the limit."""
    if count > MOST_COLUMNS:
        raise DataError(f"it has {count:,} columns; the limit is {MOST_COLUMNS:,}.")


def named_line(records: list[TextRecord], features: Features | None) -> tuple[int | None, int]:
    """The first record with the most of the model's names, if any has one, and how many it has."""
    if features is None or features.count > MOST_COLUMNS:
        return None, 0
    names, best, most = set(map(plain_spelling, features.all_names())), None, 0
    for at, record in enumerate(records):
        if (count := len(names.intersection(map(plain_spelling, record)))) > most:
            best, most = at, count
        if 2 * most > len(names):
            break
    return best, most


def _refuse_rows_among(titles: list[TextRecord]) -> None:
    for record in titles:
        if 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in record) >= len(record) > 0:
            line = ",".join(record)[:60]
            raise DataError(
                f"the line {line!r} looks like a row, but stands above the table. Remove or move it."
            )


def _trimmed(record: TextRecord) -> TextRecord:
    """The cells from the first filled one to the last."""
    from_the_end = list(dropwhile(lambda cell: not cell.strip(), reversed(record)))
    return list(dropwhile(lambda cell: not cell.strip(), reversed(from_the_end)))


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or cell.strip().lower() in _VALUE_WORDS


def _is_name(cell: str, features: Features | None) -> bool:
    """Whether the cell could not stand in a row, as a number or a label that the model knows."""
    kinds = [] if features is None else [kind for kind in features.categories.values() if kind.labels]
    return not _is_value(cell) and not any(
        LabelFinder(kind).exact(cell.strip()) is not None for kind in kinds
    )


def _columns(line: TextRecord, below: list[TextRecord]) -> list[tuple[str, list[str]]]:
    """Each cell of the line, with the filled cells under it."""
    columns = zip(line, *(row for row in below if len(row) == len(line)), strict=True)
    return [(top, [cell for cell in cells if cell.strip()]) for top, *cells in columns]


def _heads_numbers(line: TextRecord, below: list[TextRecord], features: Features | None) -> bool:
    """Whether the line names every column but an index, and some name stands over nothing but numbers."""
    if any(map(_is_value, _trimmed(line))):
        return False
    columns = [(top, cells) for top, cells in _columns(line, below) if cells]
    return bool(columns and columns[-1][0].strip()) and any(
        all(map(_is_value, cells)) and any(map(_NUMBER.fullmatch, cells)) and _is_name(top, features)
        for top, cells in columns
    )


def _is_header(records: list[TextRecord], at: int, features: Features | None) -> bool:
    """Whether a first line with no word over numbers is a header. One that could be either is refused."""
    cells, columns = _trimmed(records[at]), _columns(records[at], records[at + 1 :])
    names = [cell for cell in cells if _is_name(cell, features)]
    numbers = [cell.strip() for cell in cells if _NUMBER.fullmatch(cell)]
    is_numbered = any(numbers == [str(start + step) for step in range(len(numbers))] for start in (0, 1))
    if numbers and is_numbered and len(names) < len(numbers):
        # pandas numbers an array's columns, and writes a point in every cell of a column of floats.
        if len(numbers) >= _TOO_MANY_FOR_CHANCE or any(
            below and (all(re.search(r"\d[.,]\d", cell) for cell in below) if top else _are_rising(below))
            for top, below in columns
        ):
            return True
    elif len(set(names)) == len(cells) == len(records[at]) > 1:
        if not any(top in below for top, below in columns):
            return True
    elif not names and not (numbers and len(numbers) == len(cells) and _could_be_names(numbers)):
        return False
    raise DataError(
        f"its first line ({','.join(records[at])[:60]!r}) could be a header or a row. "
        "Say which, with --header or --no-header (header= of treedump.DataFile in Python)."
    )


def _could_be_names(numbers: list[str]) -> bool:
    """Whether the numbers rise from column to column, as years or wavelengths in a header do."""
    if len(numbers) >= _TOO_MANY_FOR_CHANCE and all(re.fullmatch(r"\d+([.,]\d+)?", cell) for cell in numbers):
        return all(a < b for a, b in pairwise(float(cell.replace(",", ".")) for cell in numbers))
    return _are_rising(numbers)


def _are_rising(cells: list[str]) -> bool:
    are_whole = all(re.fullmatch(r"\s*[0-9]{1,18}\s*", cell) for cell in cells)
    return are_whole and all(a < b for a, b in pairwise(map(int, cells)))


def _padded(header: TextRecord, rows: list[TextRecord]) -> TextRecord:
    """The header with a cell for each column, where it is plain which cells it has too few or too many."""
    width = len(rows[0]) if rows else len(header)
    if not any(cell.strip() for record in (header, *rows) for cell in record[min(width, len(header)) :]):
        return (header + [""] * width)[:width]
    # R writes row numbers with no cell above them.
    is_numbered = width == len(header) + 1 > 2 and _are_rising([row[0] for row in rows])
    return ["", *header] if is_numbered else header
