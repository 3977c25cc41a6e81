"""Decode Universal Binary JSON into lists and dicts. It is big-endian, and a marker precedes each value."""

import struct
from typing import Any

import numpy as np

from treedump.errors import ModelFileError, damaged_file
from treedump.parsers.byte_reader import ByteReader
from treedump.parsers.xgboost.ubjson_trees import NUMBER_CODES, ArraysInFile, read_alike
from treedump.schema.labels import decoded
from treedump.schema.limits import check_expansion

_NUMBERS = {marker: struct.Struct(f">{code}") for marker, code in NUMBER_CODES.items()}
_CONSTANTS = {ord("T"): True, ord("F"): False, ord("Z"): None}
_OBJECT, _END_OBJECT, _ARRAY, _END_ARRAY, _STRING, _CHARACTER, _TYPE, _COUNT = b"{}[]SC$#"
_MAX_NESTING = 32
_VALUE_BYTES = 48


def decode(data: bytes) -> tuple[Any, dict[str, Any] | None]:
    """Return the document and, if its trees could be read all at once, their joined fields.

    In that case the document's own list of trees is left empty.
    """
    reader = _UbjsonReader(data)
    return reader.value(0), reader.trees


class _UbjsonReader(ByteReader):
    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self.whole, self.n_values = data, 0
        self.trees: dict[str, Any] | None = None
        self.has_met_trees = False

    def fault(self, what: str) -> ModelFileError:
        return damaged_file(f"at byte {self.position:,} of its UBJSON, {what}")

    def spend(self, n_values: int) -> None:
        """Count values against the size limit: each may take one byte in the file, and far more in memory."""
        self.n_values += n_values
        check_expansion(f"its UBJSON, up to byte {self.position:,},", _VALUE_BYTES * self.n_values)

    def value(self, depth: int) -> Any:
        (marker,) = self.take(1, "a marker")
        if marker in _NUMBERS:
            return self.unpack(_NUMBERS[marker], "a number")[0]
        if marker in (_STRING, _CHARACTER):
            return self.text(self.count() if marker == _STRING else 1)
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        self.spend(2)
        if depth > _MAX_NESTING:
            raise self.fault("values nest deeper than in any model")
        if marker == _OBJECT:
            return self.object(depth + 1)
        if marker == _ARRAY:
            return self.array(depth + 1)
        raise self.fault(f"{bytes([marker])!r} is not the marker of a value")

    def object(self, depth: int) -> dict[str, Any]:
        members = {}
        while not self.skips(_END_OBJECT):
            self.spend(2)
            key = self.text(self.count())
            members[key] = [] if key == "trees" and self.skips_trees() else self.value(depth)
        return members

    def skips_trees(self) -> bool:
        """Step over the first list of trees, if they can be read all at once."""
        start, is_first, self.has_met_trees = self.position, not self.has_met_trees, True
        if is_first and self.skips(_ARRAY) and self.skips(_COUNT):
            count = self.count()
            if found := read_alike(self.whole, self.position, count):
                self.trees, self.position = found
                self.spend(
                    sum(int(one.sizes.sum()) for one in found[0].values() if isinstance(one, ArraysInFile))
                )
                return True
        self.position = start
        return False

    def array(self, depth: int) -> list[Any]:
        if self.skips(_TYPE):
            (marker,) = self.take(1, "a marker")
            if marker not in _NUMBERS or not self.skips(_COUNT):
                raise self.fault("an array of one type lacks its type or count")
            content = self.take(self.item_count() * _NUMBERS[marker].size, "an array")
            return list(np.frombuffer(content, _NUMBERS[marker].format).tolist())
        if self.skips(_COUNT):
            return [self.value(depth) for _ in range(self.item_count())]
        items = []
        while not self.skips(_END_ARRAY):
            self.spend(1)
            items.append(self.value(depth))
        return items

    def peek(self) -> int:
        self.check_room(1, "a marker")
        return self.data[self.position]

    def text(self, size: int) -> str:
        return decoded(bytes(self.take(size, "a string")), "a string of its UBJSON")

    def skips(self, marker: int) -> bool:
        """Step over this marker if it comes next."""
        found = self.peek() == marker
        self.position += found
        return found

    def count(self) -> int:
        count = self.value(0) if self.peek() in _NUMBERS else None
        if type(count) is not int or count < 0:
            raise self.fault("a length is not a whole number")
        self.check_room(count, "a string or an array")
        return count

    def item_count(self) -> int:
        self.spend(count := self.count())
        return count
