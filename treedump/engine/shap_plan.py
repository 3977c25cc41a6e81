"""Lay the trees out as the one list of steps that the SHAP kernels follow for every block of rows."""

from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from treedump.engine.compiled import inlined, kernel
from treedump.engine.packing import numbered
from treedump.engine.predict import Predictor
from treedump.schema import Flags, Floats, Ints, Outputs, Trees
from treedump.schema.arrays import offsets_of
from treedump.schema.node_values import left_shares, tree_scales

ShapSteps: TypeAlias = NDArray[Any]
ShapStep: TypeAlias = Any
QuadratureRules: TypeAlias = tuple[Ints, Floats, Floats]
"""Where the quadrature rule of each size starts, and all the rules' points and weights."""
_Nodes: TypeAlias = tuple[Ints, Ints, Floats, Floats, Flags]
"""The left child, the player, the left share, and for each value the mean and whether it varies."""
_Seats: TypeAlias = tuple[Ints, Ints, Floats]
"""For the current path: by depth, the step and the number of players above; by seat, the prior."""

# A step is a split, for one output. Steps are in depth-first order, left side first. While the kernel is
# under a node, the node has a *seat* in its scratch space: 2 * depth, plus 1 for a right child.
STEP = np.dtype(
    [
        ("share", np.float64),  # The left child's share of the cover.
        ("prior", np.float64),  # The product of the shares of the edges above that have the same player.
        ("left_value", np.float64),  # NaN unless the child is a leaf.
        ("right_value", np.float64),
        ("node", np.int32),
        ("seat", np.int32),
        ("earlier", np.int32),  # The seat at the end of the last of those edges, or 0.
        ("n_above", np.int32),  # How many distinct players the splits above have.
        ("turn", np.int32),  # The player's position among the path's players, in order of first appearance.
        ("output", np.int32),
        ("n_points", np.int32),  # Of the Gauss-Legendre rule that is exact for the tree.
        ("n_closed", np.int32),  # How many splits above have no steps left after this one.
    ]
)


class Partners(NamedTuple):
    """Step s has the entries `offsets[s]:offsets[s + 1]`: one for each player above it, by turn."""

    offsets: Ints
    seat: Ints
    """At the end of that player's last edge above the step."""
    pair: Ints
    """The pair of that player's owner and the step's, or -1 if they are the same."""


class Plan:
    """A model's steps. Values are summed into *totals*, one for each owner and raw output that a split links.

    `player` and `owner` give, for each split, who plays and who is credited.
    """

    def __init__(self, predictor: Predictor, cover: Floats, player: Ints, owner: Ints) -> None:
        self.trees, self.packed, n_outputs = predictor.trees, predictor.packed, predictor.outputs.count
        self.is_mirrored = n_outputs == 2 and _add_up_to_one(self.trees)
        """The outputs are two classes' shares. The first only mirrors the second, and has no steps."""
        self.steps, self.means = _make_steps(self.trees, predictor.outputs, cover, player, self.is_mirrored)
        """`means` has each raw output's mean by the covers."""
        places, self.total = numbered(owner[self.steps["node"]] * np.int64(n_outputs) + self.steps["output"])
        self.owners, self.outputs = np.divmod(places, n_outputs)
        """Of each total. `total` has each step's."""
        self.depth = int(self.steps["seat"].max(initial=0)) // 2 + 2
        self.most_players = int(self.steps["n_above"].max(initial=0)) + 1

    def cuts(self, n_groups: int) -> Ints:
        """Where the steps part into at most this many groups of whole trees, with both ends."""
        if n_groups <= 1:
            return np.array([0, len(self.steps)])
        starts = np.append(np.flatnonzero(self.steps["seat"] == 0), len(self.steps))
        return np.unique(starts[starts.searchsorted(np.linspace(0, len(self.steps), n_groups + 1))])

    @property
    def partners(self) -> Partners:
        return self._paired[0]

    @property
    def pairs(self) -> Ints:
        """Shape (pairs, 2): the totals that meet on some path, the lower owner's first."""
        return self._paired[1]

    @cached_property
    def _paired(self) -> tuple[Partners, Ints]:
        offsets, n_totals = offsets_of(self.steps["n_above"]).astype(np.int64), max(len(self.owners), 1)
        seats, keys = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.int64)
        last_seats = np.zeros((self.depth, self.most_players), np.int32)
        _list_partners(self.steps, self.total, n_totals, last_seats, seats, keys)
        distinct, pair = numbered(keys)
        has_none = len(distinct) > 0 and distinct[0] < 0
        pairs = np.column_stack(np.divmod(distinct[distinct >= 0], n_totals))
        return Partners(offsets, seats, (pair - has_none).astype(np.int32)), pairs


def _add_up_to_one(trees: Trees) -> bool:
    if trees.width != 2 or trees.linear is not None:
        return False
    return bool(((abs(trees.value[:, 0] + trees.value[:, 1] - 1) < 1e-15) | (trees.left >= 0)).all())


def _make_steps(
    trees: Trees, outputs: Outputs, cover: Floats, player: Ints, is_mirrored: bool
) -> tuple[ShapSteps, Floats]:
    shares, scales = left_shares(trees, cover), tree_scales(trees, outputs)
    means, varies = trees.value.copy(), np.zeros(trees.value.shape, dtype=bool)
    _summarise(trees.left, shares, means, varies)
    terms = means[trees.roots] * scales
    expected = outputs.base + np.bincount(trees.fed_outputs.ravel(), terms.ravel(), outputs.count)
    if is_mirrored:
        varies[:, 0] = False
    steps = np.empty(np.count_nonzero(varies), dtype=STEP)
    n_seats = 2 * int(trees.depth.max()) + 2
    nodes = (trees.left, player, shares, means, varies)
    seats = (np.empty(n_seats, dtype=np.int64), np.empty(n_seats, dtype=np.int64), np.empty(n_seats))
    _list_steps(trees.roots, trees.output, scales, nodes, seats, np.zeros(player.max() + 1, np.int64), steps)
    return steps, expected


