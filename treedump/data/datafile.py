"""Data files and folders of them, read in batches. A file's kind is told by its content."""

import lzma
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, TypeAlias
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from treedump.compression import codec_of
from treedump.data.dataset import Dataset
from treedump.data.delimited import find_header, read_delimited
from treedump.data.origin import Origin
from treedump.errors import DataError
from treedump.schema import Flags

_Batches: TypeAlias = Iterator[tuple[pd.DataFrame, Origin]]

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


def read_batches(data: Dataset) -> Iterator[Dataset]:
    """The rows of a file, or of a folder's files in the order of their names."""
    path, n_rows = data.rows, 0
    for file in _files(Path(path)):
        rows_before = 0
        try:
            for frame, origin in _read_file(file):
                origin = replace(origin, file=str(file), rows_before=rows_before)
                for key, _, value in (part.partition("=") for part in file.relative_to(path).parts[:-1]):
                    if value and key not in frame:
                        frame[key] = _partition_value(value)
                        origin = replace(origin, partition_keys=(*origin.partition_keys, key))
                if len(frame):
                    yield replace(data, rows=frame, origin=origin)
                rows_before += len(frame)
        except UnicodeDecodeError:
            raise DataError(f"{file}: it is not a CSV, Parquet or Excel file. Save text as UTF-8.") from None
        except (DataError, *_READ_ERRORS) as error:
            cause = str(getattr(error, "strerror", None) or error).partition("\n")[0][:300]
            raise DataError(f"{file}: {cause}") from None
        n_rows += rows_before
    if not n_rows:
        raise DataError(f"{path}: it has no rows.")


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


def _read_file(path: Path) -> _Batches:
    if path.exists() and not path.is_file():
        raise DataError("it is not a regular file. Save the rows to a file first.")
    with path.open("rb") as file:
        start = file.read(16)
    if start.startswith(b"PAR1"):
        return _read_parquet(path)
    if start.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(path) as archive:
            members = [
                name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name
            ]
        if "[Content_Types].xml" in members or "mimetype" in members:
            return _read_workbook(path)
        if len(members) != 1:
            raise DataError(f"it is an archive of {len(members)} files. Unpack the one with the rows.")
        return _read_text(zipfile.Path(path, members[0]).open("rb"))
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return _read_workbook(path)
    codec = codec_of(start)
    return _read_text(codec.open(str(path)) if codec else pa.OSFile(str(path)))


def _read_parquet(path: Path) -> _Batches:
    with pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**16) as file:
        size = max(_BATCH_CELLS // max(file.metadata.num_columns, 1), 1024)
        # A range of row numbers is described there, not named.
        listed = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
        index = tuple(name for name in listed if isinstance(name, str))
        for batch in file.iter_batches(size, use_threads=False):
            frame = batch.to_pandas(
                ignore_metadata=True, use_threads=False, integer_object_nulls=has_long_integers(batch)
            )
            unnamed = [name for name in frame if name.startswith(("__index_level_", "__null_dask"))]
            yield frame.drop(columns=unnamed), Origin(index=index)


def has_long_integers(batch: pa.RecordBatch | pa.Table) -> bool:
    """pandas makes floats of integers with gaps, which would change the last digits of these."""
    gapped = (column for column in batch.columns if column.null_count and pa.types.is_integer(column.type))
    return any((np.abs(column.to_numpy(zero_copy_only=False)) >= 2**53).any() for column in gapped)


def _read_text(file: IO[bytes]) -> _Batches:
    with file:
        for layout, table in read_delimited(file):
            frame = _tidy(table.to_pandas(types_mapper=pd.ArrowDtype), layout.header)
            yield frame, Origin(is_typed_by_hand=True, decimal=layout.decimal)


def _read_workbook(path: Path) -> _Batches:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python()
            for name in workbook.sheet_names
        }
    except CalamineError as error:
        raise DataError(f"it cannot be read as a workbook: {error}") from None
    tables = {name: rows for name, rows in sheets.items() if len(rows) > 1 and len(rows[0]) > 1} or sheets
    if len(tables) != 1:
        raise DataError(
            f"it has several tables ({', '.join(map(repr, tables))}). Save the rows on their own."
        )
    (rows,) = tables.values()
    header, first = find_header([[str(cell).removesuffix(".0") for cell in row] for row in rows[:200]])
    cells = np.array(rows[first:], dtype=object).reshape(-1, len(header))
    cells[cells == ""] = None
    frame = _tidy(pd.DataFrame(cells).infer_objects(), header)
    yield frame, Origin(is_typed_by_hand=True, decimal=None)


def _tidy(frame: pd.DataFrame, header: list[str]) -> pd.DataFrame:
    """Name the columns, and drop those with no name, such as an index, and the rows that only make room."""
    named = [at for at, name in enumerate(header) if name.strip() and not name.startswith("Unnamed: ")]
    is_spacer = _spacers(frame, named)
    if is_spacer.any():
        warnings.warn("Rows with nothing but separators were skipped.", stacklevel=2)
        frame = frame[~is_spacer].reset_index(drop=True)
    return frame.iloc[:, named].set_axis([header[at] for at in named], axis=1)


def _spacers(frame: pd.DataFrame, named: list[int]) -> Flags:
    """The empty rows, unless every column has gaps elsewhere too: then all their values are missing."""
    is_empty = np.ones(len(frame), dtype=bool)
    for _, column in frame.items():
        if not (is_empty := is_empty & column.isna().to_numpy()).any():
            return is_empty
    has_gaps = frame.iloc[~is_empty, named].isna().any().all()
    return is_empty & (len(named) > 1 and not has_gaps)
