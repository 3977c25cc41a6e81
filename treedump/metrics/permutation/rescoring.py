"""Score rows again with some features shuffled, by any function. `sum_scorer.py` is the quick way."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from treedump.schema import Ints


class Shuffle(NamedTuple):
    """One repeat of one group's shuffle, each by its position, with a function that computes its scores."""

    group: int
    repeat: int
    scores: Callable[[], ArrayLike]


class ShuffleScorer(Protocol):
    """A model or a callable, together with the rows that it scores."""

    @property
    def baseline(self) -> ArrayLike:
        """The scores of the rows as they are."""

    @property
    def unshuffled(self) -> ArrayLike:
        """The same, with the last digits as the shuffles round them. Drops are measured from these."""

    def shuffles(self, groups: Sequence[Ints], donors: Ints) -> Iterator[list[Shuffle]]:
        """Every shuffle, in lists whose items may be scored in parallel.

        In repeat j, row i takes the group's values from row `donors[j, i]`.
        """


class PlainScorer:
    """Calls a function on a shuffled copy of a DataFrame, an array or a sparse matrix."""

    def __init__(self, score: Callable[[Any], ArrayLike], table: Any, column_features: Ints) -> None:
        self._score, self._table, self._column_features = score, table, column_features
        self.baseline = self.unshuffled = score(table.copy())

    def shuffles(self, groups: Sequence[Ints], donors: Ints) -> Iterator[list[Shuffle]]:
        """The shuffles one at a time, since the function may not be safe to call from several threads."""
        for position, group in enumerate(groups):
            columns = self._column_features.searchsorted(group)
            for repeat, order in enumerate(donors):
                yield [Shuffle(position, repeat, partial(self._shuffled, columns, order))]

    def _shuffled(self, columns: Ints, order: Ints) -> ArrayLike:
        table = self._table.copy()
        if isinstance(table, pd.DataFrame):
            for column in columns.tolist():
                table.isetitem(column, table.iloc[order, column].array)
        elif hasattr(table, "tocoo"):
            entries = table.tocoo()
            is_moved = np.isin(entries.col, columns)
            entries.row[is_moved] = np.argsort(order)[entries.row[is_moved]]
            table = entries.tocsr()
        else:
            table[:, columns] = table[:, columns][order]
        return self._score(table)
