"""Write tables as CSV, JSON or Parquet, a batch at a time, with every digit of every number."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from treedump.errors import DataError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

Table: TypeAlias = "Mapping[str, Any] | pd.DataFrame"
"""Columns by name, each a list or a 1-D array. A frame's index is not one of them."""
Columns: TypeAlias = dict[str, NDArray[Any]]

# Text is built from this many cells at a time, so that memory does not follow the size of a batch.
_CELLS_AT_ONCE = 200_000
_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)\s*[=+\-@]|[\t\r]")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def columns_of(table: Table) -> Columns:
    """The table with an array for each column. A list keeps its items as they are, whatever their types."""
    return {
        str(name): np.fromiter(values, object) if isinstance(values, list | tuple) else np.asarray(values)
        for name, values in table.items()
    }


def count_rows(columns: Columns) -> int:
    """The length of the columns; 0 if there are none."""
    return len(next(iter(columns.values()), ()))


def write_csv(batches: Iterable[Columns], sink: BinaryIO) -> None:
    """Write a header and the rows. Text that a spreadsheet would run gets a leading apostrophe."""
    for position, batch in enumerate(batches):
        if position == 0:
            sink.write(b",".join(map(_csv_cell, batch)) + b"\n")
        for piece in _pieces(batch):
            rows = map(b",".join, zip(*map(_csv_cells, piece), strict=True))
            sink.write(b"\n".join(row or b'""' for row in rows) + b"\n")


def write_json(batches: Iterable[Columns], sink: BinaryIO) -> None:
    """Write a list with an object for each row, one to a line. NaN and infinity become null."""
    opening = b"[\n"
    for batch in batches:
        for piece in _pieces(batch):
            rows = zip(*(values.tolist() for values in piece), strict=True)
            sink.write(opening + b",\n".join(_encode(dict(zip(batch, row, strict=True))) for row in rows))
            opening = b",\n"
    sink.write(b"[]\n" if opening == b"[\n" else b"\n]\n")


def write_document(document: object, sink: BinaryIO) -> None:
    """Write JSON of any shape: mappings, sequences, dataclasses and arrays."""
    sink.write(msgspec.json.format(_encode(document)) + b"\n")


def write_parquet(batches: Iterable[Columns], sink: BinaryIO) -> None:
    """Write a row group for each batch, with the types of the first."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with ExitStack() as stack:
        writer = None
        for batch in batches:
            table = pa.table({name: pa.array(values, from_pandas=True) for name, values in batch.items()})
            if writer is None:
                # A column that starts with nothing but blanks is text, which can hold whatever follows.
                fields = [
                    one.with_type(pa.string()) if one.type == pa.null() else one for one in table.schema
                ]
                writer = stack.enter_context(pq.ParquetWriter(sink, pa.schema(fields)))
            writer.write_table(pa.table(list(map(_cast, table.columns, writer.schema)), schema=writer.schema))


def _cast(column: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
    """A later batch's column in the type of the first batch's, if that changes no value."""
    import pyarrow as pa

    with suppress(pa.ArrowException):
        if column.type != pa.string() or field.type == pa.string():
            return column.cast(field.type)
    raise DataError(
        f"the column {field.name!r} changes its type from {field.type} to {column.type}. Write CSV."
    )


WRITERS: dict[str, Callable[[Iterable[Columns], BinaryIO], None]] = {
    "csv": write_csv,
    "json": write_json,
    "parquet": write_parquet,
}


def _pieces(batch: Columns) -> Iterable[list[NDArray[Any]]]:
    step = max(_CELLS_AT_ONCE // max(len(batch), 1), 1)
    for start in range(0, count_rows(batch), step):
        yield [values[start : start + step] for values in batch.values()]


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


_encode = msgspec.json.Encoder(enc_hook=_plain).encode


def _csv_cells(values: NDArray[Any]) -> list[bytes]:
    if values.dtype.kind not in "iuf":
        return list(map(_csv_cell, values.tolist()))
    # The JSON encoder prints the same shortest exact digits as `repr`, ten times as fast.
    cells = _encode(values.tolist())[1:-1].split(b",")
    for position in np.flatnonzero(~np.isfinite(values)):
        cells[position] = _csv_cell(values[position])
    return cells


def _csv_cell(value: object) -> bytes:
    if value is None or value != value:
        return b""
    text = str(value)
    if isinstance(value, str) and _FORMULA.match(text):
        text = "'" + text  # Or a spreadsheet would run it.
    if _NEEDS_QUOTES.search(text):
        text = '"' + text.replace('"', '""') + '"'
    return text.encode(errors="backslashreplace")
