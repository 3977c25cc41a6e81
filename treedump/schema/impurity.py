"""scikit-learn's impurity importance, which a feature selector needs as well as a report."""

import numpy as np

from treedump.schema.arrays import Floats
from treedump.schema.proportions import ratio
from treedump.schema.trees import Trees


def impurity_shares(trees: Trees, rule: str) -> Floats:
    """Each node's share of the gain, with the trees combined by a `Training.impurity_rule`.

    Summed by feature, these are `feature_importances_`. The trees must have gains.
    """
    assert trees.gain is not None
    gains = trees.gain if trees.is_added is None else np.where(trees.is_added, 0, trees.gain)
    if rule == "per_root_cover" and trees.cover is not None:
        gains = ratio(gains, trees.cover[trees.roots][trees.tree])
    if rule in ("per_tree", "per_tree_weighted"):
        gains = ratio(gains, np.bincount(trees.tree, gains)[trees.tree])
    if rule == "per_tree_weighted":
        gains = gains * trees.weight[trees.tree]
    return ratio(gains, float(gains.sum()))
