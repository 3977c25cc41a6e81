"""Exact path-dependent SHAP values, for many rows at once.

Let each player be present with probability t. The tree's expected output is then a polynomial in the
players' probabilities, and a player's Shapley value is the integral over t in [0, 1] of its derivative in
that player's (Owen, 1972). Gauss-Legendre with half as many points as a path has players is exact.

At a split, the row goes left with probability

    share + pull * t / (t + (1 - t) * prior)

where `pull` is 1 - share if the row itself goes left, -share if it goes right, and 0 if it has strayed from
the path at an earlier split of the same player, who must then be absent. A pass down multiplies these into
each node's *reach*; a pass up averages the leaves into its *mean*; and the split's part of the derivative is

    reach * (left mean - right mean) * pull * prior / (t + (1 - t) * prior) ** 2

Every factor is a probability or a weighted mean, so nothing grows with depth and rounding stays small.
"""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from treedump.engine.compiled import index, inlined, kernel
from treedump.engine.packing import Packed, fill_keys, goes_right, single_node, slot_of
from treedump.engine.rows import Rows
from treedump.engine.shap_plan import Plan, QuadratureRules, ShapStep, ShapSteps, quadrature_rules
from treedump.engine.simd import WIDTH, aligned, load, spread, store
from treedump.engine.threads import map_blocks, thread_count, tracked_blocks
from treedump.errors import UnsupportedError
from treedump.schema import Floats, Ints

LANES = 64
"""Rows that follow the steps together."""
_WORK_PER_TASK = 2**23
"""Rows times steps times points in one call of the kernel: some milliseconds."""
_WORK_PER_GROUP = 2**14
"""Steps times points in a group of trees, at least: enough to be worth a thread."""
_MOST_GROUPS = 32
MOST_SCRATCH = 2**26
"""Numbers, for each thread."""


class ShapScratch(NamedTuple):
    """Flat arrays, with the lanes innermost."""

    means: Floats
    """By seat and point: the node's reach on the way down, replaced by its mean on the way up."""
    on_path: Floats
    """By seat: 1 if the row follows every edge down to there of the player of the last edge, else 0."""
    pulls: Floats
    """By depth."""
    sums: Floats
    """By total."""
    factors: Floats
    """By depth and point: what multiplies the pull in the probability, and in the derivative."""


