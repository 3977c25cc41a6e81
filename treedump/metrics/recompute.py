"""Covers and gains for files that have none, from the rows that a user gives."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from treedump.data.batches import map_batches
from treedump.engine.rows import Rows
from treedump.errors import DataError
from treedump.metrics.value_changes import value_gains
from treedump.model import Model
from treedump.progress import track
from treedump.schema import Floats, Ints, Trees

_PAIRS_AT_ONCE = 2**22


def with_statistics(model: Model, data: Any) -> Model:
    """The model with covers and gains. Those that its file holds are kept, and the others marked.

    A recomputed gain is the squared error that a split removes from its children's cover-weighted mean
    values. That is the stored gain only for squared error with no regularisation, so it has its own unit.
    """
    model = with_covers(model, data)
    trees, training = model.trees, model.training
    if trees.gain is not None:
        return model
    assert trees.cover is not None
    marked = replace(
        training,
        gain_unit=f"recomputed squared error over {training.cover_unit}",
        recomputed=training.recomputed | {"gain"},
    )
    return replace(model, trees=replace(trees, gain=value_gains(model, trees.cover)), training=marked)


def with_covers(model: Model, data: Any) -> Model:
    """The model with covers: its own, or else the number of rows of `data` that reach each node."""
    trees, training = model.trees, model.training
    if trees.cover is not None:
        return model
    model.require("leaf")
    cover = summed_up(trees, sum(map_batches(partial(_count_leaves, model), data), np.zeros(trees.n_nodes)))
    if not cover[0]:
        raise DataError(f"{model.provenance.source}: there are no rows to recompute its covers from.")
    marked = replace(training, cover_unit="rows", recomputed=training.recomputed | {"cover"})
    return replace(model, trees=replace(trees, cover=cover), training=marked)


def routed(model: Model, rows: Rows) -> Iterator[tuple[slice, Ints]]:
    """A stretch of the rows, and their leaves in each tree, a few million at a time.

    Stretches start at multiples of 8, so that they line up with arrays of bits.
    """
    size = 8 * max(_PAIRS_AT_ONCE // len(model.trees) // 8, 1)
    starts = range(0, len(rows), size)
    for start in track(starts, "Routing rows", len(starts)):
        stretch = slice(start, min(start + size, len(rows)))
        yield stretch, model.predictor.leaves(rows[stretch])


def summed_up(trees: Trees, amounts: Floats) -> Floats:
    """Give each split the total of the leaves under it, in place."""
    for splits in reversed(trees.levels):
        amounts[splits] = amounts[trees.left[splits]] + amounts[trees.left[splits] + 1]
    return amounts


def _count_leaves(model: Model, batch: Any) -> Floats:
    counts = np.zeros(model.trees.n_nodes)
    for _, leaves in routed(model, model.read_rows(batch)):
        counts += np.bincount(leaves.ravel(), minlength=len(counts))
    return counts
