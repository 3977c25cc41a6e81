"""What is known of rows beyond their cells: their file, and how its text is to be read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from treedump.errors import DataError

if TYPE_CHECKING:
    from treedump.schema import Ints

DecimalMark = Literal[".", ",", "plain"] | None
"""With "plain", nothing proves a mark or suggests commas: 1.234 is read as usual, and 1,234 is in doubt."""


@dataclass(frozen=True)
class Origin:
    file: str | None = None
    rows_before: int = 0
    """The file's rows that came in earlier batches."""
    is_typed_by_hand: bool = False
    """Text may stand for anything, as in a CSV file or a spreadsheet: "NA" is missing, spaces are stray."""
    decimal: DecimalMark = "."
    """None if the file does not show which mark it uses."""
    index: tuple[str, ...] = ()
    """The columns that were a frame's index. Like the target, they are never matched by position."""
    partition_keys: tuple[str, ...] = ()
    """The columns that a partitioned folder keeps in its paths, as text."""


class CellError(DataError):
    """A fault in one cell. `located` can say its place better."""

    def __init__(self, row: int, column: str, fault: str) -> None:
        super().__init__(row, column, fault)
        self.row, self.column, self.fault = row, column, fault

    def __str__(self) -> str:
        return f"row {self.row + 1:,}, column {self.column!r}: {self.fault}"


def joined_origin(origins: Sequence[Origin], path: object) -> Origin:
    """The origin of all these batches together, which come from `path` if that is not None."""
    marks = {origin.decimal for origin in origins}
    if "plain" in marks:
        marks.discard(".")
    file = None if path is None else str(path)
    return replace(origins[0], file=file, decimal=marks.pop() if len(marks) == 1 else None)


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
