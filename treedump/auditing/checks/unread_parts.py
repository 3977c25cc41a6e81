"""The parts of a model, and the rows, that the other checks do not see."""

from collections.abc import Iterator

from treedump.auditing.findings import Unchecked
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject

_CHECK = "whole-model"


def unread_parts(subject: Subject, profile: Profile | None) -> Iterator[Unchecked]:
    """Yield what is left out. Each keeps the audit from passing, except a dump's missing link function."""
    model = subject.model
    for role, rows in (("data", profile), ("baseline", profile and profile.baseline)):
        if rows is not None and rows.counts.n_refused:
            yield Unchecked(
                check="rows",
                reason=f"In the {role}, the model's own library would refuse to score "
                f"{rows.in_words(rows.counts.n_refused)}, "
                "so performance, groups and stability leave them out.",
                remedy="Correct or remove those rows.",
                is_required=True,
            )
    if model.provenance.is_part:
        reason = "Only one member of the file's model was audited, which says nothing of the whole."
        yield Unchecked(check=_CHECK, reason=reason, remedy="Leave out --pick.", is_required=True)
    for blocker in model.blockers:
        if blocker.stage != "label":
            # A dump is read in full, though it lacks the link that a direction depends on.
            is_required = not blocker.is_absent or bool(subject.policy.monotone)
            reason = f"The model cannot be scored: {blocker.reason}"
            yield Unchecked(check=_CHECK, reason=reason, is_required=is_required)
