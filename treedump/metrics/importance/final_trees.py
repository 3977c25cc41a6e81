"""Where a stack ends in trees, work out how much each member matters to them.

A member weighs as much as its share of the final trees' gain, or of their splits where there are no gains. So
does each column that is passed through to them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treedump.metrics.importance.split_totals import SplitTotals
from treedump.model import Member, Model
from treedump.rewrite.combine.final import FinalModel
from treedump.schema import Floats
from treedump.schema.arrays import offsets_of
from treedump.schema.output_steps import Moves, OutputStep, SideBySide
from treedump.schema.proportions import ratio


class FinalShares(NamedTuple):
    """The shares of the final trees' gain."""

    of_members: list[float]
    """One for each of the model's members."""
    of_features: dict[int, float]
    """By reported feature, for the columns that are passed through to the final trees."""


def final_shares(model: Model) -> FinalShares | None:
    """The share of each member and each passed column, or None if no final trees follow the members."""
    of_raw = _shares_of_inputs(model.outputs.steps, model.outputs.count)
    if of_raw is None:
        return None
    by_member = np.split(of_raw, offsets_of([one.outputs.count for one in model.members])[1:-1])
    of_features: dict[int, float] = {}
    for member, shares in zip(model.members, by_member, strict=True):
        for column, share in zip(passed_columns(member), shares.tolist(), strict=False):
            for feature, part in model.features.credited(column).items():
                of_features[feature] = of_features.get(feature, 0.0) + share * part
    return FinalShares([float(shares.sum()) for shares in by_member], of_features)


def passed_columns(member: Member) -> list[int]:
    """The feature that each of a member's raw outputs copies; none unless that is all that the
    member does."""
    linear = member.trees.linear
    if linear is None or member.provenance.estimator != "passthrough" or (np.diff(linear.offsets) != 1).any():
        return []
    return list(linear.feature.tolist())


def _shares_of_inputs(steps: Sequence[OutputStep], width: int) -> Floats | None:
    """The share of each of the steps' `width` inputs, or None if the steps hold no final trees.

    The share of a value that the final trees read goes, in equal parts, to the inputs that it depends on.
    """
    moves = Moves(np.eye(width, dtype=bool), np.zeros((width, width), dtype=bool))
    found = None
    for step in steps:
        if (shares := _shares_in(step)) is not None:
            feeds = (moves.rises | moves.falls)[:, : len(shares)] * (1.0 if found is None else found[:, None])
            found = (feeds / np.maximum(feeds.sum(axis=0), np.finfo(float).tiny)) @ shares
        moves = step.moves(moves)
    return found


def _shares_in(step: OutputStep) -> Floats | None:
    """The share of each value that comes to this step, if it holds final trees."""
    if isinstance(step, SideBySide):
        own = list(map(_shares_of_inputs, step.branches, step.widths))
        if all(shares is None for shares in own):
            return None
        pairs = zip(own, step.widths, strict=True)
        return np.concatenate([np.full(n, 1 / n) if shares is None else shares for shares, n in pairs])
    if not isinstance(step, FinalModel) or not len(step.model.trees.splits):
        return None
    splits, features = SplitTotals(step.model), step.model.features
    totals = np.zeros(features.total)
    totals[splits.used] = splits.total(None if step.model.trees.gain is None else splits.statistic("gain"))
    of_inputs = np.maximum(totals[: features.count], 0)
    return ratio(of_inputs, float(of_inputs.sum())) if of_inputs.any() else None