class CoverExplainer:
    """Explains rows against the covers. It holds no scratch space, so threads can share it."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.most_points = plan, int(plan.steps["n_points"].max(initial=1))
        if 2 * plan.depth * self.most_points * LANES > MOST_SCRATCH:
            raise UnsupportedError(
                f"a tree is {plan.depth - 1:,} levels deep with about {2 * self.most_points:,} features on "
                f"one path; for SHAP values the product may be {MOST_SCRATCH // LANES:,} at most."
            )
        self._rules = quadrature_rules(plan.steps)
        work = int(plan.steps["n_points"].sum())
        self.task_rows = max(_WORK_PER_TASK // (work + 16 * len(plan.owners) + 1) // LANES, 1) * LANES
        n_groups = min(work // (_WORK_PER_GROUP + 16 * len(plan.owners)), _MOST_GROUPS)
        self._groups = plan.cuts(1 << max(n_groups.bit_length() - 1, 0))

    def write(self, rows: Rows, values: Floats, columns: Ints) -> None:
        """Put each row's value for each total in `values[row, columns[total]]`.

        Threads share out the rows or, if those are few, the groups of trees. Either way each group is summed
        by itself and the groups in order, so the results are the same to the last bit.
        """

        def write_block(start: int, stop: int) -> None:
            more = (self._groups, aligned(len(columns) * LANES), values[start:stop], columns)
            _explain(*(self.arguments(rows[start:stop]) + more))

        def of_group(group: int, _: int) -> Floats:
            part = np.empty((len(rows), len(columns)))
            more = (
                self._groups[group : group + 2],
                aligned(len(columns) * LANES),
                part,
                np.arange(len(columns)),
            )
            _explain(*(self.arguments(rows) + more))
            return part

        n_groups = len(self._groups) - 1
        if n_groups > 1 and thread_count() > max(-(-len(rows) // self.task_rows), 1):
            values[:, columns] = sum(map_blocks(of_group, n_groups, 1))
        elif len(rows) <= self.task_rows:
            write_block(0, len(rows))
        else:
            list(tracked_blocks(write_block, len(rows), self.task_rows, "Explaining"))

    def arguments(self, rows: Rows) -> tuple[Any, ...]:
        """What a kernel takes first: the plan, the rows and new scratch space."""
        plan, packed, depth, n_points = self.plan, self.plan.packed, self.plan.depth, self.most_points
        sizes = (2 * depth * n_points, 2 * depth, depth, len(plan.owners))
        space, ends = aligned(sum(sizes) * LANES), accumulate(sizes, initial=0)
        means, on_path, pulls, sums = (space[start * LANES : stop * LANES] for start, stop in pairwise(ends))
        on_path[:LANES] = 1
        return (
            packed[:],
            plan.steps,
            plan.total,
            self._rules,
            packed.matrix(rows),
            rows.positions(plan.trees.used_features),
            np.zeros(packed.n_slots * LANES, dtype=packed.nodes.dtype),
            (means, on_path, pulls, sums, np.empty(2 * depth * n_points)),
            np.empty(depth, dtype=np.int64),
        )


@kernel
def _explain(
    parts: tuple[Any, ...],
    steps: ShapSteps,
    total: Ints,
    rules: QuadratureRules,
    matrix: Floats,
    positions: Ints,
    keys: Ints,
    arrays: tuple[Floats, ...],
    open_steps: Ints,
    groups: Ints,
    sums: Floats,
    values: Floats,
    columns: Ints,
) -> None:
    packed, scratch = Packed(*parts), ShapScratch(*arrays)
    for start in range(0, len(matrix), LANES):
        count = min(LANES, len(matrix) - start)
        fill_keys(packed, matrix, positions, start, start + count, keys, LANES)
        clear(sums)
        for group in range(len(groups) - 1):
            first, last = groups[group], groups[group + 1]
            clear(scratch.sums)
            _follow(packed, steps[first:last], total[first:last], rules, keys, scratch, open_steps, count)
            for at in range(0, len(sums), WIDTH):
                store(sums, at, load(sums, at) + load(scratch.sums, at))
        hand_out(sums, count, values, start, columns)


@inlined
def clear(sums: Floats) -> None:
    for at in range(0, len(sums), WIDTH):
        store(sums, at, spread(0.0))


@inlined
def hand_out(sums: Floats, count: int, values: Floats, start: int, columns: Ints) -> None:
    """Copy a block's sums into the rows from `start` on. A few at a time, so that they stay in the cache."""
    for first in range(0, len(columns), LANES):
        for lane in range(index(count)):
            for one in range(index(first), index(min(first + LANES, len(columns)))):
                values[index(start) + lane, index(columns[one])] = sums[one * index(LANES) + lane]


@inlined
def _follow(
    packed: Packed,
    steps: ShapSteps,
    total: Ints,
    rules: QuadratureRules,
    keys: Ints,
    scratch: ShapScratch,
    open_steps: Ints,
    count: int,
) -> None:
    """Take a block of rows through every step."""
    for position in range(index(len(steps))):
        step = steps[position]
        depth = step["seat"] >> 1
        enter(packed, step, rules, keys, scratch, count)
        if np.isnan(step["left_value"] - step["right_value"]):
            descend(step, scratch, count)
            open_steps[index(depth)] = position
            continue
        _weigh_leaves(step, total[position], scratch, count)
        for above in range(depth - 1, depth - 1 - step["n_closed"], -1):
            closed = index(open_steps[index(above)])
            ascend(steps[closed], total[closed], scratch, count)


@inlined
def enter(
    packed: Packed, step: ShapStep, rules: QuadratureRules, keys: Ints, scratch: ShapScratch, count: int
) -> None:
    """Find which way the rows go at a step, and its factors."""
    if step["seat"] == 0:
        for at in range(0, step["n_points"] * LANES, WIDTH):
            store(scratch.means, at, spread(1.0))
    _route(packed, step["node"], keys, scratch.pulls, (step["seat"] >> 1) * LANES, count)
    _set_factors(step, rules, scratch.factors)


