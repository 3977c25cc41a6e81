"""Derived features that are weighted sums of others, as PCA makes them."""

from dataclasses import dataclass

import numpy as np

from treedump.schema.arrays import Floats
from treedump.schema.derived import Derivation


@dataclass(frozen=True, eq=False, kw_only=True)
class Projection(Derivation):
    """Feature i is the sources weighted by `weights[i]`, plus `shift[i]`, in float64."""

    weights: Floats
    """Shape (names, sources)."""
    shift: Floats

    def apply(self, values: Floats) -> Floats:
        # BLAS rounds a row according to its place in the batch. On contiguous rows, einsum does not.
        operands = (np.ascontiguousarray(one, dtype=np.float64) for one in (values, self.weights))
        return np.asarray(np.einsum("rs,ns->rn", *operands) + self.shift)

    def fault(self) -> str | None:
        fits = self.weights.shape == (len(self.names), len(self.sources))
        if not fits or self.shift.shape != (len(self.names),):
            return "its weights do not fit its sources and names"
        return None
