"""Look for rows on which two models really score differently."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from treedump.comparison.shared_grid import SharedGrid
from treedump.model import Model
from treedump.schema import Floats, Ints
from treedump.schema.node_values import tree_scales
from treedump.solver.constancy import ROUNDING
from treedump.solver.random_search import sample_rows
from treedump.space.axes import PLAIN

Gaps: TypeAlias = Callable[[Floats, Floats], Floats]
"""From the two models' scores, how far apart each row is; 0 where it shows no difference."""

_ROWS_SHOWN = 3
_ODD_VALUE_PENALTY = 4
"""A row with one missing, extreme or long value needs five times the gap of a plain row to be chosen."""


def telling_rows(shared: SharedGrid, witnesses: Ints | None, gaps: Gaps) -> Ints:
    """Up to three rows of cells that show a difference best; none if no row that was tried shows one.

    Random rows are tried, and rows at the `witnesses`: the places where the proof saw the trees disagree.
    """
    grid, cells = shared.grid, sample_rows(shared.grid, witnesses)
    cells[:, len(shared.names) :] = 0  # Derived features are computed, so their cells make no other row.
    found = gaps(*shared.scores(cells))
    n_odd = (grid.oddness[grid.first_cell + cells] != PLAIN)[:, : len(shared.names)].sum(axis=1)
    merit = found / (1 + _ODD_VALUE_PENALTY * n_odd)
    best = cells[np.argsort(-merit, kind="stable")[: min(np.count_nonzero(found), 4 * _ROWS_SHOWN)]]
    return best[np.sort(np.unique(best, axis=0, return_index=True)[1])[:_ROWS_SHOWN]]


def side_by_side(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """The two models' scores, column for column. A lone score stands for the second of two classes."""
    return (first, second) if first.shape == second.shape else (first[:, -1:], second[:, -1:])


def score_gaps(first: Floats, second: Floats, rounded: tuple[Model, ...] = ()) -> Floats:
    """Each row's largest difference, or 0 if rounding the leaves of the `rounded` models explains it."""
    first, second = side_by_side(first, second)
    noise = sum(map(rounding_noise, rounded, (first, second)))
    with np.errstate(invalid="ignore"):
        gaps = np.where(np.isnan(first) != np.isnan(second), np.inf, abs(first - second))
        return np.asarray(np.where(gaps > noise, gaps, 0).max(axis=1))


def rounding_noise(model: Model, scores: Floats) -> Floats | float:
    """How far rounding its leaves to float32 could move these scores."""
    trees, outputs = model.trees, model.outputs
    largest = np.maximum.reduceat(abs(trees.value[trees.leaves]), np.searchsorted(trees.leaves, trees.roots))
    if outputs.is_additive:
        size = np.bincount(
            trees.fed_outputs.ravel(), (largest * abs(tree_scales(trees, outputs))).ravel()
        ).max()
    else:
        size = largest.max()
    link = outputs.plain_link
    noise = float(
        ROUNDING * (size + abs(outputs.base).max()) * abs(link.scale * link.score_scale if link else 1)
    )
    # The steepest link is the exponential, whose slope is its score.
    return noise if outputs.has_link("identity") else (noise + ROUNDING) * np.fmax(1, abs(scores))
