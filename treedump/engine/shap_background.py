"""Exact SHAP values against background rows (interventional), with no sampling.

Rows and background go down each tree together, each with a *word*: a bit for each player on the path whose
conditions it breaks. A mixture of a row and a background row can reach a leaf only if their words share no
bit. If the row's word has z bits and the other a, each of those a players then gains

    (a - 1)! z! / (a + z)!

of the leaf, and each of the z loses the same with a and z exchanged. Equal words are worked out once, so on
shallow trees the costs of rows and background add up, and do not multiply.

`shap_plan.py` defines steps, frames and totals. These terms are this method's own:

- A player's bit in a word is its *rank* on the path. A word is stored in pieces of 32 bits, its *limbs*.
- A *line* has a number for each player, by rank. What a leaf gives a word is an *entry*, whose first line has
  the players' values. For pairs, line i + 1 holds how those change when player i is present.
- The entries that a row gets add up in its *credits*. Once the steps below a player's first split are done,
  the player's credits move to its total, and its rank is free for another.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from treedump.engine.compiled import index, inlined, kernel, skips_compiling, uncompiled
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
"""Enough to be worth a thread."""
_ROWS_AT_ONCE = 2**12
"""If the background is larger, as many rows as it has go together, so that they share its cost."""
_ROWS_IN_CACHE = 256
_MOST_BACKGROUND_AT_ONCE = 2**16
_MOST_PLAYERS = 2048
"""On one path. The table of Shapley weights grows as the square of this."""
_NO_PARTNERS = Partners(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int32))


class _Task(NamedTuple):
    """The steps of some whole trees, with their totals and pairs numbered anew."""

    steps: ShapSteps
    total: Ints
    """Each step's total, by the task's numbering."""
    partners: Partners
    totals: Ints
    """The plan's number for each of the task's totals."""
    pairs: Ints
    """The plan's number for each of the task's pairs."""


class BackgroundExplainer:
    """Explains rows against a background. It holds no scratch space, so threads can share it.

    Each player of the plan must be its own owner, so that any two of them make a pair.
    """

    def __init__(self, plan: Plan, *, with_pairs: bool) -> None:
        self.plan, n_players = plan, plan.most_players
        self._n_limbs, self._line = -(-n_players // LIMB), n_players + -n_players % WIDTH
        self._n_lines = n_players + 1 if with_pairs else 1
        # Four kinds of scratch space grow with the rows: words, credits, entries and keys.
        per_row = max(plan.n_levels * self._n_limbs, 2 * self._n_lines * self._line, plan.packed.n_slots)
        self._most_rows = max(MOST_SCRATCH // 4 // per_row, 1)
        if n_players > _MOST_PLAYERS:
            raise UnsupportedError(
                f"a tree has {n_players:,} features on one path. Against a background, SHAP values allow "
                f"{_MOST_PLAYERS:,} at most."
            )
        self._weights = _shapley_weights(n_players + 1)
        cuts = plan.group_offsets(len(plan.steps) // _STEPS_PER_TASK).tolist()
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
        """Add the sums over this part of the background. Threads share out the trees."""
        plan, packed, n_rows = self.plan, self.plan.packed, len(rows)
        layout = Layout(n_rows, n_rows + len(background), self._n_limbs, self._line, self._n_lines)
        keys = np.zeros(packed.n_slots * layout.n_lanes, dtype=packed.nodes.dtype)
        is_small = skips_compiling(_fill, packed.n_used * (1e-4 + 2e-8 * layout.n_lanes))
        for part, first in ((rows, 0), (background, n_rows)):
            positions = part.positions(plan.trees.used_features)
            # Uncompiled, a whole column is copied in one NumPy call.
            fill, matrix = (
                (uncompiled(_fill), packed.matrix(part, "F")) if is_small else (_fill, packed.matrix(part))
            )
            fill(packed[:], matrix, positions, keys, first, layout.n_lanes)

        def run(position: int, _: int) -> tuple[Floats, Floats]:
            task = self._tasks[position]
            sums = np.zeros((len(task.totals), n_rows)), np.zeros((len(task.pairs), n_rows))
            words = aligned(2 * plan.n_levels * layout.n_limbs * layout.n_lanes, np.uint32)
            scratch = leaf_scratch(layout, plan.most_players, self._weights)[:]
            followed = (task.steps, task.total, task.partners[:], np.empty(plan.n_levels, np.int64))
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
    partners = Partners(offsets - offsets[0], plan.partners.frame[own], pair)
    return _Task(plan.steps[start:stop], total, partners, totals, pairs)


def _shapley_weights(size: int) -> Floats:
    """By z and a: what each of the a players gains, at `GAIN`, and what each of the z loses, at `LOSS`."""
    z, a = np.arange(size)[:, None], np.arange(1, size)
    gains = np.zeros((size, size))
    gains[:, 1:] = np.cumprod(np.where(z == 0, 1 / a, z / (a + z)), axis=0)
    return np.stack([gains, gains.T], axis=2)


@kernel
def _fill(
    packed_parts: tuple[Any, ...], matrix: Floats, positions: Ints, keys: Ints, first: int, n_lanes: int
) -> None:
    """Write the rows' keys into the lanes from `first` on. The twin slots are copied whole."""
    packed = Packed(*packed_parts)
    fill_first_keys(packed, matrix, positions, 0, len(matrix), keys[first:], n_lanes)
    fill_twin_keys(packed, keys, n_lanes)


