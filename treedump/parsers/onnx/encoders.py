"""Imputers and encoders in front of the trees."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from treedump.parsers.onnx.arithmetic import TRUNCATE, map_columns
from treedump.parsers.onnx.proto import GraphNode, MisfitError
from treedump.parsers.onnx.scores import NotModelledError
from treedump.parsers.onnx.trace import ClassScores, Tensor, Trace, Value, constant, traced
from treedump.schema import Floats, Ints, Label
from treedump.schema.transforms import EncodedColumn, Lookup, Replace, indicator, is_missing, vocabulary

_MOST_REPLACED = 16  # An imputer replaces a marker or two, and each value here costs a transform.


def imputer(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    """Follow Imputer."""
    tensor = traced(inputs[0])
    new: Floats | Ints
    old, new = node.number("replaced_value_float", 0), node.floats("imputed_value_floats")
    if tensor.kind == "integer":
        old, new = float(node.integer("replaced_value_int64", 0)), node.ints("imputed_value_int64s")
    # The runtime uses the first value for every column unless there is one for each.
    fills = (new if new.shape == tensor.cells.shape[-1:] else new[:1]).astype(float)
    return map_columns(trace, lambda one, fill: one.then(Replace(old, fill)), tensor.kind, tensor, fills)


def _check_labels(tensor: Tensor, labels: Sequence[Label]) -> None:
    if tensor.kind != "text" and str in map(type, labels):
        raise MisfitError("it sets text beside numbers")


def one_hot(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    """Follow OneHotEncoder, which truncates a number before it looks for it among the categories."""
    tensor, labels = traced(inputs[0]), tuple(node.labels("cats"))
    _check_labels(tensor, labels)
    strict = not node.integer("zeros", 1)
    before = (TRUNCATE,) if tensor.kind.startswith("float") else ()
    if len(known := vocabulary(labels)) < len(labels):
        raise NotModelledError("a category that is listed twice")

    def encode(column: EncodedColumn, position: int) -> EncodedColumn:
        label = labels[position]
        lookup = Lookup(
            values={label: 1}, default=0, missing=None if strict else 0, labels=known, strict=strict
        )
        return column.then(*before, lookup, name=f"{column.name}_{label}")

    widened = Tensor(tensor.cells[..., None], tensor.kind)
    return map_columns(trace, encode, "float32", widened, np.arange(len(labels)))


def label_encoder(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    """Follow LabelEncoder or CategoryMapper, of a column, of a constant, or of the predicted label."""
    source = inputs[0]
    if isinstance(source, np.ndarray):
        mapped = _mapped(node, source.ravel().tolist())
        return np.array(mapped, object if str in map(type, mapped) else None).reshape(source.shape)
    if isinstance(source, ClassScores):
        return replace(source, classes=tuple(_mapped(node, source.classes)))
    keys, values = _pairs(node, reads_text=traced(source).kind == "text")
    _check_labels(traced(source), keys)
    mapping = dict(zip(keys, values, strict=True))
    numbers = {key: float(value) for key, value in mapping.items() if not isinstance(value, str)}
    if len(numbers) < len(mapping) or len(mapping) < len(keys):
        raise NotModelledError("text as its result, or a key that is listed twice")
    is_integer = isinstance(values[0], int)
    default = float(node.integer("default_int64", -1)) if is_integer else node.number("default_float", 0)
    default = float(next(iter(node.numbers("default_tensor")), default))
    # A key of NaN matches from version 4 on.
    missing = next((numbers[key] for key in numbers if is_missing(key) and node.version >= 4), default)
    known = {key: number for key, number in numbers.items() if not is_missing(key)}
    if trace.empty_text_is_blank:
        missing = known.pop("", missing)
    lookup = Lookup(values=known, default=default, missing=missing, labels=known.keys())
    is_double = node.tensor("values_tensor").dtype == np.float64 and "values_tensor" in node
    kind = "integer" if is_integer else "float64" if is_double else "float32"
    return map_columns(trace, lambda column: column.then(lookup), kind, source)


def _mapped(node: GraphNode, labels: Sequence[Label]) -> list[Label]:
    mapping = dict(zip(*_pairs(node, reads_text=str in map(type, labels)), strict=True))
    if absent := [label for label in labels if label not in mapping]:
        raise MisfitError(f"{str(absent[0])[:60]!r} is not one of its keys")
    return [mapping[label] for label in labels]


def _pairs(node: GraphNode, *, reads_text: bool) -> tuple[list[Label], list[Label]]:
    if "classes_strings" in node or node.operator == "CategoryMapper":
        texts = node.labels("classes") or node.labels("cats")
        numbers: list[Label] = node.ints("cats_int64s").tolist() or list(range(len(texts)))
        keys, values = (texts, numbers) if reads_text else (numbers, texts)
    else:
        keys, values = node.labels("keys"), node.labels("values")
    if not len(keys) == len(values) > 0:
        raise MisfitError(f"there are {len(keys):,} keys for {len(values):,} values")
    return keys, values


def equal(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    """Follow IsNaN, or Equal with a constant."""
    wanted = np.array(math.nan) if node.operator == "IsNaN" else constant(inputs[1])
    if node.operator == "Equal" and (wanted != wanted).any():
        raise NotModelledError("NaN as its operand")
    _check_labels(tensor := traced(inputs[0]), wanted.ravel().tolist())
    return map_columns(trace, lambda column, label: column.then(indicator(label)), "integer", tensor, wanted)


def where(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    """Follow Where as an imputer: a constant where a test of a column holds, and otherwise that column."""
    tested, fills, kept = traced(inputs[0]), constant(inputs[1]), traced(inputs[2])
    _check_labels(kept, fills.ravel().tolist())
    return map_columns(trace, _impute, kept.kind, tested, fills, kept)


def _impute(tested: EncodedColumn, fill: Label, kept: EncodedColumn) -> EncodedColumn:
    shared = len(kept.steps)
    lookups = [step for step in tested.steps[shared:] if isinstance(step, Lookup)]
    is_test = tested.feature == kept.feature and tested.steps[:shared] == kept.steps
    if not is_test or not lookups or len(lookups) != len(tested.steps) - shared:
        raise NotModelledError("a condition on another column")
    candidates: list[Label] = [*lookups[0].values, math.nan]
    results = np.append(lookups[0].apply(np.array(candidates, dtype=object)), lookups[0].default)
    for lookup in lookups[1:]:
        results = lookup.apply(results)
    chosen = [label for label, holds in zip(candidates, results, strict=False) if holds]
    if results[-1] or len(chosen) > _MOST_REPLACED:
        raise NotModelledError("a condition that holds for most values")
    return kept.then(*(Replace(label, fill) for label in chosen))
