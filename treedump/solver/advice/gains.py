"""Bound a sum of trees over the rows of a box that a budget of cost can reach.

Start at the box's cheapest row. Each leaf that is better than the one which that row reaches needs some
features to move, and its gain is shared among those moves in proportion to their cost. That gives every cell
the most that a move to it can gain. Choosing a cell for each feature within the budget is then a knapsack
problem, and any price of cost bounds it: the budget at that price, plus each feature's best gain less price.

For example, a tree gains 6 if x moves (at a cost of 1) and y does too (at 2), so x is credited with 2 and y
with 4. Another tree gains 3 if z moves, at a cost of 3. With a budget of 3 and a price of 1, the bound is
3 + (2 - 1) + (4 - 2) + (3 - 3) = 6, where the best leaves alone would promise 9.
"""

from typing import Any, NamedTuple

import numpy as np

from treedump.engine.compiled import inlined, kernel
from treedump.schema import Flags, Floats, Ints
from treedump.solver.focus import (
    Focus,
    accumulate,
    add_steps,
    bites,
    cell_at,
    enter,
    fill,
    highest_between,
    index_ranges,
    is_live,
    list_condition,
    range_table,
    ranks_of,
    spread_over_pieces,
)
from treedump.solver.leaf_table import LeafTable

_LEAST_COST = 1e-12
"""Added to each move, so that none is free."""
_PRICES_TRIED = 8


class Credits(NamedTuple):
    """Scratch space. Costs are counted from the box's cheapest row."""

    extra: Floats
    """Per condition: the least that meeting it costs. NaN until that is known."""
    share: Floats
    """Per condition: the largest share of a leaf's gain that it is credited with."""
    leaf_cost: Floats
    by_piece: Floats
    gain: Floats
    """Per rank."""
    savings: Floats
    """A `range_table` of each rank's cost, negated."""
    choice: Ints
    """Per slot: the rank that is best at the last price."""


def credits_for(table: LeafTable, n_cells: Ints) -> Credits:
    return Credits(
        extra=np.empty(len(table.condition_edge)),
        share=np.empty(len(table.condition_edge)),
        leaf_cost=np.empty(len(table.leaf_offsets)),
        by_piece=np.empty(len(table.borders)),
        gain=np.empty(n_cells.sum() + 1),
        savings=range_table(n_cells),
        choice=np.empty(len(n_cells), dtype=np.int64),
    )


@kernel
def promise(
    parts: Any,
    values: Floats,
    box: Flags,
    leaves: Ints,
    nearest: Ints,
    cost: Floats,
    budget: float,
    floor: float,
) -> Any:
    """Bound the sum over the rows of `box` that cost less than `budget`, given a `cost` for each cell.

    `nearest` becomes the cheapest row, and cells that cannot lift the sum above `floor` leave the box. Gives
    that row's cost, the sum there, the bound, how many leaves are left in `Focus.live`, and a cut: its slot
    and cell, and the gain that it is about. The slot is -1 if no row is better than the cheapest.
    """
    table, focus, credits = LeafTable(*parts[0]), Focus(*parts[1]), Credits(*parts[2])
    spent = _afford(focus, box, nearest, cost, budget)
    if not spent < budget:
        return spent, -np.inf, -np.inf, 0, -1, 0, 0.0
    enter(table, focus, box)
    _index_costs(focus, credits, nearest, cost)
    n_live, reached, best = _share_gains(table, focus, credits, values, leaves, budget - spent)
    slot, cell, gain = -1, 0, 0.0
    if best > floor and best > reached:
        _add_up_shares(table, focus, credits)
        price, most = _lowest_bound(focus, credits, budget - spent, floor - reached)
        best = min(best, reached + most)
        if best > floor:
            slot, cell, gain = _cut(focus, credits, nearest, price)
            _drop_hopeless_cells(focus, credits, box, price, reached + most - floor)
    return spent, reached, best, n_live, slot, cell, gain


@inlined
def _afford(focus: Focus, box: Flags, nearest: Ints, cost: Floats, budget: float) -> float:
    """Find the cheapest row and its cost, and drop the cells that the rest of the budget cannot pay for."""
    spent = 0.0
    for slot in range(len(nearest)):
        least = np.inf
        for cell in range(focus.slot_offsets[slot], focus.slot_offsets[slot + 1]):
            if box[cell] and cost[cell] < least:
                least, nearest[slot] = cost[cell], cell - focus.slot_offsets[slot]
        spent += least
    for slot in range(len(nearest)):
        most = budget - spent + cost[focus.slot_offsets[slot] + nearest[slot]]
        for cell in range(focus.slot_offsets[slot], focus.slot_offsets[slot + 1]):
            box[cell] &= cost[cell] < most or cell == focus.slot_offsets[slot] + nearest[slot]
    return spent


@inlined
def _index_costs(focus: Focus, credits: Credits, nearest: Ints, cost: Floats) -> None:
    fill(credits.extra, 0, len(credits.extra), np.nan)
    for slot in range(len(nearest)):
        (start, stop), own = ranks_of(focus, slot), focus.slot_offsets[slot] + nearest[slot]
        for rank in range(start, stop):
            credits.savings[0, rank] = cost[own] - cost[focus.cell[rank]] - _LEAST_COST
        credits.savings[0, focus.rank[own]] = 0.0
        index_ranges(credits.savings, start, stop)


