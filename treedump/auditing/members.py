"""Make the checks of how trees were trained on each part of a vote, a stack or a calibration.

Members are trained apart, with statistics and rounds of their own, so their joined trees would mislead. A
stack's final trees are not among the model's own trees at all: they are a step after them.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from treedump.auditing.findings import SEVERITIES, Finding, Result, Unchecked
from treedump.auditing.policy import Policy
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.model import Model
from treedump.rewrite.combine.final import final_models
from treedump.schema import Ints
from treedump.text import quoted

FileCheck: TypeAlias = Callable[[Subject, Profile | None], Iterable[Result]]
"""A check that needs only the model and the policy, though it may learn more from rows."""


def on_each_member(check: FileCheck, whole: Subject, profile: Profile | None) -> Iterator[Result]:
    """What `check` finds in the members, or in the model if it has none.

    A finding that several members share is told once, at its highest severity.
    """
    if not whole.members:
        yield from check(whole, profile)
        return
    findings: dict[tuple[str, ...], list[tuple[str, Finding]]] = {}
    unchecked: dict[Unchecked, list[str]] = {}
    for name, member in whole.members.items():
        for result in check(member, profile):
            if isinstance(result, Unchecked):
                unchecked.setdefault(result, []).append(name)
            elif isinstance(result, Finding):
                findings.setdefault(result.features, []).append((name, result))
    for alike in findings.values():
        highest = max((finding.severity for _, finding in alike), key=SEVERITIES.index)
        yield _about_the_whole(
            whole, {name: finding for name, finding in alike if finding.severity == highest}
        )
    for entry, names in unchecked.items():
        is_shared = len(names) == len(whole.members)
        yield entry if is_shared else replace(entry, reason=f"In {_named(names)}: {entry.reason}")


def _about_the_whole(whole: Subject, by_member: dict[str, Finding]) -> Finding:
    """The first member's finding, with that member's name and with its effect on the whole model's score."""
    (first, finding), *others = by_member.items()
    message = finding.message if len(whole.model.members) == 1 else f"In {_named([first])}: {finding.message}"
    if others:
        message += f" The check finds this in {_named([name for name, _ in others])} too."
    effect = None
    if finding.effect is not None and len(finding.rows) == 2 and whole.has_scores:
        effect = float(np.ptp(whole.model.predict(list(finding.rows)), axis=0).max())
    return replace(
        finding, message=message, effect=effect, details={**finding.details, "members": [*by_member]}
    )


def _named(names: list[str]) -> str:
    return f"the member{'s' if len(names) > 1 else ''} {quoted(names)}"


def final_trees_of(model: Model) -> list[Subject]:
    """The final estimator of each stack in the model, where that is made of trees."""
    return [
        Subject(final, Policy()) for final in final_models(model.outputs.steps) if len(final.trees.splits)
    ]


def about_final_trees(results: Iterable[Result]) -> Iterator[Result]:
    """A check's results on a stack's final trees, as results about the stack.

    Those trees read the members' outputs, so their features, rows and effects mean nothing to a caller.
    """
    where = "In the stack's final trees:"
    for result in results:
        if isinstance(result, Unchecked):
            yield replace(result, reason=f"{where} {result.reason}")
        elif isinstance(result, Finding):
            message, details = f"{where} {result.message}", {**result.details, "members": ["final_estimator"]}
            yield replace(result, message=message, features=(), rows=(), effect=None, details=details)


def inputs_passed_to_final_trees(model: Model) -> Ints:
    """The caller's features that a stack's final trees read beside the members' outputs (`passthrough`)."""
    copiers = [one for one in model.member_models if one.provenance.estimator == "passthrough"]
    passed = [one.used_inputs for one in copiers] if final_trees_of(model) else []
    return np.unique(np.concatenate([np.arange(0), *passed]))
