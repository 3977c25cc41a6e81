"""Read the `Tree=` blocks of a text model. Each has arrays over its splits, and others over its leaves."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treedump.errors import damaged_file, unknown_part
from treedump.parsers.lightgbm.saved import CATEGORICAL, LightGBMNodes
from treedump.parsers.ragged import (
    BATCH_BYTES,
    BYTES_PER_CODE,
    TYPE_CODES,
    NumberType,
    Ragged,
    counting,
    read_spaced_lists,
    refuse_trees,
)
from treedump.schema import CategorySets, Flags, Floats, Ints, LinearModels
from treedump.schema.arrays import offsets_of, owners_of, spans
from treedump.schema.limits import check_expansion

_FIELDS: dict[str, NumberType] = {
    "Tree": int,
    "num_leaves": int,
    "split_feature": int,
    "split_gain": float,
    "threshold": float,
    "decision_type": int,
    "left_child": int,
    "right_child": int,
    "internal_weight": float,
    "internal_count": int,
    "leaf_value": float,
    "leaf_weight": float,
    "leaf_count": int,
    "cat_boundaries": int,
    "cat_threshold": float,  # Unsigned words, which a float64 holds exactly.
    "is_linear": int,
    "leaf_const": float,
    "num_features": int,
    "leaf_features": int,
    "leaf_coeff": float,
}
# Leaves are already scaled by the shrinkage; the others follow from the fields above.
_SKIPPED = ("shrinkage", "num_cat", "internal_value", "leaf_parent", "has_categorical")
_BITS_PER_WORD = 32
_KNOWN = {name.encode() for name in (*_FIELDS, *_SKIPPED)}


class _Blocks:
    """The fields of all trees. A tree's nodes are its splits and then its leaves."""

    def __init__(self, fields: dict[str, Ragged]) -> None:
        self.fields = fields
        n_leaves = self.take("num_leaves", np.ones_like(fields["Tree"].sizes)).astype(np.int64)
        refuse_trees(n_leaves < 1, lambda tree: f"num_leaves is {n_leaves[tree]}")
        fields["leaf_value"].expect(n_leaves, "leaf_value")  # So a declared count takes no memory yet.
        self.n_leaves, self.n_splits = n_leaves, n_leaves - 1
        self.runs = np.column_stack([self.n_splits, n_leaves]).ravel()
        self.is_leaf = np.repeat(np.tile([False, True], len(n_leaves)), self.runs)
        self.tree_of_split = owners_of(offsets_of(self.n_splits))

    def take(self, name: str, sizes: Ints) -> NDArray[Any]:
        """Return a field's values, checked against each tree's size, and free the field."""
        return self.fields.pop(name).expect(sizes, name)

    def spread(self, at_splits: NDArray[Any], at_leaves: NDArray[Any] | int = 0) -> NDArray[Any]:
        """Merge values for the splits and values for the leaves into one array over all nodes."""
        nodes = np.empty(len(self.is_leaf), np.result_type(at_splits, at_leaves))
        nodes[~self.is_leaf], nodes[self.is_leaf] = at_splits, at_leaves
        return nodes


def read_blocks(data: bytes, start: int, stop: int) -> LightGBMNodes:
    """Read all the trees that lie between the byte positions `start` and `stop`."""
    blocks = _Blocks(_read_fields(data, start, stop))
    _check_numbering(blocks.take("Tree", np.ones_like(blocks.n_leaves)))
    decision, threshold = (blocks.take(name, blocks.n_splits) for name in ("decision_type", "threshold"))
    sets = _category_sets(blocks, decision & CATEGORICAL > 0, threshold)
    linear, linear_model = _linear_leaves(blocks)
    gain = _optional(blocks, "split_gain", blocks.n_splits)
    return LightGBMNodes(
        sizes=blocks.n_splits + blocks.n_leaves,
        left=_children(blocks, "left_child"),
        right=_children(blocks, "right_child"),
        feature=blocks.spread(blocks.take("split_feature", blocks.n_splits)),
        threshold=blocks.spread(threshold),
        decision=blocks.spread(decision),
        value=blocks.spread(np.zeros(len(threshold)), blocks.take("leaf_value", blocks.n_leaves)),
        file_id=counting(blocks.runs),
        gain=None if gain is None else blocks.spread(gain.astype(np.float32)),
        count=_statistic(blocks, "internal_count", "leaf_count"),
        hessian=_statistic(blocks, "internal_weight", "leaf_weight"),
        sets=sets,
        linear=linear,
        linear_model=linear_model,
    )


def _read_fields(data: bytes, start: int, stop: int) -> dict[str, Ragged]:
    values = {name: bytearray() for name in _FIELDS}  # These grow in place, where joining would copy.
    sizes: dict[str, list[Ints]] = {name: [] for name in _FIELDS}
    first = 0
    for batch in _batches(data, start, stop):
        by_field = _texts_by_field(batch, first)
        n_trees = len(by_field[b"Tree"])
        absent = Ragged(np.zeros(0, np.int32), np.zeros(n_trees, np.int64))
        for name, kind in _FIELDS.items():
            texts = by_field.get(name.encode())
            part = read_spaced_lists(texts, kind, name, first) if texts else absent
            values[name] += part.values.data
            sizes[name].append(part.sizes)
        first += n_trees
    return {
        name: Ragged(np.frombuffer(values[name], TYPE_CODES[kind]), np.concatenate(sizes[name]))
        for name, kind in _FIELDS.items()
    }


def _batches(data: bytes, start: int, stop: int) -> Iterator[bytes]:
    while start < stop:
        end = data.find(b"\nTree=", start + BATCH_BYTES, stop)
        end = stop if end < 0 else end
        yield data[start:end]
        start = end


