"""A sum of trees that is ready for the search, and the calls of the kernels that bound it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from treedump.engine.compiled import fits_uncompiled, quickest
from treedump.schema import Flags, Floats, Ints
from treedump.solver.cuts import Cut
from treedump.solver.focus import Focus, focus_for
from treedump.solver.gains import bound_within_cost, credits_for
from treedump.solver.leaf_table import Fields, LeafTable, find_leaves
from treedump.solver.ledger import ledger_for
from treedump.solver.tolls import tighten
from treedump.space.grid import Grid

_WORK_AT_ONCE = 30_000_000
"""A kernel hands back after about a tenth of a second, so that the clock and Ctrl-C are heeded."""
_PROGRESS, _PROGRESS_AT_FIRST = 0.1, 0.02
"""The share of the bound's excess that a sweep must take off, for another to follow. The first box is worth
more sweeps, since all the others inherit its tolls."""
_UNCOMPILED_SECONDS_PER_USE = 5e-7
"""For one pass over a condition of a leaf, or over a cell."""
_PASSES, _PASSES_AT_FIRST, _PASSES_WITHIN_COST = 8, 50, 2
"""How many such passes a call of a kernel typically makes."""
_SECONDS_LEFT_FOR_SCORING = 0.25
"""Of a command's uncompiled work, for the few rows that a long search scores. They then need no compiling."""

_Kernel = TypeVar("_Kernel", bound=Callable[..., object])


class SumState(NamedTuple):
    """What is known of a sum in one box. A smaller box starts from it."""

    bound: float
    leaves: Ints
    """The leaves that can still matter."""
    tolls: Floats | None = None


class Tightened(NamedTuple):
    """The result of `TreeSum.tighten`."""

    state: SumState
    reached: float
    """The sum at the candidate row, or minus infinity if that is hopeless."""
    cut: Cut | None
    """None if the sum is constant in the box."""
    work: int


class Affordable(NamedTuple):
    """The result of `TreeSum.within_cost`."""

    state: SumState
    cost: float
    reached: float
    """The sum at the box's cheapest row, which costs `cost`."""
    slot: int
    cell: int
    gain: float
    """What a move in `slot` could gain, for which the box is to be halved before `cell`; or 0."""


