"""The scratch space of the kernel in `tolls`, whose docstring explains tolls, scores and refunds."""

from typing import NamedTuple

import numpy as np

from treedump.schema import Floats, Ints
from treedump.solver.focus import indexed_curves
from treedump.solver.leaf_table import LeafTable


class Ledger(NamedTuple):
    """Who has paid what. An array is per leaf, use, condition, tree or piece, as its name says."""

    leaf_score: Floats
    leaf_edge: Ints
    """Per leaf: the edge on which it was last seen to have a condition, or -1."""
    last_use: Ints
    next_use: Ints
    """For each edge, a linked list of the live leaves' uses of its undecided conditions."""
    use_leaf: Ints
    condition_toll: Floats
    """The cheapest toll among a condition's pieces, which each of its leaves pays."""
    condition_score: Floats
    """The best score among a condition's leaves, before they pay that."""
    tree_score: Floats
    """The best score among a tree's leaves."""
    free_score: Floats
    """Per edge: the best score among the tree's leaves that have no condition on it."""
    piece_score: Floats
    """The tree's best score for a row in a piece, before it pays on that edge."""
    refund: Floats
    """Per slot."""
    toll_steps: Floats
    """The steps of the curve of all the trees' tolls."""
    curve: Floats
    """The indexed curve of all the trees' `piece_score`."""
    up_to: Floats
    down_to: Floats
    """The two curves of `SideScores`."""


def ledger_for(table: LeafTable, n_cells: Ints) -> Ledger:
    """Scratch space for a table, on a grid that has so many cells in each slot."""
    n_leaves, n_conditions, n_ranks = len(table.leaf_offsets), len(table.condition_edge), n_cells.sum() + 1
    return Ledger(
        leaf_score=np.empty(n_leaves),
        leaf_edge=np.empty(n_leaves, np.int32),
        last_use=np.empty(len(table.edge_tree), np.int32),
        next_use=np.empty(len(table.conditions), np.int32),
        use_leaf=np.empty(len(table.conditions), np.int32),
        condition_toll=np.empty(n_conditions),
        condition_score=np.empty(n_conditions),
        tree_score=np.empty(table.n_trees),
        free_score=np.empty(len(table.edge_tree)),
        piece_score=np.empty(len(table.borders)),
        refund=np.empty(len(n_cells)),
        toll_steps=np.empty(n_ranks),
        curve=indexed_curves(n_cells),
        up_to=np.empty(n_ranks),
        down_to=np.empty(n_ranks),
    )
