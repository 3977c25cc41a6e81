"""H2O's own trees. Each is a file of nested splits, and all of them are decoded a level at a time.

A split holds its kind, its column, its way for missing values, its test, the length of its left subtree,
and then its two subtrees. A leaf is a float32. A second file has 40 bytes of statistics for each split.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treedump.errors import ModelFileError, damaged_file, unknown_part
from treedump.parsers.boosting import recorded
from treedump.parsers.h2o.description import Mojo
from treedump.parsers.ragged import by_feature, lengths, refuse_trees
from treedump.schema import CategorySets, Flags, Floats, Ints, Trees, build_trees
from treedump.schema.arrays import offsets_of, spans
from treedump.schema.limits import MAX_DEPTH, check_expansion
from treedump.schema.proportions import ratio
from treedump.schema.thresholds import step

_LEFT_IS_LEAF, _RIGHT_IS_LEAF, _TEST, _LENGTH_BYTES = 0b110000, 0b11000000, 0b1100, 0b11
_NUMBER, _SMALL_SET, _LARGE_SET, _NO_TEST = 0, 8, 12, -1
_ONLY_MISSING_GOES_RIGHT, _MISSING_LEFT, _LAST_MISSING_WAY = 1, (2, 4), 5
_LEFT_KINDS = (0, 1, 2, 3, _LEFT_IS_LEAF)
_IS_KNOWN_KIND = np.isin(
    np.arange(256),
    [
        left | test | right
        for left in _LEFT_KINDS
        for test in (_NUMBER, _SMALL_SET, _LARGE_SET)
        for right in (0, _RIGHT_IS_LEAF)
    ],
)
_LENGTH_MASKS = 256 ** np.arange(5) - 1
_LONE_LEAF = b"\0\xff\xff"
_COLUMN_AT, _MISSING_WAY_AT = 1, 3  # Within a split's header, which starts with its kind.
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
_BYTES_PER_TREE, _BYTES_PER_NODE, _BYTES_PER_CODE = 1000, 200, 32
_FEWEST_STORED_BYTES_PER_NODE = 6  # A split on a number and one leaf take 12 bytes.
_CELLS_AT_ONCE = 2**21


class _Splits(NamedTuple):
    """The splits of all trees, in the order of their bytes, which is each tree's preorder."""

    start: Ints
    test: Ints
    tree: Ints
    node: Ints
    """Its place among all nodes. In each tree, the children of split k are the nodes 2k + 1 and 2k + 2."""
    children: Ints
    """Shape (splits, 2)."""
    child_starts: Ints
    """Shape (splits, 2)."""


