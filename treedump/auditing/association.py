"""How closely columns of any kind go together, less what chance alone would give."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treedump.schema import Floats, Ints

FEWEST_ROWS = 200
"""For a share that is explained: 40 groups of five rows."""
_MOST_LABELS = 30
"""Rarer ones share a group, since tiny groups fit anything."""


def _groups(values: NDArray[Any], is_discrete: bool, n_bins: int) -> Ints:
    """Number the rows' groups from 0: by quantile, or by the commonest labels. Blanks are a group too."""
    numbers = pd.to_numeric(pd.Series(values), errors="coerce")
    is_number = numbers.notna().to_numpy()
    _, position, counts = np.unique(numbers.to_numpy()[is_number], return_inverse=True, return_counts=True)
    if is_discrete or is_number.sum() < pd.notna(values).sum() or len(counts) <= n_bins:
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        groups = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))[codes].clip(
            max=max(n_bins, _MOST_LABELS)
        )
    else:
        middle_ranks, groups = counts.cumsum() - (counts - 1) / 2, np.zeros(len(values), np.intp)
        bins = (middle_ranks / len(position) * n_bins).clip(max=n_bins - 1).astype(np.intp)
        groups[is_number] = 1 + bins[position]
    return np.asarray(((np.bincount(groups) > 0).cumsum() - 1)[groups])


def explained_by(values: Floats, is_discrete: bool, target: Floats) -> float:
    """The adjusted R² of the target's columns, predicted by their means in each group of `values`."""
    groups = _groups(values, is_discrete, min(len(values) // 5, 200))
    sizes = np.bincount(groups)
    means = np.column_stack([np.bincount(groups, column) / sizes for column in target.T])
    unexplained = np.square(target - means[groups]).sum() / (len(target) - len(sizes))
    variance = target.var(axis=0, ddof=1).sum()
    return max(float(1 - unexplained / variance), 0.0) if variance else np.nan


def associations(values: NDArray[Any], others: Floats, is_discrete: NDArray[np.bool_]) -> Floats:
    """For each column of `others`: the highest correlation between any function of it and one of `values`."""
    own, found = _groups(values, False, 10), np.zeros(others.shape[1])
    for place, column in enumerate(others.T):
        theirs = _groups(column, bool(is_discrete[place]), 10)
        table = np.zeros((own.max() + 1, theirs.max() + 1))
        np.add.at(table, (own, theirs), 1)
        if min(table.shape) > 1:
            second = np.linalg.svd(
                table / np.sqrt(np.outer(table.sum(axis=1), table.sum(axis=0))), compute_uv=False
            )[1]
            by_chance = (np.sqrt(table.shape).sum() + 1) ** 2 / len(values)
            found[place] = np.sqrt(max(second**2 - by_chance, 0) / max(1 - by_chance, 1e-9))
    return found
