"""The nodes of a tree operator, from either of its two layouts."""

from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treedump.errors import ModelFileError
from treedump.parsers.onnx.proto import GraphNode, MisfitError
from treedump.parsers.onnx.splits import LEAF, MEMBER, Branches, drift_of, split_rule
from treedump.schema import CategorySets, Flags, Floats, Ints, Precision
from treedump.schema.arrays import offsets_of, owners_of
from treedump.schema.limits import MAX_DEPTH

_MODES = {
    name: mode
    for mode, name in enumerate(
        [b"BRANCH_LEQ", b"BRANCH_LT", b"BRANCH_GTE", b"BRANCH_GT", b"BRANCH_EQ", b"BRANCH_NEQ", None, b"LEAF"]
    )
}


@dataclass(frozen=True, eq=False)
class LeafEntries:
    """Entry i adds `weight[i]` to `target[i]` at `node[i]`."""

    node: Ints
    target: Ints
    weight: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class OperatorTrees:
    """The trees of one operator, with the leaves' values kept apart."""

    sizes: Ints
    arrays: dict[str, NDArray[Any]]
    """The node arrays for `build_trees`, without the leaves' values."""
    sets: CategorySets
    leaves: LeafEntries
    hit_rates: Floats
    drift: tuple[str, ...]
    """Where ONNX Runtime routes a row otherwise than the specification does."""


def read_lists(node: GraphNode, prefix: str, precision: Precision) -> OperatorTrees:
    """Return the trees of a TreeEnsembleRegressor or TreeEnsembleClassifier.

    Those list every node, tree by tree, the root first. `prefix` starts the names of their lists of leaves.
    """
    tree, number = node.indices("nodes_treeids"), node.indices("nodes_nodeids")
    mode = np.fromiter(map(_MODES.get, node.strings("nodes_modes"), repeat(-1)), dtype=np.int8)
    value = node.floats("nodes_values").copy()
    feature, true, false, missing = _shared_lists(node, tree, nodeids=number, modes=mode, values=value)
    if (mode < 0).any():
        raise MisfitError(f"tree {tree[mode.argmin()]}, node {number[mode.argmin()]} has an unknown mode")
    index = _NodeFinder(tree, number)
    splits = np.flatnonzero(mode != LEAF)
    for children in (true, false):
        children[splits] = index.find(index.owner[splits], children[splits], "a child")
    leaves = _listed_leaves(node, prefix, index, mode)
    value[leaves.node[::-1]] = leaves.weight[::-1]
    members = np.empty(0, dtype=np.int64), np.empty(0)
    branches = Branches(
        mode=mode, feature=feature, value=value, true=true, false=false, missing_true=missing, members=members
    )
    arrays, sets = split_rule(branches, precision)
    for side in ("left", "right"):
        arrays[side] = np.where(mode == LEAF, -1, arrays[side] - index.offsets[index.owner]).astype(np.int32)
    return OperatorTrees(
        sizes=np.diff(index.offsets),
        arrays=arrays | {"file_id": number.astype(np.int32)},
        sets=sets,
        leaves=leaves,
        hit_rates=node.floats("nodes_hitrates"),
        drift=drift_of(branches),
    )


def _shared_lists(node: GraphNode, first: Ints, **lists: NDArray[Any]) -> tuple[Ints, Ints, Ints, Flags]:
    """The lists that both layouts have, checked for length along with the others."""
    if not len(first):
        raise ModelFileError(f"its {node.operator} has no trees.")
    shared = {name: node.indices(f"nodes_{name}") for name in ("featureids", "truenodeids", "falsenodeids")}
    missing = node.indices("nodes_missing_value_tracks_true") == 1
    missing = missing if len(missing) else np.zeros(len(first), dtype=bool)
    for name, array in {**lists, **shared, "missing_value_tracks_true": missing}.items():
        if len(array) != len(first):
            raise MisfitError(f"there are {len(first):,} nodes, but nodes_{name} has {len(array):,} entries")
    return shared["featureids"], shared["truenodeids"], shared["falsenodeids"], missing


class _NodeFinder:
    """Finds a node's position from the number of its tree and its own."""

    def __init__(self, tree: Ints, number: Ints) -> None:
        self.offsets = np.concatenate([[0], np.flatnonzero(np.diff(tree)) + 1, [len(tree)]])
        self.owner = owners_of(self.offsets)
        self.tree_numbers = tree[self.offsets[:-1]]
        if len(np.unique(self.tree_numbers)) < len(self.tree_numbers):
            raise MisfitError("the nodes of one tree are not listed together")
        if number.min() < 0 or number.max() >= 2**31:
            raise MisfitError("a node's number is out of range")
        self.keys = self.order = None
        if (number != np.arange(len(tree)) - self.offsets[self.owner]).any():
            keys = self.owner.astype(np.int64) << 32 | number
            self.order = np.argsort(keys, kind="stable")
            self.keys = keys[self.order]
            if not np.diff(self.keys).all():
                raise MisfitError("two nodes of a tree have the same number")

    def owners(self, tree: Ints) -> Ints:
        """Return each tree's position, from its number in the file."""
        order = np.argsort(self.tree_numbers)
        owner = order.take(np.searchsorted(self.tree_numbers[order], tree), mode="clip")
        if (absent := self.tree_numbers[owner] != tree).any():
            raise MisfitError(f"a leaf value is for tree {tree[absent.argmax()]}, which does not exist")
        return owner

    def find(self, owner: Ints, number: Ints, what: str) -> Ints:
        """Return each node's position, from its tree's position and its own number. `what` is for errors."""
        absent = (number < 0) | (number >= 2**31)
        if self.keys is None or self.order is None:
            found = self.offsets[owner] + number
            absent |= found >= self.offsets[owner + 1]
        else:
            keys = owner.astype(np.int64) << 32 | number
            at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
            found = self.order[at]
            absent |= self.keys[at] != keys
        if absent.any():
            tree, lacking = self.tree_numbers[owner[absent.argmax()]], number[absent.argmax()]
            raise MisfitError(f"tree {tree}: {what} is node {lacking}, which does not exist")
        return np.asarray(found)


