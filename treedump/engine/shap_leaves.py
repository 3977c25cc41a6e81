"""What a split's leaves give each row against a background. `shap_background.py` has the method and terms."""

from typing import NamedTuple

import numpy as np

from treedump.engine.compiled import index, inlined
from treedump.engine.shap_plan import ShapStep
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
GAIN, LOSS = 0, 1
"""The last axis of `LeafScratch.weights`."""
_GROUPED_PLAYERS = 15
"""On a path with up to this many players, equal words are found in a table. On longer ones they are rare."""


class Layout(NamedTuple):
    """The sizes by which the flat scratch arrays are indexed."""

    n_rows: int
    n_lanes: int
    """The rows, followed by the background."""
    n_limbs: int
    line: int
    """The length of a line."""
    n_lines: int
    """In an entry: 1, or more for pairs."""


class LeafScratch(NamedTuple):
    """Scratch space for the leaves of one split.

    On a short path, a lane's *key* joins its words at both children. Lanes with equal keys make a *group*,
    which is worked out once. On a long path, each lane is a group by itself.
    """

    credits: Floats
    """An entry for each row: the sum of those that the leaves have given it."""
    entries: Floats
    """One for each group of rows."""
    group: Ints
    """By lane."""
    leaders: Ints
    """The first lane of each group of the rows; and from `n_rows` on, of the background."""
    table: Ints
    """By key: its group, from 1. It is all 0 between uses."""
    others: Ints
    """The words of the background's groups at one leaf, by limb."""
    counts: Floats
    """How many background rows have each of `others`."""
    n_bits: Ints
    """How many bits are set in each of `others`."""
    masks: Ints
    """A bit for each of `others` that shares no bit with the word at hand."""
    weights: Floats
    """The Shapley weights, by the numbers of bits in the row's word and in the other."""


