"""The parts of a model, and the rows, that the other checks do not see."""

from collections.abc import Iterator, Sequence

from treedump.auditing.findings import Unchecked
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.rewrite.combine.final import FinalModel
from treedump.schema.output_steps import OutputStep, SideBySide
from treedump.text import quoted

_CHECK = "whole-model"


def unread_parts(subject: Subject, profile: Profile | None) -> Iterator[Unchecked]:
    model = subject.model
    for role, rows in (("data", profile), ("baseline", profile and profile.baseline)):
        if rows is not None and rows.counts.n_refused:
            reason = f"The library refuses {rows.in_words(rows.counts.n_refused)} of the {role}"
            yield Unchecked(
                check="rows", reason=f"{reason}, so no figure of scores covers them.", is_required=True
            )
    if model.provenance.is_part:
        reason = "This is one member of the file's model, and says nothing of the whole."
        yield Unchecked(check=_CHECK, reason=reason, remedy="Leave out --pick.", is_required=True)
    for blocker in model.blockers:
        if blocker.stage != "label":
            # A dump is read in full, though it lacks the link that a direction depends on.
            is_required = not blocker.is_absent or bool(subject.policy.monotone)
            reason = f"The model cannot be scored: {blocker.reason}"
            yield Unchecked(check=_CHECK, reason=reason, is_required=is_required)
    linear = [one.name for one in model.members if one.trees.linear and not len(one.trees.splits)]
    if linear:
        yield Unchecked(
            check="identifier",
            reason=f"IDs and sentinels show in splits, and there are none in {quoted(linear)}.",
        )
    if _has_final_trees(model.outputs.steps):
        yield Unchecked(
            check=_CHECK,
            reason="The stack's final trees count in every score, but were not searched for faults.",
            remedy="Audit them alone with --pick final_estimator.",
        )


def _has_final_trees(steps: Sequence[OutputStep]) -> bool:
    return any(
        isinstance(step, FinalModel)
        or (isinstance(step, SideBySide) and any(map(_has_final_trees, step.branches)))
        for step in steps
    )
