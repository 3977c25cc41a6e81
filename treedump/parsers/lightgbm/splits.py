"""Translate LightGBM's rules for zeros, missing values and categories into the schema's one split rule."""

import numpy as np

from treedump.errors import damaged_file, unknown_part
from treedump.parsers.boosting import recorded, recorded_gain
from treedump.parsers.lightgbm.saved import (
    CATEGORICAL,
    DEFAULT_LEFT,
    MISSING_NAN,
    MISSING_NONE,
    MISSING_TYPE,
    MISSING_ZERO,
    LightGBMNodes,
    SavedLightGBM,
)
from treedump.parsers.ragged import refuse_trees
from treedump.schema import Blocker, Flags, Floats, Trees, build_trees
from treedump.schema.arrays import index_among
from treedump.text import counted

ZERO_BAND = float(np.float32(1e-35))
"""LightGBM makes 0 of any input that is no further from it than this."""

_HIGHEST_DECISION = MISSING_NAN | DEFAULT_LEFT | CATEGORICAL


def build(saved: SavedLightGBM) -> Trees:
    """Return the file's nodes as validated `Trees`."""
    nodes, n_trees = saved.nodes, len(saved.nodes.sizes)
    if n_trees % saved.n_outputs:
        raise damaged_file(
            f"it has {counted(n_trees, 'tree')}, which cannot make whole rounds of {saved.n_outputs:,}"
        )
    if (is_unknown := (nodes.decision < 0) | (nodes.decision > _HIGHEST_DECISION)).any():
        node = is_unknown.argmax()
        place = f"tree {np.searchsorted(np.cumsum(nodes.sizes), node, 'right')}, node {nodes.file_id[node]}"
        raise unknown_part(f"{place} has the unknown decision_type {nodes.decision[node]}")
    _clear_zero_band(nodes.threshold)
    count, hessian = recorded(nodes.count), recorded(nodes.hessian)
    rounds, output = np.divmod(np.arange(n_trees), saved.n_outputs)
    trees = build_trees(
        precision="float64",
        sizes=nodes.sizes,
        left=nodes.left,
        right=nodes.right,
        feature=nodes.feature,
        threshold=nodes.threshold,
        missing_left=_missing_left(nodes),
        value=nodes.value,
        file_id=nodes.file_id,
        gain=recorded_gain(nodes.gain, nodes.left),
        cover=hessian if count is None else count,
        count=count,
        hessian=hessian,
        sets=nodes.sets,
        category_set=None if nodes.sets is None else index_among(nodes.decision & CATEGORICAL > 0),
        linear=nodes.linear,
        linear_model=nodes.linear_model,
        output=output,
        round=rounds,
    )
    refuse_trees(np.diff(trees.offsets) != nodes.sizes, lambda _: "some of its nodes have no parent")
    _fill_root_hessians(trees)
    return trees


def features_by_missing_type(saved: SavedLightGBM) -> dict[int, list[int]]:
    """For each missing type, the features that have a numeric split of that type."""
    nodes = saved.nodes
    is_sound_split = (nodes.left >= 0) & (nodes.feature < saved.n_features)  # `Model` refuses the others.
    kind = np.where(is_sound_split, nodes.decision & (MISSING_TYPE | CATEGORICAL), CATEGORICAL)
    return {
        missing: np.flatnonzero(np.bincount(nodes.feature[kind == missing])).tolist()
        for missing in (MISSING_NONE, MISSING_ZERO, MISSING_NAN)
    }


def zero_blockers(nodes: LightGBMNodes, zero_is_missing: list[int]) -> list[Blocker]:
    """Return a blocker if `zero_as_missing` is used in a way that the schema cannot hold.

    The schema takes zero for missing in all splits on a feature, while LightGBM decides that for each split.
    """
    if not zero_is_missing:
        return []
    is_marked = (nodes.left >= 0) & np.isin(nodes.feature, zero_is_missing)
    keeps_zero = is_marked & (nodes.decision & MISSING_TYPE == MISSING_NAN)
    if (keeps_zero & (_missing_left(nodes) != (nodes.threshold >= 0))).any():
        reason = (
            "some splits on a feature take zero for missing and others do not, which treedump cannot score."
        )
        return [Blocker("leaf", reason)]
    if nodes.linear is not None and np.isin(nodes.linear.feature, zero_is_missing).any():
        return [Blocker("raw", "treedump cannot score linear leaves together with zero_as_missing.")]
    return []


def _clear_zero_band(threshold: Floats) -> None:
    """Move each threshold within the band to the edge that leaves the whole band on the side of 0."""
    threshold[(threshold >= 0) & (threshold < ZERO_BAND)] = ZERO_BAND
    threshold[(threshold < 0) & (threshold >= -ZERO_BAND)] = np.nextafter(-ZERO_BAND, -1)


def _missing_left(nodes: LightGBMNodes) -> Flags:
    """Whether NaN goes left at each node.

    With the missing type "None", LightGBM compares NaN as 0, whatever the default side. At a categorical
    split it always goes right.
    """
    as_zero = nodes.decision & MISSING_TYPE == MISSING_NONE
    goes_left = np.where(as_zero, nodes.threshold >= 0, nodes.decision & DEFAULT_LEFT > 0)
    return np.asarray(goes_left & (nodes.decision & CATEGORICAL == 0))


def _fill_root_hessians(trees: Trees) -> None:
    """Set each root's hessian to the sum of its children's, since most releases write 0 for it."""
    if (hessian := trees.hessian) is not None:
        roots = trees.roots[(trees.left[trees.roots] >= 0) & (hessian[trees.roots] == 0)]
        hessian[roots] = hessian[roots + 1] + hessian[roots + 2]
