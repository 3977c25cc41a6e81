"""The values of a pickled pandas Index or Series, which is how names and labels are often kept."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treedump.parsers.record import Record

_ARROW_OFFSETS = {"string": "<i4", "large_string": "<i8"}
_MAX_RANGE = 2**12  # A longer range numbers rows, not columns.


def index_values(kind: Any, fields: Any) -> Any:
    if type(fields) is not dict:
        return NotImplemented
    if "data" in fields:
        values = _values(fields["data"])
        return NotImplemented if values is None else values
    if (
        "stop" in fields
        and len(steps := range(fields["start"], fields["stop"], fields["step"])) <= _MAX_RANGE
    ):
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
            0,
            int(first),
            [_, Record() as ends, Record() as text],
            *_,
        ):
            if kind in _ARROW_OFFSETS:
                offsets = np.frombuffer(ends.args[0], _ARROW_OFFSETS[kind])[first : first + length + 1]
                if len(offsets) != length + 1 or (np.diff(offsets) < 0).any() or offsets.min() < 0:
                    raise ValueError("the offsets of an array of text are out of order")
                labels = [str(text.args[0][start:end], "utf-8") for start, end in pairwise(offsets.tolist())]
                return np.array(labels, dtype=object)
    return None
