"""Run every check on a model, and rank what they find."""

from collections.abc import Callable, Iterable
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
from treedump.auditing.checks.unsafe_pickle import unsafe_pickle
from treedump.auditing.checks.unseen_category import unseen_category
from treedump.auditing.checks.unused_features import unused_features
from treedump.auditing.checks.version_drift import version_drift
from treedump.auditing.findings import SEVERITIES, Finding, Report, Result, Sensitivity, Unchecked
from treedump.auditing.policy import Policy
from treedump.auditing.profile import Profile, profile_rows
from treedump.auditing.subject import Subject
from treedump.data.dataset import Dataset
from treedump.model import Model

FileCheck: TypeAlias = Callable[[Subject, Profile | None], Iterable[Result]]
"""It needs only the model and the policy, though it may learn more from rows."""
DataCheck: TypeAlias = Callable[[Subject, Profile], Iterable[Result]]

FILE_CHECKS: dict[str, FileCheck] = {
    "forbidden-feature": forbidden_feature,
    "monotone": monotone,
    "unsafe-pickle": unsafe_pickle,
    "version-drift": version_drift,
    "unreachable": unreachable,
    "duplicate-trees": duplicate_trees,
    "unused-features": unused_features,
    "rounds-after-best": rounds_after_best,
    "tiny-leaves": tiny_leaves,
    "leakage": leakage,
    "identifier": identifier,
    "sentinel": sentinel,
    "sensitivity": sensitivity,
}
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
    subject = Subject(model, policy.spelled_for(model.features))
    profile = None if data is None or model.blocker("leaf") else profile_rows(subject, data)

    results = [result for check in FILE_CHECKS.values() for result in check(subject, profile)]
    for name, check in (DATA_CHECKS | TARGET_CHECKS).items():
        needs_target = name in TARGET_CHECKS
        if blocked := subject.blocked(name, "score" if needs_target else "leaf"):
            results.append(blocked)
        elif profile is None or (needs_target and not profile.has_target):
            results.append(_not_given(name, needs_target))
        else:
            results.extend(check(subject, profile))
    return Report(
        provenance=subject.model.provenance,
        findings=tuple(sorted((one for one in results if isinstance(one, Finding)), key=_rank)),
        unchecked=tuple(one for one in results if isinstance(one, Unchecked)),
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
