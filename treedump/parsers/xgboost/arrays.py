"""Read the node arrays of a JSON or UBJSON model, joined over its trees."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Annotated, Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from treedump.errors import damaged_file, unknown_part
from treedump.parsers import json_text
from treedump.parsers.ragged import BYTES_PER_CODE, NumberType, Ragged, read_json_lists, refuse_trees
from treedump.parsers.xgboost.saved import XGBoostNodes
from treedump.parsers.xgboost.ubjson_trees import ArraysInFile
from treedump.schema import Flags, Floats, Ints
from treedump.schema.arrays import offsets_of, owners_of, spans
from treedump.schema.limits import MAX_NODES, check_expansion

_Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=MAX_NODES)]
_EMPTY = msgspec.Raw(b"[]")


class _TreeParameters(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    num_nodes: _Count
    size_leaf_vector: _Count = 0
    num_deleted: int = 0
    num_feature: int = 0


class SavedTree(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """One tree of the document.

    Its arrays stay undecoded, so that each field is read for all trees at once.
    """

    id: int
    tree_param: _TreeParameters
    left_children: msgspec.Raw
    right_children: msgspec.Raw
    split_indices: msgspec.Raw
    split_conditions: msgspec.Raw
    default_left: msgspec.Raw
    split_type: msgspec.Raw = _EMPTY
    loss_changes: msgspec.Raw = _EMPTY
    sum_hessian: msgspec.Raw = _EMPTY
    base_weights: msgspec.Raw = _EMPTY
    leaf_weights: msgspec.Raw = _EMPTY
    categories: msgspec.Raw = _EMPTY
    categories_nodes: msgspec.Raw = _EMPTY
    categories_segments: msgspec.Raw = _EMPTY
    categories_sizes: msgspec.Raw = _EMPTY
    parents: msgspec.Raw = _EMPTY
    leaf_child_counts: msgspec.Raw = _EMPTY


@dataclass(frozen=True)
class TreeFields:
    """Reads one field of all the trees at a time."""

    sizes: Ints
    widths: Ints
    """The number of values in each tree's leaves; 0 also means 1."""
    join: Callable[[str, NumberType], Ragged]

    @cached_property
    def offsets(self) -> Ints:
        """Where each tree starts among all the nodes."""
        return offsets_of(self.sizes)

    def read(self, name: str, kind: NumberType) -> Ragged:
        """Return a field of any length."""
        values, sizes = self.join(name, kind)
        # XGBoost's numbers are float32, however many digits they are written with.
        return Ragged(values.astype(np.float32, copy=False) if kind is float else values, sizes)

    def of_nodes(self, name: str, kind: NumberType) -> NDArray[Any]:
        """Return a field that must have a value for each node."""
        return self.read(name, kind).expect(self.sizes, name)

    def if_recorded(self, name: str, kind: NumberType) -> NDArray[Any] | None:
        """Return a field with a value for each node, or None if some tree leaves it empty."""
        field = self.read(name, kind)
        values = field.expect(np.where(field.sizes == 0, 0, self.sizes), name)
        return values if field.sizes.all() else None


def fields_of(trees: list[SavedTree]) -> TreeFields:
    """Return the reader for trees that were decoded one by one."""
    trees = sorted(trees, key=attrgetter("id"))  # XGBoost places a tree by its id.
    is_misplaced = np.array([tree.id != position for position, tree in enumerate(trees)])
    refuse_trees(is_misplaced, lambda _: "no tree has this id, or two do")
    return TreeFields(
        np.array([tree.tree_param.num_nodes for tree in trees], np.int64),
        np.array([tree.tree_param.size_leaf_vector for tree in trees], np.int64),
        lambda name, kind: read_json_lists(list(map(attrgetter(name), trees)), kind, name),
    )


def fields_of_alike(members: dict[str, Any]) -> TreeFields:
    """Return the reader for UBJSON trees that `read_alike` read all at once.

    They all have the same fields, so one sample tree is checked for unknown ones.
    """

    def sample(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: sample(inner) for key, inner in value.items()}
        return [] if isinstance(value, ArraysInFile) else int(value[0])

    json_text.decode(msgspec.json.encode(sample(members)), SavedTree)
    sizes = members["tree_param"]["num_nodes"]

    def join(name: str, kind: NumberType) -> Ragged:
        if name not in members:
            return Ragged(np.zeros(0, np.int32), np.zeros_like(sizes))
        arrays = members[name]
        if not isinstance(arrays, ArraysInFile) or (arrays.dtype.kind == "f" and kind is not float):
            raise damaged_file(
                f"'{name}' of the trees is not an array, or holds fractions where integers belong"
            )
        return arrays.read()

    return TreeFields(sizes, members["tree_param"].get("size_leaf_vector", np.zeros_like(sizes)), join)


