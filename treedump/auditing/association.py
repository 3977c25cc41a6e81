"""How closely columns of any kind go together, beyond what chance alone would give."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treedump.schema import Flags, Floats, Ints

FEWEST_ROWS = 200
"""Below this, which makes 40 groups of five rows, the share that a feature explains is not measured."""
_MOST_LABELS = 30
"""Rarer labels share a group, since tiny groups fit anything."""
_ROWS_IN_A_GROUP, _MOST_GROUPS = 5, 200
_TENTHS = 10


def _groups(values: Floats, is_discrete: bool, n_bins: int) -> Ints:
    """Each row's group, numbered from 0 without gaps: by quantile, or by label. Blanks are a group too."""
    is_number = ~np.isnan(values)
    _, position, counts = np.unique(values[is_number], return_inverse=True, return_counts=True)
    if is_discrete or len(counts) <= n_bins:
        rank_by_count = np.argsort(np.argsort(-counts, kind="stable"))
        bins = rank_by_count.clip(max=max(n_bins, _MOST_LABELS))
    else:
        middle_ranks = counts.cumsum() - (counts - 1) / 2
        bins = (middle_ranks / len(position) * n_bins).clip(max=n_bins - 1).astype(np.intp)
    groups = np.zeros(len(values), np.intp)
    groups[is_number] = 1 + bins[position]
    return np.asarray(((np.bincount(groups) > 0).cumsum() - 1)[groups])


def explained_by(values: Floats, is_discrete: bool, target: Floats) -> float:
    """The adjusted R² of `target` (rows, columns), predicted by its mean in each group of `values` (rows)."""
    groups = _groups(values, is_discrete, min(len(values) // _ROWS_IN_A_GROUP, _MOST_GROUPS))
    sizes = np.bincount(groups)
    means = np.column_stack([np.bincount(groups, column) / sizes for column in target.T])
    unexplained = np.square(target - means[groups]).sum() / (len(target) - len(sizes))
    variance = target.var(axis=0, ddof=1).sum()
    return max(float(1 - unexplained / variance), 0.0) if variance else np.nan


def associations(values: NDArray[np.object_], others: Floats, is_discrete: Flags) -> Floats:
    """For each column of `others`: the highest correlation between any function of it and one of `values`.

    That is the maximal correlation: the second singular value of the two columns' table of counts, scaled by
    its margins. What chance would give in a table of that size is taken off. `values` may hold text.
    """
    numbers = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(np.float64)
    has_text = bool((np.isnan(numbers) & pd.notna(values)).any())
    own = _groups(pd.factorize(values)[0].astype(np.float64) if has_text else numbers, has_text, _TENTHS)
    found = np.zeros(others.shape[1])
    for place, column in enumerate(others.T):
        theirs = _groups(column, bool(is_discrete[place]), _TENTHS)
        shape = own.max() + 1, theirs.max() + 1
        if min(shape) > 1:
            table = np.bincount(own * shape[1] + theirs, minlength=shape[0] * shape[1]).reshape(shape)
            scaled = table / np.sqrt(np.outer(table.sum(axis=1), table.sum(axis=0)))
            correlation = np.linalg.svd(scaled, compute_uv=False)[1]
            # The largest singular value of an m by n table of noise is seldom above √m + √n + 1.
            by_chance = (np.sqrt(shape).sum() + 1) ** 2 / len(values)
            found[place] = np.sqrt(max(correlation**2 - by_chance, 0) / max(1 - by_chance, 1e-9))
    return found
