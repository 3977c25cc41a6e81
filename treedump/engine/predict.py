"""Route rows through the trees, and gather their leaves into raw outputs."""

from typing import Any

import numpy as np

from treedump.engine.compiled import index, inlined, kernel
from treedump.engine.packing import Packed, alone, fill_keys, goes_right, next_node, pack, slot_of, step_of
from treedump.engine.plan import Leaves, Plan, gather_leaves, plan_routes
from treedump.engine.threads import map_blocks
from treedump.schema import Floats, Ints, LinearModels, Outputs, Trees
from treedump.schema.node_values import output_weights
from treedump.tables.rows import Rows

_LANES = 256
"""Rows that go through a tree together, so that their loads overlap."""
_PAIRS_PER_TASK = 2**21
"""(Row, tree) pairs in one call of the kernel: some milliseconds of work."""
_FEWEST_SWEPT = 16


class Predictor:
    """A model's trees, packed once. It holds no scratch space, so threads can share it."""

    def __init__(self, trees: Trees, outputs: Outputs) -> None:
        self.trees, self.outputs, self.packed = trees, outputs, pack(trees)
        # A plain tuple crosses into Numba in a microsecond; a named one takes many.
        self._parts = (self.packed[:], plan_routes(trees)[:], gather_leaves(trees)[:])
        self._divisor = np.ones(outputs.count)
        if outputs.aggregation == "mean":
            totals = output_weights(trees, outputs.count)
            self._divisor[totals > 0] = totals[totals > 0]
        self._task_rows = max(_PAIRS_PER_TASK // len(trees) // _LANES, 1) * _LANES

    def leaves(self, rows: Rows) -> Ints:
        """Shape (rows, trees): the node at which each row ends."""
        leaves = np.empty((len(rows), len(self.trees)), dtype=np.int32)
        no_sums = np.empty((0, 0))
        map_blocks(lambda i, j: self._route(rows[i:j], no_sums, leaves[i:j]), len(rows), self._task_rows)
        return leaves

    def raw(self, rows: Rows) -> Floats:
        """Shape (rows, raw outputs)."""
        raw = np.zeros((len(rows), self.outputs.count))
        is_plain_sum = self.outputs.is_additive and self.trees.linear is None
        no_leaves = np.empty((0, 0), dtype=np.int32)

        def fill(start: int, stop: int) -> None:
            block = rows[start:stop]
            if is_plain_sum:
                self._route(block, raw[start:stop], no_leaves)
            else:
                raw[start:stop] = _aggregate(self.leaf_values(block), self.trees, self.outputs)

        map_blocks(fill, len(rows), self._task_rows)
        raw /= self._divisor
        raw += self.outputs.base
        return raw

    def leaf_values(self, rows: Rows) -> Floats:
        """Shape (rows, trees, width): what each tree gives each row, before its weight."""
        leaves = self.leaves(rows)
        values = self.trees.value[leaves]
        if self.trees.linear is not None and self.trees.linear_model is not None:
            _apply_linear(values[:, :, 0], self.trees.linear_model[leaves], self.trees.linear, rows)
        return values

    def _route(self, rows: Rows, sums: Floats, leaves: Ints) -> None:
        packed = self.packed
        _route(
            *self._parts,
            packed.matrix(rows),
            rows.positions(self.trees.used_features),
            np.empty(packed.n_slots * min(_LANES, len(rows)), dtype=packed.nodes.dtype),
            np.empty(2 * max(_LANES, len(self.trees)), dtype=np.uint32),
            sums,
            leaves,
        )


@kernel
def _route(
    packed_parts: tuple[Any, ...],
    plan_parts: tuple[Any, ...],
    leaf_parts: tuple[Any, ...],
    values: Floats,
    columns: Ints,
    keys: Ints,
    scratch: Ints,
    sums: Floats,
    reached: Ints,
) -> None:
    """Add each row's weighted leaves to `sums` or, if that is empty, write its leaves to `reached`."""
    packed, plan, leaves = Packed(*packed_parts), Plan(*plan_parts), Leaves(*leaf_parts)
    at, waiting = scratch[: len(scratch) // 2], scratch[len(scratch) // 2 :]
    lanes = min(_LANES, len(values))
    for start in range(0, len(values), _LANES):
        count = index(min(_LANES, len(values) - start))
        fill_keys(packed, values, columns, start, start + np.int64(count), keys, lanes)
        for tree in range(index(len(plan.roots))):
            _descend(packed, plan, tree, keys, lanes, at, waiting, count)
            if len(sums):
                _add_leaves(leaves, tree, at, count, sums, index(start))
            else:
                for lane in range(count):
                    reached[index(start) + lane, tree] = at[lane]


@inlined
def _descend(
    packed: Packed, plan: Plan, tree: int, keys: Ints, lanes: int, at: Ints, waiting: Ints, count: int
) -> None:
    """Put the leaf of each row of the block in `at`."""
    root = plan.roots[tree]
    for lane in range(count):
        at[lane] = root
    if count >= _FEWEST_SWEPT:
        for position in range(index(plan.busy_offsets[tree]), index(plan.busy_offsets[tree + index(1)])):
            _sweep(packed, index(plan.busy[position]), keys, lanes, at, count)
        for _ in range(plan.common_steps[tree]):
            for lane in range(count):
                at[lane] = next_node(packed, at[lane], keys, lanes, lane)
        if plan.common_steps[tree] == plan.most_steps[tree]:
            return
    _finish(packed, keys, lanes, at, waiting, count)


@inlined
def _sweep(packed: Packed, node: int, keys: Ints, lanes: int, at: Ints, count: int) -> None:
    """Move on the rows that are at one split."""
    split = alone(packed, node)
    first = slot_of(split, 0) * index(lanes)
    here, step = np.uint32(node), np.uint32(step_of(split, 0))
    for lane in range(count):
        ahead = np.uint32(step + np.uint32(goes_right(split, 0, keys[first + lane])))
        at[lane] += np.uint32(ahead * np.uint32(at[lane] == here))


@inlined
def _finish(packed: Packed, keys: Ints, lanes: int, at: Ints, waiting: Ints, count: int) -> None:
    """Move rows a level at a time, dropping each from the list when it is at a leaf."""
    n_waiting = index(0)
    for lane in range(count):
        waiting[n_waiting] = lane
        n_waiting += index(step_of(packed, at[lane]) != 0)
    while n_waiting:
        n_kept = index(0)
        for turn in range(n_waiting):
            lane = waiting[turn]
            node = next_node(packed, at[lane], keys, lanes, lane)
            at[lane], waiting[n_kept] = node, lane
            n_kept += index(step_of(packed, node) != 0)
        n_waiting = n_kept


@inlined
def _add_leaves(leaves: Leaves, tree: int, at: Ints, count: int, sums: Floats, start: int) -> None:
    first, weight, width = index(leaves.first_output[tree]), leaves.weight[tree], index(leaves.width)
    if len(leaves.output):
        for lane in range(count):
            for entry in range(at[lane] * width, at[lane] * width + width):
                sums[start + lane, leaves.output[entry]] += weight * leaves.value[entry]
    elif width < 8:
        for k in range(width):
            for lane in range(count):
                sums[start + lane, first + k] += weight * leaves.value[at[lane] * width + k]
    else:
        for lane in range(count):
            leaf = at[lane] * width
            for k in range(width):
                sums[start + lane, first + k] += weight * leaves.value[leaf + k]


def _apply_linear(values: Floats, models: Ints, linear: LinearModels, rows: Rows) -> None:
    """Put the linear leaves' results in place of their plain values, unless they read a missing value."""
    row, tree = np.nonzero(models >= 0)
    model = models[row, tree]
    total, first, sizes = linear.constant[model], linear.offsets[model], np.diff(linear.offsets)[model]
    columns, is_known = rows.positions(linear.feature), np.ones(len(model), dtype=bool)
    with np.errstate(invalid="ignore", over="ignore"):
        for term in range(sizes.max(initial=0)):
            has = np.flatnonzero(sizes > term)
            read = rows.values[row[has], columns[first[has] + term]]
            total[has] += linear.coefficient[first[has] + term] * read
            is_known[has[np.isnan(read)]] = False
    values[row[is_known], tree[is_known]] = total[is_known]


def _aggregate(values: Floats, trees: Trees, outputs: Outputs) -> Floats:
    """Combine the trees' values, of shape (rows, trees, width), into one for each output."""
    raw = np.zeros((len(values), outputs.count))
    for output in range(outputs.count):
        feeding = np.flatnonzero((trees.output <= output) & (output < trees.output + trees.width))
        if not len(feeding):
            continue
        given, weight = values[:, feeding, output - trees.output[feeding]], trees.weight[feeding]
        if outputs.aggregation == "median":
            order = np.argsort(given, axis=1)
            reached = weight[order].cumsum(axis=1)
            every = np.arange(len(given))
            raw[:, output] = given[every, order[every, (reached >= reached[:, -1:] / 2).argmax(axis=1)]]
        else:
            combine = {"min": np.min, "max": np.max}.get(outputs.aggregation, np.sum)
            raw[:, output] = combine(given * weight, axis=1)
    return raw
