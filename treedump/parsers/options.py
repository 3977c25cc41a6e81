"""What a caller can tell a parser."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from treedump.model import Fold


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `load` that a format's own parser acts on."""

    trees: Literal["default", "all"] = "default"
    objective: str | None = None
    base_score: float | Sequence[float] | None = None
    num_class: int | None = None
    feature_names: Sequence[str] | None = None
    pick: str | int | None = None
    folds: list[Fold] | None = None
    """If given, a file of cross-validation folds is no error: all are put here, and the first is read."""
