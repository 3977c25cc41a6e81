"""Read a list of numbers for each tree, in bulk. `schema.arrays` has the arithmetic of joined lists."""

import operator
import struct
from collections.abc import Callable, Iterator, Sequence, Sized
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from treedump.errors import damaged_file
from treedump.schema import CategorySets, Ints
from treedump.schema.arrays import index_within, offsets_of, owners_of
from treedump.schema.limits import MAX_NODES, check_limit

BATCH_BYTES = 2**18
"""Text is decoded this much at a time, since Python's numbers take many times its memory."""

NumberType: TypeAlias = type[int] | type[float] | type[bool]
TYPE_CODES: dict[NumberType, str] = {int: "i", float: "d", bool: "?"}
# Lax decoders take "inf" for a float, and 0 or 1 for a flag.
_DECODERS: dict[NumberType, msgspec.json.Decoder[Any]] = {
    int: msgspec.json.Decoder(list[list[int]], strict=False),
    float: msgspec.json.Decoder(list[list[float]], strict=False),
    bool: msgspec.json.Decoder(list[list[bool]], strict=False),
}
_CODE_OUT_OF_RANGE = "a category set holds a code that is out of range"
_NOT_NUMBERS = (ValueError, struct.error, msgspec.DecodeError)


class Ragged(NamedTuple):
    """Joined lists, and the length of each."""

    values: NDArray[Any]
    sizes: Ints

    @staticmethod
    def of(lists: Sequence[Sequence[float]], kind: NumberType) -> "Ragged":
        flat: list[float] = reduce(operator.iconcat, lists, [])
        return Ragged(pack(flat, kind), lengths(lists))

    @staticmethod
    def join(parts: Sequence["Ragged"]) -> "Ragged":
        return Ragged(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def expect(self, sizes: Ints, name: str) -> NDArray[Any]:
        """The values, provided that each tree has this many."""
        if len(self.sizes) != len(sizes):
            raise damaged_file(f"'{name}' is of {len(self.sizes):,} trees, and there are {len(sizes):,}")
        refuse_trees(
            self.sizes != sizes,
            lambda tree: f"'{name}' has {self.sizes[tree]:,} entries where {sizes[tree]:,} are needed",
        )
        return self.values


def refuse_trees(faulty: NDArray[np.bool_], fault: Callable[[int], str], trees: Ints | None = None) -> None:
    """Report the first faulty item. Items are trees, unless `trees` gives the tree of each."""
    if faulty.any():
        item = int(faulty.argmax())
        tree = item if trees is None else trees[item]
        raise damaged_file(f"tree {tree}: {fault(item)}")


def pack(numbers: Sequence[float], kind: NumberType) -> NDArray[Any]:
    """Like `np.array`, in a third of the time, and read-only. Integers must fit in 32 bits."""
    return np.frombuffer(struct.Struct(f"{len(numbers)}{TYPE_CODES[kind]}").pack(*numbers), TYPE_CODES[kind])


def lengths(items: Sequence[Sized]) -> Ints:
    return np.fromiter(map(len, items), np.int64, len(items))


def batches(texts: Sequence[Sized]) -> Iterator[slice]:
    """Runs of texts that come to about `BATCH_BYTES`."""
    batch = offsets_of(lengths(texts))[:-1] // BATCH_BYTES
    starts = np.flatnonzero(np.diff(batch)) + 1
    return (slice(start, stop) for start, stop in pairwise([0, *starts.tolist(), len(texts)]))


def read_json_lists(texts: Sequence[msgspec.Raw], kind: NumberType, name: str) -> Ragged:
    """Read a JSON array for each tree."""

    def read(some: Sequence[msgspec.Raw]) -> Ragged:
        return Ragged.of(_DECODERS[kind].decode(b"[%b]" % b",".join(some)), kind)

    return Ragged.join([_naming_tree(read, texts[run], run.start, name) for run in batches(texts)])


def read_spaced_lists(texts: Sequence[bytes], kind: NumberType, name: str, first_tree: int) -> Ragged:
    """Read a line of numbers, with spaces between them, for each tree of a batch."""

    def read(some: Sequence[bytes]) -> Ragged:
        try:
            lists = _DECODERS[kind].decode(b"[[%b]]" % b"],[".join(some).replace(b" ", b","))
        except msgspec.DecodeError:
            lists = []
        if len(lists) != len(some):  # What JSON cannot spell, such as "inf" or a run of spaces.
            lists = [list(map(kind, text.split())) for text in some]
        return Ragged.of(lists, kind)

    return _naming_tree(read, texts, first_tree, name)


def _naming_tree(read: Callable[[Any], Ragged], texts: Sequence[Any], first_tree: int, name: str) -> Ragged:
    """Read all the texts at once; if that fails, find the one that is to blame."""
    try:
        return read(texts)
    except _NOT_NUMBERS:
        for tree, text in enumerate(texts, first_tree):
            try:
                read([text])
            except _NOT_NUMBERS as error:
                raise damaged_file(
                    f"tree {tree}: '{name}' holds something that is not a number of its kind "
                    f"({str(error)[:100]})"
                ) from None
        raise


def code_lists(lists: Sequence[Sequence[int]]) -> Ragged:
    try:
        return Ragged.of(lists, int)
    except struct.error:
        raise damaged_file(_CODE_OUT_OF_RANGE) from None


def category_sets(codes: Ragged) -> CategorySets:
    """A set from each list of 32-bit codes."""
    if (codes.values < 0).any() or (codes.values >= 2**32).any():
        raise damaged_file(_CODE_OUT_OF_RANGE)
    return CategorySets.gathered(owners_of(offsets_of(codes.sizes)), codes.values, len(codes.sizes))


def counting(sizes: Ints) -> Ints:
    """`index_within`, for sizes that a file declares."""
    check_limit("nodes", int(np.sum(sizes, dtype=np.int64)), MAX_NODES)
    return index_within(sizes)


def by_feature(nodes: Ints, feature: Ints) -> list[tuple[int, Ints]]:
    """The nodes, grouped by the feature that each splits on."""
    ordered = nodes[np.argsort(feature[nodes], kind="stable")]
    features, starts = np.unique(feature[ordered], return_index=True)
    return list(zip(features.tolist(), np.split(ordered, starts[1:]), strict=False))
