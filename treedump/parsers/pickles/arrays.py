"""NumPy's objects, rebuilt from checked parts. NumPy's own `__setstate__` trusts what it is given."""

import math
import re
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from treedump.errors import UnsupportedError
from treedump.parsers.record import Record

_MAX_EMPTY_SHAPE = 2**16
_MAX_NARROW_ITEMS = 2**22  # Items under 8 bytes swell as they are read, and no model has so many in an array.


def finish_dtype(args: tuple[Any, ...], state: Any) -> np.dtype[Any] | None:
    """None for a type that no tree is made of, such as a date. An array of it stays a record."""
    code, (order, subarray, names, fields, itemsize) = args[0], state[1:6]
    if type(code) is not str or not re.fullmatch(r"[biufOSUV]\d{1,9}", code):
        return None
    if order not in ("<", ">", "|", "="):
        raise ValueError("an array has no byte order")
    if subarray is not None:
        base, shape = subarray
        return np.dtype((base, _checked_shape(shape))) if _is_numeric(base) and not base.shape else None
    if names is not None:
        if not all(type(name) is str and _is_numeric(fields[name][0]) for name in names):
            return None
        formats, offsets = ([fields[name][part] for name in names] for part in (0, 1))
        return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": itemsize})
    if code[0] in "SU":
        code = f"{code[0]}{itemsize // 4 if code[0] == 'U' else itemsize:d}"
    return np.dtype(object if code[0] == "O" else order + code)


def _is_numeric(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.base.kind in "biuf"


def _checked_shape(shape: Any) -> tuple[int, ...]:
    if type(shape) is not tuple or len(shape) > 32:
        raise ValueError("an array has no proper shape")
    for length in shape:
        if type(length) is not int or not 0 <= length < 2**63:
            raise ValueError("an array has no proper shape")
    return shape


def finish_array(args: tuple[Any, ...], state: Any) -> Any:
    shape, dtype, is_fortran, content = state[-4:]
    return from_buffer(content, dtype, shape, "F" if is_fortran is True or is_fortran == 1 else "C")


def from_buffer(content: Any, dtype: Any, shape: Any, order: Any, axes: Any = None) -> Any:
    """An array over `content`, which is bytes, Python 2's `str`, or a list of objects."""
    size = math.prod(_checked_shape(shape))
    is_hollow = not size and math.prod(filter(None, shape)) > _MAX_EMPTY_SHAPE
    if not isinstance(dtype, np.dtype) or not dtype.itemsize or is_hollow:
        return Record("numpy", "ndarray")
    if dtype.itemsize < 8 and size > _MAX_NARROW_ITEMS:
        return Record("numpy", "ndarray")
    if dtype.hasobject:
        flat, order = object_array(content), "C"
    else:
        flat = np.frombuffer(content.encode("latin-1") if type(content) is str else content, dtype)
    if flat.size != size:
        raise ValueError(f"an array of shape {shape} has {flat.size:,} items")
    if dtype.kind == "U" and flat.view(dtype.byteorder + "u4").max(initial=0) > sys.maxunicode:
        raise ValueError("an array of text holds something else")
    if axes is not None:
        return flat.reshape(shape).transpose(axes)
    return flat.reshape(shape, order=order)


def object_array(items: Any) -> NDArray[Any]:
    if type(items) is not list:
        raise ValueError("an array of objects holds raw bytes")
    # NumPy frees arrays within arrays recursively, and a long chain of them would overflow the stack.
    unchained = (
        list(item.flat) if type(item) is np.ndarray and item.dtype == object else item for item in items
    )
    return np.fromiter(unchained, dtype=object, count=len(items))


def scalar(dtype: Any, content: Any = None) -> Any:
    if not isinstance(dtype, np.dtype) or dtype.kind in "OV":
        return NotImplemented
    if not dtype.itemsize:
        return ""
    value = from_buffer(content, dtype, (), "C").item()
    return float(value) if isinstance(value, np.floating) else value


def read_joblib_array(state: Any, take: Callable[[int], memoryview], nested_pickle: Callable[[], Any]) -> Any:
    """joblib writes an array's data into the stream, straight after the object that describes it."""
    dtype, shape = state["dtype"], _checked_shape(state["shape"])
    if holds_objects(dtype):
        return nested_pickle()
    itemsize = dtype.itemsize if isinstance(dtype, np.dtype) else _itemsize_of_unbuilt(dtype)
    if state.get("numpy_array_alignment_bytes") is not None:
        take(take(1)[0])
    return from_buffer(take(math.prod(shape) * itemsize), dtype, shape, state["order"])


def holds_objects(dtype: Any) -> bool:
    if isinstance(dtype, np.dtype):
        return dtype.hasobject
    return not isinstance(dtype, Record) or type(dtype.state) is not tuple or bool(dtype.state[7] & 1)


def _itemsize_of_unbuilt(dtype: Record) -> int:
    """Enough to step over an array of a type that `finish_dtype` left alone."""
    return int(dtype.state[5] if dtype.state[5] >= 0 else dtype.args[0][1:])


def refuse_side_file(args: tuple[Any, ...], state: Any) -> NoReturn:
    raise UnsupportedError("a joblib older than 0.10 wrote it, and kept its arrays in other files.")
