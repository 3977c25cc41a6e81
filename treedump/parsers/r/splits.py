"""What the splits of R's packages have in common: factors, and a third branch for missing values."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from treedump.errors import damaged_file
from treedump.parsers.r.objects import RObject
from treedump.schema import Categories, CategorySets, Flags, Floats, Ints
from treedump.schema.arrays import offsets_of
from treedump.schema.limits import check_expansion
from treedump.schema.trees import as_pairs

Nodes: TypeAlias = dict[str, NDArray[Any]]
"""Node arrays, as `build_trees` takes them."""

_MASK_BITS = 64


def factors(
    levels: Mapping[int, RObject], unseen: Literal["other", "missing", "error"]
) -> dict[int, Categories]:
    """The features whose levels are text."""
    return {
        at: Categories(labels=tuple(one.texts()), unseen=unseen) for at, one in levels.items() if one.is_text
    }


def checked_features(feature: Ints, is_split: Flags, count: int) -> Ints:
    """The features of the nodes, with 0 at a leaf, so that they can index what is known of each feature."""
    feature = np.where(is_split, feature, 0)
    if not ((feature >= 0) & (feature < count)).all():
        raise damaged_file(f"a split reads a feature that is not one of the {count:,}")
    return feature


def factor_sets(
    feature: Ints, value: Floats, is_split: Flags, is_masked: Flags, categories: Mapping[int, Categories]
) -> tuple[Ints, CategorySets]:
    """Each node's set, or -1, and the sets. `is_masked` is by feature.

    A mask lists level k, counted from 1, in bit k - 1. Any other split on labels lists the levels up to its
    value. Without labels, rows hold R's own codes, so those stay as they are.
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
    check_expansion("its category sets", 30 * int(widths.sum()))
    owner = np.repeat(np.arange(len(tests)), widths)
    level = np.arange(len(owner)) - offsets_of(widths)[owner]
    masks = np.where(has_mask, bound, 0).astype(np.uint64)
    is_listed = ~has_mask[owner] | ((masks[owner] >> level.astype(np.uint64)) & np.uint64(1)).astype(bool)
    codes = (level + (n_levels[read] == 0)[owner])[is_listed].astype(np.float64)
    index = np.full(len(feature), -1)
    index[nodes] = which
    return index, CategorySets(offsets_of(np.bincount(owner[is_listed], minlength=len(tests))), codes)


def with_third_branches(nodes: Nodes, sizes: Ints, third: Ints, decided: Ints) -> Nodes:
    """Put a split before each node that has a `third` child, which sends it what the node cannot decide.

    That is a missing value or, where `decided` gives a set, any value outside it. The result has the new
    `sizes` too. Node i becomes 2i, and its own split then moves to 2i + 1.
    """
    has_third = (third >= 0) & (nodes["left"] >= 0)
    own = np.arange(len(third)) - np.repeat(offsets_of(sizes)[:-1], sizes)
    nodes = {"file_id": own} | nodes
    nodes |= {side: np.where(nodes[side] < 0, -1, 2 * nodes[side]) for side in ("left", "right")}
    added: dict[str, Any] = {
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
