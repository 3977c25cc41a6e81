"""For a block of rows, the mask of those that go right at each distinct test.

Many splits share a test, and the tests on one feature are nested, so this costs little for each split.
"""

from typing import NamedTuple

import numpy as np

from treedump.engine.compiled import index, inlined
from treedump.engine.packing import Packed, goes_right, single_node
from treedump.engine.simd import WIDTH, above, load, spread, store
from treedump.schema import Ints
from treedump.schema.arrays import offsets_of

WORDS = WIDTH
"""A mask is this many 32-bit words."""
LANES = 32 * WORDS
"""The rows in a block."""
_FEW_CUTS = 48
"""Up to this many cuts, comparing every row with each is quicker than ranking the rows among them."""


class MaskTests(NamedTuple):
    """Tests by slot, with rising cuts. They send missing values left; each slot's first mask has those."""

    slots: Ints
    offsets: Ints
    cuts: Ints
    nodes: Ints
    """A split that makes each test."""


def distinct_tests(packed: Packed, splits: Ints) -> tuple[MaskTests, Ints, Ints]:
    """The tests that these splits make, and for each split the two masks whose rows go right there."""
    twins = 1 << (packed.slot_bits - 1)
    cut, link = packed.nodes[2 * splits], packed.nodes[2 * splits + 1]
    slot = link & (twins - 1)
    order = np.lexsort((cut, slot))
    cut, slot = cut[order], slot[order]
    opens_slot = np.diff(slot, prepend=-1) != 0
    is_new = opens_slot | (cut != np.roll(cut, 1))
    position = np.cumsum(is_new) + np.cumsum(opens_slot) - 1
    size = position.max(initial=-1) + 1
    cuts = np.full(size, np.iinfo(cut.dtype).min, cut.dtype)
    nodes, test_of = np.zeros(size, np.int64), np.empty_like(position)
    cuts[position], nodes[position], test_of[order] = cut, splits[order], position
    offsets = offsets_of(np.diff(position[opens_slot] - 1, append=size))
    missing_of = offsets[offsets.searchsorted(test_of) - 1]
    tests = MaskTests(slot[opens_slot].astype(np.int64), offsets, cuts, nodes)
    return tests, test_of, np.where(link & twins, missing_of, test_of)


def scratch_size(packed: Packed) -> int:
    """The words that `fill_masks` needs, which must start as zeros."""
    return LANES * (WORDS + 1) + WORDS + int(np.diff(packed.category_offsets).max(initial=0)) + 2


@inlined
def fill_masks(packed: Packed, tests: MaskTests, keys: Ints, count: int, masks: Ints, scratch: Ints) -> None:
    """`keys` has `LANES` lanes, of which `count` are rows. The bits of the others mean nothing."""
    for position in range(len(tests.slots)):
        slot, first, end = tests.slots[position], tests.offsets[position], tests.offsets[position + 1]
        slot_keys, slot_masks = keys[slot * LANES :], masks[first * WORDS : end * WORDS]
        if slot >= packed.n_used:
            _by_category(packed, tests.nodes[first:end], slot_keys, count, slot_masks, scratch)
            continue
        n_compared = end - first if end - first <= _FEW_CUTS else 1
        if n_compared < end - first:
            _by_ranking(tests.cuts[first:end], slot_keys, count, slot_masks, scratch)
        _by_comparing(tests.cuts[first : first + n_compared], slot_keys, slot_masks.view(np.uint8))
        store(slot_masks, 0, load(slot_masks, 0) ^ np.uint32(2**32 - 1))


@inlined
def _by_comparing(cuts: Ints, keys: Ints, mask_bytes: Ints) -> None:
    for test in range(len(cuts)):
        cut = cuts[index(test)]
        for byte in range(LANES // 8):
            mask_bytes[index(test * (LANES // 8) + byte)] = above(load(keys, 8 * byte), cut)


@inlined
def _mark(masks: Ints, mask: int, lane: int) -> None:
    masks[index(mask) * index(WORDS) + (lane >> index(5))] |= np.uint32(1 << (lane & index(31)))


@inlined
def _by_ranking(cuts: Ints, keys: Ints, count: int, masks: Ints, ranks: Ints) -> None:
    """Mark each row at the last cut below its key; it then passes all the cuts before that one too."""
    for lane in range(count):
        ranks[lane] = 0
    size = index(len(cuts))
    while size > 1:
        half = size >> index(1)
        for lane in range(count):
            ranks[lane] += half * index(keys[lane] > cuts[ranks[lane] + half])
        size -= half
    passing = spread(np.uint32(0))
    for at in range(0, len(masks), WORDS):
        store(masks, at, passing)
    for lane in range(count):
        _mark(masks, ranks[lane], lane)
    for at in range(len(masks) - WORDS, 0, -WORDS):
        passing = passing | load(masks, at)
        store(masks, at, passing)


@inlined
def _by_category(packed: Packed, nodes: Ints, keys: Ints, count: int, masks: Ints, scratch: Ints) -> None:
    """Gather the rows of each category that the block has, and test each set once for each of those."""
    present, rows_of, number = scratch[:LANES], scratch[LANES:], scratch[LANES * (WORDS + 1) + WORDS :]
    n_present, nobody = 0, spread(np.uint32(0))
    for lane in range(count):
        key = index(keys[lane])
        if not number[key]:
            present[n_present] = key
            n_present += 1
            number[key] = n_present
            store(rows_of, n_present * WORDS, nobody)
        _mark(rows_of, number[key], lane)
    for test in range(1, len(nodes)):
        split, passing = single_node(packed, nodes[test]), nobody
        for one in range(n_present):
            is_right = goes_right(split, 0, present[index(one)])
            passing = passing | load(rows_of, (one + 1) * WORDS) & np.uint32(-np.int32(is_right))
        store(masks, test * WORDS, passing)
    for one in range(n_present):
        number[present[one]] = 0
