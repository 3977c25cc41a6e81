"""The one exact search: branch and bound over boxes of cells, for the highest value of a goal.

The search keeps the best row so far, and the boxes that may hold a better one. It takes the box with the
highest bound and has the goal tighten that bound. It scores the row that looks best, halves the box, and goes
on in the better half while the other waits. A box whose bound does not beat the best row is dropped.

For example, with cells 0 to 3 of x and a true maximum of 7 at cell 2:

    box       bound   row scored   best
    {0..3}      9      cell 0: 5     5     halve it
    {0, 1}      5                    5     dropped, as 5 does not beat 5
    {2, 3}      7      cell 2: 7     7     dropped. No box is left, so 7 is proved.

Whenever time runs out, the highest bound among the waiting boxes is a sound bound on everything.
"""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from treedump.engine.compiled import working_time
from treedump.schema import Flags, Floats, Ints
from treedump.solver.sums import Account, Tightened, TreeSum
from treedump.space.grid import Grid

_MOST_BYTES = 2**27
"""For the tolls of waiting boxes. Past it they share those of a larger box, and past twice it the search
goes depth first, which needs next to no memory."""
_WORK_PER_CALL = 4000
"""What Python adds to a kernel's work. A unit of work takes some nanoseconds."""


@dataclass
class Budget:
    """When to stop: at a time or, so that the result is the same on every machine, after so much work."""

    seconds: float = np.inf
    work: float = np.inf
    work_done: int = 0
    _whole: "Budget | None" = None
    _start: float = field(default_factory=working_time)

    def spend(self, work: int) -> None:
        self.work_done += work + _WORK_PER_CALL
        if self._whole is not None:
            self._whole.spend(work)

    @property
    def work_left(self) -> float:
        return self.work - self.work_done

    @property
    def is_spent(self) -> bool:
        return self.work_done >= self.work or working_time() - self._start >= self.seconds

    def share(self, part: float) -> "Budget":
        """That part of what is left. What it spends counts here too."""
        return Budget(
            part * (self.seconds - (working_time() - self._start)), part * self.work_left, _whole=self
        )


@dataclass(slots=True)
class Box:
    goal: "Goal"
    bound: float
    cells: Flags
    peak: Ints
    """A promising row."""
    accounts: list[Account]
    """One for each of the goal's sums."""

    def update_bound(self) -> None:
        """Lower the bound to what the accounts now show."""
        if self.bound > -np.inf:
            self.bound = min(self.bound, self.goal.bound([one.bound for one in self.accounts]))


@dataclass(frozen=True, slots=True)
class Halving:
    """Part a box before a cell of a slot. Each half gets a bound."""

    slot: int
    cell: int
    bounds: tuple[float, float]


class Goal(ABC):
    """A quantity that is bounded by way of the maxima of some sums of trees."""

    sums: Sequence[TreeSum]

    @abstractmethod
    def bound(self, maxima: Sequence[float]) -> float:
        """The most that the goal can be, while no sum is above its maximum."""

    @abstractmethod
    def refine(self, box: Box, search: "Search") -> Halving | None:
        """Lower the box's bound and offer its best rows. None if halving it would gain nothing."""


