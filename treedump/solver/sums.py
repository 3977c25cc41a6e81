"""Weighted sums of a grid's raw outputs, laid out for the search."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from treedump.engine.leaves import aggregate
from treedump.model import Model
from treedump.schema import Flags, Floats, Ints
from treedump.schema.node_values import tree_scales
from treedump.solver.cell_trees import CellTrees
from treedump.solver.focus import Focus, focus_for
from treedump.solver.layout import Summands, leaf_table
from treedump.solver.leaf_table import LeafTable
from treedump.solver.ledger import ledger_for
from treedump.solver.reaching import leaves_at
from treedump.solver.tolls import Cut, tighten
from treedump.space.grid import Grid

_WORK_AT_ONCE = 30_000_000
"""The kernel hands back after about a tenth of a second, so that the clock and Ctrl-C are heeded."""
_LIVE = Focus._fields.index("live")
_PROGRESS, _PROGRESS_AT_FIRST = 0.1, 0.02


class Account(NamedTuple):
    """What is known of a sum in one box. A smaller box starts from it."""

    bound: float
    leaves: Ints
    tolls: Floats | None = None


class Tightened(NamedTuple):
    account: Account
    reached: float
    """The sum at the peak, or minus infinity if that is below the floor."""
    cut: Cut | None
    """None if the sum is constant in the box."""
    work: int


@dataclass(frozen=True, eq=False)
class TreeSum:
    """`constant` plus the value of the leaf that a row reaches in each tree of `table`."""

    grid: Grid
    table: LeafTable
    values: Floats
    constant: float
    combine: Callable[[Floats], float] | None = None
    """In place of adding them: a median, say. It never falls as a tree's value rises."""
    _parts: dict[object, tuple[Any, ...]] = field(default_factory=dict)

    @cached_property
    def ends(self) -> tuple[float, float]:
        """What the trees' lowest and highest leaves come to."""
        starts, total = self.table.tree_offsets[:-1], self.combine or np.sum
        low, high = (float(total(end.reduceat(self.values, starts))) for end in (np.minimum, np.maximum))
        return self.constant + low, self.constant + high

    @cached_property
    def span(self) -> float:
        starts = self.table.tree_offsets[:-1]
        return float(
            (np.maximum.reduceat(self.values, starts) - np.minimum.reduceat(self.values, starts)).sum()
        )

    def parts(self, scratch_for: Callable[[LeafTable, Ints], tuple[Any, ...]]) -> tuple[Any, ...]:
        """The table and a kernel's scratch space. Plain tuples cross into Numba faster than named ones."""
        if scratch_for not in self._parts:
            scratch = (make(self.table, self.grid.n_cells)[:] for make in (focus_for, scratch_for))
            self._parts[scratch_for] = self.table[:], *scratch
        return self._parts[scratch_for]

    def live(self, scratch_for: object, count: int) -> Ints:
        """The leaves that a kernel has left. If it returned them, Numba would turn a Ctrl-C into a crash."""
        return np.array(self._parts[scratch_for][1][_LIVE][:count])

    def opened(self) -> Account:
        return Account(self.ends[1], np.arange(len(self.values), dtype=np.int32))

    def at(self, row: Ints) -> float:
        """The sum for a row of cells."""
        leaves_at(self.table[:], row, leaves := self.table.tree_offsets[:-1].copy())
        return self.constant + float((self.combine or np.sum)(self.values[leaves]))

    def __neg__(self) -> "TreeSum":
        return TreeSum(self.grid, self.table, -self.values, -self.constant)

    def combined(self, leaves: Ints) -> float:
        """The bound that each tree's best among these leaves gives."""
        best = np.maximum.reduceat(self.values[leaves], leaves.searchsorted(self.table.tree_offsets[:-1]))
        return self.constant + float((self.combine or np.sum)(best))

    def tighten(
        self, cells: Flags, account: Account, peak: Ints, floor: float, most_work: float
    ) -> Tightened:
        """Bound the sum in a box, and drop cells where it is at most `floor`. `peak` becomes a good row."""
        is_new = account.tolls is None
        tolls = np.zeros(len(self.table.borders)) if account.tolls is None else account.tolls.copy()
        progress = _PROGRESS_AT_FIRST if is_new else _PROGRESS
        bound, reached, n_live, cut, work = tighten(
            self.parts(ledger_for),
            self.values,
            self.span,
            cells,
            account.leaves,
            tolls,
            peak,
            floor - self.constant,
            progress,
            int(min(most_work, _WORK_AT_ONCE)),
        )
        cut, reached, leaves = Cut(*cut), reached + self.constant, self.live(ledger_for, n_live)
        if bound <= floor - self.constant:
            return Tightened(Account(-np.inf, leaves), -np.inf, None, work)
        if self.combine:
            bound = self.combined(leaves) if cut.slot >= 0 else self.at(peak)
            cut = cut._replace(bound_below=bound - self.constant, bound_above=bound - self.constant)
        else:
            bound = bound + self.constant if cut.slot >= 0 else reached
        return Tightened(
            Account(min(bound, account.bound), leaves, tolls), reached, cut if cut.slot >= 0 else None, work
        )


