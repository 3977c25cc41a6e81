"""For a block of rows, make a *mask* for each distinct test: a bit for each row, set if the row goes left.

Many splits make the same test, and a row that is below one cut is below all the higher ones. So this costs
much less than comparing each row at each split would.
"""

from typing import NamedTuple

import numpy as np

from treedump.engine.compiled import index, inlined, pasted
from treedump.engine.packing import Packed, goes_right, single_node
from treedump.engine.simd import COMPARED, WIDTH, aligned, below, count_bits, load, spread, store
from treedump.schema import Flags, Ints

WORDS = WIDTH
"""A mask is one vector, of this many 64-bit words."""
LANES = 64 * WORDS
"""The rows in a block."""
ALL_BITS = np.uint64(2**64 - 1)
_FEW_CUTS = 40
"""Up to this many cuts, comparing every row with each is quicker than ranking the rows among them."""


class Tests(NamedTuple):
    """The distinct tests of some splits, slot by slot. Test i gets mask i."""

    slots: Ints
    offsets: Ints
    """Where each slot's tests start."""
    cuts: Ints
    """By test, rising within a slot."""
    missing_right: Flags
    """By test: it sends missing values right."""
    nodes: Ints
    """By test: a split that makes it."""


class MaskScratch(NamedTuple):
    """The space in which `fill_masks` sorts the rows of one slot into groups, by rank or by category."""

    masks: Ints
    """The result, and after it the mask of one slot's missing values."""
    mask_parts: Ints
    """The same memory, with an item for each `COMPARED` rows."""
    group_of: Ints
    """By row."""
    groups: Ints
    """A mask for each group. All zeros between uses."""
    group_bytes: Ints
    """The same memory. A view that is made in a kernel takes long to compile."""
    group_keys: Ints
    """The highest key of each group."""
    category_groups: Ints
    """By category: its group plus 1, or 0 if no row has it. All zeros between uses."""


def distinct_tests(packed: Packed, splits: Ints) -> tuple[Tests, Ints]:
    """The tests that these splits make, and the position of each split's test among them."""
    cut, link = packed.nodes[2 * splits], packed.nodes[2 * splits + 1]
    slot, missing_right = link & (packed.first_twin - 1), link & packed.first_twin != 0
    order = np.lexsort((missing_right, cut, slot))
    is_new = np.arange(len(splits)) == 0
    for part in (slot[order], cut[order], missing_right[order]):
        is_new[1:] |= part[1:] != part[:-1]
    test_of = np.empty(len(splits), np.int64)
    test_of[order] = is_new.cumsum() - 1
    chosen = order[is_new]
    slots, starts = np.unique(slot[chosen].astype(np.int64), return_index=True)
    nodes = splits[chosen].astype(np.int64)
    return Tests(slots, np.append(starts, len(chosen)), cut[chosen], missing_right[chosen], nodes), test_of


def mask_scratch(packed: Packed, chunks: list[Tests]) -> MaskScratch:
    """Scratch space that is large enough for any of these sets of tests."""
    masks = aligned((max(len(tests.cuts) for tests in chunks) + 1) * WORDS, np.uint64)
    n_groups = max(np.diff(tests.offsets).max(initial=LANES) for tests in chunks) + COMPARED
    groups = aligned(n_groups * WORDS, np.uint64)
    groups.fill(0)
    return MaskScratch(
        masks=masks,
        mask_parts=masks.view(np.uint16),
        group_of=np.zeros(LANES, np.uint32),
        groups=groups,
        group_bytes=groups.view(np.uint8),
        group_keys=aligned(2 * n_groups, packed.nodes.dtype),
        category_groups=np.zeros(len(packed.categories) + 2, np.uint32),
    )


@pasted
def fill_masks(
    packed: Packed, tests: Tests, keys: Ints, count: int, has_missing: bool, scratch: MaskScratch
) -> None:
    """Write the mask of each test. `keys` has `LANES` lanes; those after `count` give arbitrary bits."""
    masks, missing = scratch.masks, len(tests.cuts)
    for position in range(len(tests.slots)):
        slot, first, end = tests.slots[position], tests.offsets[position], tests.offsets[position + 1]
        slot_keys, slot_masks = keys[slot * LANES :], masks[first * WORDS :]
        if slot >= packed.n_used:
            _by_category(packed, tests.nodes[first:end], slot_keys, count, slot_masks, scratch)
            continue
        if end - first > _FEW_CUTS:
            _by_ranking(tests.cuts[first:end], slot_keys, count, slot_masks, scratch)
        else:
            for test in range(first, end):
                _compare(slot_keys, tests.cuts[index(test)], scratch.mask_parts, test)
        # A missing value has the lowest key, so it has gone left at every test so far.
        if has_missing:
            _compare(slot_keys, np.iinfo(keys.dtype).min, scratch.mask_parts, missing)
            for test in range(first, end):
                moved = only_if(tests.missing_right[index(test)], load(masks, missing * WORDS))
                store(masks, test * WORDS, load(masks, test * WORDS) ^ moved)


