"""Walk several trees together through every combination of leaves that some input reaches.

Each feature's values are numbered cells. A set of cells, be it a split's left side or the inputs that have
come this far, is a sorted list of bounds: start, stop, start, stop. So thresholds, category sets and missing
values are all one case, and a branch is out of reach exactly when its set is empty.
"""

from typing import NamedTuple

import numpy as np

from treedump.engine.compiled import kernel
from treedump.schema import Flags, Floats, Ints

ROUNDING = 2.0**-23
"""Two float32 roundings of a leaf, relative to its size."""

_UNDERFLOW = 2.0**-149
_ROOM_FOR_BOUNDS = 2**22
_LEFT, _EXHAUSTED = 0, 2


class Forest(NamedTuple):
    """The nodes of both models, on shared features and cells."""

    left: Ints
    feature: Ints
    offsets: Ints
    """The cells that go left at a node are `bounds[offsets[node]:offsets[node + 1]]`."""
    bounds: Ints
    values: Floats
    """Flat. `Terms` say where a leaf's value is."""
    formula: Ints
    """Per node: 0, or a number that stands for a linear leaf's formula. The second model's are negated."""
    n_cells: Ints


class Terms(NamedTuple):
    """Trees to add up. At a leaf, a term is worth `scale * values[start + stride * leaf]`."""

    root: Ints
    depth: Ints
    start: Ints
    stride: Ints
    scale: Floats


class Sums(NamedTuple):
    """For each group of terms, the constants that its sum is within rounding of at every input."""

    low: Floats
    high: Floats
    """Shape (groups, width), like `low`. Below it if the sum is not constant."""
    finished: Flags
    witnesses: Ints
    """Shape (groups, 2, features): the cells at which `low` and `high` were set; -1 where any will do."""

    @property
    def varies(self) -> Flags:
        return np.asarray((self.low > self.high).any(axis=1))

    @property
    def is_constant(self) -> Flags:
        return self.finished & ~self.varies


def walk(forest: Forest, terms: Terms, groups: Ints, budget: int, width: int = 1, patience: int = 0) -> Sums:
    """Add up the terms that each row of `groups` lists, in at most `budget` steps for them all.

    `width` columns of the leaves are summed side by side. A group is left as soon as its sum varies or, to
    gather witnesses of how far it does, `patience` steps later.
    """
    n_groups, n_features = len(groups), len(forest.n_cells)
    sums = Sums(
        np.full((n_groups, width), -np.inf),
        np.full((n_groups, width), np.inf),
        np.zeros(n_groups, dtype=np.bool_),
        np.full((n_groups, 2, n_features if patience else 0), -1, dtype=np.int64),
    )
    if groups.size:
        # Every feature starts with all of its cells.
        arena = np.zeros(2 * n_features + _ROOM_FOR_BOUNDS, dtype=np.int64)
        arena[1 : 2 * n_features : 2] = forest.n_cells
        region = 2 * np.arange(n_features)[:, None] + np.array([0, 2])
        trail = np.empty((terms.depth[groups].sum(axis=1).max(), 6), dtype=np.int64)
        cursors = np.ascontiguousarray(terms.root[groups])
        groups = np.ascontiguousarray(groups, dtype=np.int64)
        _walk_groups(forest, terms, groups, cursors, arena, region, trail, int(budget), patience, sums)
    return sums


