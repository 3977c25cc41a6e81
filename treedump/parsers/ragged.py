"""Read a list of numbers for each tree, for all trees at once, and name the tree in any error.

Lists of unequal lengths are held joined, as a `Ragged`. `schema.arrays` has the arithmetic for those.
"""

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

BYTES_PER_CODE = 40
"""The memory that one member of a category set takes while the sets are being built."""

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
        """Join Python lists of numbers."""
        flat: list[float] = reduce(operator.iconcat, lists, [])
        return Ragged(pack(flat, kind), lengths(lists))

    @staticmethod
    def join(parts: Sequence["Ragged"]) -> "Ragged":
        """Join several of these, one after another."""
        return Ragged(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def expect(self, sizes: Ints, name: str) -> NDArray[Any]:
        """Return the values, or refuse the file if the lists of the field `name` have other sizes."""
        if len(self.sizes) != len(sizes):
            raise damaged_file(f"'{name}' covers {len(self.sizes):,} trees, but the model has {len(sizes):,}")
        refuse_trees(
            self.sizes != sizes,
            lambda tree: f"'{name}' has {self.sizes[tree]:,} entries where {sizes[tree]:,} are needed",
        )
        return self.values


def refuse_trees(faulty: NDArray[np.bool_], fault: Callable[[int], str], trees: Ints | None = None) -> None:
    """Refuse the file if any item is `faulty`, with the tree and the `fault` of the first.

    The items are trees, unless `trees` gives the tree of each item.
    """
    if faulty.any():
        item = int(faulty.argmax())
        tree = item if trees is None else trees[item]
        raise damaged_file(f"tree {tree}: {fault(item)}")


def pack(numbers: Sequence[float], kind: NumberType) -> NDArray[Any]:
    """Make a read-only array, in a third of the time of `np.array`. Integers must fit in 32 bits."""
    return np.frombuffer(struct.Struct(f"{len(numbers)}{TYPE_CODES[kind]}").pack(*numbers), TYPE_CODES[kind])


def lengths(items: Sequence[Sized]) -> Ints:
    """Return the length of each item."""
    return np.fromiter(map(len, items), np.int64, len(items))


def batches(texts: Sequence[Sized]) -> Iterator[slice]:
    """Cut a list of texts into slices of about `BATCH_BYTES` each."""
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
                    f"tree {tree}: '{name}' holds something that is not a number of the right type "
                    f"({str(error)[:100]})"
                ) from None
        raise


def code_lists(lists: Sequence[Sequence[int]]) -> Ragged:
    """Join lists of category codes, refusing any code that does not fit in 32 bits."""
    try:
        return Ragged.of(lists, int)
    except struct.error:
        raise damaged_file(_CODE_OUT_OF_RANGE) from None


def category_sets(codes: Ragged) -> CategorySets:
    """Make a category set of each list of codes, refusing negative ones."""
    if (codes.values < 0).any() or (codes.values >= 2**32).any():
        raise damaged_file(_CODE_OUT_OF_RANGE)
    return CategorySets.gathered(owners_of(offsets_of(codes.sizes)), codes.values, len(codes.sizes))


def counting(sizes: Ints) -> Ints:
    """Number the items of each list from 0, once the sizes from the file have passed the node limit."""
    check_limit("nodes", int(np.sum(sizes, dtype=np.int64)), MAX_NODES)
    return index_within(sizes)


def by_feature(nodes: Ints, feature: Ints) -> list[tuple[int, Ints]]:
    """Group the nodes by the feature that each splits on, as pairs of a feature and its nodes."""
    ordered = nodes[np.argsort(feature[nodes], kind="stable")]
    features, starts = np.unique(feature[ordered], return_index=True)
    return list(zip(features.tolist(), np.split(ordered, starts[1:]), strict=False))
