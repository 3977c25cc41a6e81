"""Decide whether a sum of a few trees is constant, by walking them together, depth first.

The walk keeps a box, and a cursor in each tree. A step takes one cursor to a child and narrows the box to
the cells that go there. A branch is out of reach exactly when that leaves a feature with no cell.

For example, let x have the cells 0, 1 and 2, and add up A = (5 if x in {0} else 7) and
B = (-5 if x in {0, 1} else -6):

    box         A    B     sum
    {0}         5   -5     0      B's right side would leave no cell, so it is skipped
    {1}         7   -5     2      the sum varies, which is all that a proof of equality asks
    {2}         7   -6     1

Unlike `search`, this bounds nothing and lays out no table. So it is the quickest way to show that two trees
of one shape are equal, and hopeless for many unlike trees.
"""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np

from treedump.engine.compiled import bare, inlined, kernel, skips_compiling, uncompiled
from treedump.schema import Flags, Floats, Ints
from treedump.solver.cell_trees import (
    EXHAUSTED,
    LEFT,
    CellTrees,
    WalkedBox,
    narrow,
    room_to_narrow,
    whole_box,
)
from treedump.solver.leaf_table import Fields
from treedump.space.axes import PLAIN
from treedump.space.grid import Grid

ROUNDING = 2.0**-23
"""Two float32 roundings of a leaf, relative to its size."""

_UNDERFLOW = 2.0**-149
"""The smallest float32."""
_LIKELY_STEPS_PER_NODE = 8
"""Two trees of one shape take about half as many, and unlike trees mostly show sooner that they differ."""
_UNCOMPILED_SECONDS_PER_STEP = 6e-7
_RUNS_PER_STEP = 16
"""To narrow a box by this many entries of runs takes as long as a step."""


class Terms(NamedTuple):
    """What can be added up. A term is one output of one tree, worth `values[start + stride * leaf]`."""

    root: Ints
    depth: Ints
    n_nodes: Ints
    start: Ints
    stride: Ints
    values: Floats
    formula: Ints
    """Per node: 0, or a number that stands for a linear leaf's formula, and is negated to subtract it."""


class GroupSums(NamedTuple):
    """What the walk met of each group's sum. Each extreme is moved inwards by what rounding could explain.

    So for a sum that is constant up to rounding, `highest` is below `lowest`, with the constant between them.
    """

    highest: Floats
    lowest: Floats
    """Shape (groups, width), as is `highest`."""
    at_highest: Ints
    at_lowest: Ints
    """Shape (groups, slots), as is `at_highest`: a row of cells with that sum; -1 where any cell will do."""
    finished: Flags
    """Per group: the walk met every combination of leaves."""

    @property
    def varies(self) -> Flags:
        """Per group: its sum is shown not to be constant."""
        return np.asarray((self.highest > self.lowest).any(axis=1))

    @property
    def is_constant(self) -> Flags:
        """Per group: its sum is shown to be constant."""
        return self.finished & ~self.varies


class _Path(NamedTuple):
    """For each step on the way to the present box: what it chose, and what it must undo."""

    turn: Ints
    """Which of the group's trees moved."""
    node: Ints
    side: Ints
    top: Ints
    start: Ints
    stop: Ints
    """The top of the `WalkedBox`'s stack and the slot's place in it, before the step."""


def add_up(
    grid: Grid,
    trees: CellTrees,
    terms: Terms,
    groups: Ints,
    most_steps: int,
    *,
    width: int = 1,
    patience: int = 0,
) -> GroupSums:
    """Walk the sum of each group of terms, for at most `most_steps` in all. `groups` has a row for each.

    A group is left as soon as its sum varies. With `patience` the walk goes on for so many steps, and notes
    the rows that show how far it varies. `width` neighbouring values of each leaf are summed side by side.
    """
    (n_groups, size), n_noted_slots = groups.shape, len(grid) if patience else 0

    def attempt(walk: Callable[..., int], steps: int) -> tuple[GroupSums, int]:
        sums = GroupSums(
            highest=np.full((n_groups, width), -np.inf),
            lowest=np.full((n_groups, width), np.inf),
            at_highest=np.full((n_groups, n_noted_slots), -1),
            at_lowest=np.full((n_groups, n_noted_slots), -1),
            finished=np.zeros(n_groups, dtype=np.bool_),
        )
        if not groups.size:
            return sums, steps
        path = np.empty((len(_Path._fields), terms.depth[groups].sum(axis=1).max() + 1), dtype=np.int64)
        arrays = (groups.astype(np.int64).ravel(), terms.root[groups].ravel(), grid.first_cell, grid.oddness)
        parts = tuple(map(tuple, (trees, terms, whole_box(grid), path, arrays)))
        return sums, walk(parts, sums, size, steps, patience)

    # How long a walk takes shows only as it goes, so one that outlasts the guess starts again, compiled.
    n_nodes = terms.n_nodes[groups].astype(np.float64)
    with np.errstate(over="ignore"):
        searching = np.minimum(_LIKELY_STEPS_PER_NODE * n_nodes.prod(axis=1) / size, patience + size).sum()
    likely = int(_LIKELY_STEPS_PER_NODE * n_nodes.sum() + searching)
    if groups.size and skips_compiling(_walk, _UNCOMPILED_SECONDS_PER_STEP * likely):
        sums, steps_left = attempt(uncompiled(_walk), min(likely, most_steps))
        if steps_left >= 0 or most_steps <= likely:
            return sums
    return attempt(_walk, most_steps)[0]


