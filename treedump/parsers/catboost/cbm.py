"""CatBoost's own format: "CBM1", a length, and a FlatBuffer. Counter tables may follow it."""

from enum import IntEnum

import numpy as np
from flatbuffers.number_types import Float64Flags, Uint8Flags

from treedump.errors import damaged_file, unknown_part
from treedump.parsers.byte_reader import ByteReader
from treedump.parsers.catboost.cbm_counters import read_counters
from treedump.parsers.catboost.flatbuffer import FlatTable, next_root
from treedump.parsers.catboost.oblivious import check_nodes, count_leaves
from treedump.parsers.catboost.saved import (
    THRESHOLD_KEY,
    CatBoostNodes,
    FeatureKind,
    ObliviousLevels,
    SavedCatBoost,
    SavedFeature,
    SplitTest,
)
from treedump.parsers.ragged import counting, refuse_trees
from treedump.schema import Ints
from treedump.schema.arrays import offsets_of, owners_of

_FORMAT = "FlabuffersModel_v1"  # Spelled so.
_AS_TRUE = 2
# The other entries of a model's information are the user's own, and may hold any bytes.
_INFO_READ = (
    "params",
    "loss_function",
    "class_params",
    "multiclass_params",
    "catboost_version_info",
    THRESHOLD_KEY,
)


class _Slot(IntEnum):
    """The fields of the table of trees."""

    DIMENSION = 0
    SPLITS = 1
    SIZES = 2
    STARTS = 3
    CATEGORICAL = 4
    FLOAT = 5
    ONE_HOT = 6
    COUNTERS = 7
    LEAF_VALUES = 8
    LEAF_WEIGHTS = 9
    STEPS = 10
    NODE_TO_LEAF = 11
    TEXT = 12
    ESTIMATED = 13
    SCALE = 14
    BIAS = 15
    BIASES = 16
    REPACKED_SPLITS = 17  # Made from the splits, for speed.
    EMBEDDING = 18


# The fields of the smaller tables, as CatBoost's schema numbers them.
_Root = IntEnum("_Root", "FORMAT TREES INFO", start=0)
_Entry = IntEnum("_Entry", "KEY VALUE", start=0)
_Float = IntEnum("_Float", "HAS_NANS INDEX POSITION BORDERS NAME NAN_TREATMENT", start=0)
_Other = IntEnum("_Other", "INDEX POSITION NAME", start=0)  # A categorical, text or embedding feature.
_OneHot = IntEnum("_OneHot", "INDEX VALUES", start=0)
_Estimate = IntEnum("_Estimate", "SOURCE CALCULATOR LOCAL_INDEX BORDERS IS_OF_EMBEDDING", start=0)
_Counter = IntEnum("_Counter", "COUNTER BORDERS", start=0)


