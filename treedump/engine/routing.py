"""The kernel that takes a block of rows to their leaves at once, as masks with a bit for each row."""

from typing import Any

import numpy as np

from treedump.engine.compiled import index, inlined, kernel
from treedump.engine.leaves import Leaves
from treedump.engine.mask_plan import GROUP, MOST_EXITS, MaskPlan
from treedump.engine.masks import LANES, WORDS, MaskTests, fill_masks
from treedump.engine.packing import Packed, fill_first_keys, fill_twin_keys
from treedump.engine.simd import first_items, interleave, load, spread, store
from treedump.engine.walking import record, walk
from treedump.schema import Floats, Ints

WORK_WORDS = (2 * MOST_EXITS + 8) * WORDS + 2 * LANES + GROUP * LANES // 4
"""The scratch space of `route_blocks`."""

_DIGITS = 8
"""Of an exit's number."""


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
    at, waiting, rows_at = work[:LANES], work[LANES:], work[2 * LANES + GROUP * LANES // 4 :]
    group_words = work[2 * LANES :]
    exit_of = group_words.view(np.uint8)
    will_walk = False
    for is_whole in plan.is_whole:
        will_walk |= not is_whole
    for start in range(0, len(values), LANES):
        stop = min(start + LANES, len(values))
        first_row, count = index(start), index(stop - start)
        fill_first_keys(packed, values, columns, start, stop, keys, LANES)
        if will_walk:
            fill_twin_keys(packed, keys, LANES)
        fill_masks(packed, tests, keys, count, masks, mask_scratch)
        for turn, position in enumerate(plan.order):
            first, end = plan.offsets[position], plan.offsets[position + 1]
            tree, first_exit = index(plan.first_tree + position), index(plan.first_exits[turn])
            place = plan.place_in_group[turn] if len(sums) else -1
            digits = group_words[max(place, 0) * _DIGITS * WORDS :]
            if plan.is_symmetric[position]:
                _digits_of_levels(plan.splits[5 * first : 5 * end], masks, digits)
            else:
                _split_rows(plan.splits[5 * first : 5 * end], masks, rows_at)
                _digits_of_exits(rows_at, end - first + 1, digits)
            _digits_to_bytes(digits)
            if place >= 0:
                if place == GROUP - 1:
                    output = index(leaves.first_output[tree])
                    _add_group(plan, turn - place, exit_of, count, sums, first_row, output)
                continue
            if plan.is_whole[position] and len(sums) and leaves.width == 1 and not len(leaves.output):
                output = index(leaves.first_output[tree])
                for lane in range(count):
                    sums[first_row + lane, output] += plan.exit_values[first_exit + exit_of[lane]]
                continue
            for lane in range(count):
                at[lane] = plan.exits[first_exit + exit_of[lane]]
            if not plan.is_whole[position]:
                walk(packed, keys, LANES, index(LANES - 1), at, waiting, count)
            record(leaves, tree, at, count, first_row, sums, reached)


@inlined
def _add_group(
    plan: MaskPlan, turn: int, exits: Ints, count: int, sums: Floats, first_row: int, output: int
) -> None:
    """Add the leaves of the `GROUP` trees from this turn on, in their order, as a single row does."""
    # A tuple stays in registers, while the compiler would read an array again after each write.
    firsts = first_items(plan.first_exits[turn:], GROUP)
    for lane in range(count):
        total = sums[first_row + lane, output]
        for place in range(index(GROUP)):
            total += plan.exit_values[index(firsts[place]) + exits[place * index(LANES) + lane]]
        sums[first_row + lane, output] = total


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
def _digits_of_exits(rows_at: Ints, n_exits: int, digits: Ints) -> None:
    """From a mask for each exit, make one for each binary digit of an exit's number, the lowest first."""
    nobody = spread(np.uint32(0))
    for digit in range(_DIGITS):
        odd = nobody
        if n_exits > 1:
            store(rows_at, n_exits * WORDS, nobody)
            n_exits = (n_exits + 1) >> 1
            for pair in range(n_exits):
                second = load(rows_at, (2 * pair + 1) * WORDS)
                store(rows_at, pair * WORDS, load(rows_at, 2 * pair * WORDS) | second)
                odd = odd | second
        store(digits, digit * WORDS, odd)


@inlined
def _digits_of_levels(splits: Ints, masks: Ints, digits: Ints) -> None:
    """In a symmetric tree, each level's one test is such a digit, and the last level's is the lowest."""
    end = len(splits)
    for digit in range(_DIGITS):
        right = spread(np.uint32(0))
        if end:
            right = load(masks, splits[index(end - 5)]) | load(masks, splits[index(end - 4)])
            end = (end - 5) >> 1
        store(digits, digit * WORDS, right)


@inlined
def _digits_to_bytes(digits: Ints) -> None:
    """Turn the digits' masks, in place, into a byte for each row."""
    interleave(digits)
    # Each word now holds the digits of eight rows, as a square of bits that three swaps transpose.
    squares = digits.view(np.uint64)
    for at in range(LANES // 8):
        square = _swapped(squares[at], index(7), index(0x00AA00AA00AA00AA))
        square = _swapped(square, index(14), index(0x0000CCCC0000CCCC))
        squares[at] = _swapped(square, index(28), index(0x00000000F0F0F0F0))


@inlined
def _swapped(bits: int, distance: int, chosen: int) -> int:
    """The chosen bits change places with those that lie `distance` above them."""
    differing = (bits ^ bits >> distance) & chosen
    return bits ^ differing ^ differing << distance
