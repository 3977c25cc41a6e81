"""Expand oblivious trees, which have one test for each level, into nodes."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from treedump.errors import ModelFileError
from treedump.parsers.catboost.saved import CatBoostNodes, ObliviousLevels
from treedump.parsers.ragged import counting, refuse_trees
from treedump.schema import Ints, Trees
from treedump.schema.arrays import offsets_of
from treedump.schema.limits import MAX_NODES, check_expansion, check_limit
from treedump.schema.trees import NODE_ARRAYS

_MAX_DEPTH = 22  # CatBoost's own limit is 16.
_BYTES_PER_NODE = 100
_NODES_AT_ONCE = 2**16


def count_leaves(depths: Ints) -> Ints:
    if not len(depths):
        raise ModelFileError("it is a CatBoost model with no trees.")
    is_absurd = (depths < 0) | (depths > _MAX_DEPTH)
    refuse_trees(is_absurd, lambda tree: f"it is oblivious, with the depth {depths[tree]:,}")
    return np.left_shift(1, depths, dtype=np.int64)


def check_nodes(n_nodes: int, width: int) -> None:
    check_expansion(f"its {n_nodes:,} nodes", n_nodes * (_BYTES_PER_NODE + 16 * width))


def build_in_parts(levels: ObliviousLevels, width: int, build: Callable[[CatBoostNodes], Trees]) -> Trees:
    """Nodes take five times the memory of their file, and building them as much again. So few go at once."""
    depths, n_leaves = levels.depths, count_leaves(levels.depths)
    offsets, first_test, first_leaf = offsets_of(2 * n_leaves - 1), offsets_of(depths), offsets_of(n_leaves)
    check_limit("nodes", n_nodes := int(offsets[-1]), MAX_NODES)
    check_nodes(n_nodes, width)
    starts = np.unique(offsets[:-1] // _NODES_AT_ONCE, return_index=True)[1].tolist()
    arrays: dict[str, Any] = {}
    sets = None
    for start, stop in pairwise([*starts, len(depths)]):
        tests = levels.tests[first_test[start] : first_test[stop]]
        part = build(_expand(depths[start:stop], tests, first_leaf[start:stop]))
        part.left[part.splits] += offsets[start]
        sets = sets or part.sets
        for name in ("left", "depth", *NODE_ARRAYS):
            if (own := getattr(part, name)) is not None:
                if name not in arrays:  # A part without category sets keeps the -1.
                    arrays[name] = np.full((n_nodes, *own.shape[1:]), -1, own.dtype)
                arrays[name][offsets[start] : offsets[stop]] = own
    rounds = np.arange(len(depths), dtype=np.int32)
    arrays |= {
        "output": np.zeros_like(rounds),
        "weight": np.resize(part.weight, len(rounds)),
        "round": rounds,
    }
    return replace(part, offsets=offsets, sets=sets, **arrays)


def _expand(depths: Ints, tests: Ints, first_leaf: Ints) -> CatBoostNodes:
    """A tree's first test sets the lowest bit of a leaf's number, so its last one is at the root."""
    n_leaves = count_leaves(depths)
    sizes = 2 * n_leaves - 1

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
        leaf=np.where(is_leaf, number + by_node(first_leaf), 0),
        file_id=np.where(is_leaf, number, node),
    )
