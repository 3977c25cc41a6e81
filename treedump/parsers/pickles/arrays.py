"""Rebuild NumPy's dtypes, arrays and scalars from checked parts.

NumPy's own `__setstate__` is never called, since it trusts what it is given.
"""

import math
import re
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from treedump.errors import ModelFileError, UnsupportedError
from treedump.parsers.record import Record

_MAX_EMPTY_SHAPE = 2**16
_MAX_NARROW_ITEMS = 2**22  # Items under 8 bytes swell as they are read, and no model has so many in an array.


class MalformedError(ModelFileError):
    """A part of a pickle or a skops file is malformed. The file's reader adds the place."""


def finish_dtype(args: tuple[Any, ...], state: Any) -> np.dtype[Any] | None:
    """Rebuild a dtype from its pickled arguments and state.

    The result is None for a type that no tree is made of, such as a date. An array of that type stays a
    record.
    """
    match args, state:
        case (str(code), *_), (
            _,
            str("<" | ">" | "|" | "=" as order),
            subarray,
            names,
            fields,
            int(itemsize),
            *_,
        ) if abs(itemsize) < 2**31:
            if not re.fullmatch(r"[biufOSUV]\d{1,9}", code):
                return None
        case _:
            raise MalformedError("an array has an invalid dtype")
    if subarray is not None:
        match subarray:
            case (base, shape) if _is_numeric(base) and not base.shape:
                return _dtype((base, _checked_shape(shape)))
        return None
    if names is not None:
        return _structure(names, fields, itemsize)
    if code[0] in "SU":
        code = f"{code[0]}{itemsize // 4 if code[0] == 'U' else itemsize:d}"
    return _dtype(object if code[0] == "O" else order + code)


def _structure(names: Any, fields: Any, itemsize: int) -> np.dtype[Any] | None:
    if type(names) is not tuple or type(fields) is not dict:
        raise MalformedError("an array has invalid fields")
    formats, offsets = [], []
    for name in names:
        match fields.get(name) if type(name) is str else None:
            case (dtype, int(offset), *_) if _is_numeric(dtype):
                formats.append(dtype)
                offsets.append(offset)
            case _:
                return None
    return _dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": itemsize})


def _dtype(description: Any) -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] = np.dtype(description)
    except (TypeError, ValueError, OverflowError) as error:
        raise MalformedError(f"an array has an invalid dtype: {error}") from None
    return dtype


def _is_numeric(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.base.kind in "biuf"


def _checked_shape(shape: Any) -> tuple[int, ...]:
    if type(shape) is not tuple or len(shape) > 32:
        raise MalformedError("an array has an invalid shape")
    for length in shape:
        if type(length) is not int or not 0 <= length < 2**63:
            raise MalformedError("an array has an invalid shape")
    return shape


def finish_array(args: tuple[Any, ...], state: Any) -> Any:
    """Rebuild an array from its pickled state."""
    if type(state) is not tuple or len(state) < 4 or not isinstance(state[-2], int):
        raise MalformedError("an array has an invalid state")
    shape, dtype, is_fortran, content = state[-4:]
    return from_buffer(content, dtype, shape, "F" if is_fortran else "C")


def from_buffer(
    content: Any = None, dtype: Any = None, shape: Any = None, order: Any = "C", axes: Any = None, *_: Any
) -> Any:
    """Return an array over `content`, which is bytes, Python 2's `str`, or a list of objects.

    An array that no model would have, such as one of dates, is returned as a record.
    """
    size = math.prod(_checked_shape(shape))
    is_hollow = not size and math.prod(filter(None, shape)) > _MAX_EMPTY_SHAPE
    if not isinstance(dtype, np.dtype) or not dtype.itemsize or is_hollow:
        return Record("numpy", "ndarray")
    if dtype.itemsize < 8 and size > _MAX_NARROW_ITEMS:
        return Record("numpy", "ndarray")
    try:  # NumPy checks that the content, the shape, the order and the axes agree.
        if dtype.hasobject:
            flat, order = _object_array(content), "C"
        else:
            flat = np.frombuffer(content.encode() if type(content) is str else content, dtype)
        array = flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)
    except (TypeError, ValueError, OverflowError) as error:
        raise MalformedError(f"an array does not fit its content: {error}") from None
    if dtype.kind == "U" and flat.view(dtype.byteorder + "u4").max(initial=0) > sys.maxunicode:
        raise MalformedError("an array of text holds something else")
    return array


def _object_array(items: Any) -> NDArray[Any]:
    if type(items) is not list:
        raise MalformedError("an array of objects holds raw bytes")
    # NumPy frees arrays within arrays recursively, and a long chain of them would overflow the stack.
    unchained = (
        list(item.flat) if type(item) is np.ndarray and item.dtype == object else item for item in items
    )
    return np.fromiter(unchained, dtype=object, count=len(items))


def scalar(dtype: Any = None, content: Any = None, *_: Any) -> Any:
    """Return a NumPy scalar as a Python value; NotImplemented for a type that stays a record."""
    if not isinstance(dtype, np.dtype) or dtype.kind in "OV":
        return NotImplemented
    if not dtype.itemsize:
        return ""
    value = from_buffer(content, dtype, (), "C").item()
    return float(value) if isinstance(value, np.floating) else value


def read_joblib_array(
    wrapper: Record, take: Callable[[int], memoryview], nested_pickle: Callable[[], Any]
) -> Any:
    """Read the array that joblib writes into the stream, straight after the `wrapper` that describes it."""
    dtype, shape = wrapper["dtype"], _checked_shape(wrapper["shape"])
    if (itemsize := raw_itemsize(dtype)) is None:
        return nested_pickle()
    if wrapper.get("numpy_array_alignment_bytes") is not None:
        take(take(1)[0])
    return from_buffer(take(math.prod(shape) * itemsize), dtype, shape, wrapper["order"])


def raw_itemsize(dtype: Any) -> int | None:
    """Return the bytes that joblib writes for each item, or None if the items are objects.

    It also knows the types that `finish_dtype` left as records, so that their arrays can be stepped over.
    """
    match dtype:
        case np.dtype():
            return None if dtype.hasobject else dtype.itemsize
        case Record(args=(str(code), *_), state=(_, _, _, _, _, int(size), _, int(flags), *_)) if (
            not flags & 1
        ):
            return size if size >= 0 else int(code[1:]) if re.fullmatch(r".\d{1,9}", code) else None
    return None


def refuse_side_file(args: tuple[Any, ...], state: Any) -> NoReturn:
    """Refuse an array that old joblib kept in a `.npy` file beside the pickle."""
    raise UnsupportedError(
        "a joblib older than 0.10 wrote it, and kept its arrays in other files. Load it in its own "
        "environment and save it with pickle."
    )
