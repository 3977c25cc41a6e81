"""Translate XGBoost's rules for thresholds, categories and missing values into the schema's split rule."""

import numpy as np

from treedump.parsers.boosting import recorded, recorded_gain
from treedump.parsers.ragged import category_sets, counting
from treedump.parsers.xgboost.saved import Version, XGBoostNodes
from treedump.schema import CategorySets, Flags, Floats, Ints, Trees, build_trees
from treedump.schema.arrays import index_among, offsets_of, owners_of
from treedump.schema.limits import check_expansion
from treedump.schema.thresholds import cast, step, widen


def build(
    nodes: XGBoostNodes, version: Version, output: Ints, rounds: Ints, weight: Floats | None = None
) -> Trees:
    """Return the nodes as validated `Trees`. `output`, `rounds` and `weight` have an entry for each tree."""
    sets, is_swapped = None, nodes.is_categorical
    if nodes.is_categorical is not None and nodes.codes is not None:
        # The listed codes go right in XGBoost and left in the schema, so the children change places.
        sets = category_sets(nodes.codes)
        if unseen_codes_are_missing(version):
            is_swapped = nodes.is_categorical & nodes.default_left
            sets = _complements(sets, ~nodes.default_left[nodes.is_categorical])
    cover = recorded(nodes.cover)
    return build_trees(
        precision="float32",
        sizes=nodes.sizes,
        left=nodes.left,
        right=nodes.right,
        swapped=is_swapped,
        feature=nodes.feature,
        threshold=np.nextafter(nodes.condition.astype(np.float32, copy=False), np.float32(-np.inf)),
        missing_left=nodes.default_left,
        value=nodes.value,
        file_id=nodes.file_id,
        gain=recorded_gain(nodes.gain, nodes.left),
        cover=cover,
        hessian=cover,
        sets=sets,
        category_set=None if nodes.is_categorical is None else index_among(nodes.is_categorical),
        output=output if nodes.value.ndim == 1 else None,
        round=rounds,
        weight=weight,
    )


def unseen_codes_are_missing(version: Version) -> bool:
    """Whether this release takes a negative code, or one past the end of a split's bit set, for missing."""
    return (1, 6) <= version <= (1, 7, 2)


def marker_range(missing: float) -> tuple[float, float]:
    """Return the lowest and highest float64 input that equals the marker `missing` in float32."""
    below, same = step([missing], "float32", -np.inf), cast([missing], "float32")
    low = -np.inf if missing == -np.inf else np.nextafter(widen(below)[0], np.inf)
    return float(low), float(widen(same)[0])


def features_split_at_minus_infinity(trees: Trees, n_features: int) -> Flags | None:
    """Flag the features that have a split `x < -inf`, or return None if there are none.

    No `x <= threshold` gives that split's answer for x = -inf, so infinity is refused there, as a DMatrix
    refuses it.
    """
    features = trees.feature[trees.threshold == -np.inf]
    return np.isin(np.arange(n_features), features) if len(features) else None


def _complements(sets: CategorySets, chosen: Flags) -> CategorySets:
    """Replace each chosen set with the other codes of the 32-bit words that hold it."""
    owner, codes = owners_of(sets.offsets), sets.values.astype(np.int64)
    widths = np.zeros(len(sets), np.int64)
    np.maximum.at(widths, owner, (codes // 32 + 1) * 32)
    check_expansion("its category sets", 32 * int(widths.sum()))
    starts = offsets_of(widths)
    is_member = np.repeat(chosen, widths)
    is_member[starts[owner] + codes] = ~chosen[owner]
    members = counting(widths)[is_member]
    return CategorySets(np.searchsorted(np.flatnonzero(is_member), starts), members.astype(np.float64))
