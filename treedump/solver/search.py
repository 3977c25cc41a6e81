"""Search the boxes in which a sum of trees is constant, depth first, for its lowest and highest value.

The search keeps a box, and a cursor in each tree. A step takes one cursor to a child and narrows the box to
the cells that go there. A branch is out of reach exactly when that leaves a feature with no cell.

For example, let x have the cells 0, 1 and 2, and add up A = (5 if x in {0} else 7) and
B = (-5 if x in {0, 1} else -6):

    box         A    B     sum
    {0}         5   -5     0      B's right side would leave no cell, so it is skipped
    {1}         7   -5     2      the sum varies, which is all that a proof of equality asks
    {2}         7   -6     1

Asked instead whether the sum gets above 1.5, the search first bounds each box by the sum of each tree's best
leaf that the box still reaches. For {0} that is 5 - 5, so the box is dropped without a look at B's splits.
"""

from typing import NamedTuple

import numpy as np

from treedump.engine.compiled import inlined, kernel
from treedump.schema import Flags, Floats, Ints
from treedump.space.boxes import CellSets
from treedump.space.grid import Grid

ROUNDING = 2.0**-23
"""Two float32 roundings of a leaf, relative to its size."""

_UNDERFLOW = 2.0**-149
_ROOM_FOR_BOUNDS = 2**22
_LEFT, _RIGHT, _EXHAUSTED = 0, 1, 2


class CellTrees(NamedTuple):
    """Nodes whose splits are sets of cells. A set is a sorted list of bounds: start, stop, start, stop."""

    left: Ints
    slot: Ints
    offsets: Ints
    """The cells that go left at a node are `bounds[offsets[node]:offsets[node + 1]]`."""
    bounds: Ints
    values: Floats
    """Flat. `Terms` say where a leaf's value is."""
    formula: Ints
    """Per node: 0, or a number that stands for a linear leaf's formula, and is negated to subtract it."""

    @staticmethod
    def of(left: Ints, slot: Ints, sets: list[CellSets], values: Floats, formula: Ints) -> "CellTrees":
        """`sets` holds the cells that go left at each node, in one or more parts."""
        offsets = 2 * np.concatenate([[0], *(one.sizes for one in sets)]).cumsum()
        bounds = np.concatenate([np.column_stack([one.start, one.stop]).ravel() for one in sets])
        return CellTrees(left, slot, offsets, bounds, values, formula)


class Terms(NamedTuple):
    """Trees to add up. At a leaf, a term is worth `values[start + stride * leaf]`."""

    root: Ints
    depth: Ints
    start: Ints
    stride: Ints


class Sums(NamedTuple):
    """What the search met of each group's sum. Each extreme is moved inwards by what rounding explains."""

    highest: Floats
    lowest: Floats
    """Shape (groups, width), like `highest`."""
    at_highest: Ints
    at_lowest: Ints
    """Shape (groups, slots), like `at_highest`: a row of cells with that sum; -1 where any cell will do."""
    finished: Flags

    @property
    def varies(self) -> Flags:
        return np.asarray((self.highest > self.lowest).any(axis=1))

    @property
    def is_constant(self) -> Flags:
        return self.finished & ~self.varies


class _Box(NamedTuple):
    """The cells that are left of a slot are `bounds[start[slot]:stop[slot]]`. `bounds` grows as a stack."""

    bounds: Ints
    start: Ints
    stop: Ints
    first_cell: Ints
    oddness: Ints
    """The grid's, like `first_cell`."""


class _Trail(NamedTuple):
    """For each step on the way to the present box: what it chose, and what it must undo."""

    turn: Ints
    node: Ints
    side: Ints
    top: Ints
    start: Ints
    stop: Ints
    waiting: Ints
    """Scratch space for bounding a tree."""


