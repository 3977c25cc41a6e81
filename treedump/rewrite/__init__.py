"""Rewrites of a model that keep every score."""

from dataclasses import replace
from typing import Any

from treedump.model import Model
from treedump.schema import Trees


def with_trees(model: Model, trees: Trees, **changes: Any) -> Model:
    """The model with other trees. It has no members, since theirs would no longer be a part of these."""
    return replace(model, trees=trees, members=(), **changes)
