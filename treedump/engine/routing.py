"""The kernel that takes many rows to their leaves, a block at a time.

For each block, `masks.py` makes a mask for each test, with a bit for each row. In each tree, a few vector
instructions for each split then sort all the rows among the exits of the tree's top, which `mask_plan.py`
describes. Rows whose exit is not a leaf walk the rest of the way.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treedump.engine.compiled import index, inlined, lean_kernel
from treedump.engine.leaves import Leaves
from treedump.engine.mask_plan import MOST_SPLITS, TWIG_EXITS, MaskPlan
from treedump.engine.masks import (
    ALL_BITS,
    LANES,
    WORDS,
    MaskScratch,
    Tests,
    fill_masks,
    mask_scratch,
    only_if,
)
from treedump.engine.packing import Packed, fill_first_keys, fill_twin_keys
from treedump.engine.simd import (
    MOST_IN_REGISTERS,
    WIDTH,
    aligned,
    load,
    look_up,
    prefetch,
    spread,
    store,
)
from treedump.engine.walking import record, walk
from treedump.schema import Floats, Ints

_DIGITS = 16
"""The bits of an exit's number."""


class _Scratch(NamedTuple):
    """The space in which `route_blocks` works on one block of rows."""

    keys: Ints
    branches: Ints
    """For each branch of one tree, the mask of its rows."""
    digits: Ints
    """For each binary digit of an exit's number, the lowest first, the mask of the rows that have a 1."""
    exit_of: Ints
    """The same memory, in which `_join_digits` leaves the numbers."""
    totals: Floats
    """The sum of one output, during a run of trees, for each row at its `_place`."""
    nodes: Ints
    """By row, where it stands in one tree."""
    waiting: Ints
    """The rows that are still walking."""


