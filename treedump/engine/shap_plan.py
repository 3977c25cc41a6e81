"""Lay the trees out as one list of steps, which the SHAP kernels follow for every block of rows.

The terms that the SHAP kernels share:

- A *step* is one split, for one raw output. Steps are in depth-first order, left side first.
- A split's *player* is what takes part in the Shapley game: its feature, or a group of features.
- A split's *owner* is the feature that is credited with it. A *total* sums one owner's values for one output.
- While a kernel is below a node, the node's numbers are kept in a *frame* of a stack. The frame's position is
  twice the node's depth, plus 1 for a right child, so the root has frame 0.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from treedump.engine.compiled import inlined, kernel, quickest
from treedump.engine.packing import numbered
from treedump.engine.predict import Predictor
from treedump.engine.threads import map_blocks
from treedump.schema import Flags, Floats, Ints, Outputs, Trees
from treedump.schema.arrays import offsets_of
from treedump.schema.node_values import left_shares, tree_scales

STEP = np.dtype(
    [
        ("share", np.float64),  # The left child's share of the cover.
        ("prior", np.float64),  # The product of the shares along the same player's edges above; or 1.
        ("left_value", np.float64),  # NaN unless the child is a leaf.
        ("right_value", np.float64),
        ("node", np.uint32),
        ("frame", np.uint32),
        ("prior_frame", np.uint32),  # The frame that the last of those edges leads to; or 0.
        ("n_above", np.uint32),  # How many distinct players the splits above have.
        ("rank", np.uint32),  # The player's position among the path's players, in order of first appearance.
        ("output", np.uint32),
        ("n_points", np.uint32),  # The size of the Gauss-Legendre rule that is exact for the tree.
        ("n_finished", np.uint32),  # How many splits above have no steps left after this one.
    ]
)
ShapSteps: TypeAlias = NDArray[np.void]
ShapStep: TypeAlias = Any
"""One record of the type `STEP`."""
_Kernel = TypeVar("_Kernel", bound=Callable[..., object])

_NODES_PER_TASK = 2**17
"""Enough to be worth a thread."""
_UNCOMPILED_SECONDS_PER_NODE = 1e-5
_MOST_UNCOMPILED_NODES = 2**16
"""A larger model needs the compiled kernels to explain any row, so its plan may as well use them."""


class Partners(NamedTuple):
    """The players above each step, with whom its own interacts.

    Step s has the entries `offsets[s]:offsets[s + 1]`, one for each such player, in order of rank.
    """

    offsets: Ints
    frame: Ints
    """The frame that the partner's last edge above the step leads to."""
    pair: Ints
    """The position in `Plan.pairs` of the partner's total and the step's, or -1 if they are the same."""