@inlined
def _route(packed: Packed, node: int, keys: Ints, goes_left: Floats, first: int, count: int) -> None:
    slot, split = slot_of(packed, node) * index(LANES), single_node(packed, node)
    for lane in range(index(count + -count % WIDTH)):
        goes_left[index(first) + lane] = np.int32(not goes_right(split, 0, keys[slot + lane]))


@inlined
def _set_factors(step: ShapStep, rules: QuadratureRules, factors: Floats) -> None:
    starts, points, weights = rules
    rule, first, prior = (
        starts[index(step["n_points"])],
        (step["seat"] >> 1) * step["n_points"],
        step["prior"],
    )
    for point in range(step["n_points"]):
        t = points[index(rule + point)]
        inverse = 1 / (t + (1 - t) * prior)
        factors[index(2 * (first + point))] = t * inverse
        factors[index(2 * (first + point) + 1)] = weights[index(rule + point)] * prior * inverse * inverse


@inlined
def descend(step: ShapStep, scratch: ShapScratch, count: int) -> None:
    """Share a split's reach between its children. A child that is a leaf gets its mean at once."""
    means, on_path, pulls, _, factors = scratch
    seat, share, n_points = step["seat"], step["share"], step["n_points"]
    left_value, right_value, earlier = step["left_value"], step["right_value"], step["earlier"]
    depth, below, size = seat >> 1, (seat | 1) + 1, n_points * LANES
    for lane in range(0, count, WIDTH):
        followed = load(on_path, earlier * LANES + lane)
        went_left = followed * load(pulls, depth * LANES + lane)
        pull = went_left - followed * share
        store(on_path, below * LANES + lane, went_left)
        store(on_path, (below + 1) * LANES + lane, followed - went_left)
        store(pulls, depth * LANES + lane, pull)
        for point in range(n_points):
            at = point * LANES + lane
            reach = load(means, seat * size + at)
            left = reach * (share + pull * factors[index(2 * (depth * n_points + point))])
            store(means, below * size + at, left if np.isnan(left_value) else spread(left_value))
            store(
                means, (below + 1) * size + at, reach - left if np.isnan(right_value) else spread(right_value)
            )


@inlined
def ascend(step: ShapStep, total: int, scratch: ShapScratch, count: int) -> None:
    """Credit a split whose children's means are known, and find its own."""
    means, _, pulls, sums, factors = scratch
    seat, share, n_points = step["seat"], step["share"], step["n_points"]
    depth, below, size = seat >> 1, (seat | 1) + 1, n_points * LANES
    for lane in range(0, count, WIDTH):
        pull, integral = load(pulls, depth * LANES + lane), spread(0.0)
        for point in range(n_points):
            at, factor = point * LANES + lane, 2 * (depth * n_points + point)
            right = load(means, (below + 1) * size + at)
            gap = load(means, below * size + at) - right
            integral = integral + load(means, seat * size + at) * gap * factors[index(factor + 1)]
            store(means, seat * size + at, right + gap * (share + pull * factors[index(factor)]))
        store(sums, total * LANES + lane, load(sums, total * LANES + lane) + pull * integral)


@inlined
def _weigh_leaves(step: ShapStep, total: int, scratch: ShapScratch, count: int) -> None:
    """Down and up at once, for a split between two leaves: half of all splits."""
    means, on_path, pulls, sums, factors = scratch
    seat, share, n_points, earlier = step["seat"], step["share"], step["n_points"], step["earlier"]
    depth, size, gap = seat >> 1, n_points * LANES, step["left_value"] - step["right_value"]
    mean = step["right_value"] + share * gap
    for lane in range(0, count, WIDTH):
        pull = load(on_path, earlier * LANES + lane) * (load(pulls, depth * LANES + lane) - share) * gap
        integral = spread(0.0)
        for point in range(n_points):
            at, factor = seat * size + point * LANES + lane, 2 * (depth * n_points + point)
            integral = integral + load(means, at) * factors[index(factor + 1)]
            store(means, at, mean + pull * factors[index(factor)])
        store(sums, total * LANES + lane, load(sums, total * LANES + lane) + pull * integral)
