"""A titled table with lines of text, which the terminal, a page and a notebook each lay out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from treedump.report.terminal import figure, print_table, say


@dataclass(frozen=True)
class Section:
    """A table by column, with `lines` to stand under it."""

    title: str
    columns: dict[str, list[Any]] = field(default_factory=dict)
    lines: Sequence[str] = ()
    numeric: Sequence[str] = ()
    """The columns that hold numbers in words, each perhaps followed by its interval in brackets."""


def print_sections(sections: Iterable[Section]) -> None:
    """Print each section to the terminal, after an empty line."""
    for section in sections:
        say()
        say(section.title, "bold")
        if section.columns:
            aligned = {name: list(map(figure, section.columns[name])) for name in section.numeric}
            print_table(section.columns | aligned)
        for line in section.lines:
            say(line)
