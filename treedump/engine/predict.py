"""Raw outputs and leaves for rows, with the work shared among threads."""

import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from treedump.engine.compiled import (
    commit_to_compiling,
    fits_uncompiled,
    is_one_off,
    skips_compiling,
    uncompiled,
)
from treedump.engine.leaves import aggregate, apply_linear, gather_leaves
from treedump.engine.mask_plan import MaskPlan, plan_chunks
from treedump.engine.masks import LANES, Tests
from treedump.engine.packing import Packed, pack
from treedump.engine.routing import block_scratch, route_blocks
from treedump.engine.rows import Rows
from treedump.engine.threads import map_blocks
from treedump.engine.walking import walk_rows
from treedump.schema import Floats, Ints, Outputs, Trees
from treedump.schema.arrays import offsets_of
from treedump.schema.node_values import divisors

_FEW_ROWS = 48
"""Up to this many rows, a block of masks costs more than walking does."""
_UNCOMPILED_WALKERS = 2**15
"""(Row, tree) pairs that walk together uncompiled: enough to spread the cost of a NumPy call."""
_PAIRS_PER_TASK = 2**21
"""(Row, tree) pairs in one task: some milliseconds of work."""
_MOST_TASK_ROWS = 2**13
"""So that the rows of a small model are shared among threads too."""
_LINKED_AT_ONCE = 2**16
"""Raw outputs that go through the output steps together: few enough for the steps to work in the cache."""
_RAW_AT_ONCE = 2**19
"""Raw outputs that are held at a time on the way to scores."""

_NO_SUMS, _NO_LEAVES = np.empty((0, 0)), np.empty((0, 0), dtype=np.int32)


