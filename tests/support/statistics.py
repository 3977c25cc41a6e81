"""Made models that have node statistics, and the example files."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import treedump
from treedump.schema import rebuild_trees

EXAMPLES = Path(__file__).parent.parent.parent / "examples"


@cache
def example(name):
    return treedump.load(EXAMPLES / name)


def with_gains(model, gains, **training):
    """`gains` are those of the splits, tree by tree and breadth-first."""
    gain = np.zeros(model.trees.n_nodes)
    gain[model.trees.splits] = gains
    trees = rebuild_trees(model.trees, gain=gain)
    return replace(model, trees=trees, training=replace(model.training, **training))


def with_covers(model, leaf_covers=None, **training):
    """Covers that add up, from those of the leaves; by default, random ones."""
    trees = model.trees
    cover = np.zeros(trees.n_nodes)
    random = np.random.default_rng(0).integers(1, 50, len(trees.leaves))
    cover[trees.leaves] = random if leaf_covers is None else leaf_covers
    for split in trees.splits[::-1]:
        cover[split] = cover[trees.left[split]] + cover[trees.left[split] + 1]
    return replace(
        model, trees=rebuild_trees(trees, cover=cover), training=replace(model.training, **training)
    )


def path_to(trees, node):
    """The nodes from the root down to this one."""
    path = [node]
    while trees.parent[path[0]] >= 0:
        path.insert(0, trees.parent[path[0]])
    return path


def reaches(model, rows, node):
    """Which rows pass through a node when the model scores them."""
    leaves = model.predictor.leaves(model.read_rows(rows))[:, model.trees.tree[node]]
    return np.isin(leaves, [leaf for leaf in np.unique(leaves) if node in path_to(model.trees, leaf)])
