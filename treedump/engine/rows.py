"""The matrix of rows that the kernels take, and the computing of its derived features."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from treedump.errors import DataError
from treedump.schema import Features, Flags, Floats, Ints, Precision
from treedump.schema.counters import Counters
from treedump.schema.derived import Derivation


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows as the splits see them: codes for labels, NaN for whatever means missing."""

    values: Floats
    """Shape (rows, len(features)), at the trees' precision. In C order, except from `blocks_with_derived`."""
    features: Ints
    """The feature in each column, in rising order."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: slice | Ints | Flags) -> Rows:
        return Rows(self.values[index], self.features)

    @staticmethod
    def joined(batches: Sequence[Rows]) -> Rows:
        """The rows of several batches, which must have the same features, one after another."""
        return Rows(np.concatenate([rows.values for rows in batches]), batches[0].features)

    def positions(self, features: Ints) -> Ints:
        """The column of each of these features. The kernels rely on this check."""
        positions = self.features.searchsorted(features)
        fits = self.values.shape[1:] == self.features.shape and len(self.features) >= min(len(features), 1)
        if not fits or np.count_nonzero(self.features.take(positions, mode="clip") != features):
            raise DataError("the rows were read for other features than these.")
        return positions

    def column(self, feature: int) -> Floats:
        """The values of one feature, of shape (rows,)."""
        return self.values[:, self.positions(np.array([feature]))[0]]


def in_precision(values: NDArray[Any], precision: Precision) -> Floats:
    """The values as floats of this precision in C order, copied only if need be. Overflow gives infinity."""
    if values.dtype == precision:
        return np.ascontiguousarray(values)
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(values, dtype=precision)


def with_derived(rows: Rows, features: Features) -> Rows:
    """The rows' input features, followed by all the derived ones, which are computed anew from them."""
    return next(blocks_with_derived(rows, features, max(len(rows), 1), "C")) if features.derived else rows


def blocks_with_derived(
    rows: Rows, features: Features, block: int, order: Literal["C", "F"]
) -> Iterator[Rows]:
    """`with_derived`, a block at a time. All are computed at once, but only one block is laid out."""
    n_inputs = int(rows.features.searchsorted(features.count))
    held = np.append(rows.features[:n_inputs], np.arange(features.count, features.total))
    parts = [rows.values[:, :n_inputs]]

    def joined(start: int, stop: int) -> Rows:
        width = sum(part.shape[1] for part in parts)
        values = np.empty((stop - start, width), rows.values.dtype, order)
        with np.errstate(over="ignore"):
            np.concatenate([part[start:stop] for part in parts], axis=1, out=values)
        return Rows(values, held[:width])

    for derivation in features.derived:
        if max(derivation.sources) >= features.count:
            parts = [joined(0, len(rows)).values]
        known = Rows(parts[0], held[: parts[0].shape[1]])
        parts.append(_computed(derivation, parts[0][:, known.positions(np.array(derivation.sources))]))
    return (joined(start, min(start + block, len(rows))) for start in range(0, max(len(rows), 1), block))


@np.errstate(all="ignore")
def _computed(derivation: Derivation, sources: Floats) -> Floats:
    if isinstance(derivation, Counters):
        from treedump.engine.counters import counter_values

        return counter_values(derivation, sources)
    return derivation.apply(sources)
