"""The splits that count towards importances, grouped by the feature that each reads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treedump.metrics.credit import Credit
from treedump.model import Model
from treedump.schema import Features, Flags, Floats, Ints


@dataclass(frozen=True)
class SplitTotals:
    """Adds up any value of the splits by feature.

    A total has an entry for each of `used` alone, so that millions of unused features cost nothing.
    """

    model: Model
    encoded: bool = False
    """Group by a pipeline's encoded columns, where it has them."""

    @cached_property
    def features(self) -> Features:
        """The features, or the encoded columns, that the splits are grouped by."""
        encoding = self.model.features.encoding
        if not self.encoded or encoding is None:
            return self.model.features
        return Features(count=len(encoding.names), names=encoding.names)

    @cached_property
    def nodes(self) -> Ints:
        """The splits that count: those that training made, without any that the library leaves out of its
        counts.
        """
        trees = self.model.trees
        if self.model.training.counts_only_gainful_splits and (gain := self._stored_gain) is not None:
            return trees.fitted_among(np.flatnonzero(gain > 0))
        return trees.fitted_splits

    @cached_property
    def credit(self) -> Credit:
        """Which features are reported for those that the splits read."""
        trees = self.model.trees
        if self._read is trees.feature:
            return Credit(self.features, trees.used_features)
        return Credit(self.features, np.flatnonzero(np.bincount(self._read[trees.splits])))

    @property
    def used(self) -> Ints:
        """The sorted indices into `features` under which totals are reported."""
        return self.credit.reported

    @cached_property
    def slot(self) -> Ints:
        """For each of `nodes`, its feature's position in `credit.read`."""
        read = self.credit.read
        positions = np.zeros(self.features.total, dtype=np.min_scalar_type(len(read)))
        positions[read] = np.arange(len(read))
        return positions[self._read[self.nodes]]

    @cached_property
    def tree(self) -> Ints:
        """For each of `nodes`, its tree."""
        return self.model.trees.tree[self.nodes]

    @cached_property
    def _firsts(self) -> tuple[Ints, Ints]:
        """Each feature's shallowest split in each tree that uses it: positions in `nodes` and in `used`."""
        if self.credit.of_derived:
            is_credited = self.credit.share_out(np.eye(len(self.credit.read))) > 0
            owner, split = np.nonzero(is_credited.T[:, self.slot])
        else:
            split = np.argsort(self.slot, kind="stable")
            owner = self.slot[split].astype(np.intp)
        is_first = np.ones(len(split), dtype=bool)
        is_first[1:] = (np.diff(owner) != 0) | (np.diff(self.tree[split]) != 0)
        return split[is_first], owner[is_first]

    def statistic(self, name: str) -> Floats:
        """The gain or the cover of each of `nodes`."""
        return np.asarray(getattr(self.model.trees, name)[self.nodes])

    def total(self, values: Floats | Flags | None = None) -> Floats:
        """By feature, the sum of `values` over its splits, or else their number."""
        totals = np.bincount(self.slot, values, minlength=len(self.credit.read))
        return self.credit.share_out(totals.astype(np.float64))

    def total_of_firsts(self, values: Floats | Ints | None = None) -> Floats:
        """`total`, over just a feature's shallowest split in each tree."""
        split, owner = self._firsts
        weights = None if values is None else values[split]
        return np.bincount(owner, weights, minlength=len(self.used)).astype(np.float64)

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
