"""Decide what a pickle's calls give: plain data for the few that make data, and a `Record` for the rest."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from treedump.errors import ModelFileError
from treedump.parsers.pickles import arrays, pandas_objects
from treedump.parsers.pickles.arrays import MalformedError
from treedump.parsers.pickles.trust import ForeignNames, canonical
from treedump.parsers.record import Record

_TEXT = frozenset({str})
_CONTAINERS = frozenset({list, tuple, dict, np.ndarray, pandas_objects.Series})
_SIZED = frozenset({str, bytes, bytearray, memoryview, list, tuple, dict})
_CLASSES_BY_VALUE = ("_make_skeleton_class", "_create_type")
_DILL_BUILTINS = re.compile(
    "set|frozenset|slice|range|bytes|bytearray|object|list|tuple|dict|str|int|float|bool"
)
_DILL_MODULES = re.compile(r"numpy\._?core\.(_multiarray_umath|multiarray)|_codecs")
_MAX_NAME = 1000
_MAX_GLOBALS = 10_000
# How many items a file may copy or share: this many, and some more for each of its bytes.
_REUSE_ALLOWANCE = 2**24
_REUSE_PER_BYTE = 8


@dataclass(eq=False, repr=False, slots=True)
class Global(Record):
    """A class or function itself. Its state is None."""

    key: str = ""
    """Its dotted name, as today's Python and NumPy spell it."""


@dataclass(eq=False, repr=False, slots=True)
class Unfinished(Record):
    """Holds the place of plain data until its state arrives. After that it stands for `value`."""

    finish: Callable[[tuple[Any, ...], Any], Any] | None = None
    value: Any = None


