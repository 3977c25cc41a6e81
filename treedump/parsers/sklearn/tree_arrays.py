"""Read the `Tree` objects that every estimator but histogram boosting is made of, all at once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from treedump.errors import UnsupportedError, damaged_file, unknown_part
from treedump.parsers.boosting import recorded
from treedump.parsers.ragged import by_feature
from treedump.parsers.record import Record, checked_array
from treedump.parsers.sklearn.inputs import encoded_categories, feature_count, features_of, word_of
from treedump.parsers.sklearn.node_tables import bits_of, check_reuse, join_nodes, set_arguments
from treedump.parsers.sklearn.release import SklearnVersion, version_of
from treedump.schema import (
    Categories,
    Drift,
    Features,
    Flags,
    Floats,
    Ints,
    Label,
    Training,
    Trees,
    build_trees,
)
from treedump.schema.arrays import offsets_of, owners_of
from treedump.schema.limits import check_expansion
from treedump.text import counted

_FIELDS = frozenset(
    {"left_child", "right_child", "feature", "threshold", "impurity", "n_node_samples"}
    | {"weighted_n_node_samples", "missing_go_to_left", "left_cat_bitset", "split_kind"}
)
_TREE_STATE = frozenset({"max_depth", "node_count", "nodes", "values"})
_NUMERIC_SPLIT, _BITSET_SPLIT, _HASH_SPLIT = 0, 1, 2
_CRITERIA = {
    "mse": "squared_error",
    "friedman_mse": "squared_error",
    "mae": "absolute_error",
    "log_loss": "entropy",
}

_LACKS_CLASSES = "its trees do not have a value for each class"

ImpurityRule = Literal["per_root_cover", "per_tree", "per_tree_weighted"]


class TreeArrays:
    """The trees of one estimator. With subspaces, each tree has its own choice and order of the features."""

    def __init__(self, estimator: Record, members: Sequence[Record], *, has_subspaces: bool = False) -> None:
        self.estimator, self.members = estimator, members
        self._trees = [_tree_of(estimator, member) for member in members]
        self.nodes, self.sizes = join_nodes([tree["nodes"] for tree in self._trees], _FIELDS)
        self.n_nodes, self.fields = int(self.sizes.sum()), self.nodes.state.keys()
        self.version = max(version_of(estimator), version_of(members[0]), self._version_by_layout())
        self.n_features = feature_count(estimator, members[0])
        self.subspaces = self._subspaces() if has_subspaces else None
        self.categories = self._categories()

    def _version_by_layout(self) -> SklearnVersion:
        """For a derived class, which stores no version: the oldest that has these fields."""
        if "split_kind" in self.fields:
            return 1, 10, 0
        return (1, 3, 0) if "missing_go_to_left" in self.fields else (0, 0, 0)

    def _subspaces(self) -> list[Ints]:
        name = "estimators_features_"
        what = self.estimator.naming(name)
        chosen = [
            checked_array(one, "integers", (None,), what) for one in self.estimator.sequence(name, object)
        ]
        check_reuse(chosen)
        if len(chosen) != len(self.members):
            raise damaged_file("its trees and their lists of features do not match")
        return chosen

    def _categories(self) -> dict[int, Categories]:
        """A forest encodes labels for its trees; in other ensembles each tree encodes them for itself."""
        if self.estimator.get("is_categorical_") is not None:
            return encoded_categories(self.estimator, self.estimator.record("_categorical_encoder"))
        if all(member.get("is_categorical_") is None for member in self.members):
            return {}
        found = [encoded_categories(one, one.record("_categorical_encoder")) for one in self.members]
        is_reordered = any((one != np.arange(len(one))).any() for one in self.subspaces or ())
        if is_reordered or any(one != found[0] for one in found):
            raise UnsupportedError(
                f"the trees of its {self.estimator.name} each number the categories differently, which "
                "treedump does not support."
            )
        return found[0]

    def values(self) -> Floats:
        """Return the predictions of regression trees, of shape (nodes, targets)."""
        tables = self._value_tables()
        if any(table.shape[1:] != (tables[0].shape[1], 1) for table in tables):
            raise damaged_file("a regression tree has values for several classes")
        return np.concatenate(tables, dtype=np.float64)[:, :, 0]

    def shares(self, classes: tuple[tuple[Label, ...], ...]) -> Floats:
        """Return the probabilities of classification trees, of shape (nodes, classes of all targets)."""
        tables, widths = self._value_tables(), [len(labels) for labels in classes]
        shape = (len(widths), max(widths))
        stacked: Floats
        if all(table.shape[1:] == shape for table in tables):
            stacked = np.concatenate(tables, dtype=np.float64)
        elif len(widths) == 1:
            stacked = self._with_all_classes(tables, widths[0])
        else:
            raise damaged_file(_LACKS_CLASSES)
        totals = stacked.sum(axis=2, keepdims=True)
        if self.version < (1, 4):  # Until then, leaves held weighted counts.
            stacked /= np.where(totals == 0, 1, totals)
        if min(widths) == max(widths):
            return stacked.reshape(len(stacked), -1)
        return np.hstack([stacked[:, target, :width] for target, width in enumerate(widths)])

    def _value_tables(self) -> list[Floats]:
        tables = [tree["values"] for tree in self._trees]
        for tree, (table, size) in enumerate(zip(tables, self.sizes.tolist(), strict=True)):
            is_floats = isinstance(table, np.ndarray) and table.dtype.char == "d"
            if not is_floats or table.ndim != 3 or len(table) != size or not table.size:
                raise damaged_file(f"tree {tree} does not have values for its {size} nodes")
        check_reuse(tables)
        return tables

    def _with_all_classes(self, tables: list[Floats], n_classes: int) -> Floats:
        """Widen the tables of bagged trees, each of which knows only the classes of its own sample."""
        check_expansion("its leaves", 8 * n_classes * self.n_nodes)
        stacked = np.zeros((self.n_nodes, 1, n_classes))
        for member, table, start in zip(self.members, tables, offsets_of(self.sizes), strict=False):
            own = member.array("classes_")
            if table.shape[1:] != (1, len(own)) or not np.isin(own, np.arange(n_classes)).all():
                raise damaged_file(_LACKS_CLASSES)
            stacked[start : start + len(table), :, own.astype(np.intp)] = table
        return stacked

    def build(self, value: Floats, *, with_gains: bool = True, **more: Any) -> Trees:
        """Return validated `Trees` with these leaf values. `more` are further arguments of `build_trees`."""
        nodes, feature = self.nodes, self._features_of_nodes()
        impurity = nodes.array("impurity")
        trees = build_trees(
            precision="float32",
            sizes=self.sizes,
            left=nodes["left_child"],
            right=nodes["right_child"],
            feature=feature,
            threshold=nodes["threshold"],
            missing_left=nodes.array("missing_go_to_left", default=np.zeros(self.n_nodes, dtype=bool)),
            value=value,
            cover=recorded(nodes.array("weighted_n_node_samples")),
            count=recorded(nodes.array("n_node_samples")),
            impurity=impurity if with_gains and np.isfinite(impurity).all() else None,
            **self._category_sets(feature),
            **more,
        )
        return _with_gains(trees)

    def _features_of_nodes(self) -> Ints:
        own = self.nodes.array("feature", "integers")
        if self.subspaces is None:
            return own
        tree, lengths = owners_of(offsets_of(self.sizes)), np.array([len(one) for one in self.subspaces])
        is_known = (own >= 0) & (own < lengths[tree])
        feature = np.full(len(own), -1)
        feature[is_known] = np.concatenate(self.subspaces)[(offsets_of(lengths)[tree] + own)[is_known]]
        return feature

    def _category_sets(self, feature: Ints) -> dict[str, Any]:
        if "split_kind" not in self.fields:
            return {}
        kind = self.nodes.array("split_kind", "integers")
        splits = np.flatnonzero((self.nodes.array("left_child") != -1) & (kind != _NUMERIC_SPLIT))
        if len(unknown := np.setdiff1d(kind[splits], (_BITSET_SPLIT, _HASH_SPLIT))):
            raise UnsupportedError(f"it has splits of kind {unknown[0]}, which treedump does not know.")
        bitsets = self.nodes.array("left_cat_bitset", "integers", (None, 8))
        blocks, n_flags = [], 0
        for split_feature, nodes in by_feature(splits, feature):
            n_codes = _count_codes(self.categories, split_feature)
            n_flags += len(nodes) * n_codes
            check_expansion("its category sets", 8 * n_flags)
            hashed, listed = nodes[kind[nodes] == _HASH_SPLIT], nodes[kind[nodes] == _BITSET_SPLIT]
            blocks.append((hashed, _hashed_left(bitsets[hashed, 0], n_codes)))
            blocks.append((listed, bits_of(bitsets[listed])[:, np.arange(n_codes) % 256]))
        return set_arguments(self.n_nodes, blocks)

    def takes_missing(self) -> bool:
        """Whether one of these trees, on its own, accepts NaN. That depends on its release and settings."""
        first = self.members[0]
        if self.version >= (1, 9):
            return True
        has_splitter = self.version >= ((1, 3) if word_of(first, "splitter") == "best" else (1, 6))
        is_absolute = word_of(first, "criterion") == "absolute_error"
        return has_splitter and not is_absolute and first.get("monotonic_cst") is None

    def features(self, *, rejects_missing: bool | Flags, rejects_infinity: bool | Flags = True) -> Features:
        """Return the estimator's features, with the values that it refuses in them."""
        return features_of(
            self.estimator,
            self.n_features,
            self.categories,
            rejects_missing=rejects_missing,
            rejects_infinity=rejects_infinity,
        )

    def training(self, rule: ImpurityRule, **more: Any) -> Training:
        """Return what the trees' statistics mean. `more` are further fields of `Training`."""
        criterion = word_of(self.members[0], "criterion")
        unit = _CRITERIA.get(criterion, criterion) if criterion else "a custom criterion"
        return Training(
            cover_unit="weighted rows", gain_unit=f"decrease in {unit}", impurity_rule=rule, **more
        )

    def notes(self) -> tuple[str, ...]:
        """Return a note if some impurity is not finite, since the model then has no gains."""
        if not (n_broken := int((~np.isfinite(self.nodes.array("impurity"))).sum())):
            return ()
        return (
            f"scikit-learn stored an impurity that is not finite at {counted(n_broken, 'node')}, as extreme "
            "weights or targets can cause. Importances that need gains or impurities cannot be read from "
            "this file.",
        )

    def drift(self) -> tuple[Drift, ...]:
        """Return which later releases of scikit-learn cannot load these trees."""
        if "missing_go_to_left" not in self.fields:
            who = "scikit-learn 1.3 and later refuse"
        elif "split_kind" not in self.fields:
            who = "scikit-learn 1.10 refuses"
        else:
            return ()
        return (Drift(f"{who} this file, because the layout of a node has changed.", changes_scores=False),)


