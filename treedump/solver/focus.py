"""The part of a leaf table that still matters within one box. Both bounds of the search start from it.

A box is a flag for each cell of the grid. Its cells are numbered again without gaps, and those numbers are
called ranks. A leaf is live if the box has a row that reaches it. A condition bites if the box also has a
cell that fails it; one that does not bite can be forgotten.
"""

from typing import Any, NamedTuple

import numpy as np

from treedump.engine.compiled import inlined
from treedump.schema import Flags, Floats, Ints
from treedump.solver.leaf_table import LeafTable

_UNKNOWN, _FAILS, _HOLDS, _BITES, _LISTED = range(5)


class Focus(NamedTuple):
    """Scratch space. A `last_x` and `next_x` are linked lists that end in -1."""

    slot_offsets: Ints
    """Where each slot's cells start in the grid."""
    rank: Ints
    """Per cell: how many cells of the box come before it."""
    cell: Ints
    """Per rank."""
    piece_rank: Ints
    """Per piece of a listed edge: the rank at which it starts."""
    live: Ints
    live_offsets: Ints
    """Per tree: where its leaves start in `live`."""
    state: Ints
    """Per condition."""
    last_edge: Ints
    next_edge: Ints
    """For each slot, its edges with a condition that bites."""
    last_condition: Ints
    next_condition: Ints
    """For each edge, those conditions."""
    last_use: Ints
    next_use: Ints
    """For each edge, the places in the table's `conditions` at which a live leaf has one of them."""
    use_leaf: Ints


def focus_for(table: LeafTable, n_cells: Ints) -> Focus:
    def room(size: int) -> Ints:
        return np.empty(size, dtype=np.int32)

    n_edges, n_conditions, n_uses = len(table.edge_tree), len(table.condition_edge), len(table.conditions)
    return Focus(
        slot_offsets=np.append(0, n_cells.cumsum()).astype(np.int32),
        rank=room(n_cells.sum() + 1),
        cell=room(n_cells.sum() + 1),
        piece_rank=room(len(table.borders)),
        live=room(len(table.leaf_offsets)),
        live_offsets=room(len(table.tree_offsets)),
        state=np.empty(n_conditions, dtype=np.int8),
        last_edge=room(len(n_cells)),
        next_edge=room(n_edges),
        last_condition=room(n_edges),
        next_condition=room(n_conditions),
        last_use=room(n_edges),
        next_use=room(n_uses),
        use_leaf=room(n_uses),
    )


@inlined
def ranks_of(focus: Focus, slot: int) -> tuple[int, int]:
    return focus.rank[focus.slot_offsets[slot]], focus.rank[focus.slot_offsets[slot + 1]]


@inlined
def cell_at(focus: Focus, rank: int) -> Any:
    return np.int64(focus.cell[rank])


@inlined
def enter(table: LeafTable, focus: Focus, box: Flags) -> None:
    """Rank a box's cells, and forget the last box."""
    n_ranks = 0
    for cell in range(len(box)):
        focus.rank[cell], focus.cell[n_ranks] = n_ranks, cell
        n_ranks += box[cell]
    focus.rank[len(box)] = n_ranks
    focus.state[:] = _UNKNOWN
    focus.last_edge[:] = -1
    focus.last_condition[:] = -1


@inlined
def is_live(table: LeafTable, focus: Focus, leaf: int) -> bool:
    for use in range(table.leaf_offsets[leaf], table.leaf_offsets[leaf + 1]):
        condition = table.conditions[use]
        if focus.state[condition] == _UNKNOWN:
            slot, n_met = table.edge_slot[table.condition_edge[condition]], 0
            first = focus.slot_offsets[slot]
            for at in range(table.condition_offsets[condition], table.condition_offsets[condition + 1], 2):
                n_met += focus.rank[first + table.borders[table.runs[at + 1]]]
                n_met -= focus.rank[first + table.borders[table.runs[at]]]
            start, stop = ranks_of(focus, slot)
            focus.state[condition] = _FAILS if n_met == 0 else _HOLDS if n_met == stop - start else _BITES
        if focus.state[condition] == _FAILS:
            return False
    return True


@inlined
def bites(focus: Focus, condition: int) -> bool:
    """For a condition of a live leaf."""
    return bool(focus.state[condition] >= _BITES)


@inlined
def list_condition(table: LeafTable, focus: Focus, condition: int) -> bool:
    """Put a condition that bites on its edge's list, and the edge on its slot's. False if it already is."""
    if focus.state[condition] == _LISTED:
        return False
    edge = table.condition_edge[condition]
    if focus.last_condition[edge] < 0:
        slot = table.edge_slot[edge]
        focus.next_edge[edge], focus.last_edge[slot], focus.last_use[edge] = focus.last_edge[slot], edge, -1
        for piece in range(table.edge_offsets[edge], table.edge_offsets[edge + 1]):
            focus.piece_rank[piece] = focus.rank[focus.slot_offsets[slot] + table.borders[piece]]
    focus.next_condition[condition], focus.last_condition[edge] = focus.last_condition[edge], condition
    focus.state[condition] = _LISTED
    return True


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
    """Add an edge's values to a curve over the ranks, of which `steps` holds the rise at each rank."""
    before = 0.0
    for piece in range(table.edge_offsets[edge], table.edge_offsets[edge + 1] - 1):
        if focus.piece_rank[piece] < focus.piece_rank[piece + 1]:
            steps[focus.piece_rank[piece]] += by_piece[piece] - before
            before = by_piece[piece]


@inlined
def fill(values: Floats, start: int, stop: int, value: float) -> None:
    for at in range(start, stop):
        values[at] = value


@inlined
def accumulate(steps: Floats, start: int, stop: int) -> None:
    for rank in range(start + 1, stop):
        steps[rank] += steps[rank - 1]


def range_table(n_cells: Ints) -> Floats:
    """Room for `index_ranges`."""
    return np.empty((int(n_cells.max(initial=1)).bit_length(), n_cells.sum() + 1))


@inlined
def index_ranges(highest: Floats, start: int, stop: int) -> None:
    """From a curve in `highest[0]`, make `highest[k, r]` its maximum over the 2**k ranks from r."""
    level, width = 1, 1
    while 2 * width <= stop - start:
        below, above = highest[level - 1], highest[level]
        for rank in range(start, stop - 2 * width + 1):
            above[rank] = max(below[rank], below[rank + width])
        level, width = level + 1, 2 * width


@inlined
def highest_between(highest: Floats, start: int, stop: int) -> float:
    level = 0
    while 2 << level <= stop - start:
        level += 1
    return float(max(highest[level, start], highest[level, stop - (1 << level)]))
