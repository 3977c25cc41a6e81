"""What shuffling a group of features does to the sum of each row's leaves, for many groups in one walk.

In a shuffle, a row takes the group's values from another row, its *donor*. That matters to a tree only if
the row's own path has a split of the group where the donor turns the other way. So each path is walked
once, a *detour* starts at the first such split, and only the detours are followed to their leaves.

A row has a donor for each repeat. Those that turn off at the same split share one detour, until it meets
the group again and they disagree.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from treedump.engine.compiled import index, inlined, kernel
from treedump.engine.packing import Packed, fill_keys, goes_right, next_node, single_node, slot_of, step_of
from treedump.engine.predict import Predictor
from treedump.engine.rows import Rows
from treedump.engine.simd import WIDTH, aligned, load, spread, store
from treedump.engine.threads import map_blocks
from treedump.schema import Floats, Ints

MOST_REPEATS = WIDTH
"""In one walk. A set of repeats is a byte."""
MOST_GROUPS = 2**10
_BLOCK = 64
"""Rows that go through a tree together. In the keys, each row's lane is followed by those of its donors."""
_PAIRS_PER_TASK = 2**17
_MOST_SCRATCH = 2**23
"""Numbers, for each thread."""

# A detour is one integer. From the lowest bit up: its repeats, its *mark* (group * _BLOCK + row), its node.
_MARK_SHIFT, _NODE_SHIFT = index(8), index(32)
_BITS_AS_NUMBERS = (np.arange(2**WIDTH)[:, None] >> np.arange(WIDTH) & 1).astype(np.float64).ravel()


class ShuffledTrees(NamedTuple):
    """The trees to walk, which stand next to each other, and what their leaves add to."""

    roots: Ints
    output: Ints
    leaf_values: Floats
    """Shape (nodes, width)."""
    skips: Ints
    """Shape (trees, rows / 8), as little-endian bits: the pairs that do not count. It may be empty."""
    n_outputs: int


class _ShuffleScratch(NamedTuple):
    keys: Ints
    at: Ints
    """By row: its node."""
    waiting: Ints
    """The rows that are not yet at a leaf."""
    turned: Ints
    """By mark: the repeats that have left the row's path in this tree."""
    detours: Ints
    arrived: Ints
    """The detours that are at a leaf."""
    changes: Floats
    """By mark, output and repeat."""


