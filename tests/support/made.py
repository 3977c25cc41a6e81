"""Small models made by hand, or at random from a seed."""

import numpy as np

from treedump import Model
from treedump.schema import CategorySets, Features, Outputs, Provenance, build_trees, link_steps

AWKWARD = [-np.inf, -3e38, -1.5, -1e-45, -0.0, 0.0, 1e-45, 0.1, 1.0, 2.0, 3.0, 3e38, np.inf]


def outputs_of(base, link="identity", link_scale=1.0, score_scale=1.0, **more):
    return Outputs(base=np.array(base, dtype=float), steps=link_steps(link, link_scale, score_scale), **more)


def model_of(trees, features, outputs=None):
    outputs = outputs or Outputs(base=np.zeros(int(trees.output.max()) + trees.width))
    return Model(
        trees=trees, features=features, outputs=outputs, provenance=Provenance(library="test", format="made")
    )


def stumps(features, thresholds, precision="float64", sets=(), outputs=None):
    """A stump on each feature, whose right leaf is 2 ** feature. A threshold of None takes the next set."""
    count = len(thresholds)
    is_set = np.array([threshold is None for threshold in thresholds])
    trees = build_trees(
        precision=precision,
        sizes=[3] * count,
        left=[1, -1, -1] * count,
        right=[2, -1, -1] * count,
        feature=np.repeat(np.arange(count), 3),
        threshold=np.repeat(np.array(thresholds, dtype=float), 3),
        category_set=np.repeat(np.where(is_set, is_set.cumsum() - 1, -1), 3),
        sets=CategorySets.of(sets),
        missing_left=[True] * 3 * count,
        value=np.kron(2.0 ** np.arange(count), [0, 0, 1]),
    )
    return model_of(trees, features, outputs)


def random_trees(seed, precision="float32", n_features=4, n_trees=5, most_splits=80, width=1, n_outputs=1):
    """Trees of any shape, with awkward thresholds, category sets and covers that mean nothing."""
    random = np.random.default_rng(seed)
    lefts = []
    for _ in range(n_trees):
        left, leaves = [-1], [0]
        for _ in range(random.integers(most_splits + 1)):
            left[leaves.pop(random.choice([-1, random.integers(len(leaves))]))] = len(left)
            leaves += [len(left), len(left) + 1]
            left += [-1, -1]
        lefts.append(left)
    left = np.concatenate(lefts)
    count = len(left)
    sets = CategorySets.of(random.choice([-1.5, 0, 1, 2, 3, 70], size) for size in range(6))
    return build_trees(
        precision=precision,
        sizes=[len(one) for one in lefts],
        left=np.where(left < 0, -1, left + 1),
        right=left,
        feature=random.integers(n_features, size=count),
        threshold=random.choice(AWKWARD, count),
        category_set=np.where(
            random.random(count) < random.choice([0, 0.3]), random.integers(6, size=count), -1
        ),
        sets=sets,
        missing_left=random.random(count) < 0.5,
        value=random.normal(size=(count, width)),
        cover=random.random(count) ** 4 if seed % 2 else None,
        weight=random.random(n_trees) + 0.1,
        output=random.integers(n_outputs - width + 1, size=n_trees),
    )


def named(*names, **more):
    return Features(count=len(names), names=names, **more)
