"""A bare ensemble as one tree operator and a link: a graph that treedump reads back, and so can prove."""

from dataclasses import replace

import numpy as np
from onnx import TensorProto

from treedump.model import Model
from treedump.rewrite import expand, leaves, sets
from treedump.rewrite.precision import in_float32
from treedump.schema import Argmax, Outliers, Outputs
from treedump.schema.thresholds import Inputs
from treedump.writers.bare import bare_ensemble
from treedump.writers.onnx.graph import GraphBuilder
from treedump.writers.onnx.inputs import GraphInputs
from treedump.writers.onnx.plain_splits import with_plain_splits
from treedump.writers.onnx.trees import add_trees

_PLAIN_LINKS = {"identity": "Identity", "sigmoid": "Sigmoid", "exp": "Exp", "softplus": "Softplus"}
_TRANSFORMS = {"probit": "PROBIT", "softmax_zero": "SOFTMAX_ZERO"}
_LINKS = (*_PLAIN_LINKS, *_TRANSFORMS, "softmax", "signed_square", "step", "isolation")


def is_bare(model: Model) -> bool:
    """Whether one tree operator and one link can hold the model."""
    trees, outputs = model.trees, model.outputs
    return (
        outputs.plain_link is not None
        and outputs.plain_link.name in _LINKS
        and (outputs.is_additive or (outputs.aggregation in ("min", "max") and _is_unscaled(model)))
        and isinstance(outputs.decision, Argmax | Outliers)
        and trees.linear is None
        and trees.used_features.max(initial=-1) < model.features.count
    )


def _is_unscaled(model: Model) -> bool:
    link = leaves.link_of(model.outputs)
    return link.scale == 1 and link.name != "isolation" and bool((model.trees.weight == 1).all())


def prepared(model: Model, inputs: Inputs | None) -> Model:
    """The model with only the splits and leaves that one tree operator has, and the same scores."""
    model = bare_ensemble(model, _LINKS)
    outputs = model.outputs
    is_forest = outputs.aggregation == "mean" and not outputs.steps and not outputs.base.any()
    if is_forest and list(map(len, outputs.classes)) == [2] and (halved := leaves.second_shares(model.trees)):
        # One output is quicker than two. The runtime divides after it adds, so an even vote stays even.
        model = model.with_trees(halved, outputs=replace(outputs, base=np.zeros(1), names=()))
    elif outputs.is_additive:
        model = leaves.summed(model)
    model = expand.without_markers(sets.numbers_as_values(sets.with_unseen_right(model)))
    model = in_float32(model, inputs) if inputs == "float32" else model
    return model.with_trees(sets.without_empty_sets(model.trees))


def has_label(model: Model) -> bool:
    """Whether the file gets an output for the predicted class."""
    return len(model.outputs.classes) == 1 and isinstance(model.outputs.decision, Argmax)


def add_model(graph: GraphBuilder, inputs: GraphInputs, model: Model) -> tuple[str, str | None]:
    """Add the model's nodes. Returns the tensors of the scores and, if any, of the top class's position."""
    outputs = model.outputs
    matrix, width, trees = inputs.matrix_for(model.trees)
    # The metadata lists a matrix's categories only for trees that read the matrix itself.
    if inputs.layout == "columns" or not model.features.categories:
        matrix, trees = with_plain_splits(graph, matrix, width, trees)
    raw = add_trees(
        graph,
        matrix,
        trees,
        n_targets=outputs.count,
        aggregate_function="AVERAGE" if outputs.aggregation == "mean" else outputs.aggregation.upper(),
        post_transform=_TRANSFORMS.get(leaves.link_of(outputs).name, "NONE"),
        base_values=outputs.base,
    )
    scores, decision = _add_link(graph, raw, outputs), outputs.decision
    if not has_label(model):
        return scores, None
    ties_to_last = int(decision == Argmax(ties_to_last=True))
    return scores, graph.add("ArgMax", scores, axis=1, keepdims=0, select_last_index=ties_to_last)


def _add_link(graph: GraphBuilder, raw: str, outputs: Outputs) -> str:
    link = leaves.link_of(outputs)
    match link.name:
        case "softmax":
            scores = graph.add("Softmax", raw, axis=1)
        case "signed_square":
            scores = graph.add("Mul", raw, graph.add("Abs", raw))
        case "step":
            scores = graph.add("Cast", graph.add("Greater", raw, 0.0), to=TensorProto.FLOAT)
        case name:
            scores = graph.add(_PLAIN_LINKS.get(name, "Identity"), raw)
    if link.score_scale != 1:
        scores = graph.add("Mul", scores, link.score_scale)
    return graph.add("Concat", graph.add("Sub", 1.0, scores), scores, axis=1) if outputs.is_binary else scores
