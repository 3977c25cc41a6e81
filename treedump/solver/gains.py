"""Bound a sum of trees over the rows of a box that a limit on cost allows.

Start at the box's cheapest row. Each leaf that is better than the one which that row reaches needs some
features to move, and its gain is shared among those moves in proportion to their cost. That gives every cell
the most that a move to it can gain. To choose a cell for each feature within the limit is then a knapsack
problem. Put any *price* on cost, and call a cell's gain less its cost at that price its *profit*. The limit
at that price, plus each feature's best profit, is a bound on the gain.

For example, a tree gains 6 if x moves (at a cost of 1) and y does too (at 2), so x is credited with 2 and y
with 4. Another tree gains 3 if z moves, at a cost of 3. With a limit of 3 and a price of 1, the bound is
3 + (2 - 1) + (4 - 2) + (3 - 3) = 6, where the best leaves alone would promise 9.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from treedump.engine.compiled import bare, inlined, kernel
from treedump.schema import Floats, Ints
from treedump.solver.focus import (
    Focus,
    accumulate,
    add_steps,
    enter,
    highest_between,
    index_curve,
    indexed_curves,
    is_live,
    is_undecided,
    list_condition,
    ranks_of,
    spread_over_pieces,
)
from treedump.solver.leaf_table import Fields, LeafTable

_LEAST_COST = 1e-12
"""It is added to each move, so that only the leaves of the cheapest row itself cost nothing."""
_NOT_KNOWN = -1.0
_PRICES_TRIED = 8
_PRICE_FOR_CUTS = 0.9
"""A share of the best price. At that price itself, the best move may only just tie with no move."""


class Credits(NamedTuple):
    """Scratch space. Costs and gains are counted from the box's cheapest row."""

    condition_cost: Floats
    """The least that it costs to meet a condition, or `_NOT_KNOWN`."""
    condition_gain: Floats
    """The largest share of a leaf's gain that a condition is credited with."""
    leaf_cost: Floats
    piece_gain: Floats
    gain: Floats
    """The curve of what a move to each rank can gain, over all the trees."""
    saving: Floats
    """The indexed curve of each rank's cost, negated, so that its maximum is the least cost."""
    choice: Ints
    """Per slot: the rank with the most profit, at the price that was last tried."""


def credits_for(table: LeafTable, n_cells: Ints) -> Credits:
    """Scratch space for a table, on a grid that has so many cells in each slot."""
    return Credits(
        condition_cost=np.empty(len(table.condition_edge)),
        condition_gain=np.empty(len(table.condition_edge)),
        leaf_cost=np.empty(len(table.leaf_offsets)),
        piece_gain=np.empty(len(table.borders)),
        gain=np.empty(n_cells.sum() + 1),
        saving=indexed_curves(n_cells),
        choice=np.empty(len(n_cells), dtype=np.int64),
    )


@kernel
def bound_within_cost(
    parts: Fields, arrays: Fields, n_leaves: int, limit: float, floor: float
) -> tuple[float, float, float, int, int, int, float]:
    """Bound a sum over the rows of a box that cost less than `limit`.

    Args:
        parts: The fields of a `LeafTable`, a `Focus` and `Credits`.
        arrays: Each leaf's value, the `n_leaves` leaves that may be live, and each cell's cost. Then two that
            are changed in place: the box, which loses the cells that are too dear or hopeless; and a row of
            cells, which becomes the box's cheapest.
        floor: The value to beat. What cannot lead above it is hopeless.

    Returns:
        The cheapest row's cost; the sum there; the bound; how many leaves are left in `Focus.live`; and
        where to halve the box: a slot, a cell, and the gain at stake. The slot is -1 if no row is better.
    """
    table_fields, focus_fields, credit_fields = parts
    table, focus = LeafTable(*bare(table_fields)), Focus(*bare(focus_fields))
    credits = Credits(*bare(credit_fields))
    values, leaves, cost, box, cheapest = bare(arrays)
    spent = _find_cheapest_row(focus, box, cheapest, cost, limit)
    if not spent < limit:
        return spent, -inf, -inf, 0, -1, 0, 0.0
    enter(focus, box)
    _index_costs(focus, credits, cheapest, cost)
    n_live, reached, bound = _share_gains(table, focus, credits, values, leaves, n_leaves, limit - spent)
    slot, cell, gain = -1, 0, 0.0
    if bound > floor and bound > reached:
        _add_up_shares(table, focus, credits)
        price, most_gain = _best_price(focus, credits, limit - spent, floor - reached)
        bound = min(bound, reached + most_gain)
        if bound > floor:
            slot, cell, gain = _cut(focus, credits, cheapest, _PRICE_FOR_CUTS * price)
            _drop_hopeless_cells(focus, credits, box, price, reached + most_gain - floor)
    return spent, reached, bound, n_live, slot, cell, gain