class Plan:
    """A model's steps and totals. `player` and `owner` have an entry for each node."""

    def __init__(self, predictor: Predictor, cover: Floats, player: Ints, owner: Ints) -> None:
        self.trees, self.packed, n_outputs = predictor.trees, predictor.packed, predictor.outputs.count
        self.is_mirrored = n_outputs == 2 and _add_up_to_one(self.trees)
        """The outputs are two classes' shares. The first only mirrors the second, and has no steps."""
        self.steps, self.means = _make_steps(self.trees, predictor.outputs, cover, player, self.is_mirrored)
        """`means` has each raw output's mean, weighted by the covers."""
        keys, self.total = numbered(owner[self.steps["node"]] * np.int64(n_outputs) + self.steps["output"])
        """`total` has each step's total."""
        self.owners, self.outputs = np.divmod(keys, n_outputs)
        """Each total's owner and raw output."""
        self.n_levels = int(self.steps["frame"].max(initial=0)) // 2 + 2
        """The most nodes on any path, its leaf included."""

    @cached_property
    def most_players(self) -> int:
        """An upper bound on the number of players on one path."""
        return int(self.steps["n_above"].max(initial=0)) + 1

    def group_offsets(self, n_groups: int) -> Ints:
        """Cut the steps into at most this many groups of whole trees, of about equal size."""
        if n_groups <= 1:
            return np.array([0, len(self.steps)])
        starts = np.append(np.flatnonzero(self.steps["frame"] == 0), len(self.steps))
        return np.unique(starts[starts.searchsorted(np.linspace(0, len(self.steps), n_groups + 1))])

    @property
    def partners(self) -> Partners:
        """The players above each step. Only interaction values need them."""
        return self._paired[0]

    @property
    def pairs(self) -> Ints:
        """Shape (pairs, 2): the totals that meet on some path, the lower owner's first."""
        return self._paired[1]

    @cached_property
    def _paired(self) -> tuple[Partners, Ints]:
        offsets, n_totals = offsets_of(self.steps["n_above"]).astype(np.int64), max(len(self.owners), 1)
        frames, keys = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.int64)
        path = (
            np.zeros((self.n_levels, self.most_players), np.int32),
            np.empty(self.n_levels, np.int64),
            np.empty(self.most_players, np.int64),
        )
        list_partners = _for_size(_list_partners, len(keys) // 4)  # Four entries cost as much as a node.
        list_partners(self.steps, self.total, n_totals, path, frames, keys)
        distinct, pair = numbered(keys)
        n_negative = np.count_nonzero(distinct < 0)
        pairs = np.column_stack(np.divmod(distinct[n_negative:], n_totals))
        return Partners(offsets, frames, (pair - n_negative).astype(np.int32)), pairs


def _add_up_to_one(trees: Trees) -> bool:
    if trees.width != 2 or trees.linear is not None:
        return False
    return bool(((abs(trees.value[:, 0] + trees.value[:, 1] - 1) < 1e-15) | (trees.left >= 0)).all())


def _for_size(marked: _Kernel, n_nodes: int) -> _Kernel:
    """The kernel, compiled or not, for work on this many nodes."""
    is_small = n_nodes <= _MOST_UNCOMPILED_NODES
    return quickest(marked, n_nodes * _UNCOMPILED_SECONDS_PER_NODE) if is_small else marked


def _make_steps(
    trees: Trees, outputs: Outputs, cover: Floats, player: Ints, is_mirrored: bool
) -> tuple[ShapSteps, Floats]:
    """The steps, and each raw output's mean. Threads share out the trees."""
    shares, scales, roots = left_shares(trees, cover), tree_scales(trees, outputs), trees.roots
    means, varies = np.empty(trees.value.shape), np.empty(trees.value.shape, dtype=bool)
    nodes = (trees.left, shares, means, varies)
    summarise, list_steps = _for_size(_summarise, means.size), _for_size(_list_steps, means.size)
    task_trees = max(len(trees) * _NODES_PER_TASK // means.size, 1)

    def count_steps(start: int, stop: int) -> int:
        return summarise(nodes, trees.value, is_mirrored, trees.offsets[start], trees.offsets[stop])

    starts = [0, *accumulate(map_blocks(count_steps, len(trees), task_trees))]
    steps = np.empty(starts[-1], dtype=STEP)
    n_frames, n_players = 2 * int(trees.depth.max()) + 2, int(player.max()) + 1

    def fill_steps(start: int, stop: int) -> None:
        path = (np.empty(n_frames, np.int64), np.empty(n_frames), np.zeros(n_players, np.int64))
        own = roots[start:stop], trees.output[start:stop], scales[start:stop]
        list_steps(*own, nodes, player, path, steps[starts[start // task_trees] :])

    map_blocks(fill_steps, len(trees), task_trees)
    tree_means = (means[roots] * scales).ravel()
    return steps, outputs.base + np.bincount(trees.fed_outputs.ravel(), tree_means, outputs.count)


@kernel
def _summarise(
    nodes: tuple[Ints, Floats, Floats, Flags], values: Floats, is_mirrored: bool, start: int, stop: int
) -> int:
    """Find the mean of each of the nodes `start:stop`, and whether its leaves differ. Count those that do.

    A branch whose leaves agree is taken as one leaf. For one class of many, that is most of a forest.
    """
    left, shares, means, varies = nodes
    n_steps = 0
    for node in range(stop - 1, start - 1, -1):
        child = left[node]
        for k in range(means.shape[1]):
            if child < 0:
                means[node, k], varies[node, k] = values[node, k], False
                continue
            gap = means[child, k] - means[child + 1, k]
            means[node, k] = means[child + 1, k] + shares[node] * gap
            is_step = ((gap != 0) | varies[child, k] | varies[child + 1, k]) & (k > 0 or not is_mirrored)
            varies[node, k] = is_step
            n_steps += is_step
    return n_steps


@kernel
def _list_steps(
    roots: Ints,
    first_output: Ints,
    scales: Floats,
    nodes: tuple[Ints, Floats, Floats, Flags],
    player: Ints,
    path: tuple[Ints, Floats, Ints],
    steps: ShapSteps,
) -> None:
    """Write the steps of these trees, for each of their outputs in turn."""
    end, varies = 0, nodes[-1]
    for tree in range(len(roots)):
        for k in range(scales.shape[1]):
            if varies[roots[tree], k]:
                start = end
                end, n_players = _append_tree(roots[tree], k, nodes, player, path, steps, start)
                for position in range(start, end):
                    step = steps[position]
                    step["left_value"] *= scales[tree, k]
                    step["right_value"] *= scales[tree, k]
                    step["output"] = first_output[tree] + k
                    step["n_points"] = (n_players + 1) // 2


@inlined
def _append_tree(
    node: int,
    k: int,
    nodes: tuple[Ints, Floats, Floats, Flags],
    player: Ints,
    path: tuple[Ints, Floats, Ints],
    steps: ShapSteps,
    end: int,
) -> tuple[int, int]:
    """Append one tree's steps for its k-th value. Return their end, and the most players on any path.

    `path` describes the way from the root to the node at hand: the step at each depth, the prior at each
    frame, and the frame that each player's last edge leads to. The last of these is left all 0 again.
    """
    left, shares, means, varies = nodes
    step_at, prior_at, last_frame = path
    prior_at[0] = 1.0
    frame = n_above = most_players = 0
    while True:
        step, child, prior_frame = steps[end], left[node], last_frame[player[node]]
        step["node"], step["frame"], step["prior_frame"], step["n_finished"] = node, frame, prior_frame, 0
        step["share"], step["prior"], step["n_above"] = shares[node], prior_at[prior_frame], n_above
        step["left_value"] = np.nan if varies[child, k] else means[child, k]
        step["right_value"] = np.nan if varies[child + 1, k] else means[child + 1, k]
        step["rank"] = steps[step_at[prior_frame // 2 - 1]]["rank"] if prior_frame else n_above
        depth = frame // 2
        prior_at[2 * depth + 2] = step["prior"] * shares[node]
        prior_at[2 * depth + 3] = step["prior"] * (1 - shares[node])
        most_players = max(most_players, n_above + (prior_frame == 0))
        step_at[depth] = end
        end += 1

        # Go left if there is more to the left, else climb to the nearest right side that is still to come.
        parent, side = step, 0 if varies[child, k] else 1
        is_done = not varies[child + side, k]
        while is_done:
            last_frame[player[parent["node"]]] = parent["prior_frame"]
            if depth == 0:
                return end, most_players
            was_right, depth = parent["frame"] % 2 == 1, depth - 1
            parent = steps[step_at[depth]]
            is_done = was_right or not np.isnan(parent["right_value"])
            step["n_finished"] += is_done
        node, frame = left[parent["node"]] + side, 2 * depth + 2 + side
        n_above = np.int64(parent["n_above"]) + (parent["prior_frame"] == 0)
        last_frame[player[parent["node"]]] = frame


@kernel
def _list_partners(
    steps: ShapSteps, total: Ints, n_totals: int, path: tuple[Ints, Ints, Ints], frames: Ints, keys: Ints
) -> None:
    """Write each entry of `Partners.frame`, and a key for its two totals, which is -1 if they are one."""
    last_frames, rank_at, total_of = path  # By depth and rank; by depth; by rank.
    entry = 0
    for position in range(len(steps)):
        step, own = steps[position], total[position]
        depth = step["frame"] // 2
        rank_at[depth], total_of[step["rank"]] = step["rank"], own
        for rank in range(step["n_above"]):
            is_parents = rank == rank_at[depth - 1]
            frames[entry] = step["frame"] if is_parents else last_frames[depth - 1, rank]
            last_frames[depth, rank], other = frames[entry], total_of[rank]
            keys[entry] = -1 if other == own else min(own, other) * n_totals + max(own, other)
            entry += 1
