"""Search exactly for the cheapest row of cells that takes a score across a level.

The search is given a small limit on cost, and a larger one each time that no row fits. A small limit leaves
few cells and leaves, so the early rounds are quick. Within a limit it goes depth first. It scores a box's
cheapest row, drops the box if `gains` shows that no affordable row can reach the level, and otherwise halves
it. A row that crosses the level lowers the limit to its own cost, so the last one to be found is the
cheapest.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treedump.schema import Ints
from treedump.solver.advice.crossing import Crossing
from treedump.solver.advice.trial import by_trial, drawn_back
from treedump.solver.goals import Rising
from treedump.solver.search import Box, Budget, Halving, Search, halves

_FIRST_LIMIT = 1e-4
"""The first limit is at least this share of what the dearest row costs."""
_WIDENING, _WIDENING_AT_FIRST, _FEW_BOXES = 1.4, 2.5, 4
"""The factor by which the limit grows. It is the larger one while a limit is ruled out within a few boxes."""
_CLOSE = 5e-5
"""A row is not worth looking for if it would save less than this much, or this share of a cost below 1."""
_PATIENCE = 10_000_000
"""After this much work without an answer, it is worth asking whether there is one at any cost."""
_WORK_PER_LEAF = 4
_WORK_WITHOUT_PROOF = 5_000_000
"""The most for a search that can only improve an answer: some hundredths of a second."""


class Nearest(NamedTuple):
    """The cheapest row of cells that was found to cross, or None."""

    row: Ints | None
    proved: bool
    """No row that crosses is cheaper or, without a `row`, no row crosses at all."""


def nearest(
    question: Crossing, budget: Budget, known: Ints | None = None, known_cost: float = np.inf
) -> Nearest:
    """The cheapest row that crosses. `known` is one that is already known to cross, at `known_cost`."""
    costs = np.where(np.isfinite(question.cost), question.cost, 0)
    dearest = float(np.maximum.reduceat(costs, question.grid.first_cell).sum()) if len(costs) else 0.0
    is_count = bool((costs % 1 == 0).all())  # Whole costs let the limit move in whole steps.
    has_asked = False
    limit = (
        1 + _CLOSE
        if is_count
        else max(2 * float(costs[costs > 0].min(initial=dearest)), dearest * _FIRST_LIMIT)
    )
    while True:
        ceiling = _cheaper(known_cost, is_count)
        found, n_boxes = _search(question, min(limit, ceiling), is_count, budget)
        if found is not None or limit >= ceiling or limit > dearest or budget.is_spent:
            break
        if known is None and not has_asked and budget.work_done > _PATIENCE:
            known, is_settled = _any_crossing(question, budget.share(0.5))
            has_asked = True
            if known is None and is_settled:
                return Nearest(None, True)
            known_cost = np.inf if known is None else float(question.cost_of(known))
        widening = _WIDENING_AT_FIRST if n_boxes <= _FEW_BOXES else _WIDENING
        limit = max(limit + 1, int(limit * _WIDENING) + _CLOSE) if is_count else limit * widening
    if found is None and known is None and budget.is_spent:
        known = by_trial(question)
    return Nearest(known if found is None else found, not budget.is_spent)


def with_derived_held(question: Crossing, known: Ints | None, budget: Budget) -> Ints | None:
    """A row that crosses and is cheaper than `known`, or else `known`. It proves nothing.

    Most changes of a number leave a derived feature such as a CatBoost counter in its cell. So the search
    moves the numbers as if that were always so, and real prediction weeds out the rest. It holds the labels
    and the derived features first as the row has them, and then as `known` does.
    """
    grid = question.grid
    is_derived = grid.features() >= grid.models[0].features.count
    is_held = is_derived | [axis.cuts is None for axis in grid.axes]
    anchors = [question.own]
    if known is not None and ((derived := question.derive(known)) != question.own)[is_held].any():
        anchors.append(derived)
    for anchor in anchors:
        cost, kept = np.where(is_held.repeat(grid.n_cells), np.inf, question.cost), grid.first_cell + anchor
        cost[kept[is_held]] = np.where(is_derived, 0, question.cost[kept])[is_held]
        known_cost = np.inf if known is None else float(question.cost_of(known))
        share = replace(budget.share(1), work=_WORK_WITHOUT_PROOF)
        row = nearest(replace(question, cost=cost), share, known, known_cost).row
        known = None if row is None else np.where(is_derived, question.own, row)
    return known


def _cheaper(cost: float, is_count: bool) -> float:
    """The limit under which a row is worth having, once one with this cost is known."""
    return cost - 1 + _CLOSE if is_count else cost - _CLOSE * min(cost, 1)


def _search(question: Crossing, limit: float, is_count: bool, budget: Budget) -> tuple[Ints | None, int]:
    """The cheapest row that crosses and costs less than `limit`, and how many boxes were looked at."""
    found, n_boxes = None, 0
    for goal, level in question.goals:
        floor = goal.floor(level) if isinstance(goal, Rising) else -np.inf
        states = [one.initial_state() for one in goal.sums]
        boxes = [Box(goal, np.inf, question.cost < limit, question.own, states)]
        while boxes and not budget.is_spent:
            box, n_boxes = boxes.pop(), n_boxes + 1
            spent, may_cross, halving = _examine(question, box, limit, floor, level, budget)
            if spent >= limit or not question.is_new(box.candidate):
                continue
            if may_cross and question.margins(box.candidate[None])[1][0]:
                found, limit = box.candidate, _cheaper(spent, is_count)
            elif halving is not None:
                # The half that makes the move goes on top, as an answer there soon lowers the limit.
                parts = halves(question.grid, box, halving)
                moves_up = question.grid.first_cell[halving.slot] + box.candidate[halving.slot] < halving.cell
                boxes += parts if moves_up else parts[::-1]
    return found, n_boxes


def _examine(
    question: Crossing, box: Box, limit: float, floor: float, level: float, budget: Budget
) -> tuple[float, bool, Halving | None]:
    """Make a box's cheapest row its candidate, and narrow the box to what is affordable and not hopeless.

    Returns that row's cost, whether it may cross the level, and where to halve the box if a dearer row may.
    """
    box.candidate, results = box.candidate.copy(), []
    for total, state in zip(box.goal.sums, box.states, strict=True):
        result = total.within_cost(box.cells, state, box.candidate, question.cost, limit, floor)
        budget.spend(_WORK_PER_LEAF * len(state.leaves))
        if result is None:
            return np.inf, False, None
        results.append(result)
    box.states, cost = [one.state for one in results], results[-1].cost if results else 0.0
    best = max(results, key=lambda one: one.gain, default=None)
    halving = Halving(best.slot, best.cell, (np.inf, np.inf)) if best and best.gain > 0 else None
    if floor > -np.inf:
        return cost, results[0].reached > floor, halving
    if not box.goal.bound([one.bound for one in box.states]) > level:
        return cost, False, None
    return cost, box.goal.bound([one.reached for one in results]) > level, halving


def _any_crossing(question: Crossing, budget: Budget) -> Nearest:
    """A row that crosses at any cost, by the search for the highest score; or the proof that there
    is none."""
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
