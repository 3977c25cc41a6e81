"""Look for rows on which two models really score differently."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from treedump.comparison.space import Space
from treedump.comparison.walk import ROUNDING
from treedump.model import Model
from treedump.schema import Floats, Ints
from treedump.schema.arrays import offsets_of
from treedump.schema.node_values import tree_scales

Gaps: TypeAlias = Callable[[Floats, Floats], Floats]
"""From the two models' scores, how far apart each row is; 0 where it shows no difference."""

_MOST_ROWS = 4096
_MOST_CELLS = 2**22
_ROWS_SHOWN = 3
_SHARE_MISSING = 0.2


def search(space: Space, witnesses: Ints | None, gaps: Gaps) -> Ints:
    """The cells of the few rows that show a difference best, or of none."""
    cells = _candidates(space, witnesses)
    found = gaps(*space.scores(cells))
    # A row without missing, extreme or long values convinces more, even with a smaller gap.
    starts = offsets_of(space.n_cells)
    is_odd = np.ones(starts[-1], dtype=np.bool_)
    for start, axis in zip(starts, space.axes.values(), strict=False):
        is_odd[start + axis.plain] = False
    n_odd = is_odd[starts[:-1] + cells].sum(axis=1)
    merit = found / (1 + 4 * n_odd)
    best = cells[np.argsort(-merit, kind="stable")[: min(np.count_nonzero(found), 4 * _ROWS_SHOWN)]]
    return best[np.sort(np.unique(best, axis=0, return_index=True)[1])[:_ROWS_SHOWN]]


def side_by_side(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Scores that correspond column by column. A lone score stands for the second of two classes."""
    return (first, second) if first.shape == second.shape else (first[:, -1:], second[:, -1:])


def score_gaps(first: Floats, second: Floats, rounded: tuple[Model, ...] = ()) -> Floats:
    """The largest difference in each row that rounding the leaves of these models could not explain."""
    first, second = side_by_side(first, second)
    noise = sum(map(_rounding_noise, rounded, (first, second)))
    with np.errstate(invalid="ignore"):
        gaps = np.where(np.isnan(first) != np.isnan(second), np.inf, abs(first - second))
        return np.asarray(np.where(gaps > noise, gaps, 0).max(axis=1))


def _rounding_noise(model: Model, scores: Floats) -> Floats | float:
    trees, outputs = model.trees, model.outputs
    largest = np.maximum.reduceat(abs(trees.value[trees.leaves]), np.searchsorted(trees.leaves, trees.roots))
    feeds = trees.output[:, None] + np.arange(trees.width)
    if outputs.is_additive:
        size = np.bincount(feeds.ravel(), (largest * abs(tree_scales(trees, outputs))).ravel()).max()
    else:
        size = largest.max()
    noise = float(ROUNDING * (size + abs(outputs.base).max()) * abs(outputs.link_scale * outputs.score_scale))
    # The steepest link is the exponential, whose slope is its score.
    return noise if outputs.link == "identity" else (noise + ROUNDING) * np.fmax(1, abs(scores))


def _candidates(space: Space, witnesses: Ints | None) -> Ints:
    """Random rows, half of them moved into the places where trees disagree.

    Each place is tried with several backgrounds, since a link or a median can hide a change in some.
    """
    random, n_features = np.random.default_rng(0), len(space.n_cells)
    n_rows = int(np.clip(_MOST_CELLS // max(n_features, 1), 64, _MOST_ROWS)) // 2
    backgrounds = np.empty((n_rows, n_features), dtype=np.int64)
    for column, axis in zip(backgrounds.T, space.axes.values(), strict=True):
        column[:] = axis.plain[random.integers(len(axis.plain), size=n_rows)]
        # Every other row may miss a value: the last cell is that one, wherever both models accept it.
        column[1::2][random.random(n_rows // 2) < _SHARE_MISSING] = len(axis.values) - 1
    if witnesses is None or not len(witnesses):
        return backgrounds
    turns = np.arange(max(n_rows, len(witnesses)))
    places = witnesses[turns % len(witnesses)]
    return np.concatenate([backgrounds, np.where(places < 0, backgrounds[turns % len(backgrounds)], places)])