def leaf_terms(model: Model, weights: Floats) -> Floats:
    """Per node: what a leaf adds to `weights @ raw`, for raw outputs that add up their trees."""
    trees = model.trees
    scales = weights[trees.fed_outputs] * tree_scales(trees, model.outputs)
    return np.asarray(np.einsum("nw,nw->n", trees.value, scales[trees.tree]))


def sum_of(
    grid: Grid,
    trees: CellTrees,
    values: list[Floats | None],
    constant: float,
    *,
    pairs: Ints | None = None,
    differs: Flags | None = None,
    stop_at: float = -np.inf,
) -> TreeSum:
    """The sum of each side's leaves, with these values per node; None leaves a side out.

    `pairs` has rows of two trees, one from each side, that are worth walking together. Where the second
    side is the first negated, `differs` says per node whether the two read its feature differently.
    """
    all_trees = [model.trees for model in grid.models]
    highest, lowest = (
        np.concatenate(
            [
                np.zeros(one.n_nodes) if own is None else one.sum_up(own.copy(), end)
                for one, own in zip(all_trees, values, strict=True)
            ]
        )
        for end in (np.maximum, np.minimum)
    )
    first_trees, twin = all_trees[0], np.full(len(highest), -1)
    roots = np.concatenate(
        [one.roots + side * first_trees.n_nodes for side, one in enumerate(all_trees)]
    ).astype(np.int64)
    partner, is_needed = np.full(len(roots), -1), np.ones(len(roots), dtype=bool)
    if differs is not None:
        is_same = ~_any_below(grid.models[0], differs)
        twin[: len(is_same)][is_same] = np.flatnonzero(is_same) + len(is_same)
        is_needed = np.tile(~is_same[first_trees.roots], 2)
        pairs = np.repeat(np.flatnonzero(~is_same[first_trees.roots])[:, None], 2, axis=1)
    is_flat = highest == lowest
    constant += float(highest[roots[is_needed & is_flat[roots]]].sum())
    is_needed &= ~is_flat[roots]
    if pairs is not None:
        one, other = pairs[:, 0], pairs[:, 1] + len(first_trees)
        one, other = one[is_needed[one] & is_needed[other]], other[is_needed[one] & is_needed[other]]
        partner[one], is_needed[other] = roots[other], False
    depth, n_leaves = (
        max(int(one.depth.max()) for one in all_trees),
        sum(len(one.leaves) for one in all_trees),
    )
    terms = Summands(roots[is_needed], partner[is_needed], depth, n_leaves, highest, twin)
    walked = trees._replace(left=np.where(is_flat, -1, trees.left))
    return TreeSum(grid, *leaf_table(grid, walked, terms, stop_at=stop_at), constant)


