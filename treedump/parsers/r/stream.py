"""R's serialisation format, read into inert items. Code is stepped over, and nothing is evaluated."""

import struct
from collections.abc import Generator
from dataclasses import dataclass, field
from enum import IntEnum
from types import GeneratorType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from treedump.errors import ModelFileError, UnsupportedError, damaged_file
from treedump.parsers.byte_reader import ByteReader
from treedump.schema.limits import MAX_DEPTH, check_expansion


class Kind(IntEnum):
    """R's own numbers for the types that a model's fields are made of."""

    PAIRS = 2
    ENVIRONMENT = 4
    STRINGS = 16
    LIST = 19
    ALTREP = 238
    OTHER = 0


@dataclass(eq=False, repr=False, slots=True)
class Item:
    """An R object. A symbol or one string is a `str` instead, and numbers without attributes are an array."""

    kind: Kind
    content: Any = None
    """An array or a list of items. Of pairs and environments, (name, item); of an ALTREP, (class, state)."""
    attributes: dict[str, Any] = field(default_factory=dict)


class SavedR(NamedTuple):
    """A decoded file: its one item, and the version of R that wrote it."""

    root: Any
    version: str
    is_workspace: bool
    """`save` wrote it, so the root holds objects by name."""


# R nests a formula once for each of its terms, which is too deep for Python's stack. So whatever holds other
# items is read by a generator, which yields each part's generator and is sent that part.
_Reading: TypeAlias = Generator[Any, Any, Any]

_INTEGER, _TWO_INTEGERS, _LONG = struct.Struct(">i"), struct.Struct(">ii"), struct.Struct(">q")
_HAS_ATTRIBUTES, _HAS_TAG, _IS_LATIN1, _IS_UTF8 = 1 << 9, 1 << 10, 1 << 14, 1 << 15
_SYMBOL, _STRING, _DOUBLES, _EXPRESSIONS, _BYTE_CODE, _POINTER, _WEAK, _S4 = 1, 9, 14, 20, 21, 22, 23, 25
_NULL, _REFERENCE = 254, 255
_VECTORS = {
    code: np.dtype(name) for code, name in {10: ">i4", 13: ">i4", 14: ">f8", 15: ">c16", 24: "u1"}.items()
}
_CELLS = (2, 3, 5, 6, 17)  # A pair, a function, a promise, a call and `...`.
_CONSTANTS = (241, 242, 250, 251, 252, 253)  # Built-in environments and markers.
_NAMESPACES, _BUILT_INS = (247, 248, 249), (7, 8)
_CODE_CELLS, _CODE_CELLS_WITH_ATTRIBUTES, _CODE_REFERENCE, _CODE_DEFINITION = (2, 6), (239, 240), 243, 244
_ENCODINGS = {b"CP1250": "cp1250", b"CP1251": "cp1251", b"CP1252": "cp1252", b"ISO-8859-1": "latin-1"}
_BYTES_PER_ITEM, _BYTES_PER_CONTAINER = 130, 300
_NO_DOUBLES = np.empty(0)


def read_stream(data: bytes) -> SavedR:
    """Return the items in a file of `saveRDS` or `save`, once it has been decompressed."""
    is_workspace = data.startswith(b"RD")
    start = 5 if is_workspace else 0
    if not data.startswith(b"X\n", start):
        raise UnsupportedError(
            "it is an R object saved with ascii = TRUE or xdr = FALSE; save it with R's defaults."
        )
    stream = _Stream(data, start + 2)
    layout, release, _ = stream.integer(), stream.integer(), stream.integer()
    if layout not in (2, 3):
        raise UnsupportedError(f"it is in version {layout} of R's format, and treedump reads 2 and 3.")
    if layout == 3:
        stream.encoding = _ENCODINGS.get(bytes(stream.sized(_INTEGER, "the encoding's name")), "utf-8")
    version = f"{release >> 16}.{release >> 8 & 255}.{release & 255}"
    return SavedR(_finished(stream.item()), version, is_workspace)


def _finished(item: Any) -> Any:
    """Run an item's generator, and those that it yields, to the end."""
    waiting: list[_Reading] = []
    while True:
        if isinstance(item, GeneratorType):
            if len(waiting) == MAX_DEPTH:
                raise ModelFileError(f"its objects are nested deeper than the limit of {MAX_DEPTH:,} levels.")
            waiting.append(item)
            item = None
        elif not waiting:
            return item
        try:
            item = waiting[-1].send(item)
        except StopIteration as end:
            waiting.pop()
            item = end.value


def named(pairs: Any) -> dict[str, Any]:
    """The items of a pair list that have names."""
    if not isinstance(pairs, Item) or pairs.kind != Kind.PAIRS:
        return {}
    return {name: item for name, item in pairs.content if isinstance(name, str)}


