"""Read a binary format from front to back, without passing its end."""

import struct
from typing import Any

from treedump.errors import ModelFileError


class ByteReader:
    """A position in some bytes. Each method takes `what`, which names the part being read in an error."""

    def __init__(self, data: bytes, position: int = 0) -> None:
        self.data, self.position = memoryview(data), position

    def check_room(self, size: int, what: str) -> None:
        """Refuse the file unless `size` more bytes follow."""
        left = len(self.data) - self.position
        if not 0 <= size <= left:
            raise ModelFileError(
                f"{what}, at byte {self.position:,}, needs {size:,} bytes, but {left:,} are left. "
                "The file is cut short or damaged."
            )

    def take(self, size: int, what: str) -> memoryview:
        """Return the next `size` bytes, without copying them."""
        self.check_room(size, what)
        self.position += size
        return self.data[self.position - size : self.position]

    def unpack(self, layout: struct.Struct, what: str) -> tuple[Any, ...]:
        """Return the fields of the next struct."""
        return layout.unpack(self.take(layout.size, what))

    def sized(self, length: struct.Struct, what: str, item_size: int = 1) -> memoryview:
        """Return the bytes of a list that starts with its number of items."""
        return self.take(self.unpack(length, what)[0] * item_size, what)
