"""CSV and TSV files as people save them. Every cell stays text until a model says what it should be."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from treedump.data.dataset import DataFile
from treedump.data.header import SAMPLE_LINES, TableStart, TextRecord, find_header, named_line
from treedump.errors import DataError
from treedump.schema import Features
from treedump.text import counted

_BLOCK_BYTES = 4 * 2**20
_USUAL_START = 2**17
_SEARCHED_END = 2**14
_LONGEST_ROW = 16 * 2**20
_SEPARATORS = "\t;|,"
_MOST_TITLE_LINES = 5


class TextBatch(NamedTuple):
    """Some rows of a text file or a sheet."""

    frame: pd.DataFrame
    start: TableStart
    empty_lines: list[int]
    """The lines, counted from 1, that hold nothing but separators."""
    separator: str | None = None


def read_delimited(file: IO[bytes], options: DataFile, features: Features | None) -> Iterator[TextBatch]:
    """The rows of a UTF-8 file, some megabytes at a time."""
    head, lines = _first_lines(file)
    separator, start, n_lines = _find_layout(lines, options, features)
    for block, n_before in _blocks(file, head[sum(map(len, lines[:n_lines])) :], separator, n_lines):
        frame, empty_lines = _parse(block, separator, len(start.names), n_before)
        yield TextBatch(frame, start, empty_lines, separator)


def _first_lines(file: IO[bytes]) -> tuple[bytes, list[bytes]]:
    """The start of the file without a byte-order mark, and its first lines, each of them whole."""
    head, lines = b"", list[bytes]()
    while len(lines) <= _MOST_TITLE_LINES + 2 and (more := file.read(_BLOCK_BYTES)):
        if b"\0" in more:
            raise DataError("it is not a CSV, Parquet or Excel file. Text must be saved as UTF-8.")
        head = (head + more).removeprefix(codecs.BOM_UTF8)
        # A short start is enough for the lines of most files, and is split much sooner.
        start = head[:_USUAL_START]
        lines = (start if start.count(b"\n") > SAMPLE_LINES else head).splitlines(keepends=True)
        _check_length(lines[-1] if lines else b"")
    is_cut = len(head) >= _BLOCK_BYTES - len(codecs.BOM_UTF8) and len(lines) > _MOST_TITLE_LINES + 2
    return head, (lines[:-1] if is_cut else lines)[:SAMPLE_LINES]


def _check_length(row: bytes) -> None:
    if len(row) > _LONGEST_ROW:
        raise DataError(
            f"a row is longer than {_LONGEST_ROW // 2**20} MB, which is the limit. "
            f"Is a quote never closed? The row starts with {row[:60].decode(errors='replace')!r}."
        )


def _find_layout(
    first_lines: list[bytes], options: DataFile, features: Features | None
) -> tuple[str, TableStart, int]:
    """The separator, the header, and the number of lines before the first row."""
    lines = [_text(line, n_before) for n_before, line in enumerate(first_lines)]
    # Excel reads and writes a first line such as "sep=;".
    declared = re.fullmatch(r'"?sep=([\t -~])"?\s*', lines[0]) if lines else None
    if declared:
        lines[0] = "\n"
    splits = {
        one: _records(lines, one) for one in options.separator or (declared and declared[1]) or _SEPARATORS
    }

    def fitness(separator: str) -> tuple[int, int, bool]:
        """Rank by the model's names that are found, and then by the rows that have the usual width.

        If neither decides, the file has one column. A comma wins, so that one in a cell is noticed.
        """
        records = splits[separator][0]
        is_decimal = separator == options.decimal and len(next(filter(any, records), "")) == 1
        regularity = -1 if is_decimal else _regularity(records)
        return named_line(records, features)[1], regularity, separator == "," and not regularity

    separator = max(splits, key=fitness)
    records, ends = splits[separator]
    start = find_header(records, features, options.header)
    return separator, start, ends[start.first_row - 1] if start.first_row else 0


def _text(content: bytes, n_lines_before: int) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        line = n_lines_before + len(content[: error.start + 1].splitlines())
        raise DataError(
            f"line {line:,} is not UTF-8 text. Rows must be CSV in UTF-8, Parquet or Excel."
        ) from None


def _records(lines: list[str], separator: str) -> tuple[list[TextRecord], list[int]]:
    """The lines' records, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator)
    records, ends = [], []
    with suppress(csv.Error):  # The wrong separator makes one huge field of a wide line.
        for record in reader:
            records.append(record or [""])
            ends.append(reader.line_num)
    return records, ends


