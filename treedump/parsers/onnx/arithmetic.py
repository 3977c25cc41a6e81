"""Operators that compute: before the trees they add steps to a column, and after them they change a score."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from onnx import TensorProto

from treedump.parsers.onnx.proto import GraphNode, MisfitError, element_kind
from treedump.parsers.onnx.scores import (
    ONE,
    GraphScore,
    Linked,
    NotModelledError,
    linked,
    product,
    scaled,
    weighted_sum,
)
from treedump.parsers.onnx.shaping import checked_axis, concat, setting
from treedump.parsers.onnx.trace import ClassScores, Tensor, Trace, Traced, Value, operands, traced
from treedump.schema import Categories, Label, LinkName, Precision
from treedump.schema.transforms import TO_FLOAT32, Arithmetic, Code, EncodedColumn, Lookup, Operation, Reject

TRUNCATE = Code(Categories(rounding="truncate"))
LINKS: dict[str, LinkName | Literal["abs"]] = {
    "Sigmoid": "sigmoid",
    "Exp": "exp",
    "Softplus": "softplus",
    "Abs": "abs",
}


def _then(formula: Traced, operation: Operation, operand: float, kind: str) -> Traced:
    """Return a formula after one operation with a constant, in a tensor of this kind."""
    if isinstance(formula, EncodedColumn):
        if kind == "text" or (kind == "integer" and operation == "divide"):
            raise NotModelledError(f"{kind} operands")
        precision: Precision = "float32" if kind == "float32" else "float64"
        return formula.then(Arithmetic(operation, operand, precision))
    if operation == "add":
        return scaled(formula, 1, operand)
    if operation == "multiply" or (operation == "divide" and operand):
        return scaled(formula, operand if operation == "multiply" else 1 / operand)
    if operation == "above":
        return linked("step", [scaled(formula, 1, -operand)])[0]
    raise NotModelledError("a score as its operand")


def _binary(operator: str, kind: str, first: Traced | float, second: Traced | float) -> Traced:
    match first, operator, second:
        case GraphScore() as one, "Add" | "Sub", GraphScore() as other:
            return weighted_sum([(1, one), (1 if operator == "Add" else -1, other)])
        case GraphScore() as one, "Mul", GraphScore() as other:
            return product(one, other)
        case (EncodedColumn() | GraphScore()) as formula, _, (int() | float()) as number:
            return _then(formula, BINARY[operator], -number if operator == "Sub" else number, kind)
        case (int() | float()) as number, "Sub", (EncodedColumn() | GraphScore()) as formula:
            return _then(_then(formula, "multiply", -1, kind), "add", number, kind)
        case (int() | float()) as number, "Add" | "Mul" | "Max" | "Min", (
            EncodedColumn() | GraphScore()
        ) as formula:
            return _then(formula, BINARY[operator], number, kind)
    raise NotModelledError("these operands")


BINARY: dict[str, Operation] = {
    "Add": "add",
    "Sub": "add",
    "Mul": "multiply",
    "Div": "divide",
    "Max": "at_least",
    "Min": "at_most",
    "Greater": "above",
}


def binary(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    """Follow one of the `BINARY` operators, of a tensor and a constant or of two scores."""
    kinds = [value.kind for value in inputs if isinstance(value, Tensor)]
    if len(inputs) != 2 or not kinds:
        raise NotModelledError("these operands")
    kind = "integer" if node.operator == "Greater" else kinds[0]
    return trace.map(partial(_binary, node.operator, kinds[0]), kind, *operands(inputs))


def _apply(trace: Trace, tensor: Tensor, operation: Operation, operand: ArrayLike) -> Tensor:
    kind = tensor.kind
    return trace.map(lambda one, by: _then(one, operation, by, kind), kind, tensor, np.asarray(operand))


def negate(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    """Follow Neg."""
    return _apply(trace, traced(inputs[0]), "multiply", -1.0)


def scaler(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    """Follow Scaler. The runtime subtracts and multiplies in the input's precision, and then narrows."""
    tensor = traced(inputs[0])
    kind = "float64" if tensor.kind == "float64" else "float32"

    def scale(formula: Traced, offset: float, factor: float) -> Traced:
        return _cast(_then(_then(formula, "add", -offset, kind), "multiply", factor, kind), kind, "float32")

    return trace.map(scale, "float32", tensor, node.floats("offset"), node.floats("scale"))


