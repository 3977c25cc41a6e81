"""The exact search: branch and bound over boxes of cells, for the highest value of a goal.

The search keeps the best row so far, and the boxes that may hold a better one. It takes the box with the
highest bound and has the goal tighten that bound. It scores the row that looks best, halves the box, and goes
on in the better half while the other waits. A box whose bound does not beat the best row is dropped.

For example, with cells 0 to 3 of x and a true maximum of 7 at cell 2:

    box       bound   row scored   best
    {0..3}      9      cell 0: 5     5     halve it
    {2, 3}      7      cell 2: 7     7     dropped, as 7 does not beat 7
    {0, 1}      5                    7     dropped. No box is left, so 7 is proved.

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
from treedump.solver.sums import SumState, Tightened, TreeSum
from treedump.space.grid import Grid

_MOST_BYTES = 2**27
"""The memory for waiting boxes' tolls. Past it, they share the tolls of a larger box. Once the boxes
themselves take as much again, the search goes depth first, which needs next to no memory.
"""
_WORK_PER_CALL = 4000
"""What Python adds to a call of a kernel, in units of work."""
_BYTES_PER_BOX = 1000
"""What a waiting box takes in Python objects, besides its arrays."""


@dataclass
class Budget:
    """When to stop: after so many seconds or, to get the same result on every machine, after so much work.

    A unit of work is about one visit to a leaf's condition. Compiled, that takes some ten nanoseconds.
    """

    seconds: float = np.inf
    work: float = np.inf
    work_done: int = 0
    _whole: "Budget | None" = None
    _start: float = field(default_factory=working_time)

    def spend(self, work: int) -> None:
        """Count the work of one call, here and in the budget that this one is a share of."""
        self.work_done += work + _WORK_PER_CALL
        if self._whole is not None:
            self._whole.spend(work)

    @property
    def work_left(self) -> float:
        """The work that may still be done."""
        return self.work - self.work_done

    @property
    def _seconds_left(self) -> float:
        return self.seconds - max(working_time() - self._start, 0)

    @property
    def is_spent(self) -> bool:
        """Whether the work or the time has run out."""
        return self.work_done >= self.work or self._seconds_left <= 0

    def share(self, part: float) -> "Budget":
        """A budget with this part of what is left. What it spends counts here too."""
        return Budget(part * self._seconds_left, part * self.work_left, _whole=self)


@dataclass(slots=True)
class Box:
    """A part of the grid that may hold a better row than the best so far."""

    goal: "Goal"
    bound: float
    """The goal is no higher anywhere in the box."""
    cells: Flags
    """Per cell of the grid: whether the box has it."""
    candidate: Ints
    """A row of cells in the box that looks promising."""
    states: list[SumState]
    """One for each of the goal's sums."""

    def update_bound(self) -> None:
        """Lower the box's bound to what follows from its sums' bounds."""
        if self.bound > -np.inf:
            self.bound = min(self.bound, self.goal.bound([one.bound for one in self.states]))


@dataclass(frozen=True, slots=True)
class Halving:
    """Where to part a box: before a cell, which is numbered through the whole grid, of a slot."""

    slot: int
    cell: int
    bounds: tuple[float, float]
    """On the goal, in the lower and in the upper half."""


class Goal(ABC):
    """A quantity to maximise. A bound on it follows from bounds on some sums of trees."""

    sums: Sequence[TreeSum]

    @abstractmethod
    def bound(self, maxima: Sequence[float]) -> float:
        """The most that the goal can be, while no sum is above its maximum."""

    @abstractmethod
    def refine(self, box: Box, search: "Search") -> Halving | None:
        """Lower a box's bound, and offer its best rows to the search.

        Returns where to halve the box, or None if halving it would gain nothing.
        """