class Objects:
    """Makes the objects of one file, and bounds the work that reusing its parts can cause."""

    def __init__(self, file_size: int) -> None:
        self.watch = ForeignNames()
        self._globals: dict[tuple[str, str], Global] = {}
        self._shared: list[Any] = []
        self._room = _REUSE_ALLOWANCE
        self.allow_for(file_size)

    def allow_for(self, n_bytes: int) -> None:
        """Raise the limit on reuse, for this many more bytes of the file."""
        self._room += _REUSE_PER_BYTE * n_bytes

    def find(self, module: Any, name: Any) -> Global:
        """Return the stand-in for a class or function that the file names. Nothing is imported."""
        if type(module) is not str or type(name) is not str or len(module) + len(name) > _MAX_NAME:
            raise MalformedError("the name of a class is not valid")
        if (module, name) not in self._globals:
            if len(self._globals) == _MAX_GLOBALS:
                raise ModelFileError(f"it names more than {_MAX_GLOBALS:,} classes and functions.")
            self._globals[module, name] = Global(module, name, state=None, key=canonical(module, name))
            self.watch.named(module, name)
        return self._globals[module, name]

    def names(self) -> tuple[str, ...]:
        """Return the dotted names of all the classes and functions found so far."""
        return tuple(one.key for one in self._globals.values())

    def persistent(self, identity: Any) -> Record:
        """Return what a persistent id stands for: a class in a live object's pickle, or a placeholder."""
        if type(identity) is tuple and len(identity) == 2:
            return self.find(*identity)
        return Record("pickle", "persistent id")

    def call(self, target: Any, args: Any) -> Any:
        """Return the stand-in for the result of `target(*args)`, and note the call if it is foreign."""
        if type(args) is not tuple:
            raise MalformedError("the arguments of a call are not a tuple")
        if type(target) is Global:
            if target.key == "copyreg._reconstructor" and len(args) == 3:
                return self._reconstruct(*args)
            if args and (target.key == "copyreg.__newobj__" or target.name.startswith("__pyx_unpickle_")):
                self.watch.called(target.module, target.name, args)
                return self.new(args[0], ())
            if target.package == "dill" and (made := self._by_dill(target.key, args)) is not NotImplemented:
                return made
            match target.name, args:
                case "getattr", (Global(key="zoneinfo.ZoneInfo") as zone_class, str("_unpickle")):
                    return zone_class
                case "_ufunc_reconstruct", (str(module), str(name)) if target.package == "numpy":
                    return self.find(module, name)  # How NumPy named a function up to 1.19.
            self.watch.called(target.module, target.name, args)
        elif isinstance(target, Record):
            self.watch.add(f"the result of {target.module}.{target.name}"[:_MAX_NAME])
        return self.new(target, args)

    def new(self, target: Any, args: Any) -> Any:
        """Return the stand-in for a new instance of `target`: plain data if that is known, else a record."""
        if type(args) is not tuple or not isinstance(target, Record):
            raise MalformedError("it calls something that is not a class or function")
        if type(target) is not Global:
            is_class = target.name in _CLASSES_BY_VALUE and len(target.args) > 1
            name = target.args[1] if is_class and type(target.args[1]) is str else "object"
            return Record("__main__", name[:_MAX_NAME], args)
        if finish := _FINISHERS.get(target.key):
            return Unfinished(target.module, target.name, args, (), finish)
        if make := _MAKERS.get(target.key):
            self._spend_on(args)
            if (made := make(*args)) is not NotImplemented:
                return made
        return Record(target.module, target.name, args)

    def _by_dill(self, function: str, args: tuple[Any, ...]) -> Any:
        """Resolve the helper calls by which dill reaches arrays, types and C functions, so that those are
        checked.
        """
        match function.removeprefix("dill._dill."), args:
            case "_create_array", (maker, maker_args, state, *_):
                return self.build(self.call(maker, maker_args), state)
            case "_load_type", (str(name),):
                plain = name.removesuffix("Type").lower()
                if plain == "partial":
                    return self.find("functools", plain)
                is_builtin = _DILL_BUILTINS.fullmatch(plain)
                return self.find("builtins", plain) if is_builtin else self.find("types", name)
            case "_create_namedtuple", (str(name), _, str(module), *_):
                return self.find(module, name)
            case "_import_module", (str(module), *_) if _DILL_MODULES.fullmatch(module):
                return Record("types", "module", (module,))
            case "_get_attr", (Record(module="types", name="module", args=(module,)), str(name)):
                return self.find(module, name)
        return NotImplemented

    def _reconstruct(self, kind: Any, base: Any, content: Any) -> Any:
        """How protocols 0 and 1 make an instance. `content` is that of a built-in base class."""
        if type(base) is Global and content is not None:
            self.watch.called(base.module, base.name, ())
        return self.new(kind, () if content is None else (content,))

    def build(self, target: Any, state: Any) -> Any:
        """Give an object its state, as `__setstate__` would, and return the finished object."""
        self.watch.built(target, state)
        if type(target) is Record:
            target.state = state
        elif type(target) is Unfinished and target.finish:
            self._spend_on(state if type(state) is tuple else ())
            target.value = target.finish(target.args, state)
            if target.value is not None:
                return target.value
            target.state = state
        elif type(target) is Global:
            self.watch.add(f"a change to {target.module}.{target.name}")
        return target

    def shared(self, value: Any) -> Any:
        """Return a value that the file uses once more, and note it for `check_sharing`."""
        if type(value) is Unfinished and value.value is not None:
            value = value.value
        if type(value) in _CONTAINERS:
            self._shared.append(value)
        return value

    def check_sharing(self) -> None:
        """Refuse lists that share lists so as to unfold to a vast size, which would stall any reader."""
        while self._shared:
            container = self._shared.pop()
            if isinstance(container, np.ndarray):
                container = container.ravel() if container.dtype == object else ()
            items = container.values() if type(container) is dict else container
            self._spend(len(items) + 64)
            if not _CONTAINERS.isdisjoint(map(type, items)):
                self._shared += [item for item in items if type(item) in _CONTAINERS]

    def _spend_on(self, parts: tuple[Any, ...]) -> None:
        self._spend(len(parts) + sum([len(part) for part in parts if type(part) in _SIZED]))

    def _spend(self, amount: int) -> None:
        self._room -= amount
        if self._room < 0:
            raise ModelFileError(
                "its pickle repeats the same objects far more often than any saved model does."
            )


