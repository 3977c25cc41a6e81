"""Send a command's result where the user asked: to the terminal, a pipe or a file."""

import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray
from typer import Option

from treedump import progress
from treedump.cli.options import OUTPUT
from treedump.data.export import WRITERS, Columns, Table, columns_of, count_rows, write_document
from treedump.errors import UsageError
from treedump.files import replacing
from treedump.report.caption import Caption, first_of
from treedump.report.terminal import print_table, printable

_PREVIEW_ROWS = 100


@dataclass(frozen=True)
class Output:
    """The options that say where a result goes, and in what form."""

    format: Annotated[
        Literal["table", "csv", "json"] | None,
        Option(
            "--format",
            help="How to print the result. JSON is a list of rows; "
            "for show, bounds, convert, diff and audit, a document.",
            show_default="table",
            rich_help_panel=OUTPUT,
        ),
    ] = None
    file: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            writable=True,
            help="Write it to a .csv, .json or .parquet file instead.",
            rich_help_panel=OUTPUT,
        ),
    ] = None

    def __post_init__(self) -> None:
        if self.file is not None and self.kind not in WRITERS:
            raise UsageError(f"{self.file}: the name of an output file must end in .csv, .json or .parquet.")
        if self.format not in (None, self.kind):
            raise UsageError(f"{self.file}: its extension and --format {self.format} disagree.")

    @property
    def kind(self) -> str:
        """One of table, csv, json and parquet."""
        extension = "" if self.file is None else self.file.suffix.lower().removeprefix(".")
        return extension if extension in WRITERS else self.format or "table"

    @property
    def streamed_kind(self) -> str:
        """The kind that `stream` gives: a pipe gets CSV unless told otherwise."""
        return "csv" if self.kind == "table" and not (self.format or sys.stdout.isatty()) else self.kind

    def emit(
        self,
        table: Table,
        caption: Caption | None = None,
        *,
        show: Callable[[], None] | None = None,
        document: object = None,
    ) -> None:
        """Give a result. If a table will not do, `show` prints it for people and `document` is its JSON."""
        if self.kind == "json" and document is not None:
            self._write(lambda sink: write_document(document, sink))
        elif self.kind != "table":
            self.stream([table])
        else:
            with (caption or Caption()).around():
                (show or partial(print_table, table))()

    def stream(self, batches: Iterable[Table], caption: Caption | None = None) -> None:
        """Give a result of any length, a batch at a time."""
        kind, columns = self.streamed_kind, map(columns_of, batches)
        is_on_screen = self.file is None and sys.stdout.isatty()
        # A progress bar would be drawn over the rows.
        with progress.displayed(None) if is_on_screen else nullcontext():
            if kind == "table":
                _preview(columns, caption or Caption())
            else:
                safe = map(_for_terminal, columns) if is_on_screen else columns
                self._write(lambda sink: WRITERS[kind](safe, sink))

    def _write(self, write: Callable[[BinaryIO], None]) -> None:
        if self.file is None:
            sys.stdout.flush()
            write(sys.stdout.buffer)
            return
        with replacing(self.file) as draft, draft.open("wb") as sink:
            write(sink)


def _for_terminal(batch: Columns) -> Columns:
    return columns_of(
        {
            printable(name): [printable(one) if isinstance(one, str) else one for one in values.tolist()]
            for name, values in batch.items()
        }
    )


def _preview(batches: Iterable[Columns], caption: Caption) -> None:
    head: dict[str, list[NDArray[Any]]] = {}
    n_rows = 0
    for batch in batches:
        for name, values in batch.items():
            head.setdefault(name, []).append(values[: _PREVIEW_ROWS - n_rows])
        if (n_rows := n_rows + count_rows(batch)) > _PREVIEW_ROWS:
            break
    cut = first_of(_PREVIEW_ROWS, None, "lines", "--format csv or -o FILE gives all.")
    with replace(
        caption, legend=[*caption.legend, cut] if n_rows > _PREVIEW_ROWS else caption.legend
    ).around():
        print_table({name: np.concatenate(parts) for name, parts in head.items()})
