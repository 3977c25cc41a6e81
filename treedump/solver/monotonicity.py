"""Decide whether a score ever moves the wrong way as one feature steps from a cell to the next.

The steps are one more axis, so a single search covers them all: it asks whether the score's change can be
above 0. First, though, each tree is walked against itself. If none of them ever goes the wrong way, which is
what monotone constraints give, the score does not either, however the trees are combined.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from treedump.schema import Floats, Ints
from treedump.solver.constancy import ROUNDING
from treedump.solver.extremes import Excess, exceeds, largest_change
from treedump.solver.scores import Score, is_sum
from treedump.solver.search import Budget
from treedump.solver.summing import leaf_terms
from treedump.solver.two_sides import TwoSides, loose_moves, step_sides
from treedump.space.grid import Grid

_SLIGHTEST = 1e-9
"""A score must rise by more than this to count as rising."""


class Reversals:
    """The question whether one of `scores` ever rises as a slot steps through the cells of `order`.

    To ask whether a score ever falls, give its negation.
    """

    def __init__(self, grid: Grid, slot: int, order: Ints, scores: Sequence[Score]) -> None:
        self._grid, self._slot, self._order = grid, slot, order
        self._scores, self._model = scores, grid.models[0]

    @cached_property
    def _sides(self) -> TwoSides:
        return step_sides(self._grid, self._slot, self._order)

    @cached_property
    def _moves(self) -> Floats:
        return np.asarray(loose_moves(self._grid)[self._slot])

    @cached_property
    def _directions(self) -> Floats:
        """Shape (sums, raw outputs): weighted sums of the raw outputs, such that no score rises unless one
        does.
        """
        units, found = np.eye(len(self._moves)) * (self._moves > 0), list[Floats]()
        for score in self._scores:
            rises, falls = score.follows
            found += [score.rising[0][None]] if score.rising else [units[rises], -units[falls]]
        directions = np.unique(np.concatenate(found), axis=0)
        return np.asarray(directions[directions[:, self._moves > 0].any(axis=1)])

    @property
    def _is_read_by_formula(self) -> bool:
        return bool(self._directions[:, np.isinf(self._moves)].any())

    def _terms(self, weights: Floats) -> tuple[Floats, float]:
        """The leaf values of a weighted sum, and the rise that rounding them to float32 could cause."""
        terms = leaf_terms(self._model, weights)
        return terms, 2 * ROUNDING * float(abs(terms[self._model.trees.leaves]).max())

    def no_tree_rises(self) -> bool:
        """Whether no single tree ever goes the wrong way. That takes no search, and proves that no score
        does.
        """
        for terms, noise in map(self._terms, self._directions):
            if self._sides.subtract(terms, terms, 0.0, stop_at=noise).values.max(initial=0) > noise:
                return False
        return not self._is_read_by_formula

    def search(self, budget: Budget) -> tuple[Ints | None, bool]:
        """Search all the trees together.

        Returns two rows of cells between which a score rises, or None; and whether it is proved that none
        does.
        """
        row = None
        if is_sum(self._model)[self._directions.any(axis=0)].all():
            row, is_settled = self._rising_sum(budget)
            if is_settled or (row is None and budget.is_spent):
                return None, is_settled
        # The steps after the trees may hide that rise, or make up for it.
        change = largest_change(
            self._sides, self._scores, self._moves, budget, row, tolerance=_SLIGHTEST, until=_SLIGHTEST
        )
        if change.found > _SLIGHTEST:
            return self._sides.pair(change.row), False
        # Where a sigmoid is all but flat, a rise too small to find is still a rise.
        is_strict = all(score.form for score in self._scores)
        return None, change.bound <= 2 * _SLIGHTEST and not (is_strict and row is not None)

    def _rising_sum(self, budget: Budget) -> Excess:
        """The outcome for the first of `_directions` that is not proved never to rise."""
        for terms, noise in map(self._terms, self._directions):
            change = self._sides.subtract(terms, terms, 0.0)
            excess = exceeds(self._sides.grid, self._sides.trees, change, noise, budget)
            if not excess.is_ruled_out:
                return excess
        return Excess(None, True)
