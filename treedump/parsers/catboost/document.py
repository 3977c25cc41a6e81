"""CatBoost's JSON. A field that is not listed here is refused wherever it could change an answer."""

from array import array
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from treedump.errors import damaged_file, unknown_part
from treedump.parsers import json_text
from treedump.parsers.catboost.oblivious import count_leaves
from treedump.parsers.catboost.saved import (
    EMPTY_KEY,
    CatBoostNodes,
    CounterKind,
    FeatureKind,
    ObliviousLevels,
    SavedCatBoost,
    SavedCounter,
    SavedFeature,
    SavedTable,
    SplitTest,
)
from treedump.parsers.ragged import Ragged, lengths, read_json_lists
from treedump.schema import Floats
from treedump.schema.limits import MAX_OUTPUTS

_EMPTY = msgspec.Raw(b"[]")
_NodesAndLeaves = tuple[CatBoostNodes | ObliviousLevels, Floats, Floats]


class _FeatureEntry(msgspec.Struct, forbid_unknown_fields=True):
    feature_index: int
    """Among the features of its kind, which is how splits refer to it."""
    flat_feature_index: int
    feature_id: str = ""
    feature_name: str = ""
    borders: list[float] | None = None
    has_nans: bool = False
    nan_value_treatment: Literal["AsIs", "AsFalse", "AsTrue"] = "AsIs"
    values: list[int] | None = None
    dimension: int = 0


