"""The values of a pickled pandas Index or Series, which is how names and labels are often kept."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treedump.parsers.pickles.arrays import MalformedError
from treedump.parsers.record import Record
from treedump.schema.labels import decoded

_ARROW_OFFSETS = {"string": "<i4", "large_string": "<i8"}
_MAX_RANGE = 2**12  # A longer range numbers rows, not columns.


def index_values(kind: Any = None, fields: Any = None, *_: Any) -> Any:
    match fields:
        case {"data": data} if (values := _values(data)) is not None:
            return values
        case {"start": int(start), "stop": int(stop), "step": int(step)} if step:
            if not (steps := range(start, stop, step))[_MAX_RANGE:]:
                return list(steps)
    return NotImplemented


def series_values(args: tuple[Any, ...], state: Any) -> NDArray[Any] | None:
    match state:
        case {"_mgr": Record(state=(_, [values], *_))} | {"_data": Record(state=(_, [values], *_))}:
            return _values(values)
    return None


def _values(data: Any) -> NDArray[Any] | None:
    """From an array, or from either of the ways in which pandas keeps text."""
    match data:
        case np.ndarray():
            return data
        case Record(name="StringArray", state=tuple(parts)):
            return next((part for part in parts[:2] if isinstance(part, np.ndarray)), None)
        case Record(state={"_pa_array": Record(args=(layout,))} | {"_data": Record(args=(layout,))}):
            return _arrow_text(layout)
    return None


def _arrow_text(layout: Any) -> NDArray[Any] | None:
    match layout:
        case (
            Record(args=(str(kind),)),
            int(length),
            int(0),
            int(first),
            [_, Record(args=(bytes() | bytearray() as ends,)), Record(args=(bytes() | bytearray() as text,))],
            *_,
        ) if kind in _ARROW_OFFSETS and length >= 0:
            dtype = np.dtype(_ARROW_OFFSETS[kind])
            offsets = np.frombuffer(ends, dtype, len(ends) // dtype.itemsize)[first : first + length + 1]
            if len(offsets) != length + 1 or (np.diff(offsets) < 0).any() or offsets.min() < 0:
                raise MalformedError("the offsets of an array of text are out of order")
            labels = [decoded(bytes(text[start:end]), "a label") for start, end in pairwise(offsets.tolist())]
            return np.array(labels, dtype=object)
    return None
