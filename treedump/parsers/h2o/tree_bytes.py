"""H2O's own trees. Each is a file of nested splits, and all of them are decoded a level at a time.

A split holds its kind, its column, its way for missing values, its test, the length of its left subtree,
and then its two subtrees. A leaf is a float32. A second file has 40 bytes of statistics for each split.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treedump.errors import ModelFileError, damaged_file, unknown_part
from treedump.parsers.h2o.description import Mojo
from treedump.parsers.ragged import lengths, refuse_trees
from treedump.schema import CategorySets, Flags, Floats, Ints, Trees, build_trees
from treedump.schema.arrays import offsets_of, owners_of, spans
from treedump.schema.limits import MAX_DEPTH, check_expansion
from treedump.schema.proportions import ratio
from treedump.schema.thresholds import step

_LEFT_IS_LEAF, _RIGHT_IS_LEAF, _TEST, _LENGTH_BYTES = 0b110000, 0b11000000, 0b1100, 0b11
_NUMBER, _SMALL_SET, _LARGE_SET, _NO_TEST = 0, 8, 12, -1
_ONLY_MISSING_GOES_RIGHT, _MISSING_LEFT, _LAST_MISSING_WAY = 1, (2, 4), 5
_LONE_LEAF = b"\0\xff\xff"
_HEADER_BYTES, _LEAF_BYTES, _LONGEST_READ = 4, 4, 16
_STATISTICS = np.dtype(
    [
        ("id", "<i4"),
        ("unused", "<i4"),
        ("weight", "<f4", 2),
        ("mean", "<f4", 2),
        ("error", "<f4", 2),
        ("children", "<i4", 2),
    ]
)
_BYTES_PER_NODE = 200
_CELLS_AT_ONCE = 2**21


class _Nodes(NamedTuple):
    """In the order of their bytes, which is each tree's preorder."""

    start: Ints
    right_start: Ints
    """Where a split's right subtree starts; -1 at a leaf."""
    test: Ints


