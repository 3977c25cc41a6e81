"""The highest score of any input, and the largest move that one feature can cause."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from treedump.engine.rows import Rows
from treedump.schema import Floats, Ints
from treedump.solver.cell_trees import CellTrees, distinct_cells
from treedump.solver.forms import Change
from treedump.solver.goals import Mixed, Rising
from treedump.solver.random_search import improved
from treedump.solver.scores import Score, change_goal, level_goal, most_change, raw_range
from treedump.solver.search import Budget, Goal, Search
from treedump.solver.sums import TreeSum
from treedump.solver.two_sides import TwoSides
from treedump.space.axes import EXTREME, PLAIN
from treedump.space.grid import Grid, raw_or_nan

MEETS = 1e-4
"""A value and its bound count as one if they are this close."""
_ADDING_ERROR = 1e-12
"""A prediction adds the same leaves in another order."""
_WORK_PER_LEAF = 40
"""To lay it out."""
_FIRST_WORK = 3_000_000
"""Most searches end within this. One that does not is then given a better row by hill climbing."""
_MOST_IDLE_CLIMBS = 4


@dataclass(frozen=True, eq=False)
class Optimum:
    """No row of cells has a value above `bound`, and `row` has `found`."""

    found: float
    bound: float
    row: Ints


def tolerance_for(score: Score) -> float:
    """Half of `MEETS`, and less in proportion for scores that all lie closer together than 1."""
    ends = raw_range(score.model)
    span = score.highest(*ends) + (-score).highest(*ends)
    return MEETS / 2 * min(span, 1.0) if span > 0 else 0.0


def maximum(
    grid: Grid,
    trees: CellTrees,
    goals: Iterable[Goal],
    value: Callable[[Ints], Floats],
    tolerance: float,
    budget: Budget,
    *,
    bound: float = np.inf,
    start: Ints | None = None,
    until: float = np.inf,
) -> Optimum:
    """The highest `value` of any row. It is that of one of the goals, and known to be at most `bound`.

    A row above `until` ends the search.
    """
    tamed, cells = _taming(grid), distinct_cells(grid, trees)
    search = Search(grid, lambda rows: value(tamed(rows)), tolerance, budget)
    search.offer(grid.middle_rows(1) if start is None else start[None])
    work, at_least = 0 if grid.has_formulas else _FIRST_WORK, -np.inf
    # Goals are laid out only as they are drawn, so a question that needs no search compiles nothing.
    needs_search = bound > search.target and not (budget.is_spent and bound < np.inf)
    for number, goal in enumerate(goals if needs_search else ()):
        if number and budget.is_spent:
            at_least = bound
            break
        search.add(goal, cells, bound)
        budget.spend(_WORK_PER_LEAF * sum(len(one.values) for one in goal.sums))
        work = 0 if isinstance(goal, Mixed) else work
    if not needs_search:
        at_least = bound
    n_idle_climbs = 0
    while True:
        bound = max(search.run(pause_at=budget.work_done + work, until=until), at_least)
        if bound <= search.found + tolerance or search.found > until or budget.is_spent:
            break
        before = search.found
        search.offer(improved(grid, search.row, search.scored, seed=budget.work_done)[None])
        # Behind a formula the boxes can run out while the gap is open, and then only climbing is left.
        n_idle_climbs = 0 if search.found > before + tolerance else n_idle_climbs + 1
        if not search.has_boxes and n_idle_climbs >= _MOST_IDLE_CLIMBS:
            break
        work = max(4 * work, _FIRST_WORK)
    row = plainest(grid, tamed(search.row[None])[0], value)
    found = float(value(row[None])[0])
    return Optimum(found, max(found, bound + _ADDING_ERROR * abs(bound)), row)


def _taming(grid: Grid) -> Callable[[Ints], Ints]:
    """Where a formula reads the inputs, an all but infinite one gives nothing that anyone could check."""
    if not grid.has_formulas:
        return lambda rows: rows
    is_wild = (grid.oddness == EXTREME) & np.repeat([axis.labels is None for axis in grid.axes], grid.n_cells)
    middle, lowest, highest = (grid.ordinary(np.arange(len(grid)), place) for place in (0.5, 0, 1 - 1e-9))
    return lambda rows: np.where(
        is_wild[grid.first_cell + rows], np.where(rows < middle, lowest, highest), rows
    )


def plainest(grid: Grid, row: Ints, value: Callable[[Ints], Floats]) -> Ints:
    """The row with plain cells in place of blanks and odd numbers, wherever that lowers its value none."""
    for slot in np.flatnonzero(grid.oddness[grid.first_cell + row] != PLAIN).tolist():
        oddness = grid.axes[slot].oddness
        cells = np.flatnonzero(oddness < oddness[row[slot]])
        cells = cells[np.lexsort([abs(cells - row[slot]), oddness[cells]])]
        tries = np.tile(row, (len(cells[:64]) + 2, 1))
        tries[:-1, slot] = np.append(cells[:64], cells[-1:] if len(cells) else row[slot])
        values = value(tries)
        row = tries[np.argmax(values >= values[-1])] if not np.isnan(values[-1]) else row
    return row


class Excess(NamedTuple):
    row: Ints | None
    """One at which the sum is above the level."""
    is_ruled_out: bool


def exceeds(grid: Grid, trees: CellTrees, total: TreeSum, level: float, budget: Budget) -> Excess:
    """Whether a sum of trees gets above a level anywhere."""
    search = Search(grid, lambda rows: np.array(list(map(total.at, rows))), 0.0, budget)
    search.target = level
    search.add(Rising(total), distinct_cells(grid, trees))
    bound = search.run(until=level)
    return Excess(search.row if search.found > level else None, bound <= level)


def highest(grid: Grid, trees: CellTrees, score: Score, budget: Budget, start: Ints | None = None) -> Optimum:
    goal = level_goal(grid, trees, score)
    return maximum(grid, trees, [goal], partial(score.at, grid), tolerance_for(score), budget, start=start)


def loose_move(scores: Sequence[Score], ends: Floats, moves: Floats) -> float:
    """A quick bound on the move of any of these scores, from `raw_range` and a row of `loose_moves`."""
    change = Change(ends, ends, np.array([-moves, moves]))
    return most_change(scores, change) if moves.any() else 0.0


def largest_change(
    sides: TwoSides,
    scores: Sequence[Score],
    moves: Floats,
    budget: Budget,
    start: Ints | None = None,
    *,
    tolerance: float | None = None,
    until: float = np.inf,
) -> Optimum:
    """How far any of these scores can rise from the first side to the second.

    `moves` is the varied slot's row of `loose_moves`.
    """
    grid, loose = sides.grid, np.array([-moves, moves])

    def value(rows: Ints) -> Floats:
        raw = raw_or_nan(grid.models[0], Rows.joined([grid.rows(rows, side) for side in (0, 1)]))
        with np.errstate(all="ignore"):
            both = np.array([score.of_raw(raw) for score in scores])
            return np.asarray((both[:, len(rows) :] - both[:, : len(rows)]).max(axis=0))

    goals = (change_goal(grid, sides.trees, score, score, sides.subtract, loose) for score in scores)
    bound = loose_move(scores, raw_range(grid.models[0]), moves)
    return maximum(
        grid,
        sides.trees,
        goals,
        value,
        tolerance or min(map(tolerance_for, scores)),
        budget,
        bound=bound,
        start=start,
        until=until,
    )
