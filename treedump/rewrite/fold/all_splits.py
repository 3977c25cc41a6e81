"""Fold every split that can be folded, and find the encoded columns that must be computed instead."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from treedump.rewrite.fold.label_splits import label_values
from treedump.rewrite.fold.numeric_splits import fold_thresholds, input_precision
from treedump.rewrite.fold.split_tests import SplitTests
from treedump.rewrite.fold.unfoldable import resists_folding
from treedump.rewrite.fold.uses import Uses, fold_lookups, fold_markers, is_bare
from treedump.schema.arrays import Ints
from treedump.schema.chains import first_lookup
from treedump.schema.transforms import EncodedColumn, run
from treedump.schema.trees import Precision, Trees


@dataclass(frozen=True)
class FoldedSplits:
    """The splits after folding, and what folding found out about each feature."""

    tests: SplitTests
    unchanged: SplitTests
    """The tests on the encoded columns."""
    precision: Precision
    uses: dict[int, Uses]
    """By feature."""
    unfolded: list[int]
    """The positions of the columns whose splits stay as they are, and are to read a derived feature."""


def fold_splits(
    trees: Trees, columns: Sequence[EncodedColumn], n_inputs: int, needed: Collection[int]
) -> FoldedSplits:
    """Fold the splits of trees whose features are positions in `columns`.

    `needed` are the positions of the columns whose values are needed anyway, by a derivation or a linear
    leaf.
    """
    old = SplitTests.of(trees)
    read = np.flatnonzero(np.bincount(trees.feature[trees.splits])).tolist()
    nodes_of = {at: trees.splits_on(at) for at in read}
    unfolded = {at for at in read if resists_folding(columns[at], old.has_sets(nodes_of[at]))}
    # A column that is computed changes how its feature is read, and the precision, so the rest is redone.
    while True:
        new = SplitTests.of(trees)
        foldable = {at: nodes for at, nodes in nodes_of.items() if at not in unfolded}
        uses = _gather(columns, n_inputs, foldable, unfolded.union(needed), old, new)
        failed = {column for one in uses.values() for column in fold_lookups(one, old, new)}
        precision = _precision(uses.values(), trees.precision)
        numeric = [one for one in uses.values() if not (one.has_labels or one.fault or failed)]
        fold_thresholds(old, new, [read for one in numeric for read in one.numbers], precision)
        failed.update(column for one in numeric for column in fold_markers(one, old, new, precision))
        if not failed:
            return FoldedSplits(new, old, precision, uses, sorted(unfolded))
        unfolded.update(at for at in read if columns[at] in failed)


def _gather(
    columns: Sequence[EncodedColumn],
    n_inputs: int,
    nodes_of: Mapping[int, Ints],
    computed: Collection[int],
    old: SplitTests,
    new: SplitTests,
) -> dict[int, Uses]:
    """Sort the columns by feature, and send a missing value wherever its column's steps take it."""
    by_feature: dict[int, Uses] = {}
    run_missing = cache(lambda steps: run(steps, np.array([math.nan])))
    for at, column in enumerate(columns):
        if (uses := by_feature.get(column.feature)) is None:
            uses = by_feature[column.feature] = Uses(is_derived=column.feature >= n_inputs)
        value, refused = run_missing(column.steps)
        uses.columns.append(column)
        uses.rejects_missing |= bool(refused[0])
        if at in computed:
            uses.computed.append(column)
        if (nodes := nodes_of.get(at)) is not None:
            new.missing_left[nodes] = old.sides(nodes, value.astype(np.float64))[:, 0]
            if (lookup := first_lookup(column.steps)[1]) is None:
                uses.numbers.append((column, nodes))
            else:
                uses.lookups.append((label_values(column, lookup), (column, nodes)))
    return by_feature


def _precision(uses: Collection[Uses], inner: Precision) -> Precision:
    """The precision of the folded trees: float64 if any column computes in it, or must be derived."""
    if not all(is_bare(column) for one in uses for column in one.computed):
        return "float64"
    wanted = {input_precision(column) for one in uses if not one.has_labels for column in one.used_columns}
    return "float64" if "float64" in wanted else "float32" if "float32" in wanted else inner
