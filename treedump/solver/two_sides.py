"""Questions about one feature, as questions about a model and its copy that read that feature differently.

For a move, each side has an axis of its own for the feature. For monotonicity they share an axis of steps:
the first side reads a step's lower cell, and the second its upper one. Derived features that come from the
feature get an axis on each side, as they may then differ in any way.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from treedump.schema import Flags, Floats, Ints
from treedump.schema.node_values import tree_scales
from treedump.solver.cell_trees import CellTrees, cell_trees
from treedump.solver.sums import TreeSum, sum_of
from treedump.space.axes import Axis
from treedump.space.boxes import CellSets, left_cells
from treedump.space.grid import Grid


@dataclass(frozen=True, eq=False)
class TwoSides:
    """The first slots of `grid` are those of the one-sided grid that it was made from."""

    grid: Grid
    trees: CellTrees
    doubled: list[int]
    """The slots that the second side has a copy of, after all the others."""
    varied: int
    order: Ints | None = None
    """Step i goes from the cell `order[i]` to `order[i + 1]`. None for a move."""

    @cached_property
    def differs(self) -> Flags:
        """Per node: the two sides may take different ways there."""
        return np.isin(self.trees.slot[: self.grid.models[0].trees.n_nodes], [self.varied, *self.doubled])

    def subtract(self, before: Floats, after: Floats, constant: float, stop_at: float = -np.inf) -> TreeSum:
        return sum_of(
            self.grid, self.trees, [-before, after], constant, differs=self.differs, stop_at=stop_at
        )

    def pair(self, row: Ints) -> Ints:
        """A row of cells of this grid as two rows of the one-sided grid."""
        n_slots = len(self.grid) - len(self.doubled)
        pair = np.tile(row[:n_slots], (2, 1))
        pair[1, self.doubled] = row[n_slots:]
        if self.order is not None:
            pair[:, self.varied] = self.order[row[self.varied] :][:2]
        return pair

    def joined(self, pair: Ints) -> Ints:
        """The reverse of `pair`, for a move."""
        return np.append(pair[0], pair[1, self.doubled])


def fed_slots(grid: Grid, slot: int) -> list[int]:
    """The slots of the derived features that come from an input feature."""
    features, held = grid.models[0].features, grid.features()
    derived = np.flatnonzero(held >= features.count).tolist()
    return [one for one in derived if held[slot] in features.inputs_of(held[[one]])]


def _seen_by(axis: Axis, *sides: int) -> Axis:
    return replace(
        axis, readings=dict.fromkeys(sides, axis.readings[0]), given=dict.fromkeys(sides, axis.given[0])
    )


def _doubled(grid: Grid, slots: list[int]) -> list[Axis]:
    axes = [axis if slot in slots else _seen_by(axis, 0, 1) for slot, axis in enumerate(grid.axes)]
    return axes + [_seen_by(grid.axes[slot], 1) for slot in slots]


def move_sides(grid: Grid, slot: int, sets: CellSets | None = None) -> TwoSides:
    """`sets` are the grid's `left_cells`, if they are already known."""
    doubled = [slot, *fed_slots(grid, slot)]
    both, sets = Grid(grid.models * 2, _doubled(grid, doubled)), sets or left_cells(grid)
    return TwoSides(both, cell_trees(both, [sets, sets]), doubled, slot)


def step_sides(grid: Grid, slot: int, order: Ints) -> TwoSides:
    doubled, axis = fed_slots(grid, slot), grid.axes[slot]
    axes, numbers = _doubled(grid, doubled), axis.example()
    axes[slot] = replace(
        axes[slot],
        given={0: numbers[order[:-1]], 1: numbers[order[1:]]},
        oddness=np.zeros(len(order) - 1, dtype=np.int64),
        labels=None,
        cuts=None,
    )
    both = Grid(grid.models * 2, axes)
    return TwoSides(both, cell_trees(both), doubled, slot, order)


def loose_moves(grid: Grid) -> Floats:
    """Shape (slots, raw outputs): a quick bound on how far each slot alone can move each raw output.

    Two rows that differ in one feature part at a split on it, so a tree moves by at most the widest gap
    between the leaves on the two sides of such a split. A median or an extreme moves no more than a tree.
    """
    model, held, parts = grid.models[0], grid.features(), []
    for member in model.member_models:
        trees, outputs = member.trees, member.outputs
        values = trees.value * tree_scales(trees, outputs)[trees.tree]
        lowest, highest = trees.sum_up(values.copy(), np.minimum), trees.sum_up(values, np.maximum)
        left, owners = (
            trees.left[trees.splits],
            held.searchsorted(trees.feature[trees.splits]) * len(trees) + trees.tree[trees.splits],
        )
        gaps = np.maximum(highest[left] - lowest[left + 1], highest[left + 1] - lowest[left])
        owners, which = np.unique(owners, return_inverse=True)
        widest, moves = np.zeros((len(owners), trees.width)), np.zeros((len(grid), outputs.count))
        np.maximum.at(widest, which, gaps)
        places = (owners[:, None] // len(trees), trees.fed_outputs[owners % len(trees)])
        (np.add if outputs.is_additive else np.maximum).at(moves, places, widest)
        if trees.linear is not None:
            moves[held.searchsorted(trees.used_features)] = np.inf
        parts.append(moves)
    moves = np.hstack(parts)
    for slot in np.flatnonzero(held >= model.features.count).tolist():
        moves[held.searchsorted(model.features.inputs_of(held[[slot]]))] += moves[slot]
    return moves
