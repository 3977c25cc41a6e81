"""The goals that a search can maximise. Each turns bounds on its sums of trees into a bound on itself.

- `Rising` is a rising function of one sum, such as a probability. To maximise it is to maximise the sum.
- `SigmoidChange` is the difference of two probabilities, such as the move that one feature causes.
- `Mixed` is anything else, such as a softmax or a vote. Its bounds are the weakest.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from treedump.schema import Flags, Floats, Ints
from treedump.solver.search import Box, Goal, Halving, Search
from treedump.solver.sums import Tightened, TreeSum
from treedump.space.grid import Grid

_ZOOMS, _POINTS = 9, 64
"""To invert a function, a range is cut at so many points, so many times. That reaches float64's precision."""
_MIXTURES = 32
_LARGEST_HALF_CHANGE = 300
"""In log-odds. Beyond it, a hyperbolic function would overflow."""
_WORK_PER_SUM = 10_000
"""The work of taking one sum's bounds through the output steps."""
_MOST_TRIED = 4096
"""Where bounds are weak, a box with no more rows than this is settled by scoring them all."""
_CHANGE, _AFTER, _BEFORE = range(3)


def _halving(box: Box, which: int, outcome: Tightened) -> Halving | None:
    """The halving at the cut that sum number `which` proposes, with its bounds turned into the goal's."""
    if outcome.cut is None:
        return None
    maxima, bounds = [one.bound for one in box.states], []
    for bound in (outcome.cut.bound_below, outcome.cut.bound_above):
        maxima[which] = bound + box.goal.sums[which].constant
        bounds.append(box.goal.bound(maxima))
    return Halving(outcome.cut.slot, outcome.cut.cell, (bounds[0], bounds[1]))


class Rising(Goal):
    """A function of one sum, which never falls as the sum rises. `floor(target)` is its inverse."""

    def __init__(self, total: TreeSum, function: Callable[[Floats], Floats] = lambda total: total) -> None:
        self.sums, self._function = [total], function
        self.floor = lru_cache(maxsize=1)(self._floor)

    def bound(self, maxima: Sequence[float]) -> float:
        """The function of the sum's bound."""
        bound = float(self._function(np.array(maxima))[0])
        return np.inf if math.isnan(bound) else bound

    def _floor(self, target: float) -> float:
        """The highest value of the sum, to within rounding, at which the goal is at most `target`."""
        low, high = self.sums[0].ends
        if not self.bound([low]) <= target:
            return -np.inf
        for _ in range(_ZOOMS):
            totals = np.linspace(low, high, _POINTS)
            if (is_low := self._function(totals) <= target).all():
                return high
            low, high = totals[max(int(is_low.argmin()) - 1, 0)], totals[is_low.argmin()]
        return float(low)

    def refine(self, box: Box, search: Search) -> Halving | None:
        """Tighten the sum's bound, and score the candidate if the table promises that it is better."""
        outcome = search.tighten(box, 0, floor := self.floor(search.target))
        box.update_bound()
        if outcome.reached > floor:
            search.offer(box.candidate[None])
        return _halving(box, 0, outcome)


