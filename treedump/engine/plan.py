"""How to take a block of rows through each tree, and how to add up the leaves that they reach."""

from typing import NamedTuple

import numpy as np

from treedump.schema import Floats, Ints, Trees
from treedump.schema.arrays import offsets_of

_BUSY_SHARE = 1 / 14
"""Testing every row at a split, in vector instructions, pays if about this share of them gets there."""
_SMALL_TREE = 20
"""A tree with no more splits than this is done with once they are all tested that way."""


class Plan(NamedTuple):
    """Rows are first swept through a tree's busy splits. They then all take some steps, then finish alone."""

    roots: Ints
    busy_offsets: Ints
    busy: Ints
    common_steps: Ints
    most_steps: Ints
    """By tree: the longest way from the last busy split to a leaf."""


class Leaves(NamedTuple):
    """Node n adds `weight * value[n * width + k]` to output `first_output + k`, or to `output[n * width + k]`."""

    value: Floats
    output: Ints
    """Empty unless the leaves are mostly zeros, as in a fully grown forest with many classes."""
    width: int
    first_output: Ints
    weight: Floats


def plan_routes(trees: Trees) -> Plan:
    """The plan changes how long the rows take, and never where they end."""
    is_small = np.diff(trees.offsets) // 2 <= _SMALL_TREE
    share = np.exp2(-trees.depth.astype(np.float32))
    if trees.cover is not None:
        with np.errstate(all="ignore"):
            share = np.nan_to_num(trees.cover / trees.cover[trees.roots][trees.tree]).clip(0, 1)
    is_busy = (trees.left >= 0) & ((share >= _BUSY_SHARE) | is_small[trees.tree])
    if trees.category_set is not None:
        is_busy &= trees.category_set < 0
    steps = np.zeros(trees.n_nodes, dtype=np.int32)
    for splits in trees.levels:
        is_busy[splits] &= steps[splits] == 0
        steps[trees.left[splits]] = steps[trees.left[splits] + 1] = steps[splits] + ~is_busy[splits]
    is_leaf = trees.left < 0
    most = np.maximum.reduceat(steps, trees.roots)
    mean = np.add.reduceat(steps * share * is_leaf, trees.roots)
    # A step that all rows take costs less than one that keeps a list of the unfinished ones.
    common = np.where(mean * 1.5 >= most, most, np.minimum(mean * 0.6, most))
    n_busy = np.add.reduceat(is_busy, trees.roots, dtype=np.int64)
    return Plan(trees.roots, offsets_of(n_busy), np.flatnonzero(is_busy), common.astype(np.int32), most)


def gather_leaves(trees: Trees) -> Leaves:
    dense = Leaves(trees.value.reshape(-1), np.empty(0, np.uint16), trees.width, trees.output, trees.weight)
    if trees.width < 8:
        return dense
    counts = (trees.value != 0) & (trees.left < 0)[:, None]
    sizes = counts.sum(axis=1)
    if (width := int(sizes.max())) > trees.width // 4:
        return dense
    node, k = counts.nonzero()
    at = node * width + np.arange(len(node)) - offsets_of(sizes)[node]
    value, output = np.zeros(trees.n_nodes * width), np.zeros(trees.n_nodes * width, dtype=np.uint16)
    value[at], output[at] = trees.value[node, k], trees.output[trees.tree[node]] + k
    return dense._replace(value=value, output=output, width=width) if width else dense
