"""Partial dependence: how the raw output follows one feature, with the others averaged by the covers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from treedump.errors import UnsupportedError, UsageError
from treedump.metrics.listing import Listing
from treedump.metrics.statistics import ModelSource, recomputed_notes, suggestion, supplied
from treedump.metrics.wording import values_text
from treedump.model import Model
from treedump.parsers.load import load
from treedump.schema import Flags, Floats, Ints, Trees
from treedump.schema.arrays import spans
from treedump.schema.node_values import left_shares, node_means, tree_scales
from treedump.schema.thresholds import step
from treedump.space.regions import Condition, domain

if TYPE_CHECKING:
    import pandas as pd

_VALUES_AT_ONCE = 128


@dataclass(frozen=True)
class _Steps:
    """The children of the splits on one feature, left then right, level by level.

    The output for a value is the model's mean plus the `change` of every step that the value takes.
    """

    split: Ints
    above: Ints
    """The nearest step on the way here, or -1."""
    levels: list[slice]
    change: Floats
    """Shape (steps, width)."""
    output: Ints
    """Shape (steps, width): the raw outputs that change."""

    @property
    def is_left(self) -> Flags:
        return np.resize([True, False], len(self.split))


def partial_dependence(model: ModelSource, feature: str | int, *, data: Any = None) -> pd.DataFrame:
    """The mean raw output for each stretch of a feature's values, each category, and a missing value.

    A split on any other feature sends a row both ways, in proportion to the covers, as scikit-learn's
    "recursion" method does. The result is exact, with a row for every threshold: `value` says in words
    which values it is for, `low` < x <= `high` gives a stretch's ends, and there is a column for each
    raw output. `data` is used only if the file has no covers.
    """
    model = load(model)
    index = _position(model, feature)
    if not model.outputs.is_additive or model.trees.linear is not None:
        raise UnsupportedError(
            f"{model.provenance.source}: partial dependence needs constant leaves, summed or averaged."
        )
    model.require("raw")
    model = supplied(model, ["cover"], data, "partial dependence")
    trees, (steps, mean) = model.trees, _steps(model, index)
    edges, points = _grid(model, index, steps)
    stretches = list(zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True))
    changes = [_along_stretches(trees, steps, edges, len(mean))] if stretches else []
    for start in range(0, len(points), _VALUES_AT_ONCE):
        changes.append(_at_points(trees, steps, points[start : start + _VALUES_AT_ONCE], len(mean)))

    named = frozenset(points[~np.isnan(points)].tolist())
    lows = np.append(-np.inf, step(edges[1:-1], trees.precision, np.inf)).tolist()
    conditions = [
        Condition(low=low, high=high, excluded=named, missing=False)
        for low, (_, high) in zip(lows, stretches, strict=False)
    ]
    conditions += [
        Condition(allowed=named & {point}, missing=point not in named) for point in points.tolist()
    ]
    blank = np.full(len(points), np.nan)
    columns = {
        "value": [values_text(model, index, condition) for condition in conditions],
        "low": np.append(edges[:-1], blank),
        "high": np.append(edges[1:], blank),
        **dict(zip(_output_names(model), (mean + np.concatenate(changes)).T, strict=True)),
    }
    return Listing(columns, tuple(recomputed_notes(model, ["cover"]))).to_frame(model)


def _position(model: Model, feature: str | int) -> int:
    if isinstance(feature, int | np.integer) and 0 <= feature < model.features.count:
        return int(feature)
    try:
        return model.feature_names.index(str(feature))
    except ValueError:
        hint = suggestion(feature, model.feature_names)
        raise UsageError(f"{model.provenance.source}: there is no feature {feature!r}.{hint}") from None


def _output_names(model: Model) -> list[str]:
    """A class that is called "low" or "high" must not take the place of those columns."""
    names = model.outputs.raw_names
    return [f"class {name}" for name in names] if {"value", "low", "high"} & set(names) else names


def _steps(model: Model, feature: int) -> tuple[_Steps, Floats]:
    """The feature's steps, and the mean raw output."""
    trees = model.trees
    assert trees.cover is not None
    means, shares = node_means(trees, trees.cover), left_shares(trees, trees.cover)
    reach, above = np.ones(trees.n_nodes), np.full(trees.n_nodes, -1)
    found, levels, n_steps = [trees.splits[:0]], [], 0
    for splits in trees.levels:
        left, is_own = trees.left[splits], trees.feature[splits] == feature
        reach[left] = reach[splits] * np.where(is_own, 1, shares[splits])
        reach[left + 1] = reach[splits] * np.where(is_own, 1, 1 - shares[splits])
        above[left] = above[left + 1] = above[splits]
        found.append(np.repeat(splits[is_own], 2))
        levels.append(slice(n_steps, n_steps := n_steps + len(found[-1])))
        above[(left[is_own, None] + np.arange(2)).ravel()] = np.arange(levels[-1].start, n_steps)

    split = np.concatenate(found)
    child, tree = trees.left[split] + np.arange(n_steps) % 2, trees.tree[split]
    scales, outputs = tree_scales(trees, model.outputs), trees.output[:, None] + np.arange(trees.width)
    change = scales[tree] * reach[split, None] * (means[child] - means[split])
    mean = np.bincount(outputs.ravel(), (scales * means[trees.roots]).ravel(), model.outputs.count)
    return _Steps(split, above[split], levels, change, outputs[tree]), model.outputs.base + mean


