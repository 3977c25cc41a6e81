"""Derived features that are arithmetic on several others: products, ratios, and rows of unit length."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import groupby
from typing import Literal

import numpy as np

from treedump.schema.arrays import Floats, Ints
from treedump.schema.derived import Derivation

_BLOCK = 2**15  # Values computed at a time, so that they stay in the cache.


@dataclass(frozen=True, eq=False, kw_only=True)
class Formula(Derivation):
    """Feature i is the sources at the positions `terms[i]`, combined from left to right, in float64."""

    operation: Literal["add", "subtract", "multiply", "divide", "fmin", "fmax", "coalesce"]
    """The name of NumPy's function; or "coalesce", for the first that is not missing."""
    terms: tuple[tuple[int, ...], ...]

    def apply(self, values: Floats) -> Floats:
        columns = np.ascontiguousarray(values.T, dtype=np.float64)
        combine = _coalesce if self.operation == "coalesce" else getattr(np, self.operation)
        results = np.empty((len(self.terms), len(values)))
        n_at_once = max(_BLOCK // max(len(values), 1), 1)
        for start, terms in self._runs:
            for first in range(0, terms.shape[1], n_at_once):
                some = terms[:, first : first + n_at_once]
                results[start + first :][: some.shape[1]] = reduce(combine, (columns[one] for one in some))
        return results.T

    @cached_property
    def _runs(self) -> list[tuple[int, Ints]]:
        """Where each run of features with equally many terms starts, and those in shape (terms, features)."""
        runs, start = [], 0
        for _, alike in groupby(self.terms, len):
            terms = np.array(list(alike))
            runs.append((start, terms.T.copy()))
            start += len(terms)
        return runs

    def fault(self) -> str | None:
        fits = all(terms and min(terms) >= 0 and max(terms) < len(self.sources) for terms in self.terms)
        return None if fits and len(self.terms) == len(self.names) else "its terms do not fit its sources"

    def sources_of(self, positions: Iterable[int]) -> Iterable[int]:
        return {self.sources[at] for position in positions for at in self.terms[position]}

    def credited(self, position: int) -> tuple[int, ...]:
        """A power of one feature is credited to it, and so is a feature that others only stand in for."""
        if self.operation == "coalesce":
            return (self.sources[self.terms[position][0]],)
        sources = tuple(self.sources_of([position]))
        return sources if len(sources) == 1 else ()


def _coalesce(first: Floats, second: Floats) -> Floats:
    return np.where(np.isnan(first), second, first)


@dataclass(frozen=True, eq=False, kw_only=True)
class UnitRows(Derivation):
    """Feature i is source i divided by the norm of all the sources, in float64."""

    norm: Literal["l1", "l2", "max", "signed_max"]
    smallest: float
    """A row whose norm is 0, or smaller in size than this, stays as it is."""

    def apply(self, values: Floats) -> Floats:
        # On contiguous rows, a row's sum does not depend on its place in the batch.
        rows = np.ascontiguousarray(values, dtype=np.float64)
        if self.norm == "l2":
            norms = np.sqrt(np.einsum("rs,rs->r", rows, rows))
        elif self.norm == "l1":
            norms = np.abs(rows).sum(axis=1)
        else:
            norms = (np.abs(rows) if self.norm == "max" else rows).max(axis=1)
        return np.asarray(rows / np.where((norms == 0) | (np.abs(norms) < self.smallest), 1, norms)[:, None])

    def fault(self) -> str | None:
        return None if len(self.names) == len(self.sources) else "its sources and names differ in number"
