"""The parts of the protobuf message, as plain values and arrays."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from numpy.typing import ArrayLike, NDArray
from onnx import AttributeProto, TensorProto

from treedump.errors import ModelFileError, UnsupportedError, damaged_file
from treedump.parsers.onnx.sizing import check_unpacked, undecodable_error
from treedump.schema import Floats, Ints, Label
from treedump.schema.labels import decoded
from treedump.schema.limits import budget, check_expansion

_ELEMENTS = {TensorProto.FLOAT: "float32", TensorProto.DOUBLE: "float64", TensorProto.STRING: "text"}
_ELEMENTS |= dict.fromkeys((TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL), "integer")
_PART_BYTES = 1000  # What an operator, attribute or tensor takes, however short it is in the file.


class MisfitError(Exception):
    """An operator's inputs or attributes are not what it takes. The graph adds the operator's name."""


def element_kind(data_type: int) -> str | None:
    """Return "float32", "float64", "integer" or "text" for an ONNX type, or None for any other."""
    return _ELEMENTS.get(data_type)  # type: ignore[call-overload,no-any-return]


def array_of(tensor: TensorProto) -> NDArray[Any]:
    """Return a tensor's values. External data is refused, never opened."""
    if tensor.data_location == TensorProto.EXTERNAL or tensor.external_data:
        raise UnsupportedError(
            f"tensor {tensor.name!r} is external data, which treedump never opens. Save it all in one file."
        )
    if tensor.data_type not in onnx.helper.get_all_tensor_dtypes():
        raise damaged_file(f"tensor {tensor.name!r} has no known type")
    try:
        array = onnx.numpy_helper.to_array(tensor)
    except ValueError as error:
        raise damaged_file(f"tensor {tensor.name!r}: {str(error)[:200]}") from None
    if array.dtype.kind == "c":
        raise UnsupportedError(f"tensor {tensor.name!r} holds complex numbers.")
    return array


def numeric(array: NDArray[Any]) -> NDArray[Any]:
    """Return the array, provided that it holds numbers."""
    if array.dtype.kind not in "biuf":
        raise MisfitError(f"it is given {array.dtype.name} where it needs numbers")
    return array


class _Attribute(NamedTuple):
    """A copy of an `AttributeProto` in a fraction of its memory."""

    i: int = 0
    f: float = 0.0
    s: bytes = b""
    t: TensorProto | None = None
    ints: ArrayLike = ()
    floats: ArrayLike = ()
    strings: tuple[bytes, ...] = ()


def _copied(proto: AttributeProto) -> _Attribute:
    ints: Ints = np.array(proto.ints, np.int64)
    if ints.min(initial=0) >= 0:
        ints = ints.astype(np.min_scalar_type(ints.max(initial=0)))
    distinct: dict[bytes, bytes] = {}
    strings = tuple(distinct.setdefault(text, text) for text in proto.strings)
    tensor = deepcopy(proto.t) if proto.HasField("t") else None
    return _Attribute(proto.i, proto.f, proto.s, tensor, ints, np.array(proto.floats, np.float32), strings)


