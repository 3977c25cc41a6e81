"""Compute a whole model's SHAP values from its members'. A job explains any batch of rows, on any worker."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from treedump.engine.rows import Rows
from treedump.errors import DataError
from treedump.metrics.credit import Credit
from treedump.metrics.shap.background_groups import groups_by_score, with_remainder
from treedump.metrics.shap.members import MemberShap
from treedump.metrics.shap.rescaling import curved_steps, rescaled
from treedump.model import Model
from treedump.schema import Floats, Ints
from treedump.text import counted

_NO_PAIRS = np.zeros(0, dtype=np.intp)
_ROUNDING = 1e-14
"""As a share of the base value: what float64 may lose in a sum over the background."""


class ShapValues(NamedTuple):
    """What a job computes for some rows."""

    values: Floats
    """Shape (rows, features, outputs)."""
    halves: Floats
    """Shape (rows, pairs, outputs): half of each pair's interaction."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ShapJob:
    """A model and the choices that its SHAP values depend on. `prepare.py` makes it."""

    model: Model
    members: tuple[MemberShap, ...]
    credit: Credit
    """From the owners of the splits to the features of the result, which are `credit.reported`."""
    output: Literal["raw", "score"]
    with_pairs: bool
    background: Rows | None
    notes: tuple[str, ...]

    @cached_property
    def raw_base_values(self) -> Floats:
        """The mean of each raw output, by the covers or over the background."""
        return np.concatenate([member.base_values for member in self.members])

    @cached_property
    def base_values(self) -> Floats:
        """For each explained output, what a row's values are added to."""
        if self.output == "score" and self.background is not None:
            return np.asarray(self._background_scores.mean(axis=0))
        raw = self.raw_base_values
        return raw if self.output == "raw" else self.model.outputs.scores(raw[None])[0]

    @property
    def feature_names(self) -> list[str]:
        """A name for each feature of the result."""
        features, reported = self.credit.features, self.credit.reported
        if len(reported) == features.count and reported[-1] < features.count:
            return features.all_names()
        return list(map(features.name, reported.tolist()))

    @property
    def pairs(self) -> Ints:
        """Shape (pairs, 2): the positions among the features of each two that interact, the lower first."""
        return self._sharing.pairs if self.credit.of_derived else self._owner_pairs[0]

    @property
    def values_per_row(self) -> int:
        """How many numbers each row takes, on the way and in the result."""
        width = len(self.credit.read) + len(self._owner_pairs[0])
        return max(width * max(self.model.outputs.count, len(self.base_values)), 1)

    def compute(self, rows: Rows) -> ShapValues:
        """The rows' values, in the units of `output`."""
        if self.output == "raw":
            return self._raw_values(self.members, rows)
        outputs, raw = self.model.outputs, self.model.predictor.raw(rows)
        if self.background is not None and curved_steps(outputs.steps):
            return self._rescaled_by_group(rows, raw)
        parts = self._raw_values(self.members, rows)
        return ShapValues(*(rescaled(outputs, raw, self.raw_base_values, part) for part in parts))

    def _rescaled_by_group(self, rows: Rows, raw: Floats) -> ShapValues:
        """The weighted mean of the values against each group of the background; see `background_groups`."""
        outputs, remainder = self.model.outputs, -self.base_values
        values = np.zeros((len(rows), len(self.credit.reported), len(remainder)))
        halves = np.zeros((len(rows), len(self.pairs), len(remainder)))
        raw_sizes = np.zeros(values.shape[:2])
        for share, members in self._groups:
            base = np.concatenate([member.base_values for member in members])
            found = self._raw_values(members, rows)
            values += share * rescaled(outputs, raw, base, found.values)
            halves += share * rescaled(outputs, raw, base, found.halves)
            raw_sizes += share * abs(found.values).sum(axis=2)
            remainder = remainder + share * outputs.scores(base[None])[0]
        # Mere rounding must not give a value, and so a reason, to a row that has none.
        remainder[abs(remainder) < _ROUNDING * abs(self.base_values).max()] = 0
        are_classes = len(outputs.classes) == 1 and not outputs.is_multilabel
        return ShapValues(with_remainder(values, remainder, raw_sizes, are_classes=are_classes), halves)

    @cached_property
    def _background_scores(self) -> Floats:
        assert self.background is not None
        return self.model.outputs.scores(self.model.predictor.raw(self.background))

    @cached_property
    def _groups(self) -> list[tuple[float, tuple[MemberShap, ...]]]:
        """Each group's share of the background, and the members as they are explained against it."""
        assert self.background is not None
        groups = [self.background[group] for group in groups_by_score(self._background_scores)]
        return [
            (len(group) / len(self.background), tuple(member.against(group) for member in self.members))
            for group in groups
        ]

    def _raw_values(self, members: tuple[MemberShap, ...], rows: Rows) -> ShapValues:
        pairs, positions = self._owner_pairs
        shape = (len(rows), len(self.credit.read), self.model.outputs.count)
        try:
            values: Floats = np.zeros(shape)
            halves: Floats = np.zeros((len(rows), len(pairs), shape[2]))
        except MemoryError:
            raise DataError(
                f"the SHAP values of {counted(len(rows), 'row')}, with {shape[1] * shape[2]:,} for each, do "
                "not fit in memory. Explain fewer rows at a time."
            ) from None
        for member, own in zip(members, positions, strict=True):
            member.write(rows, self.credit.read, values, own, halves)
        if self.credit.of_derived:
            values = np.ascontiguousarray(self.credit.share_out(values.swapaxes(1, 2)).swapaxes(1, 2))
            halves = self._sharing.share_out(halves)
        return ShapValues(values, halves)

    @cached_property
    def _owner_pairs(self) -> tuple[Ints, list[Ints]]:
        """The pairs of owners, as positions in `credit.read`; and where each member's stand among them."""
        if not self.with_pairs:
            return np.zeros((0, 2), dtype=np.intp), [_NO_PAIRS] * len(self.members)
        own = [self.credit.read.searchsorted(member.pairs) for member in self.members]
        pairs, positions = _distinct(np.concatenate(own), len(self.credit.read))
        return pairs, np.split(positions, np.cumsum([len(one) for one in own])[:-1])

    @cached_property
    def _sharing(self) -> _PairSharing:
        """How a pair with a derived feature is shared among the features that are credited with it."""
        credit = self.credit
        shares = [credit.of_derived.get(owner, {owner: 1.0}) for owner in credit.read.tolist()]
        terms = [
            (pair, min(one, other), max(one, other), share * other_share)
            for pair, (first, second) in enumerate(self._owner_pairs[0].tolist())
            for one, share in shares[first].items()
            for other, other_share in shares[second].items()
            if one != other
        ]
        source, lower, higher, share = np.reshape(terms, (-1, 4)).T
        features = credit.reported.searchsorted(np.column_stack([lower, higher]))
        return _PairSharing(*_distinct(features, len(credit.reported)), source.astype(np.intp), share)


class _PairSharing(NamedTuple):
    """The pair `pairs[target[i]]` of reported features gets `share[i]` of the owners' pair `source[i]`."""

    pairs: Ints
    target: Ints
    source: Ints
    share: Floats

    def share_out(self, halves: Floats) -> Floats:
        """From a second axis that runs over the owners' pairs to one that runs over `pairs`."""
        shared = np.zeros((len(halves), len(self.pairs), halves.shape[2]))
        parts = halves[:, self.source] * self.share[:, None]
        np.add.at(shared.swapaxes(0, 1), self.target, parts.swapaxes(0, 1))
        return shared


def _distinct(pairs: Ints, n_features: int) -> tuple[Ints, Ints]:
    """The distinct pairs, and each given pair's position among them."""
    keys, positions = np.unique(pairs[:, 0] * n_features + pairs[:, 1], return_inverse=True)
    return np.column_stack(np.divmod(keys, max(n_features, 1))), positions
