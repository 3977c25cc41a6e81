"""A model with members, output steps, derived features or a threshold: each operation as ONNX nodes.

All arithmetic is in float64. A tree operator gives float32, so where every digit counts it gives two parts.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from onnx import TensorProto

from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.rewrite.sets import without_empty_sets
from treedump.schema import UNSEEN, Features, Trees
from treedump.schema.thresholds import widen
from treedump.writers import caveats
from treedump.writers.expressions.features import FeatureExpressions
from treedump.writers.expressions.language import Expression, operands_first
from treedump.writers.expressions.scores import choices_of, scores_of
from treedump.writers.onnx.graph import GraphBuilder
from treedump.writers.onnx.inputs import GraphInputs, InputLayout, has_text, on_columns
from treedump.writers.onnx.plain_splits import with_plain_splits
from treedump.writers.onnx.trees import add_trees

_OPERATORS = {
    **{name: name.capitalize() for name in ("abs", "add", "cos", "exp", "floor", "log", "sin", "sqrt")},
    **{name: name.capitalize() for name in ("equal", "less", "sigmoid", "softmax", "where")},
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "at_most": "LessOrEqual",
    "is_missing": "IsNaN",
    "either": "Or",
    "both": "And",
}
_FLOAT32_FRACTION_BITS = 23
_COMPARISONS = ("less", "at_most", "equal", "first_largest", "last_largest", "trees")


def require_plain_leaves(model: Model) -> None:
    """Refuse linear leaves under splits, which no tree operator has. A linear member is fine."""
    if any(member.trees.linear is not None and len(member.trees.splits) for member in model.member_models):
        raise UnsupportedError("its leaves are linear models")


def has_label(model: Model) -> bool:
    """Whether the file gets an output for the predicted class."""
    return len(model.outputs.classes) == 1 and not model.blocker("label")


def add_model(graph: GraphBuilder, inputs: GraphInputs, model: Model) -> tuple[str, str | None]:
    """Add the model's nodes. Returns the tensors of the scores and, if any, of the label's position."""
    scores = scores_of(model, FeatureExpressions(model))
    winners = [choices_of(scores, model.outputs)[0].position] if has_label(model) else []
    writer = _NodeWriter(graph, inputs, model.features, _compares_sums(operands_first([scores])))
    for expression in operands_first([scores, *winners]):
        writer.add(expression)
    narrow = graph.add("Cast", writer.with_rows(scores), to=TensorProto.FLOAT)
    if not winners:
        return narrow, None
    position = graph.add("Cast", writer.with_rows(winners[0]), to=TensorProto.INT64)
    return narrow, graph.add("Reshape", position, np.array([-1]))


class _NodeWriter:
    """Adds the ONNX nodes of expressions to a graph, operands first."""

    def __init__(
        self, graph: GraphBuilder, inputs: GraphInputs, features: Features, needs_every_digit: bool
    ) -> None:
        self._needs_every_digit = needs_every_digit
        self._graph, self._inputs, self._features = graph, inputs, features
        self._names: dict[Expression, str] = {}
        self._matrices: dict[tuple[Expression, ...], str] = {}
        self._have_rows: set[Expression] = set()
        """The others come from constants alone, and so have one row."""

    def add(self, expression: Expression) -> None:
        """Its operands have been added."""
        self._names[expression] = self._nodes(expression)
        has_own_rows = expression.operation in ("input", "code", "join")
        if has_own_rows or not self._have_rows.isdisjoint(expression.operands):
            self._have_rows.add(expression)

    def with_rows(self, expression: Expression) -> str:
        if expression in self._have_rows:
            return self._names[expression]
        add = self._graph.add
        n_rows = add("Gather", add("Shape", self._inputs.first), np.array([0]))
        return add("Expand", self._names[expression], add("Concat", n_rows, np.array([1]), axis=0))

    def _nodes(self, expression: Expression) -> str:
        add, setting = self._graph.add, expression.setting
        operands = [self._names[operand] for operand in expression.operands]
        match expression.operation:
            case "constant":
                return self._graph.constant(setting[None])
            case "input":
                return self._number(setting)
            case "code":
                return self._code(setting)
            case "take":
                return add("Gather", operands[0], np.array(setting), axis=1)
            case "join":
                return self._graph.side_by_side(map(self.with_rows, expression.operands))
            case "weighted":
                read = np.flatnonzero(setting.any(axis=1)) if setting.any() else np.arange(len(setting))
                matrix = (
                    operands[0] if len(read) == len(setting) else add("Gather", operands[0], read, axis=1)
                )
                return add("MatMul", matrix, setting[read])
            case "trees":
                return self._trees(expression)
            case "largest":
                return add("ReduceMax", operands[0], axes=[1])
            case "first_largest" | "last_largest" as which:
                return self._as_float64(
                    add("ArgMax", operands[0], axis=1, select_last_index=int(which == "last_largest"))
                )
            case "to_float32":
                return self._as_float64(add("Cast", operands[0], to=TensorProto.FLOAT))
            case "softplus":  # The runtime has it only for float32.
                rest = add("Log", add("Add", add("Exp", add("Neg", add("Abs", operands[0]))), np.ones(1)))
                return add("Add", add("Max", operands[0], np.zeros(1)), rest)
        return add(_OPERATORS[expression.operation], *operands)

    def _as_float64(self, tensor: str) -> str:
        return self._graph.add("Cast", tensor, to=TensorProto.DOUBLE)

    def _number(self, feature: int) -> str:
        column = self._inputs.column(feature)
        return column if self._inputs.precision == "float64" else self._as_float64(column)

    def _code(self, feature: int) -> str:
        add, value = self._graph.add, self._number(feature)
        if has_text(self._features, feature):
            return value
        # Each label is matched as the input's type holds it. Its position counts from 1, so that 0 is unseen.
        labels = np.array(self._features.labels(feature), dtype=self._inputs.precision).astype(np.float64)
        matches = self._as_float64(add("Equal", value, labels))
        code = add(
            "Add", add("MatMul", matches, np.arange(1.0, len(labels) + 1)[:, None]), np.array([UNSEEN])
        )
        return add("Where", add("IsNaN", value), value, code)

    def _trees(self, expression: Expression) -> str:
        used, trees = expression.setting.used_features.tolist(), without_empty_sets(expression.setting)
        trees = replace(
            on_columns(trees, used), value=trees.value * trees.weight[trees.tree, None], cover=None
        )
        if expression.operands not in self._matrices:
            columns = map(self.with_rows, expression.operands)
            self._matrices[expression.operands] = self._graph.side_by_side(columns)
        matrix = self._matrices[expression.operands]
        if trees.precision == "float32":
            trees = replace(trees, precision="float64", threshold=widen(trees.threshold))
        matrix, trees = with_plain_splits(self._graph, matrix, len(used), trees)
        if self._needs_every_digit:
            sums = add_trees(self._graph, matrix, _in_two_parts(trees), n_targets=2 * expression.width)
            return self._graph.add(
                "MatMul", self._as_float64(sums), np.eye(expression.width).repeat(2, axis=0)
            )
        return self._as_float64(add_trees(self._graph, matrix, trees, n_targets=expression.width))


def _compares_sums(ordered: list[Expression]) -> bool:
    """Whether a vote, a steep calibration or a final model could turn a sum's last digit into a jump."""
    after_trees: set[Expression] = set()
    for expression in ordered:
        if expression.operation == "trees" or not after_trees.isdisjoint(expression.operands):
            if expression.operation in _COMPARISONS and not after_trees.isdisjoint(expression.operands):
                return True
            after_trees.add(expression)
    return False


