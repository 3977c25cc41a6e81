"""Values that follow from the leaves. Libraries store inner values in too many ways to trust them."""

import numpy as np

from treedump.schema.arrays import Floats
from treedump.schema.outputs import Outputs
from treedump.schema.trees import Trees

_FAR = 1e30
"""Stands for infinity, but can be multiplied by 0."""


def output_weights(trees: Trees, n_outputs: int) -> Floats:
    """For each raw output, the total weight of the trees that feed it."""
    by_first_output = np.bincount(trees.output, trees.weight, minlength=n_outputs - trees.width + 1)
    return np.convolve(by_first_output, np.ones(trees.width))


def divisors(trees: Trees, outputs: Outputs) -> Floats:
    """What each raw output's weighted sum of leaves is divided by: 1, except in a mean."""
    if outputs.aggregation != "mean":
        return np.ones(outputs.count)
    totals = output_weights(trees, outputs.count)
    return np.where(totals > 0, totals, 1)


def tree_scales(trees: Trees, outputs: Outputs) -> Floats:
    """Shape (trees, width). In an additive model, raw = base + the sum of these times the leaves.

    A median chooses among the leaves by their weights, and so scales none of them.
    """
    weight = np.ones(len(trees)) if outputs.aggregation == "median" else trees.weight
    return np.asarray(weight[:, None] / divisors(trees, outputs)[trees.fed_outputs])


def left_shares(trees: Trees, cover: Floats) -> Floats:
    """At each split, the left child's share of the two children's cover; a half where both are empty."""
    left = cover.take(trees.left)
    total = left + cover.take(trees.left + 1)
    shares = np.full(trees.n_nodes, 0.5)
    np.divide(left, total, out=shares, where=(total > 0) & (trees.left >= 0))
    return shares


def node_means(trees: Trees, cover: Floats) -> Floats:
    """Shape (nodes, width): the cover-weighted mean of the leaves under each node, unscaled."""
    means, shares = trees.value.copy(), left_shares(trees, cover)
    for splits in reversed(trees.levels):
        left, share = trees.left[splits], shares[splits, None]
        means[splits] = share * means[left] + (1 - share) * means[left + 1]
    return means


def expected_raw(trees: Trees, outputs: Outputs, cover: Floats) -> Floats:
    """The cover-weighted mean of each raw output of an additive model."""
    return _added_up(trees, outputs, node_means(trees, cover)[trees.roots] * tree_scales(trees, outputs))


def raw_bounds(trees: Trees, outputs: Outputs) -> tuple[Floats, Floats]:
    """The ends of an additive model's raw outputs, from each tree's lowest and highest leaf."""
    added, is_split = trees.value * tree_scales(trees, outputs)[trees.tree], (trees.left >= 0)[:, None]

    def end(extreme: np.ufunc, far: float) -> Floats:
        values = np.where(is_split, np.copysign(np.inf, -far), added)
        if trees.linear is not None and trees.linear_model is not None:
            # A linear leaf may give anything, but only to its own output.
            leaves, position = np.flatnonzero(trees.linear_model >= 0), trees.linear.position
            values[leaves, 0 if position is None else position[trees.linear_model[leaves]]] = far
        return _added_up(trees, outputs, extreme.reduceat(values, trees.roots))

    return end(np.minimum, -_FAR), end(np.maximum, _FAR)


def _added_up(trees: Trees, outputs: Outputs, terms: Floats) -> Floats:
    """The raw outputs, from what each tree adds. That has the shape (trees, width)."""
    return outputs.base + np.bincount(trees.fed_outputs.ravel(), terms.ravel(), outputs.count)
