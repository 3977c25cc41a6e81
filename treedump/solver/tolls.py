"""Bound a sum of trees within a box, by making the trees agree on each feature.

The sum of each tree's best leaf is a bound, but a loose one, since those leaves want different cells. So each
tree pays a *toll* for the cell that it uses of each feature, and the feature *refunds* the tolls of one cell.
A leaf's *score* is its value less the cheapest tolls that reach it. For any real row, the tolls and the
refunds cancel. Therefore, whatever the tolls, the trees' best scores plus the features' largest refunds are a
bound too, and well chosen tolls make it a tight one.

For example, let x have the cells 0 and 1, with A = (4 if x is 0, else 0) and B = (0 if x is 0, else 6). The
best leaves add up to 10. The curve of A + B over x is (4, 6), and the tolls are set so that each tree's
scores have the shape of half of that curve:

             cell 0   cell 1
    A's toll    5        0       A scores (4 - 5, 0 - 0), at best 0
    B's toll    0        5       B scores (0 - 0, 6 - 5), at best 1
    refund      5        5       and the bound is 0 + 1 + 5 = 6, which is the true maximum.

`_update_slot` does that for one feature, and a *sweep* does it for each in turn. In the literature the tolls
are Lagrange multipliers, and the method is dual decomposition by block coordinate descent.
"""

from math import inf
from typing import NamedTuple

from treedump.engine.compiled import bare, inlined, kernel
from treedump.schema import Floats, Ints
from treedump.solver.cuts import TINY, Cut, SideScores, add_side_scores, better_cut
from treedump.solver.focus import (
    Focus,
    accumulate,
    add_steps,
    enter,
    highest_between,
    index_curve,
    is_live,
    is_undecided,
    list_condition,
    ranks_of,
    spread_over_pieces,
)
from treedump.solver.leaf_table import Fields, LeafTable, sum_at
from treedump.solver.ledger import Ledger

_DEEPEST_VALLEY = 10
"""A curve is levelled off this many times the bound's excess below its top, to keep all tolls finite."""
_NO_EDGE = -2
"""It differs from every entry of `Ledger.leaf_edge`."""


class _Job(NamedTuple):
    """All that one call of `tighten` works on."""

    table: LeafTable
    focus: Focus
    ledger: Ledger
    box: Ints
    tolls: Floats
    candidate: Ints
    span: float
    floor: float


@kernel
def tighten(
    parts: Fields,
    arrays: Fields,
    n_leaves: int,
    span: float,
    floor: float,
    least_progress: float,
    most_work: int,
) -> tuple[float, float, int, Fields, int]:
    """Lower the bound on a sum in a box, by sweeps that improve the tolls.

    Args:
        parts: The fields of a `LeafTable`, a `Focus` and a `Ledger`.
        arrays: Each leaf's value, and the `n_leaves` leaves that may be live. Then three that are changed in
            place: the box, which loses its hopeless cells; the toll of each piece; and a row of cells, the
            candidate, which gets the most promising cell of each slot that matters.
        span: No two values of the sum differ by more.
        floor: The value to beat. What cannot lead above it is hopeless.
        least_progress: Sweeps go on while each takes this share off the bound's excess over the floor.
        most_work: No sweep but the first starts after so much work.

    Returns:
        The bound; the sum at the candidate, or minus infinity if that is hopeless; how many leaves are left
        in `Focus.live`; the fields of a `Cut`; and the work that was done.
    """
    table_fields, focus_fields, ledger_fields = parts
    table, focus = LeafTable(*bare(table_fields)), Focus(*bare(focus_fields))
    values, leaves, box, tolls, candidate = bare(arrays)
    job = _Job(table, focus, Ledger(*bare(ledger_fields)), box, tolls, candidate, span, floor)
    enter(focus, box)
    n_uses = _list_live_leaves(job, values, leaves, n_leaves)
    no_cut = Cut(-1.0, -1, 0, 0.0, 0.0)
    bound, cut = _bound_under_inherited_tolls(job), no_cut
    work, progress = n_leaves + focus.n_cells // 8 + n_uses, inf
    while bound > floor and progress > least_progress * min(bound - floor, span):
        before, cut = bound, no_cut
        for slot in range(focus.n_slots):
            if focus.last_edge[slot] >= 0 and bound > floor:
                bound, cut = _update_slot(job, slot, bound, cut)
        progress = before - bound
        work += 3 * n_uses + focus.rank[focus.n_cells]
        if work >= most_work:
            break
    n_live, reached = 0, -inf
    if bound > floor:
        _move_into_box(focus, box, candidate)
        n_live = _drop_hopeless_leaves(job, bound - floor)
        reached = sum_at(table, values, focus.live, n_live, candidate)
    return bound, reached, n_live, (cut.merit, cut.slot, cut.cell, cut.bound_below, cut.bound_above), work


