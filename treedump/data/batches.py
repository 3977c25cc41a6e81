"""Work on rows a batch at a time, wherever they are: memory, a file, a folder or a Dask DataFrame."""

from collections.abc import Callable, Iterator, Sized
from dataclasses import replace
from functools import partial
from typing import TypeVar

from treedump.data.cluster import is_dask_frame, map_partitions, map_tasks
from treedump.data.dataset import ColumnNames, Dataset, as_dataset
from treedump.schema import Features

_Result = TypeVar("_Result")

_RESULT_VALUES = 2**22
"""The most numbers in one batch's result: 32 MB of float64."""
_SPARSE_ROWS = 4096
"""A batch of a sparse matrix is made dense in the columns that the trees use."""


def in_memory(data: Dataset) -> Dataset:
    """A table of Arrow, Polars or Dask as a pandas DataFrame. Other rows stay as they are."""
    rows = data.rows
    if is_dask_frame(rows):
        return replace(data, rows=rows.compute(), origin=replace(data.origin, is_dask=True))
    if hasattr(rows, "__arrow_c_stream__") and hasattr(rows, "columns") and not hasattr(rows, "iloc"):
        import pyarrow as pa

        from treedump.data.datafile import has_long_integers

        table = pa.table(rows)
        frame = table.to_pandas(integer_object_nulls=has_long_integers(table))
        return replace(data, rows=frame, origin=replace(data.origin, is_arrow=True))
    return data


def map_batches(
    work: Callable[[Dataset], _Result],
    rows: object,
    features: Features | None = None,
    values_per_row: int = 1,
) -> Iterator[_Result]:
    """The result of `work` on each batch, in order; at least one. `work` must pickle, for a cluster.

    A file is read for a model's `features`. Batches are sized by the `values_per_row` of their result.
    A batch keeps a target that names columns. Values that were given apart belong to the whole dataset.
    """
    data = as_dataset(rows)
    data = replace(data, target=ColumnNames(data.target_names) or None) if data.target is not None else data
    most_rows = max(_RESULT_VALUES // values_per_row, 1)
    if is_dask_frame(data.rows):
        return _map_dask(work, data, most_rows)
    if data.is_path:
        from treedump.data.datafile import read_batches

        batches = read_batches(data, features)
        return map_tasks(work, (piece for batch in batches for piece in _pieces(batch, most_rows)))
    if hasattr(data.rows, "tocsr") and data.rows.ndim == 2:
        return map_tasks(work, _pieces(replace(data, rows=data.rows.tocsr()), _SPARSE_ROWS))
    return map_tasks(work, _pieces(in_memory(data), most_rows))


def _pieces(data: Dataset, most_rows: int) -> Iterator[Dataset]:
    """A DataFrame or a matrix in stretches of rows. Anything else stays whole."""
    shape: tuple[int, ...] = getattr(data.rows, "shape", ())
    if len(shape) != 2 or shape[0] <= most_rows:
        yield data
        return
    for start in range(0, shape[0], most_rows):
        origin = replace(data.origin, rows_before=data.origin.rows_before + start)
        yield replace(
            data, rows=getattr(data.rows, "iloc", data.rows)[start : start + most_rows], origin=origin
        )


def _map_dask(work: Callable[[Dataset], _Result], data: Dataset, most_rows: int) -> Iterator[_Result]:
    empty = replace(data, rows=data.rows._meta, origin=replace(data.origin, is_dask=True))
    has_rows = False
    for results in map_partitions(partial(_on_partition, work, empty, most_rows), data.rows):
        has_rows |= bool(results)
        yield from results
    if not has_rows:
        yield work(empty)


def _on_partition(
    work: Callable[[Dataset], _Result], empty: Dataset, most_rows: int, rows: Sized
) -> list[_Result]:
    return list(map(work, _pieces(replace(empty, rows=rows), most_rows))) if len(rows) else []
