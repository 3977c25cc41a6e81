"""What stands above and below a result in the terminal: which model it is of, and how to read it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from treedump.model import Model
from treedump.report.terminal import say
from treedump.schema.describe import maker_text
from treedump.text import counted, listed


@dataclass(frozen=True)
class Caption:
    """A heading for each of the `models`, and the sentences of a `legend`."""

    models: Sequence[Model] = ()
    legend: Sequence[str] = ()

    @contextmanager
    def around(self) -> Iterator[None]:
        """Print the headings before the block, and the legend after it."""
        for heading in _headings(self.models):
            say(heading, "bold")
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


def _headings(models: Sequence[Model]) -> list[str]:
    """A line for each model, or one for all if they are of one kind and size, as folds often are."""
    sources, kinds = [model.provenance.source for model in models], list(map(_kind_text, models))
    if len(models) > 2 and len(set(kinds)) == 1:
        files = list(dict.fromkeys(source.rpartition(", fold ")[0] or source for source in sources))
        return [f"{listed(files, most=5)}: {len(models):,} models, each {kinds[0]}"]
    return [f"{source}: {kind}" for source, kind in zip(sources, kinds, strict=True)]


def _kind_text(model: Model) -> str:
    best, n_rounds = model.training.best_round, model.training.rounds_in_file or 0
    is_cut = model.trees.round.max() == best and n_rounds - 1 != best
    left_out = ", up to the best round" if is_cut else ""
    return f"{maker_text(model.provenance)}, {counted(len(model.trees), 'tree')}{left_out}"
