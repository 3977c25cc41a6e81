"""What shuffling a group of features does to the sum of each row's leaves, for many groups in one walk.

In a shuffle, a row takes the group's values from another row, its *donor*. That matters to a tree only if
the row's own path has a split of the group where the donor turns the other way. So each path is walked
once, a *detour* starts at the first such split, and only the detours are followed to their leaves.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import uint64 as index

from treedump.engine.compiled import inlined, kernel
from treedump.engine.packing import Packed, fill_keys, goes_right, next_node, slot_of, step_of
from treedump.engine.predict import Predictor
from treedump.engine.threads import map_blocks
from treedump.schema import Floats, Ints
from treedump.tables.rows import Rows

MOST_REPEATS = 8
"""Shuffles in one walk. Each has a bit in a byte."""
_BLOCK = 64
"""Rows that go through a tree together. Lane `turn * _BLOCK + r` holds row r (turn 0), then its donors."""
_PAIRS_PER_TASK = 2**17


class Forest(NamedTuple):
    """The trees to walk, and what their leaves add to."""

    roots: Ints
    output: Ints
    leaf_values: Floats
    """Shape (nodes, width)."""
    skips: Ints
    """Shape (trees, rows / 8), as bits in little-endian order: pairs that do not count. It may be empty."""
    n_outputs: int


class _Scratch(NamedTuple):
    at: Ints
    """By row: its node."""
    waiting: Ints
    """The rows, and later the detours, that are not yet at a leaf."""
    detours: Ints
    """Triples: node, the donor's lane, group."""
    turned: Ints
    """By group and row: the repeats that have left the row's path in this tree, as bits."""


def shuffled_sums(
    predictor: Predictor, forest: Forest, rows: Rows, groups: Sequence[Ints], donors: Ints
) -> tuple[Floats, Floats]:
    """The sums of leaves, of shape (rows, outputs), and their changes, (groups, repeats, rows, outputs).

    `groups` are sets of used features that do not overlap. `donors` has the shape (repeats, rows).
    """
    trees, packed, n_groups = predictor.trees, predictor.packed, len(groups)
    group_of_feature = np.full(trees.used_features.max(initial=0) + 2, -1, dtype=np.int32)
    for position, features in enumerate(groups):
        group_of_feature[features] = position
    # Only the entries of the trees that are walked are set, or read.
    nodes = slice(forest.roots[0], trees.offsets[trees.tree[forest.roots[-1]] + 1])
    group = np.empty(trees.n_nodes, dtype=np.int32)
    group[nodes] = group_of_feature[trees.feature[nodes]]
    n_outputs = forest.n_outputs
    sums, changes = np.zeros((len(rows), n_outputs)), np.zeros((n_groups, *donors.shape, n_outputs))
    matrix, columns = packed.matrix(rows), rows.positions(trees.used_features)
    lanes = (1 + len(donors)) * _BLOCK
    most_detours = lanes * (min(len(trees.levels), n_groups) + 1)

    def fill(start: int, stop: int) -> None:
        block_rows = np.arange(start, stop + -(stop - start) % _BLOCK).clip(max=stop - 1)
        sources = np.vstack([block_rows, donors[:, block_rows]]).reshape(1 + len(donors), -1, _BLOCK)
        scratch = (
            np.empty(_BLOCK, dtype=np.uint32),
            np.empty(most_detours, dtype=np.uint32),
            np.empty(3 * most_detours, dtype=np.uint32),
            np.zeros(n_groups * _BLOCK, dtype=np.uint8),
        )
        keys = np.empty(packed.n_slots * lanes, dtype=packed.nodes.dtype)
        block = matrix[sources.swapaxes(0, 1).ravel()]
        _shuffle(
            tuple(packed), tuple(forest), group, block, columns, start, stop, keys, scratch, sums, changes
        )

    task_blocks = _PAIRS_PER_TASK // (len(forest.roots) + matrix.shape[1]) // _BLOCK
    map_blocks(fill, len(rows), max(task_blocks, 1) * _BLOCK)
    return sums, changes


