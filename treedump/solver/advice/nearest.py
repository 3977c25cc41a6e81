"""The cheapest row of cells that takes a score above a level.

The search is given a small budget of cost, and a larger one each time that nothing fits. Within a budget it
goes depth first: it scores a box's cheapest row, drops the box if `gains` shows that the rest of the budget
cannot reach the level, and otherwise halves it. A row that crosses the level lowers the budget to its cost.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from treedump.schema import Flags, Floats, Ints
from treedump.solver.advice.gains import credits_for, promise
from treedump.solver.goals import Rising
from treedump.solver.search import Box, Budget, Goal, Halving, Search, halves
from treedump.solver.sums import Account
from treedump.space.grid import Grid

_WIDENING, _WIDENING_AT_FIRST, _FEW_BOXES = 1.4, 2.5, 4
_CLOSE = 5e-5
"""A row is not worth looking for if it would save less than this much, or this share of a cost below 1."""
_PATIENCE = 10_000_000
"""After this much work without an answer, it is worth asking whether there is one at any cost."""
_TRIES_PER_SLOT, _MOST_MOVES = 48, 40


@dataclass(frozen=True, eq=False)
class Crossing:
    """One row's question. The row's own cells cost nothing, and forbidden ones infinitely much."""

    grid: Grid
    own: Ints
    cost: Floats
    """Per cell of the grid."""
    goals: Sequence[tuple[Goal, float]]
    """A row can cross only if one of these goals is above its level there."""
    margins: Callable[[Ints], tuple[Floats, Flags]]
    """By real prediction: how far rows are past the level, and whether they really cross it."""
    avoided: Sequence[Flags] = ()
    """Sets of slots, of which an answer must not change all."""

    def cost_of(self, rows: Ints) -> Floats:
        return np.asarray(self.cost[self.grid.first_cell + rows].sum(axis=-1))

    def without(self, cells: Flags) -> "Crossing":
        return replace(self, cost=np.where(cells, np.inf, self.cost))

    def is_new(self, row: Ints) -> bool:
        return not any((row != self.own)[slots].all() for slots in self.avoided)


class Nearest(NamedTuple):
    row: Ints | None
    proved: bool
    """No row that crosses is cheaper or, without a `row`, there is none."""


def nearest(
    question: Crossing, budget: Budget, known: Ints | None = None, known_cost: float = np.inf
) -> Nearest:
    """`known` is a row that crosses, and `known_cost` its cost."""
    costs = np.where(np.isfinite(question.cost), question.cost, 0)
    dearest = float(np.maximum.reduceat(costs, question.grid.first_cell).sum()) if len(costs) else 0.0
    is_count, has_asked = bool((costs % 1 == 0).all()), False
    limit = 1 + _CLOSE if is_count else max(2 * float(costs[costs > 0].min(initial=dearest)), dearest * 1e-4)
    while True:
        ceiling = _cheaper(known_cost, is_count)
        found, n_boxes = _search(question, min(limit, ceiling), is_count, budget)
        if found is not None or limit >= ceiling or limit > dearest or budget.is_spent:
            break
        if known is None and not has_asked and budget.work_done > _PATIENCE:
            (known, is_settled), has_asked = _any_crossing(question, budget.share(0.5)), True
            if known is None and is_settled:
                return Nearest(None, True)
            known_cost = np.inf if known is None else float(question.cost_of(known))
        widening = _WIDENING_AT_FIRST if n_boxes <= _FEW_BOXES else _WIDENING
        limit = max(limit + 1, int(limit * _WIDENING) + _CLOSE) if is_count else limit * widening
    if found is None and known is None and budget.is_spent:
        known = by_trial(question)
    return Nearest(known if found is None else found, not budget.is_spent)


def _cheaper(cost: float, is_count: bool) -> float:
    return cost - 1 + _CLOSE if is_count else cost - _CLOSE * min(cost, 1)


def _search(question: Crossing, limit: float, is_count: bool, budget: Budget) -> tuple[Ints | None, int]:
    """The cheapest row that costs less than `limit`, and the number of boxes that were looked at."""
    found, n_boxes = None, 0
    for goal, level in question.goals:
        floor = goal.floor(level) if isinstance(goal, Rising) else -np.inf
        boxes = [Box(goal, np.inf, question.cost < limit, question.own, [one.opened() for one in goal.sums])]
        while boxes and not budget.is_spent:
            box, n_boxes = boxes.pop(), n_boxes + 1
            spent, may_cross, halving = _examine(question, box, limit, floor, level, budget)
            if spent >= limit or not question.is_new(box.peak):
                continue
            if may_cross and question.margins(box.peak[None])[1][0]:
                found, limit = box.peak, _cheaper(spent, is_count)
            elif halving is not None:
                parts = halves(question.grid, box, halving)
                # The half that makes the move comes first, as an answer there soon lowers the limit.
                boxes += (
                    parts
                    if question.grid.first_cell[halving.slot] + box.peak[halving.slot] < halving.cell
                    else parts[::-1]
                )
    return found, n_boxes


def _examine(
    question: Crossing, box: Box, limit: float, floor: float, level: float, budget: Budget
) -> tuple[float, bool, Halving | None]:
    """Put a box's cheapest row in `peak`. Gives its cost, whether it may cross, and where to go on."""
    box.peak, accounts, at_peak = box.peak.copy(), [], []
    halving, most_gain, spent = None, 0.0, 0.0
    for total, account in zip(box.goal.sums, box.accounts, strict=True):
        spent, reached, bound, n_live, slot, cell, gain = promise(
            total.parts(credits_for),
            total.values,
            box.cells,
            account.leaves,
            box.peak,
            question.cost,
            limit,
            floor - total.constant,
        )
        budget.spend(4 * len(account.leaves))
        if spent >= limit:
            return spent, False, None
        leaves = total.live(credits_for, n_live)
        at_peak.append(total.at(box.peak) if total.combine else reached + total.constant)
        accounts.append(Account(total.combined(leaves) if total.combine else bound + total.constant, leaves))
        if gain > most_gain:
            halving, most_gain = Halving(slot, cell, (np.inf, np.inf)), gain
    box.accounts = accounts
    if floor > -np.inf:
        return spent, at_peak[0] > floor, halving
    is_hopeful = box.goal.bound([one.bound for one in accounts]) > level
    return spent, is_hopeful and box.goal.bound(at_peak) > level, halving if is_hopeful else None


