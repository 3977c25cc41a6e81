"""Write the linear member of a vote or a stack as a sum of terms, each of which reads one feature."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from treedump.data.dataset import Dataset
from treedump.engine.rows import Rows
from treedump.errors import DataError, UnsupportedError
from treedump.model import Model
from treedump.schema import Floats, Ints
from treedump.schema.arrays import spans
from treedump.schema.node_values import tree_scales


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearTerms:
    """Term i adds `coefficients[i] * x[features[i]]` to the raw output `outputs[i]`."""

    source: str
    features: Ints
    outputs: Ints
    coefficients: Floats
    if_missing: Floats
    """What a term adds for a missing value. NaN where that would switch off other terms too."""
    constants: Floats
    """For each raw output, what its linear leaves add besides the terms, less their plain values."""
    means: Floats
    """Each term's mean over some rows."""

    def of_rows(self, rows: Rows) -> Floats:
        """Shape (rows, terms): each term's value in each row."""
        values = rows.values[:, rows.positions(self.features)]
        terms = np.where(np.isnan(values), self.if_missing, values * self.coefficients)
        if not np.isfinite(terms).all():
            raise DataError(
                f"{self.source}: its linear member cannot be explained on missing or infinite values."
            )
        return terms

    def deviations(self, rows: Rows) -> Floats:
        """Shape (rows, terms): each term's distance from its mean, which is its Shapley value."""
        return self.of_rows(rows) - self.means

    @property
    def mean_shift(self) -> Floats:
        """Per raw output: how far its mean lies from what the leaves' plain values give."""
        return self.constants + np.bincount(self.outputs, self.means, len(self.constants))


def linear_terms(model: Model, data: Dataset, purpose: str) -> LinearTerms | None:
    """A model's linear terms, with their means over `data`; None if it has none.

    Linear leaves below splits are refused, with a message that names the `purpose`.
    """
    trees, linear = model.trees, model.trees.linear
    if linear is None or trees.linear_model is None:
        return None
    leaves = np.flatnonzero(trees.linear_model >= 0)
    if trees.depth[leaves].any():
        raise UnsupportedError(
            f"{model.provenance.source}: there can be no {purpose}, as its leaves are linear models. "
            "Permutation importance works."
        )
    models, tree = trees.linear_model[leaves], trees.tree[leaves]
    position = np.zeros_like(models) if linear.position is None else linear.position[models]
    scales, outputs = tree_scales(trees, model.outputs)[tree, position], trees.output[tree] + position
    shifts = scales * (linear.constant[models] - trees.value[leaves, position])
    sizes = np.diff(linear.offsets)[models]
    own = spans(linear.offsets[models], sizes)
    terms = LinearTerms(
        source=model.provenance.source,
        features=linear.feature[own],
        outputs=outputs.repeat(sizes),
        coefficients=linear.coefficient[own] * scales.repeat(sizes),
        if_missing=np.where(sizes == 1, -shifts, np.nan).repeat(sizes),
        constants=np.bincount(outputs, shifts, model.outputs.count).astype(np.float64),
        means=np.zeros(len(own)),
    )
    sums, counts = zip(*model.map_batches(partial(_sum_terms, model, terms), data, len(own)), strict=True)
    if not sum(counts):
        raise DataError(f"{model.provenance.source}: there are no rows to average its linear member over.")
    return replace(terms, means=np.sum(sums, axis=0) / sum(counts))


def _sum_terms(model: Model, terms: LinearTerms, batch: Dataset) -> tuple[Floats, int]:
    rows = model.read_rows(batch)
    return terms.of_rows(rows).sum(axis=0), len(rows)
