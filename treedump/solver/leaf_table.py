"""A sum of trees as a table of leaves, each with the conditions that a row must meet to reach it.

Say that x has the cells 0 to 9 and y the cells 0 and 1, and that a tree is

    if x is in 0..3:  leaf A
    elif y is 0:      leaf B
    elif x is in 4..6:  leaf C, else leaf D

The tree has two *edges*, one to each slot that it reads. On the edge to x, its splits cut the cells into
three *pieces*: 0..3, 4..6 and 7..9. This tree cannot tell the cells of a piece apart. A *condition* is a set
of pieces on one edge, and a leaf has one for each slot that its path narrows:

    A: x in 0..3        B: x in 4..9, y is 0        C: x in 4..6, y is 1        D: x in 7..9, y is 1

C and D share the condition "y is 1". Each place where a leaf has a condition is a *use* of it.
"""

from math import inf
from typing import Any, NamedTuple, TypeAlias

from treedump.engine.compiled import bare, inlined, kernel
from treedump.schema import Floats, Ints

Fields: TypeAlias = tuple[Any, ...]
"""The fields of a named tuple, as a plain one. That crosses from Python into a kernel much faster."""


class LeafTable(NamedTuple):
    """Flat arrays. The entries of item i lie from `offsets[i]` up to `offsets[i + 1]`."""

    tree_offsets: Ints
    """Per tree: its leaves."""
    leaf_offsets: Ints
    """Per leaf: its uses."""
    conditions: Ints
    """Per use: the condition."""
    condition_edge: Ints
    condition_offsets: Ints
    """Per condition: its entries in `runs`."""
    runs: Ints
    """The pieces that meet each condition, as pairs of a first piece and the one after the last."""
    edge_tree: Ints
    edge_slot: Ints
    edge_offsets: Ints
    """Per edge: its pieces."""
    borders: Ints
    """Per piece: its first cell. An edge's last piece is empty, and only marks where the cells end."""
    n_trees: int


@kernel
def find_leaves(table_fields: Fields, arrays: tuple[Ints, Ints]) -> None:
    """From a row of cells, the first of `arrays`, write into the second its leaf in each tree."""
    table = LeafTable(*bare(table_fields))
    row, leaves = bare(arrays)
    for tree in range(table.n_trees):
        leaf = table.tree_offsets[tree]
        while leaf + 1 < table.tree_offsets[tree + 1] and not _reaches(table, leaf, row):
            leaf += 1
        leaves[tree] = leaf


@inlined
def sum_at(table: LeafTable, values: Floats, leaves: Ints, n_leaves: int, row: Ints) -> float:
    """The sum for a row of cells; minus infinity if it needs a leaf that is not among these sorted ones."""
    total, tree = 0.0, 0
    for at in range(n_leaves):
        leaf = leaves[at]
        if table.tree_offsets[tree] <= leaf < table.tree_offsets[tree + 1] and _reaches(table, leaf, row):
            total += values[leaf]
            tree += 1
            if tree == table.n_trees:
                break
    return total if tree == table.n_trees else -inf


@inlined
def _reaches(table: LeafTable, leaf: int, row: Ints) -> bool:
    for use in range(table.leaf_offsets[leaf], table.leaf_offsets[leaf + 1]):
        condition = table.conditions[use]
        cell = row[table.edge_slot[table.condition_edge[condition]]]
        n_passed = 0  # A cell lies in one of the runs if it has passed an odd number of their ends.
        for at in range(table.condition_offsets[condition], table.condition_offsets[condition + 1]):
            n_passed += table.borders[table.runs[at]] <= cell
        if n_passed % 2 == 0:
            return False
    return True