def _any_crossing(question: Crossing, budget: Budget) -> Nearest:
    """Any row that crosses, from the search for the highest score."""
    is_settled = True
    for goal, level in question.goals:
        search = Search(
            question.grid, lambda rows: np.where(question.margins(rows)[1], np.inf, -np.inf), 0.0, budget
        )
        search.row, search.target = question.own, level
        search.add(goal, np.isfinite(question.cost))
        is_settled &= search.run(until=0) <= level
        if search.found > 0 and question.is_new(row := drawn_back(question, search.row)):
            return Nearest(row, False)
    return Nearest(None, is_settled)


def by_trial(question: Crossing) -> Ints | None:
    """A row that crosses, found by always making the move that gains most for its cost. It proves nothing."""
    slots, cells = _moves(question)
    row, best = question.own, None
    for _ in range(_MOST_MOVES if len(slots) else 0):
        tries = np.tile(row, (len(slots) + 1, 1))
        tries[np.arange(len(slots)), slots] = cells
        tries = tries[[question.is_new(one) for one in tries]] if question.avoided else tries
        (margins, crosses), costs = question.margins(tries), question.cost_of(tries)
        if crosses.any():
            drawn = drawn_back(question, tries[crosses][costs[crosses].argmin()])
            best = drawn if best is None or question.cost_of(drawn) < question.cost_of(best) else best
        merits = np.where(
            crosses, 0, np.nan_to_num(margins - margins[-1]) / np.maximum(costs - costs[-1], 1e-9)
        )
        if merits.max() <= 0 or (best is not None and costs[-1] >= question.cost_of(best)):
            break
        row = tries[merits.argmax()]
    return best


def _cheapest_first(question: Crossing, slot: int) -> Ints:
    costs = question.cost[question.grid.first_cell[slot] :][: question.grid.n_cells[slot]]
    return np.argsort(costs, kind="stable")[: np.isfinite(costs).sum()]


def _moves(question: Crossing) -> tuple[Ints, Ints]:
    """Slots and cells to try: all of a slot's, or some that are spread over their costs."""
    chosen = []
    for slot in range(len(question.own)):
        cells = _cheapest_first(question, slot)[1:]
        chosen.append(
            cells[np.unique(np.linspace(0, len(cells) - 1, min(len(cells), _TRIES_PER_SLOT)).astype(int))]
        )
    return np.repeat(np.arange(len(chosen)), [len(one) for one in chosen]), np.concatenate(
        [np.arange(0), *chosen]
    )


def drawn_back(question: Crossing, row: Ints) -> Ints:
    """The row with each change in turn made as cheap as it can be while the row still crosses."""
    for slot in np.tile(np.flatnonzero(row != question.own), 2).tolist():
        cells = _cheapest_first(question, slot)
        tries = np.tile(row, (int(np.argmax(cells == row[slot])) + 1, 1))
        tries[:, slot] = cells[: len(tries)]
        row = tries[np.append(question.margins(tries)[1][:-1], True).argmax()]
    return row
