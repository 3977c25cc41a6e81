"""Bound a sum of trees within a box, by making the trees agree on each feature.

The sum of each tree's best leaf is a bound, but a loose one, since those leaves want different cells. So each
tree pays a toll for the cells that it uses, and the feature refunds the tolls of one cell. For any real row
the tolls and the refunds cancel. Therefore, whatever the tolls, the trees' best scores (a leaf's value less
the cheapest tolls that reach it) plus the features' largest refunds are a bound too.

For example, let x have the cells 0 and 1, with A = (4 if x is 0, else 0) and B = (0 if x is 0, else 6). The
best leaves add up to 10. The curve of A + B over x is (4, 6), and tolls make each tree see half of it:

             cell 0   cell 1
    A's toll    5        0       A scores max(4 - 5, 0 - 0) = 0
    B's toll    0        5       B scores max(0 - 0, 6 - 5) = 1
    refund      5        5       and the bound is 0 + 1 + 5 = 6, which is the true maximum.

A sweep does that for each feature in turn. This is dual decomposition, by block coordinate descent.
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
    ranks_of,
    spread_over_pieces,
)
from treedump.solver.leaf_table import LeafTable
from treedump.solver.ledger import Ledger
from treedump.solver.reaching import sum_at

_TINY = 1e-9
_DEEPEST_VALLEY = 10
"""In units of the bound's excess. A curve is levelled off there, so that hopeless cells get finite tolls."""


class Cut(NamedTuple):
    """Where to halve a box: before `cell`. A slot of -1 says that the sum is constant in the box."""

    merit: float
    slot: int
    cell: int
    bound_below: float
    bound_above: float


@kernel
def tighten(
    parts: Any,
    values: Floats,
    span: float,
    box: Flags,
    leaves: Ints,
    tolls: Floats,
    peak: Ints,
    floor: float,
    least_progress: float,
    most_work: int,
) -> Any:
    """Improve `tolls`, and drop from `box` the cells at which the sum cannot exceed `floor`.

    `leaves` are those that may be live, and no sum differs from another by more than `span`. `peak` gets the
    most promising cell of each slot that matters. Sweeps go on while each takes `least_progress` of the
    bound's excess off it. Gives the bound, the sum at `peak` if that is above `floor`, how many leaves
    are left in `Focus.live`, the fields of a `Cut`, and the work that was done.
    """
    table, focus, ledger = LeafTable(*parts[0]), Focus(*parts[1]), Ledger(*parts[2])
    enter(table, focus, box)
    n_uses = _list_live_leaves(table, focus, ledger, values, leaves)
    bound, cut = _open_accounts(table, focus, ledger, box, tolls), Cut(-1.0, -1, 0, 0.0, 0.0)
    work, progress = len(leaves) + len(box) // 8 + n_uses, np.inf
    while (
        bound > floor
        and progress > least_progress * min(bound - floor, span)
        and (work < most_work or progress == np.inf)
    ):
        before, cut = bound, Cut(-1.0, -1, 0, 0.0, 0.0)
        for slot in range(len(peak)):
            if focus.last_edge[slot] >= 0 and bound > floor:
                bound, cut = _update(table, focus, ledger, box, tolls, peak, slot, bound, floor, span, cut)
        progress, work = before - bound, work + 3 * n_uses + focus.rank[len(box)]
    n_live, reached = 0, -np.inf
    if bound > floor:
        _move_into(focus, box, peak)
        n_live = _drop_hopeless_leaves(focus, ledger, bound - floor)
        reached = sum_at(table, values, focus.live[:n_live], peak)
    return bound, reached, n_live, cut[:], work


@inlined
def _list_live_leaves(table: LeafTable, focus: Focus, ledger: Ledger, values: Floats, leaves: Ints) -> int:
    n_live, n_uses, at = 0, 0, 0
    for tree in range(len(table.tree_offsets) - 1):
        focus.live_offsets[tree] = n_live
        while at < len(leaves) and leaves[at] < table.tree_offsets[tree + 1]:
            leaf, at = leaves[at], at + 1
            if not is_live(table, focus, leaf):
                continue
            focus.live[n_live], ledger.score[leaf], ledger.last_edge[leaf] = leaf, values[leaf], -1
            n_live += 1
            for use in range(table.leaf_offsets[leaf], table.leaf_offsets[leaf + 1]):
                condition = table.conditions[use]
                if bites(focus, condition):
                    list_condition(table, focus, condition)
                    edge, n_uses = table.condition_edge[condition], n_uses + 1
                    focus.next_use[use], focus.last_use[edge], focus.use_leaf[use] = (
                        focus.last_use[edge],
                        use,
                        leaf,
                    )
    focus.live_offsets[len(table.tree_offsets) - 1] = n_live
    return n_uses


