"""What one leaf gives each row against a background. `shap_background.py` has the method and its terms."""

from typing import NamedTuple

import numpy as np

from treedump.engine.compiled import index, inlined
from treedump.engine.simd import (
    MASK_BITS,
    WIDTH,
    add_where,
    aligned,
    count_bits,
    disjoint,
    load,
    lowest_bit,
    spread,
    store,
)
from treedump.schema import Floats, Ints

LIMB = 32
COUNTED_PLAYERS = 16
"""On a path with up to this many players, equal words are found in a table. On longer ones they are rare."""


class Layout(NamedTuple):
    n_rows: int
    n_lanes: int
    """The rows, followed by the background."""
    n_limbs: int
    line: int
    """The length of a line."""
    n_lines: int


class LeafScratch(NamedTuple):
    credits: Floats
    """An entry for each row: the sum of those that the leaves have given it."""
    entries: Floats
    """One for each distinct word of the rows."""
    entry_words: Ints
    table: Ints
    """By word: a count, or an entry's number from 1. It is all 0 between uses."""
    others: Ints
    """The background's distinct words, by limb."""
    counts: Floats
    n_bits: Ints
    """For each of `others`, as is `counts`."""
    masks: Ints
    """A bit for each of `others` that shares no bit with the word at hand."""
    weights: Floats


