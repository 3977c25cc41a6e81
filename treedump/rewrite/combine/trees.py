"""The trees of a model's members, joined so that they can be analysed as one ensemble."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from treedump.model import Member
from treedump.schema import CategorySets, Floats, Ints, LinearModels, Precision, Trees
from treedump.schema.arrays import offsets_of
from treedump.schema.node_values import divisors
from treedump.schema.thresholds import widen


def joined_trees(members: Sequence[Member]) -> Trees:
    """All members' trees and nodes in their order, with each member feeding raw outputs of its own."""
    parts = [member.trees for member in members]
    precision: Precision = "float64" if any(part.precision == "float64" for part in parts) else "float32"
    output, weight, value, position = _padded_leaves(members)
    n_sets = [len(part.sets or ()) for part in parts]
    n_linear = [len(part.linear.constant) if part.linear else 0 for part in parts]
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("round", "feature", "missing_left", "depth", "file_id")
    }
    arrays |= {
        "left": _renumbered(parts, "left", [part.n_nodes for part in parts]),
        "category_set": _renumbered(parts, "category_set", n_sets),
        "linear_model": _renumbered(parts, "linear_model", n_linear),
        # The members already share one list of encoded columns.
        "encoded_column": _renumbered(parts, "encoded_column", [0] * len(parts)),
    }
    if any(part.is_added is not None for part in parts):
        arrays["is_added"] = np.concatenate(
            [np.zeros(part.n_nodes, dtype=bool) if part.is_added is None else part.is_added for part in parts]
        )
    arrays |= _shared_statistics(members)
    return Trees(
        precision=precision,
        offsets=_joined_offsets([part.offsets for part in parts]),
        output=output,
        weight=weight,
        value=value,
        threshold=np.concatenate(
            [part.threshold if part.precision == precision else widen(part.threshold) for part in parts]
        ),
        sets=joined_sets([part.sets for part in parts if part.sets]),
        linear=_joined_linear(parts, position, value.shape[1]),
        **arrays,
    )


def _padded_leaves(members: Sequence[Member]) -> tuple[Ints, Floats, Floats, Ints]:
    """Pad all members' leaves with zeros to one width.

    Returns each tree's first output, each tree's weight, the padded values, and the position in those at
    which each tree's own values start.
    """
    first_outputs = offsets_of([member.outputs.count for member in members])
    first_nodes = offsets_of([member.trees.n_nodes for member in members])
    width = max(member.trees.width for member in members)
    value = np.zeros((first_nodes[-1], width))
    outputs, weights, positions = [], [], []
    for member, first_output, first_node in zip(members, first_outputs, first_nodes, strict=False):
        trees = member.trees
        divisor = divisors(trees, member.outputs)[trees.fed_outputs]
        # Zeros go after a narrow leaf's values, or before them where they would pass the last output.
        output = np.minimum(first_output + trees.output, first_outputs[-1] - width)
        position = first_output + trees.output - output
        nodes = first_node + np.arange(trees.n_nodes)
        value[nodes[:, None], position[trees.tree, None] + np.arange(trees.width)] = (
            trees.value * (divisor[:, :1] / divisor)[trees.tree]
        )
        outputs.append(output)
        weights.append(trees.weight / divisor[:, 0])
        positions.append(position)
    return np.concatenate(outputs, dtype=np.int32), np.concatenate(weights), value, np.concatenate(positions)


def _renumbered(parts: list[Trees], name: str, sizes: list[int]) -> Ints | None:
    """Join a node array of indices, where -1 means none, into lists of these sizes that are joined too."""
    arrays = [getattr(part, name) for part in parts]
    if all(array is None for array in arrays):
        return None
    moved = [
        np.full(part.n_nodes, -1) if array is None else np.where(array < 0, -1, array + start)
        for part, array, start in zip(parts, arrays, offsets_of(sizes), strict=False)
    ]
    return np.concatenate(moved, dtype=np.int32)


def _joined_offsets(offsets: list[Ints]) -> Ints:
    return offsets_of(np.concatenate([np.diff(one) for one in offsets]))


def joined_sets(sets: list[CategorySets]) -> CategorySets | None:
    """All these category sets in one list, in order. None if there are none."""
    if not sets:
        return None
    return CategorySets(
        _joined_offsets([one.offsets for one in sets]), np.concatenate([one.values for one in sets])
    )


def _joined_linear(parts: list[Trees], position: Ints, width: int) -> LinearModels | None:
    """`position` is, for each tree, where its own values start among the `width` of a joined leaf."""
    if not (models := [part.linear for part in parts if part.linear]):
        return None
    first_trees = offsets_of(list(map(len, parts)))
    positions = [position[first + part.linear_tree] for part, first in zip(parts, first_trees, strict=False)]
    return LinearModels(
        constant=np.concatenate([one.constant for one in models]),
        offsets=_joined_offsets([one.offsets for one in models]),
        feature=np.concatenate([one.feature for one in models]),
        coefficient=np.concatenate([one.coefficient for one in models]),
        position=np.concatenate(positions, dtype=np.int32) if width > 1 else None,
    )


def splitting_members(members: Sequence[Member]) -> Sequence[Member]:
    """The members whose statistics count. A linear member has none, and takes none from the others."""
    return [member for member in members if len(member.trees.splits)] or members


def _shared_statistics(members: Sequence[Member]) -> dict[str, Floats]:
    """The node statistics that all members have, joined. Gains are kept only if their units agree.

    Covers are kept whatever their units, since SHAP needs only their shares within a tree.
    """
    splitting = splitting_members(members)
    losses = {(member.training.gain_unit, member.provenance.objective) for member in splitting}
    at_lone_leaves = {"cover": 1.0, "count": 0.0}
    if len(losses) == 1:
        at_lone_leaves |= {"hessian": 0.0, "gain": 0.0, "impurity": 0.0}

    def statistic(trees: Trees, name: str) -> Floats:
        own: Floats | None = getattr(trees, name)
        return np.full(trees.n_nodes, at_lone_leaves[name]) if own is None else own

    return {
        name: np.concatenate([statistic(member.trees, name) for member in members])
        for name in at_lone_leaves
        if all(getattr(member.trees, name) is not None for member in splitting)
    }
