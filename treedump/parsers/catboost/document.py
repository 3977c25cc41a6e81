"""CatBoost's JSON. A field that is not listed here is refused wherever it could change an answer."""

from typing import Any, Literal

import msgspec
import numpy as np

from treedump.errors import damaged_file, unknown_part
from treedump.parsers import json_text
from treedump.parsers.catboost.oblivious import count_leaves, expand
from treedump.parsers.catboost.saved import CatBoostNodes, FeatureKind, SavedCatBoost, SavedFeature, SplitTest
from treedump.parsers.ragged import Ragged, lengths, read_json_lists
from treedump.schema import Floats

_EMPTY = msgspec.Raw(b"[]")
_NodesAndLeaves = tuple[CatBoostNodes, Floats, Floats]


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


class _CounterPart(msgspec.Struct):
    cat_feature_index: int | None = None


class _Counter(msgspec.Struct):
    borders: list[float] = []
    elements: list[_CounterPart] = []


class _HashedLabel(msgspec.Struct):
    hash: int
    value: str


class _FeaturesInfo(msgspec.Struct, forbid_unknown_fields=True):
    float_features: list[_FeatureEntry] = []
    categorical_features: list[_FeatureEntry] = []
    text_features: list[_FeatureEntry] = []
    embedding_features: list[_FeatureEntry] = []
    estimated_features: list[_Counter] = []
    ctrs: list[_Counter] = []
    cat_features_hash: list[_HashedLabel] | None = None


class _Split(msgspec.Struct, frozen=True, gc=False):
    """Counters and estimated features have more fields, but are refused anyway."""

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
    ctr_data: msgspec.Raw = _EMPTY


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
        self.all += [SplitTest("estimated") for one in features.estimated_features for _ in one.borders]
        self.all += [
            SplitTest("one-hot", one.flat_feature_index, value % 2**32)
            for one in features.categorical_features
            for value in one.values or ()
        ]
        self.all += [SplitTest("counter") for one in features.ctrs for _ in one.borders]
        self.n_listed = len(self.all)
        self.numbers: dict[_Split | int, int] = {}

    def number(self, split: _Split | int, tree: int) -> int:
        if (number := self.numbers.get(split)) is None:
            number = self.numbers[split] = len(self.all)
            spelled = _Split(split_index=split) if isinstance(split, int) else split
            self.all.append(self.resolve(spelled, tree))
        return number

    def resolve(self, split: _Split, tree: int) -> SplitTest:
        match split:
            case _Split("FloatFeature", float_feature_index=int(index), border=float(border)):
                if index in self.floats:
                    return SplitTest("border", self.floats[index], border)
            case _Split("OneHotFeature", cat_feature_index=int(index), value=int(value)):
                if index in self.categories:
                    return SplitTest("one-hot", self.categories[index], value % 2**32)
            case _Split("OnlineCtr"):
                return SplitTest("counter")
            case _Split("EstimatedFeature"):
                return SplitTest("estimated")
            case _Split("FloatFeature" | "OneHotFeature" | None, split_index=index):
                if index is not None and 0 <= index < self.n_listed:
                    return self.all[index]
            case _:
                raise unknown_part(f"tree {tree} has the unknown split_type {str(split.split_type)[:60]!r}")
        raise damaged_file(f"tree {tree}: a split is on a feature that 'features_info' lacks")


def read_document(data: bytes) -> SavedCatBoost:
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
    counted = {part.cat_feature_index for counter in features.ctrs for part in counter.elements}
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
        is_oblivious=not document.trees,
        leaf_values=values,
        leaf_weights=weights,
        scale=scale,
        bias=bias if isinstance(bias, list) else [bias],
        info=document.model_info,
        counted=[position for index, position in tests.categories.items() if index in counted],
        texts={entry.hash % 2**32: entry.value for entry in features.cat_features_hash or ()},
    )


def _input(kind: FeatureKind, feature: _FeatureEntry) -> SavedFeature:
    name = feature.feature_id or feature.feature_name
    nan_is_true = feature.nan_value_treatment == "AsTrue"
    return SavedFeature(kind, feature.flat_feature_index, name, feature.has_nans, nan_is_true)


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
    nodes = expand(depths, np.array(numbers, np.int32), width)
    return nodes, values.values.reshape(-1, width), weights.values


def _read_nested(roots: list[_TreeNode], tests: _TestNumbering) -> _NodesAndLeaves:
    """Depth-first and left first, which is how CatBoost numbers the leaves of such a file."""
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
