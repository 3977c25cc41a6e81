"""How far each split moves the prediction, from leaf values and covers alone."""

import numpy as np

from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.schema import Floats
from treedump.schema.node_values import node_means, tree_scales
from treedump.schema.proportions import ratio


@np.errstate(over="ignore", invalid="ignore")
def value_gains(model: Model, cover: Floats) -> Floats:
    """Per node: the squared error that its split removes, if each side predicts the mean of its leaves."""
    trees = model.trees
    means, left = node_means(trees, cover), trees.left[trees.splits]
    scales = tree_scales(trees, model.outputs)[trees.tree[left]]
    gains = np.zeros(trees.n_nodes)
    gains[trees.splits] = _pair_gain(scales * (means[left] - means[left + 1]), cover[left], cover[left + 1])
    return _finite(model, gains)


@np.errstate(over="ignore", invalid="ignore")
def level_gains(model: Model, cover: Floats) -> Floats:
    """`value_gains` for CatBoost's symmetric trees, whose levels could stand in any order.

    A level gains from every pair of leaves that differ only at that level. Its splits share that gain
    equally.
    """
    trees = model.trees
    scales, depths = tree_scales(trees, model.outputs), trees.depth[trees.offsets[1:] - 1]
    gains = np.zeros(trees.n_nodes)
    for depth in np.unique(depths).tolist():
        chosen = np.flatnonzero(depths == depth)
        roots = trees.roots[chosen, None]
        leaves = roots + 2**depth - 1 + np.arange(2**depth)
        for level in range(depth):
            sides = leaves.reshape(len(chosen), 2**level, 2, -1)
            left, right = sides[:, :, 0], sides[:, :, 1]
            steps = scales[chosen, None, None] * (trees.value[left] - trees.value[right])
            total = _pair_gain(steps, cover[left], cover[right]).sum(axis=(1, 2))
            gains[roots + 2**level - 1 + np.arange(2**level)] = total[:, None] / 2**level
    return _finite(model, gains)


def _finite(model: Model, gains: Floats) -> Floats:
    if not np.isfinite(gains.sum()):
        raise UnsupportedError(
            f"{model.provenance.source}: its leaf values are so large that their squares overflow."
        )
    return gains


def _pair_gain(step: Floats, left: Floats, right: Floats) -> Floats:
    """The squared error that is removed by telling apart two values, `step` apart, with these two covers.

    That is c1 (v1 - a)^2 + c2 (v2 - a)^2 about their weighted mean a, summed over the outputs.
    """
    return np.asarray(np.square(step).sum(axis=-1) * ratio(left * right, left + right))
