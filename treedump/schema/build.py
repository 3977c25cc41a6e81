"""Turn nodes in any order into validated `Trees`. Every model passes through here."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treedump.errors import ModelFileError, damaged_file
from treedump.schema.arrays import Flags, Ints, offsets_of, owners_of, spans, stable_order
from treedump.schema.limits import MAX_DEPTH, MAX_NODES, check_limit
from treedump.schema.thresholds import round_down
from treedump.schema.trees import NODE_ARRAYS, TREE_ARRAYS, CategorySets, LinearModels, Precision, Trees

_Fail = Callable[[int, str], NoReturn]
_OVERFLOWED = "Training overflowed or diverged, or else the file is damaged."
_STATISTICS = ("cover", "count", "hessian", "gain", "impurity", "class_shares")


def build_trees(
    *,
    precision: Precision,
    sizes: ArrayLike,
    left: ArrayLike,
    right: ArrayLike,
    sets: CategorySets | None = None,
    linear: LinearModels | None = None,
    swapped: Flags | None = None,
    **arrays: ArrayLike | None,
) -> Trees:
    """Validate trees and put their nodes in breadth-first order.

    The node arrays hold all trees, joined; `sizes` gives each tree's length. A tree's first node is its
    root, children count from there, and `left` is -1 at a leaf. Nodes that no root reaches are dropped,
    and entries that mean nothing (a leaf's feature, a split's value) may hold anything. At the splits
    that are `swapped`, what passes the test goes right: their children change places, and a missing value
    keeps its child.

    `arrays` are fields of `Trees`, of any numeric type. `feature`, `threshold`, `missing_left` and `value`
    (1-D for width 1) are required. By default `output` is 0, `weight` 1, `round` the tree's position, and
    `file_id` the node's position in its tree.
    """
    given = {name: np.asarray(array) for name, array in arrays.items() if array is not None}
    tree_sizes, lefts, rights = np.asarray(sizes, dtype=np.int64), np.asarray(left), np.asarray(right)
    offsets = _check_shapes(tree_sizes, {"left": lefts, "right": rights, **given})
    if swapped is not None:
        swapped = swapped & (lefts != -1)
        rights = np.where(swapped & (rights == -1), -2, rights)  # So that damage does not pass for a leaf.
        lefts, rights = np.where(swapped, rights, lefts), np.where(swapped, lefts, rights)
        given["missing_left"] = given["missing_left"] != swapped

    def fail(node: int, fault: str) -> NoReturn:
        tree = int(np.searchsorted(offsets, node, side="right")) - 1
        number = given["file_id"][node] if "file_id" in given else node - offsets[tree]
        cause = _OVERFLOWED if fault.endswith("not finite") else "The file is damaged."
        raise ModelFileError(f"tree {tree}, node {number}: {fault}. {cause}")

    order, depth, new_offsets = _breadth_first(offsets, lefts, rights, fail)
    is_leaf = lefts[order] == -1
    # Breadth-first, the k-th split of a tree owns nodes 2k + 1 and 2k + 2, and a tree has 2 * splits + 1.
    new_left = 2 * np.cumsum(~is_leaf, dtype=np.int32) - 1 + owners_of(new_offsets)
    new_left[is_leaf] = -1

    nodes = _reorder(given, order, is_leaf)
    if "file_id" not in nodes:
        nodes["file_id"] = order - np.repeat(offsets[:-1].astype(np.int32), np.diff(new_offsets))
    nodes["value"] = nodes["value"].reshape(len(order), -1)
    if precision == "float32" and given["threshold"].dtype != np.float32:
        nodes["threshold"] = round_down(nodes["threshold"])
    n_trees = len(tree_sizes)
    per_tree = {"output": np.zeros(n_trees), "weight": np.ones(n_trees), "round": np.arange(n_trees), **given}
    fields: dict[str, Any] = {
        **nodes,
        **{name: _cast(per_tree[name], kind) for name, kind in TREE_ARRAYS.items() if name in per_tree},
    }
    _check_nodes(fields, is_leaf, sets, linear, lambda node, fault: fail(order[node], fault))
    if sets is None or not (fields.get("category_set", np.array(-1)) >= 0).any():
        sets = fields["category_set"] = None
    if linear is None or not (fields.get("linear_model", np.array(-1)) >= 0).any():
        linear = fields["linear_model"] = None
    if "is_added" in fields and not fields["is_added"].any():
        del fields["is_added"]
    return Trees(
        precision=precision,
        offsets=new_offsets,
        left=new_left,
        depth=depth,
        sets=sets,
        linear=linear,
        **fields,
    )


def rebuild_trees(trees: Trees, **changes: Any) -> Trees:
    """`build_trees` on the arguments that give `trees`, with some of them changed."""
    return build_trees(**(tree_arguments(trees) | changes))


def tree_arguments(trees: Trees) -> dict[str, Any]:
    """The arguments from which `build_trees` gives the same trees."""
    left = trees.from_root(trees.left)
    carried = (*NODE_ARRAYS, *TREE_ARRAYS, "precision", "sets", "linear")
    return {name: getattr(trees, name) for name in carried} | {
        "sizes": np.diff(trees.offsets),
        "left": left,
        "right": np.where(left < 0, -1, left + 1),
    }


def select_trees(trees: Trees, chosen: Ints) -> Trees:
    """Keep the trees at these positions."""
    arguments = tree_arguments(trees)
    return build_trees(**taken(arguments, spans(trees.roots[chosen], arguments["sizes"][chosen]), chosen))


def taken(arguments: dict[str, Any], nodes: Ints, chosen: Ints) -> dict[str, Any]:
    """`tree_arguments`, with the entries of these nodes and these trees alone."""
    index = dict.fromkeys(("left", "right", *NODE_ARRAYS), nodes) | dict.fromkeys(
        ("sizes", *TREE_ARRAYS), chosen
    )
    return arguments | {
        name: arguments[name][at] for name, at in index.items() if arguments[name] is not None
    }


def _check_shapes(sizes: Ints, given: dict[str, NDArray[Any]]) -> Ints:
    if sizes.ndim != 1 or not len(sizes):
        raise ModelFileError("the model has no trees.")
    if sizes.min() < 1:
        raise damaged_file(f"tree {sizes.argmin()} has no nodes")
    check_limit("nodes in a tree", int(sizes.max()), MAX_NODES)
    offsets = offsets_of(sizes)
    check_limit("nodes", int(offsets[-1]), MAX_NODES)
    for name, array in given.items():
        kind = np.int32 if name in ("left", "right") else (NODE_ARRAYS | TREE_ARRAYS)[name]
        what, length = ("trees", len(sizes)) if name in TREE_ARRAYS else ("nodes", offsets[-1])
        ranks = {"value": (1, 2), "class_shares": (2,)}.get(name, (1,))
        if array.ndim not in ranks or len(array) != length or not array.size:
            raise damaged_file(f"there are {length} {what}, but their '{name}' has shape {array.shape}")
        if array.dtype.kind not in ("iu" if issubclass(kind, np.integer) else "iufb"):
            raise damaged_file(f"'{name}' of the {what} holds {array.dtype.name}")
    return offsets


def _breadth_first(offsets: Ints, left: Ints, right: Ints, fail: _Fail) -> tuple[Ints, Ints, Ints]:
    """Walk all trees a level at a time. Gives the nodes in their new order, their depths, and new offsets."""
    sizes = np.diff(offsets)
    nodes, tree = offsets[:-1], np.arange(len(sizes), dtype=np.int32)
    visit = np.full(offsets[-1], -1, dtype=np.int32)
    levels: list[tuple[Ints, Ints]] = []
    while len(nodes):
        if len(levels) > MAX_DEPTH:
            raise ModelFileError(f"tree {tree[0]} is deeper than the limit of {MAX_DEPTH:,} levels.")
        seen_above = visit[nodes] >= 0
        turns = np.arange(len(nodes), dtype=np.int32)
        visit[nodes] = turns
        if (twice := seen_above | (visit[nodes] != turns)).any():
            fail(nodes[twice.argmax()], "it is reached twice, by a cycle or from two parents")
        levels.append((nodes.astype(np.int32), tree))
        splitting = left[nodes] != -1
        parents, tree = nodes[splitting], np.repeat(tree[splitting], 2)
        children = np.empty(len(tree), dtype=np.int64)
        children[::2], children[1::2] = left[parents], right[parents]
        if (outside := (children < 0) | (children >= sizes[tree])).any():
            at = int(outside.argmax())
            side = "right" if at % 2 else "left"
            fail(
                parents[at // 2], f"{side} child is {children[at]}, but the tree has {sizes[tree[at]]} nodes"
            )
        nodes = offsets[tree] + children
    found, tree = (np.concatenate(parts) for parts in zip(*levels, strict=True))
    depth = np.repeat(np.arange(len(levels), dtype=np.int16), [len(level) for level, _ in levels])
    by_tree = stable_order(tree)
    return found[by_tree], depth[by_tree], offsets_of(np.bincount(tree))


def _cast(array: NDArray[Any], kind: type[np.generic]) -> NDArray[Any]:
    """Convert without letting a huge index wrap round into range."""
    if kind is np.int32 and not np.can_cast(array.dtype, kind):
        array = array.astype(np.int64, copy=False).clip(-(2**31), 2**31 - 1)
    with np.errstate(invalid="ignore"):
        return array.astype(kind, copy=False)


def _reorder(given: dict[str, NDArray[Any]], order: Ints, is_leaf: Flags) -> dict[str, NDArray[Any]]:
    """Gather the node arrays, and blank the entries that mean nothing."""
    nodes: dict[str, NDArray[Any]] = {}
    for name, kind in NODE_ARRAYS.items():
        if name in given:
            # A forest's leaves are its class shares, and they are most of its memory.
            twin = {"class_shares": "value", "count": "cover", "hessian": "cover"}.get(name)
            is_shared = twin is not None and given.get(twin) is given[name]
            nodes[name] = nodes[twin] if twin and is_shared else _cast(given[name].take(order, axis=0), kind)
    for name, blank in (
        ("feature", -1),
        ("category_set", -1),
        ("encoded_column", -1),
        ("gain", 0),
        ("missing_left", 0),
        ("is_added", 0),
    ):
        if name in nodes:
            np.putmask(nodes[name], is_leaf, np.array(blank, dtype=nodes[name].dtype))
    if "linear_model" in nodes:
        nodes["linear_model"][~is_leaf] = -1
    np.putmask(nodes["threshold"], is_leaf | (nodes.get("category_set", -1) >= 0), np.nan)
    return nodes


def _check_nodes(
    fields: dict[str, Any],
    is_leaf: Flags,
    sets: CategorySets | None,
    linear: LinearModels | None,
    fail: _Fail,
) -> None:
    def refuse(faulty: Flags, fault: str) -> None:
        if faulty.any():
            fail(int(np.argwhere(faulty)[0, 0]), fault)

    refuse(~is_leaf & (fields["feature"] < 0), "its feature is negative")
    is_numeric = ~is_leaf & (fields.get("category_set", -1) < 0)
    refuse(is_numeric & np.isnan(fields["threshold"]), "its threshold is not a number")
    refuse(is_leaf[:, None] & ~np.isfinite(fields["value"]), "its leaf value is not finite")
    for name in _STATISTICS:
        if name in fields:
            refuse(~np.isfinite(fields[name]), f"its {name} is not finite")
    if "count" in fields:
        refuse(fields["count"] < 0, "its count of rows is negative")
    if "category_set" in fields:
        refuse(fields["category_set"] >= (len(sets) if sets else 0), "its category set does not exist")
    if "linear_model" in fields:
        n_models = len(linear.constant) if linear else 0
        refuse(fields["linear_model"] >= n_models, "its linear model does not exist")
    if not np.isfinite(fields["weight"]).all():
        raise damaged_file("a tree's weight is not finite")
    if sets is not None:
        _check_sets(sets)
    if linear is not None:
        _check_linear(linear, fields["value"].shape[1])


def _check_offsets(what: str, offsets: Ints, n_items: int) -> None:
    is_sound = offsets.ndim == 1 and offsets.dtype.kind == "i" and len(offsets) > 0
    if not is_sound or offsets[0] != 0 or offsets[-1] != n_items or (offsets[1:] < offsets[:-1]).any():
        raise damaged_file(f"the {what} overlap or run past their end")


def _check_sets(sets: CategorySets) -> None:
    _check_offsets("category sets", sets.offsets, len(sets.values))
    owners = owners_of(sets.offsets)
    is_unsorted = (owners[1:] == owners[:-1]) & (sets.values[1:] <= sets.values[:-1])
    if is_unsorted.any() or np.isnan(sets.values).any():
        raise damaged_file("a category set is out of order or repeats a value")


def _check_linear(linear: LinearModels, width: int) -> None:
    _check_offsets("linear leaves", linear.offsets, len(linear.feature))
    fits = len(linear.constant) == len(linear.offsets) - 1 and len(linear.coefficient) == len(linear.feature)
    is_finite = np.isfinite(linear.constant).all() and np.isfinite(linear.coefficient).all()
    position = linear.position
    fits &= width == 1 if position is None else position.shape == linear.constant.shape
    fits &= position is None or bool(((position >= 0) & (position < width)).all())
    if not fits or not is_finite or (linear.feature < 0).any():
        raise damaged_file("the terms of the linear leaves do not fit together")
