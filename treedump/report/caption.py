"""What stands above and below a result in the terminal: which model it is of, and how to read it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from treedump.model import Model
from treedump.report.terminal import say
from treedump.schema.describe import maker_text
from treedump.text import counted


@dataclass(frozen=True)
class Caption:
    """A heading for each of the `models`, and the sentences of a `legend`."""

    models: Sequence[Model] = ()
    legend: Sequence[str] = ()

    @contextmanager
    def around(self) -> Iterator[None]:
        """Print the headings before the block, and the legend after it."""
        for model in self.models:
            say(_heading(model), "bold")
        if self.models:
            say()
        yield
        print_legend(self.legend)


def print_legend(sentences: Sequence[str]) -> None:
    """Print an empty line and the sentences, if there are any."""
    for line in ("", *sentences) if sentences else ():
        say(line)


def first_of(n_shown: int, n_all: int | None, noun: str, remedy: str = "--top K gives more.") -> str:
    """The sentence under a table that was cut short. `n_all` is None if the rest were not counted."""
    whole = "" if n_all is None else f" of the {n_all:,}"
    return f"These are the first {n_shown:,}{whole} {noun}. {remedy}"


def _heading(model: Model) -> str:
    origin = model.provenance
    best, n_rounds = model.training.best_round, model.training.rounds_in_file or 0
    is_cut = model.trees.round.max() == best and n_rounds - 1 != best
    left_out = ", up to the best round" if is_cut else ""
    return f"{origin.source}: {maker_text(origin)}, {counted(len(model.trees), 'tree')}{left_out}"
