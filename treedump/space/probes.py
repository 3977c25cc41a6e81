"""Rows that try every part of a model: they reach each leaf, and sit on both sides of each threshold."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from treedump.engine.rows import Rows, with_derived
from treedump.model import Model
from treedump.schema import Flags, Floats, Ints, Trees
from treedump.schema.features import in_ranges
from treedump.schema.thresholds import widen
from treedump.space.axes import EXTREME, Axis
from treedump.space.boxes import NodeBoxes
from treedump.space.grid import Grid, grid_of
from treedump.space.numbers import STANDS_FOR_INFINITY

if TYPE_CHECKING:
    import pandas as pd

_LEAVES_AT_ONCE = 1024
_SEARCH_ROUNDS, _ROWS_PER_ROUND = 40, 4096
_MOST_CELLS_TRIED = 20_000
"""The most cells of one feature that each get a row. No model that people bring has more labels."""


@dataclass(frozen=True, eq=False)
class Probes:
    """Rows on which to compare a model with its copy, and how much of the model they try."""

    rows: pd.DataFrame
    """The input features that the model reads, as a caller gives them."""
    encoded: Rows
    """The same rows, as the splits see them."""
    n_leaves: int
    """The leaves that some input may reach."""
    n_reached: int
    """Those that the rows do reach. It can be fewer where trees read derived features, which cannot be set.
    """


def probes_of(model: Model) -> Probes:
    """A model's probes: rows on both sides of each threshold, with each label and blank, and at each leaf."""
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
    # The rows at the splits come twice, to be put on each threshold and just above it.
    batches = [at_splits, at_splits, _with_each_cell(grid, random, stay_tame)]
    batches.append(_with_missing(grid, at_splits, boxes.slots[splits]))
    is_wanted = boxes.is_reachable & (trees.left < 0)
    is_untried, is_open = is_wanted.copy(), is_wanted.copy()

    def is_reached(cells: Ints) -> Flags:
        return _row_at_leaves(model, with_derived(grid.rows(cells), model.features)) >= 0

    for cells in batches[2:]:
        is_open &= ~is_reached(cells)
    # A row reaches a leaf of every tree, so most leaves need no row of their own.
    while len(waiting := np.flatnonzero(is_open & is_untried)):
        leaves = random.permutation(waiting)[:_LEAVES_AT_ONCE]
        batches.append(steered(leaves))
        is_untried[leaves] = False
        is_open &= ~is_reached(batches[-1])

    cells = np.concatenate(batches)
    given = _examples(grid, cells)
    if is_open.any() and model.features.derived:
        cells, given = _with_searched_rows(boxes, cells, given, is_open, random)
    _put_on_thresholds(given, boxes, splits)
    rows, encoded = _as_rows(grid, cells, given)
    n_reached = (is_wanted & (_row_at_leaves(model, encoded) >= 0)).sum()
    return Probes(rows, encoded, int(is_wanted.sum()), int(n_reached))


def _input_axes(grid: Grid) -> list[Axis]:
    """The axes of the input features, which have the first slots."""
    return [axis for axis in grid.axes if axis.readings[0].feature < grid.models[0].features.count]


def _examples(grid: Grid, cells: Ints) -> Floats:
    """For each row and each input's slot, a number from its cell, or its label's code."""
    axes = _input_axes(grid)
    given = np.empty((len(cells), len(axes)), order="F")
    for slot, axis in enumerate(axes):
        given[:, slot] = axis.example()[cells[:, slot]]
    return given


def _encoded(grid: Grid, given: Floats) -> Rows:
    """The rows as the splits see them, with their derived features."""
    model = grid.models[0]
    values = np.empty(given.shape, model.trees.precision)
    for slot, axis in enumerate(_input_axes(grid)):
        values[:, slot] = axis.readings[0].read(given[:, slot])
    return with_derived(Rows(values, grid.features()[: given.shape[1]]), model.features)


def _put_on_thresholds(given: Floats, boxes: NodeBoxes, splits: Ints) -> None:
    """The first rows get each split's threshold in its slot, and as many after them the next number above."""
    trees = boxes.trees
    edges = widen(trees.threshold[splits]) if trees.precision == "float32" else trees.threshold[splits]
    edges, slots = np.append(edges, np.nextafter(edges, np.inf)), np.tile(boxes.slots[splits], 2)
    numeric = [slot for slot, axis in enumerate(_input_axes(boxes.grid)) if axis.cuts is not None]
    rows = np.flatnonzero(np.isin(slots, numeric) & (abs(edges) < STANDS_FOR_INFINITY))
    given[rows, slots[rows]] = edges[rows]


