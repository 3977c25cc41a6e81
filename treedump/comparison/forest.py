"""Lay two models out for the walk: their splits as sets of shared cells, their trees as terms of A - B."""

from dataclasses import dataclass
from hashlib import blake2b
from itertools import pairwise

import numpy as np

from treedump.comparison.normal import NormalForm
from treedump.comparison.space import Side, Space
from treedump.comparison.walk import Forest, Terms
from treedump.schema import Flags, Floats, Ints, Trees
from treedump.schema.arrays import offsets_of, spans

_Intervals = tuple[Ints, Ints, Ints]
"""Nodes, and for each a start and a stop among its feature's cells."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Difference:
    """The first model's terms, then the second's with their signs turned. The arrays are per term."""

    forest: Forest
    terms: Terms
    is_second: Flags
    tree: Ints
    output: Ints
    vote: Floats
    smallest: Floats
    largest: Floats
    """The range of the term's leaves, reachable or not. Unbounded if any is linear."""


def lay_out(space: Space, forms: tuple[NormalForm, NormalForm]) -> Difference:
    a, b = space.sides
    shift = a.model.trees.n_nodes
    intervals = [_left_cells(side) for side in space.sides]
    nodes = np.concatenate([intervals[0][0], intervals[1][0] + shift])
    starts, stops = (np.concatenate([one[part] for one in intervals]) for part in (1, 2))
    order = np.argsort(nodes * (space.n_cells.max(initial=0) + 1) + starts, kind="stable")
    second_left = b.model.trees.left.astype(np.int64)
    forest = Forest(
        left=np.concatenate([a.model.trees.left, np.where(second_left < 0, -1, second_left + shift)]),
        feature=np.concatenate([side.node_axes() for side in space.sides]),
        offsets=2 * offsets_of(np.bincount(nodes, minlength=shift + b.model.trees.n_nodes)),
        bounds=np.column_stack([starts[order], stops[order]]).ravel(),
        values=np.concatenate([form.value.ravel() for form in forms]),
        formula=np.concatenate([_formulas(a, forms[0]), -_formulas(b, forms[1])]),
        n_cells=space.n_cells,
    )
    first = _terms(a.model.trees, forms[0], 1.0, 0, 0)
    second = _terms(b.model.trees, forms[1], -1.0, shift, forms[0].value.size)
    terms = Terms._make(map(np.concatenate, zip(first, second, strict=True)))
    ranges = [_leaf_ranges(side.model.trees, form) for side, form in zip(space.sides, forms, strict=True)]
    smallest, largest = np.sort(np.concatenate(ranges, axis=1) * terms.scale, axis=0)
    is_linear = np.logical_or.reduceat(forest.formula != 0, roots := np.unique(terms.root))
    is_linear = is_linear[np.searchsorted(roots, terms.root)]
    return Difference(
        forest=forest,
        terms=terms,
        is_second=terms.root >= shift,
        tree=np.concatenate([form.tree for form in forms]),
        output=np.concatenate([form.output for form in forms]),
        vote=np.concatenate([form.vote for form in forms]),
        smallest=np.where(is_linear, -np.inf, smallest),
        largest=np.where(is_linear, np.inf, largest),
    )


def _terms(trees: Trees, form: NormalForm, sign: float, first_node: int, first_value: int) -> Terms:
    width = form.value.shape[1]
    return Terms(
        root=trees.roots[form.tree] + first_node,
        depth=trees.depth[trees.offsets[1:] - 1][form.tree].astype(np.int64),
        start=first_value - first_node * width + form.column,
        stride=np.full(len(form.tree), width),
        scale=sign * form.scale,
    )


def _leaf_ranges(trees: Trees, form: NormalForm) -> Floats:
    leaves, starts = form.value[trees.leaves], np.searchsorted(trees.leaves, trees.roots)
    return np.array(
        [end.reduceat(leaves, starts)[form.tree, form.column] for end in (np.minimum, np.maximum)]
    )


def _left_cells(side: Side) -> _Intervals:
    trees = side.model.trees
    parts: list[_Intervals] = [(np.arange(0), np.arange(0), np.arange(0))]
    for feature, nodes in side.splits.items():
        seen = side.seen[feature]
        has_set = np.isnan(trees.threshold[nodes])
        parts += _ordered_cells(trees, nodes, seen)
        if has_set.any():
            parts.append(_member_cells(trees, nodes[has_set], seen))
    nodes, starts, stops = map(np.concatenate, zip(*parts, strict=True))
    return nodes, starts, stops


def _ordered_cells(trees: Trees, nodes: Ints, seen: Floats) -> list[_Intervals]:
    """Cut the cells into runs that are missing, or that rise. A threshold takes the start of each rise."""
    is_missing = np.isnan(seen)
    breaks = 1 + np.flatnonzero((seen[1:] < seen[:-1]) | (is_missing[1:] != is_missing[:-1]))
    numeric, takes_missing = nodes[~np.isnan(trees.threshold[nodes])], nodes[trees.missing_left[nodes]]
    parts, thresholds, ends = [], trees.threshold[numeric], [0, *breaks.tolist(), len(seen)]
    for start, stop in pairwise(ends):
        if is_missing[start]:
            taking, counts = takes_missing, np.full(len(takes_missing), stop - start)
        else:
            counts = seen[start:stop].searchsorted(thresholds, side="right")
            taking, counts = numeric[counts > 0], counts[counts > 0]
        if len(taking):
            parts.append((taking, np.full(len(taking), start), start + counts))
    return parts


def _member_cells(trees: Trees, nodes: Ints, seen: Floats) -> _Intervals:
    assert trees.sets is not None
    assert trees.category_set is not None
    first = trees.sets.offsets[trees.category_set[nodes]]
    sizes = trees.sets.offsets[trees.category_set[nodes] + 1] - first
    members, order = trees.sets.values[spans(first, sizes)], np.argsort(seen)
    low, high = np.searchsorted(seen[order], members), np.searchsorted(seen[order], members, side="right")
    cells = order[spans(low, high - low)]
    return np.repeat(np.repeat(nodes, sizes), high - low), cells, cells + 1


def _formulas(side: Side, form: NormalForm) -> Ints:
    """Digest what each linear leaf adds to its plain value, with all that decides how it reads its inputs."""
    trees, features = side.model.trees, side.model.features
    formulas = np.zeros(trees.n_nodes, dtype=np.int64)
    if trees.linear is None or trees.linear_model is None:
        return formulas
    scales = np.empty(len(trees))
    scales[form.tree] = form.scale
    rules = (features.categories, features.missing_markers, features.fills)
    reading = {feature: (axis, *(one.get(feature) for one in rules)) for feature, axis in side.axis.items()}
    for leaf in np.flatnonzero(trees.linear_model >= 0):
        index, scale = trees.linear_model[leaf], scales[trees.tree[leaf]]
        span = slice(*trees.linear.offsets[index : index + 2])
        slopes = [
            (np.float32(scale * slope), reading[feature])
            for feature, slope in zip(trees.linear.feature[span], trees.linear.coefficient[span], strict=True)
        ]
        if slopes:
            intercept = np.float32(scale * (trees.linear.constant[index] - trees.value[leaf, 0]))
            text = repr((trees.precision, intercept, sorted(slopes, key=repr)))
            formulas[leaf] = int.from_bytes(blake2b(text.encode(), digest_size=7).digest())
    return formulas
