"""Blanks in a feature that had none in training. The library scores them without a word, by a fixed rule.

Few files say whether training had blanks. The splits can tell: one that met blanks sends them to whichever
side fits the target, and one that met none follows the library's default. So if many splits all follow one
default, training had no blanks, unless the stored counts of rows fit the user's rows better with their blanks
than without.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from treedump.auditing.counts import refuses_blanks
from treedump.auditing.findings import Finding, Result, Unchecked
from treedump.auditing.members import inputs_passed_to_final_trees
from treedump.auditing.profile import Profile, commonest_first
from treedump.auditing.subject import Subject
from treedump.auditing.substitution import substitute
from treedump.metrics.validation.estimates import STANDARD_ERRORS
from treedump.schema import Ints, Trees
from treedump.schema.proportions import ratio
from treedump.space.numbers import STANDS_FOR_INFINITY
from treedump.text import quoted

BY_CHANCE = 1e-3
"""It is only a note if the chance is this high that rare blanks just happened to miss the training rows."""
FEWEST_SPLITS = 12
"""If this many splits chose their sides freely, they would all fit one default once in a thousand times."""
_ROWS_ROUTED = 2000


def missing_values(subject: Subject, profile: Profile) -> Iterator[Result]:
    """Yield a finding for each feature whose blanks the library refuses, or that training did not have."""
    model, counts = subject.model, profile.counts
    is_refused = refuses_blanks(model.features, profile.plan.features)
    members = list(subject.members.values()) or [subject]
    have_one_rule = [_have_one_rule(one.model.trees, one.model.trees.splits) for one in members]
    unknown, ranks = [], count()
    for place in commonest_first(counts.blank):
        feature = int(profile.plan.features[place])
        if is_refused[place]:
            yield _refused_blanks(subject, profile, place, next(ranks))
            continue
        share = counts.blank[place] / counts.n_rows
        by_member = [
            _saw_blanks(member, feature, share, has_one_rule)
            for member, has_one_rule in zip(members, have_one_rule, strict=True)
            if member.slot_of(feature) is not None
        ]
        if subject.slot_of(feature) is None or model.training.saw_missing.get(feature) or any(by_member):
            continue
        if by_member and None not in by_member:
            if feature in model.training.saw_missing or not _counts_show_blanks(profile, place):
                yield _new_blanks(subject, profile, place, next(ranks))
        elif profile.baseline is None or not profile.baseline.counts.blank[place]:
            unknown.append(feature)
    if unknown:
        yield Unchecked(
            check="missing-values",
            reason=f"There are blanks in {quoted(map(model.features.name, unknown))}, "
            f"and the file does not show whether training had "
            f"any.",
            remedy="Ask the model's owner."
            if profile.baseline
            else "Give the training rows with --baseline.",
            # The splits of a stack's final trees might show it, but are not searched.
            is_required=bool(np.isin(unknown, inputs_passed_to_final_trees(model)).any()),
        )


def _saw_blanks(member: Subject, feature: int, share: float, has_one_rule: bool) -> bool | None:
    """Whether training had blanks: as the file says, or False if the splits rule it out, or else None."""
    if (stated := member.model.training.saw_missing.get(feature)) is not None:
        return stated
    slot = member.slot_of(feature)
    if (
        slot is not None
        and len(member.splits_on(slot))
        and _follows_a_default(member, slot, share, has_one_rule)
    ):
        return False
    return None


def _counts_show_blanks(profile: Profile, place: int) -> bool:
    """Whether the stored counts at the feature's splits fit the rows clearly better with their blanks.

    A column that is mostly blank sends its blanks to the larger side of each split, just as the default does.
    """
    reference, sample = profile.plan.reference, profile.scored
    if reference is None:
        return False
    splits = reference.model.trees.splits_on(int(profile.plan.features[place]))
    if not len(splits := np.intersect1d(splits, profile.shares.splits)):
        return False
    filled_in = sample.seen[:_ROWS_ROUTED][~np.isnan(sample.given[:_ROWS_ROUTED, place])]
    without = reference.shares(reference.flows(profile.rows(filled_in)))
    common = np.intersect1d(splits, without.splits)
    if not len(common):
        return bool(
            np.median(profile.shares.standard_errors[np.isin(profile.shares.splits, splits)])
            < STANDARD_ERRORS
        )
    with_blanks, alone = (
        one.standard_errors[np.isin(one.splits, common)] for one in (profile.shares, without)
    )
    return bool((alone - with_blanks).max() > max(STANDARD_ERRORS, (with_blanks - alone).max()))


def _follows_a_default(subject: Subject, slot: int, share: float, all_have_one_rule: bool) -> bool:
    """Whether the slot's splits all place blanks by a default, though `share` of the rows are now blank."""
    trees = subject.model.trees
    splits = subject.splits_on(slot)
    if len(trees.fitted_among(splits)) < len(splits):  # Blanks have a branch of their own.
        return False
    # Oblivious trees fix the side whatever they met, and only blanks could have made an infinite threshold.
    if subject.is_oblivious or (abs(trees.threshold[splits]) >= STANDS_FOR_INFINITY).any():
        return False
    if subject.model.features.encoding is not None and _may_be_imputed(trees, splits):
        return False
    if all_have_one_rule:
        return True
    if subject.model.features.encoding is not None and not trees.missing_left[splits].any():
        return False  # An imputer may fill this one feature with a very high value.
    reach = ratio(subject.cover[splits], subject.cover[trees.roots[trees.tree[splits]]])
    would_meet_blanks = reach * share * (subject.n_training_rows or 1000) >= 2
    return int(would_meet_blanks.sum()) >= FEWEST_SPLITS and _have_one_rule(trees, splits)


