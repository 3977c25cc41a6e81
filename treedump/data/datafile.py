"""Data files and folders of them, read in batches. A file's kind is told by its content."""

import lzma
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from treedump.compression import codec_of
from treedump.data.columns import find_columns, is_by_position, number_columns, position_note
from treedump.data.dataset import DataFile, Dataset
from treedump.data.delimited import TextBatch, read_delimited
from treedump.data.header import check_columns
from treedump.data.numbers import decimal_marks
from treedump.data.origin import DecimalMark, Origin
from treedump.errors import DataError
from treedump.schema import Features
from treedump.text import listed

_BATCH_CELLS = 2**19

_READ_ERRORS = (
    OSError,
    EOFError,
    RuntimeError,
    pa.ArrowException,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)


def read_batches(data: Dataset, features: Features | None) -> Iterator[Dataset]:
    """The rows of a file, or of a folder's files in the order of their names.

    The model's `features` show where the header is, and which columns hold numbers.
    """
    options = data.rows if isinstance(data.rows, DataFile) else DataFile(data.rows)
    path, has_rows, positional_header = Path(options), False, None
    for file in _files(path):
        rows_before = 0
        try:
            for batch in _read_file(replace(data, rows=replace(options, path=file)), features):
                origin = replace(batch.origin, file=str(file), rows_before=rows_before)
                batch = _with_partition_keys(replace(batch, origin=origin), file.relative_to(path).parts[:-1])
                if not len(batch.rows):
                    continue
                if features and not rows_before and is_by_position(batch, features):
                    if positional_header is None:
                        positional_header = batch.rows.columns.tolist()
                        warnings.warn(f"{file}: {position_note(batch, features)}", stacklevel=2)
                    elif batch.rows.columns.tolist() != positional_header:
                        raise DataError(
                            "its header differs from that of the files before it, and columns go by position."
                        )
                yield batch
                rows_before, has_rows = rows_before + len(batch.rows), True
        except (DataError, UnicodeDecodeError, *_READ_ERRORS) as error:
            cause = str(getattr(error, "strerror", None) or error).partition("\n")[0][:400]
            raise DataError(f"{file}: {cause}") from None
    if not has_rows:
        raise DataError(f"{os.fspath(options)}: it has no rows.")


def _with_partition_keys(batch: Dataset, folders: tuple[str, ...]) -> Dataset:
    """The batch with a column for each of its `folders` that is named like `store=7`."""
    parts = [folder.partition("=") for folder in folders]
    values = {unquote(key): _partition_value(value) for key, _, value in parts if value}
    keys = tuple(key for key in values if key not in batch.rows)
    for key in keys:
        batch.rows[key] = values[key]
    # Nothing says where such a column stood, so it cannot be matched by position.
    text_columns, index = batch.origin.text_columns.union(keys), batch.origin.index + keys
    return replace(batch, origin=replace(batch.origin, text_columns=text_columns, index=index))


def _partition_value(text: str) -> str | None:
    return None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text)


def _files(path: Path) -> list[Path]:
    """A folder's files in natural order (part.2 before part.10), without markers such as _SUCCESS."""
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in path.rglob("*")
        if file.is_file()
        and not any(part.startswith((".", "_", "~$")) for part in file.relative_to(path).parts)
    ]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def _read_file(data: Dataset, features: Features | None) -> Iterator[Dataset]:
    path = Path(data.rows)
    if path.exists() and not path.is_file():
        raise DataError("it is not a regular file. Save the rows to a file first.")
    with path.open("rb") as file:
        start = file.read(16)
    if start.startswith(b"PAR1"):
        return _read_parquet(data)
    members, is_zip = [], start.startswith(b"PK\x03\x04")
    if is_zip:
        with zipfile.ZipFile(path) as archive:
            members = [
                name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name
            ]
    if start.startswith(b"\xd0\xcf\x11\xe0") or "[Content_Types].xml" in members or "mimetype" in members:
        from treedump.data.workbook import read_workbook

        sheet = read_workbook(path, data.rows, features)
        return _tables(lambda: iter([sheet]), data, features)
    if is_zip and len(members) != 1:
        raise DataError(f"it is an archive of {len(members)} files. Unpack the one with the rows.")

    def opened() -> IO[bytes]:
        if is_zip:
            return zipfile.Path(path, members[0]).open("rb")
        return codec.open(str(path)) if (codec := codec_of(start)) else path.open("rb")

    def read() -> Iterator[TextBatch]:
        with opened() as file:
            yield from read_delimited(file, data.rows, features)

    return _tables(read, data, features)


