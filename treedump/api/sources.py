"""Turn what a caller gives as a model, or as several, into `Model`s."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeAlias, cast

from treedump.aliases import ArrayOrTable, ModelSource
from treedump.errors import UsageError

if TYPE_CHECKING:
    from treedump.model import Fold, Model

Positions: TypeAlias = Sequence[int] | ArrayOrTable
FoldRows: TypeAlias = Iterable[tuple[Positions, Positions]]
"""For each fold, the positions of its training rows and of its test rows, as `KFold.split` gives them."""


def model_of(source: ModelSource) -> Model:
    """`load`, which is imported only now, since it brings NumPy with it."""
    from treedump.parsers.load import load

    return load(source)


def folds_of(given: ModelSource | Iterable[ModelSource], rows: FoldRows | None) -> list[Fold]:
    """Every model in one source or in a list of them, each with its own `rows` if those are given."""
    from treedump.parsers.load import load_folds

    # Paths, open files and live forests are iterable too, and each is one model.
    is_one = isinstance(given, str | bytes | bytearray | memoryview | dict) or hasattr(given, "read")
    is_several = isinstance(given, Iterable) and not is_one and not hasattr(given, "fit")
    sources = cast("Iterable[ModelSource]", given if is_several else [given])
    if not (folds := [fold for source in sources for fold in load_folds(source)]):
        raise UsageError("the list of models is empty. Give at least one.")
    if rows is None:
        return folds
    from treedump.metrics.importance.folds import with_rows

    return with_rows(folds, cast("Iterable[tuple[Sequence[int], Sequence[int]]]", rows))
