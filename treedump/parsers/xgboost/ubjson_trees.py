"""Read the trees of a UBJSON document all at once.

XGBoost writes every tree with the same keys in the same order, so one cursor for each tree can step
through them together, which takes no longer for 100,000 stumps than for a few large trees. The trees are
found by their first bytes. That is a guess until each tree has ended where the next one starts.
"""

import re
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treedump.parsers.ragged import Ragged, counting
from treedump.schema import Ints

NUMBER_CODES = dict(zip(b"iUIulmLMdD", "bBhHiIqQfd", strict=True))
"""For each of UBJSON's markers of a number, its code in `struct` and NumPy."""

_KEY_START = b"L\0\0\0\0\0\0\0"
_OPENING = re.compile(rb"(?s)\{L\0{7}.[a-z_]{2,40}")
_ARRAY_START = re.compile(rb"\[\$([iUIlLdD])#L")
_MAX_KEYS = 64
_MAX_DIGITS = 10


class ArraysInFile(NamedTuple):
    """Where an array of each tree lies in the file."""

    data: bytes
    dtype: np.dtype[Any]
    starts: Ints
    sizes: Ints

    def read(self) -> Ragged:
        """Gather every tree's array into one, in the machine's byte order."""
        width = self.dtype.itemsize
        items = counting(self.sizes).astype(np.int64)
        values = _at_any_byte(self.data, self.dtype)[np.repeat(self.starts, self.sizes) + width * items]
        return Ragged(values.astype(self.dtype.newbyteorder("=")), self.sizes)


class _UnlikeError(Exception):
    """The trees are not laid out alike, or they are damaged."""


def read_alike(data: bytes, start: int, n_trees: int) -> tuple[dict[str, Any], int] | None:
    """Return a dict with all the trees' values under each key, and the byte at which the trees end.

    The result is None unless the trees are laid out alike and in order. They must then be read one by one.
    """
    if not n_trees or not (opening := _OPENING.match(data, start)):
        return None
    found = islice(re.compile(re.escape(opening[0])).finditer(data, start), n_trees)
    starts = np.array([match.start() for match in found], np.int64)
    cursors = _Cursors(data, starts.copy())
    try:
        members = cursors.members(is_nested=False)
    except _UnlikeError:
        return None
    is_chained = np.array_equal(cursors.at[:-1], starts[1:])
    is_ordered = isinstance(ids := members.get("id"), np.ndarray) and np.array_equal(ids, np.arange(n_trees))
    return (members, int(cursors.at[-1])) if is_chained and is_ordered else None


def _at_any_byte(data: bytes, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Item i is the value that starts at byte i."""
    return np.ndarray(len(data) - dtype.itemsize + 1, dtype, data, strides=(1,))


class _Cursors:
    """A byte position in each tree. Every method moves them all past the same part of their trees."""

    def __init__(self, data: bytes, at: Ints) -> None:
        self.data, self.at = data, at

    def next_of_first(self, size: int) -> bytes:
        return self.data[self.at[0] : self.at[0] + size]

    def values_at(self, at: Ints, dtype: np.dtype[Any]) -> NDArray[Any]:
        if at.max() + dtype.itemsize > len(self.data):
            raise _UnlikeError
        return np.asarray(_at_any_byte(self.data, dtype)[at])

    def take(self, dtype: str) -> NDArray[Any]:
        values = self.values_at(self.at, np.dtype(dtype))
        self.at = self.at + values.itemsize
        return values

    def skip(self, expected: bytes) -> None:
        if (self.take(f"V{len(expected)}") != np.void(expected)).any():
            raise _UnlikeError

    def lengths(self, limit: int) -> Ints:
        lengths = self.take(">i8").astype(np.int64)
        if lengths.min() < 0 or lengths.max() > limit:
            raise _UnlikeError
        return lengths

    def members(self, *, is_nested: bool) -> dict[str, Any]:
        self.skip(b"{")
        members: dict[str, Any] = {}
        for _ in range(_MAX_KEYS):
            if self.next_of_first(1) == b"}":
                self.skip(b"}")
                return members
            self.skip(_KEY_START)
            key = self.next_of_first(1 + int.from_bytes(self.next_of_first(1)))
            if not key or not key.isascii():
                raise _UnlikeError
            self.skip(key)
            members[key[1:].decode()] = self.value(is_nested)
        raise _UnlikeError

    def value(self, is_nested: bool) -> Any:
        head = self.next_of_first(5)
        if array := _ARRAY_START.fullmatch(head):
            self.skip(head)
            dtype, sizes = np.dtype(f">{NUMBER_CODES[array[1][0]]}"), self.lengths(len(self.data))
            starts, self.at = self.at, self.at + sizes * dtype.itemsize
            return ArraysInFile(self.data, dtype, starts, sizes)
        if head.startswith(b"{") and not is_nested:
            return self.members(is_nested=True)
        return self.spelled_integers() if head.startswith(b"S") else self.integers()

    def integers(self) -> Ints:
        """Each is in the smallest type that holds it."""
        markers, values = self.take("u1"), np.zeros(len(self.at), np.int64)
        for marker in np.unique(markers).tolist():
            if marker not in b"iUIlL":
                raise _UnlikeError
            dtype, chosen = np.dtype(f">{NUMBER_CODES[marker]}"), markers == marker
            values[chosen] = self.values_at(self.at[chosen], dtype)
            self.at[chosen] += dtype.itemsize
        return values

    def spelled_integers(self) -> Ints:
        self.skip(b"SL")
        lengths, values = self.lengths(_MAX_DIGITS), np.zeros(len(self.at), np.int64)
        for place in range(lengths.max()):
            chosen = place < lengths
            digits = self.values_at(self.at[chosen] + place, np.dtype(np.uint8)) - np.uint8(ord("0"))
            if digits.max() > 9:
                raise _UnlikeError
            values[chosen] = 10 * values[chosen] + digits
        self.at = self.at + lengths
        return values
