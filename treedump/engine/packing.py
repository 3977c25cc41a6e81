"""Pack nodes and rows into the arrays that kernels read, and define the rule by which a row meets a split.

Values become integer *keys* in the same order, so that a missing value can lie beyond both infinities.
Each used feature has two *slots* of keys, with its missing values lowest in one and highest in the other,
and a split reads the slot that sends them its way. A feature with category splits has a third, which
holds the value's position among the feature's categories.

A block of keys is a flat array in which slot s of row r is `keys[s * lanes + r]`.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treedump.engine.compiled import index, inlined, pasted
from treedump.engine.rows import Rows
from treedump.engine.simd import above, each, everywhere, load, prefetch, same_bits, select
from treedump.schema import Floats, Ints, Trees
from treedump.schema.arrays import offsets_of
from treedump.schema.limits import check_expansion

_NARROW_LIMIT = 2**31
"""A float32 model has 32-bit keys if all its links, and its positions in `right_bits`, are below this."""
_TILE = 16
"""The rows that are copied together: their float32 keys in one slot fill a line of the cache."""
_LINE_BITS = 6
"""A line of the cache has 64 bytes."""
_FEW_SLOTS, _BYTES_AHEAD = 256, 512
"""With few slots, the next tile is prefetched. Otherwise, the same rows are, this much further on."""


class Packed(NamedTuple):
    """Nodes in the order of `Trees`, in 8 bytes each where they fit and otherwise in 16."""

    nodes: Ints
    """Two integers for each node. Its *cut* is a threshold's key, or where a set starts in `right_bits`.
    Its *link* is `step << slot_bits | slot`, where the left child lies `step` nodes on. A leaf's is 0."""
    slot_bits: int
    n_used: int
    """Slots below this send missing values left; adding `2 ** (slot_bits - 1)` gives their twins."""
    set_columns: Ints
    """The used feature (by position) of each category slot. These follow the first `n_used` slots."""
    category_offsets: Ints
    categories: Floats
    """For each category slot, the sorted values that any set holds."""
    right_bits: Ints
    """For each set, a bit for each category, then for any other value, then for a missing one."""

    @property
    def first_twin(self) -> int:
        """The first of the slots that send missing values right."""
        return 1 << (self.slot_bits - 1)

    @property
    def n_slots(self) -> int:
        """How many slots a block of keys has."""
        return self.first_twin + self.n_used

    def matrix(self, rows: Rows, order: Literal["C", "F"] = "C") -> Floats:
        """The rows' values as a read-only matrix of floats that have as many bits as the keys."""
        kind = "float32" if self.nodes.itemsize == 4 else "float64"
        matrix: Floats = np.asarray(rows.values, kind, order).view()
        matrix.setflags(write=False)  # Or Numba would compile each kernel for both kinds of array.
        return matrix


def pack(trees: Trees) -> Packed:
    """The trees' nodes and category sets in the form that all kernels route rows through."""
    used, splits = trees.used_features, trees.splits
    column = np.zeros(used.max(initial=0) + 1, dtype=np.int32)
    column[used] = np.arange(len(used))
    set_nodes = set_columns = set_slot = np.zeros(0, np.int64)
    if trees.sets is not None:
        set_nodes = np.flatnonzero(trees.has_set)
        set_columns, set_slot = np.unique(column[trees.feature[set_nodes]], return_inverse=True)
    category_offsets, categories, right_bits, set_starts = _pack_sets(trees, set_nodes, set_slot)
    sets = category_offsets, categories, right_bits

    slot_bits = int(len(used) + len(set_columns)).bit_length() + 1
    steps = trees.left[splits] - splits
    is_narrow = (
        trees.precision == "float32"
        and max(int(steps.max(initial=0)) << slot_bits, 8 * len(right_bits)) < _NARROW_LIMIT
    )
    key = np.int32 if is_narrow else np.int64
    slots = column[trees.feature] + np.where(trees.missing_left, np.int32(0), np.int32(2 ** (slot_bits - 1)))
    slots[set_nodes] = len(used) + set_slot

    nodes = np.zeros((trees.n_nodes, 2), dtype=key)
    nodes[:, 0] = np.iinfo(key).max
    bits = (trees.threshold[splits].astype(f"f{nodes.itemsize}")).view(key)
    nodes[splits, 0] = _key_of(bits, np.iinfo(key).max)
    nodes[set_nodes, 0] = set_starts
    nodes[splits, 1] = steps << slot_bits | slots[splits]
    return Packed(nodes.ravel(), slot_bits, len(used), set_columns.astype(np.int64), *sets)


