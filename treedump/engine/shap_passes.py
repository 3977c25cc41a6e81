"""The two passes over a tree that give path-dependent SHAP values. `shap_plan.py` defines the terms.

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

A block of `count` rows takes each step together. Each row has a *lane*, the last axis of the scratch arrays.
"""

from functools import cache, lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from treedump.engine.compiled import index, inlined
from treedump.engine.packing import Packed, goes_right, single_node, slot_of
from treedump.engine.shap_plan import ShapStep
from treedump.engine.simd import WIDTH, each, lane_vectors, load_lanes, store_lanes, zero_lanes
from treedump.schema import Floats, Ints
from treedump.schema.arrays import offsets_of

QuadratureRules: TypeAlias = tuple[Ints, Floats, Floats]
"""Where the rule of each size starts; and all the rules' points, and their weights."""

IN_PROBABILITY, IN_DERIVATIVE = 0, 1
"""The last axis of `ShapScratch.factors`."""
_TOTALS_IN_CACHE = 64


class ShapScratch(NamedTuple):
    """What a kernel keeps about the path from the root to the step at hand."""

    stack: Floats
    """By frame, point and lane: the node's reach on the way down, replaced by its mean on the way up."""
    follows: Floats
    """By frame and lane: 1 if the row takes the edge into the node and its player's earlier edges, else 0."""
    pulls: Floats
    """By depth and lane."""
    factors: Floats
    """By depth and point: what multiplies the pull in each of the two formulas above."""


@lru_cache(maxsize=64)
def quadrature_rules(is_size_needed: tuple[bool, ...]) -> QuadratureRules:
    """The Gauss-Legendre rules of the sizes that are needed, counted from 0."""
    is_needed = np.array(is_size_needed)
    rules = np.hstack([np.empty((2, 0)), *map(_rule, np.flatnonzero(is_needed).tolist())])
    return offsets_of(is_needed * np.arange(len(is_needed))), rules[0], rules[1]


@cache
def _rule(n_points: int) -> Floats:
    """Points and weights on [0, 1], which integrate a polynomial of degree `2 * n_points - 1` exactly."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return np.array([(points + 1) / 2, weights / 2])


@inlined
def enter(
    packed: Packed, step: ShapStep, rules: QuadratureRules, keys: Ints, scratch: ShapScratch, count: int
) -> None:
    """Begin a step: find its factors, and put 1 in `pulls` for the rows that go left and 0 for the rest."""
    (starts, points, weights), (stack, _, pulls, factors) = rules, scratch
    depth, prior, rule = step["frame"] >> 1, step["prior"], starts[step["n_points"]]
    for point in range(step["n_points"]):
        t = points[index(rule + point)]
        inverse = 1 / (t + (1 - t) * prior)
        factors[depth, point, IN_PROBABILITY] = t * inverse
        factors[depth, point, IN_DERIVATIVE] = weights[index(rule + point)] * prior * inverse * inverse
        if depth == 0:
            for lanes in lane_vectors(count):
                store_lanes(stack, (0, point, lanes), 1.0)
    slot, split = slot_of(packed, step["node"]) * index(pulls.shape[1]), single_node(packed, step["node"])
    for lane in each(index(count + -count % WIDTH)):
        pulls[depth, lane] = np.int32(~goes_right(split, 0, keys[slot + lane]))


@inlined
def descend(step: ShapStep, scratch: ShapScratch, count: int) -> None:
    """Share a split's reach between its children. A child that is a leaf gets its mean at once."""
    stack, follows, pulls, factors = scratch
    frame, prior_frame, share, n_points = step["frame"], step["prior_frame"], step["share"], step["n_points"]
    left_value, right_value = step["left_value"], step["right_value"]
    left_leaf, right_leaf = zero_lanes() + left_value, zero_lanes() + right_value
    depth, left, right = frame >> 1, (frame | 1) + 1, (frame | 1) + 2
    for lanes in lane_vectors(count):
        followed = load_lanes(follows, (prior_frame, lanes))
        went_left = followed * load_lanes(pulls, (depth, lanes))
        pull = went_left - followed * share
        store_lanes(follows, (left, lanes), went_left)
        store_lanes(follows, (right, lanes), followed - went_left)
        store_lanes(pulls, (depth, lanes), pull)
        for point in range(n_points):
            reach = load_lanes(stack, (frame, point, lanes))
            left_reach = reach * (share + pull * factors[depth, point, IN_PROBABILITY])
            right_reach = reach - left_reach
            store_lanes(stack, (left, point, lanes), left_reach if np.isnan(left_value) else left_leaf)
            store_lanes(stack, (right, point, lanes), right_reach if np.isnan(right_value) else right_leaf)


@inlined
def ascend(step: ShapStep, scratch: ShapScratch, sums: Floats, total: int, count: int) -> None:
    """Add the part of a split, whose children's means are known, to its total. Then find its own mean."""
    stack, _, pulls, factors = scratch
    frame, share, n_points = step["frame"], step["share"], step["n_points"]
    depth, left, right = frame >> 1, (frame | 1) + 1, (frame | 1) + 2
    for lanes in lane_vectors(count):
        pull, integral = load_lanes(pulls, (depth, lanes)), zero_lanes()
        for point in range(n_points):
            reach = load_lanes(stack, (frame, point, lanes))
            right_mean = load_lanes(stack, (right, point, lanes))
            gap = load_lanes(stack, (left, point, lanes)) - right_mean
            integral = integral + reach * gap * factors[depth, point, IN_DERIVATIVE]
            goes_left = share + pull * factors[depth, point, IN_PROBABILITY]
            store_lanes(stack, (frame, point, lanes), right_mean + gap * goes_left)
        store_lanes(sums, (total, lanes), load_lanes(sums, (total, lanes)) + pull * integral)


@inlined
def between_leaves(step: ShapStep, scratch: ShapScratch, sums: Floats, total: int, count: int) -> None:
    """`descend` and `ascend` at once, for a split between two leaves. Half of all splits are such."""
    stack, follows, pulls, factors = scratch
    frame, prior_frame, share, n_points = step["frame"], step["prior_frame"], step["share"], step["n_points"]
    depth, gap = frame >> 1, step["left_value"] - step["right_value"]
    mean = step["right_value"] + share * gap
    for lanes in lane_vectors(count):
        pull = load_lanes(follows, (prior_frame, lanes)) * (load_lanes(pulls, (depth, lanes)) - share)
        shift, integral = pull * gap, zero_lanes()
        for point in range(n_points):
            reach = load_lanes(stack, (frame, point, lanes))
            integral = integral + reach * factors[depth, point, IN_DERIVATIVE]
            store_lanes(stack, (frame, point, lanes), mean + shift * factors[depth, point, IN_PROBABILITY])
        store_lanes(sums, (total, lanes), load_lanes(sums, (total, lanes)) + shift * integral)


@inlined
def clear(sums: Floats, count: int) -> None:
    """Set the sums, which are by total and lane, to 0."""
    for total in range(len(sums)):
        for lanes in lane_vectors(count):
            store_lanes(sums, (total, lanes), 0.0)


@inlined
def copy_out(sums: Floats, count: int, values: Floats, start: int, columns: Ints) -> None:
    """Copy `sums[total, lane]` to `values[start + lane, columns[total]]`, a few totals at a time."""
    for first in range(0, len(columns), _TOTALS_IN_CACHE):
        for lane in range(index(count)):
            for total in each(index(first), index(min(first + _TOTALS_IN_CACHE, len(columns)))):
                values[index(start) + lane, index(columns[total])] = sums[total, lane]
