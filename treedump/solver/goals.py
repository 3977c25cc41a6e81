"""What a search can maximise. Each goal turns the maxima of its sums of trees into a bound."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from treedump.schema import Floats, Ints
from treedump.solver.search import Box, Goal, Halving, Search
from treedump.solver.sums import Tightened, TreeSum

_ZOOMS, _POINTS = 9, 64
_MIXTURES = 32
_WORK_PER_SUM = 10_000
"""To take its bounds through the output steps."""
_MOST_TRIED = 4096
"""Where bounds are weak, a box with no more rows than this is settled by scoring them all."""
_CHANGE, _AFTER, _BEFORE = range(3)


def _halving(box: Box, which: int, outcome: Tightened) -> Halving | None:
    """Where one sum would cut, with what its bounds on the two halves mean for the goal."""
    if outcome.cut is None:
        return None
    maxima, bounds = [one.bound for one in box.accounts], []
    for bound in (outcome.cut.bound_below, outcome.cut.bound_above):
        maxima[which] = bound + box.goal.sums[which].constant
        bounds.append(box.goal.bound(maxima))
    return Halving(outcome.cut.slot, outcome.cut.cell, (bounds[0], bounds[1]))


class Rising(Goal):
    """A function of one sum, which never falls as the sum rises."""

    def __init__(self, total: TreeSum, function: Callable[[Floats], Floats] = lambda total: total) -> None:
        self.sums, self._function = [total], function
        self.floor = lru_cache(maxsize=1)(self._floor)

    def bound(self, maxima: Sequence[float]) -> float:
        bound = float(self._function(np.array(maxima))[0])
        return np.inf if math.isnan(bound) else bound

    def _floor(self, target: float) -> float:
        """A sum, all but the highest, up to which the goal is at most `target`."""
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
        outcome = search.tighten(box, 0, floor := self.floor(search.target))
        box.update_bound()
        if outcome.reached > floor:
            search.offer(box.peak[None])
        return _halving(box, 0, outcome)


@dataclass
class SigmoidChange(Goal):
    """`scale * (sigmoid(after) - sigmoid(before))`. Its sums are after - before, after, and -before.

    A change of the log-odds counts most where it straddles 0. So the search follows the change, and turns to
    one of the two other sums only when the most promising row lies too far up or down the curve.
    """

    sums: Sequence[TreeSum]
    scale: float

    def bound(self, maxima: Sequence[float]) -> float:
        change, highest, lowest = maxima[_CHANGE], maxima[_AFTER], -maxima[_BEFORE]
        after = min(max(change / 2, lowest + change), highest)
        if change <= 0:
            return 0.0
        return self.scale * (math.tanh(after / 2) - math.tanh(max(after - change, lowest) / 2)) / 2

    def _floor_of_change(self, box: Box, rise: float) -> float:
        """The least change that gives this rise, within the levels that the box allows."""
        if rise <= 0:
            return -np.inf
        level = min(
            box.accounts[_AFTER].bound, box.accounts[_BEFORE].bound, 2 * math.atanh(min(rise, 1 - 1e-16))
        )
        start = math.tanh(level / 2) - 2 * rise
        return level - 2 * math.atanh(start) if start > -1 else np.inf

    def _floor_of_level(self, box: Box, rise: float) -> float:
        """The lowest `after` from which the box's largest change gives this rise; likewise `-before`."""
        half = box.accounts[_CHANGE].bound / 2
        if rise <= 0 or half > 300:
            return -np.inf
        return half - math.acosh(max(math.sinh(half) / rise - math.cosh(half), 1))

    def refine(self, box: Box, search: Search) -> Halving | None:
        floor = self._floor_of_change(box, search.target / self.scale)
        change = search.tighten(box, _CHANGE, floor)
        box.update_bound()
        if box.bound <= search.target:
            return None
        is_large, after = change.reached > floor, self.sums[_AFTER].at(box.peak)
        before = after - (change.reached if is_large else box.accounts[_CHANGE].bound)
        # Real prediction is slow, so it is asked only where the tables promise a better row.
        rise = self.scale * (math.tanh(after / 2) - math.tanh(before / 2)) / 2
        if is_large and (rise > search.found or search.grid.has_formulas):
            search.offer(box.peak[None])
        which, level = (_AFTER, after) if after < -before else (_BEFORE, -before)
        floor = self._floor_of_level(box, search.target / self.scale)
        if box.bound <= search.target or (level > floor and change.cut is not None):
            return _halving(box, _CHANGE, change)
        other = box.peak.copy()
        outcome = search.tighten(box, which, floor, other)
        box.update_bound()
        if box.bound <= search.target:
            return None
        if is_large:
            search.offer(_mixtures(box.peak, other))
        if change.cut is not None:
            return _halving(box, _CHANGE, change)
        if outcome.cut is None:
            search.offer(other[None])
        return _halving(box, which, outcome)


def _mixtures(one: Ints, other: Ints) -> Ints:
    """Rows on the way from one row to the other."""
    random = np.random.default_rng(int(one.sum() + other.sum()))
    return np.where(random.random((_MIXTURES, len(one))) < np.linspace(0, 1, _MIXTURES)[:, None], other, one)


@dataclass
class Mixed(Goal):
    """Any function of several sums, of which only bounds are known."""

    sums: Sequence[TreeSum]
    bounding: Callable[[Sequence[float]], float]

    def bound(self, maxima: Sequence[float]) -> float:
        return self.bounding(maxima)

    def refine(self, box: Box, search: Search) -> Halving | None:
        """Cut for the sum that could lose the most, as far as its best cut shows."""
        grid = search.grid
        counts = np.add.reduceat(box.cells, grid.first_cell, dtype=np.float64) if len(grid) else np.ones(1)
        if not grid.has_formulas and len(grid) and np.log(counts).sum() <= math.log(_MOST_TRIED):
            cells = [np.flatnonzero(part) for part in np.split(box.cells, grid.first_cell[1:])]
            places = np.arange(int(counts.prod()))[:, None] // (counts.cumprod() / counts).astype(int)
            search.offer(
                np.column_stack([one[at % len(one)] for one, at in zip(cells, places.T, strict=True)])
            )
            return None
        peaks = np.tile(box.peak, (len(self.sums) + 1, 1))
        cuts = [search.tighten(box, which, -np.inf, peaks[which]).cut for which in range(len(self.sums))]
        box.update_bound()
        search.budget.spend(_WORK_PER_SUM * len(self.sums))
        search.offer(peaks)
        box.peak = peaks[0]
        cut = max(filter(None, cuts), key=lambda cut: cut.merit, default=None)
        return cut and Halving(cut.slot, cut.cell, (box.bound, box.bound))