@inlined
def _open_accounts(table: LeafTable, focus: Focus, ledger: Ledger, box: Flags, tolls: Floats) -> float:
    """The bound under the tolls that the box has inherited."""
    bound = 0.0
    for slot in range(len(focus.last_edge)):
        start, stop = ranks_of(focus, slot)
        fill(ledger.steps, start, stop, 0.0)
        edge = focus.last_edge[slot]
        while edge >= 0:
            _charge(table, focus, ledger, tolls, edge)
            edge = focus.next_edge[edge]
        bound += _refund(focus, ledger, box, slot)
    for tree in range(len(table.tree_offsets) - 1):
        ledger.best[tree] = _best_score(focus, ledger, tree, -2)
        bound += ledger.best[tree]
    return bound


@inlined
def _best_score(focus: Focus, ledger: Ledger, tree: int, not_on_edge: int) -> float:
    best = -np.inf
    for at in range(focus.live_offsets[tree], focus.live_offsets[tree + 1]):
        if ledger.last_edge[focus.live[at]] != not_on_edge:
            best = max(best, ledger.score[focus.live[at]])
    return best


@inlined
def _charge(table: LeafTable, focus: Focus, ledger: Ledger, tolls: Floats, edge: int) -> float:
    """Make an edge's leaves pay, and add its tolls to `steps`. Gives the best score of those leaves.

    The cheapest toll is made 0 first, so that a leaf which takes any cell pays nothing.
    """
    first, last, cheapest = table.edge_offsets[edge], table.edge_offsets[edge + 1] - 1, np.inf
    for piece in range(first, last):
        if focus.piece_rank[piece] == focus.piece_rank[piece + 1]:
            tolls[piece] = np.inf
        cheapest = min(cheapest, tolls[piece])
    for piece in range(first, last):
        tolls[piece] -= cheapest
    add_steps(table, focus, edge, tolls, ledger.steps)
    condition = focus.last_condition[edge]
    while condition >= 0:
        pays = np.inf
        for at in range(table.condition_offsets[condition], table.condition_offsets[condition + 1], 2):
            for piece in range(table.runs[at], table.runs[at + 1]):
                pays = min(pays, tolls[piece])
        ledger.pays[condition], ledger.top[condition] = pays, -np.inf
        condition = focus.next_condition[condition]
    use, best = focus.last_use[edge], -np.inf
    while use >= 0:
        ledger.score[focus.use_leaf[use]] -= ledger.pays[table.conditions[use]]
        best, use = max(best, ledger.score[focus.use_leaf[use]]), focus.next_use[use]
    return best


@inlined
def _refund(focus: Focus, ledger: Ledger, box: Flags, slot: int) -> float:
    """The most that the tolls in `steps` add up to at any cell."""
    start, stop = ranks_of(focus, slot)
    total, refund = 0.0, 0.0
    for rank in range(start, stop):
        total += ledger.steps[rank]
        if box[focus.cell[rank]]:
            refund = max(refund, total)
    ledger.refund[slot] = refund
    return refund


@inlined
def _update(
    table: LeafTable,
    focus: Focus,
    ledger: Ledger,
    box: Flags,
    tolls: Floats,
    peak: Ints,
    slot: int,
    bound: float,
    floor: float,
    span: float,
    cut: Cut,
) -> tuple[float, Cut]:
    """Set one slot's tolls as well as the other slots' allow. Gives the new bound, and the best cut."""
    (start, stop), curve = ranks_of(focus, slot), ledger.highest[0]
    for one in (curve, ledger.steps, ledger.up_to, ledger.down_to):
        fill(one, start, stop, 0.0)
    rest, n_edges, edge = bound - ledger.refund[slot], 0, focus.last_edge[slot]
    while edge >= 0:
        rest -= ledger.best[table.edge_tree[edge]]
        _find_gains(table, focus, ledger, edge, span)
        n_edges, edge = n_edges + 1, focus.next_edge[edge]

    # `rest` and the curve add up to a bound for each cell.
    accumulate(curve, start, stop)
    top = -np.inf
    for rank in range(start, stop):
        if rest + curve[rank] <= floor or not box[focus.cell[rank]]:
            box[focus.cell[rank]], curve[rank] = False, -np.inf
        elif curve[rank] > top:
            top, peak[slot] = curve[rank], focus.cell[rank] - focus.slot_offsets[slot]
    if top == -np.inf:
        return floor, cut
    index_ranges(ledger.highest, start, stop)
    excess = min(rest + top - floor, span) + _TINY * span
    cut = _better_cut(focus, ledger, slot, rest, excess, span, cut)

    edge = focus.last_edge[slot]
    while edge >= 0:
        for piece in range(table.edge_offsets[edge], table.edge_offsets[edge + 1] - 1):
            if focus.piece_rank[piece] < focus.piece_rank[piece + 1]:
                seen = highest_between(ledger.highest, focus.piece_rank[piece], focus.piece_rank[piece + 1])
                tolls[piece] = ledger.gain[piece] - max(seen, top - _DEEPEST_VALLEY * excess) / n_edges
        best = max(ledger.free[edge], _charge(table, focus, ledger, tolls, edge))
        ledger.best[table.edge_tree[edge]], rest, edge = best, rest + best, focus.next_edge[edge]
    return rest + _refund(focus, ledger, box, slot), cut


