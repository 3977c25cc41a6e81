"""Work on rows a batch at a time, wherever they are: memory, a file, a folder or a Dask DataFrame."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from treedump.data.cluster import is_dask_frame, map_partitions, map_tasks
from treedump.data.origin import with_origin

_Result = TypeVar("_Result")

_SPARSE_ROWS = 4096
"""A batch of a sparse matrix is made dense in the columns that the trees use."""


@dataclass(frozen=True)
class _WithTarget(os.PathLike[str]):
    """A file, and the name of its target column."""

    path: str
    target: str

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return self.path


def is_path(rows: Any) -> bool:
    return isinstance(rows, str | os.PathLike)


def set_aside(rows: Any, target: Any) -> Any:
    """The same rows, marked so that a target column is left out when features are matched by position."""
    if not isinstance(target, str):
        return rows
    if is_path(rows):
        return _WithTarget(os.fspath(rows), target)
    if is_dask_frame(rows):
        return rows.map_partitions(with_origin, target=target, meta=rows._meta)
    rows = whole(rows)
    return with_origin(rows, target=target) if hasattr(rows, "attrs") else rows


def whole(rows: Any) -> Any:
    """All the rows in memory. A file, or a table of Arrow, Polars or Dask, becomes a pandas DataFrame."""
    if is_path(rows):
        from treedump.data.datafile import read_table

        return _marked(read_table(rows), rows)
    if is_dask_frame(rows):
        return rows.compute()
    if hasattr(rows, "__arrow_c_stream__") and hasattr(rows, "columns") and not hasattr(rows, "iloc"):
        import pyarrow as pa

        from treedump.data.datafile import has_long_integers

        table = pa.table(rows)
        return table.to_pandas(integer_object_nulls=has_long_integers(table))
    return rows


def _marked(frame: Any, path: Any) -> Any:
    return with_origin(frame, target=path.target) if isinstance(path, _WithTarget) else frame


def _batches(rows: Any) -> Iterator[Any]:
    if is_path(rows):
        from treedump.data.datafile import read_batches

        yield from (_marked(batch, rows) for batch in read_batches(rows))
    elif hasattr(rows, "tocsr") and rows.ndim == 2 and rows.shape[0] > _SPARSE_ROWS:
        matrix = rows.tocsr()
        yield from (matrix[start : start + _SPARSE_ROWS] for start in range(0, rows.shape[0], _SPARSE_ROWS))
    else:
        yield whole(rows)


def _on_partition(work: Callable[[Any], _Result], partition: Any) -> list[_Result]:
    return [work(partition)] if len(partition) else []


def map_batches(work: Callable[[Any], _Result], rows: Any) -> Iterator[_Result]:
    """`work` of each batch, in order. It must pickle, since a cluster may run it."""
    if is_dask_frame(rows):
        return map_partitions(partial(_on_partition, work), rows)
    return map_tasks(work, _batches(rows))