@inlined
def _list_live_leaves(job: _Job, values: Floats, leaves: Ints, n_leaves: int) -> int:
    """List the live ones among `leaves`, and their uses of undecided conditions. Returns how many uses."""
    table, focus, ledger = job.table, job.focus, job.ledger
    for edge in range(focus.n_edges):
        ledger.last_use[edge] = -1
    n_live, n_uses, at = 0, 0, 0
    for tree in range(table.n_trees):
        focus.live_offsets[tree] = n_live
        while at < n_leaves and leaves[at] < table.tree_offsets[tree + 1]:
            leaf = leaves[at]
            at += 1
            if not is_live(table, focus, leaf):
                continue
            focus.live[n_live], ledger.leaf_score[leaf], ledger.leaf_edge[leaf] = leaf, values[leaf], -1
            n_live += 1
            for use in range(table.leaf_offsets[leaf], table.leaf_offsets[leaf + 1]):
                condition = table.conditions[use]
                if is_undecided(focus, condition):
                    list_condition(table, focus, condition)
                    edge = table.condition_edge[condition]
                    ledger.next_use[use], ledger.last_use[edge] = ledger.last_use[edge], use
                    ledger.use_leaf[use] = leaf
                    n_uses += 1
    focus.live_offsets[table.n_trees] = n_live
    return n_uses


@inlined
def _bound_under_inherited_tolls(job: _Job) -> float:
    """Charge the tolls that the box has from its parent, and return the bound that they give."""
    focus, ledger, bound = job.focus, job.ledger, 0.0
    for slot in range(focus.n_slots):
        start, stop = ranks_of(focus, slot)
        for rank in range(start, stop):
            ledger.toll_steps[rank] = 0.0
        edge = focus.last_edge[slot]
        while edge >= 0:
            _charge(job, edge)
            edge = focus.next_edge[edge]
        bound += _refund(job, slot)
    for tree in range(job.table.n_trees):
        ledger.tree_score[tree] = _best_score(focus, ledger, tree, _NO_EDGE)
        bound += ledger.tree_score[tree]
    return bound


@inlined
def _update_slot(job: _Job, slot: int, bound: float, cut: Cut) -> tuple[float, Cut]:
    """Give one slot the best tolls that the other slots' allow. Returns the new bound, and the best cut."""
    table, focus, ledger, box, tolls, candidate, span, floor = job
    curve, sides = ledger.curve, SideScores(ledger.up_to, ledger.down_to)
    start, stop = ranks_of(focus, slot)
    for rank in range(start, stop):
        curve[rank] = ledger.toll_steps[rank] = sides.up_to[rank] = sides.down_to[rank] = 0.0

    # Take this slot and its trees out of the bound, and add up those trees' best scores at each cell.
    rest, n_edges, edge = bound - ledger.refund[slot], 0, focus.last_edge[slot]
    while edge >= 0:
        rest -= ledger.tree_score[table.edge_tree[edge]]
        # A piece that has lost all its leaves gets a hopeless score, but a finite one.
        hopeless = ledger.tree_score[table.edge_tree[edge]] - 2 * span
        _score_pieces(job, edge, hopeless)
        add_steps(table, focus, edge, ledger.piece_score, curve)
        add_side_scores(table, focus, sides, edge, ledger.piece_score, hopeless)
        n_edges += 1
        edge = focus.next_edge[edge]
    accumulate(curve, start, stop)

    # Now `rest` plus the curve is a bound for each cell. Drop the hopeless cells, and note the best one.
    top = -inf
    for rank in range(start, stop):
        if rest + curve[rank] <= floor or not box[focus.cell[rank]]:
            box[focus.cell[rank]], curve[rank] = 0, -inf
        elif curve[rank] > top:
            top, candidate[slot] = curve[rank], focus.cell[rank] - focus.slot_offsets[slot]
    if top == -inf:
        return floor, cut
    index_curve(focus, curve, start, stop)
    excess = min(rest + top - floor, span) + TINY * span
    cut = better_cut(focus, sides, curve, slot, rest, excess, span, cut)

    # Set the tolls so that each tree's scores are an equal share of the curve, and put the trees back.
    edge = focus.last_edge[slot]
    while edge >= 0:
        for piece in range(table.edge_offsets[edge], table.edge_offsets[edge + 1] - 1):
            if focus.piece_rank[piece] < focus.piece_rank[piece + 1]:
                seen = highest_between(focus, curve, focus.piece_rank[piece], focus.piece_rank[piece + 1])
                tolls[piece] = ledger.piece_score[piece] - max(seen, top - _DEEPEST_VALLEY * excess) / n_edges
        best = max(ledger.free_score[edge], _charge(job, edge))
        ledger.tree_score[table.edge_tree[edge]] = best
        rest += best
        edge = focus.next_edge[edge]
    return rest + _refund(job, slot), cut


