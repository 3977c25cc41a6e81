"""Checks on how trees were trained, made on each member of a vote, a stack or a calibration.

Members are trained apart, with statistics and rounds of their own, so their joined trees would mislead.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from treedump.auditing.findings import SEVERITIES, Finding, Result, Unchecked
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.text import quoted

Members = dict[str, Subject]
"""By name."""


def members_of(subject: Subject) -> Members:
    """The members that have splits. There are none if the model is a single ensemble."""
    model = subject.model
    return {
        member.name: Subject(alone, subject.policy)
        for member, alone in zip(model.members, model.member_models, strict=False)
        if len(alone.trees.splits)
    }


def on_each_member(
    check: Callable[[Subject, Profile | None], Iterable[Result]],
    whole: Subject,
    members: Members,
    profile: Profile | None,
) -> Iterator[Result]:
    """What `check` finds in the members. What several share is told once, by the gravest of them."""
    if not members:
        yield from check(whole, profile)
        return
    findings: dict[tuple[str, ...], list[tuple[str, Finding]]] = {}
    unchecked: dict[Unchecked, list[str]] = {}
    for name, member in members.items():
        for result in check(member, profile):
            if isinstance(result, Unchecked):
                unchecked.setdefault(result, []).append(name)
            elif isinstance(result, Finding):
                findings.setdefault(result.features, []).append((name, result))
    for alike in findings.values():
        gravest = max((finding.severity for _, finding in alike), key=SEVERITIES.index)
        yield _about_the_whole(
            whole, {name: finding for name, finding in alike if finding.severity == gravest}
        )
    for entry, names in unchecked.items():
        is_shared = len(names) == len(members)
        yield entry if is_shared else replace(entry, reason=f"In {_named(names)}: {entry.reason}")


def _about_the_whole(whole: Subject, by_member: dict[str, Finding]) -> Finding:
    """The first member's finding, which says whose it is and has its effect on the whole model's score."""
    (first, finding), *others = by_member.items()
    message = finding.message if len(whole.model.members) == 1 else f"In {_named([first])}: {finding.message}"
    if others:
        message += f" The like holds in {_named([name for name, _ in others])}."
    effect = None
    if finding.effect is not None and len(finding.rows) == 2 and whole.has_scores:
        effect = float(np.ptp(whole.model.predict(list(finding.rows)), axis=0).max())
    return replace(
        finding, message=message, effect=effect, details={**finding.details, "members": [*by_member]}
    )


def _named(names: list[str]) -> str:
    return f"the member{'s' if len(names) > 1 else ''} {quoted(names)}"
