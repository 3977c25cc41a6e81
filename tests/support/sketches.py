"""Models written by hand. A tree is a leaf's value (a list for a vector leaf) or a `Split`."""

from typing import Any, NamedTuple

import numpy as np

from tests.support.made import outputs_of
from treedump.model import Model
from treedump.schema import CategorySets, Features, Provenance, build_trees


class Split(NamedTuple):
    feature: int
    test: float | frozenset
    """A threshold, or the set that goes left."""
    left: Any
    right: Any
    missing_left: bool = False


def map_leaves(tree, change):
    if not isinstance(tree, Split):
        return change(tree)
    return tree._replace(left=map_leaves(tree.left, change), right=map_leaves(tree.right, change))


def map_splits(tree, change):
    if not isinstance(tree, Split):
        return tree
    return change(tree._replace(left=map_splits(tree.left, change), right=map_splits(tree.right, change)))


def sketch(trees, features=None, precision="float64", *, base=(0.0,), output=None, weight=None, **outputs):
    """A model of these trees. By default its features are x, y and z; further keywords go to `Outputs`."""
    nodes, left, sizes = [], [], []
    for tree in trees:
        queue = [tree]
        for node in queue:
            left.append(len(queue) if isinstance(node, Split) else -1)
            queue += [node.left, node.right] if isinstance(node, Split) else []
        nodes += queue
        sizes.append(len(queue))
    blank = 0 * np.array(nodes[-1], dtype=float)
    splits = [node if isinstance(node, Split) else Split(0, 0.0, None, None) for node in nodes]
    has_set = np.array([isinstance(split.test, frozenset) for split in splits])
    built = build_trees(
        precision=precision,
        sizes=sizes,
        left=left,
        right=np.add(left, 1),
        feature=[split.feature for split in splits],
        threshold=[0.0 if is_set else split.test for split, is_set in zip(splits, has_set, strict=True)],
        missing_left=[split.missing_left for split in splits],
        value=[blank if isinstance(node, Split) else node for node in nodes],
        category_set=np.where(has_set, has_set.cumsum() - 1, -1),
        sets=CategorySets.of(split.test for split in splits if isinstance(split.test, frozenset)),
        output=output,
        weight=weight,
    )
    return Model(
        trees=built,
        features=features or Features(count=3, names=("x", "y", "z")),
        outputs=outputs_of(base, **outputs),
        provenance=Provenance(library="sketch", format="sketch"),
    )
