"""Rows that try every part of a model: they reach each leaf, and sit on both sides of each threshold."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from treedump.engine.rows import Rows, with_derived
from treedump.model import Model
from treedump.schema import Flags, Floats, Ints
from treedump.schema.thresholds import widen
from treedump.space.axes import EXTREME, STANDS_FOR_INFINITY, Axis
from treedump.space.boxes import NodeBoxes
from treedump.space.grid import Grid, grid_of

if TYPE_CHECKING:
    import pandas as pd

_LEAVES_AT_ONCE = 1024
_MOST_CELLS_TRIED = 20_000
"""Of one feature: more than it has labels, in any model that people bring."""


@dataclass(frozen=True, eq=False)
class Probes:
    rows: pd.DataFrame
    """The input features that the model reads, as a caller gives them."""
    encoded: Rows
    """The same rows, as the splits see them."""
    n_leaves: int
    """That some input may reach."""
    n_reached: int
    """Fewer only where trees read derived features, towards which no row can be steered."""


def probes_of(model: Model) -> Probes:
    grid, random = grid_of(model), np.random.default_rng(0)
    boxes, trees = NodeBoxes(grid), model.trees
    # A sum or a product of numbers near the limit of float32 overflows, and says nothing of the model.
    stay_tame = bool(model.features.derived) or trees.linear is not None

    def steered(nodes: Ints) -> Ints:
        cells = grid.random_rows(random, len(nodes))
        boxes.steer(cells, nodes, stay_tame=stay_tame)
        return cells

    splits = _first_of_each_test(model, boxes)
    at_splits = steered(splits)
    batches = [at_splits, at_splits, _with_each_cell(grid, random, stay_tame)]
    batches.append(_with_missing(grid, at_splits, boxes.slots[splits]))
    is_open = boxes.is_reachable & (trees.left < 0)
    n_leaves, is_untried = int(is_open.sum()), is_open.copy()
    for cells in batches[2:]:
        is_open[_leaves_of(grid, cells)] = False
    # A row reaches a leaf of every tree, so most leaves need no row of their own.
    while len(waiting := np.flatnonzero(is_open & is_untried)):
        leaves = random.permutation(waiting)[:_LEAVES_AT_ONCE]
        batches.append(steered(leaves))
        is_untried[leaves] = is_open[_leaves_of(grid, batches[-1])] = False

    cells = np.concatenate(batches)
    edges = widen(trees.threshold[splits]) if trees.precision == "float32" else trees.threshold[splits]
    edges, edge_slots = np.append(edges, np.nextafter(edges, np.inf)), np.tile(boxes.slots[splits], 2)
    return _as_rows(grid, cells, edges, edge_slots, n_leaves, n_leaves - int(is_open.sum()))


def _as_rows(grid: Grid, cells: Ints, edges: Floats, edge_slots: Ints, *leaf_counts: int) -> Probes:
    """An input from each cell, but that each of the first rows has its edge in its slot."""
    import pandas as pd

    features = grid.models[0].features
    encoded, columns = grid.rows(cells), {}
    is_refused = np.zeros(len(cells), dtype=bool)
    for slot, (feature, axis) in enumerate(zip(encoded.features.tolist(), grid.axes, strict=False)):
        given, reading = axis.example()[cells[:, slot]], axis.readings[0]
        if axis.cuts is not None:
            own = np.flatnonzero((edge_slots == slot) & (abs(edges) < STANDS_FOR_INFINITY))
            given[own] = edges[own]
            encoded.values[:, slot] = reading.read(given)
        is_refused |= _is_in(given, reading.domain.refused)
        values = given if axis.labels is None else _labels_of(axis)[cells[:, slot]]
        columns[features.name(feature)] = pd.Series(values, dtype=values.dtype)
    encoded = with_derived(encoded, features)
    for feature in features.refused.keys() & range(features.count, features.total):
        is_refused |= _is_in(encoded.column(feature), features.refused[feature])
    # A table needs a column, even for a model that reads none.
    rows = pd.DataFrame(columns or {features.name(0): pd.Series(np.zeros(len(cells)))})
    return Probes(rows[~is_refused], encoded[~is_refused], *leaf_counts)


def _is_in(values: Floats, ranges: Iterable[tuple[float, float]]) -> Flags:
    is_in = np.zeros(len(values), dtype=bool)
    for low, high in ranges:
        is_in |= (values >= low) & (values <= high)
    return is_in


def _first_of_each_test(model: Model, boxes: NodeBoxes) -> Ints:
    """For each feature, threshold and missing side, the shallowest split that has them. Every set counts."""
    trees = model.trees
    splits = trees.splits[boxes.is_reachable[trees.splits]]
    splits = splits[np.argsort(trees.depth[splits], kind="stable")]
    tests: NDArray[np.complex128] = (2 * trees.feature[splits] + trees.missing_left[splits]).astype(complex)
    tests.imag = trees.threshold[splits]
    return splits[np.unique(tests, return_index=True)[1]]


def _with_each_cell(grid: Grid, random: np.random.Generator, stay_tame: bool) -> Ints:
    """Random rows, in which every label, an unknown one, the blank and each marker come up."""
    cells = grid.random_rows(
        random, max(_LEAVES_AT_ONCE, min(grid.n_cells.max(initial=0), _MOST_CELLS_TRIED))
    )
    for slot, axis in enumerate(grid.axes):
        is_tried: Flags = (axis.oddness < EXTREME) | (not stay_tame)
        tried = np.flatnonzero(is_tried)[::-1][: len(cells)]
        cells[random.permutation(len(cells))[: len(tried)], slot] = tried
    return cells


def _with_missing(grid: Grid, cells: Ints, slots: Ints) -> Ints:
    """Each row with a missing value in its slot, for the slots that can have one."""
    missing = np.array(
        [np.flatnonzero(np.isnan(axis.seen())).max(initial=-1) for axis in grid.axes], dtype=int
    )
    can = missing[slots] >= 0
    changed = cells[can]
    changed[np.arange(len(changed)), slots[can]] = missing[slots[can]]
    return changed


def _leaves_of(grid: Grid, cells: Ints) -> Ints:
    (model,) = grid.models
    blocks = np.array_split(cells, 1 + len(cells) * len(model.trees) // 2**24)
    found = (model.predictor.leaves(with_derived(grid.rows(block), model.features)) for block in blocks)
    return np.concatenate([np.flatnonzero(np.bincount(leaves.ravel())) for leaves in found])


def _labels_of(axis: Axis) -> NDArray[Any]:
    """Numbers; or text, as objects, with None for the blank."""
    labels = axis.labels or []
    if not any(isinstance(label, str) for label in labels):
        return np.array(labels, dtype=np.float64)
    return np.array([str(label) if label == label else None for label in labels], dtype=object)
