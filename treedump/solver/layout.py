"""Lay out a sum of trees as a `LeafTable`, by walking each tree depth first.

Two trees can be walked together, and then become one tree with a leaf for each pair of their leaves that a
row can reach. That pays where they nearly cancel. Say T is (0 if x <= 0, else 5 for men and 3 for women), and
the question is how far T can move when sex changes to sex'. Then T(x, sex') - T(x, sex) has the leaves

    x <= 0                                 0     The two branches are twins, so the walk stops here.
    x > 0, sex is male, sex' is female    -2     There are three more, for the other pairs of sexes.

Its best leaf is 2, where the two trees' own best leaves would add up to 5.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from treedump.engine.compiled import bare, inlined, kernel, quickest
from treedump.schema import Floats, Ints
from treedump.solver.cell_trees import (
    EXHAUSTED,
    LEFT,
    CellTrees,
    WalkedBox,
    narrow,
    room_to_narrow,
    whole_box,
)
from treedump.solver.leaf_table import Fields, LeafTable
from treedump.space.grid import Grid

_MOST_PAIRED_LEAVES = 600_000
"""Two deep trees can have as many pairs of leaves as their sizes multiplied. Past its share of this
number, a pair is laid out as two trees, which gives the same sum and a looser bound."""
_UNCOMPILED_SECONDS_PER_LEAF = 1e-5

_TREES, _LEAVES, _CONDITIONS, _EDGES = range(4)
"""The entries of `counts`, which says how much of the table is written."""
_TOGETHER, _FIRST_ALONE, _SECOND_ALONE = range(3)


class Summands(NamedTuple):
    """The trees to add up. A summand is one tree, or two that are walked together."""

    first: Ints
    """Per summand: the root of its first tree."""
    second: Ints
    """Per summand: the root of its second tree, or -1."""
    highest: Floats
    """Per node: the highest leaf value under it."""
    twin: Ints
    """Per node: the node whose branch cancels this one's for every row, or -1."""
    depth: int
    """The depth of the deepest tree."""
    n_leaves: int
    """The leaves of all the trees, when none is walked with another."""


class _Path(NamedTuple):
    """For each step from the root to where the walk stands: what it chose, and what it must undo."""

    first: Ints
    second: Ints
    """The nodes that the walk stood on before the step, in its first and second tree."""
    side: Ints
    slot: Ints
    top: Ints
    start: Ints
    stop: Ints
    """The top of the `WalkedBox`'s stack and the slot's place in it, before the step."""
    condition: Ints
    """The slot's condition before the step, or -1."""


class _Marks(NamedTuple):
    """What the walk remembers of the tree that it is writing."""

    condition: Ints
    """Per slot: the condition that the path has put on it, or -1."""
    edge: Ints
    """Per slot: its latest edge, which may be that of an earlier tree."""
    piece: Ints
    """Per cell of one slot: the piece that starts there, or -1."""
    last_condition: Ints
    next_condition: Ints
    """Each edge's conditions, as a linked list: the head per edge, the link per condition, -1 at the end."""


class _Writer(NamedTuple):
    """All that the kernel works on."""

    table: LeafTable
    trees: CellTrees
    summands: Summands
    box: WalkedBox
    path: _Path
    marks: _Marks
    values: Floats
    counts: Ints
    n_cells: Ints


def leaf_table(
    grid: Grid, trees: CellTrees, summands: Summands, *, stop_at: float = -inf
) -> tuple[LeafTable, Floats]:
    """The table of a sum, and the value of each of its leaves.

    Where two trees are walked together and cannot add up to more than `stop_at`, the whole branch becomes
    one leaf, with the most that they could add up to.
    """
    n_summands, n_pairs = len(summands.first), int((summands.second >= 0).sum())
    leaves_per_pair = max(_MOST_PAIRED_LEAVES, 2 * summands.n_leaves) // max(n_pairs, 1)
    # Memory that is never written costs nothing, so the arrays are as long as they could need to be.
    n_leaves = summands.n_leaves + leaves_per_pair * (n_pairs + 1) + 2
    n_conditions = 2 * n_leaves + 2 * summands.depth
    n_runs = 8 * n_leaves + 4 * len(grid.oddness)
    sizes = dict.fromkeys(LeafTable._fields[:-1], n_conditions + 1)
    sizes |= {"tree_offsets": 2 * n_summands + 1, "conditions": n_leaves * min(2 * summands.depth, len(grid))}
    write = quickest(_write, _UNCOMPILED_SECONDS_PER_LEAF * _likely_leaves(summands))
    while True:
        sizes |= {"runs": n_runs, "borders": n_runs + 2 * n_conditions}
        table = LeafTable._make([*(np.empty(size, np.int32) for size in sizes.values()), 0])
        values, counts = np.empty(n_leaves), np.zeros(4, np.int64)
        path = np.empty((len(_Path._fields), 2 * summands.depth + 2), np.int64)
        marks = _Marks(
            condition=np.full(len(grid), -1, np.int32),
            edge=np.full(len(grid), -1, np.int32),
            piece=np.full(grid.n_cells.max(initial=0) + 1, -1, np.int32),
            last_condition=np.empty(n_conditions, np.int32),
            next_condition=np.empty(n_conditions, np.int32),
        )
        parts = (table, trees, summands, whole_box(grid), path, marks, (values, counts, grid.n_cells))
        if write(tuple(map(tuple, parts)), n_summands, leaves_per_pair, n_runs, stop_at):
            return _trimmed(table, counts), values[: counts[_LEAVES]].copy()
        n_runs *= 8  # Category sets can have any number of runs.


