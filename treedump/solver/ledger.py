"""The scratch space in which `tolls` keeps its accounts."""

from typing import NamedTuple

import numpy as np

from treedump.schema import Floats, Ints
from treedump.solver.focus import range_table
from treedump.solver.leaf_table import LeafTable


class Ledger(NamedTuple):
    """Each array has an entry for each leaf, condition, tree, edge, piece, slot or rank."""

    score: Floats
    """Per leaf: its value less what it pays."""
    last_edge: Ints
    """Per leaf: the last edge on which it was found to have a condition."""
    pays: Floats
    top: Floats
    """Per condition, like `pays`: the best score of its leaves before they pay for it."""
    best: Floats
    """Per tree: its best score."""
    free: Floats
    """Per edge: the best score among the tree's leaves that take any cell of the slot."""
    gain: Floats
    """Per piece: the tree's best score there, before it pays for this slot."""
    refund: Floats
    """Per slot."""
    steps: Floats
    up_to: Floats
    down_to: Floats
    """Per rank, like the two before: the trees' best gains at or below it, and at or above it."""
    highest: Floats
    """A `range_table` of the curves."""


def ledger_for(table: LeafTable, n_cells: Ints) -> Ledger:
    n_leaves, n_conditions, n_ranks = len(table.leaf_offsets), len(table.condition_edge), n_cells.sum() + 1
    return Ledger(
        score=np.empty(n_leaves),
        last_edge=np.empty(n_leaves, dtype=np.int32),
        pays=np.empty(n_conditions),
        top=np.empty(n_conditions),
        best=np.empty(len(table.tree_offsets)),
        free=np.empty(len(table.edge_tree)),
        gain=np.empty(len(table.borders)),
        refund=np.empty(len(n_cells)),
        steps=np.empty(n_ranks),
        up_to=np.empty(n_ranks),
        down_to=np.empty(n_ranks),
        highest=range_table(n_cells),
    )
