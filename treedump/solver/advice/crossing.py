"""What one row asks of the search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from treedump.schema import Flags, Floats, Ints
from treedump.solver.search import Goal
from treedump.space.grid import Grid


@dataclass(frozen=True, eq=False)
class Crossing:
    """The question: which is the cheapest row of cells that takes this row across the decision's boundary?"""

    grid: Grid
    own: Ints
    """The row's own cells."""
    cost: Floats
    """Per cell of the grid: 0 for the row's own cells, and infinity for forbidden ones."""
    goals: Sequence[tuple[Goal, float]]
    """Goals with their levels. A row can cross only where one of the goals is above its level."""
    margins: Callable[[Ints], tuple[Floats, Flags]]
    """For rows of cells, by real prediction: how far each is past the level, and whether it really crosses.
    """
    derive: Callable[[Ints], Ints]
    """A row of cells with its derived features moved to the cells that they really have there."""
    avoided: Sequence[Flags] = ()
    """Sets of slots, as a flag for each slot. An answer must not change all of any one set."""

    def cost_of(self, rows: Ints) -> Floats:
        """The cost of a row of cells, or of each of several."""
        return np.asarray(self.cost[self.grid.first_cell + rows].sum(axis=-1))

    def without(self, cells: Flags) -> "Crossing":
        """The same question, with these cells of the grid forbidden."""
        return replace(self, cost=np.where(cells, np.inf, self.cost))

    def is_new(self, row: Ints) -> bool:
        """Whether a row keeps clear of the `avoided` sets."""
        return not any((row != self.own)[slots].all() for slots in self.avoided)
