"""The largest difference between two models' scores, over all the inputs that both accept."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from treedump.comparison.gaps import rounding_noise, side_by_side
from treedump.comparison.shared_grid import SharedGrid
from treedump.schema import Floats, Ints
from treedump.solver.bounds import Extreme
from treedump.solver.cell_trees import CellTrees, cell_trees
from treedump.solver.extremes import maximum, tolerance_for
from treedump.solver.scores import Score, change_goal, raw_range, score_of
from treedump.solver.search import Budget, Goal
from treedump.solver.summing import sum_of_two
from treedump.solver.sums import TreeSum
from treedump.space.grid import Grid


class LargestGap(NamedTuple):
    """The largest difference with the row that gives it, and the two models' scores for that row."""

    extreme: Extreme
    scores: tuple[list[float], list[float]]


def largest_gap(shared: SharedGrid, budget: Budget, *, is_same: bool) -> LargestGap:
    """Search for it within `budget`. `is_same` says that the models are proved equal, to rounding."""
    grid, trees = shared.grid, cell_trees(shared.grid)
    counts = [len(model.outputs.score_names) for model in grid.models]
    is_one_score = counts[0] != counts[1] or all(model.outputs.implies_first_class for model in grid.models)
    columns = [-1] if is_one_score else range(counts[0])
    pairs = [(score_of(grid.models[0], column), score_of(grid.models[1], column)) for column in columns]
    pairs += [(-first, -second) for first, second in pairs]

    def gaps(cells: Ints) -> Floats:
        first, second = side_by_side(*shared.scores(cells))
        with np.errstate(invalid="ignore"):
            return np.asarray(abs(first - second).max(axis=1))

    ends = [raw_range(model) for model in grid.models]
    bound = max((-first).highest(*ends[0]) + second.highest(*ends[1]) for first, second in pairs)
    if is_same:
        sizes = [
            np.abs(model.outputs.bounds(*own)).max(axis=0)
            for model, own in zip(grid.models, ends, strict=True)
        ]
        bound = min(bound, float(np.max(sum(map(rounding_noise, grid.models, sizes)))))
    best = maximum(
        grid, trees, _goals(grid, trees, pairs), gaps, tolerance_for(pairs[0][0]), budget, bound=bound
    )
    in_a, in_b = (scores[0].tolist() for scores in shared.scores(best.row[None]))
    return LargestGap(Extreme.of(best.found, best.bound, shared.examples(best.row[None])), (in_a, in_b))


def _goals(grid: Grid, trees: CellTrees, pairs: list[tuple[Score, Score]]) -> Iterator[Goal]:
    return (
        change_goal(grid, trees, first, second, partial(_subtract, grid, trees)) for first, second in pairs
    )


def _subtract(grid: Grid, trees: CellTrees, before: Floats, after: Floats, constant: float) -> TreeSum:
    return sum_of_two(grid, trees, np.append(-before, after), constant)
