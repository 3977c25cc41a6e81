"""The splits that count towards importances, grouped by the feature that each reads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treedump.model import Model
from treedump.schema import Features, Floats, Ints


@dataclass(frozen=True)
class SplitTotals:
    """Totals have an entry for each of `used` alone, so that millions of idle features cost nothing."""

    model: Model
    encoded: bool = False
    """Group by a pipeline's encoded columns, where it has them."""

    @cached_property
    def features(self) -> Features:
        """What the splits are grouped by."""
        encoding = self.model.features.encoding
        if not self.encoded or encoding is None:
            return self.model.features
        return Features(count=len(encoding.names), names=encoding.names)

    @cached_property
    def nodes(self) -> Ints:
        trees = self.model.trees
        if self.model.training.counts_only_gainful_splits and (gain := self._stored_gain) is not None:
            return np.flatnonzero(gain > 0)
        return trees.splits

    @cached_property
    def used(self) -> Ints:
        """The sorted indices into `features` that the model reads."""
        trees = self.model.trees
        if self._read is trees.feature:
            return trees.used_features
        return np.flatnonzero(np.bincount(self._read[trees.splits]))

    @cached_property
    def slot(self) -> Ints:
        """For each of `nodes`, its feature's position in `used`."""
        positions = np.zeros(self.features.count, dtype=np.min_scalar_type(len(self.used)))
        positions[self.used] = np.arange(len(self.used))
        return positions[self._read[self.nodes]]

    @cached_property
    def tree(self) -> Ints:
        """For each of `nodes`, its tree."""
        return self.model.trees.tree[self.nodes]

    @cached_property
    def firsts(self) -> Ints:
        """The positions in `nodes` of each feature's shallowest split in each tree that uses it."""
        order = np.argsort(self.slot, kind="stable")
        slot, tree = self.slot[order], self.tree[order]
        is_first = np.ones(len(order), dtype=bool)
        is_first[1:] = (slot[1:] != slot[:-1]) | (tree[1:] != tree[:-1])
        return order[is_first]

    def statistic(self, name: str) -> Floats:
        """The gain or the cover of each of `nodes`."""
        return np.asarray(getattr(self.model.trees, name)[self.nodes])

    def total(self, values: Floats | Ints | None = None, among: Ints | slice = slice(None)) -> Floats:
        """By feature, sum `values`, or else count, over the splits at the positions `among`."""
        weights = None if values is None else values[among]
        return np.bincount(self.slot[among], weights, minlength=len(self.used)).astype(np.float64)

    def tree_totals(self, values: Floats | None = None) -> Floats:
        """For each of `nodes`, the sum of `values`, or else the number of splits, in its tree."""
        return np.bincount(self.tree, values).astype(np.float64)[self.tree]

    @property
    def _read(self) -> Ints:
        trees = self.model.trees
        return trees.encoded_column if self.encoded and trees.encoded_column is not None else trees.feature

    @property
    def _stored_gain(self) -> Floats | None:
        return None if "gain" in self.model.training.recomputed else self.model.trees.gain


def ratio(part: Floats | Ints, whole: Floats | Ints | float, otherwise: float = 0.0) -> Floats:
    """`part / whole`, and `otherwise` where the whole is not positive."""
    return np.asarray(np.divide(part, whole, out=np.full(part.shape, otherwise), where=np.greater(whole, 0)))


def shares(values: Floats) -> Floats:
    """Scale so that the sizes sum to 1, column by column; zeros stay zeros."""
    return ratio(values, np.nansum(np.abs(values), axis=0))


def ranks(values: Floats) -> Floats:
    """1 for the largest. Equal values share the best rank among them, and NaN has none."""
    return np.where(np.isnan(values), np.nan, np.searchsorted(np.sort(-values), -values) + 1)
