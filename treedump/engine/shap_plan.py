"""Lay the trees out as the one list of steps that the SHAP kernel follows for every block of rows."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from treedump.engine.compiled import inlined, kernel
from treedump.schema import Flags, Floats, Ints, Outputs, Trees
from treedump.schema.arrays import offsets_of
from treedump.schema.node_values import left_shares, tree_scales

ShapSteps: TypeAlias = NDArray[Any]
ShapStep: TypeAlias = Any
_Nodes: TypeAlias = tuple[Ints, Ints, Floats, Floats, Flags]
"""The left child, the player, the left share, and for each value the mean and whether it varies."""
_Seats: TypeAlias = tuple[Ints, Ints, Floats]
"""For the current path: by depth, the step and the number of players above; by seat, the prior."""

# A step is a split, for one output. ShapSteps are in depth-first order, left side first. While the kernel is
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
        ("output", np.int32),
        ("n_points", np.int32),  # Of the Gauss-Legendre rule that is exact for the tree.
        ("n_closed", np.int32),  # How many splits above have no steps left after this one.
    ]
)


def make_plan(trees: Trees, outputs: Outputs, cover: Floats, player: Ints) -> ShapSteps:
    """`player` says, for each split, whose it is."""
    shares, scales = left_shares(trees, cover), tree_scales(trees, outputs)
    means, varies = trees.value.copy(), np.zeros(trees.value.shape, dtype=bool)
    _summarise(trees.left, shares, means, varies)
    steps = np.empty(np.count_nonzero(varies), dtype=STEP)
    n_seats = 2 * int(trees.depth.max()) + 2
    nodes = (trees.left, player, shares, means, varies)
    seats = (np.empty(n_seats, dtype=np.int64), np.empty(n_seats, dtype=np.int64), np.empty(n_seats))
    _list_steps(trees.roots, trees.output, scales, nodes, seats, np.zeros(player.max() + 1, np.int64), steps)
    return steps


def quadrature_rules(steps: ShapSteps) -> tuple[Ints, Floats, Floats]:
    """The points and weights of the rules that the steps need, and where the rule of each size starts."""
    is_needed = np.bincount(steps["n_points"], minlength=1) > 0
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
