"""What is known of rows beyond their cells: their file, and how its text is to be read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from treedump.errors import DataError
from treedump.text import row_text

if TYPE_CHECKING:
    from treedump.schema import Ints

DecimalMark = Literal[".", ",", "plain"] | None
"""None if the mark is not known. "plain" is a point by custom, with no proof: then 1,234 is in doubt."""


@dataclass(frozen=True)
class Origin:
    """Where a batch of rows came from, as far as that changes how it is read or how an error names it."""

    file: str | None = None
    rows_before: int = 0
    """The file's rows that came in earlier batches."""
    text_columns: frozenset[str] = frozenset()
    """Columns that have lost their types, as in a CSV file or a sheet: "NA" is missing, spaces are stray."""
    category_columns: frozenset[str] = frozenset()
    """Columns that had a category type before they were saved."""
    decimals: Mapping[str, DecimalMark] = field(default_factory=dict)
    usual_decimal: DecimalMark = "plain"
    """The decimal mark of the columns whose cells prove none of their own."""
    is_arrow: bool = False
    """The rows were a table of Arrow or Polars, whose types scikit-learn does not treat as NumPy's."""
    is_dask: bool = False
    """The rows came through Dask, which makes pandas' NA of every blank in text."""
    index: tuple[str, ...] = ()
    """An index, a column with no name, or a folder's partition key: never matched by position."""
    has_header: bool = True
    has_order: bool = True
    """False for dicts, whose columns can only be meant by name."""

    def decimal(self, column: str) -> DecimalMark:
        """The decimal mark with which a column's text is read."""
        return self.decimals.get(column, self.usual_decimal)


class CellError(DataError):
    """A fault in one cell, whose `row` counts from the start of its batch until `located` corrects it."""

    def __init__(self, row: int, column: str, fault: str) -> None:
        super().__init__(row, column, fault)
        self.row, self.column, self.fault = row, column, fault
        self.cited = ""

    def cite(self, name: str) -> None:
        """Start the message with the name of what is at fault."""
        self.cited = f"{name}: {self.cited}"

    def __str__(self) -> str:
        return f"{self.cited}{row_text(self.row)}, column {self.column!r}: {self.fault}"


def joined_origin(origins: Sequence[Origin], file: str | None) -> Origin:
    """The origin of all these batches together. Files may differ in their decimal marks."""
    text_columns = frozenset().union(*(one.text_columns for one in origins))
    decimals: dict[str, DecimalMark] = {}
    for column in text_columns:
        marks = {origin.decimal(column) for origin in origins}
        decimals[column] = marks.pop() if len(marks) == 1 else "plain" if marks == {"plain", "."} else None
    return replace(origins[0], file=file, text_columns=text_columns, decimals=decimals)


@contextmanager
def located(origin: Origin, positions: Ints | None = None) -> Iterator[None]:
    """Have errors name the file, and count rows from its first. A sample gives its rows' `positions`."""
    try:
        yield
    except DataError as error:
        if isinstance(error, CellError):
            row = error.row if positions is None else int(positions[error.row])
            error = CellError(origin.rows_before + row, error.column, error.fault)
        raise (DataError(f"{origin.file}: {error}") if origin.file else error) from None
