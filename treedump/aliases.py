"""Names for the kinds of argument that users give. Importing them imports no other library.

Polars, Arrow, Dask, SciPy and the training libraries may not be installed, so their objects are described
by the methods that they have.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO, Protocol, TypeAlias


class ArrayOrTable(Protocol):
    """A NumPy array, a sparse matrix, or a table or column of pandas, Polars, Arrow or Dask."""

    @property
    def shape(self) -> tuple[Any, ...]: ...


class DaskFrame(Protocol):
    """A Dask DataFrame, whose rows are computed only when they are asked for."""

    def to_delayed(self) -> object: ...

    def compute(self) -> Any: ...


class Predicts(Protocol):
    """A treedump `Model`, or a fitted estimator, pipeline or booster."""

    @property
    def predict(self) -> object: ...


class OnnxModel(Protocol):
    """An `onnx.ModelProto`."""

    @property
    def graph(self) -> object: ...


FilePath: TypeAlias = str | os.PathLike[str]
"""The path of a file or a folder."""

RowsLike: TypeAlias = FilePath | ArrayOrTable | Mapping[str, object] | Sequence[object]
"""Rows: a table, an array, a sparse matrix, a dict, a list of rows, a `DataFile`, or a path."""

TargetLike: TypeAlias = FilePath | ArrayOrTable | Sequence[object]
"""The true answers: the name of a column of the rows, a list of such names, or a value for each row."""

ModelSource: TypeAlias = FilePath | bytes | BinaryIO | Predicts | OnnxModel | Mapping[str, object]
"""A `Model`, or what `load` makes one of: a path, bytes, an open file, or a fitted model in memory."""