@inlined
def _find_cheapest_row(focus: Focus, box: Ints, cheapest: Ints, cost: Floats, limit: float) -> float:
    """Write the cheapest row and return its cost. Cells that the rest of the limit cannot pay for go."""
    spent = 0.0
    for slot in range(focus.n_slots):
        least = inf
        for cell in range(focus.slot_offsets[slot], focus.slot_offsets[slot + 1]):
            if box[cell] and cost[cell] < least:
                least, cheapest[slot] = cost[cell], cell - focus.slot_offsets[slot]
        spent += least
    for slot in range(focus.n_slots):
        own = focus.slot_offsets[slot] + cheapest[slot]
        most = limit - spent + cost[own]
        for cell in range(focus.slot_offsets[slot], focus.slot_offsets[slot + 1]):
            box[cell] &= cost[cell] < most or cell == own
    return spent


@inlined
def _index_costs(focus: Focus, credits: Credits, cheapest: Ints, cost: Floats) -> None:
    for condition in range(focus.n_conditions):
        credits.condition_cost[condition] = _NOT_KNOWN
    for slot in range(focus.n_slots):
        start, stop = ranks_of(focus, slot)
        own = focus.slot_offsets[slot] + cheapest[slot]
        for rank in range(start, stop):
            credits.saving[rank] = cost[own] - cost[focus.cell[rank]] - _LEAST_COST
        credits.saving[focus.rank[own]] = 0.0
        index_curve(focus, credits.saving, start, stop)


@inlined
def _leaf_cost(table: LeafTable, focus: Focus, credits: Credits, leaf: int) -> float:
    """The least that it costs to reach a live leaf. Its conditions' costs are worked out on the way."""
    total = 0.0
    for use in range(table.leaf_offsets[leaf], table.leaf_offsets[leaf + 1]):
        condition = table.conditions[use]
        if not is_undecided(focus, condition):
            continue
        if credits.condition_cost[condition] == _NOT_KNOWN:
            first, least = focus.slot_offsets[table.edge_slot[table.condition_edge[condition]]], inf
            for at in range(table.condition_offsets[condition], table.condition_offsets[condition + 1], 2):
                start = focus.rank[first + table.borders[table.runs[at]]]
                stop = focus.rank[first + table.borders[table.runs[at + 1]]]
                if start < stop:
                    least = min(least, -highest_between(focus, credits.saving, start, stop))
            credits.condition_cost[condition], credits.condition_gain[condition] = least, 0.0
        total += credits.condition_cost[condition]
    return total


@inlined
def _share_gains(
    table: LeafTable,
    focus: Focus,
    credits: Credits,
    values: Floats,
    leaves: Ints,
    n_leaves: int,
    spare: float,
) -> tuple[int, float, float]:
    """List the leaves that `spare` can pay for, and credit their conditions with their gains.

    Returns how many leaves those are, the sum at the cheapest row, and the sum of each tree's best leaf.
    """
    n_live, at, reached, best = 0, 0, 0.0, 0.0
    for tree in range(table.n_trees):
        first, own_value, highest = n_live, -inf, -inf
        while at < n_leaves and leaves[at] < table.tree_offsets[tree + 1]:
            leaf = leaves[at]
            at += 1
            cost = _leaf_cost(table, focus, credits, leaf) if is_live(table, focus, leaf) else inf
            if cost < spare + focus.n_slots * _LEAST_COST:
                focus.live[n_live], credits.leaf_cost[leaf] = leaf, cost
                n_live += 1
                highest = max(highest, values[leaf])
                if cost == 0:
                    own_value = values[leaf]
        reached += own_value
        best += highest
        for place in range(first, n_live):
            leaf = focus.live[place]
            if values[leaf] > own_value:
                _credit_conditions(table, focus, credits, leaf, values[leaf] - own_value)
    return n_live, reached, best