@kernel
def _walk_groups(
    forest: Forest,
    terms: Terms,
    groups: Ints,
    cursors: Ints,
    arena: Ints,
    region: Ints,
    trail: Ints,
    budget: int,
    patience: int,
    sums: Sums,
) -> None:
    """Depth first, with the trees taking turns, so that trees of one shape move in step.

    `region[feature]` is the slice of `arena` that holds the feature's remaining cells, and `trail` is what
    each step must undo.
    """
    size = groups.shape[1]
    for group in range(len(groups)):
        cursor = cursors[group]
        top, depth, turn, side, deadline = 2 * len(region), 0, 0, _LEFT, 0
        while depth > 0 or side != _EXHAUSTED:
            budget -= 1
            if side == _EXHAUSTED or budget < deadline:
                if depth == 0:
                    break
                depth -= 1
                turn, node, side, top = trail[depth, 0], trail[depth, 1], trail[depth, 2] + 1, trail[depth, 3]
                feature, cursor[turn] = forest.feature[node], node
                region[feature, 0], region[feature, 1] = trail[depth, 4], trail[depth, 5]
                continue

            passed = 0
            while passed < size and forest.left[cursor[turn]] < 0:
                turn, passed = (turn + 1 if turn + 1 < size else 0), passed + 1
            budget -= passed
            if passed == size:
                if _add_leaves(forest, terms, groups[group], cursor, arena, region, sums, group):
                    deadline = max(deadline, budget - patience)
                side = _EXHAUSTED
                continue

            node = cursor[turn]
            feature = forest.feature[node]
            start, stop = region[feature, 0], region[feature, 1]
            most_bounds = stop - start + forest.offsets[node + 1] - forest.offsets[node]
            budget -= most_bounds // 8
            if top + 2 * most_bounds > len(arena):
                deadline = budget + 1
                continue
            end = _narrow(forest, node, side, arena, start, stop, top)
            if end == top:
                side += 1
                continue
            trail[depth, 0], trail[depth, 1], trail[depth, 2] = turn, node, side
            trail[depth, 3], trail[depth, 4], trail[depth, 5] = top, start, stop
            region[feature, 0], region[feature, 1], cursor[turn] = top, end, forest.left[node] + side
            top, depth, turn, side = end, depth + 1, (turn + 1 if turn + 1 < size else 0), _LEFT
        sums.finished[group] = budget >= deadline


@kernel
def _narrow(forest: Forest, node: int, side: int, arena: Ints, start: int, stop: int, top: int) -> int:
    """Write, from `top`, the cells of `arena[start:stop]` that take this side. Gives where they end."""
    first, last = forest.offsets[node], forest.offsets[node + 1]
    bound = first
    for at in range(start, stop, 2):
        cell, end = arena[at], arena[at + 1]
        while cell < end:
            while bound < last and forest.bounds[bound] <= cell:
                bound += 1
            until = min(end, forest.bounds[bound]) if bound < last else end
            if (bound - first) % 2 != side:
                arena[top], arena[top + 1] = cell, until
                top += 2
            cell = until
    return top


@kernel
def _add_leaves(
    forest: Forest,
    terms: Terms,
    members: Ints,
    leaves: Ints,
    arena: Ints,
    region: Ints,
    sums: Sums,
    group: int,
) -> bool:
    """Tighten the group's bounds with one combination of leaves. Tells whether its sum varies."""
    varies = False
    for column in range(sums.low.shape[1]):
        total, slack, formula = 0.0, _UNDERFLOW, 0
        for turn in range(len(members)):
            term, leaf = members[turn], leaves[turn]
            value = terms.scale[term] * forest.values[terms.start[term] + terms.stride[term] * leaf + column]
            total, slack, formula = (
                total + value,
                slack + ROUNDING * abs(value),
                formula + forest.formula[leaf],
            )
        if formula:
            slack = -np.inf
        if total - slack > sums.low[group, column]:
            sums.low[group, column] = total - slack
            _record(arena, region, sums.witnesses[group, 0])
        if total + slack < sums.high[group, column]:
            sums.high[group, column] = total + slack
            _record(arena, region, sums.witnesses[group, 1])
        varies |= sums.low[group, column] > sums.high[group, column]
    return varies


@kernel
def _record(arena: Ints, region: Ints, witness: Ints) -> None:
    for feature in range(len(witness)):
        start = region[feature, 0]
        witness[feature] = -1 if start == 2 * feature else arena[start]