class _CounterElement(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    combination_element: Literal["cat_feature_value", "float_feature", "cat_feature_exact_value"]
    cat_feature_index: int = -1
    float_feature_index: int = -1
    border: float = 0.0
    value: int = 0


class _Counter(msgspec.Struct, forbid_unknown_fields=True):
    identifier: str
    """Of its table."""
    elements: tuple[_CounterElement, ...]
    ctr_type: CounterKind
    target_border_idx: int
    prior_numerator: float
    prior_denomerator: float  # Spelled so.
    shift: float
    scale: float
    borders: list[float] = []


class _CounterData(msgspec.Struct, forbid_unknown_fields=True):
    hash_map: msgspec.Raw
    """Runs of `hash_stride` numbers: a key and its record."""
    hash_stride: Annotated[int, msgspec.Meta(ge=2, le=MAX_OUTPUTS + 1)]
    counter_denominator: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0


class _HashedLabel(msgspec.Struct):
    hash: int
    value: str


class _FeaturesInfo(msgspec.Struct, forbid_unknown_fields=True):
    float_features: list[_FeatureEntry] = []
    categorical_features: list[_FeatureEntry] = []
    text_features: list[_FeatureEntry] = []
    embedding_features: list[_FeatureEntry] = []
    ctrs: list[_Counter] = []
    cat_features_hash: list[_HashedLabel] | None = None


class _Split(msgspec.Struct, frozen=True, gc=False):
    """A counter's split has more fields, but only `split_index` ties it to its counter."""

    split_type: str | None = None
    split_index: int | None = None
    float_feature_index: int | None = None
    border: float | None = None
    cat_feature_index: int | None = None
    value: int | None = None


class _ObliviousTree(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    leaf_values: msgspec.Raw
    leaf_weights: msgspec.Raw = _EMPTY
    splits: tuple[_Split, ...] | None = None


class _TreeNode(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    split: _Split | int | None = None
    left: "_TreeNode | None" = None
    right: "_TreeNode | None" = None
    value: float | list[float] | None = None
    weight: float | None = None


class _CatBoostDocument(msgspec.Struct, forbid_unknown_fields=True):
    features_info: _FeaturesInfo
    oblivious_trees: list[_ObliviousTree] = []
    trees: list[_TreeNode] = []
    scale_and_bias: tuple[float, float | list[float]] = (1.0, 0.0)
    model_info: dict[str, Any] = {}
    ctr_data: dict[str, _CounterData] | None = None


class _TestNumbering:
    """Numbers the tests. It starts with the list into which a bare `split_index` points."""

    def __init__(self, features: _FeaturesInfo) -> None:
        self.floats = {one.feature_index: one.flat_feature_index for one in features.float_features}
        self.categories = {one.feature_index: one.flat_feature_index for one in features.categorical_features}
        self.all = [
            SplitTest("border", one.flat_feature_index, border)
            for one in features.float_features
            for border in one.borders or ()
        ]
        self.all += [
            SplitTest("one-hot", one.flat_feature_index, value % 2**32)
            for one in features.categorical_features
            for value in one.values or ()
        ]
        self.all += [
            SplitTest("counter", at, border) for at, one in enumerate(features.ctrs) for border in one.borders
        ]
        self.n_listed = len(self.all)
        self.numbers: dict[_Split | int, int] = {}

    def number(self, split: _Split | int, tree: int) -> int:
        """Return the number of a split's test, adding the test if it is new. `tree` is for errors."""
        if (number := self.numbers.get(split)) is None:
            number = self.numbers[split] = len(self.all)
            spelled = _Split(split_index=split) if isinstance(split, int) else split
            self.all.append(self.resolve(spelled, tree))
        return number

    def resolve(self, split: _Split, tree: int) -> SplitTest:
        """Return the test that a split spells out, or else the one that its index points to."""
        match split:
            case _Split("FloatFeature", float_feature_index=int(index), border=float(border)):
                if index in self.floats:
                    return SplitTest("border", self.floats[index], border)
            case _Split("OneHotFeature", cat_feature_index=int(index), value=int(value)):
                if index in self.categories:
                    return SplitTest("one-hot", self.categories[index], value % 2**32)
            case _Split("FloatFeature" | "OneHotFeature" | "OnlineCtr" | None as kind, split_index=index):
                is_listed = index is not None and 0 <= index < self.n_listed
                if is_listed and (kind != "OnlineCtr" or self.all[index or 0].kind == "counter"):
                    return self.all[index or 0]
            case _:
                raise unknown_part(f"tree {tree} has the unknown split_type {str(split.split_type)[:60]!r}")
        raise damaged_file(f"tree {tree}: a split is on a feature that 'features_info' lacks")


def read_document(data: bytes) -> SavedCatBoost:
    """Return what CatBoost's JSON holds, with oblivious or nested trees."""
    document = json_text.decode(data, _CatBoostDocument)
    features, tests = document.features_info, _TestNumbering(document.features_info)
    if document.trees and document.oblivious_trees:
        raise damaged_file("it has both 'trees' and 'oblivious_trees'")
    nodes, values, weights = (
        _read_nested(document.trees, tests)
        if document.trees
        else _read_oblivious(document.oblivious_trees, tests)
    )
    scale, bias = document.scale_and_bias
    return SavedCatBoost(
        format="JSON",
        inputs=[
            *(_input("float", one) for one in features.float_features),
            *(_input("categorical", one) for one in features.categorical_features),
            *(_input("text", one) for one in features.text_features),
            *(_input("embedding", one) for one in features.embedding_features),
        ],
        tests=tests.all,
        nodes=nodes,
        leaf_values=values,
        leaf_weights=weights,
        scale=scale,
        bias=bias if isinstance(bias, list) else [bias],
        info=document.model_info,
        counters=_read_counters(document, tests),
        texts={entry.hash % 2**32: entry.value for entry in features.cat_features_hash or ()},
    )


def _input(kind: FeatureKind, feature: _FeatureEntry) -> SavedFeature:
    name = feature.feature_id or feature.feature_name
    nan_is_true = feature.nan_value_treatment == "AsTrue"
    return SavedFeature(kind, feature.flat_feature_index, name, feature.has_nans, nan_is_true)


def _read_counters(document: _CatBoostDocument, tests: _TestNumbering) -> list[SavedCounter]:
    tables: dict[object, SavedTable] = {}
    counters = []
    for one in document.features_info.ctrs:
        if (data := (document.ctr_data or {}).get(one.identifier)) is None:
            raise damaged_file("'ctr_data' lacks the table of a counter")
        if (key := (one.identifier, one.ctr_type, one.elements)) not in tables:
            tables[key] = _read_table(one, data, tests)
        prior = one.prior_numerator, one.prior_denomerator
        counters.append(SavedCounter(tables[key], one.target_border_idx, prior, one.shift, one.scale))
    return counters


def _read_table(counter: _Counter, data: _CounterData, tests: _TestNumbering) -> SavedTable:
    numbers, stride = json_text.decode(data.hash_map, list[int | float]), data.hash_stride
    try:
        keys = np.frombuffer(array("Q", numbers[::stride]), np.uint64)
        records = np.array(numbers, np.float64).reshape(-1, stride)[:, 1:]
    except (OverflowError, TypeError, ValueError):
        raise damaged_file("a 'hash_map' is not made of keys and their records") from None
    categories, borders, one_hot = [], [], []
    for element in counter.elements:
        category = tests.categories.get(element.cat_feature_index, -1)
        if element.combination_element == "cat_feature_value":
            categories.append(category)
        elif element.combination_element == "float_feature":
            borders.append(
                SplitTest("border", tests.floats.get(element.float_feature_index, -1), element.border)
            )
        else:
            one_hot.append(SplitTest("one-hot", category, element.value % 2**32))
    return SavedTable(
        kind=counter.ctr_type,
        categories=tuple(categories),
        tests=(*borders, *one_hot),
        keys=keys[keys != EMPTY_KEY],
        records=records[keys != EMPTY_KEY],
        denominator=data.counter_denominator,
    )


def _read_oblivious(trees: list[_ObliviousTree], tests: _TestNumbering) -> _NodesAndLeaves:
    depths = lengths([tree.splits or () for tree in trees])
    n_leaves = count_leaves(depths)
    values = read_json_lists([tree.leaf_values for tree in trees], float, "leaf_values")
    weights = read_json_lists([tree.leaf_weights for tree in trees], float, "leaf_weights")
    width = max(1, int(values.sizes[0] // n_leaves[0]))
    values.expect(n_leaves * width, "leaf_values")
    if weights.sizes.any():
        weights.expect(n_leaves, "leaf_weights")
    numbers = [tests.number(split, at) for at, tree in enumerate(trees) for split in tree.splits or ()]
    nodes = ObliviousLevels(depths, np.array(numbers, np.int32))
    return nodes, values.values.reshape(-1, width), weights.values


def _read_nested(roots: list[_TreeNode], tests: _TestNumbering) -> _NodesAndLeaves:
    """Return the nodes, leaf values and leaf weights of nested trees.

    They are walked depth-first and left first, which is how CatBoost numbers the leaves of such a file.
    """
    rows: list[tuple[int, int, int, int]] = []  # Each node's left, test, leaf and file_id.
    right: list[int] = []
    leaves: list[_TreeNode] = []
    sizes = []
    for tree, root in enumerate(roots):
        first_node, first_leaf = len(rows), len(leaves)
        stack = [(root, -1)]
        while stack:
            node, parent = stack.pop()
            position = len(rows) - first_node
            if parent >= 0:
                right[parent] = position
            if node.split is not None and node.left is not None and node.right is not None:
                stack += (node.right, len(rows)), (node.left, -1)
                rows.append((position + 1, tests.number(node.split, tree), 0, position))
            elif node.value is not None and node.split is None:
                rows.append((-1, 0, len(leaves), len(leaves) - first_leaf))
                leaves.append(node)
            else:
                raise damaged_file(f"tree {tree}: a node is neither a whole split nor a leaf")
            right.append(-1)
        sizes.append(len(rows) - first_node)
    left, test, leaf, file_id = Ragged.of(rows, int).values.reshape(-1, 4).T
    lists = [one.value if isinstance(one.value, list) else [one.value or 0] for one in leaves]
    values = Ragged.of(lists, float)
    if values.sizes.min() < 1 or values.sizes.min() != values.sizes.max():
        raise damaged_file("its leaves do not all have the same number of values")
    nodes = CatBoostNodes(
        sizes=np.array(sizes), left=left, right=np.array(right), test=test, leaf=leaf, file_id=file_id
    )
    weights = np.array([one.weight for one in leaves if one.weight is not None], np.float64)
    return nodes, values.values.reshape(len(leaves), -1), weights
