"""Operators that only move cells about."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treedump.parsers.onnx.proto import GraphNode
from treedump.parsers.onnx.scores import NotModelledError
from treedump.parsers.onnx.trace import ClassScores, Tensor, Trace, Value, constant, traced

Array = NDArray[Any]


def setting(node: GraphNode, name: str, inputs: list[Value], position: int) -> list[int]:
    """Integers that early versions of an operator have as an attribute, and later ones as an input."""
    found = constant(inputs[position]) if position < len(inputs) else node.ints(name)
    return [int(one) for one in found.ravel()]


def _reshape(node: GraphNode, cells: Array, inputs: list[Value]) -> Array:
    shape = setting(node, "shape", inputs, 1)
    return cells.reshape([size or cells.shape[axis] for axis, size in enumerate(shape)])


def _flatten(node: GraphNode, cells: Array, inputs: list[Value]) -> Array:
    return cells.reshape(int(np.prod(cells.shape[: node.integer("axis", 1)])), -1)


def _slice(node: GraphNode, cells: Array, inputs: list[Value]) -> Array:
    starts, ends, axes, steps = (
        setting(node, name, inputs, position)
        for position, name in enumerate(("starts", "ends", "axes", "steps"), 1)
    )
    index = [slice(None)] * cells.ndim
    for at, axis in enumerate(axes or range(len(starts))):
        index[axis] = slice(starts[at], ends[at], steps[at] if steps else 1)
    return cells[tuple(index)]


MOVES: dict[str, Callable[[GraphNode, Array, list[Value]], Array]] = {
    "Identity": lambda node, cells, inputs: cells,
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Slice": _slice,
    "Squeeze": lambda node, cells, inputs: cells.squeeze(tuple(setting(node, "axes", inputs, 1)) or None),
    "Unsqueeze": lambda node, cells, inputs: np.expand_dims(cells, tuple(setting(node, "axes", inputs, 1))),
    "Transpose": lambda node, cells, inputs: cells.transpose(node.ints("perm").tolist() or None),
}


def move(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    data, function = inputs[0], MOVES[node.operator]
    if isinstance(data, np.ndarray):
        return function(node, data, inputs)
    if not isinstance(data, Tensor):
        return data
    cells = function(node, data.cells, inputs)
    trace.spend(0 if np.may_share_memory(cells, data.cells) else cells.nbytes)
    return Tensor(cells, data.kind)


def select(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    """Gather and ArrayFeatureExtractor: of columns, or of the label that an ArgMax points at."""
    data, index = inputs
    if isinstance(index, ClassScores):
        labels = constant(data).ravel()[np.array(index.classes)]
        return replace(index, classes=tuple(labels.tolist()))
    tensor, chosen = traced(data), constant(index)
    axis = node.integer("axis", 0) if node.operator == "Gather" else -1
    trace.spend(tensor.cells.nbytes // tensor.cells.shape[axis] * chosen.size)
    if node.operator == "Gather":
        return Tensor(tensor.cells.take(chosen, axis=axis), tensor.kind)
    return Tensor(np.atleast_2d(tensor.cells.take(chosen.ravel(), axis=axis)), tensor.kind)


def concat(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    tensors = [traced(value) for value in inputs]
    trace.spend(sum(8 * tensor.cells.size for tensor in tensors))
    return Tensor(
        np.concatenate([one.cells for one in tensors], axis=node.integer("axis", 1)), tensors[0].kind
    )


def zip_map(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    return ClassScores(tuple(node.labels("classlabels")), traced(inputs[0]), is_map=True)


def arg_max(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    scores = traced(inputs[0])
    if node.integer("axis", 0) not in (1, -1) or scores.cells.ndim != 2:
        raise NotModelledError("an axis other than the classes")
    return ClassScores(tuple(range(len(trace.scores(scores)))), scores)