def _texts_by_field(batch: bytes, first: int) -> dict[bytes, list[bytes]]:
    """For each field, its text in each tree of the batch."""
    blocks: list[dict[bytes, bytes]] = []
    for line in io.BytesIO(batch):  # This finds line ends several times faster than `split`.
        key, _, text = line.partition(b"=")
        if key == b"Tree":
            blocks.append({})
        if key not in _KNOWN:
            if line.isspace():
                continue
            field = key.rstrip()[:60].decode(errors="backslashreplace")
            raise unknown_part(f"tree {first + len(blocks) - 1} has the unknown field {field!r}")
        if key in blocks[-1]:
            raise damaged_file(f"tree {first + len(blocks) - 1} has '{key.decode()}' twice")
        blocks[-1][key] = text
    return {key: [block.get(key, b"") for block in blocks] for key in set().union(*blocks)}


def _check_numbering(numbers: Ints) -> None:
    """Refuse a gap in the trees' numbers: a lost tree would move every later one to another class."""
    steps = np.diff(numbers, prepend=numbers[0] - 1)
    refuse_trees(
        steps != 1, lambda tree: f"it is headed 'Tree={numbers[tree]}', so trees are lost or repeated"
    )


def _children(blocks: _Blocks, name: str) -> Ints:
    """Each node's child, as a position in its tree. The file writes a split as n, and a leaf as ~n."""
    child = blocks.take(name, blocks.n_splits)
    n_splits = blocks.n_splits.astype(np.int32)[blocks.tree_of_split]
    refuse_trees(
        (child >= n_splits) | (~child > n_splits),
        lambda at: f"'{name}' holds {child[at]}, but the tree has {n_splits[at] + 1} leaves",
        blocks.tree_of_split,
    )
    return blocks.spread(np.where(child < 0, n_splits + ~child, child), -1)


def _optional(blocks: _Blocks, name: str, sizes: Ints) -> NDArray[Any] | None:
    """A statistic, unless a tree that splits leaves it out. A lone leaf may do so, and gets 0."""
    field = blocks.fields.pop(name)
    is_absent = (field.sizes == 0) & (sizes > 0)
    values = field.expect(np.where(is_absent, 0, sizes), name)
    if not is_absent.any():
        return values
    if (blocks.n_splits[is_absent] > 0).any():
        return None
    return np.insert(values, offsets_of(field.sizes)[:-1][is_absent], 0)


def _statistic(blocks: _Blocks, of_splits: str, of_leaves: str) -> Floats | None:
    inner = _optional(blocks, of_splits, blocks.n_splits)
    outer = _optional(blocks, of_leaves, blocks.n_leaves)
    return None if inner is None or outer is None else blocks.spread(inner, outer)


def _category_sets(blocks: _Blocks, is_set: Flags, threshold: Floats) -> CategorySets | None:
    """Decode the set of codes that go left at each categorical split.

    Such a split's threshold is an index into `cat_boundaries`. That points to a run of 32-bit words in
    `cat_threshold`, which have a bit for each code.
    """
    if not is_set.any():
        return None
    bounds, words = blocks.fields["cat_boundaries"], blocks.fields["cat_threshold"]
    tree, number = blocks.tree_of_split[is_set], threshold[is_set]
    exists = (number >= 0) & (number < bounds.sizes[tree] - 1) & (number == np.floor(number))
    refuse_trees(~exists, lambda at: f"category set {number[at]:g} is not in 'cat_boundaries'", tree)
    bound = offsets_of(bounds.sizes)[tree] + number.astype(np.int64)
    first, end = bounds.values[bound].astype(np.int64), bounds.values[bound + 1]
    is_outside = (first < 0) | (end < first) | (end > words.sizes[tree])
    refuse_trees(is_outside, lambda _: "'cat_boundaries' points outside 'cat_threshold'", tree)
    bits = words.values.astype("<u4")
    refuse_trees(
        bits != words.values,
        lambda at: f"'cat_threshold' holds {words.values[at]:g}",
        owners_of(offsets_of(words.sizes)),
    )

    check_expansion("its category sets", _BITS_PER_WORD * int((end - first).sum()))
    bits, starts = bits[spans(offsets_of(words.sizes)[tree] + first, end - first)], offsets_of(end - first)
    check_expansion("its category sets", BYTES_PER_CODE * int(np.bitwise_count(bits).sum()))
    members = np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little"))
    offsets = np.searchsorted(members, _BITS_PER_WORD * starts)
    codes = members - np.repeat(_BITS_PER_WORD * starts[:-1], np.diff(offsets))
    return CategorySets(offsets, codes.astype(np.float64))


def _linear_leaves(blocks: _Blocks) -> tuple[LinearModels | None, Ints | None]:
    flags = blocks.fields["is_linear"]
    if not flags.values.any():
        return None, None
    is_linear = np.zeros(len(flags.sizes), bool)
    is_linear[owners_of(offsets_of(flags.sizes))] = flags.values != 0
    n_models = np.where(is_linear, blocks.n_leaves, 0)
    constant, n_terms = blocks.take("leaf_const", n_models), blocks.take("num_features", n_models)
    offsets = offsets_of(n_terms)
    per_tree = np.diff(offsets[offsets_of(n_models)])
    feature, coefficient = blocks.take("leaf_features", per_tree), blocks.take("leaf_coeff", per_tree)
    model = np.full(len(blocks.is_leaf), -1, np.int32)
    model[blocks.is_leaf & np.repeat(is_linear, blocks.n_splits + blocks.n_leaves)] = np.arange(len(constant))
    return LinearModels(constant, offsets, feature, coefficient.astype(np.float64)), model
