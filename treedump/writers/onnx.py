"""ONNX: one matrix in, one tree operator, the link as ordinary nodes, and the scores as the last output.

The operator's own transforms and its classifier twin behave differently from one runtime release to the next.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.rewrite import expand, leaves, sets, with_trees
from treedump.rewrite.precision import in_float32
from treedump.schema import Argmax, Floats, Ints, Outliers, Outputs, Trees
from treedump.schema.arrays import offsets_of, spans
from treedump.schema.thresholds import Inputs
from treedump.stored.onnx_metadata import Metadata
from treedump.stored.v1 import Categories
from treedump.writers import caveats
from treedump.writers.bare import bare_ensemble
from treedump.writers.protocol import Request, Writer

_PLAIN_LINKS = {"identity": "Identity", "sigmoid": "Sigmoid", "exp": "Exp", "softplus": "Softplus"}
_TRANSFORMS = {"probit": "PROBIT", "softmax_zero": "SOFTMAX_ZERO"}
_LINKS = {*_PLAIN_LINKS, *_TRANSFORMS, "softmax", "signed_square", "step", "isolation"}
_MODES = np.array([b"LEAF", b"BRANCH_LEQ", b"BRANCH_EQ"], dtype=object)
_MAX_BYTES = 2**31 - 1


def _prepare(model: Model, inputs: Inputs | None) -> Model:
    model = bare_ensemble(model, _LINKS)
    leaves.require_plain_leaves(model)
    link = leaves.link_of(model.outputs)
    is_unscaled = link.scale == 1 and link.name != "isolation" and (model.trees.weight == 1).all()
    if model.outputs.aggregation not in ("min", "max") or not is_unscaled:
        model = leaves.summed(model)
    model = expand.without_markers(sets.numbers_as_values(sets.with_unseen_right(model)))
    model = in_float32(model, inputs) if inputs == "float32" else model
    return with_trees(model, sets.without_empty_sets(model.trees))


@dataclass
class _GraphBuilder:
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)

    def add(
        self, operator: str, *inputs: str | float | NDArray[Any], to_name: str = "", **settings: Any
    ) -> str:
        """Append a node, and give the name of its output. Inputs that are not names become constants."""
        output = to_name or f"{operator.lower()}_{len(self.nodes)}"
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        self.nodes.append(helper.make_node(operator, names, [output], **settings))
        return output

    def _constant(self, value: float | NDArray[Any]) -> str:
        array = value if isinstance(value, np.ndarray) else np.array(value, dtype=np.float32)
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name


def _encode(model: Model, request: Request) -> bytes:
    outputs, is_double = model.outputs, model.trees.precision == "float64"
    graph = _GraphBuilder()
    graph.add("Identity", _add_link(graph, outputs), to_name="scores")
    results = _add_label(graph, outputs)
    results.append(
        helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["rows", len(outputs.score_names)])
    )
    number = TensorProto.DOUBLE if is_double else TensorProto.FLOAT
    matrix = helper.make_tensor_value_info("input", number, ["rows", model.features.count])
    ensemble = helper.make_node("TreeEnsembleRegressor", ["input"], ["raw"], domain="ai.onnx.ml")
    proto = helper.make_model(
        helper.make_graph([ensemble, *graph.nodes], "trees", [matrix], results, graph.constants),
        ir_version=8 if is_double else 7,
        opset_imports=[helper.make_opsetid("", 13), helper.make_opsetid("ai.onnx.ml", 3 if is_double else 1)],
        producer_name="treedump",
    )
    _set_attributes(proto.graph.node[0], _ensemble_attributes(model), is_double)
    helper.set_model_props(proto, _metadata(model).to_props())
    if proto.ByteSize() > _MAX_BYTES:
        raise UnsupportedError("it would pass the 2 GB that an ONNX file can hold")
    return bytes(proto.SerializeToString())


def _add_link(graph: _GraphBuilder, outputs: Outputs) -> str:
    link = leaves.link_of(outputs)
    match link.name:
        case "softmax":
            scores = graph.add("Softmax", "raw", axis=1)
        case "signed_square":
            scores = graph.add("Mul", "raw", graph.add("Abs", "raw"))
        case "step":
            scores = graph.add("Cast", graph.add("Greater", "raw", 0.0), to=TensorProto.FLOAT)
        case name:
            scores = graph.add(_PLAIN_LINKS.get(name, "Identity"), "raw")
    if link.score_scale != 1:
        scores = graph.add("Mul", scores, link.score_scale)
    return graph.add("Concat", graph.add("Sub", 1.0, scores), scores, axis=1) if outputs.is_binary else scores


def _add_label(graph: _GraphBuilder, outputs: Outputs) -> list[onnx.ValueInfoProto]:
    """Only where one target's highest score wins: a label by any other rule would not be the source's."""
    if len(outputs.classes) != 1 or not isinstance(decision := outputs.decision, Argmax):
        return []
    (classes,) = outputs.classes
    is_text = any(isinstance(label, str) for label in classes)
    labels = np.array([str(label) for label in classes], dtype=object) if is_text else np.array(classes)
    winner = graph.add("ArgMax", "scores", axis=1, keepdims=0, select_last_index=int(decision.ties_to_last))
    graph.add("Gather", labels, winner, to_name="label")
    return [helper.make_tensor_value_info("label", helper.np_dtype_to_tensor_dtype(labels.dtype), ["rows"])]


def _metadata(model: Model) -> Metadata:
    features, outputs = model.features, model.outputs
    return Metadata(
        feature_names=features.names,
        placeholder_names=features.placeholder_names,
        classes=outputs.classes,
        placeholder_classes=outputs.placeholder_classes,
        ties_to_last=outputs.decision == Argmax(ties_to_last=True),
        outlier_below=outputs.decision.below if isinstance(outputs.decision, Outliers) else None,
        categories={
            feature: msgspec.convert(replace(known, rounding="exact"), Categories, from_attributes=True)
            for feature, known in features.categories.items()
        },
        cover_unit=None if model.trees.cover is None else model.training.cover_unit,
        saw_missing=dict(model.training.saw_missing),
    )


def _ensemble_attributes(model: Model) -> dict[str, Any]:
    """A set becomes a chain of tests for equality, which share their true child."""
    trees, outputs = model.trees, model.outputs
    is_set, (owners, members) = sets.has_set(trees), _chain_links(trees)
    n_links = np.maximum(np.bincount(owners, minlength=trees.n_nodes), 1)
    starts = offsets_of(n_links)
    number = starts[:-1] - starts[trees.roots[trees.tree]]
    node, link = np.repeat(np.arange(trees.n_nodes), n_links), spans(np.zeros_like(n_links), n_links)
    is_split, ids = trees.left[node] >= 0, number[node] + link
    values = np.where(is_split, trees.threshold[node], 0.0)
    values[is_set[node]] = members
    otherwise = np.where(link < n_links[node] - 1, ids + 1, number[trees.right[node]])
    leaf = np.repeat(trees.leaves, trees.width)
    return {
        "n_targets": outputs.count,
        "aggregate_function": outputs.aggregation.upper(),
        "post_transform": _TRANSFORMS.get(leaves.link_of(outputs).name, "NONE"),
        "base_values": outputs.base,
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
    is_set, (owners, members) = sets.has_set(trees), sets.members_of(trees)
    runs_on = np.flatnonzero(is_set & is_set[trees.right] & (trees.feature[trees.right] == trees.feature))
    ends = np.searchsorted(owners, runs_on, side="right")
    return np.insert(owners, ends, runs_on), np.insert(members, ends, np.nan)


def _set_attributes(node: onnx.NodeProto, attributes: dict[str, Any], is_double: bool) -> None:
    """`onnx.helper` would look at each item of a list in turn, to guess its type."""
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


def _caveats(source: Model, copy: Model) -> Iterator[str]:
    yield (
        f"Its input, 'input', is a {copy.trees.precision} matrix of {copy.features.count:,} columns: "
        f"{caveats.some(copy.feature_names)}. "
        f"Its last output, 'scores', has the columns {caveats.some(copy.outputs.score_names)}."
    )
    yield from caveats.differences(source, copy, takes_labels=False)


WRITER = Writer(prepare=_prepare, encode=_encode, caveats=_caveats, dropped=caveats.dropped)