@dataclass(frozen=True, eq=False)
class TreeSum:
    """`constant` plus the value of the leaf that a row reaches in each tree of `table`.

    It holds the kernels' scratch space, so it serves one search at a time.
    """

    grid: Grid
    table: LeafTable
    values: Floats
    """Per leaf of the table."""
    constant: float
    combine: Callable[[Floats], float] | None = None
    """What is made of the trees' values in place of their sum, such as a median. It never falls as one of
    them rises, so each tree's best leaf gives a bound, and the tolls only choose rows and cuts."""

    def __neg__(self) -> "TreeSum":
        return TreeSum(self.grid, self.table, -self.values, -self.constant)

    @cached_property
    def ends(self) -> tuple[float, float]:
        """Loose bounds on the sum, from each tree's lowest and highest leaf."""
        lowest, highest = self._extreme_leaves
        return self._total(lowest), self._total(highest)

    def initial_state(self) -> SumState:
        """What is known before any box has been looked at."""
        return SumState(self.ends[1], np.arange(len(self.values), dtype=np.int32))

    def at(self, row: Ints) -> float:
        """The sum for a row of cells."""
        leaves = np.empty(self.table.n_trees, dtype=np.int32)
        find = quickest(find_leaves, _UNCOMPILED_SECONDS_PER_USE * len(self.values))
        find(tuple(self.table), (np.ascontiguousarray(row, dtype=np.int64), leaves))
        return self._total(self.values[leaves])

    def tighten(
        self, cells: Flags, state: SumState, candidate: Ints, floor: float, most_work: float
    ) -> Tightened:
        """Bound the sum in the box of these cells, by `tolls.tighten`.

        Cells at which the sum cannot exceed `floor` leave the box, and `candidate` becomes a promising row.
        """
        is_first = state.tolls is None
        tolls = np.zeros(len(self.table.borders)) if state.tolls is None else state.tolls.copy()
        run = _quickest(tighten, self._uncompiled_seconds(state, _PASSES_AT_FIRST if is_first else _PASSES))
        bound, reached, n_live, cut_fields, work = run(
            self._for_tolls,
            (self.values, state.leaves, cells.view(np.uint8), tolls, candidate),
            len(state.leaves),
            self._span,
            float(floor - self.constant),
            _PROGRESS_AT_FIRST if is_first else _PROGRESS,
            int(min(most_work, _WORK_AT_ONCE)),
        )
        cut, reached, leaves = Cut(*cut_fields), reached + self.constant, self._live_leaves(n_live)
        if bound <= floor - self.constant:
            return Tightened(SumState(-np.inf, leaves), -np.inf, None, work)
        is_constant = cut.slot < 0
        if self.combine:
            bound = self.at(candidate) if is_constant else self._total_of_best(leaves)
            cut = cut._replace(bound_below=bound - self.constant, bound_above=bound - self.constant)
        else:
            bound = reached if is_constant else bound + self.constant
        tightened = SumState(min(bound, state.bound), leaves, tolls)
        return Tightened(tightened, reached, None if is_constant else cut, work)

    def within_cost(
        self, cells: Flags, state: SumState, cheapest: Ints, cost: Floats, limit: float, floor: float
    ) -> Affordable | None:
        """Bound the sum over a box's rows that cost less than `limit`, by `gains`. None if there are none.

        `cost` is per cell. Cells that are too dear, or at which the sum cannot exceed `floor`, leave the box,
        and `cheapest` becomes its cheapest row.
        """
        run = _quickest(bound_within_cost, self._uncompiled_seconds(state, _PASSES_WITHIN_COST))
        spent, reached, bound, n_live, slot, cell, gain = run(
            self._for_gains,
            (self.values, state.leaves, cost, cells.view(np.uint8), cheapest),
            len(state.leaves),
            float(limit),
            float(floor - self.constant),
        )
        if spent >= limit:
            return None
        leaves = self._live_leaves(n_live)
        if self.combine:
            bound, reached = self._total_of_best(leaves), self.at(cheapest)
        else:
            bound, reached = bound + self.constant, reached + self.constant
        return Affordable(SumState(bound, leaves), spent, reached, slot, cell, gain)

    @cached_property
    def _extreme_leaves(self) -> tuple[Floats, Floats]:
        starts = self.table.tree_offsets[:-1]
        return np.minimum.reduceat(self.values, starts), np.maximum.reduceat(self.values, starts)

    @cached_property
    def _span(self) -> float:
        lowest, highest = self._extreme_leaves
        return float((highest - lowest).sum())

    def _total(self, by_tree: Floats) -> float:
        return self.constant + float((self.combine or np.sum)(by_tree))

    def _total_of_best(self, leaves: Ints) -> float:
        starts = leaves.searchsorted(self.table.tree_offsets[:-1])
        return self._total(np.maximum.reduceat(self.values[leaves], starts))

    def _uncompiled_seconds(self, state: SumState, n_passes: int) -> float:
        n_uses = len(self.table.conditions) * len(state.leaves) / max(len(self.values), 1)
        return _UNCOMPILED_SECONDS_PER_USE * n_passes * (n_uses + self._focus.n_cells)

    @cached_property
    def _focus(self) -> Focus:
        return focus_for(self.table, self.grid.n_cells)

    @cached_property
    def _for_tolls(self) -> Fields:
        return tuple(self.table), tuple(self._focus), tuple(ledger_for(self.table, self.grid.n_cells))

    @cached_property
    def _for_gains(self) -> Fields:
        return tuple(self.table), tuple(self._focus), tuple(credits_for(self.table, self.grid.n_cells))

    def _live_leaves(self, count: int) -> Ints:
        """The leaves that a kernel has left. If it returned them, Numba would turn a Ctrl-C into a crash."""
        return self._focus.live[:count].copy()


def _quickest(kernel: _Kernel, seconds: float) -> _Kernel:
    """The kernel uncompiled while a search is still short, and compiled from then on."""
    is_short = fits_uncompiled(kernel, seconds + _SECONDS_LEFT_FOR_SCORING)
    return quickest(kernel, seconds) if is_short else kernel
