"""Score rows again with some of their columns shuffled: quickly for sums of leaves, plainly for the rest."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd

from treedump.engine.rows import Rows
from treedump.engine.shuffle import MOST_REPEATS, ShuffledTrees, most_groups, shuffled_sums
from treedump.model import Model
from treedump.schema import Floats, Ints, Trees
from treedump.schema.node_values import divisors

Shuffle: TypeAlias = tuple[int, int, Callable[[], Any]]
"""A group's position, a repeat's position, and the way to the scores with that group shuffled."""

_CHANGES_AT_ONCE = 2**24
_COARSEST_GRID = 2.0**-16
"""Of a typical leaf."""


class ShuffleScorer(Protocol):
    baseline: Any
    """The model's scores for the rows as they are."""
    unshuffled: Any
    """The same, with the last digits as the shuffles round them. Drops are measured from these."""

    def shuffles(self, groups: Sequence[Ints], donors: Ints) -> Iterator[list[Shuffle]]:
        """In repeat j, row i takes the group's values from row `donors[j, i]`. A list may run in parallel."""


class PlainScorer:
    """For any function of a DataFrame, an array or a sparse matrix. `columns` has each column's feature."""

    def __init__(self, score: Callable[[Any], Any], table: Any, columns: Ints) -> None:
        self._score, self._table, self._columns = score, table, columns
        self.baseline = self.unshuffled = score(table.copy())

    def shuffles(self, groups: Sequence[Ints], donors: Ints) -> Iterator[list[Shuffle]]:
        for position, group in enumerate(groups):
            for repeat, order in enumerate(donors):
                yield [(position, repeat, partial(self._shuffled, self._columns.searchsorted(group), order))]

    def _shuffled(self, positions: Ints, order: Ints) -> Any:
        table = self._table.copy()
        if isinstance(table, pd.DataFrame):
            for position in positions.tolist():
                table.isetitem(position, table.iloc[order, position].array)
        elif hasattr(table, "tocoo"):
            entries = table.tocoo()
            is_moved = np.isin(entries.col, positions)
            entries.row[is_moved] = np.argsort(order)[entries.row[is_moved]]
            table = entries.tocsr()
        else:
            table[:, positions] = table[:, positions][order]
        return self._score(table)


class SumScorer:
    """For sums and means of constant leaves. With `drawn` (see `drawn_rows`), rows are scored out of bag."""

    def __init__(self, model: Model, rows: Rows, drawn: Ints | None = None) -> None:
        trees, outputs = model.trees, model.outputs
        self._model, self._rows = model, rows
        skips = np.empty((0, 0), dtype=np.uint8) if drawn is None else drawn
        self._forest = ShuffledTrees(trees.roots, trees.output, _on_grid(trees), skips, outputs.count)
        weights = _total_weights(model, len(rows), drawn)
        self.n_unscored = 0 if drawn is None else np.count_nonzero(weights == 0)
        """Rows that every tree drew."""
        self._divisor = np.where(weights > 0, weights, 1)

        self._sums = self._sum(self._forest)
        self.unshuffled = self._scores(self._sums, 0.0)
        if drawn is None:
            self.baseline = model.predict(rows)
        else:
            unrounded = self._forest._replace(leaf_values=_weighted_leaves(trees)[0])
            self.baseline = self._scores(self._sum(unrounded), 0.0)

    def shuffles(self, groups: Sequence[Ints], donors: Ints) -> Iterator[list[Shuffle]]:
        room = max(_CHANGES_AT_ONCE // self._sums.size, 1)
        n_repeats = min(len(donors), MOST_REPEATS, room)
        for chosen in _walks(groups, min(room // n_repeats, most_groups(self._sums.shape[1]))):
            for first in range(0, len(donors), n_repeats):
                together, some = [groups[one] for one in chosen], donors[first : first + n_repeats]
                _, changes = shuffled_sums(self._model.predictor, self._forest, self._rows, together, some)
                yield [
                    (position, first + repeat, partial(self._scores, self._sums, changes[place, repeat]))
                    for place, position in enumerate(chosen)
                    for repeat in range(len(some))
                ]

    def _sum(self, forest: ShuffledTrees) -> Floats:
        no_donors = np.empty((0, len(self._rows)), dtype=np.intp)
        return shuffled_sums(self._model.predictor, forest, self._rows, [], no_donors)[0]

    def _scores(self, sums: Floats, changes: Floats | float) -> Floats:
        raw = sums + changes
        raw /= self._divisor
        raw += self._model.outputs.base
        return self._model.outputs.scores(raw)


def model_scorer(model: Model, rows: Rows) -> ShuffleScorer:
    """The groups are of input features. `predict` computes the derived ones again from the shuffled rows."""
    if can_sum(model):
        return SumScorer(model, rows)
    return PlainScorer(lambda values: model.predict(Rows(values, rows.features)), rows.values, rows.features)


def can_sum(model: Model) -> bool:
    """Whether `SumScorer` is exact for the model."""
    trees = model.trees
    reads_derived = (trees.used_features >= model.features.count).any()
    return model.outputs.is_additive and trees.linear is None and not reads_derived and _fits_grid(trees)


def _total_weights(model: Model, n_rows: int, drawn: Ints | None) -> Floats:
    """What the sums are divided by: for each output or, out of bag, for each row."""
    if model.outputs.aggregation != "mean":
        return np.ones(1)
    if drawn is None:
        return divisors(model.trees, model.outputs)
    weights = np.zeros(n_rows)
    for weight, bits in zip(model.trees.weight, drawn, strict=True):
        weights += weight * np.unpackbits(~bits, count=n_rows, bitorder="little")
    return weights[:, None]


def _walks(groups: Sequence[Ints], most: int) -> Iterator[list[int]]:
    """The groups' positions, in runs of at most `most` that share no feature."""
    run: list[int] = []
    taken: set[int] = set()
    for position, group in enumerate(groups):
        if len(run) == most or not taken.isdisjoint(group.tolist()):
            yield run
            run, taken = [], set()
        run.append(position)
        taken.update(group.tolist())
    if run:
        yield run


def _weighted_leaves(trees: Trees) -> tuple[Floats, float]:
    """The values as they are summed, and the finest power of two whose multiples then add up exactly."""
    values = np.where(trees.left[:, None] < 0, trees.value, 0) * trees.weight[trees.tree, None]
    bound = np.maximum.reduceat(np.abs(values).ravel(), trees.roots * trees.width).sum()
    return values, float(np.spacing(4 * bound))


def _on_grid(trees: Trees) -> Floats:
    """Leaves rounded so that no sum of them is rounded.

    Otherwise, a row that a shuffle moves to another row's leaves would miss its score by a last digit, on
    the side that it came from, and AUC would count that as skill.
    """
    values, grid = _weighted_leaves(trees)
    return np.asarray(np.rint(values / grid) * grid)


def _fits_grid(trees: Trees) -> bool:
    """False where a few leaves are so large that the grid would blur the rest."""
    values, grid = _weighted_leaves(trees)
    n_sharp = np.count_nonzero(np.abs(values) * _COARSEST_GRID >= grid)
    return bool(2 * n_sharp >= np.count_nonzero(values))