def _tree_of(estimator: Record, member: Record) -> Record:
    if member is not estimator and (
        member.package != "sklearn" or "Tree" not in member.name or "Trees" in member.name
    ):
        raise UnsupportedError(
            f"its {estimator.name} is made of {member.module}.{member.name}, not of plain trees."
        )
    tree = member.record("tree_")
    if not isinstance(tree.state, dict):
        raise damaged_file(f"its {member.name} has no tree")
    if not _TREE_STATE.issuperset(tree.state):
        unknown = next(key for key in tree.state if key not in _TREE_STATE)
        raise unknown_part(f"its trees have an unknown part, {unknown!r}")
    return tree


def _with_gains(trees: Trees) -> Trees:
    if trees.cover is None or trees.impurity is None or (len(trees.splits) and not trees.impurity.any()):
        return replace(trees, impurity=None)
    mass, left = trees.cover * trees.impurity, trees.left[trees.splits]
    gain = np.zeros(trees.n_nodes)
    gain[trees.splits] = mass[trees.splits] - mass[left] - mass[left + 1]
    return replace(trees, gain=gain) if np.isfinite(gain).all() else trees


def _count_codes(categories: Mapping[int, Categories], feature: int) -> int:
    if feature not in categories:
        raise damaged_file(f"feature {feature} is split by category but has none")
    return len(categories[feature].labels or ())


def _hashed_left(seeds: Ints, n_codes: int) -> Flags:
    """A random split stores only a seed. A code goes left if the lowbias32 hash of the two is odd."""
    mixed = seeds.astype(np.uint32)[:, None] ^ np.arange(n_codes, dtype=np.uint32)
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        mixed = (mixed ^ (mixed >> shift)) * np.uint32(factor)
    return np.asarray((mixed ^ (mixed >> 16)) & 1, dtype=bool)
