"""Rows as the kernels take them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from treedump.errors import DataError
from treedump.schema import Features, Flags, Floats, Ints, Precision
from treedump.schema.counters import Counters


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows as the splits see them: codes for labels, NaN for whatever means missing."""

    values: Floats
    """Shape (rows, len(features)), in C order and at the trees' precision."""
    features: Ints
    """The feature in each column, in rising order."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: slice | Ints | Flags) -> Rows:
        return Rows(self.values[index], self.features)

    @staticmethod
    def joined(batches: Sequence[Rows]) -> Rows:
        return Rows(np.concatenate([rows.values for rows in batches]), batches[0].features)

    def positions(self, features: Ints) -> Ints:
        """The column of each of these features. The kernels rely on this check."""
        positions = self.features.searchsorted(features)
        fits = self.values.shape[1:] == self.features.shape and len(self.features) >= min(len(features), 1)
        if not fits or np.count_nonzero(self.features.take(positions, mode="clip") != features):
            raise DataError("the rows were read for other features than these.")
        return positions

    def column(self, feature: int) -> Floats:
        return self.values[:, self.positions(np.array([feature]))[0]]


def in_precision(values: Any, precision: Precision) -> Floats:
    if values.dtype == precision:
        return np.ascontiguousarray(values)
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(values, dtype=precision)


def with_derived(rows: Rows, features: Features) -> Rows:
    """The rows' input features, followed by all the derived ones, which are computed anew from them."""
    if not features.derived:
        return rows
    n_inputs = int(rows.features.searchsorted(features.count))
    held = np.append(rows.features[:n_inputs], np.arange(features.count, features.total))
    whole = Rows(np.empty((len(rows), len(held)), dtype=rows.values.dtype), held)
    whole.values[:, :n_inputs], start = rows.values[:, :n_inputs], n_inputs
    with np.errstate(all="ignore"):
        for derivation in features.derived:
            sources = whole.values[:, whole.positions(np.array(derivation.sources, dtype=np.intp))]
            if isinstance(derivation, Counters):
                from treedump.engine.counters import write_counters

                write_counters(derivation, sources, whole.values, start)
            else:
                whole.values[:, start : start + len(derivation.names)] = derivation.apply(sources)
            start += len(derivation.names)
    return whole
