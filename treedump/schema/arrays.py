"""Names for the schema's array types, and helpers for lists of uneven length that are stored end to end."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]


def offsets_of(sizes: ArrayLike) -> Ints:
    """Where each list starts when lists of these sizes are joined, and then the total."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def owners_of(offsets: Ints) -> Ints:
    """For each item of joined lists, the list that it belongs to."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def index_within(sizes: Ints) -> Ints:
    """For each item of joined lists of these sizes, its position in its own list."""
    offsets = offsets_of(sizes)
    return np.arange(offsets[-1], dtype=np.int32) - np.repeat(offsets[:-1].astype(np.int32), sizes)


def index_among(flags: Flags) -> Ints:
    """Number the flagged items from 0; the others get -1."""
    return np.where(flags, np.cumsum(flags, dtype=np.int32) - 1, -1)


def spans(starts: Ints, sizes: Ints) -> Ints:
    """The ranges `start .. start + size`, joined."""
    offsets = offsets_of(sizes)
    return np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])


def stable_order(keys: Ints) -> Ints:
    """The positions that sort the keys, with equal keys in their own order."""
    # NumPy sorts 16-bit keys by radix, in linear time.
    are_small = keys.min(initial=0) >= -(2**15) and keys.max(initial=0) < 2**15
    return np.argsort(keys.astype(np.int16) if are_small else keys, kind="stable")
