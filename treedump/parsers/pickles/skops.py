"""skops files: a zip of `schema.json`, which describes the objects, and a `.npy` file for each array."""

import io
import json
from tokenize import TokenError
from typing import Any

import numpy as np

from treedump.errors import ModelFileError
from treedump.parsers.pickles import SKOPS_SCHEMA
from treedump.parsers.pickles.arrays import from_buffer
from treedump.parsers.pickles.objects import Objects, add_pairs
from treedump.parsers.pickles.unpickle import Unpickled
from treedump.parsers.record import Record
from treedump.parsers.source import Source
from treedump.schema.limits import check_expansion

_BYTES_PER_JSON_VALUE = 64


def read_skops(source: Source) -> Unpickled:
    reader = _Reader(source)
    root = reader.read(reader.json(reader.member(SKOPS_SCHEMA)))
    reader.objects.check_sharing()
    return Unpickled(root, reader.objects.watch.foreign())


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

    def json(self, text: bytes) -> Any:
        n_values = text.count(b",") + text.count(b"[") + text.count(b"{")
        check_expansion(f"its {SKOPS_SCHEMA}", n_values * _BYTES_PER_JSON_VALUE)
        try:
            return json.loads(text, object_hook=self._watched)
        except ValueError as error:
            raise ModelFileError(f"its {SKOPS_SCHEMA} is not JSON ({error}). The file is damaged.") from None

    def _watched(self, node: dict[str, Any]) -> dict[str, Any]:
        """skops imports the class of every node, even of a list or of one that is skipped here."""
        if type(module := node.get("__module__")) is str and type(name := node.get("__class__")) is str:
            self.objects.find(module, name)
        return node

    def read(self, node: dict[str, Any]) -> Any:
        """An object that is used twice is written twice, under one id."""
        identity = node.get("__id__")
        if identity is None or node["__loader__"] == "JsonNode":
            return self._make(node)
        if identity in self.by_id:
            return self.objects.shared(self.by_id[identity])
        made = self.by_id[identity] = self._make(node)
        return made

    def _make(self, node: dict[str, Any]) -> Any:
        content: Any = node.get("content")
        match node["__loader__"]:
            case "JsonNode":
                return json.loads(content)
            case "DictNode":
                return self._dict(content, node["key_types"]["content"])
            case "DefaultDictNode" | "_DictWithDeprecatedKeysNode":
                return {name: self.read(part) for name, part in content.items()}["main"]
            case "ListNode" | "SetNode":
                return [self.read(item) for item in content]
            case "TupleNode":
                return tuple(self.read(item) for item in content)
            case "SliceNode":
                ends = (content["start"], content["stop"], content["step"])
                return self.objects.new(self.objects.find("builtins", "slice"), ends)
            case "BytesNode" | "BytearrayNode":
                return self.member(node["file"])
            case "NdArrayNode":
                return self._array(node)
            case "DTypeNode":
                return self.read(content).dtype
            case "RandomStateNode" | "RandomGeneratorNode" | "MaskedArrayNode" | "SparseMatrixNode":
                return Record("numpy", "object")
        return self._object(node, content)

    def _object(self, node: dict[str, Any], content: Any) -> Any:
        loader = node["__loader__"]
        if loader == "FunctionNode" and content:  # The first protocol.
            return self.objects.find(content["module_path"], content["function"])
        if loader == "MethodNode":
            return Record("builtins", "getattr", (self.read(content["obj"]), content["func"]))
        kind = self.objects.find(node["__module__"], node["__class__"])
        if loader in ("FunctionNode", "TypeNode"):
            return kind
        if loader == "ConstructorFromReduceNode":
            return self.objects.call(kind, self.read(content))
        if loader == "PartialNode":
            state = tuple(self.read(content[part]) for part in ("func", "args", "kwds", "namespace"))
            return Record(kind.module, kind.name, state[:1], state)
        args = self.read(node["__reduce__"]["args"]) if "__reduce__" in node else ()
        return Record(kind.module, kind.name, args, self.read(content) if content else {})

    def _dict(self, content: dict[str, Any], key_types: list[dict[str, Any]]) -> Any:
        """JSON has made every key text; `key_types` says what it was."""
        flat = []
        for (key, value), kind in zip(content.items(), key_types, strict=False):
            is_number = kind["__class__"].startswith(("int", "uint", "float", "bool"))
            flat += [json.loads(key) if is_number else key, self.read(value)]
        return add_pairs({}, flat)

    def _array(self, node: dict[str, Any]) -> Any:
        if node["type"] == "numpy":
            array = self._npy(self.member(node["file"]))
            return array if node["__class__"] == "ndarray" or array.ndim else array.item()
        shape, items = tuple(self.read(node["shape"])), [self.read(item) for item in node["content"]]
        for _ in shape[1:]:
            items = [item for row in items for item in row]
        return from_buffer(items, np.dtype(object), shape, "C")

    def _npy(self, content: bytes) -> Any:
        """Trees repeat their headers, and parsing one takes longer than all the rest."""
        start = content.find(b"\n", 10) + 1
        if (header := content[:start]) not in self.headers:
            stream, npy = io.BytesIO(header), np.lib.format
            read = (
                npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
            )
            try:
                self.headers[header] = read(stream)
            except (SyntaxError, TokenError):
                raise ValueError("an array has no proper header") from None
        shape, is_fortran, dtype = self.headers[header]
        return from_buffer(memoryview(content)[start:], dtype, shape, "F" if is_fortran else "C")