def _grid(model: Model, feature: int, steps: _Steps) -> tuple[Floats, Floats]:
    """The ends of the stretches, and the single values: categories, and NaN if it is accepted."""
    accepted = domain(model.features, feature, model.trees.precision)
    missing = [np.nan] if accepted.missing else []
    if accepted.allowed is not None:
        codes = accepted.members()
        return np.empty(0), np.concatenate([codes[codes >= 0], codes[codes < 0], missing])
    thresholds = model.trees.threshold[steps.split]
    edges = np.concatenate([[-np.inf], np.unique(thresholds[np.isfinite(thresholds)]), [np.inf]])
    return edges, np.append(np.unique(_members(model.trees, steps)[1]), missing)


def _members(trees: Trees, steps: _Steps) -> tuple[Ints, Floats]:
    """Every value in the set of a step's split, and beside it that step."""
    if trees.sets is None or trees.category_set is None:
        return steps.split[:0], np.empty(0)
    with_set = np.flatnonzero(trees.category_set[steps.split] >= 0)
    sets = trees.category_set[steps.split[with_set]]
    sizes = np.diff(trees.sets.offsets)[sets]
    return np.repeat(with_set, sizes), trees.sets.values[spans(trees.sets.offsets[sets], sizes)]


def _along_stretches(trees: Trees, steps: _Steps, edges: Floats, n_outputs: int) -> Floats:
    """For values that no set names. A step is taken by a run of stretches, so running sums do the work."""
    n_stretches, thresholds = len(edges) - 1, trees.threshold[steps.split]
    cut = np.where(np.isnan(thresholds), 0, np.searchsorted(edges, thresholds))
    # The extra last entry is the run of all stretches, which `above` finds at -1.
    start = np.append(np.where(steps.is_left, 0, cut), 0)
    stop = np.append(np.where(steps.is_left, cut, n_stretches), n_stretches)
    for level in steps.levels:
        start[level] = np.maximum(start[level], start[steps.above[level]])
        stop[level] = np.minimum(stop[level], stop[steps.above[level]])
    taken = np.flatnonzero(start[:-1] < stop[:-1])
    jumps = np.zeros((n_stretches + 1, n_outputs))
    np.add.at(jumps, (start[taken, None], steps.output[taken]), steps.change[taken])
    np.subtract.at(jumps, (stop[taken, None], steps.output[taken]), steps.change[taken])
    return np.cumsum(jumps[:-1], axis=0)


def _at_points(trees: Trees, steps: _Steps, points: Floats, n_outputs: int) -> Floats:
    goes_left = points <= trees.threshold[steps.split, None]
    owners, members = _members(trees, steps)
    is_here = np.isin(members, points)
    order = np.argsort(points)
    goes_left[owners[is_here], order[np.searchsorted(points[order], members[is_here])]] = True
    goes_left[:, np.isnan(points)] = trees.missing_left[steps.split, None]
    takes = np.vstack([goes_left == steps.is_left[:, None], np.ones(len(points), dtype=bool)])
    for level in steps.levels:
        takes[level] &= takes[steps.above[level]]
    taken, point = np.nonzero(takes[:-1])
    changes = np.zeros((len(points), n_outputs))
    np.add.at(changes, (point[:, None], steps.output[taken]), steps.change[taken])
    return changes