def search(
    grid: Grid,
    trees: CellTrees,
    terms: Terms,
    groups: Ints,
    budget: int,
    *,
    width: int = 1,
    patience: int = 0,
    above: float | None = None,
) -> tuple[Sums, int]:
    """Add up the terms that each row of `groups` lists. Gives what is left of `budget` steps for them all.

    A group is left as soon as its sum varies or, to find rows that show how far it does, `patience` steps
    later. With `above`, that number stands in for the lowest sum, and only boxes that could beat both it and
    the highest sum so far are searched. `width` neighbouring values of each leaf are summed side by side.
    """
    n_groups, n_slots = len(groups), len(grid)
    sums = Sums(
        highest=np.full((n_groups, width), -np.inf),
        lowest=np.full((n_groups, width), np.inf if above is None else above),
        at_highest=np.full((n_groups, n_slots if patience else 0), -1),
        at_lowest=np.full((n_groups, n_slots if patience else 0), -1),
        finished=np.zeros(n_groups, dtype=np.bool_),
    )
    if groups.size:
        bounds, start = np.zeros(2 * n_slots + _ROOM_FOR_BOUNDS, dtype=np.int64), 2 * np.arange(n_slots)
        bounds[start + 1] = grid.n_cells
        box = _Box(bounds, start, start + 2, grid.first_cell, grid.oddness)
        most_steps = terms.depth[groups].sum(axis=1).max() + 1
        trail = _Trail._make(np.empty((len(_Trail._fields), most_steps), dtype=np.int64))
        groups = np.ascontiguousarray(groups, dtype=np.int64)
        cursors, is_bounded = terms.root[groups], above is not None
        budget = _search(trees, terms, groups, cursors, box, trail, int(budget), patience, is_bounded, sums)
    return sums, budget


@kernel
def _search(
    trees: CellTrees,
    terms: Terms,
    groups: Ints,
    cursors: Ints,
    box: _Box,
    trail: _Trail,
    budget: int,
    patience: int,
    is_bounded: bool,
    sums: Sums,
) -> int:
    """The trees take turns, so that those of one shape move in step; under a bound, the best one moves."""
    size = groups.shape[1]
    for group in range(len(groups)):
        members, cursor = groups[group], cursors[group]
        top, depth, turn, side, deadline = 2 * len(box.start), 0, 0, _LEFT, 0
        while depth > 0 or side != _EXHAUSTED:
            budget -= 1
            if side == _EXHAUSTED or budget < deadline:
                if depth == 0:
                    break
                depth -= 1
                turn, node, top = trail.turn[depth], trail.node[depth], trail.top[depth]
                slot, cursor[turn], side = trees.slot[node], node, trail.side[depth] + 1
                box.start[slot], box.stop[slot] = trail.start[depth], trail.stop[depth]
                continue

            if is_bounded and side == _LEFT:
                bound, turn, work = _bound(trees, terms, members, cursor, box, trail.waiting)
                budget -= work
                if bound <= max(sums.lowest[group, 0], sums.highest[group, 0]):
                    side = _EXHAUSTED
                    continue
            n_at_leaves = 0
            while n_at_leaves < size and trees.left[cursor[turn]] < 0:
                turn, n_at_leaves = (turn + 1 if turn + 1 < size else 0), n_at_leaves + 1
            budget -= n_at_leaves
            if n_at_leaves == size:
                if _add_leaves(trees, terms, members, cursor, box, sums, group, is_bounded):
                    deadline = max(deadline, budget - patience)
                side = _EXHAUSTED
                continue

            node = cursor[turn]
            slot = trees.slot[node]
            start, stop = box.start[slot], box.stop[slot]
            most_bounds = stop - start + trees.offsets[node + 1] - trees.offsets[node]
            budget -= most_bounds // 8
            if top + 2 * most_bounds > len(box.bounds):
                deadline = budget + 1
                continue
            end = _narrow(trees, node, side, box, top)
            if end == top:
                side += 1
                continue
            trail.turn[depth], trail.node[depth], trail.side[depth] = turn, node, side
            trail.top[depth], trail.start[depth], trail.stop[depth] = top, start, stop
            box.start[slot], box.stop[slot], cursor[turn] = top, end, trees.left[node] + side
            top, depth, turn, side = end, depth + 1, (turn + 1 if turn + 1 < size else 0), _LEFT
        sums.finished[group] = budget >= deadline
    return budget


