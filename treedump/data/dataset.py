"""A caller's rows, with their target and what is known of where they came from."""

import os
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from treedump.aliases import FilePath, RowsLike, TargetLike
from treedump.data.cluster import is_dask_frame
from treedump.data.origin import Origin
from treedump.errors import UsageError


@dataclass(frozen=True)
class DataFile:
    """The path of a data file or folder, with what its content leaves in doubt. It serves wherever rows do.

    Args:
        separator: The character between the cells of a text file.
        decimal: The decimal mark of numbers that are stored as text. The other mark groups thousands.
        header: Whether the file has a line of names. Without one, its columns are taken in the model's
            order, and are called "0", "1" and so on.

    Example:
        >>> rows = treedump.DataFile("examples/credit.csv", separator=",", decimal=".")
        >>> treedump.load("examples/credit.onnx").predict(rows).shape
        (1000, 2)
    """

    path: FilePath
    _: KW_ONLY
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    header: bool | None = None

    def __post_init__(self) -> None:
        separator = "," if self.separator is None else self.separator
        if not isinstance(separator, str) or len(separator.encode()) != 1 or separator in '"\r\n\0':
            raise UsageError(f"the separator must be one ASCII character, such as ';', not {separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise UsageError(f"the decimal mark must be '.' or ',', not {self.decimal!r}.")
        if not isinstance(self.header, bool | None):
            raise UsageError(f"header must be True or False, not {self.header!r}.")

    def __fspath__(self) -> str:
        return os.fspath(self.path)


class ColumnNames(tuple[str, ...]):
    """A target that is known to name columns, however many rows a batch has."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows and their target, read only when needed. A batch is a dataset too, with its rows in memory."""

    rows: Any
    """A table, an array, a sparse matrix, `Rows`, a Dask DataFrame, or the path of a file or folder."""
    target: Any = None
    """The name of a column (several: a list, or names with commas between), or a value for each row."""
    origin: Origin = field(default_factory=Origin)
    kept: tuple[str, ...] = ()
    """Columns that are copied into the result, such as an ID."""

    @property
    def is_path(self) -> bool:
        """Whether the rows are in a file or a folder."""
        return isinstance(self.rows, str | os.PathLike)

    @property
    def is_in_memory(self) -> bool:
        """Whether the rows are here already, and not in a file or a Dask DataFrame."""
        return not (self.is_path or is_dask_frame(self.rows))

    @property
    def target_names(self) -> list[str]:
        """The columns that the target names. There are none if it is absent, or given as values."""
        if isinstance(self.target, str):
            return [self.target]
        if isinstance(self.target, ColumnNames):
            return list(self.target)
        if not (isinstance(self.target, list) and self.is_in_memory and hasattr(self.rows, "iloc")):
            return []
        # A list of strings with an entry for each row holds the rows' labels.
        are_names = len(self.target) != len(self.rows) and all(isinstance(one, str) for one in self.target)
        return list(self.target) if are_names else []


def as_dataset(rows: object) -> Dataset:
    """Rows of any kind as a `Dataset`, unless they are one already."""
    return rows if isinstance(rows, Dataset) else Dataset(rows)


def dataset_of(data: RowsLike | Dataset | None, target: TargetLike | None = None) -> Dataset | None:
    """The arguments `data` and `target` as one `Dataset`, or None if no rows were given."""
    if data is None and target is not None:
        raise UsageError("a target needs data: give its rows with --data (data= in Python).")
    return data if data is None or isinstance(data, Dataset) else Dataset(data, target)