def block_scratch(packed: Packed, chunks: list[Tests]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The two scratch arguments of `route_blocks`, large enough for the tests of any of these chunks."""
    digits = aligned(_DIGITS * WORDS, np.uint64)
    scratch = _Scratch(
        keys=aligned(packed.n_slots * LANES, packed.nodes.dtype),
        branches=aligned((MOST_SPLITS + 2) * WORDS, np.uint64),
        digits=digits,
        exit_of=digits.view(np.uint16),
        totals=aligned(LANES),
        nodes=np.empty(LANES, np.uint32),
        waiting=np.empty(LANES, np.uint32),
    )
    scratch.totals.fill(0)  # Lanes without a row are added up too, and arbitrary bits could be slow to add.
    return scratch[:], mask_scratch(packed, chunks)[:]


@lean_kernel
def route_blocks(
    packed_parts: tuple[Any, ...],
    leaf_parts: tuple[Any, ...],
    test_parts: tuple[Any, ...],
    plan_parts: tuple[Any, ...],
    scratch_parts: tuple[Any, ...],
    mask_scratch_parts: tuple[Any, ...],
    values: Floats,
    columns: Ints,
    sums: Floats,
    reached: Ints,
) -> None:
    """Add each row's weighted leaves to `sums` or, if that is empty, write its leaves to `reached`.

    An output gets its leaves one by one in the order of the trees, so the sum has the bits of `walk_rows`'s.
    """
    packed, leaves, plan = Packed(*packed_parts), Leaves(*leaf_parts), MaskPlan(*plan_parts)
    keys, branches, digits, exit_of, totals, nodes, waiting = scratch_parts
    for_masks = MaskScratch(*mask_scratch_parts)
    masks, will_walk = for_masks.masks, False
    for top in plan.tops:
        will_walk |= not top["is_whole"]
    for start in range(0, len(values), LANES):
        stop = min(start + LANES, len(values))
        first_row, count = index(start), index(stop - start)
        has_missing = fill_first_keys(packed, values, columns, start, stop, keys, LANES)
        if will_walk:
            fill_twin_keys(packed, keys, LANES)
        fill_masks(packed, Tests(*test_parts), keys, count, has_missing, for_masks)
        for top in plan.tops:
            tree, first_exit = index(top["tree"]), index(top["first_twig"] * TWIG_EXITS)
            forks = plan.forks[top["first_fork"] : top["first_fork"] + top["n_forks"]]
            twigs = plan.twigs[top["first_twig"] : top["first_twig"] + top["n_forks"] + 1]
            store(branches, 0, spread(ALL_BITS))
            if top["is_symmetric"]:
                _digits_of_twigs(twigs[:1], masks, branches, digits)
                n_digits = _digits_of_levels(forks, masks, digits)
            else:
                _take_forks(forks, masks, branches)
                _digits_of_twigs(twigs, masks, branches, digits)
                n_digits = _digits_of_branches(branches, len(twigs), digits)
            _join_digits(digits, n_digits)
            if top["is_in_run"] and len(sums):
                output = index(leaves.first_output[tree])
                if top["opens_run"]:
                    for lane in range(count):
                        totals[_place(lane)] = sums[first_row + lane, output]
                _add_exits(plan.exit_values[first_exit:], TWIG_EXITS * len(twigs), exit_of, totals)
                if top["closes_run"]:
                    for lane in range(count):
                        sums[first_row + lane, output] = totals[_place(lane)]
                continue
            for lane in range(count):
                nodes[lane] = plan.exits[first_exit + exit_of[_place(lane)]]
            if not top["is_whole"]:
                walk(packed, keys, LANES, index(LANES - 1), nodes, waiting, count)
                for lane in range(count):
                    prefetch(leaves.value, nodes[lane] * leaves.width)
            record(leaves, tree, nodes, count, first_row, sums, reached)


@inlined
def _take_forks(forks: NDArray[np.void], masks: Ints, branches: Ints) -> None:
    """Sort the rows of branch 0 into all the branches."""
    for position in range(len(forks)):
        fork = forks[index(position)]
        at = fork["branch"]
        rows = load(branches, at)
        left = rows & load(masks, fork["test"])
        store(branches, at, left)
        store(branches, (position + 1) * WORDS, rows ^ left)


@inlined
def _digits_of_twigs(twigs: NDArray[np.void], masks: Ints, branches: Ints, digits: Ints) -> None:
    """Write the two lowest digits: which rows go right at the upper split of their twig, and at the lower."""
    upper_left = lower_left = spread(np.uint64(0))
    for branch in range(len(twigs)):
        twig, rows = twigs[index(branch)], load(branches, branch * WORDS)
        left = rows & load(masks, twig["test"])
        upper_left = upper_left | left
        lower_left = (
            lower_left
            | left & load(masks, twig["left_test"])
            | (rows ^ left) & load(masks, twig["right_test"])
        )
    store(digits, 0, lower_left ^ ALL_BITS)
    store(digits, WORDS, upper_left ^ ALL_BITS)


@inlined
def _digits_of_branches(branches: Ints, n_branches: int, digits: Ints) -> int:
    """Write the digits after the lowest two, and give the number of all.

    The next digit is 1 in the odd branches. Merging each with the even one before it halves the numbers.
    """
    nobody, n_digits = spread(np.uint64(0)), 2
    while n_branches > 1:
        in_odd = nobody
        store(branches, n_branches * WORDS, nobody)
        n_branches = (n_branches + 1) >> 1
        for pair in range(n_branches):
            odd = load(branches, (2 * pair + 1) * WORDS)
            store(branches, pair * WORDS, load(branches, 2 * pair * WORDS) | odd)
            in_odd = in_odd | odd
        store(digits, n_digits * WORDS, in_odd)
        n_digits += 1
    return n_digits


@inlined
def _digits_of_levels(forks: NDArray[np.void], masks: Ints, digits: Ints) -> int:
    """`_digits_of_branches` for a symmetric tree, where the one test of each level is a digit."""
    end, n_digits = len(forks), 2
    while end:
        store(digits, n_digits * WORDS, load(masks, forks[index(end - 1)]["test"]) ^ ALL_BITS)
        end >>= 1
        n_digits += 1
    return n_digits


@inlined
def _join_digits(digits: Ints, n_digits: int) -> None:
    """Turn the masks of the digits, in place, into a 16-bit number for each row, which stands at `_place`.

    The same 16 bits of all 16 masks form a square, of digits by rows, and four exchanges transpose it.
    """
    for digit in range(_DIGITS):
        store(digits, digit * WORDS, only_if(digit < n_digits, load(digits, digit * WORDS)))
    _exchange_bits(digits, 8, 0x00FF_00FF_00FF_00FF)
    _exchange_bits(digits, 4, 0x0F0F_0F0F_0F0F_0F0F)
    _exchange_bits(digits, 2, 0x3333_3333_3333_3333)
    _exchange_bits(digits, 1, 0x5555_5555_5555_5555)


@inlined
def _exchange_bits(digits: Ints, distance: int, chosen: int) -> None:
    """In each two masks that are `distance` apart, swap the second's chosen bits with the first's others."""
    for pair in range(_DIGITS // 2):
        first = (pair + (pair & -distance)) * WORDS
        second = first + distance * WORDS
        low, high = load(digits, first), load(digits, second)
        differing = (low >> index(distance) ^ high) & index(chosen)
        store(digits, first, low ^ differing << index(distance))
        store(digits, second, high ^ differing)


@inlined
def _place(lane: int) -> int:
    """Where `_join_digits` leaves the number of a row."""
    return lane % index(_DIGITS) * index(LANES // _DIGITS) + lane // index(_DIGITS)


@inlined
def _add_exits(values: Floats, n_exits: int, exit_of: Ints, totals: Floats) -> None:
    """Add the value of each row's exit to its total. The smaller the table, the quicker the look-up."""
    if n_exits <= 2 * WIDTH:
        for lane in range(0, LANES, WIDTH):
            store(totals, lane, load(totals, lane) + look_up(values, 16, exit_of, lane))
    elif n_exits <= MOST_IN_REGISTERS:
        for lane in range(0, LANES, WIDTH):
            store(totals, lane, load(totals, lane) + look_up(values, MOST_IN_REGISTERS, exit_of, lane))
    else:
        for lane in range(0, LANES, WIDTH):
            store(totals, lane, load(totals, lane) + look_up(values, 0, exit_of, lane))
