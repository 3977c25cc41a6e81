"""Partial dependence: how the raw output follows one feature, with the others averaged by the covers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from treedump.arguments import feature_position
from treedump.data.dataset import Dataset
from treedump.errors import UnsupportedError
from treedump.metrics.listing import Listing
from treedump.metrics.statistics import recomputed_notes, with_statistics
from treedump.metrics.wording import cell_names, stretch_text
from treedump.model import Model
from treedump.schema import Floats, Ints
from treedump.schema.node_values import expected_raw, left_shares, node_means, tree_scales
from treedump.space.axes import Axis, Reading, axis_of
from treedump.space.boxes import NodeBoxes
from treedump.space.grid import Grid

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Dependence:
    """A line for each stretch of numbers, and then for each value that stands alone."""

    words: list[str]
    low: Floats
    high: Floats
    """A stretch is `low` < x <= `high`. Both are NaN on the other lines."""
    raw: Floats
    """Shape (lines, raw outputs)."""


def partial_dependence(model: Model, feature: str | int, *, data: Dataset | None = None) -> pd.DataFrame:
    position = feature_position(feature, model.feature_names, model.provenance.source)
    model = with_statistics(model, ["cover"], data, "partial dependence")
    found, names = dependence_of(model, position), model.outputs.raw_names
    columns = {"value": found.words, "low": found.low, "high": found.high}
    if set(columns) & set(names):  # A class that is called "low" must not take that column's place.
        names = [f"class {name}" for name in names]
    columns |= dict(zip(names, found.raw.T, strict=True))
    return Listing(columns, tuple(recomputed_notes(model, ["cover"]))).to_frame(model)


def dependence_of(model: Model, feature: int) -> Dependence:
    """The partial dependence on an input or derived feature, for a model that has covers."""
    features, used, source = model.features, model.trees.used_features, model.provenance.source
    if not model.outputs.is_additive or model.trees.linear is not None:
        raise UnsupportedError(f"{source}: partial dependence needs constant leaves, summed or averaged.")
    if feature in features.inputs_of(used[used >= features.count]):
        raise UnsupportedError(
            f"{source}: the trees read {features.name(feature)!r} through derived features, "
            "so their covers do not give its partial dependence."
        )
    model.require("raw")
    axis = axis_of({0: Reading(model, feature)})
    cells, ends = _stretches(axis)
    alone = _lone_values(axis)
    low, high, no_ends = (
        np.append(np.nan, ends)[: len(cells)],
        np.append(ends, np.nan)[: len(cells)],
        np.full(len(alone), np.nan),
    )
    anything = "any other" if len(axis.readings[0].members) else "any"
    return Dependence(
        words=[
            *(stretch_text(model, "x", *pair, True) or anything for pair in zip(low, high, strict=True)),
            *alone.values(),
        ],
        low=np.append(np.where(np.isnan(low), -np.inf, low), no_ends),
        high=np.append(np.where(np.isnan(high), np.inf, high), no_ends),
        raw=_by_cell(model, axis)[[*cells, *alone]],
    )


def _stretches(axis: Axis) -> tuple[Ints, Floats]:
    """A cell from each stretch between two finite thresholds, and the thresholds that part the stretches."""
    thresholds = axis.readings[0].thresholds[np.isfinite(axis.readings[0].thresholds)]
    cells = np.flatnonzero(axis.is_unnamed & (axis.labels is None))[::-1]
    stretches, first = np.unique(thresholds.searchsorted(axis.seen()[cells]), return_index=True)
    return cells[first], thresholds[stretches[:-1]]


def _lone_values(axis: Axis) -> dict[int, str]:
    """Words by cell: for labels or members of sets, an unseen label, a marker and a blank."""
    named = np.flatnonzero(~np.isnan(axis.named_values) & ~axis.is_marker)
    named = named[np.unique(axis.named_values[named], return_index=True)[1]]
    words = dict(zip(named.tolist(), cell_names(axis, ~axis.is_marker), strict=True))
    if axis.labels is not None:
        words |= dict.fromkeys(np.flatnonzero(axis.is_unnamed).tolist(), "any other")
    blank, marker = np.flatnonzero(axis.is_blank).tolist(), np.flatnonzero(axis.is_marker)[:1].tolist()
    if marker and axis.readings[0].domain.blank_is_missing:
        return words | {blank[0]: f"missing or {cell_names(axis, axis.is_marker)[0]}"}
    return (
        words
        | dict(zip(marker, cell_names(axis, axis.is_marker), strict=True))
        | dict.fromkeys(blank, "missing")
    )


def _by_cell(model: Model, axis: Axis) -> Floats:
    """Shape (cells, raw outputs): the model's mean, plus what each turn that the cell takes changes."""
    trees, splits = model.trees, axis.readings[0].splits
    assert trees.cover is not None
    means, shares, reach = (
        node_means(trees, trees.cover),
        left_shares(trees, trees.cover),
        np.ones(trees.n_nodes),
    )
    for level in trees.levels:
        left, is_own = trees.left[level], trees.feature[level] == axis.readings[0].feature
        reach[left] = reach[level] * np.where(is_own, 1, shares[level])
        reach[left + 1] = reach[level] * np.where(is_own, 1, 1 - shares[level])

    children = np.append(trees.left[splits], trees.left[splits] + 1)
    runs = NodeBoxes(Grid((model,), [axis])).into[children]
    nodes = children[runs.owner]
    scales, outputs = (
        tree_scales(trees, model.outputs)[trees.tree[nodes]],
        trees.fed_outputs[trees.tree[nodes]],
    )
    changes = scales * reach[nodes, None] * (means[nodes] - means[trees.parent[nodes]])
    jumps = np.zeros((len(axis) + 1, model.outputs.count))
    np.add.at(jumps, (runs.start[:, None], outputs), changes)
    np.subtract.at(jumps, (runs.stop[:, None], outputs), changes)
    return np.asarray(expected_raw(trees, model.outputs, trees.cover) + jumps[:-1].cumsum(axis=0))
