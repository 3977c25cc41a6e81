"""What is known of a frame beyond its cells. It travels in `DataFrame.attrs`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from treedump.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

_KEY = "treedump"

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
    target: str | None = None
    """The column that is not a feature, when the others are matched by position."""
    index: tuple[str, ...] = ()
    """The columns that were a frame's index. They are not matched by position either."""


class CellError(DataError):
    """A fault in one cell. `located` can say its place better."""

    def __init__(self, row: int, column: str, fault: str) -> None:
        super().__init__(row, column, fault)
        self.row, self.column, self.fault = row, column, fault

    def __str__(self) -> str:
        return f"row {self.row + 1:,}, column {self.column!r}: {self.fault}"


def origin_of(frame: pd.DataFrame) -> Origin:
    origin = frame.attrs.get(_KEY)
    return origin if isinstance(origin, Origin) else Origin()


def with_origin(frame: pd.DataFrame, **facts: Any) -> pd.DataFrame:
    marked = frame.copy(deep=False)
    marked.attrs = {_KEY: replace(origin_of(frame), **facts)}
    return marked


@contextmanager
def located(frame: pd.DataFrame) -> Iterator[None]:
    """Have errors about the frame name its file, and count rows from the file's first."""
    origin = origin_of(frame)
    try:
        yield
    except DataError as error:
        if isinstance(error, CellError):
            error = CellError(origin.rows_before + error.row, error.column, error.fault)
        raise DataError(f"{origin.file}: {error}" if origin.file else str(error)) from None
