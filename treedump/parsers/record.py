"""`Record`, the inert stand-in for a pickled object, and checks of the values that it holds.

A class that a file names is never imported. Parsers read its name and attributes from the record.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from treedump.errors import ModelFileError, damaged_file

T = TypeVar("T")
Default = TypeVar("Default")
Items = Literal["numbers", "integers", "flags", "values"]
Shape = tuple[int | None, ...] | None
"""The length of each axis, with None for any length. None alone allows any rank."""

_DTYPE_KINDS = {"numbers": "biuf", "integers": "iu", "flags": "b", "values": "biufOSU"}
_NOUNS = {str: "text", int: "an integer", dict: "a mapping", list: "a list", np.ndarray: "an array"}


class _Required:
    """Marks an attribute that has no default."""


_REQUIRED = _Required()


@dataclass(eq=False, repr=False, slots=True)
class Record:
    """An instance of `module.name`. Arrays, scalars and built-in containers inside it are real ones.

    A file can put anything in any attribute, so parsers read them through the typed methods, which refuse
    a value of another type by name. Each gives its `default`, if it has one, for None or no attribute.
    """

    module: str
    name: str
    args: tuple[Any, ...] = ()
    state: Any = field(default_factory=dict)
    """What `__setstate__` would get: nearly always the dict of attributes."""

    __iter__ = None  # Or Python would try to iterate by `__getitem__`.

    @property
    def package(self) -> str:
        """The top-level package of its class, such as "sklearn"."""
        return self.module.partition(".")[0]

    @property
    def title(self) -> str:
        """The class, as people are told it: with its module, unless it is scikit-learn's."""
        return self.name if self.package == "sklearn" else f"{self.module}.{self.name}"

    def get(self, attribute: str, default: Any = None) -> Any:
        """Return an attribute unchecked, or `default` if there is none."""
        return self.state.get(attribute, default) if isinstance(self.state, dict) else default

    def __getitem__(self, attribute: str) -> Any:
        if not isinstance(self.state, dict) or attribute not in self.state:
            raise ModelFileError(
                f"its {self.name} has no '{attribute}': it is not fitted, or the file is damaged."
            )
        return self.state[attribute]

    def typed(self, attribute: str, kind: type[T], default: Default | _Required = _REQUIRED) -> T | Default:
        """Return an attribute that must be an instance of `kind`."""
        if isinstance(value := self.get(attribute), kind):
            return value
        if value is None and not isinstance(default, _Required):
            return default
        return checked(self[attribute], kind, self.naming(attribute))

    def text(self, attribute: str, default: Default | _Required = _REQUIRED) -> str | Default:
        """Return an attribute that must be text."""
        return self.typed(attribute, str, default)

    def record(self, attribute: str, default: Default | _Required = _REQUIRED) -> "Record | Default":
        """Return an attribute that must be another object."""
        return self.typed(attribute, Record, default)

    def mapping(self, attribute: str, default: Default | _Required = _REQUIRED) -> dict[Any, Any] | Default:
        """Return an attribute that must be a dict."""
        return self.typed(attribute, dict, default)

    def flag(self, attribute: str, default: bool = False) -> bool:
        """Return whether a setting is true. It may also be a word, such as "warn", as libraries allow."""
        return bool(
            value if isinstance(value := self.get(attribute), str) else self.number(attribute, default)
        )

    def integer(self, attribute: str, default: Default | _Required = _REQUIRED) -> int | Default:
        """Return an attribute that must be a single integer."""
        if self.get(attribute) is None and not isinstance(default, _Required):
            return default
        return int(self.array(attribute, "integers", ()))

    def number(self, attribute: str, default: Default | _Required = _REQUIRED) -> float | Default:
        """Return an attribute that must be a single number."""
        if self.get(attribute) is None and not isinstance(default, _Required):
            return default
        return float(self.array(attribute, "numbers", ()))

    def array(
        self,
        attribute: str,
        of: Items = "numbers",
        shape: Shape = (None,),
        default: Default | _Required = _REQUIRED,
    ) -> NDArray[Any] | Default:
        """Return an attribute that must be an array of this kind and shape."""
        if self.get(attribute) is None and not isinstance(default, _Required):
            return default
        return checked_array(self[attribute], of, shape, self.naming(attribute))

    def sequence(
        self, attribute: str, of: type[T], default: Default | _Required = _REQUIRED
    ) -> list[T] | Default:
        """Return the items of an attribute that must be a list, tuple or array of instances of `of`."""
        if self.get(attribute) is None and not isinstance(default, _Required):
            return default
        return checked_list(self[attribute], of, self.naming(attribute))

    def naming(self, attribute: str) -> str:
        """Name an attribute as the subject of an error, as in "the 'scale_' of its StandardScaler"."""
        return f"the '{attribute}' of its {self.name}"

    def __repr__(self) -> str:
        return f"<{self.module}.{self.name}>"


def damaged(what: str, expected: str, found: object = None) -> ModelFileError:
    """The error for a value, named by `what`, that is not the `expected` kind of thing."""
    if isinstance(found, Record):  # A sound file may keep its data in a class that only its own code knows.
        return ModelFileError(
            f"{what} is a {found.module}.{found.name}, which treedump cannot read as {expected}."
        )
    return damaged_file(f"{what} is not {expected}")


def too_many_objects() -> ModelFileError:
    """The error for a pickle that is over the limit for its size, which only compression makes possible."""
    return ModelFileError(
        "it holds too many objects for a file of its size. If it is compressed, unpack it and read that."
    )


def checked(value: object, kind: type[T], what: str) -> T:
    """Return the value, or refuse the file if it is not an instance of `kind`."""
    if not isinstance(value, kind):
        raise damaged(what, "an object" if kind is Record else _NOUNS.get(kind, f"a {kind.__name__}"), value)
    return value


def checked_list(value: object, of: type[T], what: str) -> list[T]:
    """Return the items of a list, tuple or array, or refuse the file if one is not an instance of `of`."""
    if isinstance(value, np.ndarray) and value.ndim:
        value = value.tolist()
    if not isinstance(value, list | tuple):
        raise damaged(what, "a list", value)
    return [item if isinstance(item, of) else checked(item, of, f"an item in {what}") for item in value]


def checked_array(value: object, of: Items, shape: Shape, what: str) -> NDArray[Any]:
    """Return an array in its own dtype, or refuse its kind or shape. A number or a flat list becomes one."""
    if isinstance(value, np.ndarray) and value.dtype == object and of != "values":
        value = value.tolist()
    if isinstance(value, list | tuple) and all(isinstance(item, int | float) for item in value):
        value = np.array(value, dtype=None if value else bool if of == "flags" else int)
    elif isinstance(value, int | float):
        value = np.array(value)
    if not isinstance(value, np.ndarray) or value.dtype.kind not in _DTYPE_KINDS[of]:
        raise damaged(what, f"a single {of[:-1]}" if shape == () else f"an array of {of}", value)
    if shape is not None and (
        len(shape) != value.ndim
        or any(want not in (None, got) for want, got in zip(shape, value.shape, strict=True))
    ):
        raise damaged(f"{what}, of shape {value.shape},", f"of shape {shape}".replace("None", "any"))
    return value