class GraphNode:
    """An operator, with its attributes by name. An absent list is an empty one."""

    def __init__(self, proto: onnx.NodeProto, versions: dict[str, int]) -> None:
        is_standard = proto.domain in ("", "ai.onnx", "ai.onnx.ml")
        self.operator: str = proto.op_type if is_standard else f"{proto.domain}.{proto.op_type}"
        self.version = versions.get(proto.domain, 1)
        self.inputs: list[str] = list(proto.input)
        self.outputs: list[str] = list(proto.output)
        self.attributes = {attribute.name: _copied(attribute) for attribute in proto.attribute}
        _check_names([proto.op_type, proto.domain, *self.inputs, *self.outputs, *self.attributes])

    def __contains__(self, name: str) -> bool:
        return name in self.attributes

    def _get(self, name: str) -> _Attribute:
        return self.attributes.get(name, _Attribute())

    def integer(self, name: str, default: int) -> int:
        """Return an attribute that is one integer."""
        return self._get(name).i if name in self else default

    def number(self, name: str, default: float) -> float:
        """Return an attribute that is one float."""
        return self._get(name).f if name in self else default

    def text(self, name: str, default: str) -> str:
        """Return an attribute that is one string."""
        return decoded(self._get(name).s, f"its {name}") if name in self else default

    def ints(self, name: str) -> Ints:
        """Return a list of integers."""
        return np.array(self._get(name).ints, dtype=np.int64)

    def indices(self, name: str) -> Ints:
        """As `ints`, but in 32 bits where the numbers are small: these lists have an entry for each node."""
        stored = np.asarray(self._get(name).ints)
        return stored.astype(np.int32 if np.can_cast(stored.dtype, np.int32) else np.int64)

    def strings(self, name: str) -> tuple[bytes, ...]:
        """Return a list of strings, undecoded."""
        return self._get(name).strings

    def tensor(self, name: str) -> NDArray[Any]:
        """Return an attribute that is a tensor."""
        return array_of(self._get(name).t or TensorProto()) if name in self else np.empty(0)

    def numbers(self, name: str) -> NDArray[Any]:
        """A tensor of numbers, flat."""
        return numeric(self.tensor(name)).ravel()

    def floats(self, name: str) -> Floats:
        """A list of float32, or the tensor that can stand in for it."""
        if f"{name}_as_tensor" in self:
            return self.numbers(f"{name}_as_tensor")
        return np.array(self._get(name).floats, dtype=np.float32)

    def labels(self, prefix: str) -> list[Label]:
        """The list that is named `prefix` followed by its type."""
        for labels in (
            [decoded(text, "a label") for text in self.strings(f"{prefix}_strings")],
            self.ints(f"{prefix}_int64s").tolist(),
            self.floats(f"{prefix}_floats").tolist(),
        ):
            if labels:
                return list(labels)
        return list(self.tensor(f"{prefix}_tensor").ravel().tolist())


def _check_names(names: Iterable[str | bytes]) -> None:
    """Protobuf gives bytes for a name that is not UTF-8."""
    if bytes in map(type, names):
        raise damaged_file("a name in its graph is not UTF-8")


def decode(data: bytes) -> tuple[onnx.ModelProto, list[GraphNode], str | None]:
    """Return the model without its operators, the operators, and any reason why the file is invalid.

    The first two are copies, so that the whole message can be freed.
    """
    if len(data) > budget().stored_bytes:
        check_unpacked(data)
    try:
        model: onnx.ModelProto = onnx.ModelProto.FromString(data)
    except DecodeError:
        raise undecodable_error() from None
    graph = model.graph
    if not graph.node or not graph.output or not model.opset_import:
        raise ModelFileError("the ONNX model lacks its graph or its operator sets. The file is cut short.")
    n_parts = sum(map(len, (graph.node, graph.initializer, graph.input, graph.output)))
    check_expansion("its graph", _PART_BYTES * n_parts)
    check_expansion("its graph", _PART_BYTES * sum(len(node.attribute) for node in graph.node))
    _check_names(one.name for one in (*graph.input, *graph.output))
    _check_names(prop.key for prop in model.metadata_props)
    versions = {opset.domain: opset.version for opset in model.opset_import}
    nodes = [GraphNode(node, versions) for node in graph.node]
    fault = _checker_fault(model)
    graph.ClearField("node")
    return deepcopy(model), nodes, fault


def _checker_fault(model: onnx.ModelProto) -> str | None:
    """Return the complaint of ONNX's own checker, if any.

    The model's lists are first cut short, for speed.
    """
    attributes = [attribute for node in model.graph.node for attribute in node.attribute]
    tensors = (*model.graph.initializer, *(attribute.t for attribute in attributes))
    if any(tensor.data_location == TensorProto.EXTERNAL for tensor in tensors):
        return "it has external data"  # The checker would look for it on the disk.
    for attribute in attributes:
        del attribute.ints[1:], attribute.floats[1:], attribute.strings[1:]
    try:
        onnx.checker.check_model(model)
    except (onnx.checker.ValidationError, ValueError) as error:
        return f"onnx.checker rejects it ({' '.join(str(error).split())[:200]})"
    return None