@kernel
def _explain(
    packed_parts: tuple[Any, ...],
    steps: ShapSteps,
    total: Ints,
    partner_parts: tuple[Ints, Ints, Ints],
    step_at: Ints,
    keys: Ints,
    sizes: tuple[int, int, int, int, int],
    words: Ints,
    scratch_parts: tuple[Any, ...],
    sums: Floats,
    pair_sums: Floats,
) -> None:
    """Take the rows and the background through the steps. Add to `sums` and `pair_sums`, last axis by row."""
    packed, partners, layout = Packed(*packed_parts), Partners(*partner_parts), Layout(*sizes)
    scratch, per_frame = LeafScratch(*scratch_parts), layout.n_limbs * layout.n_lanes
    for position in range(len(steps)):
        step = steps[position]
        depth, n_players = step["frame"] >> 1, step["n_above"] + (step["prior_frame"] == 0)
        _make_words(packed, step, n_players, keys, layout, words)
        step_at[depth] = position
        left, right = step["left_value"], step["right_value"]
        # A branch that goes on has the value NaN, and a leaf of 0 gives nothing.
        is_waiting = (abs(left) > 0 or abs(right) > 0) and weigh_leaves(
            step, n_players, words[(2 * depth + 2) * per_frame :], layout, scratch
        )
        n_finished = 0 if np.isnan(left - right) else step["n_finished"] + 1
        for first in range(0, layout.n_rows, _ROWS_IN_CACHE):
            last = min(first + _ROWS_IN_CACHE, layout.n_rows)
            if is_waiting:
                credit_groups(first, last, n_players, layout, scratch)
            for above in range(depth, depth - n_finished, -1):
                finished = step_at[above]
                if steps[finished]["prior_frame"] == 0:  # It is its player's first split on the path.
                    rank = steps[finished]["rank"]
                    _collect(scratch.credits, rank, first, last, layout, sums[total[finished]])
                    for other in range(rank if layout.n_lines > 1 else 0):
                        place = (rank + 1) * layout.line + other
                        pair = partners.pair[partners.offsets[finished] + other]
                        _collect(scratch.credits, place, first, last, layout, pair_sums[pair])


@inlined
def _make_words(
    packed: Packed, step: ShapStep, n_players: int, keys: Ints, layout: Layout, words: Ints
) -> None:
    """Make the words of both children. `words` is by frame, limb and lane."""
    n_lanes, per_frame = index(layout.n_lanes), index(layout.n_limbs * layout.n_lanes)
    slot, split = slot_of(packed, step["node"]) * n_lanes, single_node(packed, step["node"])
    for limb in range((n_players + LIMB - 1) // LIMB):
        own = index(step["frame"]) * per_frame + index(limb) * n_lanes
        left = index((step["frame"] | 1) + 1) * per_frame + index(limb) * n_lanes
        bit = np.uint32(1 << step["rank"] % LIMB if step["rank"] // LIMB == limb else 0)
        # A limb that no player above has a bit in still holds what another path left there.
        in_use = np.uint32(0xFFFFFFFF if limb * LIMB < step["n_above"] else 0)
        for lane in range(n_lanes):
            word = words[own + lane] & in_use
            broken = bit if goes_right(split, 0, keys[slot + lane]) else np.uint32(0)
            words[left + lane] = word | broken
            words[left + per_frame + lane] = word | (broken ^ bit)


@inlined
def _collect(credits: Floats, place: int, first: int, last: int, layout: Layout, sums: Floats) -> None:
    """Move what the rows `first:last` have gathered at one place of their entries into `sums`."""
    for row in range(index(first), index(last)):
        at = row * index(layout.n_lines * layout.line) + index(place)
        sums[row] += credits[at]
        credits[at] = 0