def clip(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    """Follow Clip, whose bounds are attributes in early versions and inputs in later ones."""
    tensor = traced(inputs[0])
    bounds: tuple[tuple[str, Operation], ...] = (("min", "at_least"), ("max", "at_most"))
    for position, (name, operation) in enumerate(bounds, 1):
        bound = operands(inputs[position : position + 1]) or [node.floats(name)]
        if name in node:
            tensor = _apply(trace, tensor, operation, node.number(name, 0))
        elif isinstance(bound[0], Tensor):
            raise NotModelledError("a bound that depends on the input")
        elif bound[0].size:
            tensor = _apply(trace, tensor, operation, bound[0])
    return tensor


def binarizer(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    """Follow Binarizer, which refuses NaN."""
    tensor = traced(inputs[0])
    checked = map_columns(trace, lambda column: column.then(Reject(missing=True)), tensor.kind, tensor)
    return _apply(trace, checked, "above", node.number("threshold", 0))


def map_columns(trace: Trace, function: Callable[..., EncodedColumn], kind: str, *values: Value) -> Tensor:
    """`Trace.map` for an operator that is modelled only in front of the trees."""

    def checked(*arguments: object) -> EncodedColumn:
        if any(isinstance(argument, GraphScore) for argument in arguments):
            raise NotModelledError("a score as its operand")
        return function(*arguments)

    return trace.map(checked, kind, *(one if isinstance(one, np.ndarray) else traced(one) for one in values))


def _cast(formula: Traced, old: str, new: str) -> Traced:
    if isinstance(formula, GraphScore):
        if new == "integer":
            raise NotModelledError("a score made an integer")
        return formula
    if new == "integer":
        return formula.then(TRUNCATE)
    return formula if old == new else formula.then(TO_FLOAT32)


def _as_flag(formula: Traced) -> Traced:
    """Return the formula cast to bool: 0 for 0, and 1 for any other value, NaN included."""
    if isinstance(formula, EncodedColumn):
        return formula.then(Lookup(values={0: 0}, default=1, missing=1))
    match list(formula.terms.items()), formula.constant:
        case [(Linked(link="step"), 1.0)], 0.0:
            return formula
    raise NotModelledError("a score made true or false")


def _within_int32(formula: Traced) -> Traced:
    """Return the formula refusing numbers past int32, which wrap round or depend on the processor."""
    outside = Reject(ranges=((-math.inf, -(2.0**31) - 1), (2.0**31, math.inf)))
    return formula.then(outside) if isinstance(formula, EncodedColumn) else formula


def _cast_label(label: Label, kind: str | None) -> Label:
    try:
        return str(label) if kind == "text" else int(label) if kind == "integer" else float(label)
    except (ValueError, OverflowError):
        raise MisfitError(f"the label {str(label)[:60]!r} is not a number of that type") from None


def cast(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    """Follow Cast, of a tensor or of the predicted label."""
    value, kind = inputs[0], element_kind(node.integer("to", 0))
    to_flags = node.integer("to", 0) == TensorProto.BOOL
    if isinstance(value, ClassScores):
        labels = [_cast_label(label, "float64" if to_flags else kind) for label in value.classes]
        return replace(value, classes=tuple(map(bool, labels) if to_flags else labels))
    tensor = traced(value)
    if kind is None or (kind == "text") != (tensor.kind == "text"):
        raise NotModelledError(f"the type {node.integer('to', 0)}")
    if to_flags:
        return trace.map(_as_flag, kind, tensor)
    if node.integer("to", 0) == TensorProto.INT32:
        tensor = trace.map(_within_int32, tensor.kind, tensor)
    if kind in (tensor.kind, "float64"):
        return Tensor(tensor.cells, kind)
    return trace.map(lambda formula: _cast(formula, tensor.kind, kind), kind, tensor)


def vectorizer(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    """Follow FeatureVectorizer, which joins its inputs side by side, as float32."""
    tensors = [traced(value) for value in inputs]
    if [len(trace.entries(tensor)) for tensor in tensors] != node.ints("inputdimensions").tolist():
        raise NotModelledError("inputs that it pads or cuts")
    narrowed = [trace.map(partial(_cast, old=one.kind, new="float32"), "float32", one) for one in tensors]
    return concat(trace, node, [Tensor(one.cells.reshape(trace.n_rows, -1), one.kind) for one in narrowed])


def link(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    """Follow Softmax, or one of the `LINKS`, of scores."""
    tensor = traced(inputs[0])
    if node.operator == "Softmax" and (tensor.cells.ndim != 2 or node.integer("axis", 1) not in (1, -1)):
        raise NotModelledError("an axis other than the classes")
    scores = trace.matrix_of(linked(LINKS.get(node.operator, "softmax"), trace.scores(tensor)), tensor.kind)
    return Tensor(scores.cells.reshape(tensor.cells.shape), tensor.kind)


def total(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    """Follow Sum or Mean of several tensors, or ReduceSum or ReduceMean along an axis of one."""
    kind = traced(inputs[0]).kind
    if node.operator.startswith("Reduce"):
        axes, cells = setting(node, "axes", inputs, 1), traced(inputs[0]).cells
        if len(axes) != 1:
            raise NotModelledError("other than one axis")
        parts = np.split(cells, cells.shape[checked_axis(axes[0], cells)], axis=axes[0])
        keeps_axis = node.integer("keepdims", 1)
        inputs = [Tensor(part if keeps_axis else part.squeeze(axes[0]), kind) for part in parts]
    weight = 1 / len(inputs) if node.operator.endswith("Mean") else 1.0

    def add(*terms: Traced | float) -> GraphScore:
        scores = [term for term in terms if isinstance(term, GraphScore)]
        numbers = [term for term in terms if isinstance(term, int | float)]
        if len(scores) + len(numbers) < len(terms):
            raise NotModelledError("columns as its operands")
        return weighted_sum([*((weight, score) for score in scores), (weight * sum(numbers), ONE)])

    return trace.map(add, kind, *operands(inputs))
