"""Join the node tables of many trees, and read their bit sets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treedump.errors import ModelFileError, damaged_file, unknown_part
from treedump.parsers.record import Record, checked_list
from treedump.schema import CategorySets, Flags, Ints
from treedump.schema.arrays import offsets_of

_MAX_REUSE = 4
_MIN_NODE_BYTES = 40  # That of a 32-bit build. Narrower fields would swell as they are read.


def trees_by_round(booster: Record, attribute: str) -> tuple[list[Record], int]:
    """Return a booster's table of rounds by outputs as a flat list of trees, and the number of outputs."""
    rounds = [
        checked_list(one, Record, booster.naming(attribute)) for one in booster.sequence(attribute, object)
    ]
    if len({len(one) for one in rounds}) > 1:
        raise damaged_file("its trees are not a table of rounds by outputs")
    if not rounds or not rounds[0]:
        raise ModelFileError("the model has no trees.")
    return [tree for one in rounds for tree in one], len(rounds[0])


def join_nodes(tables: Sequence[Any], known_fields: frozenset[str]) -> tuple[Record, Ints]:
    """Return a record with an array for each field of all the trees' nodes, and each tree's size."""
    if not len(tables):
        raise ModelFileError("the model has no trees.")
    for tree, table in enumerate(tables):
        if not isinstance(table, np.ndarray) or table.ndim != 1 or not table.dtype.names:
            raise damaged_file(f"tree {tree} has no table of nodes")
    check_reuse(tables)
    layout = tables[0].dtype
    if unknown := sorted(set(layout.names) - known_fields):
        raise unknown_part(f"its nodes have an unknown field, {unknown[0]!r}")
    if layout.itemsize < _MIN_NODE_BYTES or any(
        table.dtype is not layout and table.dtype != layout for table in tables
    ):
        raise damaged_file("its trees' node tables have an invalid layout, or differ in layout")
    # As bytes, because NumPy works out a common layout anew for each table.
    joined = np.concatenate([np.ascontiguousarray(table).view(np.uint8) for table in tables]).view(layout)
    fields = {name: joined[name] for name in layout.names}
    return Record("sklearn", "table of nodes", state=fields), np.array([len(table) for table in tables])


def check_reuse(arrays: Sequence[NDArray[Any]]) -> None:
    """Refuse a file that repeats the same arrays, as a pickle can a million times at two bytes a time."""
    distinct = {id(array): array.nbytes for array in arrays}
    if sum(array.nbytes for array in arrays) > _MAX_REUSE * sum(distinct.values()) + 2**22:
        raise ModelFileError("it uses the same trees over and over, as no trained model does.")


def bits_of(words: NDArray[Any]) -> Flags:
    """Unpack bit sets of eight 32-bit words each into flags of shape (sets, 256)."""
    octets = np.ascontiguousarray(words, dtype="<u4").view(np.uint8).reshape(len(words), 32)
    return np.unpackbits(octets, axis=1, bitorder="little").view(np.bool_)


def set_arguments(n_nodes: int, blocks: Sequence[tuple[Ints, Flags]]) -> dict[str, Any]:
    """Return the arguments of `build_trees` for categorical splits.

    Each block is some nodes, and flags of shape (nodes, codes) that say which codes go left at each.
    """
    if not blocks:
        return {}
    splits = np.concatenate([nodes for nodes, _ in blocks])
    category_set = np.full(n_nodes, -1, dtype=np.int32)
    category_set[splits] = np.arange(len(splits))
    sizes = np.concatenate([goes_left.sum(axis=1) for _, goes_left in blocks])
    codes = np.concatenate([np.nonzero(goes_left)[1] for _, goes_left in blocks], dtype=float)
    return {"category_set": category_set, "sets": CategorySets(offsets_of(sizes), codes)}