def _may_be_imputed(trees: Trees, splits: Ints) -> bool:
    """Whether blanks go the way of one value, other than a value above all the thresholds."""
    thresholds, goes_left = trees.threshold[splits], trees.missing_left[splits]
    if np.isnan(thresholds).any():
        return True
    return bool(goes_left.any() and (thresholds[~goes_left] < thresholds[goes_left].min()).all())


def _have_one_rule(trees: Trees, splits: Ints) -> bool:
    """Whether these splits all send blanks by one default: left, right, as zero, or to the larger side."""
    splits = splits[~np.isnan(trees.threshold[splits])]
    goes_left, left = trees.missing_left[splits], trees.left[splits]
    rules = [np.True_, np.False_, trees.threshold[splits] >= 0]
    if trees.count is not None:
        larger = np.sign(trees.count[left] - trees.count[left + 1])
        rules.append(np.where(larger == 0, goes_left, larger > 0))
    return len(splits) >= FEWEST_SPLITS and any((goes_left == rule).all() for rule in rules)


def _refused_blanks(subject: Subject, profile: Profile, place: int, rank: int) -> Finding:
    feature, n_blank = int(profile.plan.features[place]), int(profile.counts.blank[place])
    name = subject.model.features.name(feature)
    return Finding(
        check="missing-values",
        severity="error",
        certainty="observed",
        message=f"{name!r} is blank in {profile.in_words(n_blank)}, "
        "and the library version that wrote the model refuses to score such rows.",
        features=(name,),
        rows=profile.example(np.isnan(profile.given(feature)), rank),
        details={"rows": n_blank},
    )


def _new_blanks(subject: Subject, profile: Profile, place: int, rank: int) -> Finding:
    model, counts, feature = subject.model, profile.counts, int(profile.plan.features[place])
    name, n_blank = model.features.name(feature), int(counts.blank[place])
    chance = (counts.n_rows / (counts.n_rows + (subject.n_training_rows or counts.n_rows))) ** n_blank
    is_stated = feature in model.training.saw_missing
    evidence = (
        "it was never blank in training"
        if is_stated
        else "the model's splits show no sign of blanks in training"
    )
    finding = Finding(
        check="missing-values",
        severity="warning" if chance < BY_CHANCE else "info",
        certainty="observed",
        message=f"{name!r} is blank in {profile.in_words(n_blank)}, but {evidence}.",
        features=(name,),
        details={"rows": n_blank},
    )
    changed = substitute(profile, place, np.isnan(profile.given(feature)), rank)
    return changed.added_to(finding, n_blank / counts.n_rows, "the blanks filled in") if changed else finding
