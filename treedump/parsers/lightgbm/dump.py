"""Read the JSON of LightGBM's `dump_model`, in which each node holds its children."""

from collections.abc import Callable
from operator import attrgetter
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from treedump.errors import ModelFileError, damaged_file
from treedump.parsers import json_text
from treedump.parsers.lightgbm.saved import (
    CATEGORICAL,
    DEFAULT_LEFT,
    MISSING_NAN,
    MISSING_NONE,
    MISSING_ZERO,
    LightGBMNodes,
    SavedLightGBM,
)
from treedump.parsers.ragged import Ragged, category_sets, code_lists, pack, refuse_trees
from treedump.schema import CategorySets, Flags, Floats, Ints, Label, LinearModels
from treedump.schema.arrays import index_among, offsets_of, owners_of
from treedump.schema.limits import MAX_NODES

_Index: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=MAX_NODES)]

_ABSENT = float("nan")
_INFINITY = 1e300  # As a dump writes it.
_MISSING_TYPES = {"None": MISSING_NONE, "Zero": MISSING_ZERO, "NaN": MISSING_NAN}


class _NestedNode(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A split or a leaf."""

    left_child: "_NestedNode | None" = None
    right_child: "_NestedNode | None" = None
    split_index: _Index = 0
    split_feature: _Index = -1
    split_gain: float = _ABSENT
    threshold: float | str = _ABSENT
    decision_type: Literal["<=", "==", "no_greater", None] = None
    default_left: bool | None = None
    missing_type: Literal["None", "Zero", "NaN", None] = None
    internal_value: float = _ABSENT
    internal_weight: float = _ABSENT
    internal_count: float = _ABSENT
    leaf_index: _Index = 0
    leaf_value: float = _ABSENT
    leaf_weight: float = _ABSENT
    leaf_count: float = _ABSENT
    leaf_parent: int = 0
    leaf_const: float = _ABSENT
    leaf_features: tuple[_Index, ...] = ()
    leaf_coeff: tuple[float, ...] = ()
    piece: int | None = None


class _TreeInfo(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    tree_index: int
    num_leaves: int
    tree_structure: _NestedNode
    num_cat: int = 0
    shrinkage: float = 1.0


class _FeatureInfo(msgspec.Struct):
    min_value: float
    max_value: float
    values: list[int] = []


class _Dump(msgspec.Struct, forbid_unknown_fields=True):
    max_feature_idx: int
    num_class: int
    feature_names: list[str]
    tree_info: list[_TreeInfo]
    name: str = "tree"
    version: str | None = None
    num_tree_per_iteration: int | None = None
    label_index: int = 0
    objective: str | None = None
    average_output: bool | None = None
    monotone_constraints: list[int] = []
    feature_infos: dict[str, _FeatureInfo] = {}
    feature_importances: object = None
    pandas_categorical: list[list[Label]] | None = None


def read_dump(data: bytes) -> SavedLightGBM:
    """Read a JSON dump's trees and header."""
    dump, piece = json_text.decode_nested(data, _Dump, _NestedNode)
    if not dump.tree_info:
        raise ModelFileError("it is a LightGBM model with no trees.")
    if dump.num_tree_per_iteration not in (None, dump.num_class):
        raise damaged_file("its num_class and num_tree_per_iteration differ")
    infos = {at: info for at, name in enumerate(dump.feature_names) if (info := dump.feature_infos.get(name))}
    is_old = dump.objective is None and dump.average_output is None
    is_unshrunk = all(tree.shrinkage == 1 for tree in dump.tree_info)
    return SavedLightGBM(
        format="JSON dump",
        version=dump.version,
        nodes=_read_nodes(dump.tree_info, piece),
        n_features=dump.max_feature_idx + 1,
        n_outputs=dump.num_class,
        names=dump.feature_names,
        objective=dump.objective,
        is_forest=bool(dump.average_output),
        ranges={at: (info.min_value, info.max_value) for at, info in infos.items() if not info.values},
        codes_seen={at: max(info.values) for at, info in infos.items() if info.values},
        label_lists=dump.pandas_categorical or [],
        monotone=dump.monotone_constraints,
        lacks_objective=is_old,
        may_be_forest=is_old and len(dump.tree_info) > dump.num_class and is_unshrunk,
    )


def _flatten(trees: list[_TreeInfo], piece: Callable[[int], _NestedNode]) -> tuple[list[_NestedNode], Ints]:
    """All nodes, each tree breadth-first, and the size of each tree."""
    nodes: list[_NestedNode] = []
    sizes = []
    for number, tree in enumerate(trees):
        queue = [tree.tree_structure]
        for node in queue:
            if node.piece is not None:
                node = piece(node.piece)
            nodes.append(node)
            if node.left_child is not None and node.right_child is not None:
                queue += node.left_child, node.right_child
        sizes.append(len(queue))
        if len(queue) != 2 * tree.num_leaves - 1:
            raise damaged_file(
                f"tree {number} declares {tree.num_leaves:,} leaves but has {len(queue) // 2 + 1:,}"
            )
        if tree.tree_index != trees[0].tree_index + number:
            raise ModelFileError(
                f"tree {number} has the index {tree.tree_index}, so trees are lost or repeated."
            )
    return nodes, np.array(sizes)


def _read_nodes(trees: list[_TreeInfo], piece: Callable[[int], _NestedNode]) -> LightGBMNodes:
    nodes, sizes = _flatten(trees, piece)
    splits = [node for node in nodes if node.left_child is not None and node.right_child is not None]
    is_split = pack([node.left_child is not None and node.right_child is not None for node in nodes], bool)
    leaves = [node for node in nodes if node.left_child is None or node.right_child is None]
    tree = owners_of(offsets_of(sizes))
    is_lone = sizes[tree] == 1

    def spread(at_splits: ArrayLike, at_leaves: ArrayLike, kind: type) -> NDArray[Any]:
        merged: NDArray[Any] = np.empty(len(nodes), kind)
        merged[is_split], merged[~is_split] = at_splits, at_leaves
        return merged

    def field(items: list[_NestedNode], name: str, kind: type[int] | type[float] = float) -> NDArray[Any]:
        return pack(list(map(attrgetter(name), items)), kind)

    def statistic(of_splits: str, of_leaves: str | None) -> Floats | None:
        values = spread(field(splits, of_splits), field(leaves, of_leaves) if of_leaves else 0, float)
        values[is_lone & np.isnan(values)] = 0
        return None if np.isnan(values).any() else values

    decision = _decisions(splits, tree[is_split])
    threshold, sets = _thresholds(splits, decision & CATEGORICAL > 0, tree[is_split])
    # Breadth-first, the k-th split of a tree has the children 2k + 1 and 2k + 2.
    left = 2 * (np.arange(len(splits)) - offsets_of(sizes // 2)[tree[is_split]]) + 1
    gain, has_model = statistic("split_gain", None), ~np.isnan(field(leaves, "leaf_const"))
    return LightGBMNodes(
        sizes=sizes,
        left=spread(left, -1, np.int32),
        right=spread(left + 1, -1, np.int32),
        feature=spread(field(splits, "split_feature", int), 0, np.int32),
        threshold=spread(threshold, 0, float),
        decision=spread(decision, 0, np.int32),
        value=spread(0, field(leaves, "leaf_value"), float),
        file_id=spread(field(splits, "split_index", int), field(leaves, "leaf_index", int), np.int32),
        gain=None if gain is None else gain.astype(np.float32),
        count=statistic("internal_count", "leaf_count"),
        hessian=statistic("internal_weight", "leaf_weight"),
        sets=sets,
        linear=_linear_models([leaves[at] for at in np.flatnonzero(has_model)]),
        linear_model=spread(-1, index_among(has_model), np.int32) if has_model.any() else None,
    )


def _decisions(splits: list[_NestedNode], tree: Ints) -> Ints:
    """The bits that a text model has for the same splits."""

    def bits(node: _NestedNode) -> int:
        if node.missing_type is None or node.default_left is None or node.decision_type is None:
            return -1
        kind = CATEGORICAL if node.decision_type == "==" else 0
        return _MISSING_TYPES[node.missing_type] | kind | (DEFAULT_LEFT if node.default_left else 0)

    decision = pack(list(map(bits, splits)), int)
    refuse_trees(decision < 0, lambda _: "a split lacks decision_type, default_left or missing_type", tree)
    return decision


def _thresholds(splits: list[_NestedNode], is_set: Flags, tree: Ints) -> tuple[Floats, CategorySets | None]:
    """A categorical split's threshold lists its codes, as in "1||4||7"."""
    numbers, lists = [], []
    for at, (node, has_codes) in enumerate(zip(splits, is_set.tolist(), strict=True)):
        try:
            numbers.append(0.0 if has_codes else float(node.threshold))
            if has_codes:
                text = str(node.threshold).removesuffix(".0")
                lists.append(list(map(int, text.split("||"))) if text else [])
        except ValueError:
            raise damaged_file(
                f"tree {tree[at]}, node {node.split_index}: its threshold is {str(node.threshold)[:60]!r}"
            ) from None
    threshold = pack(numbers, float)
    threshold = np.where(np.abs(threshold) >= _INFINITY, np.copysign(np.inf, threshold), threshold)
    return threshold, category_sets(code_lists(lists)) if lists else None


def _linear_models(leaves: list[_NestedNode]) -> LinearModels | None:
    if not leaves:
        return None
    feature = Ragged.of([leaf.leaf_features for leaf in leaves], int)
    coefficient = Ragged.of([leaf.leaf_coeff for leaf in leaves], float)
    if (feature.sizes != coefficient.sizes).any():
        raise damaged_file("a linear leaf lacks a coefficient for each feature")
    constant = pack([leaf.leaf_const for leaf in leaves], float)
    return LinearModels(constant, offsets_of(feature.sizes), feature.values, coefficient.values)