@inlined
def _narrow(trees: CellTrees, node: int, side: int, box: _Box, top: int) -> int:
    """Write, from `top`, the box's cells that take this side, and give where they end.

    With a `top` of -1 nothing is written, and the result is -1 only if there are no such cells.
    """
    first, last, slot = trees.offsets[node], trees.offsets[node + 1], trees.slot[node]
    bound = first
    for at in range(box.start[slot], box.stop[slot], 2):
        cell, end = box.bounds[at], box.bounds[at + 1]
        while cell < end:
            while bound < last and trees.bounds[bound] <= cell:
                bound += 1
            until = min(end, trees.bounds[bound]) if bound < last else end
            if (bound - first) % 2 != side:
                if top < 0:
                    return 0
                box.bounds[top], box.bounds[top + 1] = cell, until
                top += 2
            cell = until
    return top


@inlined
def _bound(
    trees: CellTrees, terms: Terms, members: Ints, cursor: Ints, box: _Box, waiting: Ints
) -> tuple[float, int, int]:
    """The sum of each tree's best leaf within the box, the open tree whose leaf is best, and the work."""
    total, leader, leading, work = 0.0, 0, -np.inf, 0
    for turn in range(len(members)):
        best, waiting[0], n_waiting = -np.inf, cursor[turn], 1
        while n_waiting:
            node, n_waiting, work = waiting[n_waiting - 1], n_waiting - 1, work + 1
            if trees.left[node] < 0:
                best = max(
                    best, trees.values[terms.start[members[turn]] + terms.stride[members[turn]] * node]
                )
                continue
            for side in range(_LEFT, _RIGHT + 1):
                if _narrow(trees, node, side, box, -1) >= 0:
                    waiting[n_waiting], n_waiting = trees.left[node] + side, n_waiting + 1
        total += best
        if best > leading and trees.left[cursor[turn]] >= 0:
            leader, leading = turn, best
    return total, leader, work


@inlined
def _add_leaves(
    trees: CellTrees,
    terms: Terms,
    members: Ints,
    leaves: Ints,
    box: _Box,
    sums: Sums,
    group: int,
    is_bounded: bool,
) -> bool:
    """Note the sum of one combination of leaves. Tells whether the group's sum now varies."""
    varies = False
    for output in range(sums.highest.shape[1]):
        total, slack, formula = 0.0, _UNDERFLOW, 0
        for turn in range(len(members)):
            term, leaf = members[turn], leaves[turn]
            value = trees.values[terms.start[term] + terms.stride[term] * leaf + output]
            total += value
            slack += ROUNDING * abs(value)
            formula += trees.formula[leaf]
        if formula:  # Linear leaves that do not cancel can add up to anything.
            slack = -np.inf
        if total - slack > sums.highest[group, output]:
            sums.highest[group, output] = total - slack
            _choose_cells(box, sums.at_highest[group])
        if not is_bounded and total + slack < sums.lowest[group, output]:
            sums.lowest[group, output] = total + slack
            _choose_cells(box, sums.at_lowest[group])
        varies |= sums.highest[group, output] > sums.lowest[group, output]
    return varies


@inlined
def _choose_cells(box: _Box, row: Ints) -> None:
    """Write the least odd cell of each slot that the box has narrowed, and -1 for the others."""
    for slot in range(len(row)):
        row[slot], oddness = -1, box.oddness[box.first_cell[slot] :]
        if box.start[slot] == 2 * slot:
            continue
        for at in range(box.start[slot], box.stop[slot], 2):
            for cell in range(box.bounds[at], box.bounds[at + 1]):
                if row[slot] < 0 or oddness[cell] < oddness[row[slot]]:
                    row[slot] = cell
                if oddness[row[slot]] == 0:
                    break