@kernel
def _shuffle(
    parts: tuple[Ints, int, int, Ints, Ints, Floats, Ints],
    forest: tuple[Ints, Ints, Floats, Ints, int],
    group: Ints,
    matrix: Floats,
    columns: Ints,
    start: int,
    stop: int,
    keys: Ints,
    arrays: tuple[Ints, Ints, Ints, Ints],
    sums: Floats,
    changes: Floats,
) -> None:
    """`matrix` has the lanes of each block of the rows `start:stop`, one block after another."""
    packed, scratch = Packed(*parts), _Scratch(*arrays)
    roots, output, leaf_values, skips, _ = forest
    at, waiting, detours, turned = scratch
    n_repeats, width = changes.shape[1], index(leaf_values.shape[1])
    lanes = (1 + n_repeats) * _BLOCK
    for first in range(start, stop, _BLOCK):
        offset = (first - start) * (1 + n_repeats)
        fill_keys(packed, matrix, columns, offset, offset + lanes, keys, lanes)
        for tree in range(len(roots)):
            n_waiting, fed = 0, index(output[tree])
            for row in range(min(_BLOCK, stop - first)):
                at[row], waiting[n_waiting] = roots[tree], row
                n_waiting += not (len(skips) and skips[tree, (first + row) >> 3] >> (row & 7) & 1)
            n_detours = _find_detours(packed, group, keys, n_repeats, scratch, n_waiting)
            for row in range(min(_BLOCK, stop - first)):
                if not (len(skips) and skips[tree, (first + row) >> 3] >> (row & 7) & 1):
                    for k in range(width):
                        sums[index(first + row), fed + k] += leaf_values[at[row], k]
            _follow_detours(packed, group, keys, lanes, scratch, n_detours)
            for one in range(0, 3 * n_detours, 3):
                leaf, lane, shuffled = detours[index(one)], detours[index(one + 1)], detours[index(one + 2)]
                row, repeat = index(lane % _BLOCK), index(lane // _BLOCK - 1)
                turned[index(shuffled * _BLOCK) + row] = 0
                if width == 1:
                    change = leaf_values[leaf, 0] - leaf_values[at[row], 0]
                    changes[shuffled, repeat, index(first) + row, fed] += change
                    continue
                for k in range(width):
                    change = leaf_values[leaf, k] - leaf_values[at[row], k]
                    changes[shuffled, repeat, index(first) + row, fed + k] += change


@inlined
def _find_detours(
    packed: Packed, group: Ints, keys: Ints, n_repeats: int, scratch: _Scratch, count: int
) -> int:
    """Take the waiting rows to their leaves, a level at a time. Gives the number of detours."""
    at, waiting, detours, turned = scratch
    lanes, end = index((1 + n_repeats) * _BLOCK), index(0)
    n_waiting = index(count)
    while n_waiting:
        n_kept = index(0)
        for turn in range(n_waiting):
            row = index(waiting[turn])
            node = at[row]
            first = slot_of(packed, node) * lanes + row
            left, is_right = node + step_of(packed, node), goes_right(packed, node, keys[first])
            if group[node] >= 0:
                mark = index(group[node] * _BLOCK) + row
                before, now = index(turned[mark]), index(0)
                for repeat in range(index(n_repeats)):
                    ahead = (repeat + index(1)) * index(_BLOCK)
                    turns = index(goes_right(packed, node, keys[first + ahead]) != is_right)
                    detours[end] = left + index(not is_right)
                    detours[end + index(1)] = row + ahead
                    detours[end + index(2)] = group[node]
                    end += index(3) * (turns & ~(before >> repeat))
                    now |= turns << repeat
                turned[mark] = before | now
            at[row], waiting[n_kept] = left + index(is_right), row
            n_kept += index(step_of(packed, left + index(is_right)) != 0)
        n_waiting = n_kept
    return int(end // index(3))


@inlined
def _follow_detours(
    packed: Packed, group: Ints, keys: Ints, lanes: int, scratch: _Scratch, count: int
) -> None:
    """Move all detours a level at a time until each is at a leaf."""
    _, waiting, detours, _ = scratch
    n_waiting = index(0)
    for one in range(0, 3 * count, 3):
        waiting[n_waiting] = one
        n_waiting += index(step_of(packed, detours[index(one)]) != 0)
    while n_waiting:
        n_kept = index(0)
        for turn in range(n_waiting):
            one = index(waiting[turn])
            node, lane = detours[one], index(detours[one + index(1)])
            lane &= index(-np.int64(group[node] == detours[one + index(2)]) | (_BLOCK - 1))
            node = next_node(packed, node, keys, lanes, lane)
            detours[one], waiting[n_kept] = node, one
            n_kept += index(step_of(packed, node) != 0)
        n_waiting = n_kept
