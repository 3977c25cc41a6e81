"""Operators that select, join or reshape the cells of tensors, and compute nothing."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treedump.parsers.onnx.proto import GraphNode, MisfitError
from treedump.parsers.onnx.scores import NotModelledError
from treedump.parsers.onnx.trace import ClassScores, Tensor, Trace, Value, constant, shaped, traced

Array = NDArray[Any]


def setting(node: GraphNode, name: str, inputs: list[Value], position: int) -> list[int]:
    """Integers that early versions of an operator have as an attribute, and later ones as an input."""
    found = constant(inputs[position]) if position < len(inputs) else node.ints(name)
    return list(_indices(found, name).ravel().tolist())


def _indices(array: Array, name: str) -> Array:
    if array.size and array.dtype.kind not in "iu":
        raise MisfitError(f"its {name} are not whole numbers")
    return array.astype(np.int64)


def _reshape(node: GraphNode, cells: Array, inputs: list[Value]) -> Array:
    """Return the cells reshaped. A size of 0 keeps the size that the axis has."""
    shape = setting(node, "shape", inputs, 1)
    kept = dict(enumerate(cells.shape))
    return shaped(cells.reshape, [size or kept.get(axis, 0) for axis, size in enumerate(shape)])


def _flatten(node: GraphNode, cells: Array, inputs: list[Value]) -> Array:
    return shaped(cells.reshape, int(np.prod(cells.shape[: node.integer("axis", 1)])), -1)


def _slice(node: GraphNode, cells: Array, inputs: list[Value]) -> Array:
    starts, ends, axes, steps = (
        setting(node, name, inputs, position)
        for position, name in enumerate(("starts", "ends", "axes", "steps"), 1)
    )
    axes, steps = axes or list(range(len(starts))), steps or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise MisfitError("its starts, ends, axes and steps differ in length, or a step is 0")
    index = [slice(None)] * cells.ndim
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        index[checked_axis(axis, cells)] = slice(*bounds)
    return np.asarray(cells[tuple(index)])


def checked_axis(axis: int, cells: Array) -> int:
    """Return the axis, provided that the tensor has it and is not empty along it."""
    if not -cells.ndim <= axis < cells.ndim or not cells.shape[axis]:
        raise MisfitError(f"a tensor of shape {cells.shape} has nothing along axis {axis}")
    return axis


def _axes(node: GraphNode, inputs: list[Value]) -> tuple[int, ...]:
    return tuple(setting(node, "axes", inputs, 1))


MOVES: dict[str, Callable[[GraphNode, Array, list[Value]], Array]] = {
    "Identity": lambda node, cells, inputs: cells,
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Slice": _slice,
    "Squeeze": lambda node, cells, inputs: shaped(cells.squeeze, _axes(node, inputs) or None),
    "Unsqueeze": lambda node, cells, inputs: shaped(np.expand_dims, cells, _axes(node, inputs)),
    "Transpose": lambda node, cells, inputs: shaped(cells.transpose, node.ints("perm").tolist() or None),
}


def move(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    """Follow one of the `MOVES`, which rearrange one tensor."""
    data, function = inputs[0], MOVES[node.operator]
    if isinstance(data, np.ndarray):
        return function(node, data, inputs)
    if not isinstance(data, Tensor):
        return data
    cells = function(node, data.cells, inputs)
    trace.spend(0 if np.may_share_memory(cells, data.cells) else cells.nbytes)
    return Tensor(cells, data.kind)


def select(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    """Follow Gather or ArrayFeatureExtractor, of columns or of the label that an ArgMax points at."""
    data, index = inputs[:2]
    if isinstance(index, ClassScores):
        labels = shaped(constant(data).take, _indices(np.array(index.classes), "indices"))
        return replace(index, classes=tuple(labels.tolist()))
    tensor, chosen = traced(data), _indices(constant(index), "indices")
    axis = checked_axis(node.integer("axis", 0) if node.operator == "Gather" else -1, tensor.cells)
    trace.spend(tensor.cells.nbytes // tensor.cells.shape[axis] * chosen.size)
    if node.operator == "Gather":
        return Tensor(np.asarray(shaped(tensor.cells.take, chosen, axis)), tensor.kind)
    return Tensor(np.atleast_2d(shaped(tensor.cells.take, chosen.ravel(), axis)), tensor.kind)


def concat(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    """Follow Concat."""
    tensors = [traced(value) for value in inputs]
    if len({tensor.kind == "text" for tensor in tensors}) > 1:
        raise MisfitError("it joins text to numbers")
    trace.spend(sum(8 * tensor.cells.size for tensor in tensors))
    cells = shaped(np.concatenate, [one.cells for one in tensors], node.integer("axis", 1))
    return Tensor(cells, tensors[0].kind)


def zip_map(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    """Follow ZipMap, which names each column of scores by its class."""
    return ClassScores(tuple(node.labels("classlabels")), traced(inputs[0]), is_map=True)


def arg_max(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    """Follow ArgMax over the classes."""
    scores = traced(inputs[0])
    if node.integer("axis", 0) not in (1, -1) or scores.cells.ndim != 2:
        raise NotModelledError("an axis other than the classes")
    classes = tuple(range(len(trace.scores(scores))))
    return ClassScores(classes, scores, ties_to_last=bool(node.integer("select_last_index", 0)))
