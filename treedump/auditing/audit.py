"""Run every check on a model, and rank what they find."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeAlias

from treedump.auditing.checks.calibration import calibration
from treedump.auditing.checks.drift import drift
from treedump.auditing.checks.duplicate_trees import duplicate_trees
from treedump.auditing.checks.forbidden_feature import forbidden_feature
from treedump.auditing.checks.identifier import identifier
from treedump.auditing.checks.leakage import leakage
from treedump.auditing.checks.missing_values import missing_values
from treedump.auditing.checks.monotone import monotone
from treedump.auditing.checks.out_of_range import out_of_range
from treedump.auditing.checks.performance import performance
from treedump.auditing.checks.rounds_after_best import rounds_after_best
from treedump.auditing.checks.sensitivity import sensitivity
from treedump.auditing.checks.sentinel import sentinel
from treedump.auditing.checks.tiny_leaves import tiny_leaves
from treedump.auditing.checks.unreachable import unreachable
from treedump.auditing.checks.unread_parts import unread_parts
from treedump.auditing.checks.unsafe_pickle import unsafe_pickle
from treedump.auditing.checks.unseen_category import unseen_category
from treedump.auditing.checks.unused_features import unused_features
from treedump.auditing.checks.version_drift import version_drift
from treedump.auditing.findings import SEVERITIES, Finding, Report, Result, Sensitivity, Unchecked
from treedump.auditing.members import members_of, on_each_member
from treedump.auditing.policy import Policy
from treedump.auditing.profile import Profile, profile_rows
from treedump.auditing.subject import Subject
from treedump.data.dataset import Dataset
from treedump.metrics.label_texts import with_label_texts
from treedump.model import Model

FileCheck: TypeAlias = Callable[[Subject, Profile | None], Iterable[Result]]
"""It needs only the model and the policy, though it may learn more from rows."""
DataCheck: TypeAlias = Callable[[Subject, Profile], Iterable[Result]]

FILE_CHECKS: dict[str, FileCheck] = {
    "forbidden-feature": forbidden_feature,
    "monotone": monotone,
    "unsafe-pickle": unsafe_pickle,
    "version-drift": version_drift,
    "unused-features": unused_features,
    "sensitivity": sensitivity,
}
MEMBER_CHECKS: dict[str, FileCheck] = {
    "unreachable": unreachable,
    "duplicate-trees": duplicate_trees,
    "rounds-after-best": rounds_after_best,
    "tiny-leaves": tiny_leaves,
    "leakage": leakage,
    "identifier": identifier,
    "sentinel": sentinel,
}
"""These are about one ensemble, so a model with members gets them for each."""
DATA_CHECKS: dict[str, DataCheck] = {
    "missing-values": missing_values,
    "drift": drift,
    "unseen-category": unseen_category,
    "out-of-range": out_of_range,
}
TARGET_CHECKS: dict[str, DataCheck] = {
    "performance": performance,
    "calibration": calibration,
}


def run_checks(model: Model, data: Dataset | None, policy: Policy) -> Report:
    model = with_label_texts(model, data)
    subject = Subject(model, policy.spelled_for(model.features))
    profile = None if data is None or model.blocker("leaf") else profile_rows(subject, data)
    members = members_of(subject)

    results: list[Result] = [*unread_parts(subject)]
    for check in FILE_CHECKS.values():
        results += check(subject, profile)
    for check in MEMBER_CHECKS.values():
        results += on_each_member(check, subject, members, profile)
    for name, data_check in (DATA_CHECKS | TARGET_CHECKS).items():
        needs_target = name in TARGET_CHECKS
        is_given = data is not None and (data.target is not None or not needs_target)
        if blocked := subject.blocked(name, "score" if needs_target else "leaf"):
            results.append(replace(blocked, is_required=is_given))
        elif profile is None or not is_given:
            results.append(_not_given(name, needs_target))
        else:
            results += data_check(subject, profile)
    unchecked = (one for one in results if isinstance(one, Unchecked))
    return Report(
        provenance=subject.model.provenance,
        findings=tuple(sorted((one for one in results if isinstance(one, Finding)), key=_rank)),
        unchecked=tuple(sorted(unchecked, key=lambda one: not one.is_required)),
        sensitivity=tuple(one for one in results if isinstance(one, Sensitivity)),
        unit=subject.unit,
        n_rows=None if profile is None else profile.counts.n_rows,
    )


def _not_given(check: str, needs_target: bool) -> Unchecked:
    if needs_target:
        return Unchecked(check=check, reason="No target was given.", remedy="Give --data and --target.")
    return Unchecked(check=check, reason="No rows were given.", remedy="Give recent rows with --data.")


def _rank(finding: Finding) -> tuple[int, float]:
    return -SEVERITIES.index(finding.severity), -(finding.effect or 0.0)
