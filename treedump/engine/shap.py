"""Exact path-dependent SHAP values: cut the rows into blocks, and take each block through all the steps.

`shap_plan.py` lays out the steps and defines the terms. `shap_passes.py` has the mathematics.
"""

from typing import Any

import numpy as np

from treedump.engine.compiled import index, inlined, kernel, skips_compiling, uncompiled
from treedump.engine.packing import Packed, fill_keys
from treedump.engine.rows import Rows
from treedump.engine.shap_passes import (
    QuadratureRules,
    ShapScratch,
    ascend,
    between_leaves,
    clear,
    copy_out,
    descend,
    enter,
    quadrature_rules,
)
from treedump.engine.shap_plan import Plan, ShapSteps
from treedump.engine.simd import BLOCK_LANES, WIDTH, aligned, lane_vectors, load_lanes, store_lanes
from treedump.engine.threads import map_blocks, thread_count, tracked_blocks
from treedump.errors import UnsupportedError
from treedump.schema import Floats, Ints

MOST_SCRATCH = 2**26
"""The most numbers that one thread keeps as scratch space."""
_UNCOMPILED_SCRATCH = 2**21
"""Uncompiled, each operation is one NumPy call, so a block has as many rows as fit in this many numbers."""

# Work is counted in quadrature points: a step costs one for each of its points.
_WORK_PER_TOTAL = 16
"""To clear a total and copy it out."""
_WORK_PER_TASK = 2**23
"""Rows times work, in one call of the kernel: some milliseconds."""
_WORK_PER_GROUP = 2**14
"""The least work in a group of trees: enough to be worth a thread."""
_MOST_GROUPS = 32


