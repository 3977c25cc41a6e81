"""Choose where to halve a box: where the trees disagree most about a feature, while both sides look good.

A cut before some cell of a slot makes each tree choose a side. Kept below the cut, a tree loses the gap
between its best score anywhere and its best score below, and likewise above. If the trees lose much on both
sides, then some want one side and some the other, and the bound of either half will fall. So a cut's merit is
the product of the two losses. It is less where one half is far better than the other anyway, since the tolls
have settled that disagreement already.
"""

from math import inf
from typing import NamedTuple

from treedump.engine.compiled import inlined
from treedump.schema import Floats
from treedump.solver.focus import Focus, accumulate, highest_between, ranks_of
from treedump.solver.leaf_table import LeafTable

TINY = 1e-9
"""A share of a sum's span that is added to losses and to the bound's excess, so that none of them is 0."""


class Cut(NamedTuple):
    """Where to halve a box, and a bound on the sum in each half."""

    merit: float
    slot: int
    """-1 if there is no cut, because the sum is constant in the box."""
    cell: int
    """The first cell of the upper half, numbered through the whole grid."""
    bound_below: float
    bound_above: float


class SideScores(NamedTuple):
    """Two curves: the sum of the trees' best scores at or below each rank, and at or above it.

    Only differences within them matter, so each tree counts from its own worst score.
    """

    up_to: Floats
    down_to: Floats


@inlined
def add_side_scores(
    table: LeafTable, focus: Focus, sides: SideScores, edge: int, by_piece: Floats, worst: float
) -> None:
    """Add one tree to the steps of both curves, from its best score in each piece of an edge."""
    first, last = table.edge_offsets[edge], table.edge_offsets[edge + 1] - 1
    best = worst
    for piece in range(first, last):
        if focus.piece_rank[piece] < focus.piece_rank[piece + 1] and by_piece[piece] > best:
            sides.up_to[focus.piece_rank[piece]] += by_piece[piece] - best
            best = by_piece[piece]
    best = worst
    for piece in range(last - 1, first - 1, -1):
        if focus.piece_rank[piece] < focus.piece_rank[piece + 1] and by_piece[piece] > best:
            sides.down_to[focus.piece_rank[piece + 1] - 1] += by_piece[piece] - best
            best = by_piece[piece]


@inlined
def better_cut(
    focus: Focus,
    sides: SideScores,
    curve: Floats,
    slot: int,
    rest: float,
    excess: float,
    span: float,
    cut: Cut,
) -> Cut:
    """The best cut of a slot, or `cut` if that has more merit.

    `rest` plus the indexed `curve` bounds the sum at each of the slot's ranks. `excess` is how far the box's
    bound lies above the value to beat.
    """
    start, stop = ranks_of(focus, slot)
    accumulate(sides.up_to, start, stop)
    for rank in range(stop - 2, start - 1, -1):
        sides.down_to[rank] += sides.down_to[rank + 1]
    anywhere, below = sides.down_to[start], -inf
    for rank in range(start + 1, stop):
        below = max(below, curve[rank - 1])
        loss_below = anywhere - sides.up_to[rank - 1] + TINY * span
        loss_above = anywhere - sides.down_to[rank] + TINY * span
        merit = loss_below * loss_above
        if merit > cut.merit and below > -inf:
            above = highest_between(focus, curve, rank, stop)
            imbalance = 1 + abs(below - above) / excess if excess > 0 else inf
            merit /= imbalance * imbalance
            if merit > cut.merit and above > -inf:
                cut = Cut(merit, slot, focus.cell[rank], rest + below, rest + above)
    return cut