def sum_of_two(grid: Grid, trees: CellTrees, both: Floats, constant: float) -> TreeSum:
    """The sum of two models' leaves, where trees that look as if they might cancel are walked together.

    Those are trees whose leaves span as much, or else that split as often on each feature. A wrong guess
    costs only time.
    """
    looks, pairs = [], dict[int, int]()
    first, second = _merged(grid, trees, both.copy())
    for side, (model, values) in enumerate(zip(grid.models, (first, second), strict=True)):
        own, slots = model.trees, grid.node_slots(side)
        spans = (own.sum_up(values.copy(), np.maximum) - own.sum_up(values.copy(), np.minimum))[own.roots]
        shapes = np.add.reduceat(np.where(slots < 0, 0, np.sin(slots + 1.0)), own.roots).round(8)
        looks.append(
            [(f"{span:.4e}", shape) if span else None for span, shape in zip(spans, shapes, strict=True)]
        )
    for part in (slice(0, 2), slice(0, 1), slice(1, 2)):
        waiting, taken = defaultdict(list), set(pairs.values())
        for tree, look in reversed(list(enumerate(looks[1]))):
            if look and tree not in taken:
                waiting[look[part]].append(tree)
        for tree, look in enumerate(looks[0]):
            if look and tree not in pairs and waiting[look[part]]:
                pairs[tree] = waiting[look[part]].pop()
    return sum_of(
        grid, trees, [first, second], constant, pairs=np.array(list(pairs.items()), int).reshape(-1, 2)
    )


def _merged(grid: Grid, trees: CellTrees, values: Floats) -> list[Floats]:
    """The two sides' values, where trees with the same splits are added up in the first of them."""
    first, second = (model.trees for model in grid.models)
    starts: dict[bytes, int] = {}
    for start, stop in pairwise(np.append(first.roots, second.offsets + first.n_nodes).tolist()):
        offsets = trees.offsets[start : stop + 1]
        parts = (trees.slot[start:stop], offsets - offsets[0], trees.runs[offsets[0] : offsets[-1]])
        if (earliest := starts.setdefault(b"".join(part.tobytes() for part in parts), start)) != start:
            values[earliest:][: stop - start] += values[start:stop]
            values[start:stop] = 0
    return np.split(values, [first.n_nodes])


def _any_below(model: Model, flags: Flags) -> Flags:
    """Per node: whether it, or a split under it, is flagged."""
    trees, below = model.trees, flags.copy()
    for splits in reversed(trees.levels):
        below[splits] |= below[trees.left[splits]] | below[trees.left[splits] + 1]
    return below


def output_sum(grid: Grid, trees: CellTrees, side: int, output: int, sign: int) -> TreeSum:
    """One raw output of one side, times 1 or -1, however its trees are aggregated."""
    model, first_tree, own_output = grid.models[side], 0, output
    for member in model.member_models:
        if own_output < member.outputs.count:
            break
        first_tree, own_output = first_tree + len(member.trees), own_output - member.outputs.count
    base, values = float(sign * model.outputs.base[output]), list[Floats | None]([None] * len(grid.models))
    if member.outputs.is_additive:
        values[side] = leaf_terms(model, sign * (np.arange(model.outputs.count) == output).astype(np.float64))
        return sum_of(grid, trees, values, base)

    own, first_node = member.trees, model.trees.offsets[first_tree] + side * grid.models[0].trees.n_nodes
    highest, place = np.zeros(len(trees.left)), (own_output - own.output[own.tree]).clip(0, own.width - 1)
    highest[first_node:][: own.n_nodes] = sign * own.value[np.arange(own.n_nodes), place]
    roots, no_twin = own.roots.astype(np.int64) + first_node, np.full(len(highest), -1)
    terms = Summands(roots, np.full(len(roots), -1), int(own.depth.max()), len(own.leaves), highest, no_twin)

    def combine(best: Floats) -> float:
        leaves = np.broadcast_to(sign * best[None, :, None], (1, len(own), own.width))
        return float(sign * aggregate(leaves, own, member.outputs)[0, own_output])

    return TreeSum(grid, *leaf_table(grid, trees, terms, stop_at=-np.inf), base, combine)