@inlined
def _score_pieces(job: _Job, edge: int, hopeless: float) -> None:
    """Give an edge's tolls back to its leaves, and work out the tree's best score in each of its pieces."""
    table, focus, ledger = job.table, job.focus, job.ledger
    use = ledger.last_use[edge]
    while use >= 0:
        leaf, condition = ledger.use_leaf[use], table.conditions[use]
        score = ledger.leaf_score[leaf] = ledger.leaf_score[leaf] + ledger.condition_toll[condition]
        if score > ledger.condition_score[condition]:
            ledger.condition_score[condition] = score
        ledger.leaf_edge[leaf] = edge
        use = ledger.next_use[use]
    ledger.free_score[edge] = _best_score(focus, ledger, table.edge_tree[edge], edge)
    least = max(ledger.free_score[edge], hopeless)
    spread_over_pieces(table, focus, edge, ledger.condition_score, least, ledger.piece_score)


@inlined
def _best_score(focus: Focus, ledger: Ledger, tree: int, not_on_edge: int) -> float:
    """The best score among a tree's live leaves, without those that were last seen on an edge."""
    best, live, leaf_edge, leaf_score = -inf, focus.live, ledger.leaf_edge, ledger.leaf_score
    for at in range(focus.live_offsets[tree], focus.live_offsets[tree + 1]):
        if leaf_edge[live[at]] != not_on_edge and leaf_score[live[at]] > best:
            best = leaf_score[live[at]]
    return best


@inlined
def _charge(job: _Job, edge: int) -> float:
    """Make an edge's leaves pay, and add its tolls to `toll_steps`.

    Returns the best score of those leaves.
    """
    table, focus, ledger, tolls = job.table, job.focus, job.ledger, job.tolls
    # The cheapest toll in the box is made 0, so that a leaf without a condition here has nothing to pay.
    first, last, cheapest = table.edge_offsets[edge], table.edge_offsets[edge + 1] - 1, inf
    for piece in range(first, last):
        if focus.piece_rank[piece] == focus.piece_rank[piece + 1]:
            tolls[piece] = inf
        cheapest = min(cheapest, tolls[piece])
    for piece in range(first, last):
        tolls[piece] -= cheapest
    add_steps(table, focus, edge, tolls, ledger.toll_steps)

    condition = focus.last_condition[edge]
    while condition >= 0:
        toll = inf
        for at in range(table.condition_offsets[condition], table.condition_offsets[condition + 1], 2):
            for piece in range(table.runs[at], table.runs[at + 1]):
                toll = min(toll, tolls[piece])
        ledger.condition_toll[condition], ledger.condition_score[condition] = toll, -inf
        condition = focus.next_condition[condition]

    use, best = ledger.last_use[edge], -inf
    while use >= 0:
        leaf = ledger.use_leaf[use]
        ledger.leaf_score[leaf] -= ledger.condition_toll[table.conditions[use]]
        best = max(best, ledger.leaf_score[leaf])
        use = ledger.next_use[use]
    return best


@inlined
def _refund(job: _Job, slot: int) -> float:
    """A slot's refund: the most that all the trees' tolls add up to, at any of its cells in the box."""
    start, stop = ranks_of(job.focus, slot)
    total, refund = 0.0, 0.0
    for rank in range(start, stop):
        total += job.ledger.toll_steps[rank]
        if job.box[job.focus.cell[rank]]:
            refund = max(refund, total)
    job.ledger.refund[slot] = refund
    return refund


@inlined
def _move_into_box(focus: Focus, box: Ints, row: Ints) -> None:
    """Replace each of a row's cells that lies outside the box by the next one inside, or else the last."""
    for slot in range(focus.n_slots):
        first = focus.slot_offsets[slot]
        if not box[first + row[slot]]:
            start, stop = ranks_of(focus, slot)
            row[slot] = focus.cell[min(max(focus.rank[first + row[slot]], start), stop - 1)] - first


@inlined
def _drop_hopeless_leaves(job: _Job, excess: float) -> int:
    """Keep the leaves that fall short of their tree's best by less than the excess. Returns how many."""
    focus, ledger, n_live = job.focus, job.ledger, 0
    for tree in range(job.table.n_trees):
        for at in range(focus.live_offsets[tree], focus.live_offsets[tree + 1]):
            if ledger.tree_score[tree] - ledger.leaf_score[focus.live[at]] < excess:
                focus.live[n_live] = focus.live[at]
                n_live += 1
    return n_live
