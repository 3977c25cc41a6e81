"""Expand oblivious trees, which have one test for each level, into nodes.

All the node arrays would take five times the memory of a .cbm file, and building them as much again. So the
trees are built a few at a time, and the arrays that follow from the others wait until they are asked for.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from treedump.errors import ModelFileError
from treedump.parsers.catboost.saved import CatBoostNodes, ObliviousLevels
from treedump.parsers.ragged import counting, refuse_trees
from treedump.schema import Floats, Ints, Trees
from treedump.schema.arrays import offsets_of
from treedump.schema.limits import MAX_NODES, check_expansion, check_limit

_MAX_DEPTH = 22  # CatBoost's own limit is 16.
_BYTES_PER_NODE, _BYTES_PER_VALUE = 100, 16
_NODES_AT_ONCE = 2**15
_BUILT_ARRAYS = ("left", "feature", "threshold", "missing_left", "value", "category_set")


class _ObliviousTrees(Trees):
    """`Trees` whose `depth`, `file_id` and `cover` are computed when they are first read."""

    _leaf_cover: Floats | None

    @staticmethod
    def of(given: dict[str, Any], leaf_cover: Floats | None) -> Trees:
        """Take all other fields of `Trees`, and the cover of each leaf in the order of the nodes."""
        trees = object.__new__(_ObliviousTrees)
        vars(trees).update(given, _leaf_cover=leaf_cover)
        return trees

    @cached_property
    def depth(self) -> Ints:
        """Each node's distance from its root."""
        depth = np.zeros(self.n_nodes, np.int16)
        for level, splits in enumerate(self.levels, 1):
            left = self.left[splits]
            depth[left] = depth[left + 1] = level
        return depth

    @cached_property
    def file_id(self) -> Ints:
        """A split's breadth-first number, or a leaf's number, with the sides as CatBoost has them."""
        number, is_swapped = np.zeros(self.n_nodes, np.int32), self.has_set
        for splits in self.levels:
            left = self.left[splits]
            number[left] = 2 * number[splits] + 1 + is_swapped[splits]
            number[left + 1] = 2 * number[splits] + 2 - is_swapped[splits]
        n_splits = np.diff(self.offsets) // 2
        number[self.left < 0] -= np.repeat(n_splits, n_splits + 1)
        return number

    @cached_property
    def cover(self) -> Floats | None:
        """Each node's training weight, or None if the file has none."""
        if (stored := self._leaf_cover) is None or len(stored) == self.n_nodes:
            return stored
        cover = np.zeros(self.n_nodes)
        cover[self.left < 0] = stored
        vars(self)["_leaf_cover"] = self.sum_up(cover)  # This frees the leaves' copy, even among threads.
        return cover


def count_leaves(depths: Ints) -> Ints:
    """Return the number of leaves of each oblivious tree, from its depth."""
    if not len(depths):
        raise ModelFileError("it is a CatBoost model with no trees.")
    is_absurd = (depths < 0) | (depths > _MAX_DEPTH)
    refuse_trees(is_absurd, lambda tree: f"its depth of {depths[tree]:,} is impossible for an oblivious tree")
    return np.left_shift(1, depths, dtype=np.int64)


def check_nodes(n_nodes: int, width: int) -> None:
    """Refuse nodes of `width` values each that would take far more memory than their file."""
    check_expansion(f"its {n_nodes:,} nodes", n_nodes * (_BYTES_PER_NODE + _BYTES_PER_VALUE * width))


def build_in_parts(levels: ObliviousLevels, width: int, build: Callable[[CatBoostNodes], Trees]) -> Trees:
    """Return the trees, joined from what `build` makes of a few at a time. A leaf has `width` values."""
    depths, n_leaves = levels.depths, count_leaves(levels.depths)
    offsets, first_test, first_leaf = offsets_of(2 * n_leaves - 1), offsets_of(depths), offsets_of(n_leaves)
    check_limit("nodes", n_nodes := int(offsets[-1]), MAX_NODES)
    check_nodes(n_nodes, width)
    starts = np.unique(offsets[:-1] // _NODES_AT_ONCE, return_index=True)[1].tolist()
    arrays: dict[str, Any] = {}
    sets, leaf_cover = None, np.empty(first_leaf[-1])
    for start, stop in pairwise([*starts, len(depths)]):
        tests = levels.tests[first_test[start] : first_test[stop]]
        part = build(_expand(depths[start:stop], tests, first_leaf[start:stop]))
        part.left[part.splits] += offsets[start]
        sets = sets or part.sets
        if part.cover is not None:
            leaf_cover[first_leaf[start] : first_leaf[stop]] = part.cover[part.left < 0]
        for name in _BUILT_ARRAYS:
            if (own := getattr(part, name)) is not None:
                if name not in arrays:  # A part without category sets keeps the -1.
                    arrays[name] = np.full((n_nodes, *own.shape[1:]), -1, own.dtype)
                arrays[name][offsets[start] : offsets[stop]] = own
    rounds = np.arange(len(depths), dtype=np.int32)
    per_tree = {
        "output": np.zeros_like(rounds),
        "weight": np.resize(part.weight, len(rounds)),
        "round": rounds,
    }
    given = {"precision": part.precision, "offsets": offsets, "sets": sets, **per_tree, **arrays}
    return _ObliviousTrees.of(given, None if part.cover is None else leaf_cover)


def _expand(depths: Ints, tests: Ints, first_leaf: Ints) -> CatBoostNodes:
    """Return the nodes of oblivious trees, breadth-first.

    A tree's first test sets the lowest bit of a leaf's number, so its last test is at the root.
    """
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