@dataclass
class SigmoidChange(Goal):
    """`scale * (sigmoid(after) - sigmoid(before))`. Its three sums are after - before, after, and -before.

    A change of the log-odds counts most where it straddles 0: from -1 to 1 the probability moves by 0.46, but
    from 3 to 5 only by 0.04. So the search maximises the change, and turns to one of the two other sums only
    when its candidate lies too far up or down the curve. The formulas use sigmoid(x) = (1 + tanh(x / 2)) / 2.
    """

    sums: Sequence[TreeSum]
    scale: float

    def bound(self, maxima: Sequence[float]) -> float:
        """The largest rise of the sigmoid that the bounds on the change and on the two levels allow."""
        change, highest, lowest = maxima[_CHANGE], maxima[_AFTER], -maxima[_BEFORE]
        after = min(max(change / 2, lowest + change), highest)  # As near to straddling 0 as the levels allow.
        if change <= 0:
            return 0.0
        return self.scale * (math.tanh(after / 2) - math.tanh(max(after - change, lowest) / 2)) / 2

    def _floor_of_change(self, box: Box, rise: float) -> float:
        """The least change of log-odds that makes the sigmoid rise so far, at the box's levels."""
        if rise <= 0:
            return -np.inf
        level = min(box.states[_AFTER].bound, box.states[_BEFORE].bound, 2 * math.atanh(min(rise, 1 - 1e-16)))
        start = math.tanh(level / 2) - 2 * rise
        return level - 2 * math.atanh(start) if start > -1 else np.inf

    def _floor_of_level(self, box: Box, rise: float) -> float:
        """The lowest `after` at which the box's largest change makes the sigmoid rise so far.

        By symmetry, it is also the lowest `-before`.
        """
        half = box.states[_CHANGE].bound / 2
        if rise <= 0 or half > _LARGEST_HALF_CHANGE:
            return -np.inf
        return half - math.acosh(max(math.sinh(half) / rise - math.cosh(half), 1))

    def refine(self, box: Box, search: Search) -> Halving | None:
        """Tighten the change and, if the candidate lies on a flat part of the curve, one of the
        levels too."""
        floor = self._floor_of_change(box, search.target / self.scale)
        change = search.tighten(box, _CHANGE, floor)
        box.update_bound()
        if box.bound <= search.target:
            return None
        is_large, after = change.reached > floor, self.sums[_AFTER].at(box.candidate)
        before = after - (change.reached if is_large else box.states[_CHANGE].bound)
        # Real prediction is slow, so it is asked only where the tables promise a better row.
        rise = self.scale * (math.tanh(after / 2) - math.tanh(before / 2)) / 2
        if is_large and (rise > search.found or search.grid.has_formulas):
            search.offer(box.candidate[None])

        # If the candidate lies on the steep part of the curve, only the change stands in the way.
        which, level = (_AFTER, after) if after < -before else (_BEFORE, -before)
        floor = self._floor_of_level(box, search.target / self.scale)
        if box.bound <= search.target or (level > floor and change.cut is not None):
            return _halving(box, _CHANGE, change)

        # Otherwise look for a row that lies nearer to that part. One between the two may have both virtues.
        other = box.candidate.copy()
        outcome = search.tighten(box, which, floor, other)
        box.update_bound()
        if box.bound <= search.target:
            return None
        if is_large:
            search.offer(_mixtures(box.candidate, other))
        if change.cut is not None:
            return _halving(box, _CHANGE, change)
        if outcome.cut is None:
            search.offer(other[None])
        return _halving(box, which, outcome)


def _mixtures(one: Ints, other: Ints) -> Ints:
    """Rows that take more and more of their cells from `other`, and the rest from `one`."""
    random = np.random.default_rng(int(one.sum() + other.sum()))
    return np.where(random.random((_MIXTURES, len(one))) < np.linspace(0, 1, _MIXTURES)[:, None], other, one)


@dataclass
class Mixed(Goal):
    """Any function of several sums. `bounding` gives a bound on it from bounds on them."""

    sums: Sequence[TreeSum]
    bounding: Callable[[Sequence[float]], float]

    def bound(self, maxima: Sequence[float]) -> float:
        """What `bounding` makes of the sums' bounds."""
        return self.bounding(maxima)

    def refine(self, box: Box, search: Search) -> Halving | None:
        """Tighten every sum, and halve the box at the cut with the most merit.

        A small box is scored in full.
        """
        if not search.grid.has_formulas and (rows := _all_rows(search.grid, box.cells)) is not None:
            search.offer(rows)
            return None
        candidates = np.tile(box.candidate, (len(self.sums) + 1, 1))
        cuts = [search.tighten(box, which, -np.inf, candidates[which]).cut for which in range(len(self.sums))]
        box.update_bound()
        search.budget.spend(_WORK_PER_SUM * len(self.sums))
        search.offer(candidates)
        box.candidate = candidates[0]
        cut = max(filter(None, cuts), key=lambda cut: cut.merit, default=None)
        return cut and Halving(cut.slot, cut.cell, (box.bound, box.bound))


def _all_rows(grid: Grid, cells: Flags) -> Ints | None:
    """Every row of the box that has these cells, or None if there are more than `_MOST_TRIED`."""
    if not len(grid):
        return None
    counts = np.add.reduceat(cells, grid.first_cell, dtype=np.float64)
    if np.log(counts).sum() > math.log(_MOST_TRIED):
        return None
    # A row's number has a digit for each slot, in the base of that slot's count.
    digits = np.arange(int(counts.prod()))[:, None] // (counts.cumprod() / counts).astype(int)
    kept = [np.flatnonzero(part) for part in np.split(cells, grid.first_cell[1:])]
    return np.column_stack([own[digit % len(own)] for own, digit in zip(kept, digits.T, strict=True)])
