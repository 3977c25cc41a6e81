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

PROOF_TOLERANCE = 1e-4
"""A value is proved to be the extreme if its bound is this close."""
_ADDING_ERROR = 1e-12
"""A bound is widened by this share, since a prediction adds the same leaves in another order."""
_WORK_PER_LEAF = 40
"""The work of laying out one leaf."""
_FIRST_WORK = 3_000_000
"""Most searches end within this. One that does not is then given a better row by hill climbing."""
_MOST_IDLE_CLIMBS = 4
_MOST_PLAINER_CELLS = 64
"""The nearest cells that are tried in place of an odd one."""


@dataclass(frozen=True, eq=False)
class Optimum:
    """The result of a search: `row` has the value `found`, and no row of cells has one above `bound`."""

    found: float
    bound: float
    row: Ints


def tolerance_for(score: Score) -> float:
    """By how much a row must beat the best so far: half of `PROOF_TOLERANCE`, and less if the scores span
    less than 1."""
    ends = raw_range(score.model)
    span = score.highest(*ends) + (-score).highest(*ends)
    return PROOF_TOLERANCE / 2 * min(span, 1.0) if span > 0 else 0.0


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
    """The highest `value` of any row of cells, by exact search with spells of hill climbing in between.

    Args:
        goals: A row's value is the highest of these. They are drawn, and so laid out, only if needed.
        value: Scores rows of cells by real prediction.
        tolerance: The search ends once the bound is this close to the best row.
        bound: What is already known of the maximum.
        start: A good row to begin with.
        until: A row above this ends the search.
    """
    tamed = _without_huge_numbers(grid)
    search = Search(grid, lambda rows: value(tamed(rows)), tolerance, budget)
    search.offer(grid.middle_rows(1) if start is None else start[None])
    added, are_all_added = _add_goals(search, trees, goals, bound)
    bound_of_the_rest = -np.inf if are_all_added else bound

    # Where bounds are weak, a good row is worth more than a search, so climbing comes first.
    has_weak_bounds = grid.has_formulas or any(isinstance(goal, Mixed) for goal in added)
    work, n_idle_climbs = 0 if has_weak_bounds else _FIRST_WORK, 0
    while True:
        bound = max(search.run(pause_at=budget.work_done + work, until=until), bound_of_the_rest)
        if bound <= search.found + tolerance or search.found > until or budget.is_spent:
            break
        before = search.found
        search.offer(improved(grid, search.row, search.scored, seed=budget.work_done)[None])
        # Behind a formula the boxes can run out while the gap is open, and then only climbing is left.
        n_idle_climbs = 0 if search.found > before + tolerance else n_idle_climbs + 1
        if not search.has_boxes and n_idle_climbs >= _MOST_IDLE_CLIMBS:
            break
        work = max(4 * work, _FIRST_WORK)
    row = _plainest(grid, tamed(search.row[None])[0], value)
    found = float(value(row[None])[0])
    return Optimum(found, max(found, bound + _ADDING_ERROR * abs(bound)), row)


def _add_goals(
    search: Search, trees: CellTrees, goals: Iterable[Goal], bound: float
) -> tuple[list[Goal], bool]:
    """Give the search its goals, as far as they are needed and the budget lasts.

    Also says if that was all.
    """
    added: list[Goal] = []
    budget = search.budget
    if bound <= search.target or (budget.is_spent and bound < np.inf):
        return added, False
    cells = distinct_cells(search.grid, trees)
    for goal in goals:
        if added and budget.is_spent:
            return added, False
        search.add(goal, cells, bound)
        budget.spend(_WORK_PER_LEAF * sum(len(one.values) for one in goal.sums))
        added.append(goal)
    return added, True


def _without_huge_numbers(grid: Grid) -> Callable[[Ints], Ints]:
    """A function that moves rows' all but infinite numbers to the nearest ordinary cells, if a formula reads
    them.

    A derived feature or a linear leaf would overflow on those, which gives nothing that anyone could check.
    """
    if not grid.has_formulas:
        return lambda rows: rows
    is_wild = (grid.oddness == EXTREME) & np.repeat([axis.labels is None for axis in grid.axes], grid.n_cells)
    middle, lowest, highest = (grid.ordinary(np.arange(len(grid)), place) for place in (0.5, 0, 1 - 1e-9))
    return lambda rows: np.where(
        is_wild[grid.first_cell + rows], np.where(rows < middle, lowest, highest), rows
    )


def _plainest(grid: Grid, row: Ints, value: Callable[[Ints], Floats]) -> Ints:
    """The row with plain cells in place of blanks and odd numbers, wherever that does not lower its value."""
    for slot in np.flatnonzero(grid.oddness[grid.first_cell + row] != PLAIN).tolist():
        oddness = grid.axes[slot].oddness
        cells = np.flatnonzero(oddness < oddness[row[slot]])
        cells = cells[np.lexsort([abs(cells - row[slot]), oddness[cells]])]
        # The plainest and nearest cells are tried first, then the last one, and then the row as it is.
        cells = np.concatenate([cells[:_MOST_PLAINER_CELLS], cells[-1:], row[[slot]]])
        tries = np.tile(row, (len(cells), 1))
        tries[:, slot] = cells
        values = value(tries)
        if not np.isnan(values[-1]):
            row = tries[np.argmax(values >= values[-1])]
    return row


class Excess(NamedTuple):
    """Whether a sum gets above a level. With neither a `row` nor `is_ruled_out`, the budget ran out."""

    row: Ints | None
    """A row of cells at which it does."""
    is_ruled_out: bool


def exceeds(grid: Grid, trees: CellTrees, total: TreeSum, level: float, budget: Budget) -> Excess:
    """Search for a row at which a sum of trees is above a level."""
    search = Search(grid, lambda rows: np.array(list(map(total.at, rows))), 0.0, budget)
    search.target = level
    search.add(Rising(total), distinct_cells(grid, trees))
    bound = search.run(until=level)
    return Excess(search.row if search.found > level else None, bound <= level)


def highest(grid: Grid, trees: CellTrees, score: Score, budget: Budget, start: Ints | None = None) -> Optimum:
    """The highest value of a score over all rows of the grid. `start` is a good row, if one is known."""
    goal = level_goal(grid, trees, score)
    return maximum(grid, trees, [goal], partial(score.at, grid), tolerance_for(score), budget, start=start)


def loose_move(scores: Sequence[Score], ends: Floats, moves: Floats) -> float:
    """A quick bound on how far one feature can move any of these scores.

    `ends` is the model's `raw_range`, and `moves` the feature's row of `loose_moves`.
    """
    moves = np.minimum(moves, ends[1] - ends[0])  # Several derived features' bounds can add up to more.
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

    `moves` is the varied slot's row of `loose_moves`. The other arguments are those of `maximum`.
    """
    grid, loose = sides.grid, np.array([-moves, moves])

    def value(rows: Ints) -> Floats:
        raw = raw_or_nan(grid.models[0], Rows.joined([grid.rows(rows, side) for side in (0, 1)]))
        with np.errstate(all="ignore"):
            both = np.array([score.of_raw(raw) for score in scores])
            before, after = np.split(both, 2, axis=1)
            return np.asarray((after - before).max(axis=0))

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
