"""Trees whose splits are sets of cells, and the box that a walk down them narrows.

A set of cells is written as *runs*: pairs of a first cell and the cell after the last. So the cells
{0, 1, 2, 5} are `0, 3, 5, 6`. A threshold, a category set and the way that blanks go are all this one case.
"""

from typing import NamedTuple

import numpy as np

from treedump.engine.compiled import inlined
from treedump.schema import Flags, Ints
from treedump.space.boxes import CellSets, left_cells
from treedump.space.grid import Grid

LEFT, RIGHT, EXHAUSTED = 0, 1, 2
"""The side of a split that a walk tries next. After the right side, none is left."""

_ROOM_FOR_RUNS = 2**22
"""Entries in a walk's stack of runs. Memory that is never written costs nothing, so it is generous."""


class CellTrees(NamedTuple):
    """The nodes of a grid's models, one model after the other."""

    left: Ints
    """Per node: its left child, or -1 at a leaf. The right child is the next node."""
    slot: Ints
    """Per node: the slot that it splits on."""
    offsets: Ints
    """Per node: where its entries start in `runs`."""
    runs: Ints
    """The cells that go left."""


def cell_trees(grid: Grid, sets: list[CellSets] | None = None) -> CellTrees:
    """The trees of a grid's models. `sets` are the `left_cells` of each model, if they are already known."""
    sides = range(len(grid.models))
    sets = sets or [left_cells(grid, side) for side in sides]
    lefts = [model.trees.left.astype(np.int64) for model in grid.models]
    first_nodes = (0, len(lefts[0]))
    return CellTrees(
        left=np.concatenate(
            [np.where(lefts[side] < 0, -1, lefts[side] + first_nodes[side]) for side in sides]
        ),
        slot=np.concatenate([grid.node_slots(side) for side in sides]),
        offsets=2 * np.concatenate([[0], *(one.sizes for one in sets)]).cumsum(),
        runs=np.concatenate([np.column_stack([one.start, one.stop]).ravel() for one in sets]),
    )


def distinct_cells(grid: Grid, trees: CellTrees) -> Flags:
    """Per cell of the grid: whether it is the plainest of the cells that go the same way at every split.

    A search needs only those. A blank often goes everywhere that some number does, and would double the
    search for each such feature.
    """
    # Each split gets a random mark, and a cell's signature is the sum of the marks that send it left.
    # The mark is added where a run starts and taken off where it stops, so a running sum gives them all.
    sizes = np.diff(trees.offsets)
    marks = np.random.default_rng(0).integers(2**64, size=len(sizes), dtype=np.uint64).repeat(sizes)
    marks[1::2] = -marks[1::2]
    steps = np.zeros(len(grid.oddness) + 1, dtype=np.uint64)
    np.add.at(steps, grid.first_cell[trees.slot.repeat(sizes)] + trees.runs, marks)
    signatures, slots = steps.cumsum()[:-1], np.arange(len(grid)).repeat(grid.n_cells)

    order = np.lexsort([grid.oddness, signatures, slots])
    is_distinct = np.ones(len(order), dtype=bool)
    is_distinct[order[1:]] = (np.diff(signatures[order]) != 0) | (np.diff(slots[order]) != 0)
    return is_distinct


class WalkedBox(NamedTuple):
    """The cells that are still possible on a walk: for a slot, the runs in `runs[start[slot]:stop[slot]]`.

    `runs` is a stack. A step writes a slot's narrower runs on top, so to go back is to restore two positions.
    """

    runs: Ints
    start: Ints
    stop: Ints
    n_slots: int
    capacity: int
    """The length of `runs`."""


def whole_box(grid: Grid) -> WalkedBox:
    """The box at the start of a walk, with one run of all its cells for each slot."""
    runs, start = np.empty(2 * len(grid) + _ROOM_FOR_RUNS, dtype=np.int64), 2 * np.arange(len(grid))
    runs[start], runs[start + 1] = 0, grid.n_cells
    return WalkedBox(runs, start, start + 2, len(grid), len(runs))


@inlined
def room_to_narrow(trees: CellTrees, node: int, box: WalkedBox) -> int:
    """The most entries that `narrow` can write for this split."""
    slot = trees.slot[node]
    return int(2 * (box.stop[slot] - box.start[slot] + trees.offsets[node + 1] - trees.offsets[node]))


@inlined
def narrow(trees: CellTrees, node: int, side: int, box: WalkedBox, top: int) -> int:
    """Write the runs of the box's cells that take one side of a split, on the stack from `top`.

    Returns where they end, which is `top` itself if no row of the box takes that side.
    """
    first, last, slot = trees.offsets[node], trees.offsets[node + 1], trees.slot[node]
    border = first
    for at in range(box.start[slot], box.stop[slot], 2):
        cell, end = box.runs[at], box.runs[at + 1]
        while cell < end:
            while border < last and trees.runs[border] <= cell:
                border += 1
            until = end if border == last or end < trees.runs[border] else trees.runs[border]
            # A cell that has passed an odd number of the split's borders lies in a run that goes left.
            if (LEFT if (border - first) % 2 else RIGHT) == side:
                box.runs[top], box.runs[top + 1] = cell, until
                top += 2
            cell = until
    return top
