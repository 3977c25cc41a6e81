"""An interpreter of pickle's opcodes that imports nothing and calls nothing.

Python's own unpickler is no use here even with `find_class` replaced: one large memo index makes it
allocate gigabytes, a deeply nested dict key overflows its stack, and it cannot step over joblib's arrays.
"""

import pickle as op
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from treedump.errors import ModelFileError
from treedump.parsers.pickles.arrays import MalformedError, raw_itemsize, read_joblib_array
from treedump.parsers.pickles.objects import Global, Objects, Unfinished, add_items, add_pairs
from treedump.parsers.pickles.trust import reporting
from treedump.parsers.record import Record, too_many_objects
from treedump.schema.limits import budget

# An opcode can cost about a hundred bytes, so compression must not buy an unlimited number of them.
STEP_ALLOWANCE = 6_000_000
MAX_PICKLES = 1000

_U1, _U2, _U4, _U8, _I4, _F8 = map(struct.Struct, ("<B", "<H", "<I", "<Q", "<i", ">d"))
_PYTHON_2_ESCAPES = re.compile(rb"""(?:[^\\]++|\\[\\'"nrtx])*+""")
_WATCHED = frozenset({Unfinished, list, tuple, dict, np.ndarray})
_CONSTANTS = {op.NONE[0]: None, op.NEWTRUE[0]: True, op.NEWFALSE[0]: False, op.EMPTY_TUPLE[0]: ()}


@dataclass(frozen=True)
class Unpickled:
    """The content of a pickle or a skops file, as plain data and records."""

    root: object
    foreign_callables: tuple[str, ...]
    names: tuple[str, ...]
    """The dotted names of all the classes and functions that the file refers to."""


def unpickle(data: bytes) -> Unpickled:
    """Read a pickle or a joblib file. Pickles that were dumped one after another come back as a list."""
    if data[0] != op.PROTO[0] and data.count(b"\r\n") == data.count(b"\n"):
        data = data.replace(b"\r\n", b"\n")  # Protocol 0 is text, and Windows rewrites the ends of its lines.
    objects = Objects(len(data))
    steps = iter(range(max(STEP_ALLOWANCE, budget().stored_bytes)))
    roots: list[Any] = []
    position = 0
    with reporting(objects.watch.foreign):
        while not roots or data.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"), position):
            if len(roots) == MAX_PICKLES:
                raise ModelFileError(f"it holds more than {MAX_PICKLES:,} pickles, one after another.")
            machine = _Machine(data, position, objects, steps)
            roots.append(machine.run())
            position = machine.position
            if machine.starts_with_raw_array:
                # `pickle.load` takes the bytes of a joblib array for opcodes, so calls could hide there.
                with suppress(ModelFileError):
                    _Machine(data, machine.start, objects, steps, is_joblib=False).run()
        objects.check_sharing()
    return Unpickled(roots[0] if len(roots) == 1 else roots, objects.watch.foreign(), objects.names())


