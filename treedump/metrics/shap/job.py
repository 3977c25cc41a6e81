"""What is asked of SHAP, checked and prepared once. A job then explains any batch of rows, on any worker."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from treedump.arguments import check_choice
from treedump.data.dataset import Dataset
from treedump.engine.rows import Rows
from treedump.errors import DataError, UnsupportedError, UsageError
from treedump.metrics.credit import Credit
from treedump.metrics.importance.split_totals import SplitTotals
from treedump.metrics.linear_terms import linear_terms
from treedump.metrics.shap.background_groups import groups_by_score, with_remainder
from treedump.metrics.shap.members import MemberShap, Players, owners_of
from treedump.metrics.shap.rescaling import curved_steps, rescaled, rescaling_notes
from treedump.metrics.statistics import require_sums, rows_by_node
from treedump.model import Model
from treedump.schema import Floats, Ints

_NO_PAIRS = np.zeros(0, dtype=np.intp)


class ShapValues(NamedTuple):
    values: Floats
    """Shape (rows, features, outputs)."""
    halves: Floats
    """Shape (rows, pairs, outputs): half of each pair's interaction."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ShapJob:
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
        return np.concatenate([member.base_values for member in self.members])

    @cached_property
    def base_values(self) -> Floats:
        if self.output == "score" and self.background is not None:
            return np.asarray(self._background_scores.mean(axis=0))
        raw = self.raw_base_values
        return raw if self.output == "raw" else self.model.outputs.scores(raw[None])[0]

    @property
    def feature_names(self) -> list[str]:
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
        if self.output == "raw":
            return self._raw_values(self.members, rows)
        outputs, raw = self.model.outputs, self.model.predictor.raw(rows)
        if self.background is not None and curved_steps(outputs.steps):
            return self._rescaled_by_group(rows, raw)
        parts = self._raw_values(self.members, rows)
        return ShapValues(*(rescaled(outputs, raw, self.raw_base_values, part) for part in parts))

    def _rescaled_by_group(self, rows: Rows, raw: Floats) -> ShapValues:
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
        remainder[abs(remainder) < 1e-14 * abs(self.base_values).max()] = 0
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
                f"SHAP values of shape {shape} do not fit in memory; explain fewer rows."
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
        shared = np.zeros((len(halves), len(self.pairs), halves.shape[2]))
        np.add.at(
            shared.swapaxes(0, 1), self.target, (halves[:, self.source] * self.share[:, None]).swapaxes(0, 1)
        )
        return shared


def _distinct(pairs: Ints, n_features: int) -> tuple[Ints, Ints]:
    keys, positions = np.unique(pairs[:, 0] * n_features + pairs[:, 1], return_inverse=True)
    return np.column_stack(np.divmod(keys, max(n_features, 1))), positions


def prepare(
    model: Model,
    rows: Dataset,
    *,
    data: Dataset | None = None,
    background: Rows | None = None,
    output: Literal["raw", "score"] = "raw",
    with_pairs: bool = False,
    features: Literal["all", "used", "encoded"] = "all",
) -> ShapJob:
    """Refuses a model that has no exact SHAP values.

    Without a background, covers are counted from `data`; or, where the file has none, from `rows`.
    """
    check_choice("a kind of output to explain", output, ("raw", "score"))
    if data is not None and background is not None:
        raise UsageError("give data, to count covers from, or a background, which needs no covers; not both.")
    if background is not None and not len(background):
        raise DataError("the background has no rows.")
    model.require(output)
    is_encoded = features == "encoded" and model.features.encoding is not None
    players: Players = "inputs" if background is not None else "encoded" if is_encoded else "columns"
    members, notes, first_output = [], list[str](), 0
    for member in model.member_models:
        require_sums(member, "SHAP values")
        if background is None:
            member = _with_covers(member, rows, data, notes)
        means_from = Dataset(background) if background is not None else data or rows
        if (linear := linear_terms(member, means_from, "SHAP values")) and means_from is rows:
            notes.append("A linear member is explained against its mean over the explained rows.")
        members.append(
            MemberShap(
                model=member,
                first_output=first_output,
                players=players,
                with_pairs=with_pairs,
                background=background,
                linear=linear,
            )
        )
        first_output += member.outputs.count
    credit = SplitTotals(model, True).credit if is_encoded else _credit(model, players, features == "all")
    notes += [*credit.notes, *_sharing_notes(credit)]
    notes += rescaling_notes(model.outputs, background is not None) if output == "score" else []
    return ShapJob(
        model=model,
        members=tuple(members),
        credit=credit,
        output=output,
        with_pairs=with_pairs,
        background=background,
        notes=tuple(dict.fromkeys(notes)),
    )


def _credit(model: Model, players: Players, has_unused: bool) -> Credit:
    features, read = model.features, model.trees.used_features
    if features.derived:
        read = np.unique(
            np.concatenate([owners_of(one, players)[one.trees.used_features] for one in model.member_models])
        )
    if has_unused:
        read = np.append(np.arange(features.count), read[read >= features.count])
    return Credit(features, read, as_players=players != "inputs")


def _sharing_notes(credit: Credit) -> list[str]:
    shared = [feature for feature, shares in credit.of_derived.items() if len(shares) > 1]
    if not shared:
        return []
    return [
        f"A feature that is derived from several, such as {credit.features.name(shared[0])!r}, plays as one, "
        "and they share its value equally. So theirs are not exactly Shapley values of the inputs."
    ]


def _with_covers(model: Model, rows: Dataset, data: Dataset | None, notes: list[str]) -> Model:
    """The ensemble with covers to explain against. Where they come from is added to `notes`."""
    stored, source = model.trees.cover, model.provenance.source
    if not len(model.trees.splits):
        return model
    if stored is not None and data is None:
        if stored.min() < 0:
            raise UnsupportedError(
                f"{source}: SHAP values weigh nodes by their covers, and some are negative. "
                "Give a background."
            )
        return model
    cover = rows_by_node(model, data or rows)
    if cover[0] < 2:
        cause = "the file has no covers" if stored is None else "covers are counted from data"
        raise DataError(
            f"{source}: {cause}, and one row cannot stand in for them. "
            "Give rows like the training data as data, or a background."
        )
    whose = "The file has no covers; they" if stored is None else "In place of the file's covers, others"
    notes.append(f"{whose} are recomputed from {cover[0]:,.0f} rows.")
    return replace(model, trees=replace(model.trees, cover=cover))
