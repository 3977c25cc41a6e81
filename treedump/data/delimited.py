"""CSV and TSV files as people save them. Every cell stays text until a model says what it should be."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile, islice, pairwise
from typing import IO

import pyarrow as pa
import pyarrow.csv

from treedump.data.columns import NUMBER_LIKE
from treedump.data.numbers import MISSING_WORDS, decimal_marks
from treedump.data.origin import DecimalMark
from treedump.errors import DataError

_BLOCK_BYTES = 4 * 2**20
_SAMPLE_LINES = 200
_TITLE_LINES = 5
_MOST_TITLE_RECORDS = 20
_VALUE_WORDS = MISSING_WORDS | {"true", "false", "inf", "-inf"}


@dataclass(frozen=True)
class TextLayout:
    separator: str
    header: list[str]
    lines_before_rows: int
    decimal: DecimalMark


def find_header(records: list[list[str]]) -> tuple[list[str], int]:
    """The column names, and how many records come before the first row: titles, blanks and the header."""
    filled = [sum(bool(cell.strip()) for cell in record) for record in records]
    if not any(filled):
        raise DataError("it is empty.")
    widths = Counter(len(record) for record, count in zip(records, filled, strict=True) if count)
    width = max(widths, key=lambda one: (widths[one] * (one > 1 or len(widths) == 1), one))
    fullest = max(count for record, count in zip(records, filled, strict=True) if len(record) == width)
    for at, record in islice(enumerate(records), _wide_titles(records, filled, width), None):
        # A header names nearly all columns: an index has no name.
        is_indexed = len(record) == width and _is_names(record) and _heads_numbers(records, at)
        if filled[at] < max(fullest - 1, min(fullest, 2)) and not is_indexed:
            continue
        if len(record) == width and _is_data(record):
            return [str(position) for position in range(width)], _first_data(records, at)
        if header := _padded(record, [row for row in records[at + 1 :] if len(row) == width], width):
            return header, at + 1
    raise DataError("it has no header row.")


def _wide_titles(records: list[list[str]], filled: list[int], width: int) -> int:
    """How many records are titles, if plain names over numbers follow. A title may fill as many cells."""
    for at in range(1, min(len(records), _MOST_TITLE_RECORDS)):
        if len(records[at]) == width and _is_names(records[at]) and _heads_numbers(records, at):
            is_title = (
                filled[one] < filled[at] or (filled[one + 1] < filled[at] and not _is_data(records[one]))
                for one in range(at)
            )
            return at if all(is_title) else 0
    return 0


def _is_value(cell: str) -> bool:
    return bool(NUMBER_LIKE.fullmatch(cell)) or cell.strip().lower() in _VALUE_WORDS


def _is_names(record: list[str]) -> bool:
    """Words in every cell but the first few, which may stand above an index."""
    names = list(dropwhile(lambda cell: not cell.strip(), record))
    return bool(names) and not any(map(_is_value, names))


def _heads_numbers(records: list[list[str]], at: int) -> bool:
    """Whether a named column has nothing but numbers and gaps below this record."""
    rows = [row for row in records[at + 1 :] if len(row) == len(records[at])]
    return any(
        name.strip() and all(map(_is_value, cells)) and any(map(NUMBER_LIKE.fullmatch, cells))
        for name, *cells in zip(records[at], *rows, strict=True)
    )


def _padded(header: list[str], rows: list[list[str]], width: int) -> list[str] | None:
    """The header with a cell for each column, if it is plain which cells it leaves out."""
    if len(header) >= width or not any(cell.strip() for row in rows for cell in row[len(header) :]):
        return None if any(header[width:]) else (header + [""] * width)[:width]
    # R writes row numbers with no cell above them.
    if len(header) == width - 1 and _are_rising([row[0] for row in rows]):
        return ["", *header]
    return None


def _are_rising(cells: list[str]) -> bool:
    return all(cell.strip().isdecimal() for cell in cells) and all(
        int(a) < int(b) for a, b in pairwise(cells)
    )


def _first_data(records: list[list[str]], at: int) -> int:
    """Rows with many blanks may stand above the first full one, in a file with no header."""
    while at and len(records[at - 1]) == len(records[at]) and _is_data(records[at - 1]):
        at -= 1
    return at


def _is_data(record: list[str]) -> bool:
    """All values, and not rising as the numbers, years or wavelengths of a header do."""
    cells = [cell for cell in record if cell.strip()]
    return all(map(_is_value, cells)) and not _are_rising(cells)


def _find_layout(start: str) -> TextLayout:
    if "\0" in start:
        raise DataError("it is not a CSV, Parquet or Excel file. Text must be saved as UTF-8.")
    lines = list(islice(io.StringIO(start, newline=""), _SAMPLE_LINES))
    # Excel reads and writes a first line such as "sep=;".
    declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None
    if declared:
        lines[0] = "\n"
    splits = {one: _records(lines, one) for one in (declared[1] if declared else "\t;|,")}
    separator = max(splits, key=lambda one: _regularity(splits[one][0]))
    records, ends = splits[separator]
    header, first = find_header(records)
    cells = [cell for record in records[first:] for cell in record]
    return TextLayout(separator, header, ends[first - 1] if first else 0, _decimal_mark(cells, separator))


def _decimal_mark(cells: list[str], separator: str) -> DecimalMark:
    marks = decimal_marks(cells)
    seen = {mark for mark in ".," if any(mark in cell and NUMBER_LIKE.fullmatch(cell) for cell in cells)}
    if not marks:
        # 1.234 may be a thousand only where semicolons or commas in numbers suggest it.
        return None if separator == ";" or "," in seen else "plain"
    mark = marks.pop()
    # A mark that is unusual beside this separator may be that of a version, a date or a list.
    is_doubtful = len(seen) == 2 and separator == (";" if mark == "." else ",")
    return None if marks or is_doubtful else mark


def _records(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The lines' records, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator)
    records, ends = [], []
    try:
        for record in reader:
            records.append(record)
            ends.append(reader.line_num)
    except csv.Error:
        pass  # The wrong separator makes one huge field of a wide line.
    return records, ends


def _regularity(records: list[list[str]]) -> int:
    """How many records share the usual width. None do if many have one cell: then the file has one column."""
    widths = Counter(len(record) for record in records if "".join(record).strip())
    usual = max((count for width, count in widths.items() if width > 1), default=0)
    return usual if widths[1] <= max(usual, _TITLE_LINES) else 0


def read_delimited(file: IO[bytes]) -> Iterator[tuple[TextLayout, pa.Table]]:
    """The rows of a UTF-8 file in pieces, each with the file's layout."""
    layout, n_records = None, 0
    for block in _blocks(file):
        skipped = 0
        if layout is None:
            layout = _find_layout(block.decode("utf-8-sig"))
            skipped = layout.lines_before_rows
        table = _parse(block, layout, skipped, n_records)
        n_records += skipped + len(table)
        yield layout, table


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    """Whole records, some megabytes at a time.

    Arrow's own streaming reader is not used: it reads far ahead in a thread, which crashes the interpreter
    if it is still at work when an error ends the program.
    """
    rest = b""
    while more := file.read(max(_BLOCK_BYTES, len(rest))):
        block = rest + more
        # A line break ends a record unless a quote is open there.
        end, n_quotes = len(block), block.count(b'"')
        line_break = b"\n" if b"\n" in block else b"\r"
        while (cut := block.rfind(line_break, 0, end)) >= 0:
            n_quotes, end = n_quotes - block.count(b'"', cut, end), cut
            if n_quotes % 2 == 0:
                break
        whole = cut + 1 if len(more) >= _BLOCK_BYTES else 0
        if whole:
            yield block[:whole]
        rest = block[whole:]
    yield rest + b"\n"


def _parse(block: bytes, layout: TextLayout, skipped: int, n_before: int) -> pa.Table:
    names = [str(position) for position in range(len(layout.header))]
    faults = []

    def on_odd_row(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f"{layout.separator} \t\x1a"):
            faults.append(row)
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.BufferReader(block + b"\n"),
        pyarrow.csv.ReadOptions(
            column_names=names, skip_rows=skipped, block_size=len(block) + 2, use_threads=False
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=on_odd_row
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        ),
    )
    if faults:
        raise DataError(
            f"near line {n_before + faults[0].number:,}, a row has {faults[0].actual_columns:,} cells, "
            f"but the header has {len(names):,}: {faults[0].text[:60]!r}"
        )
    # Arrow lets a quote stay open to the end, and would put all later rows in that one cell.
    if len(table) and (table[-1][-1].as_py() or "").endswith("\n\n") and block.count(b'"') % 2:
        raise DataError(f"near line {n_before + skipped + len(table):,}, a quote is never closed.")
    return table
