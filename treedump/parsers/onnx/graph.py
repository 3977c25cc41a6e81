"""Follow a graph from its inputs to its outputs."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import numpy as np
import onnx

from treedump.errors import ModelFileError, UnsupportedError, damaged_file
from treedump.parsers.onnx import arithmetic, encoders, shaping
from treedump.parsers.onnx.ensembles import TREE_OPERATORS, tree_operator
from treedump.parsers.onnx.proto import GraphNode, MisfitError, array_of, element_kind
from treedump.parsers.onnx.scores import Ensemble, NotModelledError
from treedump.parsers.onnx.trace import Tensor, Trace, Unknown, Value
from treedump.schema.limits import MAX_FEATURES, check_limit
from treedump.schema.transforms import TO_FLOAT32, EncodedColumn, Reject, Replace, Transform
from treedump.text import listed

_BYTES_PER_NAME = 100


def _constant(trace: Trace, node: GraphNode, inputs: list[Value]) -> Value:
    if "value" not in node:
        raise NotModelledError("a value that is not a tensor")
    return node.tensor("value")


_OPERATORS: dict[str, Callable[[Trace, GraphNode, list[Value]], Value]] = {
    **dict.fromkeys(shaping.MOVES, shaping.move),
    **dict.fromkeys(("Gather", "ArrayFeatureExtractor"), shaping.select),
    **dict.fromkeys(arithmetic.BINARY, arithmetic.binary),
    **dict.fromkeys((*arithmetic.LINKS, "Softmax"), arithmetic.link),
    **dict.fromkeys(("Sum", "Mean", "ReduceSum", "ReduceMean"), arithmetic.total),
    **dict.fromkeys(("LabelEncoder", "CategoryMapper"), encoders.label_encoder),
    **dict.fromkeys(("Equal", "IsNaN"), encoders.equal),
    "ArgMax": shaping.arg_max,
    "Binarizer": arithmetic.binarizer,
    "Cast": arithmetic.cast,
    "Clip": arithmetic.clip,
    "Concat": shaping.concat,
    "Constant": _constant,
    "FeatureVectorizer": arithmetic.vectorizer,
    "Imputer": encoders.imputer,
    "Neg": arithmetic.negate,
    "OneHotEncoder": encoders.one_hot,
    "Scaler": arithmetic.scaler,
    "Where": encoders.where,
    "ZipMap": shaping.zip_map,
}

_NEED_NUMBERS = (*TREE_OPERATORS, "Scaler", "Imputer", "Binarizer", "FeatureVectorizer")
_FEWEST_INPUTS = {"Constant": 0, "Gather": 2, "ArrayFeatureExtractor": 2, "Equal": 2, "Where": 3}

# What it takes to put a caller's value into an input of each kind. The runtime spells a missing text "nan".
_INTAKE: dict[str, tuple[Transform, ...]] = {
    "float32": (TO_FLOAT32,),
    "float64": (),
    "integer": (Reject(missing=True, infinity=True),),
    "text": (Replace(math.nan, "nan"),),
}


@dataclass(frozen=True)
class GraphInput:
    """An input tensor: the kind of its elements, and its number of columns."""

    name: str
    kind: str
    width: int
    is_vector: bool
    declares_width: bool


class TracedGraph:
    """A model's graph, traced. `values` has what each tensor that an output needs holds."""

    def __init__(self, model: onnx.ModelProto, nodes: list[GraphNode], empty_text_is_blank: bool) -> None:
        self.nodes = nodes
        self.makers = {name: node for node in self.nodes for name in node.outputs if name}
        if sum(bool(name) for node in self.nodes for name in node.outputs) > len(self.makers):
            raise damaged_file("two operators write the same tensor")
        self.outputs = {one.name: element_kind(one.type.tensor_type.elem_type) for one in model.graph.output}
        needed = self.ancestors(list(self.outputs))
        if not any(node.operator in TREE_OPERATORS for node in needed):
            found = listed(list(dict.fromkeys(node.operator[:40] for node in needed or self.nodes)), most=6)
            raise ModelFileError(f"it is an ONNX model without trees: its operators are {found}.")
        if all(opset.domain != "ai.onnx.ml" for opset in model.opset_import):
            raise ModelFileError("it does not list the operator set of its trees. The file is cut short.")

        constants = {tensor.name: tensor for tensor in model.graph.initializer}
        declared = [one for one in model.graph.input if one.name not in constants]
        self.inputs = [self._input(one) for one in declared]
        self.starts = np.cumsum([0, *(one.width for one in self.inputs)], dtype=object).tolist()
        check_limit("features", self.starts[-1], MAX_FEATURES)
        is_single = any(_sizes(one)[:1] == [1] for one in declared)
        self.trace = Trace(self.starts[-1], self._source, 1 if is_single else 2)
        self.trace.empty_text_is_blank = empty_text_is_blank

        read = {name for node in needed for name in node.inputs}
        self.values: dict[str, Value] = {name: array_of(constants[name]) for name in read & constants.keys()}
        self.values[""] = np.empty(0)
        for one, start in zip(self.inputs, self.starts, strict=False):
            cells = self.trace.matrix(np.arange(start, start + one.width, dtype=np.int32), one.kind).cells
            self.values[one.name] = Tensor(cells.ravel() if one.is_vector else cells, one.kind)
        self.ensembles: dict[GraphNode, Ensemble] = {}
        for node in needed:
            with _blaming(node):
                self._run(node)
            node.attributes.clear()  # The trees' lists are most of the file.

    def ancestors(self, names: list[str]) -> list[GraphNode]:
        """The operators that these tensors depend on, each after those that it reads."""
        parents: dict[GraphNode, list[GraphNode]] = {}
        pending = [self.makers[name] for name in names if name in self.makers]
        while pending:
            if (node := pending.pop()) not in parents:
                parents[node] = [self.makers[name] for name in node.inputs if name in self.makers]
                pending += parents[node]
        try:
            return list(TopologicalSorter(parents).static_order())
        except CycleError:
            raise damaged_file("its graph has a cycle") from None

    def ensembles_behind(self, names: list[str]) -> list[Ensemble]:
        """Return the tree operators that these tensors depend on, in the order of the file."""
        behind = set(self.ancestors(names))
        return [self.ensembles[node] for node in self.nodes if node in behind and node in self.ensembles]

    def feature_names(self) -> tuple[str, ...] | None:
        """Return the columns' names, from those of the inputs. A lone matrix has none, and gives None."""
        if len(self.inputs) == 1 and (self.inputs[0].width > 1 or self.inputs[0].kind != "text"):
            return None
        self.trace.spend(_BYTES_PER_NAME * self.trace.n_features)
        return tuple(self._source(feature).name for feature in range(self.trace.n_features))

    def _source(self, feature: int) -> EncodedColumn:
        position = bisect_right(self.starts, feature) - 1
        one, index = self.inputs[position], feature - self.starts[position]
        name = one.name if one.width == 1 else f"f{index}" if len(self.inputs) == 1 else f"{one.name}_{index}"
        stays_blank = one.kind == "text" and self.trace.empty_text_is_blank
        return EncodedColumn(name, feature, () if stays_blank else _INTAKE[one.kind])

    def _input(self, declared: onnx.ValueInfoProto) -> GraphInput:
        kind, sizes = element_kind(declared.type.tensor_type.elem_type), _sizes(declared)
        if kind is None or len(sizes) > 2:
            raise UnsupportedError(
                f"its input {declared.name!r} is not a matrix of float, double, int32, int64, bool or string."
            )
        width = 1 if len(sizes) == 1 else sizes[1] if sizes else 0
        columns = width if width > 0 else self._width_read(declared.name)
        return GraphInput(declared.name, kind, columns, is_vector=len(sizes) == 1, declares_width=width > 0)

    @cached_property
    def _readers(self) -> dict[str, list[GraphNode]]:
        readers = defaultdict(list)
        for node in self.nodes:
            readers[next(iter(node.inputs), "")].append(node)
        return readers

    def _width_read(self, name: str) -> int:
        """The columns that the graph reads of an input that does not declare how many it has."""
        width, pending = 1, list(self._readers.pop(name, []))
        while pending:
            node = pending.pop()
            with _blaming(node):
                lengths = [len(node.floats(one)) for one in ("scale", "imputed_value_floats")]
            width = max(width, *lengths, int(node.ints("nodes_featureids").max(initial=0)) + 1)
            if node.operator in ("Identity", "Cast", "Scaler", "Imputer"):
                pending += [reader for output in node.outputs for reader in self._readers.pop(output, [])]
            elif node.operator not in TREE_OPERATORS:
                raise UnsupportedError(
                    f"{node.operator} reads the input {name!r}, whose width is not declared."
                )
        return width

    def _run(self, node: GraphNode) -> None:
        if absent := [name for name in node.inputs if name not in self.values]:
            raise MisfitError(f"nothing gives its input {absent[0]!r}")
        inputs = [self.values[name] for name in node.inputs]
        is_known = node.operator in _OPERATORS or node.operator in TREE_OPERATORS
        if is_known and len(inputs) < _FEWEST_INPUTS.get(node.operator, 1):
            raise MisfitError("it has too few inputs")
        has_text = any(isinstance(value, Tensor) and value.kind == "text" for value in inputs)
        if has_text and node.operator in _NEED_NUMBERS:
            raise MisfitError("it is given text where it needs numbers")
        unknown = next((value for value in inputs if isinstance(value, Unknown)), None)
        results: list[Value] = []
        try:
            if node.operator in TREE_OPERATORS:
                self.ensembles[node], results = tree_operator(self.trace, node, inputs[0])
            elif unknown is None and node.operator in _OPERATORS:
                results = [_OPERATORS[node.operator](self.trace, node, inputs)]
        except NotModelledError as error:
            unknown = Unknown(f"the operator {node.operator} with {error}")
        results += [unknown or Unknown(f"the operator {node.operator}")] * (len(node.outputs) - len(results))
        self.values |= {name: result for name, result in zip(node.outputs, results, strict=False) if name}


@contextmanager
def _blaming(node: GraphNode) -> Iterator[None]:
    try:
        yield
    except MisfitError as error:
        raise damaged_file(f"{node.operator[:60]}: {error}") from None


def _sizes(declared: onnx.ValueInfoProto) -> list[int]:
    """0 where a size is not fixed."""
    return [dimension.dim_value for dimension in declared.type.tensor_type.shape.dim]
