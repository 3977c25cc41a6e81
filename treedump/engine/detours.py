"""The kernel of permutation importance: where the rows go in each tree once some features are shuffled.

In a shuffle, a row takes the values of a *group* of features from another row, its *donor*. That matters to
a tree only if the row's own path has a split on the group where the donor turns the other way. So each path
is walked once, a *detour* starts at the first such split, and only the detours are followed to their leaves.

A row has one donor for each repeat of the shuffle, and a set of repeats is a byte with a bit for each. The
repeats that turn off at the same split share one detour, until it meets the group again and they disagree.

A *case* is one row of the block at hand with one group shuffled. Its number is `group * BLOCK + row`.

Whether a row goes on is as hard to foresee as a coin toss, so the loops avoid branching on it. They always
write the next item of a list, and `append_if` then moves the list's end only if the item counts.
"""

from typing import Any, NamedTuple, cast

import numpy as np

from treedump.engine.compiled import index, inlined, kernel
from treedump.engine.packing import Packed, fill_keys, keys_going_right, next_node, slot_of, step_of
from treedump.engine.simd import WIDTH, add_where, append_if, load, store
from treedump.schema import Floats, Ints

BLOCK = 64
"""The rows that go through a tree together."""

# A detour is one integer, so that it is moved in one instruction. From the lowest bit up, it holds
# its set of repeats (8 bits), its case (24 bits) and the node that it has come to.
_CASE_SHIFT, _NODE_SHIFT = cast(int, np.uint64(8)), cast(int, np.uint64(32))


class ShuffledTrees(NamedTuple):
    """The trees to walk, which stand next to each other, and what their leaves add to."""

    roots: Ints
    output: Ints
    """For each tree, the first output that it feeds."""
    leaf_values: Floats
    """Shape (nodes, width)."""
    skips: Ints
    """Shape (trees, rows / 8), as little-endian bits: the rows that each tree leaves out. It may be empty."""
    n_outputs: int


class DetourScratch(NamedTuple):
    """What the kernel keeps about the block and the tree at hand."""

    keys: Ints
    """As `packing.py` lays them out. Each row's lane is followed by those of its donors."""
    own_keys: Ints
    """The rows' keys without the donors'. Most steps read only these, and they fit in the nearest cache."""
    at: Ints
    """By row: the node that it has come to, unshuffled."""
    waiting: Ints
    """The rows that are not yet at a leaf."""
    turned: Ints
    """By case: the repeats that have left the row's path."""
    detours: Ints
    """Those that are not yet at a leaf. Each level of the tree reads one half and writes the other."""
    arrived: Ints
    """The detours that are at a leaf."""
    changes: Floats
    """By value of a leaf, case and repeat: the changes so far to the outputs at hand."""


