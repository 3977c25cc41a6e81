"""Run every check on a model, and rank what they find."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from treedump.auditing.checks.drift import drift
from treedump.auditing.checks.duplicate_trees import duplicate_trees
from treedump.auditing.checks.forbidden_feature import forbidden_feature
from treedump.auditing.checks.groups import groups
from treedump.auditing.checks.identifier import identifier
from treedump.auditing.checks.leakage import leakage
from treedump.auditing.checks.missing_values import missing_values
from treedump.auditing.checks.monotone import monotone
from treedump.auditing.checks.out_of_range import out_of_range
from treedump.auditing.checks.performance import performance
from treedump.auditing.checks.rounds_after_best import rounds_after_best
from treedump.auditing.checks.sensitivity import sensitivity
from treedump.auditing.checks.sentinel import sentinel
from treedump.auditing.checks.stability import stability
from treedump.auditing.checks.threshold import threshold
from treedump.auditing.checks.tiny_leaves import tiny_leaves
from treedump.auditing.checks.unreachable import unreachable
from treedump.auditing.checks.unread_parts import unread_parts
from treedump.auditing.checks.unsafe_pickle import unsafe_pickle
from treedump.auditing.checks.unseen_category import unseen_category
from treedump.auditing.checks.unsplit_inputs import unsplit_inputs
from treedump.auditing.checks.unused_features import unused_features
from treedump.auditing.checks.version_drift import version_drift
from treedump.auditing.findings import SEVERITIES, Finding, Measured, Report, Result, Sensitivity, Unchecked
from treedump.auditing.members import FileCheck, about_final_trees, final_trees_of, on_each_member
from treedump.auditing.policy import Policy
from treedump.auditing.profile import Profile, profile_rows
from treedump.auditing.subject import Subject
from treedump.data.dataset import Dataset
from treedump.evidence import Evidence, data_file, input_file
from treedump.metrics.label_texts import with_label_texts
from treedump.model import Model
from treedump.solver.bounds import budget_of

DataCheck: TypeAlias = Callable[[Subject, Profile], Iterable[Result]]

_ROWS_SEARCHED = 50_000
"""About how many rows the searches of an audit score, in many small calls."""

FILE_CHECKS: dict[str, FileCheck] = {
    "forbidden-feature": forbidden_feature,
    "monotone": monotone,
    "unsafe-pickle": unsafe_pickle,
    "version-drift": version_drift,
    "unused-features": unused_features,
    "sensitivity": sensitivity,
}
"""These are about the whole model."""
TREE_CHECKS: dict[str, FileCheck] = {
    "unreachable": unreachable,
    "duplicate-trees": duplicate_trees,
    "rounds-after-best": rounds_after_best,
    "tiny-leaves": tiny_leaves,
}
"""These are about how one ensemble was built, so each member gets them, and so do a stack's final trees."""
FEATURE_CHECKS: dict[str, FileCheck] = {
    "leakage": leakage,
    "identifier": identifier,
    "sentinel": sentinel,
}
"""These are about how one ensemble splits on the caller's features, so each member gets them."""
DATA_CHECKS: dict[str, DataCheck] = {
    "missing-values": missing_values,
    "drift": drift,
    "unseen-category": unseen_category,
    "out-of-range": out_of_range,
}
"""These need the user's rows, and the paths that they take."""
SCORE_CHECKS: dict[str, DataCheck] = {
    "stability": stability,
    "groups": groups,
    "performance": performance,
}
"""These need the rows' scores too."""


def run_checks(
    model: Model, data: Dataset | None, policy: Policy, baseline: Dataset | None = None, seconds: float = 0
) -> Report:
    """The report of every check that the model, the rows and the policy allow. See `treedump.audit`."""
    model, search_seconds = with_label_texts(model, data), budget_of(seconds).seconds
    subject, rule = Subject(model, policy.spelled_for(model.features), search_seconds), policy.rule_for(model)
    if not model.blocker("raw"):
        model.predictor.expect(_ROWS_SEARCHED)
    profile = None if data is None or model.blocker("leaf") else profile_rows(subject, data, baseline)

    results: list[Result] = [*unread_parts(subject, profile)]
    for check in FILE_CHECKS.values():
        results += check(subject, profile)
    results += _check_each_part(subject, profile)
    for name, data_check in (DATA_CHECKS | SCORE_CHECKS).items():
        if skipped := _why_not(name, subject, data, baseline):
            results.append(skipped)
        elif profile is not None:
            results += data_check(subject, profile)
    if rule is not None and profile is not None:
        results += threshold(rule, profile)

    given = {"data": data, "baseline": baseline}
    rows = [data_file(role, one.rows) for role, one in given.items() if one is not None]
    about, measured = model.provenance, [one for one in results if isinstance(one, Measured)]
    unchecked = (one for one in results if isinstance(one, Unchecked))
    return Report(
        provenance=about,
        findings=tuple(sorted((one for one in results if isinstance(one, Finding)), key=_rank)),
        unchecked=tuple(sorted(unchecked, key=lambda one: not one.is_required)),
        sensitivity=tuple(one for one in results if isinstance(one, Sensitivity)),
        unit=subject.unit,
        n_rows=None if profile is None else profile.counts.n_rows,
        sampled_rows=None if profile is None else profile.sampled_rows,
        target=() if data is None else tuple(data.target_names),
        rule=rule,
        policy=policy.to_dict(),
        evidence=Evidence((input_file("model", about.source, about.sha256), *rows, *policy.evidence())),
        excerpt=None if profile is None else profile.excerpt(),
        **{name: table for one in measured for name, table in vars(one).items() if table is not None},
    )


def _check_each_part(subject: Subject, profile: Profile | None) -> Iterator[Result]:
    """The checks that look at one ensemble at a time, on every part of the model."""
    reported = set()
    for check in (TREE_CHECKS | FEATURE_CHECKS).values():
        for result in on_each_member(check, subject, profile):
            if isinstance(result, Finding) and result.severity != "info":
                reported |= {(result.check, name) for name in result.features}
            yield result
    yield from unsplit_inputs(subject, profile, reported)
    for final in final_trees_of(subject.model):
        yield from about_final_trees(monotone(final, None))
        for check in TREE_CHECKS.values():
            yield from about_final_trees(on_each_member(check, final, None))


def _why_not(
    check: str, subject: Subject, data: Dataset | None, baseline: Dataset | None
) -> Unchecked | None:
    """Why a check on rows cannot be made, if it cannot. It is required if the caller asked for it."""
    policy, has_target = subject.policy, data is not None and data.target is not None
    is_required = {
        "performance": has_target or bool(policy.minimum or policy.maximum),
        "groups": bool(policy.protected),
        "stability": baseline is not None,
    }.get(check, data is not None)
    if check == "groups" and not policy.protected:
        reason, remedy = "The policy names no protected columns.", 'Add a line such as protected = ["sex"].'
    elif blocked := subject.blocked(check, "score" if check in SCORE_CHECKS else "leaf"):
        reason, remedy = blocked.reason, blocked.remedy
    elif check == "performance" and not has_target:
        reason, remedy = "No target was given.", "Give --data and --target."
    elif data is None:
        reason, remedy = "No rows were given.", "Give recent rows with --data."
    else:
        return None
    return Unchecked(check=check, reason=reason, remedy=remedy, is_required=is_required)


def _rank(finding: Finding) -> tuple[int, float]:
    return -SEVERITIES.index(finding.severity), -(finding.effect or 0.0)
