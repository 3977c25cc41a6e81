"""Trees as a TreeEnsembleRegressor.

The operator's own transforms and its classifier twin behave differently from one runtime release to the next.
"""

from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from treedump.rewrite import sets
from treedump.schema import Floats, Ints, Trees
from treedump.schema.arrays import index_within, offsets_of
from treedump.writers.onnx.graph import GraphBuilder

_MODES = np.array([b"LEAF", b"BRANCH_LEQ", b"BRANCH_EQ"], dtype=object)


def add_trees(graph: GraphBuilder, matrix: str, trees: Trees, **settings: Any) -> str:
    """Add a tree operator that reads `matrix`, in the trees' precision. Returns its float32 output's name."""
    output = graph.add("TreeEnsembleRegressor", matrix, domain="ai.onnx.ml")
    _set_attributes(graph.nodes[-1], settings | _node_attributes(trees), trees.precision == "float64")
    return output


def _node_attributes(trees: Trees) -> dict[str, Any]:
    """The operator's arrays. A category set becomes a chain of equality tests that share their true child."""
    is_set, (owners, members) = trees.has_set, _chain_links(trees)
    n_links = np.maximum(np.bincount(owners, minlength=trees.n_nodes), 1)
    starts = offsets_of(n_links)
    number = starts[:-1] - starts[trees.roots[trees.tree]]
    node, link = np.repeat(np.arange(trees.n_nodes), n_links), index_within(n_links)
    is_split, ids = trees.left[node] >= 0, number[node] + link
    values = np.where(is_split, trees.threshold[node], 0.0)
    values[is_set[node]] = members
    otherwise = np.where(link < n_links[node] - 1, ids + 1, number[trees.right[node]])
    leaf = np.repeat(trees.leaves, trees.width)
    return {
        "nodes_treeids": trees.tree[node],
        "nodes_nodeids": ids,
        "nodes_featureids": np.maximum(trees.feature[node], 0),
        "nodes_modes": _MODES[is_split.astype(np.intp) + is_set[node]],
        "nodes_values": values,
        "nodes_truenodeids": np.where(is_split, number[trees.left[node]], 0),
        "nodes_falsenodeids": np.where(is_split, otherwise, 0),
        "nodes_missing_value_tracks_true": trees.missing_left[node].astype(np.int8),
        **({} if trees.cover is None else {"nodes_hitrates": trees.cover[node]}),
        "target_treeids": trees.tree[leaf],
        "target_nodeids": number[leaf],
        "target_ids": trees.fed_outputs[trees.tree[trees.leaves]].ravel(),
        "target_weights": trees.value[trees.leaves].ravel(),
    }


def _chain_links(trees: Trees) -> tuple[Ints, Floats]:
    """The members of the sets, and a NaN, which equals nothing, to end a chain that runs on into another.

    ONNX Runtime would join the two if their subtrees look alike, and it overlooks their missing sides and
    all but the first value of a leaf.
    """
    is_set, (owners, members) = trees.has_set, sets.members_of(trees)
    runs_on = np.flatnonzero(is_set & is_set[trees.right] & (trees.feature[trees.right] == trees.feature))
    ends = np.searchsorted(owners, runs_on, side="right")
    return np.insert(owners, ends, runs_on), np.insert(members, ends, np.nan)


def _set_attributes(node: onnx.NodeProto, attributes: dict[str, Any], is_double: bool) -> None:
    """Set the attributes by their array types. `onnx.helper` would slowly guess from each item."""
    for name, value in attributes.items():
        if not isinstance(value, np.ndarray):
            node.attribute.append(helper.make_attribute(name, value))
        elif value.dtype.kind == "O":
            node.attribute.add(name=name, type=AttributeProto.STRINGS, strings=value.tolist())
        elif value.dtype.kind != "f":
            node.attribute.add(name=name, type=AttributeProto.INTS, ints=value.tolist())
        elif is_double:
            node.attribute.add(
                name=f"{name}_as_tensor", type=AttributeProto.TENSOR, t=numpy_helper.from_array(value)
            )
        else:
            node.attribute.add(name=name, type=AttributeProto.FLOATS, floats=value.tolist())
