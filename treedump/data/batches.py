"""Work on rows a batch at a time, wherever they are: memory, a file, a folder or a Dask DataFrame."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from treedump.data.cluster import is_dask_frame, map_partitions, map_tasks
from treedump.data.dataset import Dataset, as_dataset
from treedump.schema import Features

_Result = TypeVar("_Result")

_RESULT_VALUES = 2**22
_SPARSE_ROWS = 4096
"""A batch of a sparse matrix is made dense in the columns that the trees use."""


def in_memory(data: Dataset) -> Dataset:
    """A table of Arrow, Polars or Dask as a pandas DataFrame. Other rows stay as they are."""
    rows = data.rows
    if is_dask_frame(rows):
        return replace(data, rows=rows.compute())
    if hasattr(rows, "__arrow_c_stream__") and hasattr(rows, "columns") and not hasattr(rows, "iloc"):
        import pyarrow as pa

        from treedump.data.datafile import has_long_integers

        table = pa.table(rows)
        frame = table.to_pandas(integer_object_nulls=has_long_integers(table))
        return replace(data, rows=frame, origin=replace(data.origin, is_arrow=True))
    return data


def map_batches(
    work: Callable[[Dataset], _Result], rows: Any, features: Features | None = None, values_per_row: int = 1
) -> Iterator[_Result]:
    """`work` of each batch, in order. There is at least one. It must pickle, since a cluster may run it.

    A file is read for a model's `features`, in batches that are sized by the `values_per_row` of the result.
    A batch keeps a target that names columns. Values that were given apart belong to the whole dataset.
    """
    data = as_dataset(rows)
    if data.target is not None and not data.target_names:
        data = replace(data, target=None)
    if is_dask_frame(data.rows):
        return _map_dask(work, data)
    return map_tasks(work, _batches(data, features, max(_RESULT_VALUES // values_per_row, 1)))


def _batches(data: Dataset, features: Features | None, most_rows: int) -> Iterator[Dataset]:
    rows = data.rows
    if data.is_path:
        from treedump.data.datafile import read_batches

        for batch in read_batches(data, features):
            for start in range(0, len(batch.rows), most_rows):
                origin = replace(batch.origin, rows_before=batch.origin.rows_before + start)
                yield replace(batch, rows=batch.rows.iloc[start : start + most_rows], origin=origin)
    elif hasattr(rows, "tocsr") and rows.ndim == 2 and rows.shape[0] > _SPARSE_ROWS:
        matrix = rows.tocsr()
        for start in range(0, rows.shape[0], _SPARSE_ROWS):
            origin = replace(data.origin, rows_before=start)
            yield replace(data, rows=matrix[start : start + _SPARSE_ROWS], origin=origin)
    else:
        yield in_memory(data)


def _map_dask(work: Callable[[Dataset], _Result], data: Dataset) -> Iterator[_Result]:
    empty, has_rows = replace(data, rows=data.rows._meta), False
    for results in map_partitions(partial(_on_partition, work, empty), data.rows):
        has_rows |= bool(results)
        yield from results
    if not has_rows:
        yield work(empty)


def _on_partition(work: Callable[[Dataset], _Result], empty: Dataset, partition: Any) -> list[_Result]:
    return [work(replace(empty, rows=partition))] if len(partition) else []