def _read_parquet(data: Dataset) -> Iterator[Dataset]:
    from pyarrow.parquet import ParquetFile  # It loads Arrow's cloud file systems, which CSV can do without.

    with ParquetFile(Path(data.rows), pre_buffer=False, buffer_size=2**16) as file:
        names = file.schema_arrow.names
        check_columns(len(names))
        index, categorical = _pandas_columns(file.schema_arrow)
        index += [name for name in names if name.startswith(("__index_level_", "__null_dask"))]
        origin = Origin(index=tuple(index), category_columns=frozenset(categorical))
        origin = replace(origin, usual_decimal=data.rows.decimal or origin.usual_decimal)
        kept = [at for at in find_columns(names, data.kept) if at is not None]
        for batch in file.iter_batches(max(_BATCH_CELLS // max(len(names), 1), 1024), use_threads=False):
            batch.validate(full=True)
            is_exact = has_long_integers(batch) or any(batch.column(at).null_count for at in kept)
            frame = batch.replace_schema_metadata().to_pandas(
                use_threads=False, integer_object_nulls=is_exact
            )
            yield replace(data, rows=frame, origin=origin)


def _pandas_columns(schema: pa.Schema) -> tuple[list[str], list[str]]:
    """The columns that were a frame's index, and those that had a category type, which Parquet can lose."""
    try:
        metadata = schema.pandas_metadata or {}
        # A range of row numbers is described there, not named.
        index = [name for name in metadata.get("index_columns", ()) if isinstance(name, str)]
        types = {column["field_name"]: column["pandas_type"] for column in metadata.get("columns", ())}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DataError("its pandas metadata cannot be read. The file is damaged.") from None
    return index, [name for name in schema.names if types.get(name) == "categorical"]


def has_long_integers(batch: pa.RecordBatch | pa.Table) -> bool:
    """Whether a column with blanks has integers that float64, which pandas would use, cannot hold."""
    gapped = (column for column in batch.columns if column.null_count and pa.types.is_integer(column.type))
    return any((np.abs(column.to_numpy(zero_copy_only=False)) >= 2**53).any() for column in gapped)


def _tables(
    read: Callable[[], Iterator[TextBatch]], data: Dataset, features: Features | None
) -> Iterator[Dataset]:
    """A text file's or a sheet's rows. What is decided here holds for the whole file, not for a batch."""
    are_empty_lines_rows = cache(partial(_has_gaps_in_every_column, read))
    first = None
    for cells in read():
        first = first or _first_batch(cells, data, features)
        frame = cells.frame.set_axis(first.rows.columns, axis=1)
        if cells.empty_lines and not are_empty_lines_rows():
            numbers = listed([str(number) for number in cells.empty_lines], most=10)
            skipped = f"line {numbers} was" if len(cells.empty_lines) == 1 else f"lines {numbers} were"
            warnings.warn(
                f"{os.fspath(data.rows)}: {skipped} skipped, with nothing but empty cells.", stacklevel=2
            )
            frame = frame[frame.notna().any(axis=1)].reset_index(drop=True)
        yield replace(first, rows=frame)


def _first_batch(cells: TextBatch, data: Dataset, features: Features | None) -> Dataset:
    """The rows with their names, which for blank ones are as pandas gives them, and their decimal marks."""
    own = features.names or () if features else ()
    names = [
        name if name.strip() or name in own else f"Unnamed: {at}" for at, name in enumerate(cells.start.names)
    ]
    index = tuple(name for name, given in zip(names, cells.start.names, strict=True) if name != given)
    origin = Origin(text_columns=frozenset(names), index=index, has_header=cells.start.has_header)
    batch = replace(data, rows=cells.frame.set_axis(names, axis=1), origin=origin)
    if data.rows.decimal:
        return replace(batch, origin=replace(origin, usual_decimal=data.rows.decimal))
    usual: DecimalMark = "plain" if cells.separator == "," and len(names) > 1 else None
    decimals, usual = decimal_marks(batch.rows, number_columns(batch, features), usual)
    return replace(batch, origin=replace(origin, decimals=decimals, usual_decimal=usual))


def _has_gaps_in_every_column(read: Callable[[], Iterator[TextBatch]]) -> bool:
    """Whether every column has a blank in some filled row. Then an empty row is data, and not spacing."""
    has_gaps = np.False_
    for cells in read():
        is_blank = cells.frame.isna().to_numpy()
        is_unnamed = np.array([not name.strip() for name in cells.start.names])
        has_gaps = has_gaps | is_unnamed | is_blank[~is_blank.all(axis=1)].any(axis=0)
        if has_gaps.all():
            return True
    return False