class Search:
    """One branch-and-bound search: `add` goals, `run` it, and read its best `row`, whose value is `found`.

    `value` scores rows of cells by real prediction, so what is found never rests on the leaf tables. A row
    must beat the best one by `tolerance` to be worth looking for.
    """

    def __init__(self, grid: Grid, value: Callable[[Ints], Floats], tolerance: float, budget: Budget) -> None:
        self.grid, self.value, self.tolerance, self.budget = grid, value, tolerance, budget
        self.row, self.found = grid.middle_rows(1)[0], -np.inf
        self.target = -np.inf
        """The value that a row must exceed to be of interest."""
        self._waiting: list[tuple[float, int, Box]] = []  # A heap, with the highest bound first.
        self._stack: list[Box] = []  # The boxes that wait while the search goes depth first.
        self._numbers = count()  # They break ties between waiting boxes.
        self._n_bytes = 0
        self._ceiling = -np.inf  # The highest bound that any goal started with.

    def scored(self, rows: Ints) -> Floats:
        """The values of rows of cells, charged to the budget. A row that the model refuses gets minus
        infinity.
        """
        self.budget.spend(2 * _WORK_PER_CALL + 2 * len(rows) * len(self.grid.models[0].trees))
        return np.fmax(self.value(rows), -np.inf)

    def offer(self, rows: Ints) -> None:
        """Score rows of cells, and keep the best if it beats the best so far."""
        values = self.scored(rows)
        if values.max() > self.found:
            self.row, self.found = rows[values.argmax()].copy(), float(values.max())
            self.target = max(self.target, self.found + self.tolerance)

    def tighten(self, box: Box, which: int, floor: float, candidate: Ints | None = None) -> Tightened:
        """Tighten the bound of a box's sum number `which`. If that cannot exceed `floor`, the box is
        hopeless.

        The promising row is written to `candidate`, or else to the box's own.
        """
        outcome = box.goal.sums[which].tighten(
            box.cells,
            box.states[which],
            box.candidate if candidate is None else candidate,
            floor,
            self.budget.work_left / 2,
        )
        self.budget.spend(outcome.work)
        box.states[which] = outcome.state
        if outcome.state.bound <= floor:
            box.bound = -np.inf
        return outcome

    def add(self, goal: Goal, cells: Flags, bound: float = np.inf) -> None:
        """Also search a goal, in the box of these cells. `bound` is what is known of the goal already."""
        states = [one.initial_state() for one in goal.sums]
        bound = min(bound, goal.bound([one.bound for one in states]))
        self._ceiling = max(self._ceiling, bound)
        box = Box(goal, bound, cells, self.row.copy(), states)
        heapq.heappush(self._waiting, (-bound, next(self._numbers), _packed(box)))

    @property
    def has_boxes(self) -> bool:
        """Whether a box is left that could hold a better row."""
        return self._highest_left() > self.target

    def run(self, *, pause_at: float = np.inf, until: float = np.inf) -> float:
        """Search on, and return a bound on the value of every row.

        It pauses once the budget has seen `pause_at` work, or once a row's value is above `until`.
        """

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
        """Go on into the better half of a box until that is hopeless, and let the other halves wait."""
        shared = None
        while box.bound > self.target:
            if must_stop():
                return self._postpone(box, shared)
            shared = shared or (box.states if self._n_bytes > _MOST_BYTES else None)
            box.states, box.candidate = list(box.states), box.candidate.copy()
            halving = box.goal.refine(box, self)
            if box.bound <= self.target:
                return None
            if halving is None:
                # The trees are constant in this box and a row of it has been scored, so it is done with.
                # But derived features can make that row's score another, and then the box's bound stands.
                self.target = max(self.target, box.bound if self.grid.has_formulas else -np.inf)
                return None
            box, *others = sorted(halves(self.grid, box, halving), key=lambda half: -half.bound)
            for other in others:
                if other.bound > self.target:
                    self._postpone(other, shared)
        return None

    def _postpone(self, box: Box, shared: list[SumState] | None) -> None:
        """Let a box wait. Where memory is short, it keeps the `shared` leaves and tolls in place of
        its own."""
        box = _packed(box)
        if shared:
            box.states = [one._replace(bound=own.bound) for one, own in zip(shared, box.states, strict=True)]
        else:
            self._n_bytes += sum(one.leaves.nbytes + getattr(one.tolls, "nbytes", 0) for one in box.states)
        if len(self._waiting) * (box.cells.nbytes + box.candidate.nbytes + _BYTES_PER_BOX) > _MOST_BYTES:
            self._stack.append(box)
        else:
            heapq.heappush(self._waiting, (-box.bound, next(self._numbers), box))


def _packed(box: Box) -> Box:
    """The box as it waits, with eight of its flags in a byte."""
    return replace(box, cells=np.packbits(box.cells).view(bool))


def halves(grid: Grid, box: Box, halving: Halving) -> list[Box]:
    """The lower and the upper half of a box, without one that has no cell."""
    start = grid.first_cell[halving.slot]
    below, above = slice(start, halving.cell), slice(halving.cell, start + grid.n_cells[halving.slot])
    found = []
    for kept, dropped, bound in zip((below, above), (above, below), halving.bounds, strict=True):
        if box.cells[kept].any():
            found.append(Box(box.goal, min(bound, box.bound), box.cells.copy(), box.candidate, box.states))
            found[-1].cells[dropped] = False
    return found