def _regularity(records: list[TextRecord]) -> int:
    """How many records share the usual width; or 0 if many have one cell, as in a file of one column."""
    widths = Counter(len(record) for record in records if "".join(record).strip())
    usual = max((count for width, count in widths.items() if width > 1), default=0)
    return usual if widths[1] <= max(usual, _MOST_TITLE_LINES) else 0


def _blocks(file: IO[bytes], rest: bytes, separator: str, n_lines: int) -> Iterator[tuple[bytes, int]]:
    """Whole records, from `rest` and then from the file, each block with the number of lines before it.

    Arrow's own streaming reader is not used: it reads far ahead in a thread, which crashes the interpreter
    if it is still at work when an error ends the program.
    """
    while more := file.read(_BLOCK_BYTES):
        line_break, end = b"\n" if b"\n" in rest else b"\r", len(rest) - 1
        while (cut := rest.rfind(line_break, 0, end) + 1) > (end := _closed_until(rest[:cut], separator)):
            pass
        if cut:
            yield rest[:cut], n_lines
            n_lines += rest.count(line_break, 0, cut)
        _check_length(rest[cut:])
        rest = rest[cut:] + more
    if (end := _closed_until(rest, separator)) < len(rest):
        raise DataError(f"a quote on line {n_lines + len(rest[: end + 1].splitlines()):,} is never closed.")
    if rest:
        yield rest, n_lines


def _closed_until(text: bytes, separator: str) -> int:
    """The position of the quote that stays open, or the text's length. Only a cell's first byte opens one."""
    if b'"' not in text:
        return len(text)
    # A quote between a cell's text and its end leaves none open, so all that comes before can be skipped.
    ends = re.escape(separator.encode()) + rb"\r\n"
    closing = re.compile(rb'[^"%s]"(?=[%s])' % (ends, ends)).search(text, max(len(text) - _SEARCHED_END, 0))
    start = closing.end() if closing else 0
    return start + _open_quote(text[start:], separator)


def _open_quote(text: bytes, separator: str) -> int:
    """`_closed_until`, by looking at every quote."""
    content = np.frombuffer(b"\n" + text, np.uint8)
    quotes = np.flatnonzero(content[1:] == ord('"'))
    # Unless some quote is an inch mark or the like, they open and close in turn.
    if np.isin(np.arange(256), list(f'{separator}\r\n"'.encode())).take(content.take(quotes[::2])).all():
        return int(quotes[-1]) if len(quotes) % 2 else len(text)
    within = b"[^%s\r\n]" % re.escape(separator.encode())
    return next(re.finditer(rb'(?:[^"]++|(?<=%s)"|"(?:[^"]++|"")*+")*+' % within, text)).end()


def _parse(block: bytes, separator: str, width: int, n_lines_before: int) -> tuple[pd.DataFrame, list[int]]:
    """The block's rows, and its lines that hold nothing but separators."""
    if not block.isascii():
        _text(block, n_lines_before)
    names, odd_rows = [str(position) for position in range(width)], []

    def on_odd_row(row: pyarrow.csv.InvalidRow) -> str:
        odd_rows.append(row)
        return "error" if row.text.strip(f"{separator} \t\x1a") else "skip"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(block) + 1, use_threads=False),
            # Where there is one column, an empty line is a row with a blank.
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=width > 1,
                invalid_row_handler=on_odd_row,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid:
        if not odd_rows:
            raise
        row = odd_rows[-1]
        line = n_lines_before + block.splitlines().index(row.text.encode().splitlines()[0]) + 1
        raise DataError(
            f"line {line:,} has {counted(row.actual_columns, 'cell')}, but the table has {width:,}: "
            f"{row.text[:60]!r}. If {separator!r} is not its separator, give --separator."
        ) from None
    empty_lines = []
    if width > 1 and (odd_rows or all(column.null_count for column in table.columns)):
        empty = re.compile(rb'(?:""|[ \t])*%s(?:""|[ \t%s])*' % ((re.escape(separator.encode()),) * 2))
        numbered = enumerate(block.splitlines(), start=n_lines_before + 1)
        empty_lines = [number for number, line in numbered if empty.fullmatch(line)]
    return table.to_pandas(types_mapper=pd.ArrowDtype), empty_lines
