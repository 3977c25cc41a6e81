"""Values far outside what the model has seen, as a change of unit or a new code for "unknown" gives.

`auditing/ranges.py` says what counts as far. Such values are a warning if they are twice as many as those
just outside the range, since a long tail thins out and a fault does not.
"""

from collections.abc import Iterator

from treedump.auditing.findings import Finding, Result
from treedump.auditing.profile import Profile, commonest_first
from treedump.auditing.subject import Subject
from treedump.auditing.substitution import substitute
from treedump.schema import Floats
from treedump.text import distinct_texts, number_text

FEWEST_ROWS = 3
"""One or two may be slips of the pen."""


def out_of_range(subject: Subject, profile: Profile) -> Iterator[Result]:
    """Yield a finding for each feature that has such values, the one with the most rows first."""
    model, counts, limits = subject.model, profile.counts, profile.plan.limits
    for rank, place in enumerate(commonest_first(counts.far)):
        feature, n_far = int(profile.plan.features[place]), int(counts.far[place])
        name, values = model.features.name(feature), counts.sample.given[:, place]
        is_far = (values < limits.far_low[place]) | (values > limits.far_high[place])
        is_fault = n_far >= FEWEST_ROWS and n_far > 2 * (counts.outside[place] - n_far)
        known = model.training.ranges.get(feature)
        is_fault &= bool(known) or _thresholds_enclose_the_bulk(subject, feature, values[is_far])
        low, high = known or subject.thresholds[subject.features.searchsorted(feature)][[0, -1]]
        example = f" One such value is {number_text(values[is_far][0], 6)}." if is_far.any() else ""
        finding = Finding(
            check="out-of-range",
            severity="warning" if is_fault else "info",
            certainty="observed",
            message=f"In {profile.in_words(n_far)}, {name!r} is far outside "
            f"{'its training range' if known else 'the range of its thresholds'}, "
            f"{' to '.join(distinct_texts(low, high))}.{example}",
            features=(name,),
            details={"rows": n_far},
        )
        changed = substitute(profile, place, is_far, rank)
        yield changed.added_to(finding, n_far / counts.n_rows, "ordinary values") if changed else finding


def _thresholds_enclose_the_bulk(subject: Subject, feature: int, far: Floats) -> bool:
    """Whether the thresholds can stand for the training range: at most a quarter of it lay beyond them."""
    trees, slot = subject.model.trees, int(subject.features.searchsorted(feature))
    if trees.cover is None or not len(far):
        return True
    splits, thresholds = subject.splits_on(slot), subject.thresholds[slot]
    is_above = bool(far[0] > thresholds[-1])
    outermost = splits[trees.threshold[splits] == thresholds[-1 if is_above else 0]]
    beyond = trees.cover[(trees.right if is_above else trees.left)[outermost]]
    return bool((beyond <= trees.cover[trees.roots[trees.tree[outermost]]] / 4).all())
