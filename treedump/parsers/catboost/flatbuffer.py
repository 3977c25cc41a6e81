"""FlatBuffers, read by slot number, with every offset checked."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from flatbuffers import number_types
from flatbuffers.table import Table
from numpy.typing import DTypeLike, NDArray

from treedump.errors import ModelFileError, damaged_file
from treedump.parsers.byte_reader import ByteReader
from treedump.schema.labels import decoded

_BYTES_PER_TABLE, _MOST_READS_OF_A_BYTE = 16, 4
LENGTH = struct.Struct("<I")


class _Buffer:
    """Counts what is read. Many tables may point at one vector, which would let a small file be huge."""

    def __init__(self, data: memoryview, start: int) -> None:
        self.data, self.start, self.unread = data, start, _MOST_READS_OF_A_BYTE * len(data)

    def spend(self, n_bytes: int) -> None:
        """Count bytes as read, and refuse a buffer that gives far more than its size."""
        self.unread -= n_bytes
        if self.unread < 0:
            raise damaged_file("the lists of its FlatBuffer overlap")


class FlatTable:
    """A FlatBuffers table, read by slot number."""

    def __init__(self, buffer: _Buffer, position: int) -> None:
        self.buffer, self.position = buffer, position
        self.table = self.follow(Table, buffer.data, position)

    def fault(self, what: str) -> ModelFileError:
        """Return the error for damage in this table."""
        place = self.buffer.start + self.position
        return damaged_file(f"the FlatBuffer's table at byte {place:,} {what}")

    def follow(self, call: Callable[..., Any], *arguments: Any) -> Any:
        """Call FlatBuffers. It raises TypeError for a position below 0, and struct.error past the end."""
        try:
            return call(*arguments)
        except (TypeError, struct.error):
            raise self.fault("points outside the file") from None

    def offset(self, slot: int) -> int:
        """Return where a field starts within the table, or 0 if it is absent."""
        return int(self.follow(self.table.Offset, 4 + 2 * slot))

    def number(self, slot: int, default: Any, flags: Any = number_types.Int32Flags) -> Any:
        """Return a field that holds one number, of the type that `flags` names."""
        return self.follow(self.table.GetSlot, 4 + 2 * slot, default, flags)

    def array(self, slot: int, dtype: DTypeLike) -> NDArray[Any]:
        """Return a field that holds a list of numbers, as a view of the file. It is empty if absent."""
        if not (offset := self.offset(slot)):
            return np.zeros(0, dtype)
        start, count = self.follow(self.table.Vector, offset), self.follow(self.table.VectorLen, offset)
        if start + (size := count * np.dtype(dtype).itemsize) > len(self.buffer.data):
            raise self.fault(f"has a list of {count:,} items, which runs past the end")
        self.buffer.spend(size)
        return np.frombuffer(self.buffer.data, dtype, count, start)

    def text(self, slot: int) -> str:
        """Return a field that holds UTF-8 text."""
        return decoded(self.array(slot, "u1").tobytes(), "a name or a setting")

    def child(self, slot: int) -> "FlatTable":
        """Return a field that holds another table."""
        if not (offset := self.offset(slot)):
            raise self.fault(f"lacks its field {slot}")
        return FlatTable(self.buffer, self.follow(self.table.Indirect, self.position + offset))

    def children(self, slot: int) -> list["FlatTable"]:
        """Return a field that holds a list of tables. Each item is the distance to its table."""
        distances = self.array(slot, "<u4").tolist()
        self.buffer.spend(_BYTES_PER_TABLE * len(distances))
        start = self.table.Vector(self.offset(slot)) if distances else 0
        return [FlatTable(self.buffer, start + 4 * item + away) for item, away in enumerate(distances)]


def next_root(reader: ByteReader, what: str) -> FlatTable:
    """The root table of the FlatBuffer that comes next, after its length."""
    data = reader.sized(LENGTH, what)
    return FlatTable(_Buffer(data, reader.position - len(data)), int.from_bytes(data[:4], "little"))