@inlined
def only_if(condition: bool, mask: Ints) -> Ints:
    """The mask if the condition holds, or else an empty one, without a branch."""
    return mask & np.uint64(-np.int64(condition))


@inlined
def _compare(keys: Ints, cut: int, mask_parts: Ints, mask: int) -> None:
    """Set the bits of one mask for the keys that are at most the cut."""
    for part in range(LANES // COMPARED):
        mask_parts[index(mask * (LANES // COMPARED) + part)] = below(keys, part * COMPARED, cut + 1)


@inlined
def _by_ranking(cuts: Ints, keys: Ints, count: int, masks: Ints, scratch: MaskScratch) -> None:
    """Group the rows by their *rank*, the number of cuts below their key. Ranks up to i go left at cut i.

    The search takes every 256th cut, say, then every 16th and then every one, and compares 16 at each step.
    """
    ranks, pivots = scratch.group_of, scratch.group_keys
    for lane in range(count):
        ranks[lane] = 0
    stride = COMPARED
    while stride * COMPARED <= len(cuts):
        stride *= COMPARED
    while stride > COMPARED:
        _fill_pivots(cuts, stride, pivots)
        for lane in range(count):
            ranks[lane] = _refined(ranks[lane], pivots, keys[lane])
        stride //= COMPARED
    # Most slots need only the last two steps, which are quicker together.
    finest = pivots[_fill_pivots(cuts, COMPARED, pivots) :]
    _fill_pivots(cuts, 1, finest)
    for lane in range(count):
        ranks[lane] = _refined(_refined(ranks[lane], pivots, keys[lane]), finest, keys[lane])
    _fill_groups(count, scratch)
    left = nobody = spread(np.uint64(0))
    for at in range(0, len(cuts) * WORDS, WORDS):
        left = left | load(scratch.groups, at)
        store(masks, at, left)
        store(scratch.groups, at, nobody)
    store(scratch.groups, len(cuts) * WORDS, nobody)


@inlined
def _fill_pivots(cuts: Ints, stride: int, pivots: Ints) -> int:
    """Write the *pivots*, the last of every `stride` cuts, and pad them with the highest key.

    It gives the end of those that `_refined` can read.
    """
    n_pivots = len(cuts) // stride
    for at in range(n_pivots):
        pivots[index(at)] = cuts[index((at + 1) * stride - 1)]
    for at in range(COMPARED):
        pivots[index(n_pivots + at)] = np.iinfo(pivots.dtype).max
    return (n_pivots // COMPARED + 1) * COMPARED


@inlined
def _refined(rank: int, pivots: Ints, key: int) -> int:
    """A key's rank among the pivots, from its rank among every 16th of them."""
    return rank * COMPARED + count_bits(below(pivots, rank * COMPARED, key))


@inlined
def _by_category(
    packed: Packed, nodes: Ints, keys: Ints, count: int, masks: Ints, scratch: MaskScratch
) -> None:
    """Group the rows by category, so that each set is asked once about each category that the block has."""
    n_groups, nobody = 0, spread(np.uint64(0))
    for lane in range(count):
        key = index(keys[lane])
        if not scratch.category_groups[key]:
            scratch.group_keys[n_groups] = key
            n_groups += 1
            scratch.category_groups[key] = n_groups
        scratch.group_of[lane] = scratch.category_groups[key] - 1
    _fill_groups(count, scratch)
    for test in range(len(nodes)):
        split, right = single_node(packed, nodes[test]), nobody
        for group in range(n_groups):
            is_right = goes_right(split, 0, scratch.group_keys[index(group)])
            right = right | only_if(is_right, load(scratch.groups, group * WORDS))
        store(masks, test * WORDS, right ^ ALL_BITS)
    for group in range(n_groups):
        scratch.category_groups[scratch.group_keys[group]] = 0
        store(scratch.groups, group * WORDS, nobody)


@inlined
def _fill_groups(count: int, scratch: MaskScratch) -> None:
    """Set each row's bit in the mask of its group."""
    for lane in range(count):
        at = scratch.group_of[lane] * index(8 * WORDS) + (lane >> index(3))
        scratch.group_bytes[at] |= np.uint8(1 << (lane & index(7)))
