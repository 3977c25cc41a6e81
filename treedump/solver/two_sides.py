"""Turn a question about one feature into one about a model and its copy, which read that feature differently.

A row of the two-sided grid stands for two inputs that differ in that feature alone. With the slots (age,
income) and a question about income:

    for a move        (age, income, income')    The first side reads income, and the second income'.
    for monotonicity  (age, step)               At step i, the sides read income's cells i and i + 1.

Derived features that come from the feature get a slot on each side, as they may then differ in any way.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from treedump.model import Model
from treedump.schema import Flags, Floats, Ints
from treedump.schema.node_values import tree_scales
from treedump.solver.cell_trees import CellTrees, cell_trees
from treedump.solver.summing import sum_of
from treedump.solver.sums import TreeSum
from treedump.space.axes import Axis
from treedump.space.boxes import CellSets, left_cells
from treedump.space.grid import Grid


@dataclass(frozen=True, eq=False)
class TwoSides:
    """A model and its copy on one grid, whose first slots are those of the model's own grid."""

    grid: Grid
    trees: CellTrees
    doubled: list[int]
    """The slots of which the second side has a copy. The copies come after all other slots."""
    varied: int
    """The slot of the feature that the question is about."""
    order: Ints | None = None
    """Step i goes from the cell `order[i]` to `order[i + 1]`. None for a move."""

    @cached_property
    def differs(self) -> Flags:
        """Per node of the model: whether the two sides may go different ways there."""
        return np.isin(self.trees.slot[: self.grid.models[0].trees.n_nodes], [self.varied, *self.doubled])

    def subtract(self, before: Floats, after: Floats, constant: float, stop_at: float = -np.inf) -> TreeSum:
        """The second side's sum less the first's, plus a constant, from a value per node for each side."""
        return sum_of(
            self.grid, self.trees, [-before, after], constant, differs=self.differs, stop_at=stop_at
        )

    def pair(self, row: Ints) -> Ints:
        """Shape (2, slots): the two rows of the model's own grid that a row of this grid stands for."""
        n_slots = len(self.grid) - len(self.doubled)
        pair = np.tile(row[:n_slots], (2, 1))
        pair[1, self.doubled] = row[n_slots:]
        if self.order is not None:
            pair[:, self.varied] = self.order[row[self.varied] :][:2]
        return pair

    def joined(self, pair: Ints) -> Ints:
        """The reverse of `pair`, for a move."""
        return np.append(pair[0], pair[1, self.doubled])


def _derived_slots(grid: Grid, slot: int) -> list[int]:
    """The slots of the derived features that come from an input feature."""
    features, held = grid.models[0].features, grid.features()
    derived = np.flatnonzero(held >= features.count).tolist()
    return [one for one in derived if held[slot] in features.inputs_of(held[[one]])]


def _seen_by(axis: Axis, *sides: int) -> Axis:
    """The model's axis, as read by these sides."""
    return replace(
        axis, readings=dict.fromkeys(sides, axis.readings[0]), given=dict.fromkeys(sides, axis.given[0])
    )


def _doubled(grid: Grid, slots: list[int]) -> list[Axis]:
    axes = [axis if slot in slots else _seen_by(axis, 0, 1) for slot, axis in enumerate(grid.axes)]
    return axes + [_seen_by(grid.axes[slot], 1) for slot in slots]


def move_sides(grid: Grid, slot: int, sets: CellSets | None = None) -> TwoSides:
    """The two sides for a slot's largest move.

    `sets` are the grid's `left_cells`, if they are already known.
    """
    doubled = [slot, *_derived_slots(grid, slot)]
    both, sets = Grid(grid.models * 2, _doubled(grid, doubled)), sets or left_cells(grid)
    return TwoSides(both, cell_trees(both, [sets, sets]), doubled, slot)


def step_sides(grid: Grid, slot: int, order: Ints) -> TwoSides:
    """The two sides for the steps of a slot from each cell of `order` to the next."""
    doubled, axis = _derived_slots(grid, slot), grid.axes[slot]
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
    model, held = grid.models[0], grid.features()
    moves = np.hstack([_moves_of_member(member, held) for member in model.member_models])
    for slot in np.flatnonzero(
        held >= model.features.count
    ).tolist():  # An input moves what is derived from it.
        moves[held.searchsorted(model.features.inputs_of(held[[slot]]))] += moves[slot]
    return moves


def _moves_of_member(member: Model, held: Ints) -> Floats:
    """`loose_moves` for one member's raw outputs. `held` has the feature in each slot."""
    trees, outputs, splits = member.trees, member.outputs, member.trees.splits
    values = trees.value * tree_scales(trees, outputs)[trees.tree]
    lowest, highest = trees.sum_up(values.copy(), np.minimum), trees.sum_up(values, np.maximum)
    left = trees.left[splits]
    gaps = np.maximum(highest[left] - lowest[left + 1], highest[left + 1] - lowest[left])

    # The widest gap for each pair of a slot and a tree.
    pairs, pair_of_split = np.unique(
        held.searchsorted(trees.feature[splits]) * len(trees) + trees.tree[splits], return_inverse=True
    )
    widest = np.zeros((len(pairs), trees.width))
    np.maximum.at(widest, pair_of_split, gaps)
    slot, tree = np.divmod(pairs, len(trees))
    moves = np.zeros((len(held), outputs.count))
    (np.add if outputs.is_additive else np.maximum).at(
        moves, (slot[:, None], trees.fed_outputs[tree]), widest
    )
    if trees.linear is not None:
        moves[held.searchsorted(trees.used_features)] = np.inf
    return moves
