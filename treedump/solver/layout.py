"""Lay out a sum of trees as a `LeafTable`.

A term of the sum is one tree, or two that are walked together. A tree and its negated copy, which reads one
feature from another slot, give a difference tree: where both reach a branch that never reads that feature,
the branch is a single leaf of 0. Say T = (x <= 0: 1; else (sex is male: 5; else 3)). Then T(x, sex') less
T(x, sex) has the leaves

    x <= 0                               0
    x > 0, sex is male, sex' is female  -2        and three more for the other pairs of sexes.
"""

from typing import Any, NamedTuple

import numpy as np

from treedump.engine.compiled import inlined, kernel
from treedump.schema import Floats, Ints
from treedump.solver.cell_trees import EXHAUSTED, LEFT, CellTrees, WalkedBox, most_written, narrow, whole_box
from treedump.solver.leaf_table import LeafTable
from treedump.space.grid import Grid

_MOST_PAIRED_LEAVES = 600_000
"""Two deep trees can have as many pairs of leaves as their sizes multiplied. Past its share of this
number, a pair is laid out as two trees, which gives the same sum and a looser bound."""


class Summands(NamedTuple):
    """What to add up: the tree at each root in `first`, together with that in `second` unless it is -1."""

    first: Ints
    second: Ints
    depth: int
    """Of the deepest tree."""
    n_leaves: int
    highest: Floats
    """Per node: the highest leaf under it."""
    twin: Ints
    """Per node: the node that cancels it for every row, or -1."""


class _Counts(NamedTuple):
    """How much of a table is written. Each array has one entry."""

    trees: Ints
    leaves: Ints
    conditions: Ints
    edges: Ints


class _Path(NamedTuple):
    """For each step of a walk: the two nodes that it left, the side that it took, and what it must undo."""

    first: Ints
    second: Ints
    side: Ints
    top: Ints
    start: Ints
    stop: Ints
    condition: Ints
    slot: Ints


class _Marks(NamedTuple):
    condition: Ints
    """Per slot: the condition that the walk has put on it, or -1."""
    edge: Ints
    """Per slot: its edge to the present tree, if that is no lower than the tree's first edge."""
    piece: Ints
    """Per cell of one slot: the piece that starts there."""
    next_condition: Ints
    """Per condition: the one before it on its edge, or -1."""
    last_condition: Ints
    """Per edge."""


def leaf_table(
    grid: Grid, trees: CellTrees, terms: Summands, *, stop_at: float = -np.inf
) -> tuple[LeafTable, Floats]:
    """The table, and each leaf's value.

    A branch whose leaves are all at most `stop_at` becomes one leaf with a value no lower than theirs.
    """
    n_pairs = int((terms.second >= 0).sum())
    limit = max(_MOST_PAIRED_LEAVES, 2 * terms.n_leaves) // max(n_pairs, 1)
    n_leaves = terms.n_leaves + limit * (n_pairs + 1) + 2
    n_conditions, n_runs = 2 * n_leaves + 2 * terms.depth, 8 * n_leaves + 4 * int(grid.n_cells.sum())
    # Pages that are never written cost nothing, so the arrays are as long as they could need to be.
    sizes = dict.fromkeys(LeafTable._fields, n_conditions + 1)
    sizes |= {
        "tree_offsets": 2 * len(terms.first) + 1,
        "conditions": n_leaves * min(2 * terms.depth, len(grid)),
    }
    while True:
        sizes |= {"runs": n_runs, "borders": n_runs + 2 * n_conditions}
        table, values = LeafTable(*(np.empty(size, np.int32) for size in sizes.values())), np.empty(n_leaves)
        counts, path = (
            np.zeros((4, 1), np.int64),
            np.empty((len(_Path._fields), 2 * terms.depth + 2), np.int64),
        )
        lengths = (len(grid), len(grid), int(grid.n_cells.max(initial=0)) + 1)
        marks = (*(np.full(size, -1, np.int32) for size in lengths), *np.empty((2, n_conditions), np.int32))
        scratch = (tuple(counts), tuple(path), marks, whole_box(grid)[:])
        if _write(table[:], values, trees[:], terms[:], scratch, grid.n_cells, limit, stop_at):
            return _trimmed(table, _Counts(*counts)), values[: counts[1, 0]].copy()
        n_runs *= 8  # Category sets can have any number of runs.