def leaf_scratch(layout: Layout, n_counted: int, weights: Floats) -> LeafScratch:
    n_others, size = layout.n_lanes - layout.n_rows + MASK_BITS, layout.n_lines * layout.line
    n_entries = min(layout.n_rows, 2**n_counted) + 1
    credits = aligned(layout.n_rows * size)
    credits[:] = 0
    return LeafScratch(
        credits=credits,
        entries=aligned(n_entries * size),
        entry_words=np.empty(n_entries, np.uint32),
        table=np.zeros(2**n_counted, np.uint32),
        others=aligned(layout.n_limbs * layout.n_lanes + MASK_BITS, np.uint32),
        counts=np.empty(n_others),
        n_bits=np.empty(n_others, np.uint32),
        masks=np.empty(n_others // MASK_BITS, np.int64),
        weights=weights,
    )


@inlined
def credit_leaf(value: float, n_players: int, words: Ints, layout: Layout, scratch: LeafScratch) -> None:
    """Add a leaf's entries to the rows' credits. `words` is by limb and lane."""
    credits, entries, table = scratch.credits, scratch.entries, scratch.table
    n_others, is_counted = _list_others(n_players, words, layout, scratch), n_players <= COUNTED_PLAYERS
    size, n_entries = layout.n_lines * layout.line, 0
    for row in range(layout.n_rows):
        word = words[index(row)]
        entry = table[word] if is_counted else 0
        if entry == 0:
            if is_counted:
                scratch.entry_words[index(n_entries)] = word
                table[word] = entry = n_entries = n_entries + 1
            _work_out(entry * size, row, n_players, words, n_others, layout, scratch)
        _add_line(credits, row * size, entries, entry * size, n_players, value)
        if layout.n_lines > 1:
            for turn in range(1, n_players):
                at = (turn + 1) * layout.line
                _add_line(credits, row * size + at, entries, entry * size + at, turn, value)
    for entry in range(index(n_entries)):
        table[scratch.entry_words[entry]] = 0


@inlined
def _add_line(credits: Floats, at: int, entries: Floats, start: int, length: int, value: float) -> None:
    store(credits, at, load(credits, at) + load(entries, start) * value)
    for turn in range(WIDTH, length, WIDTH):
        store(credits, at + turn, load(credits, at + turn) + load(entries, start + turn) * value)


@inlined
def _list_others(n_players: int, words: Ints, layout: Layout, scratch: LeafScratch) -> int:
    """Fill in the background's words, with their counts and numbers of bits. Gives how many there are."""
    others, table, counts, n_bits = scratch.others, scratch.table, scratch.counts, scratch.n_bits
    n_others = layout.n_lanes - layout.n_rows
    if n_players <= COUNTED_PLAYERS:
        n_others = 0
        for lane in range(index(layout.n_rows), index(layout.n_lanes)):
            word = others[index(n_others)] = words[lane]
            n_others += table[word] == 0
            table[word] += 1
        for other in range(index(n_others)):
            counts[other], n_bits[other] = table[others[other]], count_bits(others[other])
            table[others[other]] = 0
        return n_others
    for other in range(index(n_others)):
        counts[other], n_bits[other] = 1, 0
    for first in range(0, (n_players + LIMB - 1) // LIMB * layout.n_lanes, layout.n_lanes):
        for other in range(index(n_others)):
            word = others[index(first) + other] = words[index(first + layout.n_rows) + other]
            n_bits[other] += count_bits(word)
    return n_others


@inlined
def _work_out(
    start: int, row: int, n_players: int, words: Ints, n_others: int, layout: Layout, scratch: LeafScratch
) -> None:
    """Write the entry of a row's word for a leaf of value 1, at `start` in the entries."""
    masks, n_lanes, n_limbs = scratch.masks, layout.n_lanes, (n_players + LIMB - 1) // LIMB
    n_masks, n_broken = (n_others + MASK_BITS - 1) // MASK_BITS, 0
    for limb in range(n_limbs):
        word = words[index(limb * n_lanes + row)]
        n_broken += count_bits(word)
        for block in range(n_masks):
            mask = disjoint(scratch.others, limb * n_lanes + block * MASK_BITS, word)
            masks[index(block)] = mask & masks[index(block)] if limb else mask
    if n_others % MASK_BITS:
        masks[index(n_masks - 1)] &= (1 << n_others % MASK_BITS) - 1
    _sum_line(start, n_players, -1, row, n_broken, words, n_masks, n_lanes, scratch)
    if layout.n_lines > 1:
        for turn in range(1, n_players):
            at = start + (turn + 1) * layout.line
            _sum_line(at, turn, turn, row, n_broken, words, n_masks, n_lanes, scratch)


@inlined
def _sum_line(
    start: int,
    length: int,
    partner: int,
    row: int,
    n_broken: int,
    words: Ints,
    n_masks: int,
    n_lanes: int,
    scratch: LeafScratch,
) -> None:
    """Write the gains and losses of the first `length` players, or how a `partner`'s presence changes them.

    If the row breaks the partner's conditions, its presence takes the leaf away. Otherwise it brings the
    leaf, for the background rows that break them. Either way the partner itself no longer counts.
    """
    others, entries = scratch.others, scratch.entries
    sign, needed, partner_limb = 1.0, 0, partner // LIMB * n_lanes
    if partner >= 0:
        if words[index(partner_limb + row)] >> partner % LIMB & 1:
            sign, n_broken = -1.0, n_broken - 1
        else:
            needed = 1 << partner % LIMB
    for first in range(0, length, LIMB):
        limb, loss = first // LIMB * n_lanes, 0.0
        gains0 = gains1 = gains2 = gains3 = spread(0.0)
        for block in range(n_masks):
            mask = scratch.masks[index(block)]
            if needed:
                mask &= ~disjoint(others, partner_limb + block * MASK_BITS, needed)
            while mask:
                other = index(block * MASK_BITS + lowest_bit(mask))
                mask &= mask - 1
                word, n_bits = others[index(limb) + other], index(scratch.n_bits[other] - (needed != 0))
                gain = scratch.counts[other] * scratch.weights[index(n_broken), n_bits, 0]
                loss -= scratch.counts[other] * scratch.weights[index(n_broken), n_bits, 1]
                gains0, gains1 = add_where(gains0, word, gain), add_where(gains1, word >> 8, gain)
                gains2, gains3 = add_where(gains2, word >> 16, gain), add_where(gains3, word >> 24, gain)
        word = words[index(limb + row)]
        for turn, gains in ((0, gains0), (8, gains1), (16, gains2), (24, gains3)):
            if first + turn < length:
                store(entries, start + first + turn, add_where(gains, word >> turn, loss) * sign)