def read_trees(mojo: Mojo) -> Trees:
    """Return a MOJO's trees, one for each output in each round. One that H2O left out is a leaf of 0."""
    n_rounds, n_outputs = mojo.settings.n_trees, mojo.settings.n_trees_per_class
    if min(n_rounds, n_outputs) < 1:
        raise ModelFileError("the model has no trees.")
    if n_rounds > len(mojo.source.files):
        raise damaged_file(f"it lacks the trees of some of its {n_rounds:,} rounds")
    check_expansion("its trees", _BYTES_PER_TREE * n_rounds * n_outputs)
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
    check_expansion("its nodes", _BYTES_PER_NODE * len(content) // _FEWEST_STORED_BYTES_PER_NODE)
    is_lone_leaf = np.array([file.startswith(_LONE_LEAF[1:], 1) for file in files])
    splits = _walk(content, ends, is_lone_leaf)
    offsets = offsets_of(2 * np.bincount(splits.tree, minlength=len(files)) + 1)
    tests, sets, is_turned = _tests(content, splits, mojo.levels)
    first, second = splits.children.T - offsets[splits.tree]
    tests |= {"left": np.where(is_turned, second, first), "right": np.where(is_turned, first, second)}
    nodes = _statistics(mojo, names, offsets, splits)
    for name, values in tests.items():
        nodes[name] = np.full(offsets[-1], -1, dtype=np.int32 if values.dtype.kind == "i" else values.dtype)
        nodes[name][splits.node] = values
    value = np.zeros(offsets[-1], dtype=np.float32)
    value[splits.children] = _at(content, splits.child_starts, "<f4")
    value[splits.node] = 0
    value[offsets[:-1][is_lone_leaf]] = _at(content, ends[:-1][is_lone_leaf] + len(_LONE_LEAF), "<f4")
    return build_trees(
        precision="float64",
        sizes=np.diff(offsets),
        value=value,
        sets=sets,
        output=output,
        round=rounds if mojo.settings.algo == "gbm" else np.zeros_like(rounds),
        **nodes,
    )


def _check_presence(is_present: Flags) -> None:
    """H2O grows no trees for a class that training never saw, but a round always has some."""
    if not is_present.any(axis=1).all():
        raise damaged_file(f"it lacks the trees of round {is_present.any(axis=1).argmin()}")
    if (is_present != is_present[0]).any():
        raise damaged_file(f"its rounds do not all have the same of their {is_present.shape[1]} trees")


def _at(content: bytes, positions: Ints, kind: str) -> NDArray[Any]:
    """The numbers that start at these bytes."""
    dtype = np.dtype(kind)
    return np.ndarray(len(content) - dtype.itemsize + 1, dtype, content, strides=(1,))[positions]


def _walk(content: bytes, ends: Ints, is_lone_leaf: Flags) -> _Splits:
    """Return the splits of all trees, whose files are joined in `content` and end at `ends`.

    Every subtree must fill its bytes exactly, so there can be no more nodes than the bytes allow.
    """

    def refuse(faulty: Flags) -> None:
        refuse_trees(faulty, lambda _: "its nodes do not fit its bytes", tree)

    tree = np.arange(len(is_lone_leaf), dtype=np.int32)
    refuse(is_lone_leaf & (np.diff(ends) != len(_LONE_LEAF) + _LEAF_BYTES))
    tree, start, stop = tree[~is_lone_leaf], ends[:-1][~is_lone_leaf], ends[1:][~is_lone_leaf]
    # A split's link is twice its parent's place among the splits that were found, plus its side.
    link, n_found, levels = np.full(len(tree), -1), 0, list[tuple[Ints, ...]]()
    while len(start) or not levels:
        if len(levels) > MAX_DEPTH:
            raise ModelFileError(f"tree {tree[0]} is deeper than the limit of {MAX_DEPTH:,} levels.")
        refuse(stop - start < _HEADER_BYTES + 2 * _LEAF_BYTES)
        kind, test, after_test = _headers(content, start)
        refuse(after_test > stop)
        left_is_leaf, right_is_leaf = kind & _LEFT_IS_LEAF != 0, kind & _RIGHT_IS_LEAF != 0
        width = np.where(left_is_leaf, 0, (kind & _LENGTH_BYTES) + 1)
        length = np.where(left_is_leaf, _LEAF_BYTES, _at(content, after_test, "<u4") & _LENGTH_MASKS[width])
        middle = after_test + width + length
        refuse((middle > stop) | (right_is_leaf & (stop - middle != _LEAF_BYTES)))
        child_starts = np.stack([after_test + width, middle], axis=1)
        deeper = np.flatnonzero(~np.stack([left_is_leaf, right_is_leaf], axis=1))
        levels.append((start, test, tree, link, child_starts))
        link, n_found, tree = 2 * n_found + deeper, n_found + len(start), tree[deeper // 2]
        start, stop = child_starts.take(deeper), np.stack([middle, stop], axis=1).take(deeper)
    return _in_preorder(*map(np.concatenate, zip(*levels, strict=True)))


def _in_preorder(start: Ints, test: Ints, tree: Ints, link: Ints, child_starts: Ints) -> _Splits:
    """Return the splits, which `_walk` found level by level, in the order of their bytes."""
    order = start.argsort(kind="stable")
    left_child = np.empty_like(order)
    left_child[order] = 2 * np.arange(len(order)) + tree[order] + 1
    node = np.where(link < 0, left_child - 1, left_child[link // 2] + link % 2)
    children = left_child[order, None] + np.arange(2)
    return _Splits(
        start[order], test[order], tree[order], node[order], children, child_starts.take(order, axis=0)
    )


def _headers(content: bytes, start: Ints) -> tuple[Ints, Ints, Ints]:
    """Each split's kind, the kind of its test, and where that test ends."""
    kind, missing_way = _at(content, start, "u1"), _at(content, start + _MISSING_WAY_AT, "u1")
    if not (_IS_KNOWN_KIND[kind] & (missing_way >= 1) & (missing_way <= _LAST_MISSING_WAY)).all():
        raise unknown_part("a split is of an unknown kind")
    test = (kind & _TEST).astype(np.int8)
    test[missing_way == _ONLY_MISSING_GOES_RIGHT] = _NO_TEST
    end, large = start + np.where(test == _NO_TEST, _HEADER_BYTES, _HEADER_BYTES + 4), test == _LARGE_SET
    end[large] += 2 + (_at(content, start[large] + _HEADER_BYTES + 2, "<u4").astype(np.int64) + 7) // 8
    return kind, test, end


def _tests(
    content: bytes, splits: _Splits, levels: Mapping[int, Sequence[str]]
) -> tuple[dict[str, NDArray[Any]], CategorySets | None, Flags]:
    """Return the splits' fields of `Trees`, their sets, and which swap sides to list fewer levels."""
    feature = _at(content, splits.start + _COLUMN_AT, "<u2").astype(np.int32)
    missing_left = np.isin(_at(content, splits.start + _MISSING_WAY_AT, "u1"), _MISSING_LEFT)
    bound = _at(content, splits.start + _HEADER_BYTES, "<f4")
    threshold = np.where(splits.test == _NUMBER, step(bound, "float64", -np.inf), np.inf)
    on_factor = np.isin(feature, list(levels))
    if (~on_factor & (splits.test > _NUMBER)).any():
        raise damaged_file("a split tests the levels of a column that has none")
    category_set, is_turned = np.full(len(feature), -1), np.zeros(len(feature), dtype=bool)
    sizes, codes, n_sets, n_codes, n_cells = [], [], 0, 0, 0
    for factor, own in by_feature(np.flatnonzero(on_factor), feature):
        n_levels = len(levels[factor])
        check_expansion("its category sets", (n_cells := n_cells + len(own) * n_levels) // 8)
        for part in np.array_split(own, min(len(own), len(own) * n_levels // _CELLS_AT_ONCE + 1)):
            goes_left = _goes_left(content, splits, part, n_levels, threshold[part], missing_left[part])
            n_left = np.count_nonzero(goes_left, axis=1)
            is_turned[part] = turned = 2 * n_left > n_levels
            category_set[part], n_sets = np.arange(n_sets, n_sets + len(part)), n_sets + len(part)
            sizes.append(np.where(turned, n_levels - n_left, n_left))
            codes.append(np.flatnonzero(goes_left ^ turned[:, None]) % max(n_levels, 1))
            check_expansion("its category sets", _BYTES_PER_CODE * (n_codes := n_codes + len(codes[-1])))
    sets = (
        CategorySets(offsets_of(np.concatenate(sizes)), np.concatenate(codes, dtype=float)) if sizes else None
    )
    fields = {"feature": feature, "threshold": threshold, "category_set": category_set}
    return fields | {"missing_left": missing_left ^ is_turned}, sets, is_turned


def _goes_left(
    content: bytes, splits: _Splits, chosen: Ints, n_levels: int, threshold: Floats, missing_left: Flags
) -> Flags:
    """Return whether each level of a factor goes left at the chosen splits: shape (chosen, levels).

    A level in a split's set goes right, and one outside the set's range goes as missing values do.
    """
    test, body = splits.test[chosen], splits.start[chosen] + _HEADER_BYTES
    is_set, is_large = test > _NUMBER, test == _LARGE_SET
    goes_left = np.repeat(missing_left[:, None], n_levels, axis=1)
    goes_left[~is_set] = np.arange(n_levels) <= threshold[~is_set, None]
    first = np.where(is_large, _at(content, body, "<u2"), 0).astype(np.int64)
    n_bits = np.where(is_large, _at(content, body + 2, "<u4"), 32).astype(np.int64)
    n_bits = np.where(is_set, n_bits.clip(max=n_levels - first).clip(min=0), 0)
    n_bytes = (n_bits + 7) // 8
    octets = _at(content, spans(np.where(is_large, body + 6, body), n_bytes), "u1")
    bits = np.unpackbits(octets, bitorder="little")[spans(8 * offsets_of(n_bytes)[:-1], n_bits)]
    goes_left.ravel()[spans(np.arange(len(chosen)) * n_levels + first, n_bits)] = bits == 0
    return goes_left


def _statistics(mojo: Mojo, names: list[str], offsets: Ints, splits: _Splits) -> dict[str, Any]:
    """Return each node's cover, gain and H2O number, or nothing if some tree has no record of them."""
    n_splits, roots = np.diff(offsets) // 2, offsets[:-1]
    wanted = [f"{name}_aux.bin" for name, count in zip(names, n_splits.tolist(), strict=True) if count]
    if not all(name in mojo.source.files for name in wanted):
        return {}
    files = list(map(mojo.source.read, wanted))
    is_misfit = lengths(files) != n_splits[n_splits > 0] * _STATISTICS.itemsize
    refuse_trees(is_misfit, lambda _: "its statistics are not those of its splits", np.flatnonzero(n_splits))
    records = np.frombuffer(b"".join(files), _STATISTICS)
    (left, right), (left_mean, right_mean) = (records[name].T.astype(float) for name in ("weight", "mean"))
    cover, gain, file_id = np.zeros(offsets[-1]), np.zeros(offsets[-1]), np.zeros(offsets[-1], np.int32)
    # With sampled rows, a root's record counts all rows and the others only the sample.
    cover[splits.node] = left + right
    cover[splits.children], file_id[splits.children] = records["weight"], records["children"]
    cover[roots[n_splits == 0]] = cover[roots].max()
    gain[splits.node] = ratio(left * right, left + right) * (left_mean - right_mean) ** 2
    return {"cover": recorded(cover), "gain": gain, "file_id": file_id}