class Search:
    """`value` scores rows of cells by real prediction, so what is found never rests on the tables."""

    def __init__(self, grid: Grid, value: Callable[[Ints], Floats], tolerance: float, budget: Budget) -> None:
        self.grid, self.value, self.tolerance, self.budget = grid, value, tolerance, budget
        self.row, self.found = grid.middle_rows(1)[0], -np.inf
        self.target = -np.inf
        """Only what is above this counts."""
        self._waiting: list[tuple[float, int, Box]] = []
        self._stack: list[Box] = []
        self._numbers, self._n_bytes, self._ceiling = count(), 0, -np.inf

    def scored(self, rows: Ints) -> Floats:
        self.budget.spend(2 * _WORK_PER_CALL + 2 * len(rows) * len(self.grid.models[0].trees))
        return np.fmax(self.value(rows), -np.inf)

    def offer(self, rows: Ints) -> None:
        values = self.scored(rows)
        if values.max() > self.found:
            self.row, self.found = rows[values.argmax()].copy(), float(values.max())
            self.target = max(self.target, self.found + self.tolerance)

    def tighten(self, box: Box, which: int, floor: float, peak: Ints | None = None) -> Tightened:
        """Tighten one of a box's sums. The box is hopeless if that cannot exceed the floor."""
        outcome = box.goal.sums[which].tighten(
            box.cells,
            box.accounts[which],
            box.peak if peak is None else peak,
            floor,
            self.budget.work_left / 2,
        )
        self.budget.spend(outcome.work)
        box.accounts[which] = outcome.account
        if outcome.account.bound <= floor:
            box.bound = -np.inf
        return outcome

    def add(self, goal: Goal, cells: Flags, bound: float = np.inf) -> None:
        """Also search this goal, in the box of these cells. `bound` is what is known of it already."""
        accounts = [one.opened() for one in goal.sums]
        bound = min(bound, goal.bound([one.bound for one in accounts]))
        self._ceiling = max(self._ceiling, bound)
        box = Box(goal, bound, cells, self.row.copy(), accounts)
        heapq.heappush(self._waiting, (-bound, next(self._numbers), _packed(box)))

    @property
    def has_boxes(self) -> bool:
        return self._highest_left() > self.target

    def run(self, *, pause_at: float = np.inf, until: float = np.inf) -> float:
        """Search, and give the bound. It pauses after that much work, or once a row is above `until`."""

        def must_stop() -> bool:
            return self.budget.is_spent or self.budget.work_done >= pause_at or self.found > until

        while self.has_boxes and not must_stop():
            box = self._stack.pop() if self._stack else heapq.heappop(self._waiting)[2]
            cells = np.unpackbits(box.cells.view(np.uint8), count=len(self.grid.oddness)).view(bool)
            self._dive(replace(box, cells=cells), must_stop)
        return max(self.found, min(self._ceiling, max(self.target, self._highest_left())))

    def _highest_left(self) -> float:
        return max([-self._waiting[0][0] if self._waiting else -np.inf, *(box.bound for box in self._stack)])

    def _dive(self, box: Box, must_stop: Callable[[], bool]) -> None:
        shared = None
        while box.bound > self.target:
            if must_stop():
                return self._postpone(box, shared)
            shared = shared or (box.accounts if self._n_bytes > _MOST_BYTES else None)
            box.accounts, box.peak = list(box.accounts), box.peak.copy()
            halving = box.goal.refine(box, self)
            if box.bound <= self.target:
                return None
            if halving is None:
                # Its best row has been scored, unless a formula decides that. Then the bound must stand.
                self.target = max(self.target, box.bound if self.grid.has_formulas else -np.inf)
                return None
            box, *others = sorted(halves(self.grid, box, halving), key=lambda half: -half.bound)
            for other in others:
                if other.bound > self.target:
                    self._postpone(other, shared)
        return None

    def _postpone(self, box: Box, shared: list[Account] | None) -> None:
        box = _packed(box)
        if shared:
            box.accounts = [
                one._replace(bound=own.bound) for one, own in zip(shared, box.accounts, strict=True)
            ]
        else:
            self._n_bytes += sum(one.leaves.nbytes + getattr(one.tolls, "nbytes", 0) for one in box.accounts)
        if len(self._waiting) * (box.cells.nbytes + box.peak.nbytes + 1000) > _MOST_BYTES:
            self._stack.append(box)
        else:
            heapq.heappush(self._waiting, (-box.bound, next(self._numbers), box))


def _packed(box: Box) -> Box:
    """A waiting box keeps eight flags in a byte."""
    return replace(box, cells=np.packbits(box.cells).view(bool))


def halves(grid: Grid, box: Box, halving: Halving) -> list[Box]:
    """The halves that have a cell."""
    start = grid.first_cell[halving.slot]
    below, above = slice(start, halving.cell), slice(halving.cell, start + grid.n_cells[halving.slot])
    found = []
    for kept, dropped, bound in zip((below, above), (above, below), halving.bounds, strict=True):
        if box.cells[kept].any():
            found.append(Box(box.goal, min(bound, box.bound), box.cells.copy(), box.peak, box.accounts))
            found[-1].cells[dropped] = False
    return found