class Predictor:
    """A model's trees, packed once. It holds no scratch space, so threads can share it.

    With `members`, whose trees `trees` joins, each of them takes the rows in its own precision.
    """

    def __init__(self, trees: Trees, outputs: Outputs, members: Sequence["Predictor"] = ()) -> None:
        self.trees, self.outputs = trees, outputs
        # Where joining them changes no bit of the result, the rows are read only once.
        self._members = () if all(member._adds_up_as(trees) for member in members) else members

    def _adds_up_as(self, joined: Trees) -> bool:
        """Whether this member's raw outputs come out the same, to the bit, from the joined trees."""
        is_alike = (self.trees.precision, self.trees.width) == (joined.precision, joined.width)
        return (
            is_alike
            and self.outputs.is_additive
            and joined.linear is None
            and bool((self._divisor == 1).all())
        )

    @cached_property
    def packed(self) -> Packed:
        """The trees as the kernels read them."""
        return pack(self.trees)

    @cached_property
    def _task_rows(self) -> int:
        n_rows = min(_PAIRS_PER_TASK // (len(self.trees) + self.packed.n_used), _MOST_TASK_ROWS)
        return n_rows + LANES - n_rows % LANES

    def _with_members(self, rows: Rows) -> Iterator[tuple["Predictor", Rows]]:
        """Each member, with the rows in its own precision."""
        precisions = {member.trees.precision for member in self._members}
        with np.errstate(over="ignore"):
            cast = {one: Rows(rows.values.astype(one, copy=False), rows.features) for one in precisions}
        return ((member, cast[member.trees.precision]) for member in self._members)

    def leaves(self, rows: Rows) -> Ints:
        """The node at which each row ends in each tree, of shape (rows, trees)."""
        if self._members:
            starts = offsets_of([member.trees.n_nodes for member in self._members]).tolist()
            parts = zip(self._with_members(rows), starts, strict=False)
            return np.concatenate([member.leaves(own) + start for (member, own), start in parts], axis=1)
        leaves = np.empty((len(rows), len(self.trees)), dtype=np.int32)
        self._route(rows, _NO_SUMS, leaves)
        return leaves

    def raw(self, rows: Rows) -> Floats:
        """The raw outputs of rows, of shape (rows, raw outputs)."""
        if self._members:
            return np.concatenate([member.raw(own) for member, own in self._with_members(rows)], axis=1)
        raw = np.zeros((len(rows), self.outputs.count))

        def combine(start: int, stop: int) -> None:
            raw[start:stop] = aggregate(self.leaf_values(rows[start:stop]), self.trees, self.outputs)

        if self.outputs.is_additive and self.trees.linear is None:
            self._route(rows, raw, _NO_LEAVES)
        else:
            map_blocks(combine, len(rows), self._task_rows)
        if self.outputs.aggregation == "mean":
            raw /= self._divisor
        raw += self.outputs.base
        return raw

    def scored(self, rows: Rows) -> Floats:
        """The scores of rows. With many outputs, the raw ones are held only for a block of rows."""
        block = LANES * max(_RAW_AT_ONCE // (self.outputs.count * LANES), 1)
        if len(rows) <= 2 * block:
            return self.scores(self.raw(rows))
        scores = np.empty((len(rows), len(self.outputs.score_names)))
        map_blocks(lambda i, j: np.copyto(scores[i:j], self.scored(rows[i:j])), len(rows), block)
        return scores

    def scores(self, raw: Floats) -> Floats:
        """`Outputs.scores`, in blocks that stay in the cache. Many classes cost as much as the trees."""
        block = max(_LINKED_AT_ONCE // self.outputs.count, 1)
        if len(raw) <= 4 * block:
            return self.outputs.scores(raw)
        scores = np.empty((len(raw), len(self.outputs.score_names)))
        map_blocks(lambda i, j: np.copyto(scores[i:j], self.outputs.scores(raw[i:j])), len(raw), block)
        return scores

    def leaf_values(self, rows: Rows) -> Floats:
        """What each tree gives each row, before its weight, of shape (rows, trees, width)."""
        leaves = self.leaves(rows)
        values = self.trees.value[leaves]
        if self.trees.linear is not None and self.trees.linear_model is not None:
            apply_linear(values, self.trees.linear_model[leaves], self.trees.linear, rows)
        return values

    @cached_property
    def _divisor(self) -> Floats:
        return divisors(self.trees, self.outputs)

    @cached_property
    def _parts(self) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """The nodes and the leaves as plain tuples, which Numba takes in much sooner than named ones."""
        return self.packed[:], gather_leaves(self.trees)[:]

    @cached_property
    def _chunks(self) -> list[tuple[Tests, MaskPlan]]:
        return plan_chunks(self.trees, self.packed)

    def expect(self, n_rows: int) -> None:
        """Announce many small calls with about these many rows in all, so that they take one route."""
        if not fits_uncompiled(route_blocks, self.uncompiled_seconds(n_rows)):
            commit_to_compiling(route_blocks)

    def uncompiled_seconds(self, n_rows: int) -> float:
        """About how long these many rows would take to reach their leaves without compiled kernels."""
        per_row, per_call = self._uncompiled_costs
        return n_rows * per_row + per_call

    @cached_property
    def _uncompiled_costs(self) -> tuple[float, float]:
        trees, n_used = self.trees, self.packed.n_used
        # The seconds for a step of one walker, a key, a call, and a NumPy call, as measured on one machine.
        depth = np.log2(trees.n_nodes / len(trees) + 1)
        per_row = 3e-8 * len(trees) * (depth + trees.width) + 3e-7 * n_used
        return float(per_row), 5e-4 + 1e-5 * (len(trees) * trees.width + n_used)

    def _route(self, rows: Rows, sums: Floats, leaves: Ints) -> None:
        """Add each row's weighted leaves to `sums` or, if that is empty, write its leaves to `leaves`."""
        is_few = len(rows) <= _FEW_ROWS
        # A block of derived features comes column by column, which is also how keys are laid out.
        # But the kernel is compiled anew for that order, which takes longer than one job's copying does.
        by_column = not is_few and np.isfortran(rows.values) and not is_one_off()
        values = self.packed.matrix(rows, "F" if by_column else "C")
        columns = rows.positions(self.trees.used_features)
        if skips_compiling(walk_rows if is_few else route_blocks, self.uncompiled_seconds(len(values))):
            self._walk_uncompiled(values, columns, sums, leaves)
        elif is_few:
            keys = np.zeros(self.packed.n_slots, self.packed.nodes.dtype)
            work = np.empty(2 * len(self.trees), np.uint32)
            walk_rows(*self._parts, self.trees.roots, values, columns, 1, keys, work, sums, leaves)
        else:
            self._route_blocks(values, columns, sums, leaves, len(values) if by_column else self._task_rows)

    def _walk_uncompiled(self, values: Floats, columns: Ints, sums: Floats, leaves: Ints) -> None:
        lanes = 1 << min(len(values), max(_UNCOMPILED_WALKERS // len(self.trees), 64)).bit_length()
        keys = np.zeros(self.packed.n_slots * lanes, self.packed.nodes.dtype)
        roots = self.trees.roots.repeat(lanes)
        work = np.empty(2 * len(roots), np.intp)
        uncompiled(walk_rows)(*self._parts, roots, values, columns, lanes, keys, work, sums, leaves)

    def _route_blocks(
        self, values: Floats, columns: Ints, sums: Floats, leaves: Ints, task_rows: int
    ) -> None:
        chunks, this_thread = self._chunks, threading.local()

        def route(start: int, stop: int) -> None:
            if not hasattr(this_thread, "scratch"):
                this_thread.scratch = block_scratch(self.packed, [tests for tests, _ in chunks])
            scratch: tuple[tuple[Any, ...], tuple[Any, ...]] = this_thread.scratch
            block = values[start:stop], columns, sums[start:stop], leaves[start:stop]
            for tests, plan in chunks:
                route_blocks(*self._parts, tests[:], plan[:], *scratch, *block)

        map_blocks(route, len(values), task_rows)