class CoverExplainer:
    """Explains rows against the covers. It holds no scratch space, so threads can share it."""

    def __init__(self, plan: Plan) -> None:
        steps_by_size = np.bincount(plan.steps["n_points"], minlength=2).tolist()
        self.plan, self.most_points = plan, len(steps_by_size) - 1
        if 2 * plan.n_levels * self.most_points * BLOCK_LANES > MOST_SCRATCH:
            raise UnsupportedError(
                f"a tree is {plan.n_levels - 1:,} levels deep, with about {2 * self.most_points:,} features "
                f"on one path. For SHAP values, depth times features may be {MOST_SCRATCH // BLOCK_LANES:,} "
                "at most."
            )
        self._rules = quadrature_rules(tuple(map(bool, steps_by_size)))
        self._work = sum(size * n_steps for size, n_steps in enumerate(steps_by_size))
        totals_work = _WORK_PER_TOTAL * len(plan.owners)
        self.task_rows = max(_WORK_PER_TASK // (self._work + totals_work + 1) // BLOCK_LANES, 1) * BLOCK_LANES
        n_groups = min(self._work // (_WORK_PER_GROUP + totals_work), _MOST_GROUPS)
        # A power of two divides evenly among the usual numbers of cores.
        self._groups = plan.group_offsets(1 << max(n_groups.bit_length() - 1, 0))

    def write(self, rows: Rows, values: Floats, columns: Ints) -> None:
        """Put each row's value for each total in `values[row, columns[total]]`.

        Threads share out the rows or, if those are few, the groups of trees. Either way each group is summed
        by itself and the groups in order, so the results are the same to the last bit.
        """
        n_totals, n_groups = len(columns), len(self._groups) - 1
        n_sums = 2 * n_totals  # Those of the group at hand, and of all groups so far.

        def write_block(start: int, stop: int) -> None:
            results = (self._groups, values[start:stop], columns)
            _explain(*self.arguments(rows[start:stop], BLOCK_LANES, n_sums, results))

        def of_group(start: int, stop: int) -> Floats:
            part = np.empty((len(rows), n_totals))
            results = (self._groups[start : stop + 1], part, np.arange(n_totals))
            _explain(*self.arguments(rows, BLOCK_LANES, n_sums, results))
            return part

        n_lanes, seconds = self.uncompiled_block(len(rows), n_sums)
        if skips_compiling(_explain, seconds):
            uncompiled(_explain)(*self.arguments(rows, n_lanes, n_sums, (self._groups, values, columns)))
        elif n_groups > 1 and thread_count() > max(-(-len(rows) // self.task_rows), 1):
            values[:, columns] = sum(map_blocks(of_group, n_groups, 1))
        elif len(rows) <= self.task_rows:
            write_block(0, len(rows))
        else:
            list(tracked_blocks(write_block, len(rows), self.task_rows, "Explaining"))

    def uncompiled_block(self, n_rows: int, n_sums: int) -> tuple[int, float]:
        """The lanes that a block should have uncompiled, and about how many seconds the rows then take."""
        per_lane = 2 * self.plan.n_levels * (self.most_points + 2) + n_sums + self.plan.packed.n_slots
        n_lanes = max(
            min(n_rows + -n_rows % WIDTH, _UNCOMPILED_SCRATCH // per_lane // WIDTH * WIDTH), BLOCK_LANES
        )
        # Rough figures, as measured on the examples: a block's NumPy calls, and each one's cost in seconds.
        n_calls = 30 * len(self.plan.steps) + 20 * self._work + 5 * n_sums
        n_blocks, per_call, per_lane_of_call, per_row = -(-n_rows // n_lanes), 8e-7, 3e-10, 4e-6
        return n_lanes, n_calls * (n_blocks * per_call + n_rows * per_lane_of_call) + n_rows * per_row

    def arguments(self, rows: Rows, n_lanes: int, n_sums: int, rest: tuple[Any, ...]) -> tuple[Any, ...]:
        """A kernel's arguments: the plan, the rows, new scratch space for blocks of `n_lanes`, and the rest.

        The scratch space ends with an array of shape (`n_sums`, `n_lanes`), for the kernel's sums.
        """
        plan, packed, n_levels, n_points = self.plan, self.plan.packed, self.plan.n_levels, self.most_points
        n_frames = 2 * n_levels
        stack_size = n_frames * n_points
        space = aligned((stack_size + n_frames + n_levels + n_sums) * n_lanes).reshape(-1, n_lanes)
        stack, others = space[:stack_size].reshape(n_frames, n_points, n_lanes), space[stack_size:]
        follows, pulls, sums = others[:n_frames], others[n_frames:][:n_levels], others[n_frames + n_levels :]
        follows[0] = 1
        return (
            packed[:],
            plan.steps,
            plan.total,
            self._rules,
            packed.matrix(rows),
            rows.positions(plan.trees.used_features),
            np.zeros(packed.n_slots * n_lanes, dtype=packed.nodes.dtype),
            (stack, follows, pulls, np.empty((n_levels, n_points, 2))),
            np.empty(n_levels, dtype=np.uint32),
            sums,
            *rest,
        )


@kernel
def _explain(
    packed_parts: tuple[Any, ...],
    steps: ShapSteps,
    total: Ints,
    rules: QuadratureRules,
    matrix: Floats,
    positions: Ints,
    keys: Ints,
    scratch_parts: tuple[Floats, Floats, Floats, Floats],
    step_at: Ints,
    sums: Floats,
    groups: Ints,
    values: Floats,
    columns: Ints,
) -> None:
    """Sum the steps from `groups[0]` to `groups[-1]` for each row. `step_at` has the path's steps."""
    packed, scratch, n_lanes = Packed(*packed_parts), ShapScratch(*scratch_parts), sums.shape[1]
    of_group, of_all = sums[: len(columns)], sums[len(columns) :]
    for start in range(0, len(matrix), n_lanes):
        count = min(n_lanes, len(matrix) - start)
        fill_keys(packed, matrix, positions, start, start + count, keys, n_lanes)
        clear(sums, count)
        for group in range(len(groups) - 1):
            for position in range(index(groups[group]), index(groups[group + 1])):
                step = steps[position]
                depth = np.int64(step["frame"] >> 1)
                enter(packed, step, rules, keys, scratch, count)
                if np.isnan(step["left_value"] - step["right_value"]):
                    descend(step, scratch, count)
                    step_at[depth] = position
                    continue
                between_leaves(step, scratch, of_group, total[position], count)
                for n_up in range(step["n_finished"]):
                    above = step_at[index(depth - 1 - n_up)]
                    ascend(steps[above], scratch, of_group, total[above], count)
            _move_sums(of_group, of_all, count)
        copy_out(of_all, count, values, start, columns)


@inlined
def _move_sums(source: Floats, target: Floats, count: int) -> None:
    """Add `source` to `target`, and set it to 0."""
    for total in range(len(source)):
        for lanes in lane_vectors(count):
            at = (total, lanes)
            store_lanes(target, at, load_lanes(target, at) + load_lanes(source, at))
            store_lanes(source, at, 0.0)
