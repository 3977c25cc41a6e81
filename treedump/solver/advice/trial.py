"""Look for a cheap row that crosses by trying changes. It needs no bounds, and proves nothing."""

import numpy as np

from treedump.schema import Ints
from treedump.solver.advice.crossing import Crossing

_TRIES_PER_SLOT = 48
_MOST_MOVES = 40
_LEAST_COST = 1e-9


def by_trial(question: Crossing) -> Ints | None:
    """A row that crosses, or None.

    It is reached by always making the one move that gains most for its cost.
    """
    slots, cells = _moves(question)
    row, best = question.own, None
    for _ in range(_MOST_MOVES if len(slots) else 0):
        tries = np.tile(row, (len(slots) + 1, 1))  # The last one stays as the row is.
        tries[np.arange(len(slots)), slots] = cells
        tries = tries[[question.is_new(one) for one in tries]] if question.avoided else tries
        (margins, crosses), costs = question.margins(tries), question.cost_of(tries)
        if crosses.any():
            drawn = drawn_back(question, tries[crosses][costs[crosses].argmin()])
            best = drawn if best is None or question.cost_of(drawn) < question.cost_of(best) else best
        gains, extra_costs = np.nan_to_num(margins - margins[-1]), np.maximum(costs - costs[-1], _LEAST_COST)
        merits = np.where(crosses, 0, gains / extra_costs)
        if merits.max() <= 0 or (best is not None and costs[-1] >= question.cost_of(best)):
            break
        row = tries[merits.argmax()]
    return best


def _cheapest_first(question: Crossing, slot: int) -> Ints:
    """A slot's allowed cells, in the order of their costs."""
    costs = question.cost[question.grid.first_cell[slot] :][: question.grid.n_cells[slot]]
    return np.argsort(costs, kind="stable")[: np.isfinite(costs).sum()]


def _moves(question: Crossing) -> tuple[Ints, Ints]:
    """The slots and cells to try: all of a slot's allowed cells, or some that are spread over their costs."""
    chosen = []
    for slot in range(len(question.own)):
        cells = _cheapest_first(question, slot)[1:]
        spread = np.linspace(0, len(cells) - 1, min(len(cells), _TRIES_PER_SLOT)).astype(int)
        chosen.append(cells[np.unique(spread)])
    slots = np.repeat(np.arange(len(chosen)), [len(one) for one in chosen])
    return slots, np.concatenate([np.arange(0), *chosen])


def drawn_back(question: Crossing, row: Ints) -> Ints:
    """A row that crosses, with each of its changes in turn made as cheap as it can be while it still does."""
    for slot in np.tile(np.flatnonzero(row != question.own), 2).tolist():
        cells = _cheapest_first(question, slot)
        tries = np.tile(row, (int(np.argmax(cells == row[slot])) + 1, 1))
        tries[:, slot] = cells[: len(tries)]
        row = tries[np.append(question.margins(tries)[1][:-1], True).argmax()]
    return row
