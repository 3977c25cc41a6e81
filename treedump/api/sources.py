"""Turn what a caller gives as a model, or as several, into `Model`s."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Set, ValuesView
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


def _is_several(given: object) -> bool:
    """Only plain containers hold several models. A forest or a Booster is iterable too, tree by tree."""
    if isinstance(given, str | bytes | bytearray | memoryview) or hasattr(given, "read"):
        return False
    return isinstance(given, Sequence | Set | ValuesView | Iterator) or hasattr(given, "__array__")


def folds_of(given: ModelSource | Iterable[ModelSource], rows: FoldRows | None) -> list[Fold]:
    """Every model in one source or in a list of them, each with its own `rows` if those are given."""
    from treedump.parsers.load import load_folds

    sources = cast("Iterable[ModelSource]", given if _is_several(given) else [given])
    if not (folds := [fold for source in sources for fold in load_folds(source)]):
        raise UsageError("the list of models is empty. Give at least one.")
    if rows is None:
        return folds
    from treedump.metrics.importance.folds import with_rows

    return with_rows(folds, cast("Iterable[tuple[Sequence[int], Sequence[int]]]", rows))
