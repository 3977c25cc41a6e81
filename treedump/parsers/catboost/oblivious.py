"""Expand oblivious trees, which have one test for each level, into nodes."""

import numpy as np

from treedump.errors import ModelFileError
from treedump.parsers.catboost.saved import CatBoostNodes
from treedump.parsers.ragged import counting, refuse_trees
from treedump.schema import Ints
from treedump.schema.arrays import offsets_of
from treedump.schema.limits import check_expansion

_MAX_DEPTH = 22  # CatBoost's own limit is 16.
_BYTES_PER_NODE = 100


def count_leaves(depths: Ints) -> Ints:
    if not len(depths):
        raise ModelFileError("it is a CatBoost model with no trees.")
    is_absurd = (depths < 0) | (depths > _MAX_DEPTH)
    refuse_trees(is_absurd, lambda tree: f"it is oblivious, with the depth {depths[tree]:,}")
    return np.left_shift(1, depths, dtype=np.int64)


def check_nodes(n_nodes: int, width: int) -> None:
    check_expansion(f"its {n_nodes:,} nodes", n_nodes * (_BYTES_PER_NODE + 16 * width))


def expand(depths: Ints, tests: Ints, width: int) -> CatBoostNodes:
    """A tree's first test sets the lowest bit of a leaf's number, so its last one is at the root."""
    n_leaves = count_leaves(depths)
    sizes = 2 * n_leaves - 1
    check_nodes(int(sizes.sum()), width)

    def by_node(by_tree: Ints) -> Ints:
        return np.repeat(by_tree.astype(np.int32), sizes)

    # In a full tree, breadth-first, node i is at level floor(log2(i + 1)), with children 2i + 1, 2i + 2.
    node = counting(sizes)
    number = node - by_node(n_leaves - 1)
    is_leaf = number >= 0
    level = np.frexp((node + 1).astype(np.float32))[1] - 1
    test = np.append(tests, 0).astype(np.int32)[np.where(is_leaf, -1, by_node(np.cumsum(depths)) - 1 - level)]
    left = np.where(is_leaf, -1, 2 * node + 1)
    return CatBoostNodes(
        sizes=sizes,
        left=left,
        right=left + 1,
        test=test,
        leaf=np.where(is_leaf, number + by_node(offsets_of(n_leaves)[:-1]), 0),
        file_id=np.where(is_leaf, number, node),
    )
