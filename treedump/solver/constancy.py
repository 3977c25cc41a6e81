"""Decide whether a sum of a few trees is constant, by walking them together, depth first.

The walk keeps a box, and a cursor in each tree. A step takes one cursor to a child and narrows the box to
the cells that go there. A branch is out of reach exactly when that leaves a feature with no cell.

For example, let x have the cells 0, 1 and 2, and add up A = (5 if x in {0} else 7) and
B = (-5 if x in {0, 1} else -6):

    box         A    B     sum
    {0}         5   -5     0      B's right side would leave no cell, so it is skipped
    {1}         7   -5     2      the sum varies, which is all that a proof of equality asks
    {2}         7   -6     1
"""

from typing import NamedTuple

import numpy as np

from treedump.engine.compiled import inlined, kernel
from treedump.schema import Flags, Floats, Ints
from treedump.solver.cell_trees import EXHAUSTED, LEFT, CellTrees, WalkedBox, most_written, narrow, whole_box
from treedump.space.grid import Grid

ROUNDING = 2.0**-23
"""Two float32 roundings of a leaf, relative to its size."""

_UNDERFLOW = 2.0**-149


class WalkedSum(NamedTuple):
    """Trees to add up. At a leaf, a term is worth `values[start + stride * leaf]`."""

    root: Ints
    depth: Ints
    start: Ints
    stride: Ints
    values: Floats
    formula: Ints
    """Per node: 0, or a number that stands for a linear leaf's formula, and is negated to subtract it."""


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


class _Trail(NamedTuple):
    """For each step on the way to the present box: what it chose, and what it must undo."""

    turn: Ints
    node: Ints
    side: Ints
    top: Ints
    start: Ints
    stop: Ints


def add_up(
    grid: Grid,
    trees: CellTrees,
    terms: WalkedSum,
    groups: Ints,
    budget: int,
    *,
    width: int = 1,
    patience: int = 0,
) -> tuple[Sums, int]:
    """Add up the terms that each row of `groups` lists. Gives what is left of `budget` steps for them all.

    A group is left as soon as its sum varies or, to find rows that show how far it does, `patience` steps
    later. `width` neighbouring values of each leaf are summed side by side.
    """
    n_groups, n_slots = len(groups), len(grid)
    sums = Sums(
        highest=np.full((n_groups, width), -np.inf),
        lowest=np.full((n_groups, width), np.inf),
        at_highest=np.full((n_groups, n_slots if patience else 0), -1),
        at_lowest=np.full((n_groups, n_slots if patience else 0), -1),
        finished=np.zeros(n_groups, dtype=np.bool_),
    )
    if groups.size:
        most_steps = terms.depth[groups].sum(axis=1).max() + 1
        trail = _Trail._make(np.empty((len(_Trail._fields), most_steps), dtype=np.int64))
        groups = np.ascontiguousarray(groups, dtype=np.int64)
        oddness = (grid.first_cell, grid.oddness)
        budget = _walk(
            trees,
            terms,
            groups,
            terms.root[groups],
            whole_box(grid),
            oddness,
            trail,
            int(budget),
            patience,
            sums,
        )
    return sums, budget


@kernel
def _walk(
    trees: CellTrees,
    terms: WalkedSum,
    groups: Ints,
    cursors: Ints,
    box: WalkedBox,
    oddness: tuple[Ints, Ints],
    trail: _Trail,
    budget: int,
    patience: int,
    sums: Sums,
) -> int:
    """The trees take turns, so that those of one shape move in step."""
    size = groups.shape[1]
    for group in range(len(groups)):
        members, cursor = groups[group], cursors[group]
        top, depth, turn, side, deadline = 2 * len(box.start), 0, 0, LEFT, 0
        while depth > 0 or side != EXHAUSTED:
            budget -= 1
            if side == EXHAUSTED or budget < deadline:
                if depth == 0:
                    break
                depth -= 1
                turn, node, top = trail.turn[depth], trail.node[depth], trail.top[depth]
                slot, cursor[turn], side = trees.slot[node], node, trail.side[depth] + 1
                box.start[slot], box.stop[slot] = trail.start[depth], trail.stop[depth]
                continue

            n_at_leaves = 0
            while n_at_leaves < size and trees.left[cursor[turn]] < 0:
                turn, n_at_leaves = (turn + 1 if turn + 1 < size else 0), n_at_leaves + 1
            budget -= n_at_leaves
            if n_at_leaves == size:
                if _add_leaves(terms, members, cursor, box, oddness, sums, group):
                    deadline = max(deadline, budget - patience)
                side = EXHAUSTED
                continue

            node = cursor[turn]
            slot = trees.slot[node]
            start, stop = box.start[slot], box.stop[slot]
            room = most_written(trees, node, box)
            budget -= room // 16
            if top + room > len(box.runs):
                deadline = budget + 1
                continue
            end = narrow(trees, node, side, box, top)
            if end == top:
                side += 1
                continue
            trail.turn[depth], trail.node[depth], trail.side[depth] = turn, node, side
            trail.top[depth], trail.start[depth], trail.stop[depth] = top, start, stop
            box.start[slot], box.stop[slot], cursor[turn] = top, end, trees.left[node] + side
            top, depth, turn, side = end, depth + 1, (turn + 1 if turn + 1 < size else 0), LEFT
        sums.finished[group] = budget >= deadline
    return budget


@inlined
def _add_leaves(
    terms: WalkedSum,
    members: Ints,
    leaves: Ints,
    box: WalkedBox,
    oddness: tuple[Ints, Ints],
    sums: Sums,
    group: int,
) -> bool:
    """Note the sum of one combination of leaves. Tells whether the group's sum now varies."""
    varies = False
    for output in range(sums.highest.shape[1]):
        total, slack, formula = 0.0, _UNDERFLOW, 0
        for turn in range(len(members)):
            term, leaf = members[turn], leaves[turn]
            value = terms.values[terms.start[term] + terms.stride[term] * leaf + output]
            total += value
            slack += ROUNDING * abs(value)
            formula += terms.formula[leaf]
        if formula:  # Linear leaves that do not cancel can add up to anything.
            slack = -np.inf
        if total - slack > sums.highest[group, output]:
            sums.highest[group, output] = total - slack
            _choose_cells(box, *oddness, sums.at_highest[group])
        if total + slack < sums.lowest[group, output]:
            sums.lowest[group, output] = total + slack
            _choose_cells(box, *oddness, sums.at_lowest[group])
        varies |= sums.highest[group, output] > sums.lowest[group, output]
    return varies


@inlined
def _choose_cells(box: WalkedBox, first_cell: Ints, all_oddness: Ints, row: Ints) -> None:
    """Write the least odd cell of each slot that the box has narrowed, and -1 for the others."""
    for slot in range(len(row)):
        row[slot], oddness = -1, all_oddness[first_cell[slot] :]
        if box.start[slot] == 2 * slot:
            continue
        for at in range(box.start[slot], box.stop[slot], 2):
            for cell in range(box.runs[at], box.runs[at + 1]):
                if row[slot] < 0 or oddness[cell] < oddness[row[slot]]:
                    row[slot] = cell
                if oddness[row[slot]] == 0:
                    break
