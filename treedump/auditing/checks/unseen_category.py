"""Labels that the model was not trained on.

It needs a file that lists the training labels: bare codes and CatBoost's one-hot features have no such list.
"""

from collections.abc import Iterator
from dataclasses import replace

from treedump.auditing.findings import Finding, Result, Unchecked
from treedump.auditing.profile import Profile, commonest_first
from treedump.auditing.subject import Subject
from treedump.auditing.substitution import substitute
from treedump.schema import UNSEEN
from treedump.text import quoted

FEWEST_ROWS = 5
LEAST_SHARE = 0.01
"""Rarer new labels turn up in any fresh sample."""
_CONSEQUENCES = {
    "other": "The trees treat them all alike, by a default that was not learned from data.",
    "missing": "They are scored as blanks.",
    "error": "The model's own library refuses to score such rows.",
}


def unseen_category(subject: Subject, profile: Profile) -> Iterator[Result]:
    """Yield a finding for each feature that has such labels, the one with the most rows first."""
    features, counts = subject.model.features, profile.counts
    for rank, place in enumerate(commonest_first(counts.unseen)):
        feature = int(profile.plan.features[place])
        kind, name = features.categories[feature], features.name(feature)
        labels = counts.unseen_labels[feature]
        is_used = subject.slot_of(feature) is not None
        if (not is_used or not kind.lists_all) and kind.unseen != "error":
            continue
        n_unseen, is_unseen = int(counts.unseen[place]), counts.sample.given[:, place] <= UNSEEN
        # Where labels are many for the training rows, new ones keep turning up from the same source.
        expected = max(LEAST_SHARE, len(kind.labels or ()) / (subject.n_training_rows or 1000))
        is_common = n_unseen >= FEWEST_ROWS and n_unseen > expected * counts.n_rows
        finding = Finding(
            check="unseen-category",
            severity="error" if kind.unseen == "error" else "warning" if is_common else "info",
            certainty="observed",
            message=f"In {profile.in_words(n_unseen)}, {name!r} has a label that the model never saw, "
            f"such as {quoted(labels, 'or')}. {_CONSEQUENCES[kind.unseen]}",
            features=(name,),
            details={"rows": n_unseen, "labels": labels},
        )
        if is_used and (changed := substitute(profile, place, is_unseen, rank)):
            finding = changed.added_to(finding, n_unseen / counts.n_rows, "known labels")
        else:
            finding = replace(finding, rows=profile.example(is_unseen, rank))
        for row in finding.rows[:1]:
            row[name] = labels[0]  # The sample holds only a code for "unseen".
        yield finding
    unlisted = [
        features.name(feature)
        for feature, kind in features.categories.items()
        if not kind.lists_training_labels and subject.slot_of(feature) is not None
    ]
    if unlisted:
        yield Unchecked(
            check="unseen-category",
            reason=f"The file does not list the training labels of {quoted(unlisted)}.",
            remedy="" if profile.baseline else "With --baseline, many new labels would show as a shift.",
        )
