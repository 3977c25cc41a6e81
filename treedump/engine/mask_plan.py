"""Choose the splits that a whole block of rows takes at once, as masks with a bit for each row.

A tree's *top* is its most visited splits, and its *exits* are the nodes just below them: for most boosted
trees, all the leaves. A plan changes how long the rows take, and never where they end.

The last two levels on each way down a top are a *twig*, and the splits above the twigs are *forks*. The
forks sort the rows into numbered *branches*, each of which ends in one twig. All rows start in branch 0,
and the tree's nth fork moves those that go right there from their branch to branch n. A row's exit is
numbered by its branch, followed by two binary digits for its turns in the twig. In a symmetric tree, as
CatBoost grows them, the branches are instead numbered from left to right.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treedump.engine.masks import LANES, WORDS, Tests, distinct_tests
from treedump.engine.packing import Packed
from treedump.engine.simd import MOST_IN_REGISTERS
from treedump.schema import Flags, Floats, Ints, Trees
from treedump.schema.arrays import offsets_of, owners_of
from treedump.schema.node_values import left_shares

MOST_SPLITS = 1023
"""In one tree's top. The masks of more branches would not stay in the fastest cache."""
_LEAST_SHARE = 1 / 128
"""Of the rows. In a tree too large to be all top, a split that fewer reach is cheaper to walk through."""
_FEW_CATEGORIES = 64
"""A set's mask takes a step for each category. With more than these, that pays only where many rows come."""
_CHUNK_NODES = 2**18
"""Trees are taken in chunks of about this many nodes, which stay in the cache while all rows pass."""

TWIG_EXITS = 4
"""The ways through the two levels of a twig."""

# Tests and branches are given as the first word of their mask.
_FORK = np.dtype([("test", np.uint32), ("branch", np.uint32)])
_TWIG = np.dtype([("test", np.uint32), ("left_test", np.uint32), ("right_test", np.uint32)])
_TOP = np.dtype(
    [
        *[(name, np.uint32) for name in ("tree", "first_fork", "n_forks", "first_twig")],
        ("is_symmetric", np.bool_),  # The top is full, and each of its levels makes one test.
        ("is_whole", np.bool_),  # All its exits are leaves.
        # A *run* is whole trees in a row that each add one number to the same output.
        *[(name, np.bool_) for name in ("is_in_run", "opens_run", "closes_run")],
    ],
    align=True,
)


class MaskPlan(NamedTuple):
    """The tops of a chunk of trees."""

    tops: NDArray[np.void]
    """A record of `_TOP` for each tree. Trees that feed the same output keep their order."""
    forks: NDArray[np.void]
    """Records of `_FORK`, tree by tree, with parents before their children."""
    twigs: NDArray[np.void]
    """Records of `_TWIG`, tree by tree and branch by branch."""
    exits: Ints
    """The four exits of each twig. Where it lacks a split, any test stands in, and both ways meet."""
    exit_values: Floats
    """The weighted first value of each of those, and then some padding for `simd.look_up`."""


def plan_chunks(trees: Trees, packed: Packed) -> list[tuple[Tests, MaskPlan]]:
    """The tests and the plan of each chunk of trees, in the order of the trees."""
    top = _top_splits(trees, packed)
    # Each chunk reads the rows anew, so it must have enough trees to be worth that.
    by_size = trees.roots // _CHUNK_NODES
    by_count = np.arange(len(trees)) // (packed.n_used // 2 + 1)
    chunk = by_size if by_size[-1] < by_count[-1] else by_count
    bounds = [0, *(np.flatnonzero(np.diff(chunk)) + 1).tolist(), len(trees)]
    return [_plan(trees, packed, top, start, stop) for start, stop in pairwise(bounds)]


