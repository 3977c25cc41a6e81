"""The kernels that take rows to their leaves: a block of rows at once, or a few rows one by one."""

from typing import Any

import numpy as np

from treedump.engine.compiled import index, inlined, kernel
from treedump.engine.leaves import Leaves, add_leaves
from treedump.engine.mask_plan import MOST_EXITS, MaskPlan
from treedump.engine.masks import LANES, WORDS, MaskTests, fill_masks
from treedump.engine.packing import Packed, fill_keys, next_node, step_of
from treedump.engine.simd import append_digits, load, prefetch, spread, store
from treedump.schema import Floats, Ints

WORK_WORDS = (2 * MOST_EXITS + 8) * WORDS + 3 * LANES
"""The scratch space of `route_blocks`."""

_BITS_AS_BYTES = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little").view(np.uint64)


@kernel
def route_blocks(
    packed_parts: tuple[Any, ...],
    leaf_parts: tuple[Any, ...],
    test_parts: tuple[Any, ...],
    plan_parts: tuple[Any, ...],
    values: Floats,
    columns: Ints,
    scratch: tuple[Ints, Ints, Ints, Ints],
    sums: Floats,
    reached: Ints,
) -> None:
    """Add each row's weighted leaves to `sums` or, if that is empty, write its leaves to `reached`."""
    packed, leaves, tests, plan = (
        Packed(*packed_parts),
        Leaves(*leaf_parts),
        MaskTests(*test_parts),
        MaskPlan(*plan_parts),
    )
    keys, masks, mask_scratch, work = scratch
    at, waiting, exit_of, rows_at = (
        work[:LANES],
        work[LANES:],
        work[2 * LANES :].view(np.uint8),
        work[3 * LANES :],
    )
    for start in range(0, len(values), LANES):
        stop = min(start + LANES, len(values))
        first_row, count = index(start), index(stop - start)
        fill_keys(packed, values, columns, start, stop, keys, LANES)
        fill_masks(packed, tests, keys, count, masks, mask_scratch)
        for position in range(len(plan.is_whole)):
            first, end = plan.offsets[position], plan.offsets[position + 1]
            tree, first_exit = index(plan.first_tree + position), index(first + position)
            if plan.is_symmetric[position]:
                _number_by_levels(plan.splits[5 * first : 5 * end], masks, exit_of)
            else:
                _split_rows(plan.splits[5 * first : 5 * end], masks, rows_at)
                _number_exits(rows_at, end - first + 1, exit_of)
            if plan.is_whole[position] and len(sums) and leaves.width == 1 and not len(leaves.output):
                output = index(leaves.first_output[tree])
                for lane in range(count):
                    sums[first_row + lane, output] += plan.exit_values[first_exit + exit_of[lane]]
                continue
            for lane in range(count):
                at[lane] = plan.exits[first_exit + exit_of[lane]]
            if not plan.is_whole[position]:
                _walk(packed, keys, LANES, index(LANES - 1), at, waiting, count)
            _record(leaves, tree, at, count, first_row, sums, reached)


@kernel
def route_few(
    packed_parts: tuple[Any, ...],
    leaf_parts: tuple[Any, ...],
    roots: Ints,
    values: Floats,
    columns: Ints,
    keys: Ints,
    work: Ints,
    sums: Floats,
    reached: Ints,
) -> None:
    """As `route_blocks`, with each row walking down all the trees together. `work` has two words a tree."""
    packed, leaves = Packed(*packed_parts), Leaves(*leaf_parts)
    n_trees = index(len(roots))
    for row in range(len(values)):
        fill_keys(packed, values, columns, row, row + 1, keys, 1)
        for tree in range(n_trees):
            work[tree] = roots[tree]
        _walk(packed, keys, 1, index(0), work, work[n_trees:], n_trees)
        for tree in range(n_trees):
            _record(leaves, tree, work[tree:], index(1), index(row), sums, reached)


@inlined
def _split_rows(splits: Ints, masks: Ints, rows_at: Ints) -> None:
    """Pass the mask of all rows down a tree's top."""
    store(rows_at, MOST_EXITS * WORDS, spread(np.uint32(2**32 - 1)))
    for at in range(index(0), index(len(splits)), index(5)):
        rows = load(rows_at, splits[at + index(2)])
        right = rows & (load(masks, splits[at]) | load(masks, splits[at + index(1)]))
        left_at, right_at = splits[at + index(3)], splits[at + index(4)]
        store(rows_at, left_at, rows ^ right)
        store(rows_at, right_at, right)


@inlined
def _number_exits(rows_at: Ints, n_exits: int, exit_of: Ints) -> None:
    """Turn a mask for each exit into a byte for each row, a binary digit at a time."""
    nobody, digit, eights = spread(np.uint32(0)), index(0), exit_of.view(np.uint64)
    odd_bytes = rows_at[2 * MOST_EXITS * WORDS :].view(np.uint8)
    for byte in range(LANES // 8):
        eights[byte] = 0
    while n_exits > 1:
        store(rows_at, n_exits * WORDS, nobody)
        n_exits, odd = (n_exits + 1) >> 1, nobody
        for pair in range(n_exits):
            second = load(rows_at, (2 * pair + 1) * WORDS)
            store(rows_at, pair * WORDS, load(rows_at, 2 * pair * WORDS) | second)
            odd = odd | second
        store(rows_at, 2 * MOST_EXITS * WORDS, odd)
        for byte in range(LANES // 8):
            eights[byte] |= _BITS_AS_BYTES[odd_bytes[byte]] << digit
        digit += index(1)


@inlined
def _number_by_levels(splits: Ints, masks: Ints, exit_of: Ints) -> None:
    """In a symmetric tree, each level's one test gives a binary digit of a row's exit."""
    eights, long_masks = exit_of.view(np.uint64), masks.view(np.uint64)
    for word in range(index(LANES // 64)):
        numbers, first_of_level = spread(np.uint64(0)), index(0)
        while first_of_level < len(splits):
            one, other = splits[first_of_level] >> index(1), splits[first_of_level + index(1)] >> index(1)
            numbers = append_digits(numbers, long_masks[one + word] | long_masks[other + word])
            first_of_level = index(2) * first_of_level + index(5)
        store(eights, index(8) * word, numbers)


@inlined
def _walk(
    packed: Packed, keys: Ints, lanes: int, lane_mask: int, at: Ints, waiting: Ints, count: int
) -> None:
    """Move walkers a level at a time, so that their loads overlap. Walker i reads lane `i & lane_mask`."""
    for walker in range(count):
        waiting[walker] = walker
        prefetch(packed.nodes, 2 * at[walker])
    while count:
        n_kept = index(0)
        for turn in range(count):
            waiting[n_kept] = walker = waiting[turn]
            n_kept += index(step_of(packed, at[walker]) != 0)
        count = n_kept
        for turn in range(count):
            walker = waiting[turn]
            at[walker] = node = next_node(packed, at[walker], keys, lanes, walker & lane_mask)
            prefetch(packed.nodes, 2 * node)


@inlined
def _record(
    leaves: Leaves, tree: int, at: Ints, count: int, first_row: int, sums: Floats, reached: Ints
) -> None:
    if len(sums):
        add_leaves(leaves, tree, at, count, sums, first_row)
    else:
        for lane in range(count):
            reached[first_row + lane, tree] = at[lane]