@kernel
def add_shuffled(
    packed_parts: tuple[Any, ...],
    tree_parts: tuple[Any, ...],
    order: Ints,
    group: Ints,
    matrix: Floats,
    columns: Ints,
    start: int,
    scratch_parts: tuple[Any, ...],
    sums: Floats,
    changes: Floats,
) -> None:
    """Add to `sums`, by output and row, and to `changes`, by group, repeat, output and row.

    `matrix` has the rows from `start` on, each followed by its donors. `group` has each node's group, or -1.
    `order` lists the trees by output, so that the scratch space need hold the changes of only one.
    """
    packed, scratch = Packed(*packed_parts), DetourScratch(*scratch_parts)
    roots, output, leaf_values, skips, _ = tree_parts
    row_lanes = 1 + changes.shape[1]
    for offset in range(0, len(matrix), row_lanes * BLOCK):
        stop = min(offset + row_lanes * BLOCK, len(matrix))
        first, count = index(start + offset // row_lanes), index((stop - offset) // row_lanes)
        fill_keys(packed, matrix, columns, offset, stop, scratch.keys, row_lanes * BLOCK)
        for lane in range(index(len(scratch.own_keys))):
            scratch.own_keys[lane] = scratch.keys[lane * index(row_lanes)]
        for turn in range(len(order)):
            tree, n_rows = index(order[turn]), index(0)
            for row in range(count):
                scratch.at[row] = roots[tree]
                n_rows = append_if(_is_counted(skips, tree, first + row), row, scratch.waiting, n_rows)
            n_detours = _find_detours(packed, group, index(row_lanes), scratch, n_rows)
            n_arrived = _follow_detours(packed, group, index(row_lanes), scratch, n_detours)
            _add_changes(scratch, n_arrived, leaf_values)
            for k in range(index(leaf_values.shape[1])):
                for row in range(count):
                    if _is_counted(skips, tree, first + row):
                        sums[index(output[tree]) + k, first + row] += leaf_values[scratch.at[row], k]
            if turn == len(order) - 1 or output[order[turn + 1]] != output[tree]:
                _move_changes(scratch.changes, changes, output[tree], leaf_values.shape[1], first, count)


@inlined
def _is_counted(skips: Ints, tree: int, row: int) -> bool:
    return not (len(skips) and skips[tree, row >> index(3)] >> (row & index(7)) & 1)


@inlined
def _detour(node: int, case: int, repeats: int) -> int:
    return node << _NODE_SHIFT | case << _CASE_SHIFT | repeats


@inlined
def _unpack(detour: int) -> tuple[int, int, int]:
    """A detour's node, case and repeats."""
    return detour >> _NODE_SHIFT, index(np.uint32(detour)) >> _CASE_SHIFT, index(np.uint8(detour))


@inlined
def _donors_going_right(packed: Packed, node: int, keys: Ints, row_lanes: int, row: int) -> int:
    """The repeats in which the row's donor goes right at a node."""
    own_key = (slot_of(packed, node) * index(BLOCK) + row) * row_lanes
    return keys_going_right(packed, node, keys, own_key + index(1), row_lanes - index(1))


@inlined
def _find_detours(packed: Packed, group: Ints, row_lanes: int, scratch: DetourScratch, n_waiting: int) -> int:
    """Take the waiting rows to their leaves, a level at a time. Return the number of detours that start."""
    keys, own_keys, at, waiting, turned, detours, _, _ = scratch
    all_repeats = (index(1) << (row_lanes - index(1))) - index(1)
    n_detours: int = index(0)
    while n_waiting:
        n_kept = index(0)
        for position in range(n_waiting):
            row = index(waiting[position])
            node = index(at[row])
            child = next_node(packed, node, own_keys, BLOCK, row)
            if group[node] >= 0:
                case, left = index(group[node] * BLOCK) + row, node + step_of(packed, node)
                side = child - left  # 1 if the row goes right, else 0.
                disagreeing = _donors_going_right(packed, node, keys, row_lanes, row) ^ (side * all_repeats)
                turning, other_child = disagreeing & ~index(turned[case]), left + (side ^ index(1))
                turned[case] |= turning
                n_detours = append_if(turning != 0, _detour(other_child, case, turning), detours, n_detours)
            at[row] = child
            n_kept = append_if(step_of(packed, child) != 0, row, waiting, n_kept)
        n_waiting = n_kept
    return n_detours


@inlined
def _follow_detours(
    packed: Packed, group: Ints, row_lanes: int, scratch: DetourScratch, n_waiting: int
) -> int:
    """Move all detours a level at a time until each is at a leaf. Return the number that have arrived."""
    keys, own_keys, _, _, _, detours, arrived, _ = scratch
    source, target = index(0), index(len(arrived))
    n_arrived: int = index(0)
    while n_waiting:
        end = target
        for position in range(source, source + n_waiting):
            detour = detours[position]
            node, case, repeats = _unpack(detour)
            row = case % index(BLOCK)
            if index(group[node]) != case // index(BLOCK):
                child = next_node(packed, node, own_keys, BLOCK, row)
            else:
                going_right = repeats & _donors_going_right(packed, node, keys, row_lanes, row)
                left = node + step_of(packed, node)
                child = left + index(going_right == repeats)
                # If the repeats disagree, those that go right become a detour of their own.
                parting = index(0) if going_right == repeats else going_right
                end = append_if(parting != 0, _detour(left + index(1), case, parting), detours, end)
                detour ^= parting
            moved, is_at_leaf = detour + ((child - node) << _NODE_SHIFT), step_of(packed, child) == 0
            end = append_if(not is_at_leaf, moved, detours, end)
            n_arrived = append_if(is_at_leaf, moved, arrived, n_arrived)
        source, target, n_waiting = target, source, end - target
    return n_arrived


@inlined
def _add_changes(scratch: DetourScratch, n_arrived: int, values: Floats) -> None:
    """Add how far each detour's leaf differs from the row's own, and clear `turned` for the next tree."""
    width = index(values.shape[1])
    for k in range(width):
        for position in range(n_arrived):
            leaf, case, repeats = _unpack(scratch.arrived[position])
            scratch.turned[case] = 0
            change = values[leaf, k] - values[scratch.at[case % index(BLOCK)], k]
            at = (k * index(len(scratch.turned)) + case) * index(WIDTH)
            store(scratch.changes, at, add_where(load(scratch.changes, at), repeats, change))


@inlined
def _move_changes(block: Floats, changes: Floats, output: int, width: int, first: int, count: int) -> None:
    """Add the block's changes to those of `width` outputs and `count` rows, and set them to 0."""
    for k in range(width):
        for shuffled in range(len(changes)):
            first_case = index((k * len(changes) + shuffled) * BLOCK)
            for repeat in range(index(changes.shape[1])):
                for row in range(count):
                    at = (first_case + row) * index(WIDTH) + repeat
                    changes[shuffled, repeat, index(output + k), first + row] += block[at]
                    block[at] = 0