def _likely_leaves(summands: Summands) -> float:
    """A guess at the table's leaves: a pair without twins has up to its trees' sizes multiplied."""
    is_pair = summands.second >= 0
    n_strangers = int(is_pair.sum()) if summands.twin.max(initial=-1) < 0 else 0
    return summands.n_leaves + n_strangers * (summands.n_leaves / max(len(is_pair) + n_strangers, 1)) ** 2 / 2


def _trimmed(table: LeafTable, counts: Ints) -> LeafTable:
    n_trees, n_leaves, n_conditions, n_edges = counts.tolist()
    sizes = {
        "tree_offsets": n_trees + 1,
        "leaf_offsets": n_leaves + 1,
        "conditions": table.leaf_offsets[n_leaves],
        "condition_edge": n_conditions,
        "condition_offsets": n_conditions + 1,
        "runs": table.condition_offsets[n_conditions],
        "edge_tree": n_edges,
        "edge_slot": n_edges,
        "edge_offsets": n_edges + 1,
        "borders": table.edge_offsets[n_edges],
    }
    arrays = {name: getattr(table, name)[:size].copy() for name, size in sizes.items()}
    return LeafTable(**arrays, n_trees=n_trees)


@kernel
def _write(parts: Fields, n_summands: int, leaves_per_pair: int, n_runs: int, stop_at: float) -> bool:
    """Write the table. Returns False if its `n_runs` entries for runs are too few."""
    table_fields, tree_fields, summand_fields, box_fields, path_fields, mark_fields, arrays = parts
    table, summands = LeafTable(*bare(table_fields)), Summands(*bare(summand_fields))
    values, counts, n_cells = bare(arrays)
    writer = _Writer(
        table,
        CellTrees(*bare(tree_fields)),
        summands,
        WalkedBox(*bare(box_fields)),
        _Path(*bare(path_fields)),
        _Marks(*bare(mark_fields)),
        values,
        counts,
        n_cells,
    )
    table.tree_offsets[0] = table.leaf_offsets[0] = table.condition_offsets[0] = table.edge_offsets[0] = 0
    for summand in range(n_summands):
        # A pair that has too many leaves together is taken back, and each of its trees is written alone.
        for attempt in range(_TOGETHER, _SECOND_ALONE + 1):
            first = summands.second[summand] if attempt == _SECOND_ALONE else summands.first[summand]
            second = summands.second[summand] if attempt == _TOGETHER else -1
            n_leaves, n_conditions, n_edges = counts[_LEAVES], counts[_CONDITIONS], counts[_EDGES]
            most_leaves = n_leaves + (leaves_per_pair if second >= 0 else summands.n_leaves + 1)
            if not _walk(writer, first, second, most_leaves, n_runs, stop_at if second >= 0 else -inf):
                return False
            if counts[_LEAVES] >= most_leaves:
                counts[_LEAVES], counts[_CONDITIONS], counts[_EDGES] = n_leaves, n_conditions, n_edges
                continue
            for edge in range(n_edges, counts[_EDGES]):
                _cut_into_pieces(table, writer.marks, edge, n_cells[table.edge_slot[edge]])
            counts[_TREES] += 1
            table.tree_offsets[counts[_TREES]] = counts[_LEAVES]
            if attempt == _TOGETHER:
                break
    return True


