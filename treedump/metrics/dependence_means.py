"""The two ways of averaging over the other features: by the trees' covers, and over given rows."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np

from treedump.engine.rows import Rows, with_derived
from treedump.metrics.dependence_lines import Lines
from treedump.model import Model
from treedump.schema import Floats, Ints
from treedump.schema.node_values import expected_raw, left_shares, node_means, tree_scales
from treedump.space.axes import Axis
from treedump.space.boxes import CellSets, NodeBoxes
from treedump.space.grid import Grid

_VALUES_AT_ONCE = 2**21


def over_rows(
    model: Model, lines: Sequence[Lines], output: Literal["raw", "score"], rows: Rows, *, summed: bool
) -> Floats:
    """Shape (rows, lines of each feature, outputs): each row's output, with the features set to each line.

    If `summed`, the first axis has one entry, which is the sum over the rows.
    """
    settings = [grid.ravel() for grid in np.meshgrid(*(one.seen for one in lines), indexing="ij")]
    n_settings, n_outputs = len(settings[0]), len(model.output_names(output))
    results = np.zeros((1 if summed else len(rows), n_settings, n_outputs))
    most = max(_VALUES_AT_ONCE // max(len(rows.features), model.outputs.count), 1)
    for start in range(0, len(rows), most):
        block = rows[start : start + most]
        n_copies = min(most // len(block), n_settings)
        copies = np.tile(block.values, (n_copies, 1, 1))
        for first in range(0, n_settings, n_copies):
            own, varied = slice(first, first + n_copies), copies[: n_settings - first]
            for one, setting in zip(lines, settings, strict=True):
                varied[:, :, rows.features == one.feature] = setting[own, None, None]
            flat = Rows(varied.reshape(len(varied) * len(block), -1), rows.features)
            found = _predicted(model, flat, output).reshape(len(varied), len(block), n_outputs)
            if summed:
                results[0, own] += found.sum(axis=1)
            else:
                results[start : start + most, own] = found.swapaxes(0, 1)
    return results.reshape(len(results), *map(len, lines), n_outputs)


def _predicted(model: Model, rows: Rows, output: Literal["raw", "score"]) -> Floats:
    has_derived = model.trees.used_features.max(initial=0) >= model.features.count
    raw = model.predictor.raw(with_derived(rows, model.features) if has_derived else rows)
    return raw if output == "raw" else model.predictor.scores(raw)


def over_covers(model: Model, axis: Axis, lines: Sequence[Lines], cover: Floats) -> Floats:
    """Shape (lines of each feature, raw outputs): the mean by the covers. `axis` is that of the first
    feature.
    """
    trees, own_splits, columns = model.trees, axis.readings[0].splits, []
    children = np.append(trees.left[own_splits], trees.left[own_splits] + 1)
    by_cell = partial(_by_cell, model, axis, children, NodeBoxes(Grid((model,), [axis])).into[children])
    if len(lines) == 1:
        return by_cell(cover)[lines[0].cells]
    splits, cover = trees.splits_on(lines[1].feature), cover.copy()
    for value in lines[1].seen:
        # With the second feature fixed, all the cover of its splits goes the way that its value does.
        goes_left = trees.goes_left(splits, np.full(len(splits), value))
        cover[trees.left[splits]], cover[trees.left[splits] + 1] = goes_left, ~goes_left
        columns.append(by_cell(cover)[lines[0].cells])
    return np.stack(columns, axis=1)


def _by_cell(model: Model, axis: Axis, children: Ints, runs: CellSets, cover: Floats) -> Floats:
    """Shape (cells, raw outputs): the mean raw output when the feature lies in each cell of its axis.

    That is the model's mean, plus a change for each split on the feature that the cell gets to: from the mean
    of the split's node to the mean of the child that the cell goes to. `runs` has the cells that reach
    each of those `children`.
    """
    trees = model.trees
    means, shares = node_means(trees, cover), left_shares(trees, cover)
    reach = np.ones(trees.n_nodes)  # The share of a row that gets to a node, if its own cell lets it.
    for level in trees.levels:
        left, is_own = trees.left[level], trees.feature[level] == axis.readings[0].feature
        reach[left] = reach[level] * np.where(is_own, 1, shares[level])
        reach[left + 1] = reach[level] * np.where(is_own, 1, 1 - shares[level])

    nodes = children[runs.owner]
    scales = tree_scales(trees, model.outputs)[trees.tree[nodes]]
    outputs = trees.fed_outputs[trees.tree[nodes]]
    changes = scales * reach[nodes, None] * (means[nodes] - means[trees.parent[nodes]])
    jumps = np.zeros((len(axis) + 1, model.outputs.count))
    np.add.at(jumps, (runs.start[:, None], outputs), changes)
    np.subtract.at(jumps, (runs.stop[:, None], outputs), changes)
    return np.asarray(expected_raw(trees, model.outputs, cover) + jumps[:-1].cumsum(axis=0))
