"""Values that follow from the leaves. Libraries store inner values in too many ways to trust them."""

import numpy as np

from treedump.schema.arrays import Floats
from treedump.schema.outputs import Outputs
from treedump.schema.trees import Trees


def output_weights(trees: Trees, n_outputs: int) -> Floats:
    """For each raw output, the total weight of the trees that feed it."""
    by_first_output = np.bincount(trees.output, trees.weight, minlength=n_outputs - trees.width + 1)
    return np.convolve(by_first_output, np.ones(trees.width))


def tree_scales(trees: Trees, outputs: Outputs) -> Floats:
    """Shape (trees, width). In an additive model, raw = base + the sum of these times the leaves."""
    scales = np.repeat(trees.weight[:, None], trees.width, axis=1)
    if outputs.aggregation == "mean":
        totals = output_weights(trees, outputs.count)[trees.output[:, None] + np.arange(trees.width)]
        np.divide(scales, totals, out=scales, where=totals > 0)
    return scales


def left_shares(trees: Trees, cover: Floats) -> Floats:
    """At each split, the left child's share of the two children's cover; a half where both are empty."""
    left = trees.left[trees.splits]
    total = cover[left] + cover[left + 1]
    shares = np.full(trees.n_nodes, 0.5)
    shares[trees.splits[total > 0]] = cover[left[total > 0]] / total[total > 0]
    return shares


def node_means(trees: Trees, cover: Floats) -> Floats:
    """Shape (nodes, width): the cover-weighted mean of the leaves under each node, unscaled."""
    means, shares = trees.value.copy(), left_shares(trees, cover)
    for splits in reversed(trees.levels):
        left, share = trees.left[splits], shares[splits, None]
        means[splits] = share * means[left] + (1 - share) * means[left + 1]
    return means