def leaf_scratch(layout: Layout, most_players: int, weights: Floats) -> LeafScratch:
    """New scratch space, with no credits yet."""
    n_others, size = layout.n_lanes - layout.n_rows + MASK_BITS, layout.n_lines * layout.line
    n_keys, credits = 2 << min(most_players, _GROUPED_PLAYERS), aligned(layout.n_rows * size)
    credits[:] = 0
    return LeafScratch(
        credits=credits,
        entries=aligned(min(layout.n_rows, n_keys) * size),
        group=np.empty(layout.n_lanes, np.uint32),
        leaders=np.empty(layout.n_lanes, np.uint32),
        table=np.zeros(n_keys, np.uint32),
        others=aligned(layout.n_limbs * layout.n_lanes + MASK_BITS, np.uint32),
        counts=np.empty(n_others),
        n_bits=np.empty(n_others, np.uint32),
        masks=np.empty(n_others // MASK_BITS, np.int64),
        weights=weights,
    )


@inlined
def weigh_leaves(step: ShapStep, n_players: int, words: Ints, layout: Layout, scratch: LeafScratch) -> bool:
    """Find what those children of a split that are leaves give. `words` is by side, limb and lane.

    On a long path, that goes straight to the credits. On a short one, it is left in the groups' entries for
    `credit_groups`, and the result is True.
    """
    n_rows, size, per_side = layout.n_rows, layout.n_lines * layout.line, layout.n_limbs * layout.n_lanes
    n_groups, n_others, is_grouped = n_rows, layout.n_lanes - n_rows, n_players <= _GROUPED_PLAYERS
    if is_grouped:
        for lane in range(index(layout.n_lanes)):
            right_bit = words[index(per_side) + lane] >> index(step["rank"]) & index(1)
            scratch.group[lane] = words[lane] << index(1) | right_bit
        n_groups = _find_groups(0, n_rows, scratch)
        n_others = _find_groups(n_rows, layout.n_lanes, scratch)
        for at in range(0, n_groups * size, WIDTH):
            store(scratch.entries, at, spread(0.0))
    for side in range(2):
        value = step["right_value"] if side else step["left_value"]
        if value == 0 or np.isnan(value):
            continue
        own, target = words[side * per_side :], scratch.entries if is_grouped else scratch.credits
        _list_others(n_players, own, n_others, layout, scratch)
        for at in range(n_groups):
            row = scratch.leaders[index(at)] if is_grouped else at
            _add_entry(target, at * size, value, row, n_players, own, n_others, layout, scratch)
    return is_grouped


@inlined
def credit_groups(first: int, last: int, n_players: int, layout: Layout, scratch: LeafScratch) -> None:
    """Add to the credits of the rows `first:last` the entries of their groups."""
    credits, entries, size = scratch.credits, scratch.entries, layout.n_lines * layout.line
    for line in range(n_players + 1 if layout.n_lines > 1 else 1):
        for at in range(line * layout.line, line * layout.line + (line - 1 if line else n_players), WIDTH):
            for row in range(first, last):
                entry = load(entries, scratch.group[index(row)] * size + at)
                store(credits, row * size + at, load(credits, row * size + at) + entry)


@inlined
def _find_groups(first: int, last: int, scratch: LeafScratch) -> int:
    """Turn the keys of these lanes into groups, with their leaders. Return how many groups there are."""
    table, group, leaders, n_groups = scratch.table, scratch.group, scratch.leaders, 0
    # The keys of the groups wait in `others`, which has no other use yet.
    keys = scratch.others
    for lane in range(index(first), index(last)):
        key = group[lane]
        if table[key] == 0:
            keys[index(n_groups)], leaders[index(first + n_groups)] = key, lane
            table[key] = n_groups = n_groups + 1
        group[lane] = table[key] - 1
    for at in range(index(n_groups)):
        table[keys[at]] = 0
    if first:  # These lanes are the background's, whose groups need their sizes.
        for lane in range(index(first), index(last)):
            table[group[lane]] += 1
        for at in range(index(n_groups)):
            scratch.counts[at], table[at] = table[at], 0
    return n_groups


@inlined
def _list_others(n_players: int, words: Ints, n_others: int, layout: Layout, scratch: LeafScratch) -> None:
    """Fill in the background's words at a leaf, and their numbers of bits."""
    others, n_bits = scratch.others, scratch.n_bits
    if n_players <= _GROUPED_PLAYERS:
        for other in range(index(n_others)):
            word = others[other] = words[scratch.leaders[index(layout.n_rows) + other]]
            n_bits[other] = count_bits(word)
        return
    for other in range(index(n_others)):
        scratch.counts[other], n_bits[other] = 1, 0
    for first in range(0, (n_players + LIMB - 1) // LIMB * layout.n_lanes, layout.n_lanes):
        for other in range(index(n_others)):
            word = others[index(first) + other] = words[index(first + layout.n_rows) + other]
            n_bits[other] += count_bits(word)


@inlined
def _add_entry(
    target: Floats,
    start: int,
    value: float,
    row: int,
    n_players: int,
    words: Ints,
    n_others: int,
    layout: Layout,
    scratch: LeafScratch,
) -> None:
    """Add the entry of a row's word, for a leaf of this value, to the one at `start` in the target."""
    masks, n_lanes, n_limbs = scratch.masks, layout.n_lanes, (n_players + LIMB - 1) // LIMB
    n_masks, n_broken = (n_others + MASK_BITS - 1) // MASK_BITS, 0
    for limb in range(n_limbs):
        word = words[index(limb * n_lanes + row)]
        n_broken += count_bits(word)
        for block in range(n_masks):
            mask = disjoint(scratch.others, limb * n_lanes + block * MASK_BITS, word)
            masks[index(block)] = mask & masks[index(block)] if limb else mask
    if n_others % MASK_BITS:  # The last mask reaches past the last of the others.
        masks[index(n_masks - 1)] &= (1 << n_others % MASK_BITS) - 1
    for line in range(n_players + 1 if layout.n_lines > 1 else 1):
        at, length = start + line * layout.line, line - 1 if line else n_players
        _add_line(target, at, value, length, line - 1, row, n_broken, words, n_masks, n_lanes, scratch)


@inlined
def _add_line(
    target: Floats,
    start: int,
    value: float,
    length: int,
    partner: int,
    row: int,
    n_broken: int,
    words: Ints,
    n_masks: int,
    n_lanes: int,
    scratch: LeafScratch,
) -> None:
    """Add the gains and losses of the first `length` players, or how a `partner`'s presence changes them.

    If the row breaks the partner's conditions, its presence takes the leaf away. Otherwise it brings the
    leaf, for the background rows that break them. Either way the partner itself no longer counts.
    A `partner` of -1 stands for none.
    """
    others, needed, partner_limb = scratch.others, 0, partner // LIMB * n_lanes
    if partner >= 0:
        if words[index(partner_limb + row)] >> partner % LIMB & 1:
            value, n_broken = -value, n_broken - 1
        else:
            needed = 1 << partner % LIMB
    for first in range(0, length, LIMB):
        limb, loss = first // LIMB * n_lanes, 0.0
        # A vector for each byte of the limb. As separate variables, they stay in registers.
        gains0 = gains1 = gains2 = gains3 = spread(0.0)
        for block in range(n_masks):
            mask = scratch.masks[index(block)]
            if needed:
                mask &= ~disjoint(others, partner_limb + block * MASK_BITS, needed)
            while mask:
                other = index(block * MASK_BITS + lowest_bit(mask))
                mask &= mask - 1  # Clears that bit.
                word, n_bits = others[index(limb) + other], index(scratch.n_bits[other] - (needed != 0))
                gain = scratch.counts[other] * scratch.weights[index(n_broken), n_bits, GAIN]
                loss -= scratch.counts[other] * scratch.weights[index(n_broken), n_bits, LOSS]
                gains0, gains1 = add_where(gains0, word, gain), add_where(gains1, word >> 8, gain)
                gains2, gains3 = add_where(gains2, word >> 16, gain), add_where(gains3, word >> 24, gain)
        word = words[index(limb + row)]
        for rank, gains in ((0, gains0), (8, gains1), (16, gains2), (24, gains3)):
            if first + rank < length:
                at = start + first + rank
                store(target, at, load(target, at) + add_where(gains, word >> rank, loss) * value)
