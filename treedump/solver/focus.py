"""The part of a leaf table that still matters within one box. The kernels of `tolls` and `gains` start here.

A box is a flag for each cell of the grid. Its cells are numbered again without gaps, and a cell's new number
is its *rank*. If a slot has the cells 0 to 5 and the box keeps 1, 2 and 5, those have the ranks 0, 1 and 2.

Within a box, a condition holds for every row, fails for every row, or is *undecided*. A leaf is *live* if
none of its conditions fails. Only the undecided conditions of live leaves matter, and they are put on lists:
for each slot its edges, and for each edge its conditions. So a small box is little work.

A *curve* is a value for each rank of a slot. Many trees add to one curve a piece at a time, so it is built
from its steps, the rise at each rank, and `accumulate` then turns the steps into the curve.
"""

from typing import NamedTuple

import numpy as np

from treedump.engine.compiled import inlined
from treedump.schema import Floats, Ints
from treedump.solver.leaf_table import LeafTable

_NOT_LOOKED_AT, _FAILS, _HOLDS, _UNDECIDED, _LISTED = range(5)
"""The states of a condition. A listed one is undecided too."""


class Focus(NamedTuple):
    """Scratch space for one box. `last_x` and `next_x` are the heads and links of lists that end in -1."""

    slot_offsets: Ints
    """Per slot: where its cells start in the grid."""
    rank: Ints
    """Per cell of the grid: how many of the box's cells come before it."""
    cell: Ints
    """Per rank: its cell of the grid."""
    piece_rank: Ints
    """Per piece of a listed edge: its first rank. If the next piece has the same, it is not in the box."""
    live: Ints
    """The live leaves, in order."""
    live_offsets: Ints
    """Per tree: where its leaves start in `live`."""
    state: Ints
    """Per condition."""
    last_edge: Ints
    next_edge: Ints
    """For each slot, its edges that have a listed condition."""
    last_condition: Ints
    next_condition: Ints
    """For each edge, its listed conditions."""
    n_slots: int
    n_cells: int
    n_edges: int
    n_conditions: int


def focus_for(table: LeafTable, n_cells: Ints) -> Focus:
    """Scratch space for a table, on a grid that has so many cells in each slot."""
    total, n_edges, n_conditions = int(n_cells.sum()), len(table.edge_tree), len(table.condition_edge)
    return Focus(
        slot_offsets=np.append(0, n_cells.cumsum()).astype(np.int32),
        rank=np.empty(total + 1, np.int64),
        cell=np.empty(total + 1, np.int64),
        piece_rank=np.empty(len(table.borders), np.int32),
        live=np.empty(len(table.leaf_offsets), np.int32),
        live_offsets=np.empty(table.n_trees + 1, np.int32),
        state=np.empty(n_conditions, np.int8),
        last_edge=np.empty(len(n_cells), np.int32),
        next_edge=np.empty(n_edges, np.int32),
        last_condition=np.empty(n_edges, np.int32),
        next_condition=np.empty(n_conditions, np.int32),
        n_slots=len(n_cells),
        n_cells=total,
        n_edges=n_edges,
        n_conditions=n_conditions,
    )


@inlined
def enter(focus: Focus, box: Ints) -> None:
    """Rank the cells of a box, which has 1 for each cell that it keeps, and forget the last box."""
    n_ranks = 0
    for cell in range(focus.n_cells):
        focus.rank[cell], focus.cell[n_ranks] = n_ranks, cell
        n_ranks += box[cell]
    focus.rank[focus.n_cells] = n_ranks
    for condition in range(focus.n_conditions):
        focus.state[condition] = _NOT_LOOKED_AT
    for slot in range(focus.n_slots):
        focus.last_edge[slot] = -1
    for edge in range(focus.n_edges):
        focus.last_condition[edge] = -1


@inlined
def ranks_of(focus: Focus, slot: int) -> tuple[int, int]:
    """A slot's first rank, and the one after its last."""
    return focus.rank[focus.slot_offsets[slot]], focus.rank[focus.slot_offsets[slot + 1]]