@inlined
def _credit_conditions(table: LeafTable, focus: Focus, credits: Credits, leaf: int, gain: float) -> None:
    for use in range(table.leaf_offsets[leaf], table.leaf_offsets[leaf + 1]):
        condition = table.conditions[use]
        if is_undecided(focus, condition) and credits.condition_cost[condition] > 0:
            share = gain * credits.condition_cost[condition] / credits.leaf_cost[leaf]
            credits.condition_gain[condition] = max(credits.condition_gain[condition], share)
            list_condition(table, focus, condition)


@inlined
def _add_up_shares(table: LeafTable, focus: Focus, credits: Credits) -> None:
    """Make each slot's curve of gains. A tree adds its best credit among the conditions that a cell meets."""
    for slot in range(focus.n_slots):
        start, stop = ranks_of(focus, slot)
        for rank in range(start, stop):
            credits.gain[rank] = 0.0
        edge = focus.last_edge[slot]
        while edge >= 0:
            spread_over_pieces(table, focus, edge, credits.condition_gain, 0.0, credits.piece_gain)
            add_steps(table, focus, edge, credits.piece_gain, credits.gain)
            edge = focus.next_edge[edge]
        accumulate(credits.gain, start, stop)


@inlined
def _choose(focus: Focus, credits: Credits, price: float) -> tuple[float, float]:
    """Choose each slot's rank with the most profit at a price. Returns the gain and the cost of them all."""
    gain, cost = 0.0, 0.0
    for slot in range(focus.n_slots):
        start, stop = ranks_of(focus, slot)
        most_profit = -inf
        for rank in range(start, stop):
            profit = credits.gain[rank] + price * credits.saving[rank]
            if profit > most_profit:
                most_profit, credits.choice[slot] = profit, rank
        gain += credits.gain[credits.choice[slot]]
        cost -= credits.saving[credits.choice[slot]]
    return gain, cost


@inlined
def _best_price(focus: Focus, credits: Credits, spare: float, need: float) -> tuple[float, float]:
    """The price that gives the lowest bound on the gain, as far as a few tries find it, and that bound.

    The next price to try is the one at which the last choice that cost more than `spare` ties with the last
    that did not. The tries end once the bound shows that the gain cannot exceed `need`.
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
def _drop_hopeless_cells(focus: Focus, credits: Credits, box: Ints, price: float, excess: float) -> None:
    """Drop the cells whose profit falls short of their slot's best by more than the bound's excess."""
    _choose(focus, credits, price)
    for slot in range(focus.n_slots):
        start, stop = ranks_of(focus, slot)
        chosen = credits.choice[slot]
        least = credits.gain[chosen] + price * credits.saving[chosen] - excess
        for rank in range(start, stop):
            box[focus.cell[rank]] = credits.gain[rank] + price * credits.saving[rank] >= least


@inlined
def _cut(focus: Focus, credits: Credits, cheapest: Ints, price: float) -> tuple[int, int, float]:
    """The slot whose move has the most profit, the cell by which half of its gain is made, and that gain."""
    _choose(focus, credits, price)
    best, gain, most_profit = -1, 0.0, -inf
    for slot in range(focus.n_slots):
        rank = credits.choice[slot]
        is_moved = rank != focus.rank[focus.slot_offsets[slot] + cheapest[slot]]
        profit = credits.gain[rank] + price * credits.saving[rank]
        if is_moved and credits.gain[rank] > 0 and profit > most_profit:
            best, gain, most_profit = slot, credits.gain[rank], profit
    if best < 0:
        return -1, 0, 0.0
    own = focus.rank[focus.slot_offsets[best] + cheapest[best]]
    step = 1 if credits.choice[best] > own else -1
    rank = own + step
    while credits.gain[rank] < gain / 2:
        rank += step
    return best, focus.cell[max(rank, rank - step)], gain
