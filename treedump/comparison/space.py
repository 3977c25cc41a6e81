"""The inputs that two models share, as a finite grid: an axis for each feature that either one uses."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from treedump.comparison.axes import Axis, build_axis
from treedump.comparison.cells import Hash, Use, for_float64
from treedump.comparison.exclusions import Exclusion, Which
from treedump.comparison.matching import Matching, match_features, shared_positions
from treedump.comparison.values import readable
from treedump.data.columns import find_columns
from treedump.engine.rows import Rows
from treedump.metrics.statistics import listed
from treedump.model import Model
from treedump.schema import Floats, Ints
from treedump.schema.thresholds import Inputs

_DOMAINS = {
    "float32": "Only float32 inputs are compared.",
    "decimal": "Only decimal inputs of up to six significant digits are compared.",
}


@dataclass(frozen=True, eq=False)
class Side:
    """One model on the grid. Mappings are by the features that it uses."""

    model: Model
    which: Which
    axis: dict[int, int]
    seen: dict[int, Floats]
    """What the splits see in each cell."""
    splits: dict[int, Ints]

    def node_axes(self) -> Ints:
        axes = np.full(self.model.trees.n_nodes, -1)
        for feature, nodes in self.splits.items():
            axes[nodes] = self.axis[feature]
        return axes

    def rows(self, cells: Ints) -> Rows:
        trees = self.model.trees
        values = np.empty((len(cells), len(trees.used_features)), dtype=trees.precision)
        for column, feature in enumerate(trees.used_features.tolist()):
            values[:, column] = self.seen[feature][cells[:, self.axis[feature]]]
        return Rows(values, trees.used_features)


@dataclass(frozen=True, eq=False, kw_only=True)
class Space:
    """A row of the grid is a cell number for each axis."""

    sides: tuple[Side, Side]
    matching: Matching
    axes: dict[int, Axis]
    """By position in `matching`."""
    inputs: Inputs | None
    left_out: tuple[Exclusion, ...]
    notes: tuple[str, ...]

    @cached_property
    def n_cells(self) -> Ints:
        return np.array([len(axis.values) for axis in self.axes.values()], dtype=np.int64)

    def scores(self, cells: Ints) -> list[Floats]:
        with np.errstate(all="ignore"):  # A linear leaf overflows on the largest inputs.
            return [side.model.predict(side.rows(cells)) for side in self.sides]

    def caller_rows(self, cells: Ints) -> list[dict[str, Any]]:
        """Every feature by name, under both names where a reader would not match the two spellings."""
        names, blank, aliases = self.matching.names, self._blank_row(), self._aliases()
        rows, has_slopes = [], any(side.model.trees.linear for side in self.sides)
        for chosen in cells.tolist():
            row = dict(blank)
            for (shared, axis), cell in zip(self.axes.items(), chosen, strict=True):
                value = axis.values[cell]
                if axis.cuts is not None and not has_slopes:
                    value = readable(value, axis.cuts, self.inputs) + 0.0
                row[names[shared]] = str(value) if isinstance(value, Hash) else value
            rows.append(row | {alias: row[name] for alias, name in aliases.items()})
        return rows

    def _blank_row(self) -> dict[str, Any]:
        """Values that both models accept, for the features that neither uses."""
        row: dict[str, Any] = dict.fromkeys(self.matching.names, 0.0)
        for side, own in zip(self.sides, (self.matching.in_a, self.matching.in_b), strict=True):
            shared = shared_positions(own)
            for feature, categories in side.model.features.categories.items():
                name = self.matching.names[shared[feature]]
                if categories.labels and not categories.hashed and row[name] not in categories.labels:
                    row[name] = categories.labels[0]
        return row

    def _aliases(self) -> dict[str, str]:
        features, names = self.sides[1].model.features, self.matching.names
        if not features.has_real_names:
            return {}
        found = zip(features.all_names(), find_columns(names, features.all_names()), strict=True)
        shared = shared_positions(self.matching.in_b)
        return {name: names[shared[feature]] for feature, (name, at) in enumerate(found) if at is None}


def shared_space(a: Model, b: Model, inputs: Inputs | None) -> Space:
    matching = match_features(a.features, b.features)
    sides = Side(a, "first", {}, {}, _splits_of(a)), Side(b, "second", {}, {}, _splits_of(b))
    owns = matching.in_a, matching.in_b
    thresholds = {side: for_float64(side.model.trees.threshold, side.model.trees.precision) for side in sides}
    used = np.union1d(
        shared_positions(owns[0])[a.trees.used_features], shared_positions(owns[1])[b.trees.used_features]
    )
    axes: dict[int, Axis] = {}
    for shared in used.tolist():
        uses = {}
        for side, own in zip(sides, owns, strict=True):
            if (feature := int(own[shared])) >= 0:
                splits = side.splits.get(feature, np.arange(0))
                uses[side] = Use(side.model, side.which, feature, splits, thresholds[side][splits])
        axis = build_axis(list(uses.values()), inputs)
        for (side, use), seen in zip(uses.items(), axis.seen, strict=True):
            side.axis[use.feature], side.seen[use.feature] = len(axes), seen
        axes[shared] = axis
    left_out = _gathered(axes, matching)
    notes = [
        matching.note,
        _DOMAINS.get(inputs or ""),
        *_input_notes(a, b, axes, matching),
    ]
    return Space(
        sides=sides,
        matching=matching,
        axes=axes,
        inputs=inputs,
        left_out=left_out,
        notes=tuple(filter(None, notes)),
    )


def _gathered(axes: dict[int, Axis], matching: Matching) -> tuple[Exclusion, ...]:
    """Each exclusion once, with the features that have it."""
    names: dict[Exclusion, list[str]] = {}
    for shared, axis in axes.items():
        for exclusion in axis.left_out:
            names.setdefault(exclusion, []).append(matching.names[shared])
    return tuple(
        one if len(some) == len(axes) else replace(one, features=tuple(some)) for one, some in names.items()
    )


def _splits_of(model: Model) -> dict[int, Ints]:
    trees = model.trees
    splits = trees.splits[np.argsort(trees.feature[trees.splits], kind="stable")]
    features, starts = np.unique(trees.feature[splits], return_index=True)
    return dict(zip(features.tolist(), np.split(splits, starts[1:]), strict=False))


def _input_notes(a: Model, b: Model, axes: dict[int, Axis], matching: Matching) -> list[str]:
    notes = []
    if by_code := [repr(matching.names[shared]) for shared, axis in axes.items() if axis.is_by_code]:
        notes.append(
            f"One model has no labels for {listed(by_code)}: give it each label's position in the other."
        )
    if bool(a.features.unplaced_labels) != bool(b.features.unplaced_labels):
        notes.append("One file does not say which features its labels belong to, so codes are compared.")
    if a.features.sparse_is_missing != b.features.sparse_is_missing:
        notes.append("An absent entry of a sparse matrix is missing to one model and zero to the other.")
    return notes
