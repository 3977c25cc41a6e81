"""A sum of trees as a table of leaves, each with the conditions that a row must meet to reach it."""

from typing import NamedTuple

from treedump.schema import Ints


class LeafTable(NamedTuple):
    """Each `x_offsets` says which entries of the next level belong to each x.

    An edge joins a tree to a slot that it reads. The tree's splits cut that slot's cells into pieces.
    """

    tree_offsets: Ints
    leaf_offsets: Ints
    conditions: Ints
    """Each leaf's conditions, one for each slot that its path narrows. Leaves share them."""
    condition_edge: Ints
    condition_offsets: Ints
    runs: Ints
    """The pieces that meet each condition: start, stop, start, stop."""
    edge_tree: Ints
    edge_slot: Ints
    edge_offsets: Ints
    borders: Ints
    """The first cell of each piece. An edge's last piece is empty, and only marks where the cells end."""