@kernel
def _walk(parts: Fields, sums: GroupSums, size: int, steps_left: int, patience: int) -> int:
    """Walk groups of `size` terms, and return the steps that are left: a negative number if they ran out.

    The trees of a group take turns, so that those of one shape move in step.
    """
    tree_fields, term_fields, box_fields, path_fields, arrays = parts
    trees, terms = CellTrees(*bare(tree_fields)), Terms(*bare(term_fields))
    box, path = WalkedBox(*bare(box_fields)), _Path(*bare(path_fields))
    members, cursors, first_cell, oddness = bare(arrays)
    for group in range(len(sums.finished)):
        first, last = group * size, (group + 1) * size - 1
        top, depth, turn, side = 2 * box.n_slots, 0, first, LEFT
        give_up_below = 0
        while depth > 0 or side != EXHAUSTED:
            steps_left -= 1
            if side == EXHAUSTED or steps_left < give_up_below:  # Undo the last step.
                if depth == 0:
                    break
                depth -= 1
                turn, node, top = path.turn[depth], path.node[depth], path.top[depth]
                slot, cursors[turn], side = trees.slot[node], node, path.side[depth] + 1
                box.start[slot], box.stop[slot] = path.start[depth], path.stop[depth]
                continue

            n_at_leaves = 0
            while n_at_leaves < size and trees.left[cursors[turn]] < 0:
                turn = turn + 1 if turn < last else first
                n_at_leaves += 1
            steps_left -= n_at_leaves
            if n_at_leaves == size:
                for output in range(sums.highest.shape[1]):
                    total, slack = _sum_at_leaves(terms, members, cursors, first, last, output)
                    if total - slack > sums.highest[group, output]:
                        sums.highest[group, output] = total - slack
                        _choose_cells(box, first_cell, oddness, sums.at_highest[group])
                    if total + slack < sums.lowest[group, output]:
                        sums.lowest[group, output] = total + slack
                        _choose_cells(box, first_cell, oddness, sums.at_lowest[group])
                    if sums.highest[group, output] > sums.lowest[group, output]:
                        give_up_below = max(give_up_below, steps_left - patience)
                side = EXHAUSTED
                continue

            node = cursors[turn]
            slot, room = trees.slot[node], room_to_narrow(trees, node, box)
            steps_left -= room // _RUNS_PER_STEP
            if top + room > box.capacity:
                give_up_below = steps_left + 1
                continue
            end = narrow(trees, node, side, box, top)
            if end == top:
                side += 1
                continue
            path.turn[depth], path.node[depth], path.side[depth] = turn, node, side
            path.top[depth], path.start[depth], path.stop[depth] = top, box.start[slot], box.stop[slot]
            box.start[slot], box.stop[slot], cursors[turn] = top, end, trees.left[node] + side
            top, depth, side = end, depth + 1, LEFT
            turn = turn + 1 if turn < last else first
        sums.finished[group] = steps_left >= give_up_below
    return steps_left


@inlined
def _sum_at_leaves(
    terms: Terms, members: Ints, leaves: Ints, first: int, last: int, output: int
) -> tuple[float, float]:
    """The sum of one group's terms at their leaves, and how far rounding could have moved it."""
    total, slack, formula = 0.0, _UNDERFLOW, 0
    for turn in range(first, last + 1):
        term, leaf = members[turn], leaves[turn]
        value = terms.values[terms.start[term] + terms.stride[term] * leaf + output]
        total += value
        slack += ROUNDING * abs(value)
        formula += terms.formula[leaf]
    # Linear leaves that do not cancel can add up to anything, which makes the sum vary at once.
    return total, -inf if formula else slack


@inlined
def _choose_cells(box: WalkedBox, first_cell: Ints, oddness: Ints, row: Ints) -> None:
    """Write the least odd cell of each slot that the box has narrowed, and -1 for the others."""
    for slot in range(len(row)):
        chosen, first = -1, first_cell[slot]
        if box.start[slot] != 2 * slot:
            for at in range(box.start[slot], box.stop[slot], 2):
                for cell in range(box.runs[at], box.runs[at + 1]):
                    if chosen < 0 or oddness[first + cell] < oddness[first + chosen]:
                        chosen = cell
                    if oddness[first + chosen] == PLAIN:
                        break
        row[slot] = chosen
