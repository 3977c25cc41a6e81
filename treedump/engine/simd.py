"""The operations with which a kernel works on many numbers at once.

Each is given here in NumPy, which says what it means and serves uncompiled kernels. Its compiled form, of the
same name, is in `intrinsics.py`. These few operations are all that is written twice.

**Loops over rows.** The body of `for lane in each(count)` is written for one number. Compiled, that is a
plain loop. Uncompiled, the body runs once, with `lane` an array of all the positions. So it must not branch
on a lane's values (use `select` and `everywhere`), and no two lanes may write to the same place.

**Vectors.** `load` and `spread` give `WIDTH` numbers that live in registers. Floats can be added, subtracted
and multiplied, also with a plain float; 64-bit words have `&`, `|`, `^`, `<<` and `>>`.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from treedump.engine.compiled import primitive

WIDTH = 8
MASK_BITS = 64
BLOCK_LANES = 64
"""In compiled code, the last axis of an array for `load_lanes` must be this long. A constant is quicker."""
MOST_IN_REGISTERS = 64
"""The largest table of floats that `look_up` holds in registers."""
COMPARED = 16
"""The integers that `below` compares at once."""


def aligned(size: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Scratch space that starts on a cache line, so that no vector lies across two."""
    padded = np.empty(size + 64, dtype=dtype)
    return padded[-padded.ctypes.data % 64 // padded.itemsize :][:size]


@primitive
def each(*bounds: int) -> Iterable[Any]:
    """`range`, for a loop whose turns do not depend on each other."""
    positions = np.arange(*bounds, dtype=np.intp)
    return [positions] if len(positions) else []


@primitive
def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    """`if_true if condition else if_false`, with both worked out beforehand."""
    return np.where(condition, if_true, if_false)


@primitive
def everywhere(condition: Any) -> bool:
    """Whether a condition holds in all the lanes at hand, as it must for them to take a branch together."""
    return bool(np.all(condition))


@primitive
def append_if(condition: Any, item: Any, items: NDArray[Any], count: int) -> int:
    """Put `item` after the first `count` of `items` if the condition holds, and give the new count."""
    kept = item[condition]
    items[count : count + len(kept)] = kept
    return count + len(kept)


@primitive
def load(array: NDArray[Any], start: int) -> NDArray[Any]:
    """A vector from a flat array. Compiled, it checks no bounds."""
    return array[start : start + WIDTH].copy()


@primitive
def store(array: NDArray[Any], start: int, vector: NDArray[Any]) -> None:
    """Write a vector into a flat array."""
    array[start : start + WIDTH] = vector


@primitive
def spread(number: Any) -> NDArray[Any]:
    """One number in every lane."""
    return np.full(WIDTH, number)


@primitive
def lane_vectors(count: int) -> Iterable[Any]:
    """The vectors that cover the first `count` lanes of a block, to give to `load_lanes` and `store_lanes`.

    Compiled, each has `WIDTH` lanes. Uncompiled there is only one, which has all the lanes.
    """
    return [slice(count + -count % WIDTH)]


@primitive
def load_lanes(array: NDArray[Any], at: tuple[Any, ...]) -> NDArray[Any]:
    """A vector from an array whose last axis is the lanes. `at` ends with one of `lane_vectors`."""
    return np.array(array[at])


@primitive
def store_lanes(array: NDArray[Any], at: tuple[Any, ...], vector: Any) -> None:
    """Write a vector, or one number in all its lanes, where `load_lanes` would read it."""
    array[at] = vector


@primitive
def zero_lanes() -> Any:
    """What a sum of `load_lanes` starts from."""
    return 0.0


@primitive
def above(vector: NDArray[Any], cut: int) -> int:
    """A byte with a bit for each lane whose signed integer is above the cut."""
    return int(np.packbits(vector > cut, bitorder="little")[0])


@primitive
def same_bits(number: Any, like: NDArray[Any]) -> Any:
    """A number's bits, read as the type of the array `like`, whose items are as wide."""
    return number.view(like.dtype)


@primitive
def below(items: NDArray[Any], start: int, limit: int) -> int:
    """A bit for each of the signed integers `items[start : start + COMPARED]` that is below the limit."""
    return int(np.packbits(items[start : start + COMPARED] < limit, bitorder="little").view(np.uint16)[0])


@primitive
def look_up(table: NDArray[Any], size: int, positions: NDArray[Any], start: int) -> NDArray[Any]:
    """A vector of the floats at 16-bit positions, which are below the constant `size` unless that is 0.

    With AVX-512, a table of a known size (16, 32 or 64) is held in registers, so all of it must be readable.
    """
    return np.asarray(table[positions[start : start + WIDTH]])


@primitive
def add_where(sums: NDArray[Any], bits: int, number: float) -> NDArray[Any]:
    """The sums, with a number added to each lane whose bit is set."""
    return np.where(bits >> np.arange(WIDTH) & 1, sums + number, sums)


@primitive
def disjoint(words: NDArray[Any], start: int, word: int) -> int:
    """A bit for each of `words[start : start + MASK_BITS]` that shares no bit with the word."""
    return int(np.packbits(words[start : start + MASK_BITS] & word == 0, bitorder="little").view(np.int64)[0])


@primitive
def count_bits(bits: int) -> int:
    """How many of 64 bits are set."""
    return (int(bits) % 2**64).bit_count()


@primitive
def lowest_bit(bits: int) -> int:
    """The position of the lowest set bit, of which there must be one."""
    return (int(bits) & -int(bits)).bit_length() - 1


@primitive
def prefetch(array: NDArray[Any], start: int) -> None:
    """Start to bring `array[start]` into the cache, without waiting for it. It may lie past the end."""
