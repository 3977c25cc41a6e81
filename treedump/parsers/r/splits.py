"""What the trees of R's packages share: factors, votes, and a third branch for missing values."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treedump.errors import damaged_file
from treedump.parsers.r.objects import RObject
from treedump.schema import Categories, CategorySets, Flags, Floats, Ints
from treedump.schema.arrays import index_within, offsets_of
from treedump.schema.limits import check_expansion
from treedump.schema.trees import as_pairs

Nodes: TypeAlias = dict[str, NDArray[Any]]
"""Node arrays, as `build_trees` takes them."""

_MASK_BITS = 64
_BYTES_PER_VOTE, _BYTES_PER_LEVEL = 9, 30


def factors(
    levels: Mapping[int, RObject], unseen: Literal["other", "missing", "error"]
) -> dict[int, Categories]:
    """Return the categories of those features whose `levels` are text, by feature."""
    return {
        at: Categories(labels=tuple(one.texts()), unseen=unseen) for at, one in levels.items() if one.is_text
    }


def checked_features(feature: Ints, is_split: Flags, count: int) -> Ints:
    """The features of the nodes, with 0 at a leaf, so that they can index what is known of each feature."""
    feature = np.where(is_split, feature, 0)
    if not ((feature >= 0) & (feature < count)).all():
        raise damaged_file(f"a split reads a feature that is not one of the {count:,}")
    return feature


def votes(winner: Ints, is_leaf: Flags, n_classes: int) -> Floats:
    """Return a forest's leaf values, in shape (nodes, classes): 1 for the class that a leaf votes for."""
    if (is_leaf & ((winner < 0) | (winner >= n_classes))).any() or not n_classes:
        raise damaged_file(f"a leaf votes for a class that is not one of the {n_classes:,}")
    check_expansion("its leaves", _BYTES_PER_VOTE * len(winner) * n_classes)
    return np.asarray(winner[:, None] == np.arange(n_classes))


def factor_sets(
    feature: Ints, value: Floats, is_split: Flags, is_masked: Flags, categories: Mapping[int, Categories]
) -> tuple[Ints, CategorySets]:
    """Return each node's index among the category sets (or -1), and the sets.

    `is_masked` says of each feature whether a split's `value` is a bit mask, with level k (from 1) in bit k -
    1. Any other split on labels lists the levels up to its value. Without labels, the sets hold R's own
    codes.
    """
    n_levels = np.zeros(len(is_masked), dtype=np.int64)
    n_levels[list(categories)] = [len(one.labels or ()) for one in categories.values()]
    nodes = np.flatnonzero(is_split & (is_masked | (n_levels > 0))[feature])
    tests, which = np.unique(as_pairs(feature[nodes], np.floor(value[nodes])), return_inverse=True)
    read, bound = tests.real.astype(np.intp), tests.imag
    has_mask = is_masked[read]
    if np.isnan(bound).any() or (has_mask & ((bound < 0) | (bound >= 2.0**_MASK_BITS))).any():
        raise damaged_file("a split on a factor does not list levels")
    widths = np.where(n_levels[read] > 0, n_levels[read], _MASK_BITS)
    widths = np.where(has_mask, np.minimum(widths, _MASK_BITS), bound.clip(0, widths)).astype(np.int64)
    check_expansion("its category sets", _BYTES_PER_LEVEL * int(widths.sum()))
    owner = np.repeat(np.arange(len(tests)), widths)
    level = index_within(widths)
    masks = np.where(has_mask, bound, 0).astype(np.uint64)
    is_listed = ~has_mask[owner] | ((masks[owner] >> level.astype(np.uint64)) & np.uint64(1)).astype(bool)
    first_code = np.where(n_levels[read] == 0, 1.0, 0.0)
    codes = (level + first_code[owner])[is_listed]
    index = np.full(len(feature), -1)
    index[nodes] = which
    return index, CategorySets(offsets_of(np.bincount(owner[is_listed], minlength=len(tests))), codes)


def with_third_branches(nodes: Nodes, sizes: Ints, third: Ints, decided: Ints) -> Nodes:
    """Put a split before each node that has a `third` child, which sends it what the node cannot decide.

    That is a missing value or, where `decided` gives a set, any value outside it. The result has the new
    `sizes` too. Node i becomes 2i, and its own split then moves to 2i + 1.
    """
    has_third = (third >= 0) & (nodes["left"] >= 0)
    own = index_within(sizes).astype(np.int64)
    nodes = {"file_id": own} | nodes
    nodes |= {side: np.where(nodes[side] < 0, -1, 2 * nodes[side]) for side in ("left", "right")}
    added: dict[str, ArrayLike] = {
        "left": 2 * own + 1,
        "right": 2 * third,
        "threshold": np.inf,
        "missing_left": False,
        "category_set": decided,
        "gain": 0.0,
    }
    doubled = {name: np.repeat(array, 2, axis=0) for name, array in nodes.items()}
    for name, values in added.items():
        doubled[name][::2] = np.where(has_third, values, nodes[name])
    thirds = (np.arange(len(third)) - own + third)[has_third]
    for name in {"cover", "count"} & nodes.keys():
        doubled[name][1::2][has_third] -= nodes[name][thirds]
    is_added = np.column_stack([has_third, np.zeros_like(has_third)]).ravel()
    return doubled | {"sizes": 2 * sizes, "is_added": is_added}
