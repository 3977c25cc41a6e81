"""Supply the node statistics that a metric needs, or say why it cannot have them."""

import os
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any, TypeAlias

from treedump.errors import NotRecordedError, UsageError
from treedump.model import Model

ModelSource: TypeAlias = Model | str | os.PathLike[str]
"""A model, or the path of its file. Anything else that `load` takes works too."""

STATISTICS = ("gain", "cover")
RECOMPUTE = "Give rows with --data (data= in Python) to recompute them."


def absent_statistics(model: Model, needs: Iterable[str]) -> list[str]:
    return [name for name in STATISTICS if name in needs and getattr(model.trees, name) is None]


def supplied(model: Model, needs: Sequence[str], data: Any, purpose: str) -> Model:
    """The model with the statistics in `needs`, recomputed from `data` if its file has none."""
    if not (absent := absent_statistics(model, needs)):
        return model
    if data is None:
        lacking = listed([f"{name}s" for name in absent], "or")
        raise NotRecordedError(
            f"{model.provenance.source}: there are no {lacking} in the file for {purpose}. {RECOMPUTE}"
        )
    from treedump.metrics.recompute import with_statistics

    return with_statistics(model, data)


def recomputed_notes(model: Model, needs: Iterable[str]) -> list[str]:
    """A line that marks a result as standing on recomputed statistics, if it does."""
    names = [name for name in STATISTICS if name in needs and name in model.training.recomputed]
    if not names:
        return []
    caveat = " Such gains cannot be compared with stored ones." if "gain" in names else ""
    plural = listed([f"{name}s" for name in names])
    return [f"{model.provenance.source}: its {plural} are recomputed from the given rows.{caveat}"]


def listed(words: Sequence[str], last: str = "and") -> str:
    """a, b and c."""
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def check_choice(what: str, given: object, choices: Sequence[str]) -> None:
    if not isinstance(given, str) or given not in choices:
        raise UsageError(
            f"{given!r} is not {what}.{suggestion(given, choices)} Choose from {listed(choices)}."
        )


def suggestion(given: object, choices: Sequence[str]) -> str:
    return "".join(f" Did you mean {close!r}?" for close in get_close_matches(str(given), choices, n=1))


def model_notes(*models: Model) -> list[str]:
    """What a reader of any result from these models should know."""
    return [f"{model.provenance.source}: {text}" for model in models for text in model.provenance.notes]