def _trimmed(table: LeafTable, counts: _Counts) -> LeafTable:
    n_trees, n_leaves, n_conditions, n_edges = (int(one[0]) for one in counts)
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
    return LeafTable(**{name: getattr(table, name)[:size].copy() for name, size in sizes.items()})


@kernel
def _write(
    parts: Any,
    values: Floats,
    nodes: Any,
    wanted: Any,
    scratch: Any,
    n_cells: Ints,
    limit: int,
    stop_at: float,
) -> bool:
    """False if `runs` has no room."""
    table, trees, terms = LeafTable(*parts), CellTrees(*nodes), Summands(*wanted)
    counts, path, marks, box = (
        _Counts(*scratch[0]),
        _Path(*scratch[1]),
        _Marks(*scratch[2]),
        WalkedBox(*scratch[3]),
    )
    table.tree_offsets[0] = table.leaf_offsets[0] = table.condition_offsets[0] = table.edge_offsets[0] = 0
    for term in range(len(terms.first)):
        one, other = terms.first[term], terms.second[term]
        # Together if that stays within the limit, and otherwise each alone.
        for attempt in range(3):
            first, second = (other if attempt == 2 else one), (other if attempt == 0 else -1)
            n_leaves, n_conditions, n_edges = counts.leaves[0], counts.conditions[0], counts.edges[0]
            most, least = (n_leaves + limit, stop_at) if second >= 0 else (len(values), -np.inf)
            if not _walk(table, values, trees, terms, first, second, most, least, counts, path, marks, box):
                return False
            if counts.leaves[0] < most:
                _cut_into_pieces(table, n_edges, n_cells, counts, marks)
                counts.trees[0] += 1
                table.tree_offsets[counts.trees[0]] = counts.leaves[0]
                if attempt == 0:
                    break
            else:
                counts.leaves[0], counts.conditions[0], counts.edges[0] = n_leaves, n_conditions, n_edges
    return True


@inlined
def _walk(
    table: LeafTable,
    values: Floats,
    trees: CellTrees,
    terms: Summands,
    first: int,
    second: int,
    most_leaves: int,
    stop_at: float,
    counts: _Counts,
    path: _Path,
    marks: _Marks,
    box: WalkedBox,
) -> bool:
    """Write one term's leaves, depth first. Of two trees, the one that is less far along moves."""
    lead, first_edge = second - first, counts.edges[0]
    top, depth, side = 2 * len(box.start), 0, LEFT
    while depth > 0 or side != EXHAUSTED:
        if side == EXHAUSTED:
            depth -= 1
            first, second, side, slot = (
                path.first[depth],
                path.second[depth],
                path.side[depth] + 1,
                path.slot[depth],
            )
            top, box.start[slot], box.stop[slot] = path.top[depth], path.start[depth], path.stop[depth]
            marks.condition[slot] = path.condition[depth]
            continue
        if counts.leaves[0] >= most_leaves:
            side = EXHAUSTED
            continue
        value = terms.highest[first] + (terms.highest[second] if second >= 0 else 0.0)
        can_move = second >= 0 and trees.left[second] >= 0
        cancels = second >= 0 and terms.twin[first] == second
        if cancels or value <= stop_at or not (can_move or trees.left[first] >= 0):
            values[counts.leaves[0]], side = 0.0 if cancels else value, EXHAUSTED
            _add_leaf(table, counts, path, depth, marks)
            continue

        node = second if can_move and (trees.left[first] < 0 or second - lead < first) else first
        slot, room = trees.slot[node], most_written(trees, node, box)
        if top + room > len(box.runs) or table.condition_offsets[counts.conditions[0]] + room > len(
            table.runs
        ):
            return False
        end = narrow(trees, node, side, box, top)
        if end == top:
            side += 1
            continue
        if _size(box.runs, top, end) == _size(box.runs, box.start[slot], box.stop[slot]):
            # Every row of the box goes this way, so there is nothing to come back to.
            first, second = _moved(first, second, node, trees.left[node] + side)
            side = LEFT
            continue
        path.first[depth], path.second[depth], path.side[depth], path.slot[depth] = (
            first,
            second,
            side,
            slot,
        )
        path.top[depth], path.start[depth], path.stop[depth] = top, box.start[slot], box.stop[slot]
        path.condition[depth], box.start[slot], box.stop[slot] = marks.condition[slot], top, end
        _add_condition(table, counts, marks, box, slot, first_edge)
        first, second = _moved(first, second, node, trees.left[node] + side)
        top, depth, side = end, depth + 1, LEFT
    return True


