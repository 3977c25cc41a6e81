"""Exact SHAP values against background rows (interventional), with no sampling.

Rows and background go down each tree together, each with a *word*: a bit for each player on the path whose
conditions it breaks. A mixture of a row and a background row can reach a leaf only if their words share no
bit. If the row's word has z bits and the other a, each of those a players then gains

    (a - 1)! z! / (a + z)!

of the leaf, and each of the z loses the same with a and z exchanged. Equal words are worked out once, so on
shallow trees the costs of rows and background add up, and do not multiply.

A word is stored as *limbs* of 32 bits. What a leaf gives a word is an *entry*: a *line* with a number for
each player by turn. For pairs, line i + 1 holds how those numbers change when player i is present.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from treedump.engine.compiled import index, inlined, kernel
from treedump.engine.packing import Packed, fill_first_keys, fill_twin_keys, goes_right, single_node, slot_of
from treedump.engine.rows import Rows
from treedump.engine.shap import MOST_SCRATCH
from treedump.engine.shap_leaves import LIMB, Layout, LeafScratch, credit_groups, leaf_scratch, weigh_leaves
from treedump.engine.shap_plan import Partners, Plan, ShapStep, ShapSteps
from treedump.engine.simd import WIDTH, aligned
from treedump.engine.threads import tracked_blocks
from treedump.errors import UnsupportedError
from treedump.schema import Floats, Ints

_STEPS_PER_TASK = 2048
_ROWS_AT_ONCE = 2**12
"""Or as many as the background has, whose cost they then share."""
_ROWS_IN_CACHE = 256
_MOST_BACKGROUND_AT_ONCE = 2**16
_NO_PARTNERS = Partners(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int32))


class _Task(NamedTuple):
    """The steps of some whole trees, with their totals and pairs numbered anew."""

    steps: ShapSteps
    total: Ints
    partners: Partners
    totals: Ints
    pairs: Ints
    """The plan's number for each of the task's, as in `totals`."""


class BackgroundExplainer:
    """Explains rows against a background. It holds no scratch space, so threads can share it."""

    def __init__(self, plan: Plan, *, with_pairs: bool) -> None:
        self.plan, n_players = plan, plan.most_players
        self._n_limbs, self._line = -(-n_players // LIMB), n_players + -n_players % WIDTH
        self._n_lines = n_players + 1 if with_pairs else 1
        per_row = max(plan.depth * self._n_limbs, 2 * self._n_lines * self._line, plan.packed.n_slots)
        self._most_rows = max(MOST_SCRATCH // 4 // per_row, 1)
        if n_players**2 > MOST_SCRATCH // 16:
            raise UnsupportedError(
                f"a tree has {n_players:,} features on one path; against a background, SHAP values allow "
                f"{int((MOST_SCRATCH // 16) ** 0.5):,} at most."
            )
        self._weights = _shapley_weights(n_players + 1)
        cuts = plan.cuts(len(plan.steps) // _STEPS_PER_TASK).tolist()
        self._tasks = [_task(plan, start, stop, with_pairs) for start, stop in pairwise(cuts)]

    def sums(self, rows: Rows, background: Rows) -> tuple[Floats, Floats]:
        """The values, of shape (totals, rows); and half of each pair's interaction, (pairs, rows)."""
        n_pairs = len(self.plan.pairs) if self._n_lines > 1 else 0
        values, halves = np.zeros((len(self.plan.owners), len(rows))), np.zeros((n_pairs, len(rows)))
        n_others = min(_MOST_BACKGROUND_AT_ONCE, 4 * self._most_rows)
        n_rows = min(max(_ROWS_AT_ONCE, min(len(background), n_others)), self._most_rows)
        for start in range(0, len(rows), n_rows):
            own = slice(start, start + n_rows)
            for first in range(0, len(background), n_others):
                self._add(rows[own], background[first : first + n_others], values[:, own], halves[:, own])
        values /= len(background)
        halves /= 2 * len(background)
        return values, halves

    def _add(self, rows: Rows, background: Rows, values: Floats, halves: Floats) -> None:
        plan, packed, n_rows = self.plan, self.plan.packed, len(rows)
        layout = Layout(n_rows, n_rows + len(background), self._n_limbs, self._line, self._n_lines)
        keys = np.zeros(packed.n_slots * layout.n_lanes, dtype=packed.nodes.dtype)
        for part, first in ((rows, 0), (background, n_rows)):
            positions = part.positions(plan.trees.used_features)
            _fill(packed[:], packed.matrix(part), positions, keys, first, layout.n_lanes)

        def run(position: int, _: int) -> tuple[Floats, Floats]:
            task = self._tasks[position]
            sums = np.zeros((len(task.totals), n_rows)), np.zeros((len(task.pairs), n_rows))
            words = aligned(2 * plan.depth * layout.n_limbs * layout.n_lanes, np.uint32)
            scratch = leaf_scratch(layout, plan.most_players, self._weights)[:]
            followed = (task.steps, task.total, task.partners[:], np.empty(plan.depth, np.int64))
            _explain(packed[:], *followed, keys, layout[:], words, scratch, *sums)
            return sums

        results = tracked_blocks(run, len(self._tasks), 1, "Explaining", held=8)
        for task, (sums, pair_sums) in zip(self._tasks, results, strict=True):
            values[task.totals] += sums
            halves[task.pairs] += pair_sums


