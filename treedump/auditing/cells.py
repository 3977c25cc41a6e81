"""Each used feature's values, cut into the few cells that no split divides.

A row of cells stands for every input that takes the same way through the trees, so searches and proofs
over cells cover all inputs.
"""

import numpy as np

from treedump.engine.rows import Rows
from treedump.schema import Features, Flags, Floats, Ints, Precision, Trees
from treedump.schema.arrays import offsets_of
from treedump.schema.thresholds import cast
from treedump.space.probes import probe_values

STANDS_FOR_INFINITY = 3.4e38
"""Formats that cannot write an infinite threshold write one beyond this."""
_MOST_DECIMALS = 12


class Cells:
    """A column for each used feature. Its cells are numbered in rising order, and the next one is missing."""

    def __init__(self, trees: Trees, features: Features) -> None:
        self.features, self.precision = trees.used_features, trees.precision
        self.column = np.where(trees.left < 0, -1, self.features.searchsorted(trees.feature))
        """Per node: the column that it splits on, or -1."""
        self._splits = trees.splits[np.argsort(self.column[trees.splits], kind="stable")]
        self._split_offsets = offsets_of(np.bincount(self.column[trees.splits], minlength=len(self)))

        self.is_discrete: Flags = np.isin(self.features, list(features.categories))
        """Per column: its splits may choose any cells, and not just those up to a threshold."""
        self.is_discrete[self.column[trees.splits[np.isnan(trees.threshold[trees.splits])]]] = True

        probes = list(probe_values(trees, features).values())
        self.allows_missing = np.array([np.isnan(values).any() for values in probes], dtype=bool)
        self.thresholds = [
            np.unique(found[abs(found) < STANDS_FOR_INFINITY])
            for found in (trees.threshold[self.splits_on(column)] for column in range(len(self)))
        ]
        """Per column: its distinct finite thresholds."""
        numbers = [
            values[~np.isnan(values)]
            if self.is_discrete[column]
            else _readable(self.thresholds[column], features.missing_markers.get(feature), trees.precision)
            for column, (feature, values) in enumerate(zip(self.features.tolist(), probes, strict=True))
        ]
        self.n_numbers = np.array([len(values) for values in numbers], dtype=np.int32)
        self._offsets = offsets_of(self.n_numbers + 1)
        self._values = np.concatenate([[], *(np.append(values, np.nan) for values in numbers)])

    def __len__(self) -> int:
        return len(self.features)

    def column_of(self, feature: int) -> int | None:
        column = int(self.features.searchsorted(feature))
        return column if column < len(self) and self.features[column] == feature else None

    def splits_on(self, column: int) -> Ints:
        return self._splits[self._split_offsets[column] : self._split_offsets[column + 1]]

    def numbers(self, column: int) -> Floats:
        """A value from each of the column's cells, apart from the missing one."""
        return self._values[self._offsets[column] : self._offsets[column + 1] - 1]

    def whole_share(self, column: int) -> float:
        """The share of the thresholds that lie on a whole number or halfway, as those between such do."""
        doubled = 2 * self.thresholds[column]
        return float(np.mean(abs(doubled - doubled.round()) < 0.02)) if len(doubled) else 0.0

    def rows(self, cells: Ints) -> Rows:
        """The values of rows of cells. They are still float64, as a person would type them."""
        return Rows(self._values[self._offsets[:-1] + cells], self.features)

    def draw(self, random: np.random.Generator, columns: Ints) -> Ints:
        """A random cell of each column, missing only where there is no other."""
        return (random.random(columns.shape) * self.n_numbers[columns]).astype(np.int32)

    def draw_rows(self, random: np.random.Generator, n_rows: int) -> Ints:
        return self.draw(random, np.broadcast_to(np.arange(len(self)), (n_rows, len(self))))


def _readable(thresholds: Floats, marker: tuple[float, float] | None, precision: Precision) -> Floats:
    """A number with few decimals from each stretch between thresholds, and none that means missing."""
    low, high = marker or (np.inf, -np.inf)
    around_marker = [low - max(abs(low) * 2.0**-22, 1e-40), high] if abs(low) < STANDS_FOR_INFINITY else []
    cuts = np.union1d(thresholds if len(thresholds) else [0.0], cast(around_marker, precision))
    cuts = np.append(cuts, cast(cuts[-1] + max(1, abs(cuts[-1]) * 1e-6), precision))
    floors = np.append(-np.inf, cuts[:-1])
    powers = 10.0 ** np.arange(_MOST_DECIMALS)[:, None]
    choices = np.vstack([np.floor(cuts * powers) / powers, cuts])
    rounded = cast(choices, precision)
    fits = (np.minimum(choices, rounded) > floors) & (np.maximum(choices, rounded) <= cuts)
    numbers = choices[fits.argmax(axis=0), np.arange(len(cuts))] + 0.0
    return np.asarray(numbers[(numbers < low) | (numbers > high)])