@inlined
def _moved(first: int, second: int, node: int, child: int) -> tuple[int, int]:
    return (child, second) if node == first else (first, child)


@inlined
def _size(runs: Ints, start: int, stop: int) -> int:
    size = 0
    for at in range(start, stop, 2):
        size += runs[at + 1] - runs[at]
    return size


@inlined
def _add_leaf(table: LeafTable, counts: _Counts, path: _Path, depth: int, marks: _Marks) -> None:
    end = table.leaf_offsets[counts.leaves[0]]
    for step in range(depth):
        if path.condition[step] < 0:  # The path's first step on this slot.
            table.conditions[end] = marks.condition[path.slot[step]]
            end += 1
    counts.leaves[0] += 1
    table.leaf_offsets[counts.leaves[0]] = end


@inlined
def _add_condition(
    table: LeafTable, counts: _Counts, marks: _Marks, box: WalkedBox, slot: int, first_edge: int
) -> None:
    """Note the cells that the box has of a slot. They become pieces once the tree is complete."""
    condition, edge = counts.conditions[0], marks.edge[slot]
    if not (first_edge <= edge < counts.edges[0] and table.edge_slot[edge] == slot):
        edge = marks.edge[slot] = counts.edges[0]
        table.edge_tree[edge], table.edge_slot[edge], marks.last_condition[edge] = counts.trees[0], slot, -1
        counts.edges[0] += 1
    end = table.condition_offsets[condition]
    for at in range(box.start[slot], box.stop[slot]):
        table.runs[end] = box.runs[at]
        end += 1
    table.condition_edge[condition], table.condition_offsets[condition + 1] = edge, end
    marks.next_condition[condition], marks.last_condition[edge] = marks.last_condition[edge], condition
    marks.condition[slot] = condition
    counts.conditions[0] += 1


@inlined
def _cut_into_pieces(
    table: LeafTable, first_edge: int, n_cells: Ints, counts: _Counts, marks: _Marks
) -> None:
    """Give the last tree's edges their borders, and turn its conditions' cells into pieces."""
    for edge in range(first_edge, counts.edges[0]):
        start = table.edge_offsets[edge]
        table.borders[start], table.borders[start + 1], end = 0, n_cells[table.edge_slot[edge]], start + 2
        marks.piece[0] = marks.piece[table.borders[start + 1]] = 0
        condition = marks.last_condition[edge]
        while condition >= 0:
            for at in range(table.condition_offsets[condition], table.condition_offsets[condition + 1]):
                cell, place = table.runs[at], end
                if marks.piece[cell] < 0:  # An insertion sort, as an edge has few borders.
                    while table.borders[place - 1] > cell:
                        table.borders[place], place = table.borders[place - 1], place - 1
                    table.borders[place], marks.piece[cell], end = cell, 0, end + 1
            condition = marks.next_condition[condition]
        for piece in range(start, end):
            marks.piece[table.borders[piece]] = piece
        condition = marks.last_condition[edge]
        while condition >= 0:
            for at in range(table.condition_offsets[condition], table.condition_offsets[condition + 1]):
                table.runs[at] = marks.piece[table.runs[at]]
            condition = marks.next_condition[condition]
        for piece in range(start, end):
            marks.piece[table.borders[piece]] = -1
        table.edge_offsets[edge + 1] = end