def quadrature_rules(steps: ShapSteps) -> QuadratureRules:
    """The rules that the steps need."""
    return _rules(tuple((np.bincount(steps["n_points"], minlength=1) > 0).tolist()))


@lru_cache(maxsize=64)
def _rules(is_size_needed: tuple[bool, ...]) -> QuadratureRules:
    is_needed = np.array(is_size_needed)
    rules = np.hstack([np.empty((2, 0)), *map(_rule, np.flatnonzero(is_needed).tolist())])
    return offsets_of(is_needed * np.arange(len(is_needed))), rules[0], rules[1]


@cache
def _rule(n_points: int) -> Floats:
    """Gauss-Legendre on [0, 1], which integrates a polynomial of degree `2 * n_points - 1` exactly."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return np.array([(points + 1) / 2, weights / 2])


@kernel
def _summarise(left: Ints, shares: Floats, means: Floats, varies: Flags) -> None:
    """Find each split's mean, and whether its leaves differ at all.

    A branch whose leaves agree counts as one leaf. For one class of many, that is most of a forest.
    """
    for node in range(len(left) - 1, -1, -1):
        child = left[node]
        if child >= 0:
            for k in range(means.shape[1]):
                gap = means[child, k] - means[child + 1, k]
                means[node, k] = means[child + 1, k] + shares[node] * gap
                varies[node, k] = (gap != 0) | varies[child, k] | varies[child + 1, k]


@kernel
def _list_steps(
    roots: Ints,
    first_output: Ints,
    scales: Floats,
    nodes: _Nodes,
    seats: _Seats,
    last_seat: Ints,
    steps: ShapSteps,
) -> None:
    end, varies = 0, nodes[-1]
    for tree in range(len(roots)):
        for k in range(scales.shape[1]):
            if varies[roots[tree], k]:
                start = end
                end, n_players = _walk(roots[tree], k, nodes, seats, last_seat, steps, start)
                for position in range(start, end):
                    step = steps[position]
                    step["left_value"] *= scales[tree, k]
                    step["right_value"] *= scales[tree, k]
                    step["output"] = first_output[tree] + k
                    step["n_points"] = (n_players + 1) // 2


@inlined
def _walk(
    node: int,
    k: int,
    nodes: _Nodes,
    seats: _Seats,
    last_seat: Ints,
    steps: ShapSteps,
    end: int,
) -> tuple[int, int]:
    """Append one tree's steps for its k-th value. Gives their end, and the most players on any path.

    `last_seat` holds the `earlier` of each player on the current path, and is left all 0 again.
    """
    left, player, shares, means, varies = nodes
    step_at, players_above, prior_at = seats
    prior_at[0], players_above[0] = 1.0, 0
    seat = most_players = 0
    while True:
        step, child, earlier = steps[end], left[node], last_seat[player[node]]
        step["node"], step["seat"], step["earlier"], step["n_closed"] = node, seat, earlier, 0
        step["share"], step["prior"] = shares[node], prior_at[earlier]
        step["left_value"] = np.nan if varies[child, k] else means[child, k]
        step["right_value"] = np.nan if varies[child + 1, k] else means[child + 1, k]
        below = (seat | 1) + 1
        prior_at[below] = prior_at[earlier] * shares[node]
        prior_at[below + 1] = prior_at[earlier] * (1 - shares[node])
        step["n_above"] = players_above[seat >> 1]
        step["turn"] = steps[step_at[(earlier >> 1) - 1]]["turn"] if earlier else step["n_above"]
        players_above[below >> 1] = players_above[seat >> 1] + (earlier == 0)
        most_players = max(most_players, players_above[below >> 1])
        step_at[seat >> 1] = end
        end += 1

        # Go left if there is more to the left, else climb to the nearest right side that is still to come.
        parent, side = step, 0 if varies[child, k] else 1
        is_done = not varies[child + side, k]
        while is_done:
            last_seat[player[parent["node"]]] = parent["earlier"]
            came_from = parent["seat"]
            if came_from == 0:
                return end, most_players
            parent = steps[step_at[(came_from >> 1) - 1]]
            is_done = came_from & 1 == 1 or not np.isnan(parent["right_value"])
            step["n_closed"] += is_done
        node, seat = left[parent["node"]] + side, (parent["seat"] | 1) + 1 + side
        last_seat[player[parent["node"]]] = seat


@kernel
def _list_partners(
    steps: ShapSteps, total: Ints, n_totals: int, last_seats: Ints, seats: Ints, keys: Ints
) -> None:
    """Fill in each entry's seat, and a key for its two totals. `last_seats` is by depth and turn."""
    turn_at, total_of = np.empty(len(last_seats), np.int64), np.empty(last_seats.shape[1], np.int64)
    entry = 0
    for position in range(len(steps)):
        step, own = steps[position], total[position]
        depth = step["seat"] >> 1
        turn_at[depth], total_of[step["turn"]] = step["turn"], own
        for turn in range(step["n_above"]):
            is_parents = turn == turn_at[depth - 1]
            seats[entry] = last_seats[depth, turn] = (
                step["seat"] if is_parents else last_seats[depth - 1, turn]
            )
            other = total_of[turn]
            keys[entry] = -1 if other == own else min(own, other) * n_totals + max(own, other)
            entry += 1