@inlined
def is_live(table: LeafTable, focus: Focus, leaf: int) -> bool:
    """Whether a row of the box reaches the leaf. The states of its conditions are worked out on the way."""
    for use in range(table.leaf_offsets[leaf], table.leaf_offsets[leaf + 1]):
        condition = table.conditions[use]
        if focus.state[condition] == _NOT_LOOKED_AT:
            slot = table.edge_slot[table.condition_edge[condition]]
            first, n_met = focus.slot_offsets[slot], 0
            for at in range(table.condition_offsets[condition], table.condition_offsets[condition + 1], 2):
                n_met += focus.rank[first + table.borders[table.runs[at + 1]]]
                n_met -= focus.rank[first + table.borders[table.runs[at]]]
            n_kept = focus.rank[focus.slot_offsets[slot + 1]] - focus.rank[first]
            focus.state[condition] = _FAILS if n_met == 0 else _HOLDS if n_met == n_kept else _UNDECIDED
        if focus.state[condition] == _FAILS:
            return False
    return True


@inlined
def is_undecided(focus: Focus, condition: int) -> bool:
    """Whether some rows of the box meet a live leaf's condition, and others do not."""
    return bool(focus.state[condition] >= _UNDECIDED)


@inlined
def list_condition(table: LeafTable, focus: Focus, condition: int) -> None:
    """Put an undecided condition on its edge's list, and the edge on its slot's, unless they are there."""
    if focus.state[condition] == _LISTED:
        return
    edge = table.condition_edge[condition]
    if focus.last_condition[edge] < 0:
        slot = table.edge_slot[edge]
        focus.next_edge[edge], focus.last_edge[slot] = focus.last_edge[slot], edge
        for piece in range(table.edge_offsets[edge], table.edge_offsets[edge + 1]):
            focus.piece_rank[piece] = focus.rank[focus.slot_offsets[slot] + table.borders[piece]]
    focus.next_condition[condition], focus.last_condition[edge] = focus.last_condition[edge], condition
    focus.state[condition] = _LISTED


@inlined
def spread_over_pieces(
    table: LeafTable, focus: Focus, edge: int, by_condition: Floats, least: float, by_piece: Floats
) -> None:
    """Give each piece of an edge the highest value among the listed conditions that it meets, or `least`."""
    for piece in range(table.edge_offsets[edge], table.edge_offsets[edge + 1]):
        by_piece[piece] = least
    condition = focus.last_condition[edge]
    while condition >= 0:
        if by_condition[condition] > least:
            for at in range(table.condition_offsets[condition], table.condition_offsets[condition + 1], 2):
                for piece in range(table.runs[at], table.runs[at + 1]):
                    by_piece[piece] = max(by_piece[piece], by_condition[condition])
        condition = focus.next_condition[condition]


@inlined
def add_steps(table: LeafTable, focus: Focus, edge: int, by_piece: Floats, steps: Floats) -> None:
    """Add the values of an edge's pieces to the steps of a curve."""
    before = 0.0
    for piece in range(table.edge_offsets[edge], table.edge_offsets[edge + 1] - 1):
        if focus.piece_rank[piece] < focus.piece_rank[piece + 1]:
            steps[focus.piece_rank[piece]] += by_piece[piece] - before
            before = by_piece[piece]


@inlined
def accumulate(steps: Floats, start: int, stop: int) -> None:
    """Turn steps into their curve, in place."""
    for rank in range(start + 1, stop):
        steps[rank] += steps[rank - 1]


def indexed_curves(n_cells: Ints) -> Floats:
    """Room for a curve of each slot, followed by the index that `index_curve` makes of them."""
    return np.empty(int(n_cells.max(initial=1)).bit_length() * (n_cells.sum() + 1))


@inlined
def index_curve(focus: Focus, curve: Floats, start: int, stop: int) -> None:
    """Prepare one slot's part of `indexed_curves` for `highest_between`.

    The index is a sparse table. Its level k holds, for each rank, the maximum over the 2**k ranks from there.
    Level 0 is the curve itself, and any stretch is covered by two entries of one level.
    """
    below, width = 0, 1
    while 2 * width <= stop - start:
        above = below + focus.n_cells + 1
        for rank in range(start, stop - 2 * width + 1):
            curve[above + rank] = max(curve[below + rank], curve[below + rank + width])
        below, width = above, 2 * width


@inlined
def highest_between(focus: Focus, curve: Floats, start: int, stop: int) -> float:
    """The maximum of an indexed curve, from the rank `start` up to `stop`."""
    level, width = 0, 1
    while 2 * width <= stop - start:
        level, width = level + focus.n_cells + 1, 2 * width
    return float(max(curve[level + start], curve[level + stop - width]))