def _content(target: Any, kind: type[Any]) -> Any:
    """The container to fill. An instance of an unknown subclass keeps its items as its argument."""
    if type(target) is kind:
        return target
    if type(target) is not Record:
        raise MalformedError(f"it adds items to something that is not a {kind.__name__}")
    if not target.args or type(target.args[0]) is not kind:
        target.args = (kind(),)
    return target.args[0]


def add_items(target: Any, items: Sequence[Any]) -> None:
    """Append items to a list, or to the record of a subclass of list."""
    _content(target, list).extend(items)


def add_pairs(target: Any, flat: Sequence[Any]) -> Any:
    """Add alternating keys and values to a dict, or to the record of a subclass of dict, and return that."""
    if len(flat) % 2:
        raise MalformedError("a key has no value")
    keys = flat[::2]
    if not _TEXT.issuperset(map(type, keys)):
        keys = [key if _is_quick_to_hash(key) else Record("builtins", type(key).__name__) for key in keys]
    _content(target, dict).update(zip(keys, flat[1::2], strict=True))
    return target


def _is_quick_to_hash(key: Any) -> bool:
    """Hashing a nested tuple can overflow the stack, and huge integers can be made to collide."""
    parts = key if type(key) is tuple and len(key) <= 8 else (key,)
    return all(
        abs(part) < 2**64 if isinstance(part, int) else isinstance(part, str | bytes | float | Record | None)
        for part in parts
    )


def _binary(content: Any = b"", encoding: Any = "latin-1", *_: Any) -> Any:
    if isinstance(content, str) and isinstance(encoding, str) and re.fullmatch("latin-?1", encoding):
        try:
            return content.encode("latin-1")
        except UnicodeEncodeError:
            raise MalformedError("its bytes hold text") from None
    return bytes(content) if isinstance(content, bytes | bytearray) else NotImplemented


def _mapping(pairs: Any = (), *_: Any) -> Any:
    if type(pairs) is dict:
        return dict(pairs)
    if type(pairs) in (list, tuple):
        if not all(type(pair) in (list, tuple) and len(pair) == 2 for pair in pairs):
            raise MalformedError("a mapping is not made of pairs")
        return add_pairs({}, [part for key, value in pairs for part in (key, value)])
    return {}  # The argument is a defaultdict's factory.


def _slice(*ends: Any) -> Any:
    is_plain = 1 <= len(ends) <= 3 and all(isinstance(end, int | str | None) for end in ends)
    return slice(*ends) if is_plain else NotImplemented


def _members(items: Any = (), *_: Any) -> Any:
    return list(items) if type(items) in (list, tuple) else NotImplemented


# These make their data from any number of arguments, or give NotImplemented to stay a record.
_MAKERS: dict[str, Callable[..., Any]] = {
    "_codecs.encode": _binary,
    "builtins.bytes": _binary,
    "builtins.bytearray": _binary,
    "builtins.set": _members,
    "builtins.frozenset": _members,
    "builtins.slice": _slice,
    "collections.OrderedDict": _mapping,
    "collections.defaultdict": _mapping,
    "sklearn.utils.Bunch": _mapping,
    "sklearn.utils._bunch.Bunch": _mapping,
    "numpy.core.multiarray.scalar": arrays.scalar,
    "numpy.core.numeric._frombuffer": arrays.from_buffer,
    "pandas.core.indexes.base._new_Index": pandas_objects.index_values,
    "pandas.indexes.base._new_Index": pandas_objects.index_values,
}
# These make it from their arguments and their state, or give None to stay a record.
_FINISHERS: dict[str, Callable[[tuple[Any, ...], Any], Any]] = {
    "numpy.dtype": arrays.finish_dtype,
    "numpy.core.multiarray._reconstruct": arrays.finish_array,
    "joblib.numpy_pickle.NumpyArrayWrapper": lambda args, state: None,  # Its data follows in the stream.
    "joblib.numpy_pickle.NDArrayWrapper": arrays.refuse_side_file,
    "pandas.core.series.Series": pandas_objects.series_values,
    "pandas.Series": pandas_objects.series_values,
}
