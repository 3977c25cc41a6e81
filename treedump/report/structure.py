"""A whole model as lines of text: what comes before the trees, the members, and what follows them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from treedump.model import Member, Model
from treedump.rewrite.combine.final import FinalModel
from treedump.schema.describe import decision_text, derived_names, step_names
from treedump.schema.output_steps import Affine, Link, Mix, Normalize, OutputStep, PiecewiseLinear, SideBySide
from treedump.schema.wrapper_steps import InversePower, Mean, Vote
from treedump.text import counted, listed

_MOST_LISTED = 8
_ARROW = " → "


def has_structure(model: Model) -> bool:
    """Whether the model is more than trees and one link function."""
    is_prepared = model.features.encoding is not None and bool(model.features.encoding.steps)
    has_ends = is_prepared or model.features.derived or decision_text(model.outputs)
    return bool(has_ends or model.members or model.outputs.plain_link is None)


def structure(model: Model) -> Iterator[str]:
    """Lines that lead from the caller's features down to the label."""
    features, outputs = model.features, model.outputs
    yield counted(features.count, "feature")
    if features.encoding is not None and features.encoding.steps:
        where = ", for one member or more" if len(model.members) > 1 else ""
        yield f"↓ {listed(features.encoding.steps, most=_MOST_LISTED)}{where}"
    if derived := derived_names(model.trees, features):
        yield f"↓ {counted(len(derived), 'derived feature')}: {listed(derived, most=3)}"
    members = model.members or (
        Member(
            name="", trees=model.trees, outputs=outputs, training=model.training, provenance=model.provenance
        ),
    )
    yield from _drawn(members if len(members) > 1 else [replace(members[0], name="")], outputs.steps)
    if blocker := model.blocker():
        yield f"✗ no scores: {blocker.reason}"
    elif outputs.classes:
        yield f"scores for {listed(outputs.score_names, most=_MOST_LISTED)}"
    else:
        yield counted(outputs.width, "score")
    if not blocker and (decision := decision_text(outputs)):
        yield decision


def _drawn(members: Sequence[Member], steps: Sequence[OutputStep]) -> list[str]:
    """The members, grouped as the steps bring them together, and then a line for each later step."""
    if len(members) == 1:
        return [_ARROW.join([_member_text(members[0]), *map(step_text, steps)])]
    branches: list[tuple[Sequence[Member], Sequence[OutputStep]]] = [([member], ()) for member in members]
    if steps and isinstance(first := steps[0], SideBySide) and (groups := _grouped(members, first.widths)):
        branches, steps = list(zip(groups, first.branches, strict=True)), steps[1:]
    blocks = [_drawn(*branch) for branch in branches[:_MOST_LISTED]]
    if n_more := sum(len(group) for group, _ in branches[_MOST_LISTED:]):
        blocks.append([f"and {n_more:,} more"])
    lines = []
    for position, (head, *rest) in enumerate(blocks):
        lines += [f"{'├' if position else '┌'}─ {head}", *(f"│  {line}" for line in rest)]
    return [*lines, f"└→ {_ARROW.join(map(step_text, steps)) or 'side by side'}"]


def _grouped(members: Sequence[Member], widths: Sequence[int]) -> list[list[Member]]:
    """The members whose raw outputs each branch takes; empty if a branch takes only some of one's."""
    ends, member_ends = np.cumsum(widths), np.cumsum([member.outputs.count for member in members])
    if len(widths) < 2 or not np.isin(ends, member_ends).all():
        return []
    pairs = zip(ends.searchsorted(member_ends).tolist(), members, strict=True)
    return [[member for _, member in group] for _, group in groupby(pairs, key=lambda pair: pair[0])]


def _member_text(member: Member) -> str:
    trees, origin = member.trees, member.provenance
    size = counted(len(trees), "tree")
    if trees.linear is not None and not len(trees.splits):
        size = counted(len(trees.linear.feature), "linear term")
    kind = origin.estimator or origin.library
    return f"{kind}, {size}" if member.name in ("", kind) else f"{member.name}: {kind}, {size}"


def step_text(step: OutputStep) -> str:
    """A few words on what an output step does."""
    match step:
        case Affine(scale, shift):
            times = "x" if scale == 1 else f"{scale:.4g}x"
            return f"{times} {'-' if shift < 0 else '+'} {abs(shift):.4g}" if shift else times
        case Link(name):
            return name.replace("_", " ")
        case PiecewiseLinear(x, _):
            return f"a curve through {counted(len(x), 'point')}"
        case Normalize():
            return "scaled to sum to 1"
        case Mean(weights) if len(set(weights)) > 1:
            return f"mean, weighted {listed([f'{one:.4g}' for one in weights], most=_MOST_LISTED)}"
        case Mix(weights, shift):
            return _mix_text(weights.tolist(), shift.tolist()) if weights.size < 100 else "weighted sums"
        case Vote():
            return "a vote for one class"
        case InversePower(method, power):
            return f"inverse {method.title()} (λ = {power:.4g})"
        case FinalModel(model):
            return f"{model.provenance.estimator or 'a final model'}, {counted(len(model.trees), 'tree')}"
        case SideBySide():
            return f"for each output: {', '.join(step_names([step]))}"
    return step_names([step])[0]


def _mix_text(weights: list[list[float]], shift: list[float]) -> str:
    if (weights, shift) == ([[0], [1]], [0]):
        return "the second class"
    if (weights, shift) == ([[-1, 1]], [1, 0]):
        return "both classes"
    if len(shift) > 1:
        return "weighted sums"
    terms = listed([f"{weight:.4g}" for (weight,) in weights], most=_MOST_LISTED)
    return f"sum, weighted {terms}, plus {shift[0]:.4g}" if shift[0] else f"sum, weighted {terms}"
