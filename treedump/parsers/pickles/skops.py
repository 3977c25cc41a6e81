"""Read skops files: a zip of `schema.json`, which describes the objects, and a `.npy` for each array."""

import io
import json
from collections.abc import Callable
from tokenize import TokenError
from typing import Any

import numpy as np

from treedump.errors import damaged_file
from treedump.parsers.pickles import SKOPS_SCHEMA
from treedump.parsers.pickles.arrays import MalformedError, from_buffer
from treedump.parsers.pickles.objects import Objects, add_pairs
from treedump.parsers.pickles.unpickle import Unpickled
from treedump.parsers.record import Record, checked, checked_list, damaged
from treedump.parsers.source import Source
from treedump.schema.limits import check_expansion

_BYTES_PER_JSON_VALUE = 64


def read_skops(source: Source) -> Unpickled:
    """Rebuild a skops file's content as plain data and records, as `unpickle` does for a pickle."""
    reader = _Reader(source)
    try:
        root = reader.read(reader.schema())
    except MalformedError as error:
        raise damaged_file(f"its {SKOPS_SCHEMA} is malformed ({error})") from None
    reader.objects.check_sharing()
    return Unpickled(root, reader.objects.watch.foreign(), reader.objects.names())


def _json(text: str | bytes, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return json.loads(text, object_hook=object_hook)
    except ValueError as error:
        raise damaged_file(f"its {SKOPS_SCHEMA} is not JSON ({error})") from None


def _node(fields: object) -> Record:
    return Record("skops", f"node in {SKOPS_SCHEMA}", state=fields)


class _Reader:
    def __init__(self, source: Source) -> None:
        self.source, self.objects = source, Objects(0)
        self.by_id: dict[int, Any] = {}
        self.members: dict[str, bytes] = {}
        self.headers: dict[bytes, tuple[Any, ...]] = {}

    def member(self, name: str) -> bytes:
        if name not in self.members:
            self.members[name] = self.source.read(name)
            self.objects.allow_for(len(self.members[name]))
        return self.members[name]

    def schema(self) -> Any:
        text = self.member(SKOPS_SCHEMA)
        n_values = text.count(b",") + text.count(b"[") + text.count(b"{")
        check_expansion(f"its {SKOPS_SCHEMA}", n_values * _BYTES_PER_JSON_VALUE)
        return _json(text, self._watched)

    def _watched(self, node: dict[str, Any]) -> dict[str, Any]:
        """Note the class of a node, since skops would import it even for a node that is skipped here."""
        if type(module := node.get("__module__")) is str and type(name := node.get("__class__")) is str:
            self.objects.find(module, name)
        return node

    def read(self, fields: object) -> Any:
        """Rebuild one node.

        An object that is used twice is written twice, under one id, and is built once.
        """
        node = _node(fields)
        loader, identity = node.text("__loader__"), node.typed("__id__", int, None)
        if identity is None or loader == "JsonNode":
            return self._make(node, loader)
        if identity in self.by_id:
            return self.objects.shared(self.by_id[identity])
        made = self.by_id[identity] = self._make(node, loader)
        return made

    def _items(self, node: Record) -> list[Any]:
        return [self.read(item) for item in node.typed("content", list)]

    def _make(self, node: Record, loader: str) -> Any:
        content = _node(node.get("content"))
        match loader:
            case "JsonNode":
                return _json(node.text("content"))
            case "DictNode":
                return self._dict(node.mapping("content"), _node(node["key_types"]).typed("content", list))
            case "DefaultDictNode" | "_DictWithDeprecatedKeysNode":
                return _node({name: self.read(part) for name, part in node.mapping("content").items()})[
                    "main"
                ]
            case "ListNode" | "SetNode":
                return self._items(node)
            case "TupleNode":
                return tuple(self._items(node))
            case "SliceNode":
                ends = (content["start"], content["stop"], content["step"])
                return self.objects.new(self.objects.find("builtins", "slice"), ends)
            case "BytesNode" | "BytearrayNode":
                return self.member(node.text("file"))
            case "NdArrayNode":
                return self._array(node)
            case "DTypeNode":  # It is written as an empty array, which stays a record if it holds dates.
                return getattr(empty := self.read(content.state), "dtype", empty)
            case "RandomStateNode" | "RandomGeneratorNode" | "MaskedArrayNode" | "SparseMatrixNode":
                return Record("numpy", "object")
        return self._object(node, loader, content)

    def _object(self, node: Record, loader: str, content: Record) -> Any:
        if loader == "FunctionNode" and content.state:  # The first protocol.
            return self.objects.find(content["module_path"], content["function"])
        if loader == "MethodNode":
            return Record("builtins", "getattr", (self.read(content["obj"]), content["func"]))
        kind = self.objects.find(node["__module__"], node["__class__"])
        if loader in ("FunctionNode", "TypeNode"):
            return kind
        if loader == "ConstructorFromReduceNode":
            return self.objects.call(kind, self.read(content.state))
        if loader == "PartialNode":
            state = tuple(self.read(content[part]) for part in ("func", "args", "kwds", "namespace"))
            return Record(kind.module, kind.name, state[:1], state)
        args = self.read(_node(node["__reduce__"])["args"]) if node.get("__reduce__") else ()
        args = checked(args, tuple, node.naming("__reduce__"))
        return Record(kind.module, kind.name, args, self.read(content.state) if content.state else {})

    def _dict(self, content: dict[str, Any], key_types: list[Any]) -> Any:
        """JSON has made every key text; `key_types` says what it was."""
        flat = []
        for (key, value), kind in zip(content.items(), key_types, strict=False):
            is_number = _node(kind).text("__class__").startswith(("int", "uint", "float", "bool"))
            flat += [_json(key) if is_number else key, self.read(value)]
        return add_pairs({}, flat)

    def _array(self, node: Record) -> Any:
        if node.text("type") == "numpy":
            array = self._npy(node.text("file"))
            is_scalar = node["__class__"] != "ndarray" and isinstance(array, np.ndarray) and not array.ndim
            return array.item() if is_scalar else array
        shape = tuple(checked_list(self.read(node["shape"]), int, node.naming("shape")))
        items = self._items(node)
        for _ in shape[1:]:
            items = [item for row in items for item in checked_list(row, object, "a row of an array")]
        return from_buffer(items, np.dtype(object), shape, "C")

    def _npy(self, name: str) -> Any:
        """Read an array file.

        Parsed headers are cached: trees repeat them, and parsing is most of the time.
        """
        content = self.member(name)
        start = content.find(b"\n", 10) + 1
        if (header := content[:start]) not in self.headers:
            stream, npy = io.BytesIO(header), np.lib.format
            try:
                is_first = npy.read_magic(stream) == (1, 0)
                self.headers[header] = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(
                    stream
                )
            except (SyntaxError, TokenError, TypeError, ValueError):
                raise damaged(f"its {name[:100]}", "a NumPy array") from None
        shape, is_fortran, dtype = self.headers[header]
        return from_buffer(memoryview(content)[start:], dtype, shape, "F" if is_fortran else "C")