def _with_searched_rows(
    boxes: NodeBoxes, cells: Ints, given: Floats, is_open: Flags, random: np.random.Generator
) -> tuple[Ints, Floats]:
    """The rows, and more that reach leaves which none did. Each is a random change to the row that came
    nearest.
    """
    grid, model = boxes.grid, boxes.grid.models[0]
    # No split says on what scale such a feature lies, so it steps by a share of the gap between two rows.
    is_unsplit = [
        not one.domain.categories and not len(one.splits)
        for one in (axis.readings[0] for axis in _input_axes(grid))
    ]
    row_at = _row_at_leaves(model, _encoded(grid, given))
    for _ in range(_SEARCH_ROUNDS):
        if not len(waiting := np.flatnonzero(is_open & (row_at < 0))):
            break
        leaves = random.choice(waiting, _ROWS_PER_ROUND)
        starts = _nearest_rows(model.trees, row_at)[leaves]
        # Each row has its own share of new cells and its own length of step, so that some moves are small.
        is_changed = random.random((len(leaves), len(grid))) < random.random((len(leaves), 1)) ** 4
        new_cells = np.where(is_changed, grid.random_rows(random, len(leaves)), cells[starts])
        boxes.steer(new_cells, leaves, stay_tame=True)
        gaps = np.nan_to_num(given[random.choice(row_at[row_at >= 0], len(leaves))] - given[starts])
        shares = random.normal(size=gaps.shape) * 10 ** random.uniform(-3, 0, (len(leaves), 1))
        takes_step = (new_cells == cells[starts])[:, : given.shape[1]] & is_unsplit
        new_given = np.where(takes_step, given[starts] + shares * gaps, _examples(grid, new_cells))

        found = _row_at_leaves(model, _encoded(grid, new_given))
        is_new = (found >= 0) & (row_at < 0)
        kept, position = np.unique(found[is_new], return_inverse=True)
        row_at[is_new] = len(cells) + position
        cells, given = np.concatenate([cells, new_cells[kept]]), np.concatenate([given, new_given[kept]])
    return cells, given


def _nearest_rows(trees: Trees, row_at: Ints) -> Ints:
    """Per node: a row that gets as far along its path as any does."""
    nearest: Ints = trees.sum_up(row_at.copy(), np.maximum)
    for splits in trees.levels:
        for children in (trees.left[splits], trees.left[splits] + 1):
            nearest[children] = np.where(nearest[children] < 0, nearest[splits], nearest[children])
    return nearest


def _as_rows(grid: Grid, cells: Ints, given: Floats) -> tuple[pd.DataFrame, Rows]:
    """The rows as a caller gives them and as the splits see them, without those that the model refuses."""
    import pandas as pd

    features, encoded, columns = grid.models[0].features, _encoded(grid, given), {}
    is_refused = np.zeros(len(cells), dtype=bool)
    for slot, axis in enumerate(_input_axes(grid)):
        reading = axis.readings[0]
        is_refused |= in_ranges(given[:, slot], reading.domain.refused)
        values = given[:, slot] if axis.labels is None else _labels_of(axis)[cells[:, slot]]
        columns[features.name(reading.feature)] = pd.Series(values, dtype=values.dtype)
    for feature in features.refused.keys() & range(features.count, features.total):
        is_refused |= in_ranges(encoded.column(feature), features.refused[feature])
    # A table needs a column, even for a model that reads none.
    rows = pd.DataFrame(columns or {features.name(0): pd.Series(np.zeros(len(cells)))})
    return rows[~is_refused], encoded[~is_refused]


def _first_of_each_test(model: Model, boxes: NodeBoxes) -> Ints:
    """For each feature, threshold and missing side, the shallowest split that has them; and every category
    split.
    """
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


def _row_at_leaves(model: Model, rows: Rows) -> Ints:
    """Per node: the position of a row that ends there, or -1."""
    row_at, positions = np.full(model.trees.n_nodes, -1), np.arange(len(rows.values))
    for block in np.array_split(positions, 1 + len(positions) * len(model.trees) // 2**24):
        row_at[model.predictor.leaves(rows[block])] = block[:, None]
    return row_at


def _labels_of(axis: Axis) -> NDArray[Any]:
    """An axis's labels as an array: numbers, or else text as objects, with None for the blank."""
    labels = axis.labels or []
    if not any(isinstance(label, str) for label in labels):
        return np.array(labels, dtype=np.float64)
    return np.array([str(label) if label == label else None for label in labels], dtype=object)