def read_nodes(fields: TreeFields, output: Ints, n_outputs: int) -> XGBoostNodes:
    """Read the nodes of all the trees. `output` is the output that each tree adds to."""
    left, right = fields.of_nodes("left_children", int), fields.of_nodes("right_children", int)
    condition = fields.of_nodes("split_conditions", float)
    is_categorical, codes = _read_categories(fields, left)
    value, widths = condition, fields.widths
    if (widths > 1).any():
        is_misfit = (widths > 1) & (widths != n_outputs)
        refuse_trees(
            is_misfit, lambda tree: f"its leaves have {widths[tree]:,} values for {n_outputs} outputs"
        )
        check_expansion("its leaves", 12 * len(left) * n_outputs)
        value = _vector_leaves(fields, widths > 1, left, right, condition, output, n_outputs)
    return XGBoostNodes(
        sizes=fields.sizes,
        left=left,
        right=right,
        feature=fields.of_nodes("split_indices", int),
        condition=condition,
        default_left=fields.of_nodes("default_left", bool).astype(bool),
        value=value,
        gain=fields.if_recorded("loss_changes", float),
        cover=fields.if_recorded("sum_hessian", float),
        is_categorical=is_categorical,
        codes=codes,
    )


def _vector_leaves(
    fields: TreeFields, is_vector: Flags, left: Ints, right: Ints, condition: Floats, output: Ints, width: int
) -> Floats:
    """Up to 3.1 every node has a row of `base_weights`. Later, a leaf's right child numbers its row."""
    weights = fields.read("leaf_weights", float)
    tree, leaves = owners_of(fields.offsets), np.flatnonzero(left == -1)
    has_rows = is_vector & (weights.sizes > 0)
    value = np.zeros((len(left), width), np.float32)

    def fill(nodes: Ints, table: Ragged, row: Ints) -> None:
        is_outside = (row < 0) | (row >= table.sizes[tree[nodes]] // width)
        refuse_trees(is_outside, lambda _: "a leaf's values are not in the file", tree[nodes])
        starts = offsets_of(table.sizes)[tree[nodes]] + row.astype(np.int64) * width
        value[nodes] = table.values[starts[:, None] + np.arange(width)]

    numbered = leaves[has_rows[tree[leaves]]]
    fill(numbered, weights, right[numbered])
    if len(in_place := leaves[(is_vector & ~has_rows)[tree[leaves]]]):
        fill(in_place, fields.read("base_weights", float), in_place - fields.offsets[tree[in_place]])
    # A model that changed its strategy midway also has plain trees, which feed one output each.
    refuse_trees((output < 0) | (output >= width), lambda _: f"its output is not one of the {width}")
    plain = leaves[~is_vector[tree[leaves]]]
    value[plain, output[tree[plain]]] = condition[plain]
    return value


def _read_categories(fields: TreeFields, left: Ints) -> tuple[Flags | None, Ragged | None]:
    """Each entry of `categories_nodes` owns a run of its tree's `categories`."""
    split_type = fields.if_recorded("split_type", int)
    listed = fields.read("categories_nodes", int)
    if split_type is None or not (is_categorical := (split_type != 0) & (left != -1)).any():
        refuse_trees((listed.sizes > 0) & (split_type is None), lambda _: "'split_type' is missing")
        return None, None
    if (unknown := is_categorical & (split_type != 1)).any():
        node = unknown.argmax()
        tree_number = owners_of(fields.offsets)[node]
        raise unknown_part(f"tree {tree_number} has the unknown split_type {split_type[node]}")
    codes, tree = fields.read("categories", int), owners_of(offsets_of(listed.sizes))
    starts, sizes = (
        fields.read(name, int).expect(listed.sizes, name).astype(np.int64)
        for name in ("categories_segments", "categories_sizes")
    )
    is_outside = (listed.values < 0) | (listed.values >= fields.sizes[tree])
    refuse_trees(is_outside, lambda at: f"'categories_nodes' holds {listed.values[at]}", tree)
    is_outside = (starts < 0) | (sizes < 0) | (sizes > codes.sizes[tree] - starts)
    refuse_trees(is_outside, lambda _: "a category set runs past the end of 'categories'", tree)

    entry = np.full(len(left), -1, np.int32)
    entry[fields.offsets[tree] + listed.values] = np.arange(len(tree))
    entry = entry[is_categorical]
    tree_of_split = owners_of(fields.offsets)[is_categorical]
    refuse_trees(entry < 0, lambda _: "a categorical split has no category set", tree_of_split)
    check_expansion("its category sets", BYTES_PER_CODE * int(sizes[entry].sum()))
    members = spans((offsets_of(codes.sizes)[tree] + starts)[entry], sizes[entry])
    return is_categorical, Ragged(codes.values[members], sizes[entry])