def _pack_sets(trees: Trees, nodes: Ints, slot: Ints) -> tuple[Ints, Floats, Ints, Ints]:
    """Number each slot's categories, and give each distinct category split a run of bits.

    It gives `Packed`'s `category_offsets`, `categories` and `right_bits`, and where each node's run starts.
    """
    if trees.sets is None or trees.category_set is None:
        return np.zeros(1, np.int64), np.zeros(0), np.zeros(1, np.uint8), np.zeros(0, np.int64)
    n_sets = len(trees.sets)
    identity = (slot * n_sets + trees.category_set[nodes]) * 2 + trees.missing_left[nodes]
    _, first, run_of_node = np.unique(identity, return_index=True, return_inverse=True)
    nodes, slot = nodes[first], slot[first]
    n_members = int(np.diff(trees.sets.offsets)[trees.category_set[nodes]].sum())
    check_expansion("its category sets", 8 * n_members, trees.sets.values.nbytes)
    run, members = trees.set_members(nodes)
    values, value_of = numbered(members)
    pairs, pair_of = numbered(slot[run] * len(values) + value_of)
    category_offsets = np.searchsorted(pairs, np.arange(slot.max() + 2) * len(values)).astype(np.int64)
    starts = offsets_of(np.diff(category_offsets)[slot] + 2)
    check_expansion("its category splits", int(starts[-1]), trees.sets.values.nbytes + trees.value.nbytes)

    is_right = np.ones(starts[-1], dtype=bool)
    is_right[starts[run] + pair_of - category_offsets[slot[run]]] = False
    is_right[starts[1:] - 1] = ~trees.missing_left[nodes]
    right_bits = np.packbits(is_right, bitorder="little")
    return category_offsets, values[pairs % max(len(values), 1)], right_bits, starts[run_of_node]