def most_groups(n_outputs: int) -> int:
    """How many groups one walk may take. However few the rows, each needs scratch space for a whole block."""
    return min(max(_MOST_SCRATCH // (_BLOCK * WIDTH * n_outputs), 1), MOST_GROUPS)


def shuffled_sums(
    predictor: Predictor, forest: ShuffledTrees, rows: Rows, groups: Sequence[Ints], donors: Ints
) -> tuple[Floats, Floats]:
    """The sums of leaves, of shape (rows, outputs), and their changes, (groups, repeats, rows, outputs).

    `groups` are sets of used features that do not overlap. `donors` has the shape (repeats, rows).
    """
    trees, packed = predictor.trees, predictor.packed
    assert len(groups) <= MOST_GROUPS
    assert len(donors) <= MOST_REPEATS
    group_of_feature = np.full(trees.used_features.max(initial=0) + 2, -1, dtype=np.int32)
    for position, features in enumerate(groups):
        group_of_feature[features] = position
    # Only the entries of the trees that are walked are set, or read.
    nodes = slice(forest.roots[0], trees.offsets[trees.tree[forest.roots[-1]] + 1])
    group = np.empty(trees.n_nodes, dtype=np.int32)
    group[nodes] = group_of_feature[trees.feature[nodes]]

    sums = np.zeros((len(rows), forest.n_outputs))
    changes = np.empty((len(groups), *donors.shape, forest.n_outputs))
    flat_changes = changes.reshape(len(groups), len(donors), sums.size)
    matrix, columns = packed.matrix(rows), rows.positions(trees.used_features)
    lanes = (1 + len(donors)) * _BLOCK
    # A row and repeat have at most one detour for each group on the path.
    most_detours = lanes * (min(len(trees.levels), len(groups)) + 1)

    def fill(start: int, stop: int) -> None:
        sources = np.vstack([np.arange(start, stop), donors[:, start:stop]]).T.ravel()
        scratch = _ShuffleScratch(
            keys=np.empty(packed.n_slots * lanes, dtype=packed.nodes.dtype),
            at=np.empty(_BLOCK, dtype=np.uint32),
            waiting=np.empty(_BLOCK, dtype=np.uint32),
            turned=np.zeros(len(groups) * _BLOCK, dtype=np.uint8),
            detours=np.empty(2 * most_detours, dtype=np.uint64),
            arrived=np.empty(most_detours, dtype=np.uint64),
            changes=aligned(len(groups) * _BLOCK * forest.n_outputs * WIDTH),
        )
        given = (matrix.take(sources, axis=0), columns, start, stop)
        _shuffle(packed[:], forest[:], group, given, scratch[:], sums, flat_changes)

    task_blocks = _PAIRS_PER_TASK // (len(forest.roots) + matrix.shape[1]) // _BLOCK
    map_blocks(fill, len(rows), max(task_blocks, 1) * _BLOCK)
    return sums, changes


@kernel
def _shuffle(
    parts: tuple[Any, ...],
    forest: tuple[Any, ...],
    group: Ints,
    given: tuple[Floats, Ints, int, int],
    arrays: tuple[Any, ...],
    sums: Floats,
    changes: Floats,
) -> None:
    """The matrix in `given` has each of the rows `start:stop`, followed by its donors."""
    packed, scratch = Packed(*parts), _ShuffleScratch(*arrays)
    roots, output, leaf_values, skips, n_outputs = forest
    matrix, columns, start, stop = given
    n_turns = 1 + changes.shape[1]
    for first in range(start, stop, _BLOCK):
        offset, count = (first - start) * n_turns, min(_BLOCK, stop - first)
        fill_keys(packed, matrix, columns, offset, offset + count * n_turns, scratch.keys, n_turns * _BLOCK)
        for at in range(0, len(scratch.changes), WIDTH):
            store(scratch.changes, at, spread(0.0))
        for tree in range(len(roots)):
            n_waiting = 0
            for row in range(count):
                scratch.at[row], scratch.waiting[n_waiting] = roots[tree], row
                n_waiting += _is_counted(skips, tree, first + row)
            n_detours = _find_detours(packed, group, index(n_turns), scratch, index(n_waiting))
            n_arrived = _follow_detours(packed, group, index(n_turns), scratch, n_detours)
            _add_changes(scratch, n_arrived, leaf_values, output[tree], n_outputs)
            for k in range(index(leaf_values.shape[1])):
                for row in range(index(count)):
                    if _is_counted(skips, tree, index(first) + row):
                        sums[index(first) + row, index(output[tree]) + k] += leaf_values[scratch.at[row], k]
        _copy_changes(scratch.changes, changes, index(first * n_outputs), index(count * n_outputs), n_outputs)


@inlined
def _is_counted(skips: Ints, tree: int, row: int) -> bool:
    return not (len(skips) and skips[index(tree), index(row >> 3)] >> (row & 7) & 1)


@inlined
def _donors_going_right(split: Packed, keys: Ints, n_turns: int, row: int) -> int:
    """As a bit for each repeat. `split` comes from `single_node`."""
    own, bits = (slot_of(split, 0) * index(_BLOCK) + row) * n_turns, index(0)
    lane = own + n_turns - index(1)
    while lane != own:
        bits = bits + bits + index(goes_right(split, 0, keys[lane]))
        lane -= index(1)
    return bits


@inlined
def _find_detours(packed: Packed, group: Ints, n_turns: int, scratch: _ShuffleScratch, n_waiting: int) -> int:
    """Take the waiting rows to their leaves, a level at a time. Gives the number of detours."""
    keys, at, waiting, turned, detours, _, _ = scratch
    every, end = (index(1) << (n_turns - index(1))) - index(1), index(0)
    while n_waiting:
        n_kept = index(0)
        for position in range(n_waiting):
            row = index(waiting[position])
            node = at[row]
            split, shuffled = single_node(packed, node), group[node]
            left = node + step_of(split, 0)
            side = next_node(split, 0, keys, n_turns * index(_BLOCK), row * n_turns) - step_of(split, 0)
            if shuffled >= 0:
                mark = index(shuffled * _BLOCK) + row
                turning = (_donors_going_right(split, keys, n_turns, row) ^ side * every) & ~index(
                    turned[mark]
                )
                turned[mark] |= turning
                detours[end] = (left + (side ^ index(1))) << _NODE_SHIFT | mark << _MARK_SHIFT | turning
                end += index(turning != 0)
            at[row], waiting[n_kept] = left + side, row
            n_kept += index(step_of(packed, left + side) != 0)
        n_waiting = n_kept
    return end


@inlined
def _follow_detours(
    packed: Packed, group: Ints, n_turns: int, scratch: _ShuffleScratch, n_waiting: int
) -> int:
    """Move all detours a level at a time until each is at a leaf. Gives the number that have arrived.

    A level reads one half of `detours`, and writes the other.
    """
    keys, _, _, _, detours, arrived, _ = scratch
    source, target, n_arrived = index(0), index(len(arrived)), index(0)
    while n_waiting:
        end = target
        for position in range(source, source + n_waiting):
            detour = detours[position]
            node, mark, repeats = _unpack(detour)
            row = mark % index(_BLOCK)
            if index(group[node]) != mark // index(_BLOCK):
                child = next_node(packed, node, keys, n_turns * index(_BLOCK), row * n_turns)
            else:
                right = repeats & _donors_going_right(single_node(packed, node), keys, n_turns, row)
                left = node + step_of(packed, node)
                child = left + index(right == repeats)
                # If they disagree, those that go right become a detour of their own.
                parting = right * index(right != repeats)
                detours[end] = (left + index(1)) << _NODE_SHIFT | mark << _MARK_SHIFT | parting
                end, detour = end + index(parting != 0), detour ^ parting
            detours[end] = arrived[n_arrived] = detour + ((child - node) << _NODE_SHIFT)
            goes_on = index(step_of(packed, child) != 0)
            end, n_arrived = end + goes_on, n_arrived + (goes_on ^ index(1))
        source, target, n_waiting = target, source, end - target
    return n_arrived


@inlined
def _unpack(detour: int) -> tuple[int, int, int]:
    """Its node, mark and repeats."""
    return detour >> _NODE_SHIFT, index(np.uint32(detour)) >> _MARK_SHIFT, index(np.uint8(detour))


@inlined
def _add_changes(
    scratch: _ShuffleScratch, n_arrived: int, values: Floats, first_output: int, n_outputs: int
) -> None:
    """Add what the arrived detours change, and clear their marks for the next tree."""
    for k in range(index(values.shape[1])):
        for position in range(n_arrived):
            leaf, mark, repeats = _unpack(scratch.arrived[position])
            scratch.turned[mark] = 0
            change = values[leaf, k] - values[scratch.at[mark % index(_BLOCK)], k]
            at = (mark * index(n_outputs) + index(first_output) + k) * index(WIDTH)
            counted = load(_BITS_AS_NUMBERS, repeats * index(WIDTH))
            store(scratch.changes, at, load(scratch.changes, at) + counted * change)


@inlined
def _copy_changes(block: Floats, changes: Floats, first: int, count: int, n_outputs: int) -> None:
    """The last axis of `changes` runs over rows and their outputs, as do `first` and `count`."""
    for shuffled in range(index(len(changes))):
        start = shuffled * index(_BLOCK * n_outputs)
        for repeat in range(index(changes.shape[1])):
            for at in range(count):
                changes[shuffled, repeat, first + at] = block[(start + at) * index(WIDTH) + repeat]