def _task(plan: Plan, start: int, stop: int, with_pairs: bool) -> _Task:
    totals, total = np.unique(plan.total[start:stop], return_inverse=True)
    if not with_pairs:
        return _Task(plan.steps[start:stop], total, _NO_PARTNERS, totals, np.zeros(0, np.intp))
    offsets = plan.partners.offsets[start : stop + 1]
    own = slice(offsets[0], offsets[-1])
    pairs = np.setdiff1d(plan.partners.pair[own], [-1])
    pair = pairs.searchsorted(plan.partners.pair[own]).astype(np.int32)
    partners = Partners(offsets - offsets[0], plan.partners.seat[own], pair)
    return _Task(plan.steps[start:stop], total, partners, totals, pairs)


def _shapley_weights(size: int) -> Floats:
    """Shape (z, a, 2): what each of the a players gains, and what each of the z loses."""
    z, a = np.arange(size)[:, None], np.arange(1, size)
    gains = np.zeros((size, size))
    gains[:, 1:] = np.cumprod(np.where(z == 0, 1 / a, z / (a + z)), axis=0)
    return np.stack([gains, gains.T], axis=2)


@kernel
def _fill(
    parts: tuple[Any, ...], matrix: Floats, positions: Ints, keys: Ints, first: int, n_lanes: int
) -> None:
    """Write the rows' keys into the lanes from `first` on. The twin slots are copied whole."""
    packed = Packed(*parts)
    fill_first_keys(packed, matrix, positions, 0, len(matrix), keys[first:], n_lanes)
    fill_twin_keys(packed, keys, n_lanes)


@kernel
def _explain(
    parts: tuple[Any, ...],
    steps: ShapSteps,
    total: Ints,
    partner_arrays: tuple[Ints, Ints, Ints],
    open_steps: Ints,
    keys: Ints,
    sizes: tuple[int, int, int, int, int],
    words: Ints,
    arrays: tuple[Any, ...],
    sums: Floats,
    pair_sums: Floats,
) -> None:
    packed, partners, layout = Packed(*parts), Partners(*partner_arrays), Layout(*sizes)
    scratch, per_seat = LeafScratch(*arrays), layout.n_limbs * layout.n_lanes
    for position in range(len(steps)):
        step = steps[position]
        depth, n_players = step["seat"] >> 1, step["n_above"] + (step["earlier"] == 0)
        _descend(packed, step, n_players, keys, layout, words)
        open_steps[depth] = position
        left, right = step["left_value"], step["right_value"]
        # A branch that goes on has the value NaN, and a leaf of 0 gives nothing.
        is_waiting = (abs(left) > 0 or abs(right) > 0) and weigh_leaves(
            step, n_players, words[(2 * depth + 2) * per_seat :], layout, scratch
        )
        n_closed = 0 if np.isnan(left - right) else step["n_closed"] + 1
        for first in range(0, layout.n_rows, _ROWS_IN_CACHE):
            last = min(first + _ROWS_IN_CACHE, layout.n_rows)
            if is_waiting:
                credit_groups(first, last, n_players, layout, scratch)
            for above in range(depth, depth - n_closed, -1):
                closed = open_steps[above]
                # Below a player's first split, its turn is its own. Afterwards the turn passes to another.
                if steps[closed]["earlier"] == 0:
                    turn = steps[closed]["turn"]
                    _collect(scratch.credits, turn, first, last, layout, sums[total[closed]])
                    for other in range(turn if layout.n_lines > 1 else 0):
                        place, pair = (
                            (turn + 1) * layout.line + other,
                            partners.pair[partners.offsets[closed] + other],
                        )
                        _collect(scratch.credits, place, first, last, layout, pair_sums[pair])


@inlined
def _descend(packed: Packed, step: ShapStep, n_players: int, keys: Ints, layout: Layout, words: Ints) -> None:
    """Make the words of both children. `words` is by seat, limb and lane."""
    n_lanes, per_seat = index(layout.n_lanes), index(layout.n_limbs * layout.n_lanes)
    slot, split = slot_of(packed, step["node"]) * n_lanes, single_node(packed, step["node"])
    for limb in range((n_players + LIMB - 1) // LIMB):
        own = index(step["seat"]) * per_seat + index(limb) * n_lanes
        left = index((step["seat"] | 1) + 1) * per_seat + index(limb) * n_lanes
        bit = np.uint32(1 << step["turn"] % LIMB if step["turn"] // LIMB == limb else 0)
        in_use = np.uint32(0xFFFFFFFF if limb * LIMB < step["n_above"] else 0)
        for lane in range(n_lanes):
            word = words[own + lane] & in_use
            broken = bit if goes_right(split, 0, keys[slot + lane]) else np.uint32(0)
            words[left + lane] = word | broken
            words[left + per_seat + lane] = word | broken ^ bit


@inlined
def _collect(credits: Floats, place: int, first: int, last: int, layout: Layout, sums: Floats) -> None:
    """Move what the rows `first:last` have gathered at one place of their entries into `sums`."""
    for row in range(index(first), index(last)):
        at = row * index(layout.n_lines * layout.line) + index(place)
        sums[row] += credits[at]
        credits[at] = 0
