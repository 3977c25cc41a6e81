"""Route rows through the trees, and gather their leaves into raw outputs."""

import numpy as np
from numpy import uint64 as index

from treedump.engine.compiled import inlined, kernel
from treedump.engine.packing import Packed, fill_keys, goes_right, next_node, pack, slot_of, step_of
from treedump.engine.threads import map_blocks
from treedump.schema import Floats, Ints, LinearModels, Outputs, Trees
from treedump.schema.arrays import offsets_of
from treedump.schema.node_values import output_weights
from treedump.tables.rows import Rows

_LANES = 256
"""Rows that go through a tree together, so that their loads overlap."""
_PAIRS_PER_TASK = 2**21
"""(Row, tree) pairs in one call of the kernel: some milliseconds of work."""
_BUSY_SHARE = 1 / 20
"""Testing every row at a split, in vector instructions, pays if about this share of them gets there."""


class Predictor:
    """A model's trees, packed once. It holds no scratch space, so threads can share it."""

    def __init__(self, trees: Trees, outputs: Outputs) -> None:
        self.trees, self.outputs, self.packed = trees, outputs, pack(trees)
        self._plan = _plan(trees)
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
        trees, packed = self.trees, self.packed
        lanes = min(_LANES, len(rows))
        # A plain tuple crosses into Numba in a microsecond; a named one takes many.
        _route(
            tuple(packed),
            self._plan,
            (trees.value.reshape(-1), trees.width, trees.output, trees.weight),
            packed.matrix(rows),
            rows.positions(trees.used_features),
            np.empty(packed.n_slots * lanes, dtype=packed.nodes.dtype),
            np.empty((3, _LANES), dtype=np.uint32),
            sums,
            leaves,
        )


def _plan(trees: Trees) -> tuple[Ints, Ints, Ints, Ints]:
    """Per tree: its root, its busy splits (offsets, then nodes), and whether it has other splits."""
    share = np.exp2(-trees.depth[trees.splits].astype(np.float32))
    tree = trees.tree[trees.splits]
    if trees.cover is not None:
        with np.errstate(all="ignore"):
            share = trees.cover[trees.splits] / trees.cover[trees.roots][tree]
    n_splits = np.diff(trees.offsets) // 2
    is_busy = (share >= _BUSY_SHARE) | (n_splits[tree] < 2 / _BUSY_SHARE)
    n_busy = np.bincount(tree[is_busy], minlength=len(trees))
    return trees.roots, offsets_of(n_busy), trees.splits[is_busy], (n_busy < n_splits).astype(np.int8)


@kernel
def _route(
    parts: tuple[Ints, int, int, Ints, Ints, Floats, Ints],
    plan: tuple[Ints, Ints, Ints, Ints],
    leaf_parts: tuple[Floats, int, Ints, Floats],
    values: Floats,
    columns: Ints,
    keys: Ints,
    scratch: Ints,
    sums: Floats,
    leaves: Ints,
) -> None:
    """Add each row's weighted leaves to `sums` or, if that is empty, write them to `leaves`."""
    packed = Packed(*parts)
    roots, busy_offsets, busy, has_more = plan
    leaf_value, width, output, weight = leaf_parts
    at, waiting = scratch[0], scratch[1]
    lanes = min(_LANES, len(values))
    for start in range(0, len(values), _LANES):
        count = min(_LANES, len(values) - start)
        fill_keys(packed, values, columns, start, start + count, keys, lanes)
        for tree in range(len(roots)):
            for lane in range(index(count)):
                at[lane] = roots[tree]
            if count >= 16:
                for position in range(busy_offsets[tree], busy_offsets[tree + 1]):
                    _sweep(packed, busy[position], keys, lanes, at, count)
            if count < 16 or has_more[tree]:
                _finish(packed, keys, lanes, at, count, waiting)
            if not len(sums):
                for lane in range(index(count)):
                    leaves[index(start) + lane, index(tree)] = at[lane]
                continue
            first, scale = index(output[tree]), weight[tree]
            if width == 1:
                for lane in range(index(count)):
                    sums[index(start) + lane, first] += scale * leaf_value[at[lane]]
                continue
            for lane in range(index(count)):
                for k in range(index(width)):
                    sums[index(start) + lane, first + k] += scale * leaf_value[at[lane] * index(width) + k]


@inlined
def _sweep(packed: Packed, node: int, keys: Ints, lanes: int, at: Ints, count: int) -> None:
    """Move on the rows that are at one split."""
    first = slot_of(packed, node) * index(lanes)
    here, left = np.uint32(node), np.uint32(index(node) + step_of(packed, node))
    for lane in range(index(count)):
        child = np.uint32(left + np.uint32(goes_right(packed, node, keys[first + lane])))
        at[lane] = child if at[lane] == here else at[lane]


@inlined
def _finish(packed: Packed, keys: Ints, lanes: int, at: Ints, count: int, waiting: Ints) -> None:
    """Move all rows a level at a time until each is at a leaf."""
    for lane in range(index(count)):
        waiting[lane] = lane
    n_waiting = index(count)
    while n_waiting:
        n_kept = index(0)
        for turn in range(n_waiting):
            lane = waiting[turn]
            node = next_node(packed, at[lane], keys, lanes, lane)
            at[lane] = node
            waiting[n_kept] = lane
            n_kept += index(step_of(packed, node) != 0)
        n_waiting = n_kept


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
