"""Get the values out of a pickled pandas Index, Series or DataFrame, without importing pandas.

Feature names and the tables of category encoders are often kept in these.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treedump.parsers.pickles.arrays import MalformedError
from treedump.parsers.record import Record
from treedump.schema.labels import decoded

_ARROW_OFFSETS = {"string": "<i4", "large_string": "<i8"}
_MAX_RANGE = 2**12  # A longer range numbers rows, not columns.


class Series(np.ndarray[Any, Any]):
    """The values of a Series, which most readers take for a plain array."""

    labels: list[Any] | None = None
    """Its index, if that can be read."""


def index_values(kind: Any = None, fields: Any = None, *_: Any) -> Any:
    """Return the labels of an Index, from the arguments of `_new_Index`; else NotImplemented."""
    match fields:
        case {"data": data} if (values := _values(data)) is not None:
            return values
        case {"start": int(start), "stop": int(stop), "step": int(step)} if step:
            if not (steps := range(start, stop, step))[_MAX_RANGE:]:
                return list(steps)
    return NotImplemented


def series_values(args: tuple[Any, ...], state: Any) -> Series | None:
    """Return the values and index of a Series, from its state; None if its layout is unknown."""
    match state:
        case {"_mgr": Record(state=([index], [data], *_))} | {"_data": Record(state=([index], [data], *_))}:
            if (values := _values(data)) is not None:
                series = values.view(Series)
                series.labels = _axis(index, len(values)) if values.ndim == 1 else None
                return series
    return None


def frame_content(frame: object) -> tuple[list[Any], list[Any], list[NDArray[np.float64]]] | None:
    """Return the index, column names and columns of a DataFrame of numbers; None for anything else."""
    manager = frame.get("_mgr", frame.get("_data")) if isinstance(frame, Record) else None
    match manager:
        case Record(args=(tuple(stored), [names, index])):
            blocks = [block.args[:2] for block in stored if isinstance(block, Record)]
        case Record(state=([names, index], _, _, {"0.14.1": {"blocks": list(stored)}})):
            blocks = [(one.get("values"), one.get("mgr_locs")) for one in stored if isinstance(one, dict)]
        case _:
            return None
    columns: dict[int, NDArray[np.float64]] = {}
    count = sum(
        len(np.atleast_2d(values)) for block in blocks if (values := _block_values(block)) is not None
    )
    for block in blocks:
        if (values := _block_values(block)) is None:
            return None
        places = range(count)[block[1]] if _is_plain_slice(block[1]) else np.ravel(block[1]).tolist()
        columns |= zip(places, np.atleast_2d(values), strict=False)
    lengths = {len(column) for column in columns.values()}
    if len(lengths) != 1 or columns.keys() != set(range(count)):
        return None
    labels, names = _axis(index, lengths.pop()), _axis(names, count)
    return None if labels is None or names is None else (labels, names, [columns[at] for at in range(count)])


def _block_values(block: tuple[Any, ...]) -> NDArray[np.float64] | None:
    """A block is its values and their places. It has one row for each of the frame's columns."""
    if len(block) != 2 or (values := _values(block[0])) is None or values.ndim not in (1, 2):
        return None
    has_places = _is_plain_slice(block[1]) or (
        isinstance(block[1], np.ndarray) and block[1].dtype.kind == "i"
    )
    return values.astype(np.float64, copy=False) if has_places and values.dtype.kind in "biuf" else None


def _is_plain_slice(value: object) -> bool:
    ends = (value.start, value.stop, value.step) if isinstance(value, slice) else ("",)
    return all(isinstance(end, int | None) for end in ends) and ends[-1] != 0


def _axis(index: Any, length: int) -> list[Any] | None:
    """The labels of an index that should have this length. A long range has stayed a record."""
    match index:
        case Record(args=(_, {"start": int(start), "step": int(step)})) if step:
            return list(range(start, start + step * length, step))
        case list() | np.ndarray(ndim=1) if len(index) == length:
            return index if isinstance(index, list) else list(index.tolist())
    return None


def _values(data: Any) -> NDArray[Any] | None:
    """The values of a NumPy array or of one of pandas' own: text, categories or nullable numbers."""
    match data:
        case np.ndarray():
            return data
        case Record(name="Categorical", state=(dtype, codes, *_) | {"_dtype": dtype, "_ndarray": codes}):
            return _categorical(dtype, codes)
        case Record(name="Categorical", state={"_dtype": dtype, "_codes": codes}):
            return _categorical(dtype, codes)
        case Record(state={"_data": np.ndarray() as values, "_mask": np.ndarray() as mask}):
            fits = values.dtype.kind in "biuf" and mask.dtype == bool and mask.shape == values.shape
            return (np.where(mask, np.nan, values) if mask.any() else values) if fits else None
        case Record(name="StringArray", state=tuple(parts)):
            return next((part for part in parts[:2] if isinstance(part, np.ndarray)), None)
        case Record(state={"_pa_array": Record(args=(layout,))} | {"_data": Record(args=(layout,))}):
            return _arrow_text(layout)
    return None


def _categorical(dtype: Any, codes: Any) -> NDArray[Any] | None:
    categories = dtype.get("categories") if isinstance(dtype, Record) else None
    if not isinstance(categories, list | np.ndarray) or not isinstance(codes, np.ndarray):
        return None
    if getattr(categories, "ndim", 1) != 1 or codes.dtype.kind != "i":
        return None
    labels = categories if isinstance(categories, list) else categories.tolist()
    if ((codes < -1) | (codes >= len(labels))).any():
        raise MalformedError("a code of a categorical array has no category")
    return np.asarray(np.fromiter([*labels, np.nan], dtype=object)[codes])


def _arrow_text(layout: Any) -> NDArray[Any] | None:
    match layout:
        case (
            Record(args=(str(kind),)),
            int(length),
            int(n_nulls),
            int(first),
            [
                valid,
                Record(args=(bytes() | bytearray() as ends,)),
                Record(args=(bytes() | bytearray() as text,)),
            ],
            *_,
        ) if kind in _ARROW_OFFSETS and length >= 0:
            dtype = np.dtype(_ARROW_OFFSETS[kind])
            offsets = np.frombuffer(ends, dtype, len(ends) // dtype.itemsize)[first : first + length + 1]
            if len(offsets) != length + 1 or (np.diff(offsets) < 0).any() or offsets.min() < 0:
                raise MalformedError("the offsets of an array of text are out of order")
            labels = [decoded(bytes(text[start:end]), "a label") for start, end in pairwise(offsets.tolist())]
            return _with_nulls(labels, valid, first) if n_nulls else np.array(labels, dtype=object)
    return None


def _with_nulls(labels: list[str], valid: Any, first: int) -> NDArray[Any] | None:
    """Arrow has a bit for each value, which is 0 for a null."""
    match valid:
        case Record(args=(bytes() | bytearray() as bits,)):
            is_valid = np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little")[first:][: len(labels)]
            if len(is_valid) == len(labels):
                return np.where(is_valid, np.array(labels, dtype=object), np.nan)
    return None