def _top_splits(trees: Trees, packed: Packed) -> Ints:
    """The splits of all the trees' tops, in rising order. A split's parent is always among them."""
    left_share = np.full(trees.n_nodes, 0.5)
    if trees.cover is not None:
        # New rows go where no training row went, so no share is taken to be 0.
        left_share = left_shares(trees, trees.cover).clip(0.01, 0.99)
    least_by_tree = np.where(np.diff(trees.offsets) // 2 <= MOST_SPLITS, 0, _LEAST_SHARE)
    n_categories = np.zeros(trees.used_features.max(initial=0) + 1)
    n_categories[trees.used_features[packed.set_columns]] = np.diff(packed.category_offsets)
    least_for_set = np.where(n_categories > _FEW_CATEGORIES, n_categories.clip(max=LANES) / (4 * LANES), 0)

    share, levels, nodes = np.ones(trees.n_nodes), [trees.splits[:0]], trees.roots
    while len(nodes := nodes[trees.left[nodes] >= 0]):
        least = least_by_tree[trees.tree[nodes]]
        if trees.category_set is not None:
            least += np.where(trees.category_set[nodes] >= 0, least_for_set[trees.feature[nodes]], 0)
        nodes = nodes[share[nodes] >= least]
        levels.append(nodes)
        left = trees.left[nodes]
        share[left] = share[nodes] * left_share[nodes]
        share[left + 1] = share[nodes] * (1 - left_share[nodes])
        nodes = np.concatenate([left, left + 1])
    splits = np.concatenate(levels)
    # The sort is stable, so a parent comes before its children even if their shares underflow.
    splits = splits[np.lexsort((-share[splits], trees.tree[splits]))]
    return np.asarray(np.sort(splits[_places(trees.tree[splits]) < MOST_SPLITS]))


def _places(tree: Ints) -> Ints:
    """For items that are sorted by tree, the position of each among those of its own tree."""
    return np.asarray(np.arange(len(tree)) - offsets_of(np.bincount(tree))[tree])


def _plan(trees: Trees, packed: Packed, top: Ints, start: int, stop: int) -> tuple[Tests, MaskPlan]:
    """The tests and the plan of the trees `start:stop`. Nodes and trees count from the chunk's first."""
    first_node, end_node = trees.offsets[start], trees.offsets[stop]
    left, tree = trees.left[first_node:end_node] - first_node, trees.tree[first_node:end_node] - start
    splits = top[top.searchsorted(first_node) : top.searchsorted(end_node)] - first_node
    tests, test_of = distinct_tests(packed, splits + first_node)
    test, is_top = np.zeros(len(left), np.uint32), np.zeros(len(left), dtype=bool)
    test[splits], is_top[splits] = test_of * WORDS, True

    def children(nodes: Ints) -> Ints:
        """Two for each node, side by side. An exit stands for both of its own."""
        pairs = np.where(is_top[nodes, None], left[nodes, None] + [0, 1], nodes[:, None])
        return pairs.ravel()

    # A fork has a split of the top among its grandchildren.
    forks = splits[is_top[children(children(splits))].reshape(-1, TWIG_EXITS).any(axis=1)]
    fork_offsets = offsets_of(np.bincount(tree[forks], minlength=stop - start))
    twig_offsets = fork_offsets + np.arange(len(fork_offsets))
    branch = _branches(forks, left, tree)
    # Each branch ends at a root or a fork's child that is no fork itself, where its twig starts.
    reached = np.concatenate([trees.roots[start:stop] - first_node, children(forks)])
    twigs = np.setdiff1d(np.sort(reached), forks, assume_unique=True)
    twig_tests = np.column_stack([test[twigs], test[children(twigs)].reshape(-1, 2)])
    is_symmetric = _are_symmetric(trees.depth[forks + first_node], test[forks], fork_offsets, twig_tests)
    order = np.lexsort((np.where(is_symmetric[tree[twigs]], twigs, branch[twigs]), tree[twigs]))
    exits = children(children(twigs[order])) + first_node

    tops = np.zeros(stop - start, _TOP)
    tops["tree"], tops["is_symmetric"] = np.arange(start, stop), is_symmetric
    tops["first_fork"], tops["n_forks"] = fork_offsets[:-1], np.diff(fork_offsets)
    tops["first_twig"] = twig_offsets[:-1]
    tops["is_whole"] = np.logical_and.reduceat(trees.left[exits] < 0, TWIG_EXITS * twig_offsets[:-1])
    values = trees.value[exits, 0] * trees.weight[trees.tree[exits]]
    return tests, MaskPlan(
        tops=_in_runs(tops, trees.output[start:stop]) if trees.width == 1 else tops,
        forks=np.column_stack([test[forks], branch[forks] * WORDS]).astype(np.uint32).ravel().view(_FORK),
        twigs=twig_tests[order].ravel().view(_TWIG),
        exits=exits.astype(np.uint32),
        exit_values=np.append(values, np.zeros(MOST_IN_REGISTERS)),
    )


def _branches(forks: Ints, left: Ints, tree: Ints) -> Ints:
    """By node, the branch in which rows arrive there. It is set for the roots and the forks' children."""
    branch = np.zeros(len(left), np.int64)
    branch[left[forks] + 1] = _places(tree[forks]) + 1
    # A left child stays in its parent's branch. Each round doubles how far up `source` has followed that.
    source, lefts = np.arange(len(left)), left[forks]
    source[lefts] = forks
    for _ in range(MOST_SPLITS.bit_length()):
        source[lefts] = source[source[lefts]]
    branch[lefts] = branch[source[lefts]]
    return branch


def _in_runs(tops: NDArray[np.void], output: Ints) -> NDArray[np.void]:
    """The tops of trees that give one number each, sorted by their output and with their runs marked."""
    order = np.argsort(output, kind="stable")
    tops, output = tops[order], output[order]
    tops["is_in_run"] = is_whole = tops["is_whole"]
    continues = is_whole[1:] & is_whole[:-1] & (output[1:] == output[:-1])
    tops["opens_run"], tops["closes_run"] = ~np.append(False, continues), ~np.append(continues, False)
    return tops


def _are_symmetric(depth: Ints, test: Ints, offsets: Ints, twig_tests: Ints) -> Flags:
    """By tree, from each fork's depth and test, where each tree's forks start, and the twigs' three tests."""
    sizes, tree = np.diff(offsets), owners_of(offsets)
    # In a full tree, the forks from the (2 ** level)th on are at that level.
    level = np.frexp(_places(tree) + 1)[1] - 1
    is_unlike = (level != depth) | (test != test[offsets[tree] + 2**level - 1])
    first_twigs = offsets_of(sizes + 1)[:-1]
    upper, left, right = twig_tests.T
    first = first_twigs.repeat(sizes + 1)
    is_twig_alike = (upper == upper[first]) & (left == left[first]) & (right == left)
    are_forks_alike = (sizes & (sizes + 1) == 0) & (np.bincount(tree, is_unlike, len(sizes)) == 0)
    return np.asarray(are_forks_alike & np.logical_and.reduceat(is_twig_alike, first_twigs))
