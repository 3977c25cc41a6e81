"""The leaves of a table that one row of cells reaches."""

from typing import Any

import numpy as np

from treedump.engine.compiled import inlined, kernel
from treedump.schema import Floats, Ints
from treedump.solver.leaf_table import LeafTable


@kernel
def leaves_at(parts: Any, row: Ints, leaves: Ints) -> None:
    """Move `leaves` on, from the first of each tree to the one that a row of cells reaches."""
    table = LeafTable(*parts)
    for tree in range(len(leaves)):
        while leaves[tree] + 1 < table.tree_offsets[tree + 1] and not _reaches(table, leaves[tree], row):
            leaves[tree] += 1


@inlined
def sum_at(table: LeafTable, values: Floats, leaves: Ints, row: Ints) -> float:
    """Minus infinity if the row needs other leaves than these."""
    total, tree = 0.0, 0
    for leaf in leaves:
        if table.tree_offsets[tree] <= leaf < table.tree_offsets[tree + 1] and _reaches(table, leaf, row):
            total, tree = total + values[leaf], tree + 1
            if tree + 1 == len(table.tree_offsets):
                break
    return total if tree + 1 == len(table.tree_offsets) else -np.inf


@inlined
def _reaches(table: LeafTable, leaf: int, row: Ints) -> bool:
    for use in range(table.leaf_offsets[leaf], table.leaf_offsets[leaf + 1]):
        condition, n_passed = table.conditions[use], 0
        cell = row[table.edge_slot[table.condition_edge[condition]]]
        for at in range(table.condition_offsets[condition], table.condition_offsets[condition + 1]):
            n_passed += table.borders[table.runs[at]] <= cell
        if n_passed % 2 == 0:
            return False
    return True
