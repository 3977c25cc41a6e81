"""Typed access to R's objects. An error names a field, never its values: they may be training rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treedump.errors import ModelFileError, damaged_file, unknown_part
from treedump.parsers.r.stream import Item, Kind, named
from treedump.parsers.ragged import Ragged, lengths
from treedump.schema import Floats, Ints
from treedump.schema.limits import budget

_BYTES_PER_ELEMENT = 100
_NA_INTEGER = -(2**31)
_MOST_WRAPPINGS = 10


@dataclass(frozen=True, repr=False)
class RObject:
    """An item of an R file, with its path for errors. What is absent is NULL, as in R, and NULL is false."""

    item: Any
    path: str
    """How R would get it, such as `ranger$forest$levels`."""

    def __bool__(self) -> bool:
        return self.item is not None

    def __getitem__(self, name: str) -> "RObject":
        return RObject(self._by_name.get(name), f"{self.path}${name[:60]}")

    __iter__ = None  # Or Python would try to iterate by `__getitem__`.

    def attribute(self, name: str) -> "RObject":
        """Return one of the object's attributes."""
        item = self.item.attributes.get(name) if isinstance(self.item, Item) else None
        return RObject(item, f'attr({self.path}, "{name}")')

    @property
    def classes(self) -> list[str]:
        """The object's S3 classes, the most specific first."""
        return self.attribute("class").texts(optional=True)

    @property
    def names(self) -> list[str]:
        """The names of the object's elements, if they have any."""
        if self._kind in (Kind.PAIRS, Kind.ENVIRONMENT):
            return list(self._by_name)
        return self.attribute("names").texts(optional=True)

    @property
    def is_text(self) -> bool:
        """Whether it is a character vector."""
        return self._kind == Kind.STRINGS or self.altrep == "deferred_string"

    @property
    def is_list(self) -> bool:
        """Whether it is a list."""
        return self._kind == Kind.LIST

    @property
    def altrep(self) -> str | None:
        """The class of an ALTREP object, which R stores in a form of that class's own. Otherwise None."""
        return self._bare.content[0] if self._kind == Kind.ALTREP else None

    @property
    def state(self) -> "RObject":
        """The form in which an ALTREP object is stored."""
        return RObject(self._bare.content[1], self.path)

    def elements(self) -> list["RObject"]:
        """Return the elements of a list."""
        items = self._list()
        budget().spend("lists", _BYTES_PER_ELEMENT * len(items))
        return [RObject(item, f"{self.path}[[{at}]]") for at, item in enumerate(items, 1)]

    def arguments(self) -> list["RObject"]:
        """Return the arguments of a call, unevaluated. Anything else has none."""
        cells = self._bare.content[1:] if self._kind == Kind.PAIRS else []
        return [RObject(item, self.path) for _, item in cells]

    def texts(self, *, optional: bool = False) -> list[str]:
        """Return a character vector, with "NA" for NA. With `optional`, NULL is an empty one."""
        if optional and not self:
            return []
        if self.altrep == "deferred_string":
            return list(map(spelled, RObject(_first(self.state.item), self.path).numbers().tolist()))
        if self._kind != Kind.STRINGS or not set(map(type, self._bare.content)) <= {str, type(None)}:
            raise self.wrong("text")
        return ["NA" if one is None else one for one in self._bare.content]

    def text(self) -> str:
        """Return the one string in a character vector."""
        if len(texts := self.texts()) != 1:
            raise self.wrong("one string")
        return texts[0]

    def numbers(self, count: int | None = None) -> Floats:
        """Return a vector, or a matrix column by column, with NaN for NA. `count` is its required length."""
        stored = self._array()
        if count is not None and len(stored) != count:
            raise damaged_file(f"{self.path} has {len(stored):,} values where {count:,} are needed")
        numbers = stored.astype(np.float64)
        if stored.dtype.kind == "i":
            numbers[stored == _NA_INTEGER] = np.nan
        return numbers

    def by_name(self) -> dict[str, float]:
        """Return a named vector of numbers as a dict. NULL is an empty one."""
        return dict(zip(self.names, self.numbers().tolist(), strict=False)) if self else {}

    def integers(self, count: int | None = None) -> Ints:
        """Return `numbers`, which must all be whole."""
        return whole(self.numbers(count), self.path)

    def number(self) -> float:
        """Return the one number in a vector."""
        return float(self.numbers(1)[0])

    def integer(self) -> int:
        """Return the one whole number in a vector."""
        return int(self.integers(1)[0])

    def is_true(self) -> bool:
        """Return whether it is R's TRUE. NULL is not."""
        return bool(self) and self.number() == 1

    def matrix(self, n_columns: int | None = None) -> Floats:
        """Return a matrix of numbers, in shape (rows, columns)."""
        shape, numbers = self.attribute("dim").integers(2).tolist(), self.numbers()
        if min(shape) < 1 or shape[0] * shape[1] != len(numbers) or n_columns not in (None, shape[1]):
            raise self.wrong("a matrix of the right shape")
        return numbers.reshape(shape, order="F")

    def axis_names(self, axis: int) -> list[str]:
        """A matrix's row names (0) or column names (1)."""
        axes = self.attribute("dimnames").elements() if self.attribute("dimnames") else []
        return axes[axis].texts(optional=True) if axis < len(axes) else []

    def vectors(self) -> Ragged:
        """A list of vectors of numbers, joined."""
        arrays = [
            one if type(one) is np.ndarray else RObject(one, self.path)._array() for one in self._list()
        ]
        if not all(dtype.kind in "if" for dtype in {one.dtype for one in arrays}):
            raise self.wrong("a list of numbers")
        filled = [one for one in arrays if len(one)]
        return Ragged(np.concatenate([np.empty(0), *filled], dtype=np.float64), lengths(arrays))

    def raw(self) -> bytes:
        """Return the bytes of a raw vector."""
        if (stored := self._stored()) is None or stored.dtype != np.uint8:
            raise self.wrong("a raw vector")
        return stored.tobytes()

    def wrong(self, expected: str) -> ModelFileError:
        """Return the error for an object that is absent, or is not what was `expected`."""
        if not self:
            return ModelFileError(f"{self.path} is absent: it was removed, or the file is damaged.")
        return damaged_file(f"{self.path} is not {expected}")

    @cached_property
    def _bare(self) -> Any:
        """The item, without the wrappers in which R notes that a vector is sorted."""
        item = self.item
        for _ in range(_MOST_WRAPPINGS):
            if not isinstance(item, Item) or item.kind != Kind.ALTREP or item.content[0][:5] != "wrap_":
                break
            item = _first(item.content[1])
        return item

    @property
    def _kind(self) -> Kind | None:
        return self._bare.kind if isinstance(self._bare, Item) else None

    @cached_property
    def _by_name(self) -> dict[str, Any]:
        if self._kind == Kind.ENVIRONMENT:
            return dict(self._bare.content)
        if self._kind == Kind.LIST:  # Of two with one name, R gives the first.
            return dict(reversed(list(zip(self.names, self._bare.content, strict=False))))
        return named(self._bare)

    def _list(self) -> list[Any]:
        if not self.is_list:
            raise self.wrong("a list")
        return list(self._bare.content)

    def _stored(self) -> NDArray[Any] | None:
        content = self._bare.content if isinstance(self._bare, Item) else self._bare
        return content if isinstance(content, np.ndarray) else None

    def _array(self) -> NDArray[Any]:
        if self.altrep in ("compact_intseq", "compact_realseq") and not self.state.altrep:
            length, start, step = self.state.integers(3).tolist()
            budget().spend("sequences", 8 * max(length, 0))
            return np.asarray(start + step * np.arange(length))
        if self.altrep is not None:
            raise unknown_part(f"{self.path} is stored as the unknown class {self.altrep!r:.60}")
        if (stored := self._stored()) is None or stored.dtype.kind not in "if":
            raise self.wrong("numbers")
        return stored


def whole(numbers: Floats, path: str) -> Ints:
    """Return doubles as integers, refusing fractions. R holds most counts and positions as doubles."""
    if not ((np.abs(numbers) < 2**31) & (numbers == np.floor(numbers))).all():
        raise damaged_file(f"{path} is not whole numbers")
    return numbers.astype(np.int64)


def spelled(number: float) -> str:
    """A number as `as.character` writes it: 15 digits at most, with an exponent if that is shorter."""
    number = float(f"{number:.15g}")
    plain = np.format_float_positional(number, trim="-")
    return min(plain, np.format_float_scientific(number, trim="-"), key=len)


def _first(state: Any) -> Any:
    if isinstance(state, Item) and state.kind == Kind.PAIRS:
        return state.content[0][1]
    return state.content[0] if isinstance(state, Item) and state.kind == Kind.LIST and state.content else None