def _in_two_parts(trees: Trees) -> Trees:
    """Each leaf as a round part, whose sum float32 holds exactly, and the small rest. Outputs go in pairs."""
    sizes = np.where(trees.left < 0, abs(trees.value).max(axis=1), 0)
    largest_sum = np.maximum.reduceat(sizes, trees.roots).sum()
    unit = 2.0 ** (np.frexp(largest_sum)[1] - _FLOAT32_FRACTION_BITS)
    rounded = np.round(trees.value / unit) * unit
    value = np.stack([rounded, trees.value - rounded], axis=2).reshape(trees.n_nodes, -1)
    return replace(trees, value=value, output=2 * trees.output)


def caveats_of(model: Model, layout: InputLayout) -> Iterator[str]:
    """Notes for the user of a file that holds more than a bare ensemble."""
    domains = {one: model.features.domain(one) for one in model.used_inputs.tolist()}
    if any(not one.accepts_blank or one.unseen == "error" or one.refused for one in domains.values()):
        yield "The file also scores the rows that the source refuses, but those scores mean nothing."
    for feature, domain in domains.items():
        if layout == "matrix" and domain.labels and has_text(model.features, feature):
            yield caveats.give_as_code(model.features.name(feature), domain.labels, domain.unseen != "error")
    yield (
        "Run the file in ONNX Runtime. It computes more than plain trees, so treedump may be unable to score "
        "it: keep the source, or a .parquet copy of it, to predict, explain, audit or diff."
    )