class _Machine:
    """Pickle's stack machine, for one pickle that starts at `position`."""

    def __init__(
        self, data: bytes, position: int, objects: Objects, steps: Iterator[int], is_joblib: bool = True
    ) -> None:
        self.data, self.position, self.objects, self.steps = data, position, objects, steps
        self.start, self.is_joblib = position, is_joblib
        self.starts_with_raw_array: bool | None = None
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: list[Any] = []

    def run(self) -> Any:
        """Run up to STOP. The commonest opcodes are written out here, as they are most of a forest."""
        data, stack, memo, at = self.data, self.stack, self.memo, self.position
        get, memoize, small_int, mark, stop = op.BINGET + op.MEMOIZE + op.BININT1 + op.MARK + op.STOP
        push = stack.append
        try:
            for _ in self.steps:
                code = data[at]
                if code == get:
                    value = memo[data[at + 1]]
                    push(self.objects.shared(value) if type(value) in _WATCHED else value)
                    at += 2
                elif code == memoize:
                    memo.append(stack[-1])
                    at += 1
                elif code == small_int:
                    push(data[at + 1])
                    at += 2
                elif code in _CONSTANTS:
                    push(_CONSTANTS[code])
                    at += 1
                elif code == mark:
                    self.marks.append(len(stack))
                    at += 1
                elif code == stop:
                    self.position = at + 1
                    return stack.pop()
                else:
                    self.position = at + 1
                    if make := _MAKE[code]:
                        push(make(self))
                    else:
                        _ACT[code](self)
                    at = self.position
        except (EOFError, IndexError, MalformedError, UnicodeDecodeError) as error:
            # The lists' own bounds checks guard the stack and the memo, at no cost to each opcode.
            raise ModelFileError(self._fault(at, error)) from None
        raise too_many_objects()

    def _fault(self, at: int, error: Exception) -> str:
        if isinstance(error, EOFError) or at >= len(self.data) - 1:
            return f"its pickle breaks off at byte {at:,}. The file is cut short or damaged."
        cause = (
            "it refers to a value that does not exist" if isinstance(error, IndexError) else str(error)[:200]
        )
        return f"its pickle is malformed at byte {at:,} ({cause}). The file is damaged."

    def take(self, size: int) -> memoryview:
        start, self.position = self.position, self.position + size
        if size < 0 or self.position > len(self.data):
            raise EOFError
        return memoryview(self.data)[start : self.position]

    def number(self, layout: struct.Struct) -> Any:
        try:
            (value,) = layout.unpack_from(self.data, self.position)
        except struct.error:
            raise EOFError from None
        self.position += layout.size
        return value

    def counted(self, layout: struct.Struct) -> memoryview:
        return self.take(self.number(layout))

    def line(self) -> bytes:
        return bytes(self.take(self.data.find(b"\n", self.position) + 1 - self.position)[:-1])

    def named_global(self) -> Global:
        return self.objects.find(self.line().decode(), self.line().decode())

    def since_mark(self) -> list[Any]:
        start = self.marks.pop()
        items = self.stack[start:]
        del self.stack[start:]
        return items

    def last(self, count: int) -> tuple[Any, ...]:
        items = tuple(self.stack[-count:])
        if len(items) < count:
            raise IndexError
        del self.stack[-count:]
        return items

    def blob(self, layout: struct.Struct, kind: type[bytes | bytearray]) -> Any:
        """Read bytes.

        An array's data stays a view of the file, which halves the memory that a forest takes.
        """
        view, below = self.counted(layout), self.stack[-2:]
        feeds_array = len(below) == 2 and (
            (isinstance(below[0], np.dtype) and type(below[1]) is bool)
            or (type(below[1]) is Global and below[1].name == "_frombuffer")
        )
        return view if feeds_array else kind(view)

    def put(self, index: int) -> None:
        """Memoise the top of the stack. An index may leave gaps, but cannot exceed the bytes read so far."""
        gap = index - len(self.memo)
        if gap == 0:
            self.memo.append(self.stack[-1])
        elif 0 <= index <= min(self.position - self.start, STEP_ALLOWANCE):
            self.memo += [None] * (gap + 1)
            self.memo[index] = self.stack[-1]
        else:
            raise MalformedError("a memo index is out of range")

    def pop(self) -> None:
        (self.marks if self.marks and self.marks[-1] == len(self.stack) else self.stack).pop()

    def extend(self, add: Callable[[Any, Any], object], items: Any) -> None:
        add(self.stack[-1], items)

    def call_marked(self, target: Global | None = None) -> Any:
        items = self.since_mark()
        return self.objects.call(target or items.pop(0), tuple(items))

    def build(self) -> None:
        state = self.stack.pop()
        target = self.stack[-1]
        if self.is_joblib and type(target) is Unfinished and target.name == "NumpyArrayWrapper":
            wrapper = Record(target.module, target.name, state=state)
            if self.starts_with_raw_array is None:
                self.starts_with_raw_array = raw_itemsize(wrapper["dtype"]) is not None
            self.stack[-1] = target.value = read_joblib_array(wrapper, self.take, self._nested)
        else:
            self.stack[-1] = self.objects.build(target, state)

    def _nested(self) -> Any:
        inner = _Machine(self.data, self.position, self.objects, self.steps)
        value, self.position = inner.run(), inner.position
        return value

    def protocol(self) -> None:
        if (number := self.number(_U1)) > 5:
            raise MalformedError(f"protocol {number} is unknown")

    def extension(self, layout: struct.Struct) -> Record:
        return self.objects.find("copyreg", f"extension {self.number(layout)}")

    def written(self, kind: type[int | float]) -> Any:
        """A number on a line of text. Protocol 0 writes False and True as 00 and 01."""
        line = self.line()
        try:
            return line == b"01" if line in (b"00", b"01") else kind(line.removesuffix(b"L"))
        except ValueError:
            raise MalformedError(f"{line[:20]!r} is not a number") from None

    def unknown(self) -> None:
        raise MalformedError("an unknown opcode")


def _python_2_string(content: bytes | memoryview) -> str | bytes:
    """Python 2 has one type for text and for binary data. What is not UTF-8 is the latter."""
    try:
        return str(content, "utf-8")
    except UnicodeDecodeError:
        return bytes(content)


