"""Values far outside what the model has seen, as a change of unit or a new code for "unknown" gives."""

from collections.abc import Iterator

from treedump.auditing.findings import Finding, Result
from treedump.auditing.profile import Profile, commonest_first
from treedump.auditing.subject import Subject
from treedump.schema import Floats

FEWEST_ROWS = 3
"""One or two may be slips of the pen."""


def out_of_range(subject: Subject, profile: Profile) -> Iterator[Result]:
    model, counts = subject.model, profile.counts
    for rank, place in enumerate(commonest_first(counts.far)):
        feature, n_far = int(profile.plan.features[place]), int(counts.far[place])
        name, values = model.features.name(feature), counts.sample.given[:, place]
        is_far = (values < profile.plan.bounds[0, place]) | (values > profile.plan.bounds[-1, place])
        # A long tail thins out, so it has more rows just outside than far outside. A fault does not.
        is_fault = n_far >= FEWEST_ROWS and n_far > 2 * (counts.outside[place] - n_far)
        known = model.training.ranges.get(feature)
        is_fault &= bool(known) or _thresholds_enclose_the_bulk(subject, feature, values[is_far])
        low, high = known or subject.thresholds[subject.features.searchsorted(feature)][[0, -1]]
        example = f", such as {values[is_far][0]:.6g}" if is_far.any() else ""
        swap = profile.swap(place, is_far, rank)
        yield Finding(
            check="out-of-range",
            severity="warning" if is_fault else "info",
            certainty="observed",
            message=f"{name!r} has values far outside its {'training range' if known else 'thresholds'} "
            f"of {low:.6g} to {high:.6g} in {profile.in_words(n_far)}{example}."
            f"{swap.sentence('ordinary values') if swap else ''}",
            features=(name,),
            effect=swap.mean_move * n_far / counts.n_rows if swap else None,
            rows=subject.evidence(swap.rows) if swap else (),
            details={"rows": n_far, **(swap.details if swap else {})},
        )


def _thresholds_enclose_the_bulk(subject: Subject, feature: int, far: Floats) -> bool:
    """Thresholds stand for the training range only if they reach the quartile on the far side."""
    trees, slot = subject.model.trees, int(subject.features.searchsorted(feature))
    if trees.cover is None or not len(far):
        return True
    splits, thresholds = subject.splits_on(slot), subject.thresholds[slot]
    is_above = bool(far[0] > thresholds[-1])
    outermost = splits[trees.threshold[splits] == thresholds[-1 if is_above else 0]]
    beyond = trees.cover[trees.left[outermost] + is_above]
    return bool((beyond <= trees.cover[trees.roots[trees.tree[outermost]]] / 4).all())
