"""Trees whose splits are sets of cells, and the box that a walk through them narrows."""

from typing import NamedTuple

import numpy as np

from treedump.engine.compiled import inlined
from treedump.schema import Flags, Ints
from treedump.space.boxes import CellSets, left_cells
from treedump.space.grid import Grid

LEFT, RIGHT, EXHAUSTED = 0, 1, 2
"""The side of a split that a walk tries next."""
_ROOM_FOR_RUNS = 2**22


class CellTrees(NamedTuple):
    """The nodes of a grid's models, one model after the other."""

    left: Ints
    slot: Ints
    offsets: Ints
    runs: Ints
    """From `offsets[node]`, the cells that go left at a node: start, stop, start, stop."""


def cell_trees(grid: Grid, sets: list[CellSets] | None = None) -> CellTrees:
    """`sets` are the `left_cells` of each model, if they are already known."""
    sides = range(len(grid.models))
    sets = sets or [left_cells(grid, side) for side in sides]
    lefts = [model.trees.left.astype(np.int64) for model in grid.models]
    return CellTrees(
        left=np.concatenate(
            [np.where(lefts[side] < 0, -1, lefts[side] + side * len(lefts[0])) for side in sides]
        ),
        slot=np.concatenate([grid.node_slots(side) for side in sides]),
        offsets=2 * np.concatenate([[0], *(one.sizes for one in sets)]).cumsum(),
        runs=np.concatenate([np.column_stack([one.start, one.stop]).ravel() for one in sets]),
    )


def distinct_cells(grid: Grid, trees: CellTrees) -> Flags:
    """Per cell of the grid: it is the plainest of those that take the same way at every split.

    A blank is often just a second name for some number, and would double a search for each such feature.
    """
    sizes = np.diff(trees.offsets)
    marks = np.random.default_rng(0).integers(2**64, size=len(sizes), dtype=np.uint64).repeat(sizes)
    marks[1::2] = -marks[1::2]
    steps = np.zeros(len(grid.oddness) + 1, dtype=np.uint64)
    np.add.at(steps, grid.first_cell[trees.slot.repeat(sizes)] + trees.runs, marks)
    # A cell's signature adds up a random mark of each split that sends it left.
    signatures, slots = steps.cumsum()[:-1], np.arange(len(grid)).repeat(grid.n_cells)
    order = np.lexsort([grid.oddness, signatures, slots])
    is_distinct = np.ones(len(order), dtype=bool)
    is_distinct[order[1:]] = (np.diff(signatures[order]) != 0) | (np.diff(slots[order]) != 0)
    return is_distinct


class WalkedBox(NamedTuple):
    """The cells that are left of a slot are `runs[start[slot]:stop[slot]]`. `runs` grows as a stack."""

    runs: Ints
    start: Ints
    stop: Ints


def whole_box(grid: Grid) -> WalkedBox:
    runs, start = np.empty(2 * len(grid) + _ROOM_FOR_RUNS, dtype=np.int64), 2 * np.arange(len(grid))
    runs[start], runs[start + 1] = 0, grid.n_cells
    return WalkedBox(runs, start, start + 2)


@inlined
def most_written(trees: CellTrees, node: int, box: WalkedBox) -> int:
    """The room that `narrow` may need."""
    slot = trees.slot[node]
    return int(2 * (box.stop[slot] - box.start[slot] + trees.offsets[node + 1] - trees.offsets[node]))


@inlined
def narrow(trees: CellTrees, node: int, side: int, box: WalkedBox, top: int) -> int:
    """Write, from `top`, the box's cells that take this side of a split, and give where they end."""
    first, last, slot = trees.offsets[node], trees.offsets[node + 1], trees.slot[node]
    border = first
    for at in range(box.start[slot], box.stop[slot], 2):
        cell, end = box.runs[at], box.runs[at + 1]
        while cell < end:
            while border < last and trees.runs[border] <= cell:
                border += 1
            until = min(end, trees.runs[border]) if border < last else end
            if (border - first) % 2 != side:
                box.runs[top], box.runs[top + 1] = cell, until
                top += 2
            cell = until
    return top
