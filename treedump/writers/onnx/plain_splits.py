"""Give the tree operator extra columns, so that each of its splits is `x <= threshold` and nothing more.

ONNX Runtime has a quick loop for such an operator. One test for equality, or one split that sends a missing
value left, takes all the trees off it.
"""

from dataclasses import replace

import numpy as np

from treedump.rewrite import sets
from treedump.schema import Flags, Floats, Trees
from treedump.writers.onnx.graph import GraphBuilder
from treedump.writers.onnx.inputs import NUMBER_TYPES

_STEPS_PER_COLUMN = 4
"""The steps down a tree that a row must take for each column that is copied, for the copy to pay."""
_PICKING_COST = 4
"""To pick a column out of a matrix costs about this many times as much as to copy it with the rest."""
_FEWEST_STEPS = 100
"""With fewer, the added operators cost more than they save."""


def with_plain_splits(graph: GraphBuilder, matrix: str, width: int, trees: Trees) -> tuple[str, Trees]:
    """A wider matrix and the trees that read it; or those given, where that would not be quicker."""
    on_sets, members = sets.members_of(trees)
    if len(on_sets) > trees.has_set.sum():  # A set of several members keeps its tests for equality.
        return matrix, trees
    to_left = np.flatnonzero(trees.missing_left & (trees.left >= 0) & ~trees.has_set)
    filled = np.unique(trees.feature[to_left]).astype(np.int64)
    if _PICKING_COST * len(filled) > width:
        filled = np.arange(width)
    tests = np.column_stack([trees.feature[on_sets], members, trees.missing_left[on_sets]])
    tests, test_position = np.unique(tests, axis=0, return_inverse=True)
    n_added, n_steps = len(filled) + len(tests), np.maximum.reduceat(trees.depth, trees.roots).sum()
    if not n_added or n_steps < max(_FEWEST_STEPS, _STEPS_PER_COLUMN * (width + n_added)):
        return matrix, trees

    parts = [matrix]
    if len(filled):
        columns = matrix if len(filled) == width else graph.add("Gather", matrix, filled, axis=1)
        parts.append(_imputed(graph, columns, np.array(-np.inf, dtype=trees.precision)))
    features, values, takes_missing = tests.T
    for tested in np.unique(features).astype(np.int64):
        own = features == tested
        column = graph.add("Gather", matrix, np.array([tested]), axis=1)
        parts.append(_indicators(graph, column, values[own].astype(trees.precision), takes_missing[own] > 0))

    feature, threshold, is_set = trees.feature.copy(), trees.threshold.copy(), trees.has_set
    feature[to_left] = width + np.searchsorted(filled, trees.feature[to_left])
    feature[on_sets], threshold[on_sets] = width + len(filled) + test_position.ravel(), 0.5
    plain = replace(trees, feature=feature, threshold=threshold, sets=None, category_set=None)
    # A member's indicator is 1, which goes right.
    plain = replace(sets.swapped(plain, is_set), missing_left=np.zeros_like(is_set))
    return graph.side_by_side(parts), plain


def _imputed(graph: GraphBuilder, columns: str, fills: Floats) -> str:
    return graph.add("Where", graph.add("IsNaN", columns), fills, columns)


def _indicators(graph: GraphBuilder, column: str, members: Floats, takes_missing: Flags) -> str:
    """For each member, 1 where the column holds it, or is missing and its set takes that; otherwise 0."""
    if takes_missing.any():
        column = _imputed(graph, column, np.where(takes_missing, members, np.nan))
    return graph.add("Cast", graph.add("Equal", column, members), to=NUMBER_TYPES[members.dtype.name])