def read_trees(mojo: Mojo) -> Trees:
    """A tree for each output in each round. One that H2O left out is a lone leaf of 0."""
    n_rounds, n_outputs = mojo.settings.n_trees, mojo.settings.n_trees_per_class
    if min(n_rounds, n_outputs) < 1:
        raise ModelFileError("the model has no trees.")
    if n_rounds > len(mojo.source.files):
        raise damaged_file(f"it lacks the trees of some of its {n_rounds:,} rounds")
    check_expansion("its trees", 1000 * n_rounds * n_outputs)
    rounds, output = np.divmod(np.arange(n_rounds * n_outputs), n_outputs)
    names = [
        f"trees/t{own:02}_{number:03}" for own, number in zip(output.tolist(), rounds.tolist(), strict=True)
    ]
    is_present = np.array([f"{name}.bin" in mojo.source.files for name in names])
    _check_presence(is_present.reshape(n_rounds, n_outputs))
    files = [
        mojo.source.read(f"{name}.bin") if exists else _LONE_LEAF + bytes(_LEAF_BYTES)
        for name, exists in zip(names, is_present, strict=True)
    ]
    ends, content = offsets_of(lengths(files)), b"".join([*files, bytes(_LONGEST_READ)])
    check_expansion("its nodes", _BYTES_PER_NODE * len(content) // 6)
    nodes = _walk(content, ends, np.array([file.startswith(_LONE_LEAF[1:], 1) for file in files]))
    offsets = nodes.start.searchsorted(ends)
    splits = np.flatnonzero(nodes.right_start >= 0)
    children = np.stack([splits + 1, nodes.start.searchsorted(nodes.right_start[splits])], axis=1)
    tests, is_turned = _tests(content, nodes, mojo.levels)
    statistics = _statistics(mojo, names, offsets, splits, children)
    children[is_turned[splits]] = children[is_turned[splits], ::-1]
    left, right = np.full((2, len(nodes.start)), -1)
    left[splits], right[splits] = children.T - offsets[owners_of(offsets)[splits]]
    return build_trees(
        precision="float64",
        sizes=np.diff(offsets),
        left=left,
        right=right,
        value=np.where(left < 0, _at(content, nodes.start, "<f4"), 0),
        output=output,
        round=rounds if mojo.settings.algo == "gbm" else np.zeros_like(rounds),
        **tests,
        **statistics,
    )


def _check_presence(is_present: Flags) -> None:
    """H2O grows no trees for a class that training never saw, but a round always has some."""
    if not is_present.any(axis=1).all():
        raise damaged_file(f"it lacks the trees of round {is_present.any(axis=1).argmin()}")
    if (is_present != is_present[0]).any():
        raise damaged_file(f"its rounds do not all have the same of their {is_present.shape[1]} trees")


def _at(content: bytes, positions: Ints, kind: str) -> NDArray[Any]:
    """The numbers that start at these bytes. Integers come back as int64."""
    dtype = np.dtype(kind)
    every = np.ndarray(len(content) - dtype.itemsize + 1, dtype, content, strides=(1,))
    return every[positions] if dtype.kind == "f" else every[positions].astype(np.int64)


def _walk(content: bytes, ends: Ints, is_lone_leaf: Flags) -> _Nodes:
    """Every subtree must fill its bytes exactly, so there can be no more nodes than the bytes allow."""

    def refuse(faulty: Flags) -> None:
        refuse_trees(
            faulty, lambda _: "its nodes do not fit its bytes", ends[:-1].searchsorted(owned, "right") - 1
        )

    owned, stop, is_leaf = ends[:-1], ends[1:], is_lone_leaf
    start, levels = np.where(is_lone_leaf, owned + len(_LONE_LEAF), owned), list[Ints]()
    while len(start):
        if len(levels) > 2 * MAX_DEPTH:
            raise ModelFileError(f"a tree is deeper than the limit of {MAX_DEPTH:,} levels.")
        refuse(np.where(is_leaf, stop - start != _LEAF_BYTES, stop - start < _HEADER_BYTES + 2 * _LEAF_BYTES))
        levels.append(np.stack(np.broadcast_arrays(start[is_leaf], -1, _NO_TEST)))
        start, stop, owned = start[~is_leaf], stop[~is_leaf], owned[~is_leaf]
        kind, test, after_test = _headers(content, start)
        refuse(after_test > stop)
        has_left_leaf = kind & _LEFT_IS_LEAF != 0
        width = np.where(has_left_leaf, 0, (kind & _LENGTH_BYTES) + 1)
        left_length = _at(content, after_test, "<u4") & ((1 << 8 * width) - 1)
        middle = after_test + width + np.where(has_left_leaf, _LEAF_BYTES, left_length)
        levels.append(np.stack([start, middle, test]))
        start, stop = np.append(after_test + width, middle), np.append(middle, stop)
        is_leaf, owned = np.append(has_left_leaf, kind & _RIGHT_IS_LEAF != 0), np.tile(owned, 2)
    found = np.concatenate(levels, axis=1)
    return _Nodes(*found[:, found[0].argsort(kind="stable")])


def _headers(content: bytes, start: Ints) -> tuple[Ints, Ints, Ints]:
    """Each split's kind, the kind of its test, and where that test ends."""
    kind, missing_way = _at(content, start, "u1"), _at(content, start + 3, "u1")
    test = np.where(missing_way == _ONLY_MISSING_GOES_RIGHT, _NO_TEST, kind & _TEST)
    is_known = (kind & _TEST != 4) & (missing_way >= 1) & (missing_way <= _LAST_MISSING_WAY)
    is_known &= np.isin(kind & (_LEFT_IS_LEAF | _LENGTH_BYTES), (0, 1, 2, 3, _LEFT_IS_LEAF))
    if not (is_known & np.isin(kind & _RIGHT_IS_LEAF, (0, _RIGHT_IS_LEAF))).all():
        raise unknown_part("a split is of an unknown kind")
    large_set_bytes = 6 + (_at(content, start + _HEADER_BYTES + 2, "<u4") + 7) // 8
    test_bytes = np.select([test == _NO_TEST, test == _LARGE_SET], [0, large_set_bytes], 4)
    return kind, test, start + _HEADER_BYTES + test_bytes


def _tests(
    content: bytes, nodes: _Nodes, levels: Mapping[int, Sequence[str]]
) -> tuple[dict[str, Any], Flags]:
    """Arguments of `build_trees`, and the splits whose children change places so as to list fewer levels."""
    feature, is_split = _at(content, nodes.start + 1, "<u2"), nodes.right_start >= 0
    missing_left = np.isin(_at(content, nodes.start + 3, "u1"), _MISSING_LEFT)
    bound = _at(content, nodes.start + _HEADER_BYTES, "<f4")
    threshold = np.where(nodes.test == _NUMBER, step(bound, "float64", -np.inf), np.inf)
    on_factor = is_split & np.isin(feature, list(levels))
    if (~on_factor & (nodes.test > _NUMBER)).any():
        raise damaged_file("a split tests the levels of a column that has none")
    category_set, is_turned = np.full(len(feature), -1), np.zeros(len(feature), dtype=bool)
    sizes, codes, n_sets, n_codes = [], [], 0, 0
    factor_splits = np.flatnonzero(on_factor)
    for factor in np.unique(feature[factor_splits]).tolist():
        own, n_levels = factor_splits[feature[factor_splits] == factor], len(levels[factor])
        check_expansion("its category sets", len(own) * n_levels // 8)
        for part in np.array_split(own, min(len(own), len(own) * n_levels // _CELLS_AT_ONCE + 1)):
            goes_left = _goes_left(content, nodes, part, n_levels, threshold[part], missing_left[part])
            is_turned[part] = (2 * goes_left.sum(axis=1) > n_levels) & (nodes.test[part] != _NUMBER)
            goes_left ^= is_turned[part, None]
            category_set[part], n_sets = np.arange(n_sets, n_sets + len(part)), n_sets + len(part)
            sizes.append(goes_left.sum(axis=1))
            codes.append(goes_left.nonzero()[1].astype(np.float64))
            check_expansion("its category sets", 32 * (n_codes := n_codes + len(codes[-1])))
    arguments = {
        "feature": feature,
        "threshold": threshold,
        "missing_left": missing_left ^ is_turned,
        "category_set": category_set,
        "sets": CategorySets(offsets_of(np.concatenate(sizes)), np.concatenate(codes)) if sizes else None,
    }
    return arguments, is_turned


def _goes_left(
    content: bytes, nodes: _Nodes, splits: Ints, n_levels: int, threshold: Floats, missing_left: Flags
) -> Flags:
    """Shape (splits, levels). A level in a set goes right, and one outside its range as missing values do."""
    test, body = nodes.test[splits], nodes.start[splits] + _HEADER_BYTES
    is_set, is_large = test > _NUMBER, test == _LARGE_SET
    goes_left = np.where(is_set[:, None], missing_left[:, None], np.arange(n_levels) <= threshold[:, None])
    first = np.where(is_large, _at(content, body, "<u2"), 0)
    n_bits = np.where(is_large, _at(content, body + 2, "<u4"), 32)
    n_bits = np.where(is_set, n_bits.clip(max=n_levels - first).clip(min=0), 0)
    n_bytes = (n_bits + 7) // 8
    octets = np.frombuffer(content, np.uint8)[spans(np.where(is_large, body + 6, body), n_bytes)]
    bits = np.unpackbits(octets, bitorder="little")[spans(8 * offsets_of(n_bytes)[:-1], n_bits)]
    goes_left.ravel()[spans(np.arange(len(splits)) * n_levels + first, n_bits)] = bits == 0
    return goes_left


def _statistics(mojo: Mojo, names: list[str], offsets: Ints, splits: Ints, children: Ints) -> dict[str, Any]:
    """Covers, gains and H2O's numbers for the nodes. None, if a tree that splits has no record of them."""
    n_splits = np.diff(offsets) // 2
    wanted = [f"{name}_aux.bin" for name, count in zip(names, n_splits.tolist(), strict=True) if count]
    if not all(name in mojo.source.files for name in wanted):
        return {}
    files = list(map(mojo.source.read, wanted))
    is_misfit = lengths(files) != n_splits[n_splits > 0] * _STATISTICS.itemsize
    refuse_trees(is_misfit, lambda _: "its statistics are not those of its splits", np.flatnonzero(n_splits))
    records = np.frombuffer(b"".join(files), _STATISTICS)
    weight, mean = records["weight"].astype(np.float64), records["mean"].astype(np.float64)
    cover, gain, file_id = np.zeros(offsets[-1]), np.zeros(offsets[-1]), np.zeros(offsets[-1], np.int32)
    # With sampled rows, a root's record counts all rows and the others only the sample.
    cover[splits] = weight.sum(axis=1)
    cover[children], file_id[children] = weight, records["children"]
    lone_leaves = offsets[:-1][n_splits == 0]
    cover[lone_leaves] = cover[offsets[:-1]].max()
    gain[splits] = ratio(weight.prod(axis=1), weight.sum(axis=1)) * (mean[:, 0] - mean[:, 1]) ** 2
    return {"cover": cover if cover.any() else None, "gain": gain, "file_id": file_id}
