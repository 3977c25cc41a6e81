"""Labels that the model was not trained on."""

from collections.abc import Iterator

from treedump.auditing.findings import Finding, Result, Unchecked
from treedump.auditing.profile import Profile, commonest_first
from treedump.auditing.subject import Subject
from treedump.schema import UNSEEN
from treedump.text import quoted

FEWEST_ROWS = 5
LEAST_SHARE = 0.01
"""Rarer new labels turn up in any fresh sample."""
_FATES = {
    "other": "They all take one path, which training did not choose for them.",
    "missing": "They are scored as blanks.",
    "error": "The library refuses such rows.",
}


def unseen_category(subject: Subject, profile: Profile) -> Iterator[Result]:
    features, counts = subject.model.features, profile.counts
    for rank, place in enumerate(commonest_first(counts.unseen)):
        feature = int(profile.plan.features[place])
        kind, name, labels = (
            features.categories[feature],
            features.name(feature),
            counts.unseen_labels[feature],
        )
        is_used = subject.slot_of(feature) is not None
        if (not is_used or not kind.lists_all) and kind.unseen != "error":
            continue
        n_unseen, is_unseen = int(counts.unseen[place]), counts.sample.given[:, place] <= UNSEEN
        # Where labels are many for the training rows, new ones keep turning up from the same source.
        expected = max(LEAST_SHARE, len(kind.labels or ()) / (subject.n_training_rows or 1000))
        is_common = n_unseen >= FEWEST_ROWS and n_unseen > expected * counts.n_rows
        swap = profile.swap(place, is_unseen, rank) if is_used else None
        rows = subject.evidence(swap.rows) if swap else profile.example(is_unseen, rank)
        for row in rows[:1]:
            row[name] = labels[0]
        yield Finding(
            check="unseen-category",
            severity="error" if kind.unseen == "error" else "warning" if is_common else "info",
            certainty="observed",
            message=f"{name!r} has labels that the model never saw, such as {quoted(labels)}, "
            f"in {profile.in_words(n_unseen)}. {_FATES[kind.unseen]}"
            f"{swap.sentence('known labels') if swap else ''}",
            features=(name,),
            effect=swap.mean_move * n_unseen / counts.n_rows if swap else None,
            rows=rows,
            details={"rows": n_unseen, "labels": labels, **(swap.details if swap else {})},
        )
    unlisted = [
        features.name(feature)
        for feature, kind in features.categories.items()
        if not kind.lists_training_labels and subject.slot_of(feature) is not None
    ]
    if unlisted:
        yield Unchecked(
            check="unseen-category",
            reason=f"The file does not list the training labels of {quoted(unlisted)}.",
            remedy="Ask for a file that stores its category labels.",
        )