def numbered(items: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
    """The distinct items, and each item's position among them. Small codes are counted, not sorted."""
    codes = items.clip(-1, len(items)).astype(np.intp)
    if (codes != items).any():
        return np.unique(items, return_inverse=True)
    is_present = np.bincount(codes + 1) > 0
    return (np.flatnonzero(is_present) - 1).astype(items.dtype), (is_present.cumsum() - 1)[codes + 1]


@inlined
def _key_of(bits: Any, highest: int) -> Any:
    """A float's bits as an integer of the same order, with both zeros alike."""
    return select(bits < 0, -(bits & highest), bits)


@pasted
def fill_keys(
    packed: Packed, values: Floats, columns: Ints, start: int, stop: int, keys: Ints, lanes: int
) -> None:
    """Write the keys of rows `start:stop`. `columns` is where each used feature stands in `values`.

    `values` comes from `Packed.matrix`, and `keys` has `n_slots * lanes` entries of the type of `nodes`.
    """
    fill_first_keys(packed, values, columns, start, stop, keys, lanes)
    fill_twin_keys(packed, keys, lanes)


@inlined
def fill_twin_keys(packed: Packed, keys: Ints, lanes: int) -> None:
    """Copy the slots that have missing values lowest to their twins, which have them highest."""
    limits, twins = np.iinfo(keys.dtype), index(lanes << (packed.slot_bits - 1))
    for at in each(index(packed.n_used * lanes)):
        keys[twins + at] = select(keys[at] == limits.min, limits.max, keys[at])


@inlined
def fill_first_keys(
    packed: Packed, values: Floats, columns: Ints, start: int, stop: int, keys: Ints, lanes: int
) -> bool:
    """`fill_keys` without the twin slots, which masks do not read. Says whether any value is missing."""
    limits, count = np.iinfo(keys.dtype), index(stop - start)
    # Rows are copied for all slots at once. A column is copied when it is needed, to stay in the cache.
    at_once, has_missing = index(packed.n_used if _is_by_row(values) else 1), False
    for slot in range(index(packed.n_used)):
        if not slot or at_once == 1:
            _copy_bits(
                values, columns[slot : slot + at_once], start, count, keys[slot * index(lanes) :], lanes
            )
        for at in each(slot * index(lanes), slot * index(lanes) + count):
            is_missing = np.isnan(same_bits(keys[at], values))
            has_missing |= not everywhere(~is_missing)
            keys[at] = select(is_missing, limits.min, _key_of(keys[at], limits.max))
    for slot in range(len(packed.set_columns)):
        column = columns[packed.set_columns[slot]]
        known = packed.categories[packed.category_offsets[slot] : packed.category_offsets[slot + 1]]
        for row in each(start, stop):
            keys[(packed.n_used + slot) * lanes + row - start] = _position(known, values[row, column])
    return has_missing


@inlined
def _is_by_row(values: Floats) -> bool:
    return values.strides[1] <= values.strides[0]


@inlined
def _copy_bits(values: Floats, columns: Ints, start: int, count: int, keys: Ints, lanes: int) -> None:
    """Copy the bits of `count` rows into their slots: a tile of rows at a time, or else whole columns."""
    is_by_row = _is_by_row(values)
    height, prefetches = index(_TILE if is_by_row else lanes), is_by_row and count >= _TILE
    width, is_wide = values.shape[1], len(columns) > _FEW_SLOTS
    ahead = _BYTES_AHEAD // values.itemsize if is_wide else _TILE * width
    for tile in range(index(0), count, height):
        row, fetched_line = index(start) + tile, -1
        for slot in range(index(len(columns))):
            column, first = columns[slot], slot * index(lanes) + tile
            line = column * values.itemsize >> _LINE_BITS
            # Among many slots, guessing wrong which of them start a line costs more than prefetching again.
            if prefetches and is_wide | (line != fetched_line):
                fetched_line = line
                for lane in each(_TILE):
                    prefetch(values, (np.int64(row) + lane) * width + column + ahead)
            for lane in each(min(height, count - tile)):
                keys[first + lane] = same_bits(values[row + lane, index(column)], keys)


@inlined
def _position(known: Floats, value: float) -> Any:
    """Where a value stands among sorted categories: one past them if it is not there, two if it is NaN."""
    # Categories are usually the whole numbers from 0, which need no search.
    if everywhere((value >= 0) & (value < len(known))) and everywhere(known[index(value)] == value):
        return np.int64(value)
    low, size = 0, len(known)
    while size > 1:
        half = size >> 1
        low = low + half * (known[index(low + half)] <= value)
        size -= half
    absent = len(known) + np.isnan(value)
    return select(known[low] == value, low, absent) if size else absent


@inlined
def slot_of(packed: Packed, node: int) -> int:
    """The slot of keys that a split reads; 0 at a leaf."""
    return index(packed.nodes[index(2 * node + 1)] & ((1 << packed.slot_bits) - 1))


@inlined
def step_of(packed: Packed, node: int) -> int:
    """How far the node's left child lies after it; 0 at a leaf."""
    return index(packed.nodes[index(2 * node + 1)] >> packed.slot_bits)


@inlined
def _has_set(packed: Packed, node: int) -> bool:
    slot, first = slot_of(packed, node), index(packed.n_used)
    return (slot >= first) & (slot < first + index(len(packed.set_columns)))


@inlined
def _right_bit(packed: Packed, position: int) -> bool:
    byte: int = packed.right_bits[index(position) >> index(3)]
    return byte >> (position & 7) & 1 != 0


@inlined
def goes_right(packed: Packed, node: int, key: int) -> bool:
    """The split rule. `key` is the row's, in the node's slot. False at a leaf."""
    cut = packed.nodes[index(2 * node)]
    return _right_bit(packed, cut + key) if _has_set(packed, node) else key > cut


@inlined
def keys_going_right(packed: Packed, node: int, keys: Ints, first: int, count: int) -> int:
    """`goes_right` for `count` keys from `first` on, as a bit for each. It may read `WIDTH` keys."""
    if not _has_set(packed, node):
        return above(load(keys, first), packed.nodes[index(2 * node)]) & ((index(1) << count) - index(1))
    bits = index(0)
    for lane in range(count):
        bits |= index(goes_right(packed, node, keys[first + lane])) << lane
    return bits


@inlined
def single_node(packed: Packed, node: int) -> Packed:
    """One node as node 0, held in registers. A loop that writes to arrays is vectorised only with this."""
    pair = (packed.nodes[index(2 * node)], packed.nodes[index(2 * node + 1)])
    return Packed(pair, *packed[1:])  # type: ignore[arg-type]


@inlined
def next_node(packed: Packed, node: int, keys: Ints, lanes: int, lane: int) -> int:
    """The child that a row goes to, as a uint64. A leaf gives itself."""
    key = keys[slot_of(packed, node) * index(lanes) + index(lane)]
    cut = packed.nodes[index(2 * node)]
    is_right = key > cut
    if len(packed.set_columns):
        # Rows are at different nodes here, so a branch on the kind of split would often be mispredicted.
        has_set = _has_set(packed, node)
        is_right = select(has_set, _right_bit(packed, select(has_set, cut + key, 0)), is_right)
    return index(node) + step_of(packed, node) + index(is_right)