def _quoted(line: bytes) -> str | bytes:
    if not _PYTHON_2_ESCAPES.fullmatch(line):
        raise MalformedError("a string has an unknown escape")
    return _python_2_string(line[1:-1].decode("unicode-escape").encode("latin-1"))


# Opcodes that push what their function gives. A set becomes a list, so that none of it is hashed.
_VALUES: dict[bytes, Callable[[_Machine], Any]] = {
    op.INT: lambda m: m.written(int),
    op.LONG: lambda m: m.written(int),
    op.BININT: lambda m: m.number(_I4),
    op.BININT2: lambda m: m.number(_U2),
    op.LONG1: lambda m: int.from_bytes(m.counted(_U1), "little", signed=True),
    op.LONG4: lambda m: int.from_bytes(m.counted(_I4), "little", signed=True),
    op.FLOAT: lambda m: m.written(float),
    op.BINFLOAT: lambda m: m.number(_F8),
    op.STRING: lambda m: _quoted(m.line()),
    op.SHORT_BINSTRING: lambda m: _python_2_string(m.counted(_U1)),
    op.BINSTRING: lambda m: _python_2_string(m.counted(_I4)),
    op.UNICODE: lambda m: m.line().decode("raw-unicode-escape"),
    op.SHORT_BINUNICODE: lambda m: str(m.counted(_U1), "utf-8"),
    op.BINUNICODE: lambda m: str(m.counted(_U4), "utf-8"),
    op.BINUNICODE8: lambda m: str(m.counted(_U8), "utf-8"),
    op.SHORT_BINBYTES: lambda m: bytes(m.counted(_U1)),
    op.BINBYTES: lambda m: m.blob(_U4, bytes),
    op.BINBYTES8: lambda m: m.blob(_U8, bytes),
    op.BYTEARRAY8: lambda m: m.blob(_U8, bytearray),
    op.EMPTY_LIST: lambda m: [],
    op.EMPTY_SET: lambda m: [],
    op.EMPTY_DICT: lambda m: {},
    op.LIST: lambda m: m.since_mark(),
    op.FROZENSET: lambda m: m.since_mark(),
    op.DICT: lambda m: add_pairs({}, m.since_mark()),
    op.TUPLE: lambda m: tuple(m.since_mark()),
    op.TUPLE1: lambda m: (m.stack.pop(),),
    op.TUPLE2: lambda m: m.last(2),
    op.TUPLE3: lambda m: m.last(3),
    op.DUP: lambda m: m.objects.shared(m.stack[-1]),
    op.GET: lambda m: m.objects.shared(m.memo[m.written(int)]),
    op.LONG_BINGET: lambda m: m.objects.shared(m.memo[m.number(_U4)]),
    op.GLOBAL: lambda m: m.named_global(),
    op.STACK_GLOBAL: lambda m: m.objects.find(*m.last(2)),
    op.EXT1: lambda m: m.extension(_U1),
    op.EXT2: lambda m: m.extension(_U2),
    op.EXT4: lambda m: m.extension(_I4),
    op.PERSID: lambda m: m.objects.persistent(m.line()),
    op.BINPERSID: lambda m: m.objects.persistent(m.stack.pop()),
    op.REDUCE: lambda m: m.objects.call(*m.last(2)),
    op.INST: lambda m: m.call_marked(m.named_global()),
    op.OBJ: lambda m: m.call_marked(),
    op.NEWOBJ: lambda m: m.objects.new(*m.last(2)),
    op.NEWOBJ_EX: lambda m: m.objects.new(*m.last(3)[:2]),
}
_ACTIONS: dict[bytes, Callable[[_Machine], object]] = {
    op.PROTO: _Machine.protocol,
    op.FRAME: lambda m: m.take(8),
    op.READONLY_BUFFER: lambda m: None,
    op.POP: _Machine.pop,
    op.POP_MARK: _Machine.since_mark,
    op.PUT: lambda m: m.put(m.written(int)),
    op.BINPUT: lambda m: m.put(m.number(_U1)),
    op.LONG_BINPUT: lambda m: m.put(m.number(_U4)),
    op.APPEND: lambda m: m.extend(add_items, m.last(1)),
    op.APPENDS: lambda m: m.extend(add_items, m.since_mark()),
    op.ADDITEMS: lambda m: m.extend(add_items, m.since_mark()),
    op.SETITEM: lambda m: m.extend(add_pairs, m.last(2)),
    op.SETITEMS: lambda m: m.extend(add_pairs, m.since_mark()),
    op.BUILD: _Machine.build,
}
_MAKE = [_VALUES.get(bytes([code])) for code in range(256)]
_ACT = [_ACTIONS.get(bytes([code]), _Machine.unknown) for code in range(256)]