def _listed_leaves(node: GraphNode, prefix: str, index: _NodeFinder, mode: Ints) -> LeafEntries:
    tree, number, target = (node.indices(f"{prefix}_{name}") for name in ("treeids", "nodeids", "ids"))
    weight = node.floats(f"{prefix}_weights")
    if not len(tree) == len(number) == len(target) == len(weight) > 0:
        raise MisfitError(f"the {prefix}_* lists are empty or differ in length")
    at = index.find(index.owners(tree), number, "the place of a leaf value")
    # Old converters also list values for inner nodes, which the runtime skips.
    kept = slice(None) if (is_leaf := mode[at] == LEAF).all() else is_leaf
    return LeafEntries(node=at[kept], target=target[kept], weight=weight[kept])


def read_tensors(node: GraphNode, precision: Precision) -> OperatorTrees:
    """Return the trees of a TreeEnsemble, which lists the splits and the leaves of all its trees apart."""
    mode, value = node.numbers("nodes_modes").astype(np.int64), node.numbers("nodes_splits")
    ends = {name: node.ints(f"nodes_{name}") != 0 for name in ("trueleafs", "falseleafs")}
    feature, true, false, missing = _shared_lists(node, mode, splits=value, **ends)
    target, weight = node.ints("leaf_targetids"), node.numbers("leaf_weights")
    roots, n_splits = node.ints("tree_roots"), len(mode)
    if len(target) != len(weight) or mode.min() < 0 or mode.max() > MEMBER:
        raise MisfitError("a mode is unknown, or the leaf_* lists differ in length")
    if not len(roots) or roots.min() < 0 or roots.max() >= n_splits:
        raise MisfitError("tree_roots is empty or names a node that does not exist")
    for children, is_leaf in zip((true, false), ends.values(), strict=True):
        if (outside := (children < 0) | (children >= np.where(is_leaf, len(target), n_splits))).any():
            raise MisfitError(f"a child of node {outside.argmax()} does not exist")
        children[is_leaf] += n_splits
    # A tree of one leaf is written as a split that has it on both sides.
    roots = np.where((true[roots] == false[roots]) & (true[roots] >= n_splits), true[roots], roots)
    members = _members(node, mode)
    lists = {"feature": feature, "value": value, "true": true, "false": false, "missing_true": missing}
    padded = {name: np.pad(array, (0, len(target))) for name, array in lists.items()}
    padded["value"][n_splits:] = weight
    mode = np.pad(mode, (0, len(target)), constant_values=LEAF)
    branches = Branches(mode=mode, members=members, **padded)
    arrays, sets = split_rule(branches, precision)
    order, sizes, left = _lay_out(roots, arrays["left"], arrays["right"], n_splits)
    at = np.flatnonzero(order >= n_splits)
    return OperatorTrees(
        sizes=sizes,
        arrays={name: array[order] for name, array in arrays.items()}
        | {"left": left, "right": left + 1, "file_id": np.where(left < 0, order - n_splits, order)},
        sets=sets,
        leaves=LeafEntries(node=at, target=target[order[at] - n_splits], weight=weight[order[at] - n_splits]),
        hit_rates=np.empty(0),
        drift=drift_of(branches),
    )


def _members(node: GraphNode, mode: Ints) -> tuple[Ints, Floats]:
    values = node.numbers("membership_values").astype(np.float64)
    is_end, holders = np.isnan(values), np.flatnonzero(mode == MEMBER)
    position = np.cumsum(is_end)[~is_end]
    if not np.array_equal(np.unique(position), np.arange(len(holders))):
        raise MisfitError(f"membership_values does not hold a set for each of {len(holders):,} nodes")
    return holders[position], values[~is_end]


def _lay_out(roots: Ints, left: Ints, right: Ints, n_splits: int) -> tuple[Ints, Ints, Ints]:
    """Return the nodes of each tree breadth-first, the trees' sizes, and each node's left child.

    A leaf that several splits share is copied for each.
    """
    nodes, tree = roots, np.arange(len(roots))
    levels, unvisited = [(nodes, tree)], n_splits
    while (splitting := nodes < n_splits).any():
        parents = nodes[splitting]
        unvisited -= len(parents)
        if unvisited < 0:
            raise MisfitError("a node is reached twice, by a cycle or from two parents")
        if len(levels) > MAX_DEPTH:
            raise MisfitError(f"a tree has a cycle or is deeper than the limit of {MAX_DEPTH:,} levels")
        nodes, tree = np.stack([left[parents], right[parents]], axis=1).ravel(), np.repeat(tree[splitting], 2)
        levels.append((nodes, tree))
    nodes, tree = (np.concatenate(parts) for parts in zip(*levels, strict=True))
    order, sizes = nodes[np.argsort(tree, kind="stable")], np.bincount(tree)
    splits_so_far: Ints = np.cumsum(order < n_splits) - np.repeat(offsets_of(sizes // 2)[:-1], sizes)
    return order, sizes, np.where(order < n_splits, 2 * splits_so_far - 1, -1)
