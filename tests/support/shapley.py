"""Shapley values and interactions by their definitions, from the worth of every coalition."""

from itertools import combinations, product
from math import factorial

import numpy as np
import pandas as pd

from tests.support.made import model_of
from tests.support.statistics import with_covers
from treedump.schema import Features, build_trees


def by_definition(worth_of, n):
    """Values (n, outputs), XGBoost's matrix (n, n, outputs), and the worth of the empty coalition."""
    worth = {present: np.atleast_1d(worth_of(present)) for present in product([0, 1], repeat=n)}

    def joined(present, *players):
        return worth[tuple(1 if player in players else flag for player, flag in enumerate(present))]

    base = worth[(0,) * n]
    values, matrix = np.zeros((n, len(base))), np.zeros((n, n, len(base)))
    for present in worth:
        size, absent = sum(present), [player for player in range(n) if not present[player]]
        for one in absent:
            weight = factorial(size) * factorial(n - 1 - size) / factorial(n)
            values[one] += weight * (joined(present, one) - worth[present])
        for one, other in combinations(absent, 2):
            gap = joined(present, one, other) - joined(present, one) - joined(present, other) + worth[present]
            half = gap * factorial(size) * factorial(n - 2 - size) / factorial(n - 1) / 2
            matrix[one, other] = matrix[other, one] = matrix[one, other] + half
    matrix[range(n), range(n)] = values - matrix.sum(axis=1)
    return values, matrix, base


def against_background(predict, row, background):
    """`by_definition`, where absent features take the values of each background row. `row` is 2-D too."""

    def worth_of(present):
        if isinstance(background, pd.DataFrame):
            mixed = background.copy()
            for name in background.columns[np.array(present, dtype=bool)]:
                mixed[name] = row[name].iloc[[0] * len(background)].set_axis(background.index)
        else:
            mixed = np.where(present, row, background)
        return predict(mixed).mean(axis=0)

    return by_definition(worth_of, background.shape[1])


def chain(depth, n_features, seed=0):
    """One tree in which every split has a leaf on its left."""
    random, count = np.random.default_rng(seed), 2 * depth + 1
    left = np.where(np.arange(count) % 2 == 0, np.arange(count) + 1, -1)
    left[-1] = -1
    trees = build_trees(
        precision="float32",
        sizes=[count],
        left=left,
        right=left + 1,
        feature=np.arange(count) // 2 % n_features,
        threshold=random.normal(-2, 0.3, count),
        missing_left=np.zeros(count),
        value=random.normal(size=count),
    )
    return with_covers(model_of(trees, Features(count=n_features)), 0.8 ** np.arange(depth + 1))