class _Stream(ByteReader):
    def __init__(self, data: bytes, position: int) -> None:
        super().__init__(data, position)
        self.encoding = "utf-8"
        self._bytes = data
        self._referable: list[Any] = []
        self._spent = 0

    def integer(self) -> int:
        """Return the next 32-bit integer."""
        return int(self.unpack(_INTEGER, "an object")[0])

    def _length(self) -> int:
        length = self.integer()
        return int(self.unpack(_LONG, "a length")[0]) if length == -1 else length

    def _spend(self, n_bytes: int) -> None:
        self._spent += n_bytes
        check_expansion("its objects", self._spent)

    def item(self, flags: int | None = None) -> Any:
        """The next item, or the generator that reads it."""
        flags = self.integer() if flags is None else flags
        code = flags & 255
        if code == _STRING:
            return self._string(flags)
        if code in _VECTORS:
            numbers = self._numbers(_VECTORS[code])
            return self._with_attributes(Item(Kind.OTHER, numbers)) if flags & _HAS_ATTRIBUTES else numbers
        if code == _NULL or code in _CONSTANTS:
            return None
        if code == _REFERENCE:
            number = flags >> 8 or self.integer()
            if not 0 < number <= len(self._referable):
                raise damaged_file(f"the reference before byte {self.position:,} is to no earlier object")
            return self._referable[number - 1]
        self._spend(_BYTES_PER_CONTAINER)
        if code in _CELLS:
            return self._pairs(flags)
        if code == Kind.ENVIRONMENT:
            return self._environment()
        return self._altrep() if code == Kind.ALTREP else self._other(flags)

    def _string(self, flags: int) -> str | None:
        if (size := self.integer()) == -1:
            return None
        encoding = "utf-8" if flags & _IS_UTF8 else "cp1252" if flags & _IS_LATIN1 else self.encoding
        return str(self.take(size, "a string"), encoding, "backslashreplace")

    def _numbers(self, dtype: np.dtype[Any]) -> Any:
        return np.frombuffer(self.take(self._length() * dtype.itemsize, "a vector"), dtype)

    def _with_attributes(self, item: Item) -> _Reading:
        self._spend(_BYTES_PER_CONTAINER)
        item.attributes = named((yield self.item()))
        return item

    def _items(self, count: int) -> _Reading:
        self.check_room(4 * count, "a list")
        self._spend(_BYTES_PER_ITEM * count)
        items: list[Any] = []
        while len(items) < count:
            self._run_of_doubles(items, count)
            if len(items) < count:
                item = self.item()
                items.append((yield item) if isinstance(item, GeneratorType) else item)
        return items

    def _run_of_doubles(self, items: list[Any], count: int) -> None:
        """Add the plain double vectors that come next. A probability forest has one for each node."""
        data, at, dtype, header = self._bytes, self.position, _VECTORS[_DOUBLES], _TWO_INTEGERS.unpack_from
        last = len(data) - 8
        for _ in range(count - len(items)):
            flags, length = header(data, at) if at <= last else (0, 0)
            if flags != _DOUBLES or not 0 <= 8 * length <= last - at:
                break
            items.append(np.ndarray(length, dtype, data, at + 8) if length else _NO_DOUBLES)
            at += 8 + 8 * length
        self.position = at

    def _pairs(self, flags: int) -> _Reading:
        pairs = Item(Kind.PAIRS, [])
        while flags & 255 in _CELLS:
            self._spend(_BYTES_PER_ITEM)
            if flags & _HAS_ATTRIBUTES:
                attributes = named((yield self.item()))
                pairs.attributes = pairs.attributes if pairs.content else attributes
            name = (yield self.item()) if flags & _HAS_TAG else None
            pairs.content.append((name, (yield self.item())))
            flags = self.integer()
        if (tail := (yield self.item(flags))) is not None:
            pairs.content.append((None, tail))
        return pairs

    def _environment(self) -> _Reading:
        environment = Item(Kind.ENVIRONMENT, [])
        self._referable.append(environment)
        self.integer()  # Whether it is locked.
        _, frame, table, attributes = yield self._items(4)
        buckets = table.content if isinstance(table, Item) and table.kind == Kind.LIST else []
        environment.content = [pair for pairs in (frame, *buckets) for pair in named(pairs).items()]
        environment.attributes = named(attributes)
        return environment

    def _altrep(self) -> _Reading:
        about, state, attributes = yield self._items(3)
        name = about.content[0][1] if isinstance(about, Item) and about.kind == Kind.PAIRS else None
        return Item(Kind.ALTREP, (name if isinstance(name, str) else "", state), named(attributes))

    def _other(self, flags: int) -> _Reading:
        code, item = flags & 255, Item(Kind.OTHER)
        if code == _SYMBOL:
            self._referable.append(name := (yield self.item()))
            return name
        if code in _NAMESPACES:
            self.integer()
            yield self._items(self.integer())
            self._referable.append(item)
            return item
        if code in (Kind.STRINGS, Kind.LIST, _EXPRESSIONS):
            item = Item(
                Kind.STRINGS if code == Kind.STRINGS else Kind.LIST, (yield self._items(self._length()))
            )
        elif code in (_POINTER, _WEAK):
            self._referable.append(item)
            yield self._items(2 if code == _POINTER else 0)
        elif code in _BUILT_INS:
            self.sized(_INTEGER, "a function's name")
        elif code == _BYTE_CODE:
            self.integer()
            yield self._skip_byte_code()
        elif code != _S4:
            raise damaged_file(f"the object before byte {self.position:,} has the unknown type {code}")
        return (yield self._with_attributes(item)) if flags & _HAS_ATTRIBUTES else item

    def _skip_byte_code(self) -> _Reading:
        yield self.item()
        for _ in range(self.integer()):
            code = self.integer()
            yield self._skip_byte_code() if code == _BYTE_CODE else self._skip_constant(code)

    def _skip_constant(self, code: int) -> _Reading:
        while True:
            if code == _CODE_REFERENCE:
                self.integer()
                return
            if code == _CODE_DEFINITION:
                _, code = self.integer(), self.integer()
            if code in _CODE_CELLS_WITH_ATTRIBUTES:
                yield self.item()
            yield self.item()  # A cell's tag, or the whole of anything else.
            if code not in _CODE_CELLS + _CODE_CELLS_WITH_ATTRIBUTES:
                return
            yield self._skip_constant(self.integer())
            code = self.integer()