@inlined
def _leaf_cost(table: LeafTable, focus: Focus, credits: Credits, leaf: int) -> float:
    total = 0.0
    for use in range(table.leaf_offsets[leaf], table.leaf_offsets[leaf + 1]):
        condition = table.conditions[use]
        if not bites(focus, condition):
            continue
        if np.isnan(credits.extra[condition]):
            first, least = focus.slot_offsets[table.edge_slot[table.condition_edge[condition]]], np.inf
            for at in range(table.condition_offsets[condition], table.condition_offsets[condition + 1], 2):
                start = focus.rank[first + table.borders[table.runs[at]]]
                stop = focus.rank[first + table.borders[table.runs[at + 1]]]
                if start < stop:
                    least = min(least, -highest_between(credits.savings, start, stop))
            credits.extra[condition], credits.share[condition] = least, 0.0
        total += credits.extra[condition]
    return total


@inlined
def _share_gains(
    table: LeafTable, focus: Focus, credits: Credits, values: Floats, leaves: Ints, spare: float
) -> tuple[int, float, float]:
    """Gives the number of live leaves, the sum at the cheapest row, and the sum of the best leaves."""
    n_live, at, reached, best = 0, 0, 0.0, 0.0
    for tree in range(len(table.tree_offsets) - 1):
        first, own, highest = n_live, -np.inf, -np.inf
        while at < len(leaves) and leaves[at] < table.tree_offsets[tree + 1]:
            leaf, at = leaves[at], at + 1
            cost = _leaf_cost(table, focus, credits, leaf) if is_live(table, focus, leaf) else np.inf
            if cost < spare + len(focus.last_edge) * _LEAST_COST:
                focus.live[n_live], credits.leaf_cost[leaf], highest = leaf, cost, max(highest, values[leaf])
                own, n_live = (values[leaf] if cost == 0 else own), n_live + 1
        reached, best = reached + own, best + highest
        for leaf in focus.live[first:n_live]:
            if values[leaf] <= own:
                continue
            for use in range(table.leaf_offsets[leaf], table.leaf_offsets[leaf + 1]):
                condition = table.conditions[use]
                if bites(focus, condition) and credits.extra[condition] > 0:
                    share = (values[leaf] - own) * credits.extra[condition] / credits.leaf_cost[leaf]
                    credits.share[condition] = max(credits.share[condition], share)
                    list_condition(table, focus, condition)
    return n_live, reached, best


@inlined
def _add_up_shares(table: LeafTable, focus: Focus, credits: Credits) -> None:
    for slot in range(len(focus.last_edge)):
        (start, stop), edge = ranks_of(focus, slot), focus.last_edge[slot]
        fill(credits.gain, start, stop, 0.0)
        while edge >= 0:
            spread_over_pieces(table, focus, edge, credits.share, 0.0, credits.by_piece)
            add_steps(table, focus, edge, credits.by_piece, credits.gain)
            edge = focus.next_edge[edge]
        accumulate(credits.gain, start, stop)


@inlined
def _choose(focus: Focus, credits: Credits, price: float) -> tuple[float, float]:
    """Choose each slot's best rank at a price. Gives the gain and the cost of them all."""
    gain, cost = 0.0, 0.0
    for slot in range(len(credits.choice)):
        (start, stop), best = ranks_of(focus, slot), -np.inf
        for rank in range(start, stop):
            profit = credits.gain[rank] + price * credits.savings[0, rank]
            if profit > best:
                best, credits.choice[slot] = profit, rank
        gain, cost = (
            gain + credits.gain[credits.choice[slot]],
            cost - credits.savings[0, credits.choice[slot]],
        )
    return gain, cost


@inlined
def _lowest_bound(focus: Focus, credits: Credits, spare: float, need: float) -> tuple[float, float]:
    """A price, and the bound on the gain that it gives.

    The next price is always that at which the last choice over the budget ties with the last one within it.
    """
    price, gain_within, cost_within = 0.0, 0.0, 0.0
    gain_over, cost_over = _choose(focus, credits, price)
    best_price, lowest = price, gain_over
    for _ in range(_PRICES_TRIED):
        if cost_over <= spare or lowest <= need:
            break
        price = max((gain_over - gain_within) / (cost_over - cost_within), 0.0)
        gain, cost = _choose(focus, credits, price)
        if gain + price * (spare - cost) < lowest:
            best_price, lowest = price, gain + price * (spare - cost)
        if not cost_within < cost < cost_over:
            break
        if cost > spare:
            gain_over, cost_over = gain, cost
        else:
            gain_within, cost_within = gain, cost
    return best_price, lowest


@inlined
def _drop_hopeless_cells(focus: Focus, credits: Credits, box: Flags, price: float, excess: float) -> None:
    _choose(focus, credits, price)
    for slot in range(len(credits.choice)):
        (start, stop), chosen = ranks_of(focus, slot), credits.choice[slot]
        least = credits.gain[chosen] + price * credits.savings[0, chosen] - excess
        for rank in range(start, stop):
            box[focus.cell[rank]] = credits.gain[rank] + price * credits.savings[0, rank] >= least


@inlined
def _cut(focus: Focus, credits: Credits, nearest: Ints, price: float) -> tuple[int, int, float]:
    """Cut the slot whose move gains most over its price, where half of its gain is in."""
    price *= 0.9  # At the price itself, the best move may only just tie with none.
    _choose(focus, credits, price)
    best, gain, most_profit = -1, 0.0, -np.inf
    for slot in range(len(nearest)):
        rank = credits.choice[slot]
        is_moved = rank != focus.rank[focus.slot_offsets[slot] + nearest[slot]]
        profit = credits.gain[rank] + price * credits.savings[0, rank]
        if is_moved and credits.gain[rank] > 0 and profit > most_profit:
            best, gain, most_profit = slot, credits.gain[rank], profit
    if best < 0:
        return -1, 0, 0.0
    own = focus.rank[focus.slot_offsets[best] + nearest[best]]
    step = 1 if credits.choice[best] > own else -1
    rank = own + step
    while credits.gain[rank] < gain / 2:
        rank += step
    return best, cell_at(focus, max(rank, rank - step)), gain
