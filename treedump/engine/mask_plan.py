"""Choose the splits that a whole block of rows takes at once, as masks with a bit for each row.

A tree's *top* is its most visited splits, and its *exits* are the nodes just below them: for most boosted
trees, all the leaves. A plan changes how long the rows take, and never where they end.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from treedump.engine.masks import LANES, WORDS, MaskTests, distinct_tests
from treedump.engine.packing import Packed
from treedump.schema import Flags, Floats, Ints, Trees
from treedump.schema.arrays import offsets_of, owners_of
from treedump.schema.node_values import left_shares

MOST_EXITS = 256
"""So that a row's exit fits in a byte."""
GROUP = 8
"""The leaves of this many trees in a row are added to a sum while it is in a register."""
_CHUNK_NODES = 2**19
"""Trees are taken in chunks of about this many nodes, which stay in the cache while all rows pass."""


class MaskPlan(NamedTuple):
    """The tops of a chunk of trees. The rows at exit i have mask i; those at split i, `MOST_EXITS + i`."""

    first_tree: int
    offsets: Ints
    """Where each tree's splits start. It has one more exit than splits."""
    splits: Ints
    """Parents first, each as the first words of five masks: two that go right, its own and its children's."""
    exits: Ints
    exit_values: Floats
    """The first weighted value of each exit that is a leaf."""
    is_whole: Ints
    """By tree: all its exits are leaves."""
    is_symmetric: Ints
    """By tree: its top is full, and each level makes one test, as in CatBoost."""
    order: Ints
    """The tree of each turn. Those of one output follow each other, in their own order."""
    first_exits: Ints
    """By turn: where the tree's exits start."""
    place_in_group: Ints
    """By turn: the position among `GROUP` whole trees that feed one output, or -1."""


def plan_chunks(trees: Trees, packed: Packed) -> list[tuple[MaskTests, MaskPlan]]:
    top = _top_splits(trees, packed)
    # Each chunk reads the rows anew, so it must have enough trees to be worth that.
    by_size = trees.roots // _CHUNK_NODES
    by_count = np.arange(len(trees)) // (packed.n_used // 2 + 1)
    chunk = by_size if by_size[-1] < by_count[-1] else by_count
    bounds = [0, *(np.flatnonzero(np.diff(chunk)) + 1).tolist(), len(trees)]
    return [_plan(trees, packed, top, start, stop) for start, stop in pairwise(bounds)]


def _top_splits(trees: Trees, packed: Packed) -> Ints:
    """In rising order, and with all their ancestors."""
    left_share = np.full(trees.n_nodes, 0.5)
    if trees.cover is not None:
        left_share = left_shares(trees, trees.cover).clip(0.01, 0.99)
    # Testing a set takes a step for each category, which pays only where many rows come.
    n_categories = np.zeros(trees.used_features.max(initial=0) + 1)
    n_categories[trees.used_features[packed.set_columns]] = np.diff(packed.category_offsets)
    set_cost = np.where(n_categories > 64, n_categories.clip(max=LANES), 0)
    share, candidates = np.ones(trees.n_nodes), [trees.splits[:0]]
    is_small = np.diff(trees.offsets) // 2 < MOST_EXITS
    nodes = trees.roots
    while len(nodes := nodes[trees.left[nodes] >= 0]):
        cost = np.where(is_small[trees.tree[nodes]], 0, 1)
        if trees.category_set is not None:
            cost = cost + set_cost[trees.feature[nodes]] * (trees.category_set[nodes] >= 0)
        nodes = nodes[share[nodes] * 4 * LANES >= cost]
        candidates.append(nodes)
        left = trees.left[nodes]
        share[left], share[left + 1] = (
            share[nodes] * left_share[nodes],
            share[nodes] * (1 - left_share[nodes]),
        )
        nodes = np.concatenate([left, left + 1])
    splits = np.concatenate(candidates)
    # The sort is stable, so a parent comes before its children even if their shares underflow.
    splits = splits[np.lexsort((-share[splits], trees.tree[splits]))]
    tree = trees.tree[splits]
    rank = np.arange(len(splits)) - offsets_of(np.bincount(tree, minlength=len(trees)))[tree]
    return np.asarray(np.sort(splits[rank < MOST_EXITS - 1]))


def _plan(trees: Trees, packed: Packed, top: Ints, start: int, stop: int) -> tuple[MaskTests, MaskPlan]:
    first_node, end = trees.offsets[start], trees.offsets[stop]
    splits = top[top.searchsorted(first_node) : top.searchsorted(end)]
    left = trees.left[splits]
    is_exit = np.zeros(end - first_node, dtype=bool)
    is_exit[np.concatenate([trees.roots[start:stop], left, left + 1]) - first_node] = True
    is_exit[splits - first_node] = False
    exits = np.flatnonzero(is_exit) + first_node

    offsets = splits.searchsorted(trees.offsets[start : stop + 1])
    split_tree, exit_tree = trees.tree[splits] - start, trees.tree[exits] - start
    mask = np.empty(end - first_node, dtype=np.int64)
    mask[splits - first_node] = MOST_EXITS + np.arange(len(splits)) - offsets[split_tree]
    mask[exits - first_node] = np.arange(len(exits)) - offsets[exit_tree] - exit_tree
    tests, *rights = distinct_tests(packed, splits)
    masks = [*rights, *(mask[nodes - first_node] for nodes in (splits, left, left + 1))]
    is_whole = np.bincount(exit_tree, trees.left[exits] >= 0, stop - start) == 0
    output = trees.output[start:stop]
    order = np.argsort(output, kind="stable") if trees.width == 1 else np.arange(stop - start)
    return tests, MaskPlan(
        start,
        offsets,
        (np.stack(masks, axis=1) * WORDS).astype(np.uint32).ravel(),
        exits.astype(np.uint32),
        trees.value[exits, 0] * trees.weight[trees.tree[exits]],
        is_whole,
        _are_symmetric(trees.depth[splits], rights, offsets),
        order,
        offsets[order] + order,
        _places_in_groups(is_whole[order] & (trees.width == 1), output[order]),
    )


def _places_in_groups(may_join: Flags, output: Ints) -> Ints:
    continues = np.append(False, may_join[1:] & may_join[:-1] & (output[1:] == output[:-1]))
    run_offsets = np.append(np.flatnonzero(~continues), len(output))
    run = owners_of(run_offsets)
    place = np.arange(len(output)) - run_offsets[run]
    return np.where(place // GROUP < np.diff(run_offsets)[run] // GROUP, place % GROUP, -1)


def _are_symmetric(depth: Ints, rights: list[Ints], offsets: Ints) -> Ints:
    """By tree, from its top's splits: their depths, the masks that go right, and where each tree's start."""
    sizes = np.diff(offsets)
    tree = owners_of(offsets)
    position = np.arange(len(depth)) - offsets[tree]
    level = np.frexp(position + 1)[1] - 1
    first_of_level = offsets[tree] + 2**level - 1
    is_odd = (level != depth) | np.any([masks != masks[first_of_level] for masks in rights], axis=0)
    return np.asarray((np.bincount(tree, is_odd, len(sizes)) == 0) & (sizes & (sizes + 1) == 0))
