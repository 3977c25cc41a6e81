"""Print for people: results on standard output, notes and progress on standard error.

Names and labels come from untrusted files, so all text passes through `printable` and none is markup.
"""

import io
import os
import re
import sys
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import ExitStack, contextmanager
from functools import cache
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from treedump.data.export import Table, columns_of
from treedump.progress import Display
from treedump.schema import Floats
from treedump.text import number_text

if TYPE_CHECKING:
    from rich.progress import Progress

GAP = 2
"""The cells between two columns."""
NARROWEST_TEXT = 14
"""A column of text is folded to make room for others, but to no less than this."""

_DIGITS = 4
"""The significant digits of a number in a table: one more than in a sentence, to tell close ranks apart."""
_PIPE_WIDTH = 160
_PATIENCE_SECONDS = 0.5
_PADDING = re.compile("(?<! ) +$", re.MULTILINE)
# Control characters, line separators, overrides of the writing direction, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit with 1, which is a verdict here.


def console(*, stderr: bool = False) -> Console:
    """A console that reads no markup. Give it only `plain` or `printable` text."""
    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    return _Console(
        stderr=stderr,
        width=None if stream.isatty() or os.environ.get("COLUMNS") else _PIPE_WIDTH,
        color_system=None if os.environ.get("NO_COLOR") else "auto",
        markup=False,
        emoji=False,
        highlight=False,
    )


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def plain(text: object, style: str = "") -> Text:
    """Untrusted text, made safe to print."""
    return Text(printable(str(text)), style)


def _print(out: Console, content: RenderableType, *, wrap: bool = True) -> None:
    """Print without the spaces that Rich pads lines with, which wrap badly wherever they are pasted."""
    with out.capture() as captured:
        out.print(content, soft_wrap=not wrap)
    out.file.write(_PADDING.sub("", captured.get()))
    out.file.flush()  # Notes on standard error must come after it.


def say(text: str = "", style: str = "", *, wrap: bool = True) -> None:
    """Print a line of the result, wrapped at the terminal's width unless it is one to copy or to `grep`."""
    _print(console(), plain(text, style), wrap=wrap)


def print_lines(lines: Iterable[str]) -> None:
    """Print lines of the result as they come, however many and however long."""
    stream = console().file
    stream.writelines(printable(line) + "\n" for line in lines)


def print_facts(facts: Mapping[str, str]) -> None:
    """Print names and their values, one to a line."""
    grid = RichTable.grid(padding=(0, GAP))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in facts.items():
        grid.add_row(plain(name.replace("_", " ")), plain(value))
    _print(console(), grid)


def note(text: str, kind: str = "note") -> None:
    """Tell the user something that is not part of the result."""
    label = Text.assemble((f"{kind}: ", "bold red" if kind == "error" else "yellow"))
    console(stderr=True).print(label + Text("\n").join(map(plain, text.split("\n"))), soft_wrap=True)


def notes(texts: Iterable[str]) -> None:
    """Print a `note` for each text."""
    for text in texts:
        note(text)


def figure(text: str) -> Text:
    """A right-aligned cell for a number that is already formatted."""
    return Text(text, justify="right")


def figures(values: Floats) -> list[Text]:
    """Cells for a column of numbers, with their points in line. One that would round to 0 keeps digits."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    decimals = 0
    if (sizes % 1).any():
        # Four digits of the largest, and up to two more so that the smallest has two.
        for_largest, for_smallest = -np.floor(np.log10([sizes.max(), sizes.min()])).astype(int) + (3, 1)
        decimals = max(for_largest, min(for_smallest, for_largest + 2), 0)
    is_plain = (values == 0) | (
        (np.abs(values) >= 10.0**-decimals) & (np.abs(values) < 1e12) & (decimals < 8)
    )
    return [
        figure(f"{value + 0:,.{min(decimals, 7)}f}" if fits else number_text(value, _DIGITS))
        for value, fits in zip(values.tolist(), is_plain, strict=True)
    ]


def _cells(values: NDArray[Any]) -> list[Text]:
    return figures(values) if values.dtype.kind == "f" else list(map(_cell, values.tolist()))


def _cell(value: object) -> Text:
    if isinstance(value, Text):
        return value
    if isinstance(value, Real) and not isinstance(value, bool):
        return figure(f"{value:,}" if isinstance(value, Integral) else number_text(float(value), _DIGITS))
    return plain("" if value is None else value)


def column_width(name: str, cells: Sequence[Text]) -> int:
    """The terminal cells that a column needs for its name and its widest entry."""
    return max([cell_len(printable(name)), *(cell.cell_len for cell in cells)])


def print_table(table: Table, rigid: Collection[str] = ()) -> None:
    """Print every column, in several blocks if need be. Text folds; numbers and `rigid` columns never do."""
    out = console()
    columns = {name: _cells(values) for name, values in columns_of(table).items()}
    numeric = {name for name, cells in columns.items() if any(cell.justify == "right" for cell in cells)}
    least = {
        name: max(
            min(column_width(name, cells), NARROWEST_TEXT),
            column_width("", cells) if name in {*numeric, *rigid} else 0,
        )
        for name, cells in columns.items()
    }
    for position, names in enumerate(_blocks(least, out.width)):
        block = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for name in names:
            # Rich narrows the widest columns first, so only wide ones that may not fold need a fixed width.
            width = least[name] if least[name] > NARROWEST_TEXT else None
            block.add_column(
                plain(name), justify="right" if name in numeric else "left", width=width, overflow="fold"
            )
        for row in zip(*(columns[name] for name in names), strict=True):
            block.add_row(*row)
        if position:
            out.print()
        _print(out, block)


def _blocks(least: dict[str, int], room: int) -> list[list[str]]:
    """Share the columns among blocks that fit. The first column names the rows, so each block repeats it."""
    names = list(least)
    blocks = [names[:2]]
    for name in names[2:]:
        if sum(least[one] + GAP for one in blocks[-1]) + least[name] > room:
            blocks.append(names[:1])
        blocks[-1].append(name)
    return blocks


@contextmanager
def progress_bars() -> Iterator[Display | None]:
    """A display for `treedump.progress`. A bar appears only on a terminal, once work has taken a while."""
    stack = ExitStack()

    @cache
    def bars() -> "Progress":
        from rich.progress import Progress

        return stack.enter_context(
            Progress(console=console(stderr=True), transient=True, redirect_stdout=False)
        )

    def display(items: Iterable[Any], description: str, total: int | None) -> Iterator[Any]:
        total = len(items) if total is None and isinstance(items, Sized) else total
        due, task = time.monotonic() + _PATIENCE_SECONDS, None
        for done, item in enumerate(items):
            if task is None and time.monotonic() > due:
                task = bars().add_task(printable(description), total=total)
                bars().start()
            if task is not None:
                bars().update(task, completed=done)
            yield item
        if task is not None:
            bars().remove_task(task)
            if not bars().tasks:
                bars().stop()

    with stack:
        yield display if sys.stderr.isatty() else None
