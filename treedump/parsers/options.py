"""The options of `load`, as they are handed to each parser."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from treedump.model import Fold


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `load`, which documents them."""

    trees: Literal["default", "all"] = "default"
    objective: str | None = None
    base_score: float | Sequence[float] | None = None
    num_class: int | None = None
    feature_names: Sequence[str] | None = None
    category_columns: Sequence[str] | None = None
    levels: Mapping[str, Sequence[str]] | None = None
    pick: str | int | None = None
    folds: list[Fold] | None = None
    """`load_folds` gives a list here, to collect every model of a file of cross-validation folds."""
