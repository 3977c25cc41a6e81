"""A reservoir sample: each row draws a random key as it streams past, and the lowest keys stay."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from treedump.engine.rows import Rows
from treedump.schema import Floats, Ints

_SLACK = 1.25
"""Rows are dropped only once this many times the sample is held, so that not every batch is sorted."""


@dataclass(frozen=True, eq=False)
class Reservoir:
    """The rows that are kept, in their order, out of `n_offered`."""

    n_offered: int
    keys: Floats
    positions: Ints
    parts: tuple[Any, ...]
    """Arrays, `Rows` or DataFrames, each with an entry for every row that is kept."""

    @staticmethod
    def of(keys: Floats, *parts: Any) -> Reservoir:
        """A whole batch, with a random key for each row."""
        return Reservoir(len(keys), keys, np.arange(len(keys)), parts)

    def lowest(self, size: int | None) -> Reservoir:
        """The `size` rows with the lowest keys; None keeps all."""
        if size is None or len(self.keys) <= size:
            return self
        return self.take(np.sort(np.argpartition(self.keys, size)[:size]))

    def take(self, chosen: Ints) -> Reservoir:
        """The rows at these positions among those that are kept."""
        parts = tuple(getattr(part, "iloc", part)[chosen] for part in self.parts)
        return Reservoir(self.n_offered, self.keys[chosen], self.positions[chosen], parts)


def merged(batches: Iterable[Reservoir], size: int | None) -> Reservoir:
    """One sample of at most `size` rows, from consecutive batches, of which few are held at once."""
    held: list[Reservoir] = []
    n_offered, highest_key = 0, np.inf
    for batch in batches:
        if highest_key < np.inf:
            batch = batch.take(np.flatnonzero(batch.keys < highest_key))
        held.append(replace(batch, positions=batch.positions + n_offered))
        n_offered += batch.n_offered
        if size is not None and sum(len(one.keys) for one in held) > _SLACK * size:
            held = [_joined(held).lowest(size)]
            highest_key = held[0].keys.max()
    return _joined(held).lowest(size)


def _joined(held: list[Reservoir]) -> Reservoir:
    columns = zip(*((one.keys, one.positions, *one.parts) for one in held), strict=True)
    keys, positions, *parts = map(_concatenate, columns)
    return Reservoir(sum(one.n_offered for one in held), keys, positions, tuple(parts))


def _concatenate(pieces: Sequence[Any]) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    if isinstance(pieces[0], Rows):
        return Rows.joined(pieces)
    return pd.concat(pieces) if isinstance(pieces[0], pd.DataFrame) else np.concatenate(pieces)