@inlined
def _find_gains(table: LeafTable, focus: Focus, ledger: Ledger, edge: int, span: float) -> None:
    """Give an edge's tolls back to its leaves, and add the tree's best score in each piece to the curves."""
    use, tree = focus.last_use[edge], table.edge_tree[edge]
    while use >= 0:
        leaf, condition = focus.use_leaf[use], table.conditions[use]
        ledger.score[leaf] += ledger.pays[condition]
        ledger.top[condition], ledger.last_edge[leaf] = max(ledger.top[condition], ledger.score[leaf]), edge
        use = focus.next_use[use]
    ledger.free[edge] = _best_score(focus, ledger, tree, edge)
    # A piece that has lost all its leaves gets a hopeless score, but one that sums can hold.
    spread_over_pieces(
        table, focus, edge, ledger.top, max(ledger.free[edge], ledger.best[tree] - 2 * span), ledger.gain
    )
    add_steps(table, focus, edge, ledger.gain, ledger.highest[0])

    first, last = table.edge_offsets[edge], table.edge_offsets[edge + 1] - 1
    rising = falling = ledger.best[tree] - 2 * span
    for piece in range(first, last):
        mirrored = first + last - 1 - piece
        if focus.piece_rank[piece] < focus.piece_rank[piece + 1] and ledger.gain[piece] > rising:
            ledger.up_to[focus.piece_rank[piece]] += ledger.gain[piece] - rising
            rising = ledger.gain[piece]
        if focus.piece_rank[mirrored] < focus.piece_rank[mirrored + 1] and ledger.gain[mirrored] > falling:
            ledger.down_to[focus.piece_rank[mirrored + 1] - 1] += ledger.gain[mirrored] - falling
            falling = ledger.gain[mirrored]


@inlined
def _better_cut(
    focus: Focus, ledger: Ledger, slot: int, rest: float, excess: float, span: float, cut: Cut
) -> Cut:
    """A good cut costs the trees much on either side, while both sides have a good cell."""
    start, stop = ranks_of(focus, slot)
    accumulate(ledger.up_to, start, stop)
    for rank in range(stop - 2, start - 1, -1):
        ledger.down_to[rank] += ledger.down_to[rank + 1]
    total, below = ledger.down_to[start], -np.inf
    for rank in range(start + 1, stop):
        below = max(below, ledger.highest[0, rank - 1])
        merit = (total - ledger.up_to[rank - 1] + _TINY * span) * (
            total - ledger.down_to[rank] + _TINY * span
        )
        if merit > cut.merit and below > -np.inf:
            above = highest_between(ledger.highest, rank, stop)
            merit /= (1 + abs(below - above) / excess) ** 2
            if merit > cut.merit and above > -np.inf:
                cut = Cut(merit, slot, cell_at(focus, rank), rest + below, rest + above)
    return cut


@inlined
def _move_into(focus: Focus, box: Flags, row: Ints) -> None:
    for slot in range(len(row)):
        first = focus.slot_offsets[slot]
        if not box[first + row[slot]]:
            start, stop = ranks_of(focus, slot)
            row[slot] = focus.cell[min(max(focus.rank[first + row[slot]], start), stop - 1)] - first


@inlined
def _drop_hopeless_leaves(focus: Focus, ledger: Ledger, excess: float) -> int:
    n_live = 0
    for tree in range(len(focus.live_offsets) - 1):
        for at in range(focus.live_offsets[tree], focus.live_offsets[tree + 1]):
            if ledger.best[tree] - ledger.score[focus.live[at]] < excess:
                focus.live[n_live] = focus.live[at]
                n_live += 1
    return n_live