def read_cbm(data: bytes) -> SavedCatBoost:
    """Return what a .cbm file holds. Its leaf values and weights are views of `data`."""
    reader = ByteReader(data, len(b"CBM1"))
    root = next_root(reader, "the model")
    if (name := root.text(_Root.FORMAT)) != _FORMAT:
        raise unknown_part(f"it has the unknown format {name[:60]!r}")
    trees = root.child(_Root.TREES)
    if any(trees.offset(slot) for slot in range(len(_Slot), 2 * len(_Slot))):
        raise unknown_part("its trees have a field from a newer CatBoost")
    width, values = trees.number(_Slot.DIMENSION, 0), trees.array(_Slot.LEAF_VALUES, "<f8")
    if width < 1 or len(values) % width:
        raise damaged_file(f"it has {len(values):,} leaf values for {width:,} outputs")
    floats = {
        one.number(_Float.INDEX, -1): one.number(_Float.POSITION, -1) for one in trees.children(_Slot.FLOAT)
    }
    categories = _positions(trees, _Slot.CATEGORICAL)
    bias = trees.number(_Slot.BIAS, 0.0, Float64Flags)
    return SavedCatBoost(
        format="cbm",
        inputs=_read_inputs(trees),
        tests=_read_tests(trees, categories),
        nodes=_read_nodes(trees, width, len(values) // width),
        leaf_values=values.reshape(-1, width),
        leaf_weights=trees.array(_Slot.LEAF_WEIGHTS, "<f8"),
        scale=trees.number(_Slot.SCALE, 1.0, Float64Flags),
        bias=trees.array(_Slot.BIASES, "<f8").tolist() or [bias],
        info={
            key: one.text(_Entry.VALUE)
            for one in root.children(_Root.INFO)
            if (key := one.text(_Entry.KEY)) in _INFO_READ
        },
        counters=read_counters(
            [one.child(_Counter.COUNTER) for one in trees.children(_Slot.COUNTERS)],
            reader,
            floats,
            categories,
        ),
        estimates=_read_estimates(trees),
    )


def _positions(trees: FlatTable, kind: _Slot) -> dict[int, int]:
    """The position of each categorical, text or embedding feature, by its number among those."""
    return {one.number(_Other.INDEX, -1): one.number(_Other.POSITION, -1) for one in trees.children(kind)}


def _read_estimates(trees: FlatTable) -> list[int]:
    texts, embeddings = _positions(trees, _Slot.TEXT), _positions(trees, _Slot.EMBEDDING)
    positions = []
    for one in trees.children(_Slot.ESTIMATED):
        sources = embeddings if one.number(_Estimate.IS_OF_EMBEDDING, 0, Uint8Flags) else texts
        positions.append(sources.get(one.number(_Estimate.SOURCE, -1), -1))
    return positions


def _read_inputs(trees: FlatTable) -> list[SavedFeature]:
    inputs = []
    for one in trees.children(_Slot.FLOAT):
        position, has_nans = one.number(_Float.POSITION, -1), bool(one.number(_Float.HAS_NANS, 0, Uint8Flags))
        if (treatment := one.number(_Float.NAN_TREATMENT, 0, Uint8Flags)) > _AS_TRUE:
            raise unknown_part(f"feature {position} treats NaN in an unknown way, numbered {treatment}")
        inputs.append(SavedFeature("float", position, one.text(_Float.NAME), has_nans, treatment == _AS_TRUE))
    others: dict[FeatureKind, _Slot]
    others = {"categorical": _Slot.CATEGORICAL, "text": _Slot.TEXT, "embedding": _Slot.EMBEDDING}
    for kind, slot in others.items():
        inputs += [
            SavedFeature(kind, one.number(_Other.POSITION, -1), one.text(_Other.NAME))
            for one in trees.children(slot)
        ]
    return inputs


def _read_tests(trees: FlatTable, categories: dict[int, int]) -> list[SplitTest]:
    """Return every test that the model could make, in the order in which its splits number them."""
    tests = []
    for one in trees.children(_Slot.FLOAT):
        position, borders = one.number(_Float.POSITION, -1), one.array(_Float.BORDERS, "<f4")
        tests += [SplitTest("border", position, border) for border in borders.tolist()]
    for number, one in enumerate(trees.children(_Slot.ESTIMATED)):
        borders = one.array(_Estimate.BORDERS, "<f4")
        tests += [SplitTest("estimated", number, border) for border in borders.tolist()]
    for one in trees.children(_Slot.ONE_HOT):
        position, hashes = categories.get(one.number(_OneHot.INDEX, -1), -1), one.array(_OneHot.VALUES, "<u4")
        tests += [SplitTest("one-hot", position, hashed) for hashed in hashes.tolist()]
    for number, one in enumerate(trees.children(_Slot.COUNTERS)):
        borders = one.array(_Counter.BORDERS, "<f4")
        tests += [SplitTest("counter", number, border) for border in borders.tolist()]
    return tests


def _read_nodes(trees: FlatTable, width: int, n_leaves: int) -> CatBoostNodes | ObliviousLevels:
    splits, sizes = trees.array(_Slot.SPLITS, "<i4"), trees.array(_Slot.SIZES, "<i4").astype(np.int64)
    offsets = offsets_of(sizes)
    is_joined = np.array_equal(trees.array(_Slot.STARTS, "<i4"), offsets[:-1]) and offsets[-1] == len(splits)
    if not is_joined or (sizes < 0).any():
        raise damaged_file("the sizes of its trees do not add up to its splits")
    if len(steps := trees.array(_Slot.STEPS, "<u4")):
        check_nodes(2 * len(splits), width)  # Any number of leaves may share one row of values.
        steps = steps.view("<u2").reshape(-1, 2)
        return _read_stepped(sizes, splits, steps, trees.array(_Slot.NODE_TO_LEAF, "<u4") // width)
    if (needed := count_leaves(sizes).sum()) != n_leaves:
        raise damaged_file(f"its trees need {needed:,} leaves, but it has {n_leaves:,}")
    return ObliviousLevels(sizes, splits)


def _read_stepped(sizes: Ints, splits: Ints, steps: Ints, leaf: Ints) -> CatBoostNodes:
    """Return the nodes of depthwise or lossguide trees, where a node stores the distance to each child.

    A step of 0 stays at the node, so a split may also be one of its own leaves. Each tree therefore gets a
    second copy of its nodes, as leaves, for those steps to go to.
    """
    if not len(splits) == len(steps) == len(leaf):
        raise damaged_file("its nodes do not all have a split, steps and a leaf")
    refuse_trees(sizes < 1, lambda _: "it has no nodes")
    offsets = offsets_of(sizes)
    tree, node = owners_of(offsets), counting(sizes)
    children = node[:, None] + steps
    refuse_trees(children.max(axis=1) >= sizes[tree], lambda _: "a step leads out of the tree", tree)
    children = np.where(steps == 0, children + sizes[tree, None], children)
    children[~steps.any(axis=1)] = -1
    leaf = leaf.astype(np.int64)
    number = leaf - np.minimum.reduceat(leaf, offsets[:-1])[tree]
    own, (left, right) = 2 * offsets[tree] + node, children.T

    def doubled(of_nodes: Ints, of_copies: Ints | int) -> Ints:
        joined = np.empty(2 * len(node), np.int32)
        joined[own], joined[own + sizes[tree]] = of_nodes, of_copies
        return joined

    return CatBoostNodes(
        sizes=2 * sizes,
        left=doubled(left, -1),
        right=doubled(right, -1),
        test=doubled(splits, 0),
        leaf=doubled(leaf, np.where(steps.all(axis=1), 0, leaf)),
        file_id=doubled(np.where(steps.any(axis=1), node, number), number),
    )