@inlined
def _walk(writer: _Writer, first: int, second: int, most_leaves: int, n_runs: int, stop_at: float) -> bool:
    """Write the leaves under one root or two, depth first. Returns False if the runs have no more room."""
    table, trees, summands, box, path, marks, values, counts, _ = writer
    lead, first_edge = second - first, counts[_EDGES]
    top, depth, side = 2 * box.n_slots, 0, LEFT
    while depth > 0 or side != EXHAUSTED:
        if side == EXHAUSTED:  # Undo the last step, and try its next side.
            depth -= 1
            first, second, side = path.first[depth], path.second[depth], path.side[depth] + 1
            slot, top = path.slot[depth], path.top[depth]
            box.start[slot], box.stop[slot] = path.start[depth], path.stop[depth]
            marks.condition[slot] = path.condition[depth]
            continue
        if counts[_LEAVES] >= most_leaves:
            side = EXHAUSTED
            continue

        value = summands.highest[first] + (summands.highest[second] if second >= 0 else 0.0)
        first_can_move, second_can_move = trees.left[first] >= 0, second >= 0 and trees.left[second] >= 0
        cancels = second >= 0 and summands.twin[first] == second
        if cancels or value <= stop_at or not (first_can_move or second_can_move):
            values[counts[_LEAVES]] = 0.0 if cancels else value
            _add_leaf(table, path, marks, counts, depth)
            side = EXHAUSTED
            continue

        # The tree that is less far from its root moves, so that two trees of one shape stay in step.
        node = second if second_can_move and (not first_can_move or second - lead < first) else first
        slot, room = trees.slot[node], room_to_narrow(trees, node, box)
        if top + room > box.capacity or table.condition_offsets[counts[_CONDITIONS]] + room > n_runs:
            return False
        end = narrow(trees, node, side, box, top)
        if end == top:
            side += 1
            continue
        # If every row of the box goes this way, there is no new condition and nothing to come back to.
        if _n_cells(box, top, end) < _n_cells(box, box.start[slot], box.stop[slot]):
            path.first[depth], path.second[depth], path.side[depth] = first, second, side
            path.slot[depth], path.top[depth] = slot, top
            path.start[depth], path.stop[depth] = box.start[slot], box.stop[slot]
            path.condition[depth] = marks.condition[slot]
            box.start[slot], box.stop[slot] = top, end
            _add_condition(table, box, marks, counts, slot, first_edge)
            top, depth = end, depth + 1
        if node == first:
            first = trees.left[node] + side
        else:
            second = trees.left[node] + side
        side = LEFT
    return True


@inlined
def _n_cells(box: WalkedBox, start: int, stop: int) -> int:
    total = 0
    for at in range(start, stop, 2):
        total += box.runs[at + 1] - box.runs[at]
    return total


@inlined
def _add_leaf(table: LeafTable, path: _Path, marks: _Marks, counts: Ints, depth: int) -> None:
    """Add a leaf that has the latest condition of each slot on the path."""
    use = table.leaf_offsets[counts[_LEAVES]]
    for step in range(depth):
        if path.condition[step] < 0:  # The path's first step on this slot.
            table.conditions[use] = marks.condition[path.slot[step]]
            use += 1
    counts[_LEAVES] += 1
    table.leaf_offsets[counts[_LEAVES]] = use


@inlined
def _add_condition(
    table: LeafTable, box: WalkedBox, marks: _Marks, counts: Ints, slot: int, first_edge: int
) -> None:
    """Add the box's cells of a slot as a condition. Its runs hold cells until `_cut_into_pieces`."""
    condition, edge = counts[_CONDITIONS], marks.edge[slot]
    if not (first_edge <= edge < counts[_EDGES] and table.edge_slot[edge] == slot):
        edge = marks.edge[slot] = counts[_EDGES]
        table.edge_tree[edge], table.edge_slot[edge], marks.last_condition[edge] = counts[_TREES], slot, -1
        counts[_EDGES] += 1
    end = table.condition_offsets[condition]
    for at in range(box.start[slot], box.stop[slot]):
        table.runs[end] = box.runs[at]
        end += 1
    table.condition_edge[condition], table.condition_offsets[condition + 1] = edge, end
    marks.next_condition[condition], marks.last_condition[edge] = marks.last_condition[edge], condition
    marks.condition[slot] = condition
    counts[_CONDITIONS] += 1


@inlined
def _cut_into_pieces(table: LeafTable, marks: _Marks, edge: int, n_cells: int) -> None:
    """Make a border wherever one of an edge's runs starts or stops, and turn the runs' cells into pieces."""
    start = table.edge_offsets[edge]
    table.borders[start], table.borders[start + 1], end = 0, n_cells, start + 2
    marks.piece[0] = marks.piece[n_cells] = 0  # For now, anything but -1 says that a cell is a border.
    condition = marks.last_condition[edge]
    while condition >= 0:
        for at in range(table.condition_offsets[condition], table.condition_offsets[condition + 1]):
            cell, place = table.runs[at], end
            if marks.piece[cell] < 0:  # An insertion sort, as an edge has few borders.
                while table.borders[place - 1] > cell:
                    table.borders[place] = table.borders[place - 1]
                    place -= 1
                table.borders[place], marks.piece[cell] = cell, 0
                end += 1
        condition = marks.next_condition[condition]
    table.edge_offsets[edge + 1] = end

    for piece in range(start, end):
        marks.piece[table.borders[piece]] = piece
    condition = marks.last_condition[edge]
    while condition >= 0:
        for at in range(table.condition_offsets[condition], table.condition_offsets[condition + 1]):
            table.runs[at] = marks.piece[table.runs[at]]
        condition = marks.next_condition[condition]
    for piece in range(start, end):
        marks.piece[table.borders[piece]] = -1
